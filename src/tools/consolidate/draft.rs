//! A plan under way, and the pods that it moves.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::cluster::{NodeId, Nodes};
use crate::model::Pod;
use crate::planner::Assignment;
use crate::sandbox::{Sandbox, Scheduler};
use crate::workload::disruption::is_moved_by_drain;

#[derive(Default)]
pub struct Draft {
    /// In the order in which to drain them.
    pub remove: Vec<NodeId>,
    /// Each with the first reason that was found for it to stay.
    pub kept: BTreeMap<NodeId, String>,
}

impl Draft {
    pub fn keep(&mut self, node: NodeId, reason: String) {
        self.remove.retain(|other| *other != node);
        self.kept.entry(node).or_insert(reason);
    }

    /// Has the scheduler use the nodes that stay, and the others only for what does not fit there.
    pub fn divide(&self, nodes: impl Iterator<Item = NodeId>, scheduler: &mut Scheduler) {
        (scheduler.open, scheduler.spare) = nodes.partition(|id| self.kept.contains_key(id));
    }
}

/// Those of a node's pods that a drain evicts and a controller creates again.
pub fn moving_pods(nodes: &Nodes, node: NodeId) -> Vec<Arc<Pod>> {
    let moves = |pod: &&Arc<Pod>| is_moved_by_drain(pod) && pod.controller.is_some();
    nodes.pods(node).iter().filter(moves).cloned().collect()
}

/// Evicts the pods and places their replacements. If one finds no node, returns it with the reason.
pub fn move_pods(
    sandbox: &mut Sandbox,
    scheduler: &mut Scheduler,
    pods: &[Arc<Pod>],
) -> Result<Vec<Assignment>, (Arc<Pod>, String)> {
    let replacements = pods.iter().map(|pod| sandbox.evict(pod)).collect();
    let placed = scheduler.schedule_all(&mut sandbox.fork, replacements);
    placed.map_err(|it| (it.pod.clone(), scheduler.why_not(&mut sandbox.fork, &it, 0)))
}
