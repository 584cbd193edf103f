//! What evicting a pod takes from its disruption budgets.

use std::sync::Arc;

use foldhash::HashMap;

use super::VictimSearch;
use crate::model::{DisruptionBudget, Pod};
use crate::workload::budgets;

impl<'a> VictimSearch<'a> {
    /// As [`VictimSearch::may_evict`], for a victim whose budgets are debited already.
    pub fn may_still_evict(&self, victim: &Pod) -> bool {
        let mut covering = budgets::charged(self.cycle.cluster, victim);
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
        let (cluster, is_guarded) = (self.cycle.cluster, self.keeps_budgets());
        budgets::charged(cluster, pod).filter_map(move |(name, budget)| {
            if !is_guarded {
                return Some((
                    budget,
                    budgets::allowed_in_preemption(cluster, budget, pod)?,
                ));
            }
            let debits = self.chosen.debits(&pod.namespace, name);
            (!self.chosen.is_leaving(pod)).then(|| (budget, budget.allowed.saturating_sub(debits)))
        })
    }
}
