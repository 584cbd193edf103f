//! What all policies share: whom they apply to, giving up, and dry runs.

use std::hash::{DefaultHasher, Hash};
use std::sync::Arc;
use std::time::Duration;

use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, Schema};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use super::dry_run::DryRun;
use crate::cluster::NodeId;
use crate::framework::{
    Args, Cycle, DurationText, Facts, MAX_SCORE, NodeView, Plugin, PreFilter, RuleKind, Scored,
    deserialize_duration,
};
use crate::model::{FieldError, LoadSource, Pod, Selector, Sym};
use crate::plugins::Built;

/// Once a hard rule is only a preference, this share of the score is for keeping it.
const SCORE_FOR_KEEPING: i64 = 75;

/// A plugin written as if it applied to every pod. [`build`] gives it the common arguments.
pub trait Policy: Plugin + Sized + 'static {
    const NAME: &'static str;
    /// The default of `exemptSystemPods`.
    const EXEMPTS_SYSTEM_PODS: bool = true;

    /// Declared with `arguments!`.
    type Arguments: DeserializeOwned + JsonSchema;

    /// `load_source` is the profile's.
    fn new(arguments: Self::Arguments, load_source: &LoadSource) -> Result<Self, FieldError>;

    /// Whether the hard rule could keep this pod off any node.
    fn constrains(&self, _pod: &Pod) -> bool {
        true
    }
}

/// Declares a policy's own arguments. The common ones are let through, so that the error for a
/// misspelt name can suggest them too.
macro_rules! arguments {
    ($($(#[$attribute:meta])* $field:ident: $type:ty,)*) => {
        #[derive(serde::Deserialize, schemars::JsonSchema)]
        #[schemars(transform = $crate::plugins::policy::common::add_common_arguments)]
        #[serde(deny_unknown_fields, rename_all = "camelCase")]
        pub struct Arguments {
            $($(#[$attribute])* $field: $type,)*
            #[serde(default, rename = "namespaces")]
            #[schemars(skip)]
            _namespaces: serde::de::IgnoredAny,
            #[serde(default, rename = "exemptNamespaces")]
            #[schemars(skip)]
            _exempt_namespaces: serde::de::IgnoredAny,
            #[serde(default, rename = "podSelector")]
            #[schemars(skip)]
            _pod_selector: serde::de::IgnoredAny,
            #[serde(default, rename = "exemptSystemPods")]
            #[schemars(skip)]
            _exempt_system_pods: serde::de::IgnoredAny,
            #[serde(default, rename = "giveUpAfter")]
            #[schemars(skip)]
            _give_up_after: serde::de::IgnoredAny,
            #[serde(default, rename = "dryRun")]
            #[schemars(skip)]
            _dry_run: serde::de::IgnoredAny,
        }
    };
}
pub(super) use arguments;

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
struct Common {
    /// Apply only in these namespaces.
    namespaces: Vec<Sym>,
    /// Do not apply in these namespaces.
    exempt_namespaces: Vec<Sym>,
    /// Apply only to pods that match.
    pod_selector: Selector,
    /// Leave DaemonSet and system-critical pods alone.
    exempt_system_pods: Option<bool>,
    #[serde(deserialize_with = "some_duration")]
    #[schemars(with = "DurationText")]
    give_up_after: Option<Duration>,
    /// Count and log rejections without making them.
    dry_run: bool,
}

/// Completes the schema of a policy's arguments.
pub fn add_common_arguments(schema: &mut Schema) {
    let settings = SchemaSettings::draft07().with(|settings| settings.inline_subschemas = true);
    let common = Common::json_schema(&mut settings.into_generator());
    let fields = common.get("properties").and_then(Value::as_object);
    if let Some(Value::Object(own)) = schema.get_mut("properties") {
        own.extend(fields.cloned().unwrap_or_default());
    }
}

pub fn some_duration<'de, D: Deserializer<'de>>(reader: D) -> Result<Option<Duration>, D::Error> {
    deserialize_duration(reader).map(Some)
}

pub fn build<P: Policy>(args: &Args) -> Built {
    Ok(Arc::new(Applied {
        policy: P::new(args.parse()?, &args.load_source)?,
        common: args.parse()?,
    }))
}

struct Applied<P> {
    policy: P,
    common: Common,
}

/// How a policy treats one pod.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Stance {
    Ignores,
    OnlyScores,
    Prefers,
    Enforces,
}

impl<P: Policy> Applied<P> {
    fn stance(&self, Cycle { pod, now, .. }: Cycle) -> Stance {
        let common = &self.common;
        let is_chosen = (common.namespaces.is_empty()
            || common.namespaces.contains(&pod.namespace))
            && !common.exempt_namespaces.contains(&pod.namespace)
            && common.pod_selector.matches(&pod.labels);
        let exempts_system_pods = common.exempt_system_pods.unwrap_or(P::EXEMPTS_SYSTEM_PODS);
        let waited = now.duration_since(pod.created.unwrap_or(now));
        let waited = Duration::try_from(waited).unwrap_or_default();
        if !is_chosen {
            Stance::Ignores
        } else if (exempts_system_pods && is_system_pod(pod)) || !self.policy.constrains(pod) {
            Stance::OnlyScores
        } else if common.give_up_after.is_some_and(|limit| waited >= limit) {
            Stance::Prefers
        } else {
            Stance::Enforces
        }
    }
}

/// A cold cluster cannot start without these.
fn is_system_pod(pod: &Pod) -> bool {
    let owner = pod.controller.as_ref();
    pod.is_system_critical() || owner.is_some_and(|owner| owner.kind.as_str() == "DaemonSet")
}

impl<P: Policy> Plugin for Applied<P> {
    fn facts(&self) -> Facts {
        let mut facts = self.policy.facts();
        facts.changes_with_time |= self.common.give_up_after.is_some();
        facts.changes_with_time &= !self.common.dry_run;
        facts
    }

    fn pre_filter<'a>(&'a self, cycle: Cycle<'a>) -> PreFilter<'a> {
        if self.stance(cycle) != Stance::Enforces {
            PreFilter::Skip
        } else if self.common.dry_run {
            PreFilter::filter(DryRun {
                plugin: P::NAME,
                policy: &self.policy,
                cycle,
            })
        } else {
            self.policy.pre_filter(cycle)
        }
    }

    fn score(&self, cycle: Cycle, nodes: &[NodeId], scores: &mut [i64]) -> Scored {
        let stance = self.stance(cycle);
        if stance == Stance::Ignores || self.common.dry_run {
            return Scored::Skip;
        }
        let scored = self.policy.score(cycle, nodes, scores);
        if stance != Stance::Prefers {
            return scored;
        }
        let Some(filter) = self.policy.pre_filter(cycle).into_filter() else {
            return scored;
        };
        let for_keeping = match scored {
            Scored::Skip => MAX_SCORE,
            _ => SCORE_FOR_KEEPING,
        };
        for (&id, score) in nodes.iter().zip(scores) {
            let keeps = filter.passes(&NodeView::new(cycle.nodes(), id));
            *score =
                *score * (MAX_SCORE - for_keeping) / MAX_SCORE + for_keeping * i64::from(keeps);
        }
        Scored::Done
    }

    fn record_scores(&self, cycle: Cycle, nodes: &[NodeId]) {
        if self.stance(cycle) != Stance::Ignores {
            self.policy.record_scores(cycle, nodes);
        }
    }

    fn rule(&self, cycle: Cycle) -> RuleKind {
        if self.stance(cycle) == Stance::Enforces && !self.common.dry_run {
            RuleKind::Policy
        } else {
            RuleKind::Placement
        }
    }

    fn hash_further_inputs(&self, cycle: Cycle, hasher: &mut DefaultHasher) {
        if self.common.give_up_after.is_some() {
            cycle.pod.created.hash(hasher);
        }
        self.policy.hash_further_inputs(cycle, hasher);
    }

    fn models(&self, cycle: Cycle) -> bool {
        self.policy.models(cycle)
    }
}
