//! NodeAffinity: the pod's node selector and affinity, and the profile's `addedAffinity`.

use std::borrow::Cow;
use std::sync::Arc;

use fixedbitset::FixedBitSet;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use crate::cluster::{NodeId, NodeQuery};
use crate::framework::change::{Change, located, node_terms};
use crate::framework::{
    Args, Cycle, Facts, Filter, NodeView, Plugin, PreFilter, Rejection, RuleKind, Scored, normalize,
};
use crate::model::json::{items, text};
use crate::model::{FieldError, Labels, NodeAffinity, NodeAffinitySpec, NodeSelection};
use crate::plugins::Built;
use crate::text::joined;

const NOT_ENFORCED: &str = "node(s) didn't match scheduler-enforced node affinity";
const NOT_OWN: &str = "node(s) didn't match Pod's node affinity/selector";

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Arguments {
    added_affinity: NodeAffinitySpec,
}

struct NodeAffinityPlugin {
    added: NodeAffinity,
}

pub fn build(args: &Args) -> Built {
    let (spec, mut unknown) = (args.parse::<Arguments>()?.added_affinity, Vec::new());
    let added = NodeAffinity::new(&Labels::default(), &spec, &mut unknown);
    let unknown = unknown.first().map(|what| format!("unknown {what}"));
    let bad = (added.bad_requirement.clone()).or(added.bad_preference.clone());
    match unknown.or(bad) {
        Some(problem) => Err(FieldError::new("addedAffinity", problem)),
        None => Ok(Arc::new(NodeAffinityPlugin { added })),
    }
}

impl Plugin for NodeAffinityPlugin {
    fn facts(&self) -> Facts {
        Facts::checked_by_kubelet()
    }

    fn pre_filter<'a>(&'a self, cycle: Cycle<'a>) -> PreFilter<'a> {
        let own = &cycle.pod.spec.node_affinity.required;
        let nodes = cycle.nodes();
        let requirement = |(selection, reason): (&'a NodeSelection, _)| Requirement {
            selection,
            allowed: nodes.matching(&NodeQuery::Selection(selection.clone())),
            reason,
        };
        let both = [(&self.added.required, NOT_ENFORCED), (own, NOT_OWN)];
        let limiting = both.into_iter().filter(|(it, _)| !it.is_everything());
        let requirements = Vec::from_iter(limiting.map(requirement));
        match own.named_nodes() {
            _ if requirements.is_empty() => PreFilter::Skip,
            None => PreFilter::filter(Requirements(requirements)),
            Some(names) if names.is_empty() => {
                PreFilter::Reject(Rejection::unresolvable("pod affinity terms conflict"))
            }
            Some(names) => PreFilter::Narrow(names, Box::new(Requirements(requirements))),
        }
    }

    fn score(&self, cycle: Cycle, nodes: &[NodeId], scores: &mut [i64]) -> Scored {
        let own = &cycle.pod.spec.node_affinity;
        if let Some(problem) = &own.bad_preference {
            return Scored::Fail(format!(
                "a preferred node affinity term is invalid: {problem}"
            ));
        }
        if own.preferred.is_empty() && self.added.preferred.is_empty() {
            return Scored::Skip;
        }
        for (weight, term) in own.preferred.iter().chain(&self.added.preferred) {
            let matching = cycle.nodes().matching(&NodeQuery::Term(term.clone()));
            for (node, score) in nodes.iter().zip(&mut *scores) {
                *score += weight * i64::from(matching.contains(node.index()));
            }
        }
        normalize(scores);
        Scored::Done
    }

    fn rule(&self, _cycle: Cycle) -> RuleKind {
        RuleKind::Capacity
    }
}

struct Requirement<'a> {
    selection: &'a NodeSelection,
    allowed: Arc<FixedBitSet>,
    reason: &'static str,
}

struct Requirements<'a>(Vec<Requirement<'a>>);

impl Requirements<'_> {
    #[inline]
    fn unmet(&self, node: &NodeView) -> impl Iterator<Item = &Requirement<'_>> {
        (self.0.iter()).filter(|requirement| !requirement.allowed.contains(node.id.index()))
    }
}

impl Filter for Requirements<'_> {
    #[inline]
    fn passes(&self, node: &NodeView) -> bool {
        self.unmet(node).next().is_none()
    }

    fn rejection(&self, node: &NodeView) -> Rejection {
        Rejection::unresolvable(self.unmet(node).next().map_or("", |it| it.reason))
    }

    fn further_reasons(&self, node: &NodeView) -> Vec<Cow<'static, str>> {
        self.unmet(node).map(|unmet| unmet.reason.into()).collect()
    }

    fn detail(&self, view: &NodeView, reason: &str) -> String {
        let unmet = self.unmet(view).find(|unmet| unmet.reason == reason);
        let (Some(Requirement { selection, .. }), Some(node)) = (unmet, view.node()) else {
            return String::new();
        };
        if !selection.labels.matches(&node.labels) {
            return format!("needs labels {}", selection.labels);
        }
        format!("needs {}", joined(selection.terms.iter().flatten(), " or "))
    }

    fn suggestions(&self, _node: &NodeView, pod: &Value) -> Vec<Change> {
        let labels = Change::dropping_each(pod, "/spec/nodeSelector", "nodeSelector");
        [labels, dropping_each_requirement(pod)].concat()
    }
}

fn dropping_each_requirement(pod: &Value) -> Vec<Change> {
    let terms = located(pod, &node_terms()).into_iter();
    // The DaemonSet controller ties each pod to its node, and nobody can drop that.
    let owners = items(pod, "/metadata/ownerReferences");
    let is_daemon = owners.iter().any(|it| it["kind"] == "DaemonSet");
    let names = &["matchExpressions", "matchFields"][..if is_daemon { 1 } else { 2 }];
    let lists = terms.flat_map(|(term, _)| names.iter().map(move |list| format!("{term}/{list}")));
    let change = |(pointer, requirement): (String, &Value)| {
        let values = items(requirement, "/values").iter();
        let values: Vec<_> = values.map(|value| text(value, "")).collect();
        let [key, operator] = ["/key", "/operator"].map(|field| text(requirement, field));
        let what = format!("the node affinity {key} {operator} {}", values.join(","));
        Change::dropping(pointer, what.trim_end())
    };
    let requirements = lists.flat_map(|list| located(pod, &list));
    requirements.map(change).collect()
}
