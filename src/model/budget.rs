//! PodDisruptionBudgets.

use std::collections::BTreeMap;

use serde::de::IgnoredAny;

use super::{FieldError, Meta, Pod, Selector, api_struct, decode};

api_struct! {
    struct BudgetDocument<'a> {
        metadata: Meta<'a>,
        spec: BudgetSpec,
        status: BudgetStatus,
    }

    struct BudgetSpec {
        selector: Option<Selector>,
        unhealthy_pod_eviction_policy: String,
    }

    struct BudgetStatus {
        disruptions_allowed: Option<i32>,
        current_healthy: i32,
        desired_healthy: i32,
        observed_generation: Option<i64>,
        disrupted_pods: BTreeMap<String, IgnoredAny>,
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DisruptionBudget {
    pub version: String,
    pub selector: Selector,
    /// False until the disruption controller has seen it, as for one that is written by hand.
    pub has_status: bool,
    /// Whether its status is that of an earlier spec.
    pub is_stale: bool,
    pub allowed: i32,
    pub healthy: i32,
    pub desired_healthy: i32,
    /// Whether a pod that is not Ready may go even while the budget is not met.
    pub always_allows_unready: bool,
    /// Pods whose eviction `allowed` already reflects.
    pub disrupted: Vec<String>,
}

impl DisruptionBudget {
    /// For a pod of its namespace. One that is listed as disrupted has been charged already.
    pub fn is_charged_for(&self, pod: &Pod) -> bool {
        self.selector.matches(&pod.labels) && !self.disrupted.iter().any(|gone| **gone == *pod.name)
    }

    pub(super) fn from_json(json: &str) -> Result<Self, FieldError> {
        let budget: BudgetDocument = decode(json)?;
        let status = budget.status;
        Ok(Self {
            version: budget.metadata.resource_version,
            selector: budget.spec.selector.unwrap_or_else(Selector::nothing),
            has_status: status.disruptions_allowed.is_some(),
            allowed: status.disruptions_allowed.unwrap_or(0),
            is_stale: (status.observed_generation)
                .is_some_and(|it| it < budget.metadata.generation),
            healthy: status.current_healthy,
            desired_healthy: status.desired_healthy,
            always_allows_unready: budget.spec.unhealthy_pod_eviction_policy == "AlwaysAllow",
            disrupted: status.disrupted_pods.into_keys().collect(),
        })
    }
}
