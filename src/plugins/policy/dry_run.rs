//! A hard rule that only tells what it would have rejected.

use crate::cluster::{NodeId, Nodes};
use crate::framework::{Cycle, Filter, NodeView, Rejection};
use crate::metrics::METRICS;

pub struct DryRun<'a, M> {
    plugin: &'static str,
    cycle: Cycle<'a>,
    /// Makes the real filter, which most attempts never need.
    make: M,
}

impl<'a, M> DryRun<'a, M> {
    pub fn new(plugin: &'static str, cycle: Cycle<'a>, make: M) -> Self {
        Self {
            plugin,
            cycle,
            make,
        }
    }
}

impl<F: Filter, M: Fn() -> F> Filter for DryRun<'_, M> {
    fn passes(&self, _node: &NodeView) -> bool {
        true
    }

    fn rejection(&self, node: &NodeView) -> Rejection {
        (self.make)().rejection(node)
    }

    fn retain(&self, _nodes: &Nodes, _candidates: &mut Vec<NodeId>, _rejected: &mut Vec<NodeId>) {}

    /// Only nodes that pass everything else count: they are what enforcing would change.
    fn record(&self, _rejected: &[NodeId], feasible: &[NodeId]) {
        let (nodes, filter) = (self.cycle.cluster.nodes(), (self.make)());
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
