//! NodeName: a pod that names its node fits nowhere else.

use std::sync::Arc;

use crate::cluster::NodeId;
use crate::framework::{Change, Cycle, Facts, NodeView, Plugin, PreFilter, RuleKind, SetFilter};

#[derive(Default)]
pub struct NodeName;

impl Plugin for NodeName {
    fn facts(&self) -> Facts {
        Facts::checked_by_kubelet()
    }

    fn pre_filter<'a>(&'a self, cycle: Cycle<'a>) -> PreFilter<'a> {
        let Some(name) = &cycle.pod.node_name else {
            return PreFilter::Skip;
        };
        let named = cycle.nodes().id(name).map(NodeId::index);
        PreFilter::filter(SetFilter {
            allowed: Arc::new(named.into_iter().collect()),
            reason: "node(s) didn't match the requested node name",
            detail: move |_: &NodeView| format!("the pod names node {name}"),
            suggestions: |_: &NodeView| {
                vec![Change::dropping("/spec/nodeName".to_owned(), "nodeName")]
            },
        })
    }

    fn rule(&self, _cycle: Cycle) -> RuleKind {
        RuleKind::Capacity
    }
}
