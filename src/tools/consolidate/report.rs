//! The result of `consolidate`, in the shape of its JSON.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde::Serialize;

use crate::model::{Pod, Sym, WorkloadName};
use crate::planner::{Assignment, MovePlan};
use crate::sandbox::usage::{NodeUse, Total};
use crate::workload::disruption::Recovery;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Consolidation {
    /// In the order in which to drain them.
    pub remove: Vec<Sym>,
    /// As in the last replay.
    pub moves: Vec<Move>,
    /// Only `serve` makes these moves.
    pub rooms: Vec<Room>,
    pub kept: Vec<KeptNode>,
    /// Those of `remove` whose drain needs `--delete-emptydir-data`.
    pub with_empty_dirs: BTreeSet<Sym>,
    /// The sum of all nodes' prices, and of those that go.
    pub price: Option<Price>,
    /// Those of `kept` that are being removed already. They count in no price or scenario.
    pub leaving: Vec<Sym>,
    pub scenarios: Vec<Scenario>,
    pub concentrated: Vec<Concentration>,
    pub replays: usize,
    pub usage: Vec<Total>,
    pub notes: Vec<String>,
    pub kubernetes_version: String,
    #[serde(skip)]
    pub nodes: Vec<NodeUse>,
    /// One for each of `remove`.
    #[serde(skip)]
    pub steps: Vec<DrainStep>,
    /// Set if the plan is the one that `serve` carries out.
    #[serde(skip)]
    pub for_serve: Option<MovePlan>,
}

/// The moves that let a Pending pod, or the members of a gang, start.
#[derive(Serialize)]
pub struct Room {
    pub pods: Vec<String>,
    pub moves: Vec<Move>,
    #[serde(skip)]
    pub assignments: Vec<Assignment>,
}

pub struct DrainStep {
    pub node: Sym,
    /// The Deployments that must start new pods first.
    pub restart: BTreeSet<WorkloadName>,
    pub has_empty_dirs: bool,
    /// What must hold again before the next node is drained.
    pub wait: BTreeSet<Recovery>,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Load {
    Today,
    AutoscalersMaximum,
    ZoneLoss,
}

/// The nodes that one load needs.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Scenario {
    pub load: Load,
    pub nodes: usize,
    pub price: Option<f64>,
    /// Whether the plan keeps those nodes.
    pub covered: bool,
    /// The pods that would have no node even if all stayed.
    pub left_over: u64,
}

#[derive(Serialize)]
pub struct Concentration {
    pub workload: String,
    /// Whether it is the plan that puts it on one node, or in one zone.
    #[serde(rename = "worse")]
    pub is_worse: bool,
    pub before: Dispersal,
    pub after: Dispersal,
}

/// How many pods a workload has, and on how many nodes and zones.
#[derive(Clone, Copy, Serialize)]
pub struct Dispersal {
    pub pods: usize,
    pub nodes: usize,
    pub zones: usize,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Move {
    pub pod: String,
    pub from: Sym,
    pub to: Sym,
    /// Whether its Deployment is restarted, so that the new pod starts before this one goes.
    pub starts_first: bool,
    pub risks: Vec<String>,
    #[serde(skip)]
    pub replacement: Arc<Pod>,
    #[serde(skip)]
    pub ready_pods: usize,
}

#[derive(Serialize)]
pub struct KeptNode {
    pub node: Sym,
    pub reason: String,
}

#[derive(Serialize)]
pub struct Price {
    pub label: String,
    pub before: f64,
    pub saved: f64,
}
