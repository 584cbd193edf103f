//! NodeUnschedulable: keeps pods off cordoned nodes.

use std::sync::Arc;

use crate::framework::{Change, Cycle, NodeView, Plugin, PreFilter, RuleKind, SetFilter};
use crate::model::Taint;

pub struct NodeUnschedulable {
    cordon: Taint,
}

impl Default for NodeUnschedulable {
    fn default() -> Self {
        let cordon = Taint::cordon();
        Self { cordon }
    }
}

impl Plugin for NodeUnschedulable {
    fn pre_filter<'a>(&'a self, cycle: Cycle<'a>) -> PreFilter<'a> {
        let cordoned = cycle.nodes().unschedulable();
        if cordoned.is_clear() || self.cordon.is_tolerated(&cycle.pod.spec.tolerations) {
            return PreFilter::Skip;
        }
        let mut allowed = cordoned.clone();
        allowed.toggle_range(..);
        PreFilter::filter(SetFilter {
            allowed: Arc::new(allowed),
            reason: "node(s) were unschedulable",
            detail: |_: &NodeView| "the node is cordoned".to_owned(),
            suggestions: |node: &NodeView| vec![Change::Uncordon(node.name().clone())],
        })
    }

    fn rule(&self, _cycle: Cycle) -> RuleKind {
        RuleKind::Capacity
    }
}
