//! The set-ups that are compared.

use std::thread::sleep;
use std::time::Duration;

use lab::{Nodesift, Scheduler, scheduler_config};
use serde_json::json;

use super::testbed::Testbed;

/// Requests a second that each client of the API server may make.
pub const CLIENT_RATE_LIMIT: u32 = 5000;

/// In the order of a round, where batch and stock are close in time.
#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Setup {
    Advise,
    Decide,
    Stock,
    /// The one that the manual recommends, with `failurePolicy: Ignore`.
    Batch,
    BatchFail,
    BatchAllNodes,
}

/// How many nodes kube-scheduler looks for before it scores.
#[derive(Clone, Copy, PartialEq)]
pub enum Sample {
    Default,
    AllNodes,
}

impl Setup {
    pub const AS_SHOWN: [Setup; 6] = [
        Setup::Stock,
        Setup::Advise,
        Setup::Decide,
        Setup::Batch,
        Setup::BatchFail,
        Setup::BatchAllNodes,
    ];

    pub fn title(self) -> &'static str {
        match self {
            Setup::Stock => "stock",
            Setup::Advise => "advise",
            Setup::Decide => "decide",
            Setup::Batch => "batch",
            Setup::BatchFail => "batch, Fail",
            Setup::BatchAllNodes => "batch, all nodes",
        }
    }

    pub fn batches(self) -> bool {
        matches!(self, Setup::Batch | Setup::BatchFail | Setup::BatchAllNodes)
    }

    pub fn start(self, testbed: &Testbed, sample: Sample) -> (Option<Nodesift>, Scheduler) {
        let mode = if self == Setup::Advise {
            "advise"
        } else {
            "decide"
        };
        let policy = match self {
            Setup::Batch | Setup::BatchAllNodes => "Ignore",
            _ => "Fail",
        };
        let config = json!({"mode": mode, "failurePolicy": policy, "batch": self.batches()});
        let args = [
            format!("--kubeconfig={}", testbed.plane.kubeconfig().display()),
            format!("--api-qps={CLIENT_RATE_LIMIT}"),
            format!("--api-burst={CLIENT_RATE_LIMIT}"),
        ];
        let nodesift =
            (self != Setup::Stock).then(|| Nodesift::start(&testbed.binary, &config, &args));
        let mut scheduler = nodesift.as_ref().map_or(json!({}), |nodesift| {
            scheduler_config(&testbed.binary, &config, nodesift.url())
        });
        scheduler["clientConnection"] =
            json!({"qps": CLIENT_RATE_LIMIT, "burst": CLIENT_RATE_LIMIT});
        if sample == Sample::AllNodes || self == Setup::BatchAllNodes {
            scheduler["percentageOfNodesToScore"] = 100.into();
        }
        // In the first second after its start, nodesift waits for any binds that it has missed.
        sleep(Duration::from_secs(1));
        testbed.collect_garbage();
        (
            nodesift,
            Scheduler::with_flags(&testbed.plane, scheduler, &["-v=2"]),
        )
    }
}
