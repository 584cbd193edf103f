//! NodeAffinity: the pod's node selector and affinity, and the profile's `addedAffinity`.

use std::borrow::Cow;
use std::sync::Arc;

use fixedbitset::FixedBitSet;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use crate::cluster::{NodeId, NodeQuery};
use crate::framework::Facts;
use crate::framework::change::{Change, located, node_terms};
use crate::framework::{
    Args, Cycle, Filter, NodeView, Plugin, PreFilter, Rejection, RuleKind, Scored, normalize,
};
use crate::model::json::{items, text};
use crate::model::{FieldError, Labels, NodeAffinity, NodeAffinitySpec, NodeSelection};
use crate::plugins::Built;

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Arguments {
    added_affinity: NodeAffinitySpec,
}

struct NodeAffinityPlugin {
    added: NodeAffinity,
}

pub fn build(args: &Args) -> Built {
    let mut unknown = Vec::new();
    let added = NodeAffinity::new(
        &Labels::default(),
        &args.parse::<Arguments>()?.added_affinity,
        &mut unknown,
    );
    let unknown = unknown.first().map(|what| format!("unknown {what}"));
    match unknown
        .or_else(|| added.bad_requirement.clone())
        .or_else(|| added.bad_preference.clone())
    {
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
        let requirement = |(selection, reason): (&'a NodeSelection, &'static str)| {
            let allowed = cycle
                .cluster
                .nodes()
                .matching(&NodeQuery::Selection(selection.clone()));
            Requirement {
                selection,
                allowed,
                reason,
            }
        };
        let requirements: Vec<_> = [
            (
                &self.added.required,
                "node(s) didn't match scheduler-enforced node affinity",
            ),
            (own, "node(s) didn't match Pod's node affinity/selector"),
        ]
        .into_iter()
        .filter(|(selection, _)| !selection.is_everything())
        .map(requirement)
        .collect();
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
            let matching = cycle
                .cluster
                .nodes()
                .matching(&NodeQuery::Term(term.clone()));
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
        self.0
            .iter()
            .filter(|requirement| !requirement.allowed.contains(node.id.index()))
    }
}

impl Filter for Requirements<'_> {
    #[inline]
    fn passes(&self, node: &NodeView) -> bool {
        self.unmet(node).next().is_none()
    }

    fn rejection(&self, node: &NodeView) -> Rejection {
        Rejection::unresolvable(
            self.unmet(node)
                .next()
                .map_or("", |requirement| requirement.reason),
        )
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
        let terms: Vec<_> = selection
            .terms
            .iter()
            .flatten()
            .map(ToString::to_string)
            .collect();
        format!("needs {}", terms.join(" or "))
    }

    fn suggestions(&self, _node: &NodeView, pod: &Value) -> Vec<Change> {
        [
            Change::dropping_each(pod, "/spec/nodeSelector", "nodeSelector"),
            dropping_each_requirement(pod),
        ]
        .concat()
    }
}

fn dropping_each_requirement(pod: &Value) -> Vec<Change> {
    let terms = located(pod, &node_terms()).into_iter();
    // The DaemonSet controller ties each pod to its node, and nobody can drop that.
    let is_daemon = items(pod, "/metadata/ownerReferences")
        .iter()
        .any(|it| it["kind"] == "DaemonSet");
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
