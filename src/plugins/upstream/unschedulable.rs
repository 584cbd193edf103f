//! NodeUnschedulable: keeps pods off cordoned nodes.

use std::sync::Arc;

use crate::framework::Change;
use crate::framework::{Args, Cycle, NoArgs, NodeView, Plugin, PreFilter, RuleKind, SetFilter};
use crate::model::Taint;
use crate::plugins::Built;

struct NodeUnschedulable {
    cordon: Taint,
}

pub fn build(args: &Args) -> Built {
    args.parse::<NoArgs>()?;
    Ok(Arc::new(NodeUnschedulable {
        cordon: Taint::cordon(),
    }))
}

impl Plugin for NodeUnschedulable {
    fn pre_filter<'a>(&'a self, cycle: Cycle<'a>) -> PreFilter<'a> {
        let cordoned = cycle.cluster.nodes().unschedulable();
        if cordoned.is_clear() || self.cordon.is_tolerated(&cycle.pod.spec.tolerations) {
            return PreFilter::Skip;
        }
        let mut allowed = cordoned.clone();
        allowed.toggle_range(..);
        PreFilter::filter(SetFilter {
            allowed: Arc::new(allowed),
            reason: "node(s) were unschedulable",
            detail: |_: &NodeView| "the node is cordoned".to_owned(),
            suggestions: |node: &NodeView| {
                vec![Change::Uncordon(node.nodes().name(node.id).clone())]
            },
        })
    }

    fn rule(&self, _cycle: Cycle) -> RuleKind {
        RuleKind::Capacity
    }
}
