//! Taking over from an earlier process, of whose work only the cluster tells.

use std::cmp::Reverse;
use std::sync::Arc;

use foldhash::HashMap;
use jiff::Timestamp;

use super::{Action, Engine, Likeness};
use crate::framework::{Cycle, Scope};
use crate::model::{FailedAttempt, Pod};
use crate::planner::attempt;

/// Several times as many Bindings as a process has in flight. Writing to them takes about 2 s.
const MAX_FENCED: usize = 1000;
const RECALLS_PER_TICK: usize = 10;

impl Engine {
    /// The pending pods of these profiles, in about the order of kube-scheduler's queue.
    fn pending_pods(&self) -> Vec<Arc<Pod>> {
        let is_pending = |pod: &&Arc<Pod>| {
            pod.node_name.is_none()
                && !(pod.status.gated || pod.status.terminating)
                && self.settings.serves(&pod.spec.scheduler_name)
        };
        let mut pods: Vec<_> = self.cluster.pods().filter(is_pending).cloned().collect();
        pods.sort_by_cached_key(|pod| (Reverse(pod.spec.priority), pod.created, pod.version()));
        pods
    }

    /// The pods for which an earlier process may have sent a Binding that has yet to land. One
    /// that now fits nowhere is left out: if it had a node, that room is lost already.
    pub fn pods_to_fence(&mut self, now: Timestamp) -> Vec<Arc<Pod>> {
        if self.settings.role.is_ignorable() {
            return Vec::new();
        }
        let (pods, mut verdicts) = (self.pending_pods(), HashMap::default());
        let fits = |pod: &Arc<Pod>| {
            let (profile, cluster) = (self.settings.profile_for(pod), &self.cluster);
            let likeness = Likeness::new(profile, Cycle { cluster, pod, now });
            *verdicts.entry(likeness).or_insert_with(|| {
                attempt(&mut self.cluster, profile, pod, now, |attempt| {
                    let filters = attempt.filters_in(Scope::Recheck);
                    let screened =
                        filters.and_then(|it| it.screen(attempt.nodes().ids().collect()));
                    screened.is_ok_and(|it| !it.feasible.is_empty())
                })
            })
        };
        pods.into_iter().filter(fits).take(MAX_FENCED).collect()
    }

    /// Forgets what this process had planned in an earlier term, and finds what the last one left.
    pub fn take_over(&mut self, now: Timestamp) {
        self.forget_plans_of_gangs(now);
        self.inherited.clear();
        for pod in self.pending_pods() {
            if self.settings.gang_of(&pod).is_some() {
                continue;
            }
            self.release(&pod.uid, now);
            self.unschedulable.remove(&mut self.cluster, &pod.uid);
            self.reserve_node_of_claims(&pod, now);
            if pod.status.last_attempt == Some(FailedAttempt::Unschedulable) {
                self.inherited.push_back(pod.uid.clone());
            }
        }
    }

    /// kube-scheduler ties a pod's volumes and devices to its node before it asks for the bind,
    /// which can take minutes. If that node fills meanwhile, the pod can never run.
    fn reserve_node_of_claims(&mut self, pod: &Arc<Pod>, now: Timestamp) {
        if self.is_reserved(&pod.uid) {
            return;
        }
        let profile = self.settings.profile_for(pod);
        let found = attempt(&mut self.cluster, profile, pod, now, |attempt| {
            let node = attempt.node_of_claims()?;
            let has_room = attempt
                .filters_in(Scope::Recheck)
                .ok()?
                .check(node)
                .is_none();
            let wait = profile.claim_wait(attempt.cycle()).unwrap_or_default();
            has_room.then(|| (attempt.nodes().name(node).clone(), wait))
        });
        if let Some((node, wait)) = found {
            (self.reservations).reserve(&mut self.cluster, pod, node, wait, now);
        }
    }

    /// Only a pod that has been filtered here is watched over, so those that an earlier process
    /// turned away must come again.
    pub(super) fn recall(&mut self) -> Vec<Action> {
        let due = self
            .inherited
            .drain(..RECALLS_PER_TICK.min(self.inherited.len()));
        let is_unknown = |pod: &&Arc<Pod>| {
            pod.node_name.is_none()
                && !pod.status.terminating
                && self.unschedulable.get(&pod.uid).is_none()
        };
        (due.filter_map(|uid| self.cluster.pod(&uid).filter(is_unknown).cloned()))
            .map(Action::Wake)
            .collect()
    }
}
