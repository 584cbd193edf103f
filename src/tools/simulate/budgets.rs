//! The disruption budgets that would keep `kubectl drain` waiting.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashMap;
use serde::Serialize;

use super::strategy::Amount;
use super::what_if::is_moved_by_drain;
use super::{Entry, Input, Sandbox};
use crate::cluster::NodeId;
use crate::model::{Body, Kind, Pod, Selector};

#[derive(Serialize)]
pub struct BlockingBudget {
    /// As `namespace/name`.
    pub name: String,
    pub reason: String,
}

/// A budget with the pods under it that a drain evicts.
pub struct Guard {
    name: String,
    selector: Selector,
    allowed: usize,
    evicted: Vec<Arc<Pod>>,
}

impl Sandbox<'_> {
    /// To be called before the drain.
    pub(super) fn guards(&self, input: &Input, drained: &[NodeId]) -> Vec<Guard> {
        let entries = self.inventory.entries.iter().chain(&input.entries);
        let budgets: BTreeMap<_, _> = (entries
            .filter(|entry| entry.kind() == Kind::PodDisruptionBudget))
        .map(|entry| ((&entry.object.key.namespace, &entry.object.key.id), entry))
        .collect();
        let nodes = self.fork.cluster.nodes();
        let pods = drained.iter().flat_map(|&id| nodes.pods(id));
        let pods: Vec<_> = pods.filter(|pod| is_moved_by_drain(pod)).collect();
        let guard = |entry: &Entry| {
            let (key, Body::DisruptionBudget(budget)) = (&entry.object.key, &entry.object.body)
            else {
                return None;
            };
            let own = pods.iter().filter(|pod| {
                pod.namespace == key.namespace && budget.selector.matches(&pod.labels)
            });
            let evicted: Vec<_> = own.copied().cloned().collect();
            (!evicted.is_empty()).then(|| Guard {
                name: format!("{}/{}", key.namespace, key.id),
                selector: budget.selector.clone(),
                allowed: self.allowed(entry, &budget.selector),
                evicted,
            })
        };
        budgets.into_values().filter_map(guard).collect()
    }

    /// As its status says. One that was written by hand, or is not applied yet, has none.
    fn allowed(&self, entry: &Entry, selector: &Selector) -> usize {
        let budget = entry.value();
        if let Some(allowed) = budget["status"]["disruptionsAllowed"].as_u64() {
            return allowed as usize;
        }
        let is_own = |pod: &&Arc<Pod>| {
            pod.namespace == entry.object.key.namespace
                && !pod.status.terminating
                && selector.matches(&pod.labels)
        };
        let own: Vec<_> = self.fork.cluster.pods().filter(is_own).collect();
        let amount =
            |field: &str| Amount::read(&budget["spec"][field]).map(|it| it.rounded_up(own.len()));
        let least = amount("minAvailable")
            .or(amount("maxUnavailable").map(|most| own.len().saturating_sub(most)));
        let running = own.iter().filter(|pod| super::rollout::is_available(pod));
        running.count().saturating_sub(least.unwrap_or(0))
    }
}

/// `unplaced` are the replacements that found no node.
pub fn blocking<'a>(
    guards: &[Guard],
    unplaced: impl Iterator<Item = &'a Arc<Pod>>,
) -> Vec<BlockingBudget> {
    let unplaced: Vec<_> = unplaced.filter(|pod| pod.controller.is_some()).collect();
    let mut guards_of = HashMap::<_, usize>::default();
    for pod in guards.iter().flat_map(|guard| &guard.evicted) {
        *guards_of.entry(&pod.uid).or_default() += 1;
    }
    let block = |guard: &Guard| {
        let Guard {
            name,
            selector,
            allowed,
            evicted,
        } = guard;
        let namespace = &evicted.first()?.namespace;
        let waiting = unplaced
            .iter()
            .filter(|pod| pod.namespace == *namespace && selector.matches(&pod.labels));
        let unowned = evicted.iter().filter(|pod| pod.controller.is_none());
        let lost = (waiting.count() + unowned.count()).min(evicted.len());
        let reason = if let Some(pod) = evicted.iter().find(|pod| guards_of[&pod.uid] > 1) {
            format!(
                "{pod} matches more than one budget, so the API server refuses to evict it; change their selectors"
            )
        } else if *allowed == 0 {
            format!("it allows no disruption, and {} must go", evicted.first()?)
        } else if lost >= *allowed && evicted.len() > *allowed {
            format!(
                "it allows {allowed} at a time, and {lost} of its {} evicted pods would not run again",
                evicted.len()
            )
        } else {
            return None;
        };
        Some(BlockingBudget {
            name: name.clone(),
            reason,
        })
    };
    guards.iter().filter_map(block).collect()
}
