//! Taints and tolerations.

use std::fmt;

use super::{Sym, api_struct};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Effect {
    NoSchedule,
    PreferNoSchedule,
    NoExecute,
    /// From a newer Kubernetes: it keeps no pod away.
    Unknown,
}

impl Effect {
    fn new(name: &str) -> Self {
        match name {
            "NoSchedule" => Self::NoSchedule,
            "PreferNoSchedule" => Self::PreferNoSchedule,
            "NoExecute" => Self::NoExecute,
            _ => Self::Unknown,
        }
    }
}

/// The key of the taint that a cordoned node gets.
pub const CORDON: &str = "node.kubernetes.io/unschedulable";

api_struct! {
    pub struct TaintSpec {
        key: Sym,
        value: Sym,
        effect: String,
    }

    pub struct TolerationSpec {
        key: Sym,
        operator: String,
        value: Sym,
        effect: String,
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Taint {
    pub key: Sym,
    pub value: Sym,
    pub effect: Effect,
}

impl From<TaintSpec> for Taint {
    fn from(spec: TaintSpec) -> Self {
        Self {
            key: spec.key,
            value: spec.value,
            effect: Effect::new(&spec.effect),
        }
    }
}

impl Taint {
    pub fn is_tolerated(&self, tolerations: &[Toleration]) -> bool {
        tolerations.iter().any(|toleration| {
            toleration.effect.is_none_or(|effect| effect == self.effect)
                && toleration.key.as_ref().is_none_or(|key| *key == self.key)
                && toleration
                    .value
                    .as_ref()
                    .is_none_or(|value| *value == self.value)
        })
    }
}

impl fmt::Display for Taint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let equals = if self.value.is_empty() { "" } else { "=" };
        write!(f, "{}{equals}{}:{:?}", self.key, self.value, self.effect)
    }
}

/// The taints that keep out a pod with these tolerations.
pub fn untolerated<'a>(
    taints: &'a [Taint],
    tolerations: &'a [Toleration],
) -> impl Iterator<Item = &'a Taint> {
    taints.iter().filter(|taint| {
        matches!(taint.effect, Effect::NoSchedule | Effect::NoExecute)
            && !taint.is_tolerated(tolerations)
    })
}

/// `None` matches anything.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Toleration {
    pub key: Option<Sym>,
    pub value: Option<Sym>,
    pub effect: Option<Effect>,
}

impl Toleration {
    /// An operator from a newer Kubernetes accepts any value: kube-scheduler has compared them.
    pub(super) fn new(spec: TolerationSpec, unmodelled: &mut Vec<String>) -> Self {
        let value = match spec.operator.as_str() {
            "" | "Equal" => Some(spec.value),
            "Exists" => None,
            other => {
                unmodelled.push(format!("toleration operator {other}"));
                None
            }
        };
        let effect = (!spec.effect.is_empty()).then(|| Effect::new(&spec.effect));
        Self {
            key: Sym::non_empty(Some(spec.key)),
            value,
            effect,
        }
    }
}
