//! A hard rule that only tells what it would have rejected.

use crate::cluster::{NodeId, Nodes};
use crate::framework::{Cycle, Filter, NodeView, Plugin, Rejection};
use crate::metrics::METRICS;

pub struct DryRun<'a> {
    pub plugin: &'static str,
    pub policy: &'a dyn Plugin,
    pub cycle: Cycle<'a>,
}

impl Filter for DryRun<'_> {
    fn passes(&self, _node: &NodeView) -> bool {
        true
    }

    fn rejection(&self, _node: &NodeView) -> Rejection {
        Rejection::unresolvable("a dry run rejects no node")
    }

    fn retain(&self, _nodes: &Nodes, _candidates: &mut Vec<NodeId>, _rejected: &mut Vec<NodeId>) {}

    /// Only nodes that pass everything else count: they are what enforcing would change.
    fn record(&self, _rejected: &[NodeId], feasible: &[NodeId]) {
        let Some(filter) = self.policy.pre_filter(self.cycle).into_filter() else {
            return;
        };
        let nodes = self.cycle.nodes();
        let (mut kept, mut rejected) = (feasible.to_vec(), Vec::new());
        filter.retain(nodes, &mut kept, &mut rejected);
        filter.record(&rejected, &kept);
        let Some(&example) = rejected.first() else {
            return;
        };
        METRICS.count_dry_run(self.plugin, rejected.len());
        tracing::info!(
            plugin = self.plugin,
            pod = ?self.cycle.pod.to_string(),
            rejected = rejected.len(),
            left = kept.len(),
            node = ?nodes.name(example),
            reason = ?filter.rejection(&NodeView::new(nodes, example)).into_message(),
            "dry run: would have rejected nodes"
        );
    }
}
