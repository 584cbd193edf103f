//! What all policies share: whom they apply to, giving up, and dry runs.

use std::sync::Arc;
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer};

use super::dry_run::DryRun;
use crate::cluster::NodeId;
use crate::framework::{
    Args, Cycle, Filter, MAX_SCORE, NodeView, Plugin, PreFilter, Profile, RuleKind, Scored,
    deserialize_duration,
};
use crate::model::{FieldError, LoadSource, Pod, Selector, Sym};
use crate::plugins::Built;

/// Once a hard rule is only a preference, this share of the score is for keeping it.
const SCORE_FOR_KEEPING: i64 = 75;

/// A policy as if it applied to every pod. [`build`] makes a plugin of it.
pub trait Policy: Sized + Send + Sync + 'static {
    const NAME: &'static str;
    /// The default of `exemptSystemPods`.
    const EXEMPTS_SYSTEM_PODS: bool = true;

    /// Declared with `arguments!`.
    type Arguments: DeserializeOwned;

    fn new(arguments: Self::Arguments) -> Result<Self, FieldError>;

    /// Whether the hard rule could keep this pod off any node.
    fn constrains(&self, _pod: &Pod) -> bool {
        true
    }

    /// The hard rule, for a pod that it constrains.
    fn filter<'a>(&'a self, cycle: Cycle<'a>) -> impl Filter + 'a;

    fn score(&self, _cycle: Cycle, _nodes: &[NodeId], _scores: &mut [i64]) -> Scored {
        Scored::Skip
    }

    fn changes_with_time(&self) -> bool {
        false
    }

    fn load_source(&self) -> Option<&LoadSource> {
        None
    }

    fn join(&self, _profile: &Profile) {}

    /// As [`Filter::record`], for the scores of the nodes that passed every filter.
    fn record_scores(&self, _cycle: Cycle, _nodes: &[NodeId]) {}
}

/// Declares a policy's own arguments. The common ones are let through, so that the error for a
/// misspelt name can suggest them too.
macro_rules! arguments {
    ($($(#[$attribute:meta])* $field:ident: $type:ty,)*) => {
        #[derive(serde::Deserialize)]
        #[serde(deny_unknown_fields, rename_all = "camelCase")]
        pub struct Arguments {
            $($(#[$attribute])* $field: $type,)*
            #[serde(default, rename = "namespaces")]
            _namespaces: serde::de::IgnoredAny,
            #[serde(default, rename = "exemptNamespaces")]
            _exempt_namespaces: serde::de::IgnoredAny,
            #[serde(default, rename = "podSelector")]
            _pod_selector: serde::de::IgnoredAny,
            #[serde(default, rename = "exemptSystemPods")]
            _exempt_system_pods: serde::de::IgnoredAny,
            #[serde(default, rename = "giveUpAfter")]
            _give_up_after: serde::de::IgnoredAny,
            #[serde(default, rename = "dryRun")]
            _dry_run: serde::de::IgnoredAny,
        }
    };
}
pub(super) use arguments;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Common {
    namespaces: Vec<Sym>,
    exempt_namespaces: Vec<Sym>,
    pod_selector: Selector,
    exempt_system_pods: Option<bool>,
    #[serde(deserialize_with = "some_duration")]
    give_up_after: Option<Duration>,
    dry_run: bool,
}

pub fn some_duration<'de, D: Deserializer<'de>>(reader: D) -> Result<Option<Duration>, D::Error> {
    deserialize_duration(reader).map(Some)
}

pub fn build<P: Policy>(args: &Args) -> Built {
    // In YAML a key whose entries are all commented out has the value null.
    let mut fields = args.fields().clone();
    fields.retain(|_, value| !value.is_null());
    let args = Args::new(fields);
    Ok(Arc::new(Applied {
        policy: P::new(args.parse()?)?,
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
    fn pre_filter<'a>(&'a self, cycle: Cycle<'a>) -> PreFilter<'a> {
        if self.stance(cycle) != Stance::Enforces {
            PreFilter::Skip
        } else if self.common.dry_run {
            let filter = move || self.policy.filter(cycle);
            PreFilter::filter(DryRun::new(P::NAME, cycle, filter))
        } else {
            PreFilter::filter(self.policy.filter(cycle))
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
        let filter = self.policy.filter(cycle);
        let for_keeping = match scored {
            Scored::Skip => MAX_SCORE,
            _ => SCORE_FOR_KEEPING,
        };
        for (&id, score) in nodes.iter().zip(scores) {
            let keeps = filter.passes(&NodeView::new(cycle.cluster.nodes(), id));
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

    fn changes_with_time(&self) -> bool {
        !self.common.dry_run
            && (self.common.give_up_after.is_some() || self.policy.changes_with_time())
    }

    fn load_source(&self) -> Option<&LoadSource> {
        self.policy.load_source()
    }

    fn join(&self, profile: &Profile) {
        self.policy.join(profile);
    }
}
