//! The set-ups that are compared.

use lab::{Nodesift, scheduler_config};
use serde_json::{Value, json};

use crate::idle_extender::IdleExtender;
use crate::testbed::Testbed;

/// Requests a second that each client of the API server may make.
pub const CLIENT_RATE_LIMIT: u32 = 5000;

/// In the order of a round, where the two sides of each target are close in time.
#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Setup {
    IdleAdvise,
    Advise,
    Stock,
    Decide,
    IdleDecide,
}

pub enum Extender {
    None,
    Idle(IdleExtender),
    Nodesift(Box<Nodesift>),
}

impl Setup {
    pub const AS_SHOWN: [Setup; 5] = [
        Setup::Stock,
        Setup::Decide,
        Setup::IdleDecide,
        Setup::Advise,
        Setup::IdleAdvise,
    ];

    pub fn title(self) -> &'static str {
        match self {
            Setup::Stock => "stock",
            Setup::Advise => "advise",
            Setup::Decide => "decide",
            Setup::IdleAdvise => "do-nothing advise",
            Setup::IdleDecide => "do-nothing decide",
        }
    }

    /// Starts the extender, and returns it with kube-scheduler's configuration.
    pub fn start(self, testbed: &Testbed) -> (Extender, Value) {
        let decides = matches!(self, Setup::Decide | Setup::IdleDecide);
        let config = json!({"mode": if decides { "decide" } else { "advise" }});
        let kubeconfig = testbed.plane.kubeconfig();
        let extender = match self {
            Setup::Stock => Extender::None,
            Setup::IdleAdvise | Setup::IdleDecide => {
                Extender::Idle(IdleExtender::start(&kubeconfig, decides))
            }
            Setup::Advise | Setup::Decide => {
                let args = [
                    format!("--kubeconfig={}", kubeconfig.display()),
                    format!("--api-qps={CLIENT_RATE_LIMIT}"),
                    format!("--api-burst={CLIENT_RATE_LIMIT}"),
                ];
                Extender::Nodesift(Box::new(Nodesift::start(&testbed.binary, &config, &args)))
            }
        };
        let mut scheduler = match &extender {
            Extender::None => json!({}),
            Extender::Idle(idle) => scheduler_config(&testbed.binary, &config, &idle.url),
            Extender::Nodesift(real) => scheduler_config(&testbed.binary, &config, real.url()),
        };
        scheduler["clientConnection"] =
            json!({"qps": CLIENT_RATE_LIMIT, "burst": CLIENT_RATE_LIMIT});
        (extender, scheduler)
    }
}

impl Extender {
    pub fn nodesift(&self) -> Option<&Nodesift> {
        match self {
            Extender::Nodesift(nodesift) => Some(nodesift),
            Extender::None | Extender::Idle(_) => None,
        }
    }
}
