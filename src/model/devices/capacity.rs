//! A device's capacities, and the share of them that a request gets.

use std::collections::BTreeMap;

use super::QualifiedName;
use crate::model::{Quantity, Sym, api_struct};

/// By the name of a capacity, spelled as the device spells it.
pub type Amounts = BTreeMap<Sym, Quantity>;

api_struct! {
    pub(super) struct CapacitySpec {
        value: Quantity,
        request_policy: Option<Box<RequestPolicy>>,
    }

    #[derive(Clone, Debug, PartialEq)]
    pub(super) struct RequestPolicy {
        default: Option<Quantity>,
        valid_values: Vec<Quantity>,
        valid_range: Option<ValidRange>,
        ..unknown
    }

    #[derive(Clone, Debug, PartialEq)]
    pub(super) struct ValidRange {
        min: Quantity,
        max: Option<Quantity>,
        step: Option<Quantity>,
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Capacity {
    /// As selectors name it.
    pub name: QualifiedName,
    /// As requests and allocations name it.
    pub key: Sym,
    pub value: Quantity,
    policy: Option<Box<RequestPolicy>>,
}

impl Capacity {
    pub(super) fn new(key: Sym, spec: CapacitySpec, driver: &str) -> Self {
        Self {
            name: QualifiedName::new(&key, driver),
            key,
            value: spec.value,
            policy: spec.request_policy,
        }
    }

    pub(super) fn is_modelled(&self) -> bool {
        self.policy.iter().all(|policy| policy.unknown.is_empty())
    }

    /// How much a request gets; `None` if the policy has no such amount.
    pub fn grant(&self, wanted: Option<Quantity>) -> Option<Quantity> {
        let Some(policy) = &self.policy else {
            return Some(wanted.unwrap_or(self.value));
        };
        let Some(wanted) = wanted else {
            return Some(policy.default.unwrap_or(self.value));
        };
        match &policy.valid_range {
            Some(range) => range.round_up(wanted),
            None if policy.valid_values.is_empty() => Some(wanted),
            None => policy.valid_values.iter().copied().find(|it| *it >= wanted),
        }
    }
}

impl ValidRange {
    /// Steps are in whole units, as in kube-scheduler.
    fn round_up(&self, wanted: Quantity) -> Option<Quantity> {
        let step = self.step.map(Quantity::units).filter(|step| *step > 0);
        let granted = match step {
            Some(step) if wanted >= self.min => {
                let min = self.min.units();
                let above = wanted.units().abs_diff(min);
                let above = above.checked_next_multiple_of(step.unsigned_abs())?;
                Quantity::from_units(min.checked_add_unsigned(above)?)
            }
            _ => wanted.max(self.min),
        };
        self.max.is_none_or(|max| granted <= max).then_some(granted)
    }
}
