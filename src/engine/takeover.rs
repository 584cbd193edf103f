//! Taking over from an earlier process, of whose work only the cluster tells.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashMap;
use jiff::Timestamp;

use super::action::Action;
use super::state::Engine;
use crate::framework::{Cycle, Scope};
use crate::model::{FailedAttempt, Pod, SchedulingState};
use crate::planner::victims::{Evictor, Fate};
use crate::planner::{Likeness, attempt};
use crate::plugins::policy_behind;

/// Several times as many Bindings as a process has in flight. Writing to them takes about 2 s.
const MAX_FENCED: usize = 1000;
const RECALLS_PER_TICK: usize = 10;

impl Engine {
    /// In the order of the queue.
    fn pending_pods(&self) -> Vec<Arc<Pod>> {
        let units = self.queue.iter().map(|(_, unit)| unit);
        units
            .flat_map(|it| it.pending_pods(&self.cluster))
            .collect()
    }

    /// The pods for which an earlier process may have sent a Binding that has yet to land. One
    /// that now fits nowhere is left out: if it had a node, that room is lost already.
    pub fn pods_to_fence(&mut self, now: Timestamp) -> Vec<Arc<Pod>> {
        self.start_afresh(now);
        if !self.setup.has_last_word && !self.setup.batches {
            return Vec::new();
        }
        let (pods, mut verdicts) = (self.pending_pods(), HashMap::default());
        let fits = |pod: &Arc<Pod>| {
            let (profile, cluster) = (self.settings.profile_for(pod), &self.cluster);
            let likeness = Likeness::new(profile, Cycle { cluster, pod, now });
            *verdicts.entry(likeness).or_insert_with(|| {
                attempt(&mut self.cluster, profile, pod, now, |attempt| {
                    let filters = attempt.filters_in(Scope::Recheck);
                    let screened = filters.screen(attempt.nodes().ids().collect());
                    screened.is_ok_and(|it| !it.feasible.is_empty())
                })
            })
        };
        pods.into_iter().filter(fits).take(MAX_FENCED).collect()
    }

    /// Forgets what this process had planned in an earlier term.
    fn start_afresh(&mut self, now: Timestamp) {
        self.forget_moves(now);
        for rank in Vec::from_iter(self.queue.iter().map(|(rank, _)| rank)) {
            self.end_permit(rank, None, now);
            self.release(&self.queue[rank].pod.uid.clone(), now);
            self.queue.remove(&mut self.cluster, rank);
        }
        self.enqueue_all(now);
        self.count_gangs(now);
    }

    /// Finds what the last process left half done, before any other pod can take its room.
    pub fn take_over(&mut self, now: Timestamp) {
        self.count_gangs(now);
        self.inherited.clear();
        self.inherit_victims(now);
        self.inherit_rejections();
        let gangs = self.queue.gangs().into_iter();
        for rank in gangs.filter(|it| it.is_partly_bound.0) {
            self.mend_plan(rank, now);
        }
        for pod in self.pending_pods() {
            if self.queue.pod(&pod.uid).is_some() {
                self.reserve_node_of_claims(&pod, now);
                let was_turned_away = pod.status.last_attempt == Some(FailedAttempt::Unschedulable);
                self.inherited
                    .extend(was_turned_away.then(|| pod.uid.clone()));
            }
        }
    }

    /// A member that was braked may be in kube-scheduler's backoff for a minute yet. Its silence
    /// must not pass for a refusal of its node, or pods would be evicted to give it another.
    fn inherit_rejections(&mut self) {
        let was_rejected = |member: &&Arc<Pod>| {
            let condition = SchedulingState::of(member).condition;
            condition.is_some_and(|it| policy_behind(&it.message).next().is_some())
        };
        for rank in self.queue.gangs() {
            let Some(gang) = &mut self.queue[rank].gang else {
                continue;
            };
            for member in self
                .cluster
                .gangs()
                .unbound
                .of(&gang.id)
                .filter(was_rejected)
            {
                let attempts = gang.members.entry(member.uid.clone()).or_default();
                attempts.backoff_message = Some(member.status.last_message);
            }
        }
    }

    /// A running pod that is marked as a victim may have a delete on its way. It counts as leaving
    /// until the mark is off, which makes that delete fail. A gang that has lost a member goes whole.
    fn inherit_victims(&mut self, now: Timestamp) {
        let mut units = BTreeMap::<_, Vec<_>>::new();
        let is_marked = |it: &&Arc<Pod>| it.status.preempted && it.node_name.is_some();
        for pod in self.cluster.pods().filter(is_marked) {
            let unit = pod.gang().ok_or(&pod.uid);
            units.entry(unit).or_default().push(pod.clone());
        }
        for mut marked in Vec::from_iter(units.into_values()) {
            marked.sort_by(|one, other| one.uid.cmp(&other.uid));
            let first = marked[0].clone();
            if self.settings.profile_for(&first).preemption().is_none() {
                continue;
            }
            let mut running = marked.clone();
            running.retain(|it| !self.victims.is_leaving(it));
            self.victims
                .record(&self.cluster, &first.uid, Evictor::Nodesift, &running, now);
            running
                .iter()
                .for_each(|it| self.victims.note_fate(&it.uid, Fate::Unknown, now));
            if self.settings.has_gangs() {
                self.gang_evictions.add(&self.cluster, None, &marked);
            }
        }
    }

    /// Only a pod that has been filtered here is watched over, so those that an earlier process
    /// turned away must come again.
    pub(super) fn recall(&mut self, now: Timestamp) {
        for _ in 0..RECALLS_PER_TICK {
            let rank = (self.inherited.pop_front()).and_then(|uid| self.queue.pod(&uid));
            let Some(rank) = rank.filter(|it| !self.queue[*it].is_taken) else {
                continue;
            };
            let pod = self.queue[rank].pod.clone();
            // If kube-scheduler's own plugins rejected it, it does not come for five minutes. Its
            // nomination may keep room from others in vain, or its preempt call may have failed.
            if pod.status.nominated_node.is_some() || pod.status.has_failed_preempt_call {
                self.adopt(&pod, now);
            }
            self.outbox.push(Action::Wake(pod));
        }
    }
}
