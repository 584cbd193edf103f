//! A plan under way.

use std::collections::BTreeMap;

use crate::cluster::NodeId;
use crate::sandbox::Scheduler;
use crate::workload::disruption::Spent;

#[derive(Clone, Default)]
pub struct Draft {
    /// In the order in which to drain them.
    pub remove: Vec<NodeId>,
    /// Each with the first reason that was found for it to stay.
    pub kept: BTreeMap<NodeId, String>,
    pub spent: Spent,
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
