//! PodDisruptionBudgets, as evictions and as kube-scheduler's preemption read them.
//!
//! A budget without a status allows nothing in a live cluster, where the disruption controller is
//! about to write one. A sandbox has no such controller, so it calls [`settled`] instead.

use std::sync::Arc;

use serde_json::Value;

use super::strategy::PodCount;
use crate::cluster::Cluster;
use crate::model::{DisruptionBudget, Feature, Pod, Sym};

/// The budgets that select the pod, each with its name, in no particular order.
pub fn covering<'a>(
    cluster: &'a Cluster,
    pod: &Pod,
) -> impl Iterator<Item = (&'a Sym, &'a DisruptionBudget)> {
    let all = cluster.budgets().in_namespace(&pod.namespace);
    all.filter(|(_, budget)| budget.selector.matches(&pod.labels))
}

/// Those from which an eviction of the pod takes one: all that do not list it as disrupted already.
pub fn charged<'a>(
    cluster: &'a Cluster,
    pod: &Pod,
) -> impl Iterator<Item = (&'a Sym, &'a DisruptionBudget)> {
    let all = cluster.budgets().in_namespace(&pod.namespace);
    all.filter(|(_, budget)| budget.is_charged_for(pod))
}

/// The budgets that the Eviction API consults for the pod, by name. It consults none for a pod
/// that has not started, and refuses a pod that has several.
pub fn consulted<'a>(cluster: &'a Cluster, pod: &Pod) -> Vec<(&'a Sym, &'a DisruptionBudget)> {
    let is_exempt = pod.status.is_pending || pod.status.terminating;
    let mut budgets = Vec::from_iter(covering(cluster, pod).filter(|_| !is_exempt));
    budgets.sort_unstable_by_key(|(name, _)| *name);
    budgets
}

/// Whether the Eviction API lets the pod go without taking one of the budget's disruptions.
pub fn is_free_of_charge(budget: &DisruptionBudget, pod: &Pod) -> bool {
    let is_met = budget.desired_healthy > 0 && budget.healthy >= budget.desired_healthy;
    !pod.is_serving() && (budget.always_allows_unready || is_met)
}

/// Why the Eviction API would refuse the pod now. The text follows the pod's name.
pub fn refusal(cluster: &Cluster, pod: &Pod) -> Option<String> {
    match consulted(cluster, pod)[..] {
        [(name, budget)] if budget.allowed <= 0 && !is_free_of_charge(budget, pod) => Some(
            format!("is under the disruption budget {name}, which allows no disruption now"),
        ),
        [(first, _), (second, _), ..] => Some(format!(
            "is under two disruption budgets, {first} and {second}, so the API server refuses to evict it"
        )),
        _ => None,
    }
}

/// How many disruptions kube-scheduler's preemption takes the budget to allow. It reads the status
/// alone. `None` where it overlooks the budget, as older releases do for a pod without labels and
/// for a selector that matches everything.
pub fn allowed_in_preemption(
    cluster: &Cluster,
    budget: &DisruptionBudget,
    pod: &Pod,
) -> Option<i32> {
    let counts = cluster.features().has(Feature::EmptyBudgetSelectorCounts)
        || (!pod.labels.is_empty() && !budget.selector.is_empty());
    counts.then_some(if budget.has_status { budget.allowed } else { 0 })
}

/// A budget that has no current status, with the figures that the disruption controller would give it.
/// `spec` is its JSON, and `pods` are those of its namespace.
pub fn settled(budget: &DisruptionBudget, spec: &Value, pods: &[Arc<Pod>]) -> DisruptionBudget {
    let is_own = |pod: &&Arc<Pod>| !pod.status.terminating && budget.selector.matches(&pod.labels);
    let own: Vec<_> = pods.iter().filter(is_own).collect();
    let count = |field: &str| Some(PodCount::read(&spec[field])?.rounded_up(own.len()));
    let least = count("minAvailable")
        .or(count("maxUnavailable").map(|most| own.len().saturating_sub(most)));
    let healthy = own.iter().filter(|pod| pod.is_serving()).count();
    DisruptionBudget {
        allowed: healthy.saturating_sub(least.unwrap_or(0)) as i32,
        healthy: healthy as i32,
        desired_healthy: least.unwrap_or(0) as i32,
        ..budget.clone()
    }
}
