//! The nodes that today's load needs, and those that other loads would.

use std::sync::Arc;

use super::draft::Draft;
use super::report::{Load, Scenario};
use super::reserve::{LostNodes, Reserve};
use crate::cluster::{NodeId, Nodes};
use crate::model::Pod;
use crate::sandbox::{Sandbox, Scheduler};

/// A plan for today's load alone, which has been played on the sandbox.
pub struct Baseline<'a> {
    pub plan: &'a Draft,
    /// As they were before.
    pub nodes: &'a Nodes,
    pub growth: &'a [(Arc<Pod>, u64)],
    pub leaving: &'a [NodeId],
}

impl Baseline<'_> {
    /// One trial of the load. `price` adds up that of some nodes, if prices are known.
    pub fn scenario(
        &self,
        sandbox: &mut Sandbox,
        load: Load,
        price: impl Fn(Vec<NodeId>) -> Option<f64>,
    ) -> Scenario {
        let mut draft = self.plan.clone();
        let mut reserve = Reserve {
            draft: &mut draft,
            nodes: self.nodes,
            scheduler: &mut Scheduler::by_chance(sandbox.now),
            is_estimate: true,
        };
        let left_over = match load {
            Load::Today => 0,
            Load::AutoscalersMaximum => reserve.for_growth(sandbox, self.growth),
            Load::ZoneLoss => reserve.for_each_zone(sandbox, LostNodes::Deleted).len() as u64,
        };
        let covered = left_over == 0 && draft.kept.len() == self.plan.kept.len();
        let needed = Vec::from_iter(
            draft
                .kept
                .into_keys()
                .filter(|id| !self.leaving.contains(id)),
        );
        Scenario {
            load,
            nodes: needed.len(),
            price: price(needed),
            covered,
            left_over,
        }
    }
}
