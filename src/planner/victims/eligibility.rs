//! Which pods may be victims.

use std::sync::Arc;

use super::kueue_queues::is_of_other_queue;
use super::search::{Staying, VictimSearch};
use crate::model::Pod;

impl VictimSearch<'_> {
    /// Whether the guard lets all of these go together, and they leave no gang in part.
    pub fn may_evict(&self, victims: &[Arc<Pod>]) -> bool {
        let may_go = |victim: &Arc<Pod>| {
            !self.is_spared(victim)
                && (self.gang_of(victim).is_none() || self.is_evictable_member(victim))
        };
        victims.iter().all(may_go)
            && !self.breaks_hard_budget(victims)
            && self.other_members(victims).is_empty()
    }

    /// For the running members of the pod's own gang, whatever their priority. Budgets are rules here.
    pub fn may_restart(&self, members: &[Arc<Pod>]) -> bool {
        members
            .iter()
            .all(|it| !self.chosen.was_refused_lately(it) && self.may_still_evict(it))
            && self.violations(members) == 0
    }

    pub(super) fn is_evictable(&self, pod: &Pod) -> bool {
        if self.is_patient() {
            let stays = |it: &Staying| {
                it.pods.contains(&pod.uid)
                    || (it.has_replicas && pod.is_replica() && !pod.status.terminating)
            };
            return !pod.belongs_to_node()
                && !self.staying.is_some_and(stays)
                && !self.is_own_member(pod)
                && self.movable.is_none_or(|it| it.contains(&pod.uid));
        }
        // Its group may be of no use without it.
        let is_needed = pod.spec.group.is_some() && !self.chosen.is_leaving(pod);
        pod.spec.priority < self.cycle.pod.spec.priority && !self.is_spared(pod) && !is_needed
    }

    pub(super) fn is_own_member(&self, pod: &Pod) -> bool {
        pod.is_in_gang_with(self.cycle.pod) && !pod.status.terminating
    }

    pub(super) fn is_settled(&self, pod: &Pod) -> bool {
        self.chosen.is_settled_for(pod, &self.cycle.pod.uid)
    }

    /// A reserved pod is placed as kube-scheduler sent it, and may have been labelled since.
    pub(super) fn is_spared_by_guard(&self, pod: &Pod) -> bool {
        self.guard.is_some_and(|guard| {
            let known = self
                .cycle
                .cluster
                .pod(&pod.uid)
                .filter(|known| known.labels != pod.labels);
            guard.spares(self.cycle, pod)
                || known.is_some_and(|known| guard.spares(self.cycle, known))
        })
    }

    fn is_spared(&self, pod: &Pod) -> bool {
        let is_refused = match self.retries_refused {
            true => self.chosen.was_refused_lately(pod),
            false => self.chosen.was_refused(pod),
        };
        let is_kueues = || is_of_other_queue(self.cycle.cluster, self.cycle.pod, pod);
        !self.is_settled(pod) && (is_refused || self.is_spared_by_guard(pod) || is_kueues())
    }

    pub(super) fn breaks_hard_budget(&self, victims: &[Arc<Pod>]) -> bool {
        self.keeps_budgets() && self.over_budget(victims).contains(&true)
    }
}
