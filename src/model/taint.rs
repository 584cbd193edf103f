//! Taints and tolerations.

use std::cmp::Ordering;
use std::fmt;

use serde_json::{Value, json};

use super::{Feature, Features, Sym, api_struct};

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
/// How the keys of Kubernetes' own taints begin, on a node that is cordoned, unreachable or under pressure.
pub const CONDITION_TAINTS: &str = "node.kubernetes.io/";
/// cluster-autoscaler's and Karpenter's, on a node that they mean to remove.
pub const REMOVAL_TAINTS: [&str; 4] = [
    "DeletionCandidateOfClusterAutoscaler",
    "ToBeDeletedByClusterAutoscaler",
    "karpenter.sh/disrupted",
    "karpenter.sh/disruption",
];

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
    pub fn cordon() -> Self {
        Self {
            key: Sym::new(CORDON),
            value: Sym::default(),
            effect: Effect::NoSchedule,
        }
    }

    /// The JSON of the toleration that matches this taint alone.
    pub fn toleration(&self) -> Value {
        json!({"key": self.key, "value": self.value, "effect": format!("{:?}", self.effect)})
    }

    pub fn is_tolerated(&self, tolerations: &[Toleration]) -> bool {
        tolerations.iter().any(|toleration| {
            toleration.effect.is_none_or(|effect| effect == self.effect)
                && toleration.key.as_ref().is_none_or(|key| *key == self.key)
                && toleration.values.include(&self.value)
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
    key: Option<Sym>,
    values: Values,
    effect: Option<Effect>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum Values {
    Any,
    Equal(Sym),
    /// Whole numbers that are greater, or less, than this one.
    Beyond(Ordering, Sym),
}

impl Values {
    fn include(&self, value: &Sym) -> bool {
        // `+1` and `01` are not numbers here.
        let number = |text: &str| text.parse::<i64>().ok().filter(|it| it.to_string() == text);
        match self {
            Self::Any => true,
            Self::Equal(own) => own == value,
            Self::Beyond(side, bound) => (number(value).zip(number(bound)))
                .is_some_and(|(it, bound)| it.cmp(&bound) == *side),
        }
    }
}

impl TolerationSpec {
    pub(super) fn compares(&self) -> bool {
        matches!(self.operator.as_str(), "Gt" | "Lt")
    }
}

impl Toleration {
    /// An operator that these features lack accepts any value: kube-scheduler has compared them.
    pub(super) fn new(
        spec: TolerationSpec,
        features: Features,
        unmodelled: &mut Vec<String>,
    ) -> Self {
        let may_compare = features.has(Feature::TaintTolerationComparisonOperators);
        let values = match spec.operator.as_str() {
            "" | "Equal" => Values::Equal(spec.value),
            "Exists" => Values::Any,
            "Gt" if may_compare => Values::Beyond(Ordering::Greater, spec.value),
            "Lt" if may_compare => Values::Beyond(Ordering::Less, spec.value),
            other => {
                unmodelled.push(format!("toleration operator {other}"));
                Values::Any
            }
        };
        let effect = (!spec.effect.is_empty()).then(|| Effect::new(&spec.effect));
        Self {
            key: Sym::non_empty(Some(spec.key)),
            values,
            effect,
        }
    }
}
