//! TaintToleration.

use crate::cluster::{NodeId, NodeQuery};
use crate::framework::Change;
use crate::framework::{
    Cycle, NodeView, Plugin, PreFilter, RuleKind, Scored, SetFilter, normalize_reversed,
};
use crate::model::{CORDON, Effect, Taint, untolerated};

#[derive(Default)]
pub struct TaintToleration;

impl Plugin for TaintToleration {
    fn pre_filter<'a>(&'a self, cycle: Cycle<'a>) -> PreFilter<'a> {
        let (nodes, tolerations) = (cycle.cluster.nodes(), &cycle.pod.spec.tolerations);
        let allowed = nodes.matching(&NodeQuery::Admitting(tolerations.clone()));
        if allowed.count_ones(..) == nodes.count() {
            return PreFilter::Skip;
        }
        let in_the_way = |view: &NodeView| -> Vec<Taint> {
            let taints = view
                .node()
                .into_iter()
                .flat_map(|node| untolerated(&node.taints, tolerations));
            taints.cloned().collect()
        };
        let detail = move |view: &NodeView| {
            let taints = Vec::from_iter(in_the_way(view).iter().map(Taint::to_string));
            format!("has taint {}", taints.join(", "))
        };
        // A cordon is for NodeUnschedulable to lift.
        let suggestions = move |view: &NodeView| {
            let taints = in_the_way(view)
                .into_iter()
                .filter(|taint| taint.key.as_str() != CORDON);
            taints.map(Change::Tolerate).collect()
        };
        PreFilter::filter(SetFilter {
            allowed,
            reason: "node(s) had untolerated taint(s)",
            detail,
            suggestions,
        })
    }

    fn score(&self, cycle: Cycle, ids: &[NodeId], scores: &mut [i64]) -> Scored {
        let nodes = cycle.cluster.nodes();
        let discouraging = nodes.matching(&NodeQuery::Discouraging);
        let discourages = |taint: &&Taint| {
            taint.effect == Effect::PreferNoSchedule
                && !taint.is_tolerated(&cycle.pod.spec.tolerations)
        };
        if !discouraging.is_clear() {
            for (id, score) in ids
                .iter()
                .zip(&mut *scores)
                .filter(|(id, _)| discouraging.contains(id.index()))
            {
                *score = nodes.get(*id).map_or(0, |node| {
                    node.taints.iter().filter(discourages).count() as i64
                });
            }
        }
        normalize_reversed(scores);
        Scored::Done
    }

    fn rule(&self, _cycle: Cycle) -> RuleKind {
        RuleKind::Capacity
    }
}
