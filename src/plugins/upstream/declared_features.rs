//! NodeDeclaredFeatures: the node's kubelet must support what the pod's spec uses.

use crate::framework::{Cycle, Filter, NodeView, Plugin, PreFilter, Rejection};
use crate::model::Feature;

#[derive(Default)]
pub struct NodeDeclaredFeatures;

impl Plugin for NodeDeclaredFeatures {
    fn pre_filter<'a>(&'a self, cycle: Cycle<'a>) -> PreFilter<'a> {
        let required = &cycle.pod.spec.required_features;
        if required.is_empty() || !cycle.has(Feature::NodeDeclaredFeatures) {
            return PreFilter::Skip;
        }
        PreFilter::filter(Required(required))
    }
}

struct Required<'a>(&'a [&'static str]);

impl Required<'_> {
    fn missing(&self, view: &NodeView) -> impl Iterator<Item = &'static str> {
        let declared = view.node().map_or(&[][..], |node| &node.declared_features);
        let is_missing = move |name: &&str| declared.iter().all(|one| one.as_str() != *name);
        self.0.iter().copied().filter(is_missing)
    }
}

impl Filter for Required<'_> {
    fn passes(&self, node: &NodeView) -> bool {
        self.missing(node).next().is_none()
    }

    fn rejection(&self, _node: &NodeView) -> Rejection {
        Rejection::unresolvable("node(s) didn't match Pod's required features")
    }

    fn detail(&self, node: &NodeView, _reason: &str) -> String {
        let missing = Vec::from_iter(self.missing(node)).join(" or ");
        format!("its kubelet does not declare {missing}")
    }
}
