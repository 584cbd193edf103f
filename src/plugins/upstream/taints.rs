//! TaintToleration.

use crate::cluster::{NodeId, NodeQuery};
use crate::framework::{
    Change, Cycle, NodeView, Plugin, PreFilter, RuleKind, Scored, SetFilter, normalize_reversed,
};
use crate::model::{CORDON, Effect, Taint, untolerated};
use crate::text::joined;

#[derive(Default)]
pub struct TaintToleration;

impl Plugin for TaintToleration {
    fn pre_filter<'a>(&'a self, cycle: Cycle<'a>) -> PreFilter<'a> {
        let (nodes, tolerations) = (cycle.nodes(), &cycle.pod.spec.tolerations);
        let allowed = nodes.matching(&NodeQuery::Admitting(tolerations.clone()));
        if allowed.count_ones(..) == nodes.count() {
            return PreFilter::Skip;
        }
        let in_the_way = |view: &NodeView| -> Vec<Taint> {
            let taints = view.node().map_or(&[][..], |node| &node.taints);
            untolerated(taints, tolerations).cloned().collect()
        };
        let detail = move |view: &NodeView| format!("has taint {}", joined(in_the_way(view), ", "));
        // A cordon is for NodeUnschedulable to lift.
        let suggestions = move |view: &NodeView| {
            let taints = (in_the_way(view).into_iter()).filter(|it| it.key.as_str() != CORDON);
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
        let nodes = cycle.nodes();
        let discouraging = nodes.matching(&NodeQuery::Discouraging);
        let discourages = |taint: &&Taint| {
            taint.effect == Effect::PreferNoSchedule
                && !taint.is_tolerated(&cycle.pod.spec.tolerations)
        };
        if !discouraging.is_clear() {
            let all = ids.iter().zip(&mut *scores);
            for (id, score) in all.filter(|(id, _)| discouraging.contains(id.index())) {
                let taints = nodes.get(*id).into_iter().flat_map(|node| &node.taints);
                *score = taints.filter(discourages).count() as i64;
            }
        }
        normalize_reversed(scores);
        Scored::Done
    }

    fn rule(&self, _cycle: Cycle) -> RuleKind {
        RuleKind::Capacity
    }
}
