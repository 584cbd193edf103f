//! What evicting a pod takes from its disruption budgets.

use std::sync::Arc;

use foldhash::HashMap;

use super::VictimSearch;
use crate::model::{DisruptionBudget, Feature, Pod};

impl<'a> VictimSearch<'a> {
    /// As [`VictimSearch::may_evict`], for a victim whose budgets are debited already.
    pub fn may_still_evict(&self, victim: &Pod) -> bool {
        let budgets = self.cycle.cluster.budgets().in_namespace(&victim.namespace);
        let mut covering = budgets.filter(|(_, budget)| budget.is_charged_for(victim));
        let is_overdrawn = |(name, budget): (_, &DisruptionBudget)| {
            budget.allowed < self.chosen.debits(&victim.namespace, name)
        };
        !(self.is_spared_by_guard(victim) || (self.keeps_budgets() && covering.any(is_overdrawn)))
    }

    pub fn violations(&self, victims: &[Arc<Pod>]) -> usize {
        self.over_budget(victims)
            .into_iter()
            .filter(|over| *over)
            .count()
    }

    /// For each pod, whether evicting it after those before it would overdraw a budget.
    pub fn over_budget(&self, pods: &[Arc<Pod>]) -> Vec<bool> {
        let mut spent = HashMap::<*const DisruptionBudget, i32>::default();
        let overdraws = |pod: &Arc<Pod>| {
            let mut overdrawn = false;
            for (budget, allowed) in self.budgets_of(pod) {
                let spent = spent.entry(budget).or_default();
                *spent += 1;
                overdrawn |= *spent > allowed;
            }
            overdrawn
        };
        pods.iter().map(overdraws).collect()
    }

    /// The budgets that evicting the pod draws on, each with what it has left.
    pub fn budgets_of(&self, pod: &Pod) -> impl Iterator<Item = (&'a DisruptionBudget, i32)> {
        let (hard, counts_all) = (
            self.keeps_budgets(),
            self.cycle.has(Feature::EmptyBudgetSelectorCounts),
        );
        self.cycle
            .cluster
            .budgets()
            .in_namespace(&pod.namespace)
            .filter_map(move |(name, budget)| {
                // Older releases overlook pods without labels, and budgets that select everything.
                let counts = if hard {
                    !self.chosen.is_leaving(pod)
                } else {
                    counts_all || (!pod.labels.is_empty() && !budget.selector.is_empty())
                };
                let applies = counts && budget.is_charged_for(pod);
                let debits = if hard && applies {
                    self.chosen.debits(&pod.namespace, name)
                } else {
                    0
                };
                applies.then_some((budget, budget.allowed.saturating_sub(debits)))
            })
    }
}
