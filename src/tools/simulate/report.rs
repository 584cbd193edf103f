//! The result of a simulation, in the shape of its JSON.

use std::collections::BTreeMap;

use serde::Serialize;

use super::losses::Losses;
use super::objections::DrainObjection;
use crate::model::Sym;
use crate::sandbox::BlockingBudget;
use crate::sandbox::diagnosis::{Fix, NodeReport, PreemptionReport};
use crate::sandbox::usage::{NodeUse, Total};

#[derive(Serialize)]
pub struct Simulation {
    /// By priority, and then in the input's order.
    pub placements: Vec<Placement>,
    pub workloads: Vec<WorkloadResult>,
    /// For the whole cluster, then for each zone.
    pub usage: Vec<Total>,
    pub nodes: Vec<NodeUse>,
    /// The disruption budgets that would block the drain.
    #[serde(rename = "blockingBudgets")]
    pub blocking_budgets: Vec<BlockingBudget>,
    /// What `consolidate` would have against the drain.
    pub objections: Vec<DrainObjection>,
    #[serde(rename = "loseEach", skip_serializing_if = "Option::is_none")]
    pub losses: Option<Losses>,
    /// What the verdict does not cover.
    #[serde(rename = "leftOut")]
    pub left_out: Vec<String>,
    pub notes: Vec<String>,
}

#[derive(Serialize)]
pub struct Placement {
    pub pod: String,
    pub node: Option<Sym>,
    /// The drained node that it was on.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub from: Option<Sym>,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct WorkloadResult {
    pub name: String,
    /// False for a workload of the cluster whose pods were drained.
    #[serde(rename = "inInput")]
    pub is_input: bool,
    pub wanted: usize,
    pub placed: usize,
    /// How many replicas fit beyond those wanted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub more: Option<usize>,
    /// How many of its pods each node took.
    pub nodes: BTreeMap<Sym, usize>,
    /// The first pod that found no node.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub left_over: Option<LeftOver>,
}

pub(super) const NOT_CREATED: &str = "Its controller would not get as far as creating it.";

#[derive(Default, Serialize)]
pub struct LeftOver {
    pub pod: String,
    pub summary: String,
    /// Why old pods of its workload stay, if any do.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rollout: Option<String>,
    pub nearest: Option<NodeReport>,
    pub fixes: Vec<Fix>,
    pub preemption: Option<PreemptionReport>,
}

impl Simulation {
    pub fn left_over(&self) -> usize {
        let unplaced = self.placements.iter().filter(|one| one.node.is_none());
        unplaced.count()
    }

    /// Whether no pod is left over, now or after any one loss. `only_input` counts the input's alone.
    pub fn passes(&self, only_input: bool) -> bool {
        let mut counted = (self.workloads.iter()).filter(|it| it.is_input || !only_input);
        let mut losses = self.losses.iter().flat_map(|it| &it.results);
        counted.all(|it| it.placed == it.wanted)
            && losses.all(|it| if only_input { it.input_left_over } else { it.left_over } == 0)
    }

    pub fn cluster_totals(&self) -> impl Iterator<Item = &Total> {
        self.usage.iter().filter(|total| total.zone.is_none())
    }
}

impl WorkloadResult {
    /// A custom object may make several workloads, and is reported as one. Adds `part` if it is
    /// from the same object, and says whether it was.
    pub(super) fn absorb(&mut self, part: &mut Self) -> bool {
        if !self.is_input || !part.is_input || self.name != part.name {
            return false;
        }
        // A part that is created last only waits for the one that does not fit.
        let was_tried = |it: &Self| {
            it.left_over
                .as_ref()
                .is_some_and(|it| it.summary != NOT_CREATED)
        };
        let says_more = part.placed < part.wanted && was_tried(part) && !was_tried(self);
        if says_more
            || (self.placed == self.wanted
                && (self.left_over.is_none() || part.placed < part.wanted))
        {
            self.left_over = part.left_over.take();
        }
        self.wanted += part.wanted;
        self.placed += part.placed;
        self.more = self.more.into_iter().chain(part.more).reduce(|a, b| a + b);
        for (node, pods) in std::mem::take(&mut part.nodes) {
            *self.nodes.entry(node).or_default() += pods;
        }
        true
    }
}
