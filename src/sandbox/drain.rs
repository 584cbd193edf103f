//! Choosing nodes and draining them, and the disruption budgets that would keep a drain waiting.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use anyhow::anyhow;
use serde::Serialize;

use super::copy::Sandbox;
use crate::cluster::NodeId;
use crate::model::{Pod, Selector, decode, did_you_mean, nearest};
use crate::workload::budgets;
use crate::workload::disruption::is_moved_by_drain;

pub struct Evicted {
    /// As it was on its node.
    pub pod: Arc<Pod>,
    /// The pod that takes its place. It has the same name and UID, and no node yet.
    pub replacement: Arc<Pod>,
}

#[derive(Serialize)]
pub struct BlockingBudget {
    /// As `namespace/name`.
    pub name: String,
    pub reason: String,
}

impl Sandbox<'_> {
    /// The nodes that a flag's names and label selectors stand for, sorted.
    pub fn select(&self, flag: &str, names: &[String]) -> anyhow::Result<Vec<NodeId>> {
        let (nodes, mut selected) = (self.nodes(), BTreeSet::new());
        for given in names {
            if let Some(id) = nodes.id(given) {
                selected.insert(id);
                continue;
            }
            let selector: Selector = given.parse().map_err(|problem| {
                anyhow!("{flag} {given}: no node has that name, and as a selector: {problem}")
            })?;
            let mut matching = nodes.iter().filter(|(_, it)| selector.matches(&it.labels));
            let first = matching
                .next()
                .ok_or_else(|| self.no_such_node(flag, given))?;
            selected.extend(matching.chain([first]).map(|(id, _)| id));
        }
        Ok(Vec::from_iter(selected))
    }

    pub(super) fn no_such_node(&self, flag: &str, given: &str) -> anyhow::Error {
        let names = self.nodes().iter().map(|(_, node)| node.name.as_str());
        let hint = nearest(given, names).filter(|_| !given.contains(['=', ' ', '!']));
        anyhow!("{flag} {given}: matches no node{}", did_you_mean(hint))
    }

    pub fn cordon(&mut self, id: NodeId) {
        if let Some(node) = self.nodes().get(id) {
            self.fork.cluster.apply(Arc::new(node.cordoned()).into());
        }
    }

    /// Deletes a pod, and returns the one that takes its place, whose claims exist.
    pub fn evict(&mut self, pod: &Pod) -> Arc<Pod> {
        self.remove(pod, true);
        Arc::new(self.replacement(pod))
    }

    pub fn replacement(&self, pod: &Pod) -> Pod {
        let replacer = self.inventory.replacer();
        let json = || decode(&self.inventory.document(&pod.uid)?).ok();
        // Rules may read any field of a pod, so each needs JSON of its own.
        let made = match self.fork.settings.needed_fields().next() {
            Some(_) => {
                json().and_then(|it| Pod::from_json(&replacer.document(pod, it).to_string()).ok())
            }
            None => replacer.like(pod, json).map(|it| it.of(pod)),
        };
        made.unwrap_or_else(|| pod.replacement())
    }

    /// Cordons nodes and deletes their pods. Returns those that need another node, by name.
    pub fn drain(&mut self, drained: &[NodeId]) -> Vec<Evicted> {
        let mut evicted = Vec::new();
        for &id in drained {
            self.cordon(id);
            for pod in self.nodes().pods(id).to_vec() {
                if is_moved_by_drain(&pod) {
                    let replacement = self.evict(&pod);
                    evicted.push(Evicted { pod, replacement });
                } else {
                    self.delete(&pod);
                }
            }
        }
        evicted.sort_by_cached_key(|it| it.pod.to_string());
        evicted
    }

    /// The budgets that would keep `kubectl drain` from evicting these pods. `unplaced` are the
    /// replacements that found no node.
    pub fn blocking_budgets<'p>(
        &self,
        evicted: &[Evicted],
        unplaced: impl Iterator<Item = &'p Arc<Pod>>,
    ) -> Vec<BlockingBudget> {
        let mut by_budget = BTreeMap::new();
        for Evicted { pod, .. } in evicted {
            let mut consulted = budgets::consulted(self.cluster(), pod);
            if let [(_, only)] = consulted[..]
                && budgets::is_free_of_charge(only, pod)
            {
                consulted.clear();
            }
            for (name, budget) in consulted {
                let entry = by_budget.entry((&pod.namespace, name));
                entry.or_insert((budget, Vec::new())).1.push(pod);
            }
        }
        let unplaced: Vec<_> = unplaced.filter(|pod| pod.controller.is_some()).collect();
        let has_two = |pod: &&&Arc<Pod>| budgets::covering(self.cluster(), pod).nth(1).is_some();
        let mut blocking = Vec::new();
        for ((namespace, name), (budget, pods)) in by_budget {
            let (allowed, all) = (budget.allowed.max(0) as usize, pods.len());
            let waiting = (unplaced.iter())
                .filter(|pod| pod.namespace == *namespace && budget.selector.matches(&pod.labels));
            let unowned = pods.iter().filter(|pod| pod.controller.is_none());
            let lost = (waiting.count() + unowned.count()).min(all);
            let reason = if let Some(pod) = pods.iter().find(has_two) {
                format!(
                    "{pod} matches more than one budget, so the API server refuses to evict it; change their selectors"
                )
            } else if allowed == 0 {
                format!("it allows no disruption, and {} must go", pods[0])
            } else if lost >= allowed && all > allowed {
                format!(
                    "it allows {allowed} at a time, and {lost} of its {all} evicted pods would not run again"
                )
            } else {
                continue;
            };
            let name = format!("{namespace}/{name}");
            blocking.push(BlockingBudget { name, reason });
        }
        blocking
    }
}
