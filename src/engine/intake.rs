//! Which pods are in the queue: the pending ones of the kube-scheduler that calls.

use std::cmp::Reverse;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

use super::queue::{Event, Rank, Signature, State, Unit};
use super::state::Engine;
use crate::framework::Cycle;
use crate::model::{Pod, PodSpec};
use crate::planner::Likeness;
use crate::planner::gang::Gang;

/// An idle kube-scheduler that leaves a new pod waiting for longer is not running.
const TAKES_POD_WITHIN: Duration = Duration::from_secs(1);

impl Engine {
    /// Whether the kube-scheduler that calls places such pods.
    pub(super) fn is_own(&self, spec: &PodSpec) -> bool {
        let name = &spec.scheduler_name;
        self.settings.serves(name) || self.scheduler.names.contains(name)
    }

    /// For a pending pod that the cluster has. Returns its unit, if it is this scheduler's.
    pub(super) fn enqueue(&mut self, pod: &Arc<Pod>, now: Timestamp) -> Option<Rank> {
        let gang = self.settings.gang_of(pod);
        if !self.is_own(&pod.spec)
            || (gang.is_none() && (pod.status.gated || !self.setup.is_watched))
        {
            return None;
        }
        let rank = self.queue.insert(&self.cluster, pod, gang, now);
        self.queue[rank].is_in_cache = true;
        if gang.is_some() {
            return Some(rank);
        }
        if self.queue.class(rank).is_some() {
            self.classify(rank, now);
        }
        // Thousands may wait for that reason, and would stand in the way of their siblings.
        let is_held_by_scheduler =
            pod.status.last_attempt.is_some() && pod.spec.has_hard_rules_between_pods();
        let may_join_batch = self.setup.batches
            && !(self.setup.shares_affinity && is_held_by_scheduler)
            && !self.queue[rank].is_taken
            && pod.status.nominated_node.is_none()
            && self.moves.of_replacement(pod).is_none()
            && self.recent.get(&pod.uid).is_none();
        self.queue
            .set_signature(rank, may_join_batch.then(|| Signature::of(pod)).flatten());
        Some(rank)
    }

    /// In the order of their creation, as far as that can be told.
    pub(super) fn enqueue_all(&mut self, now: Timestamp) {
        let mut pending =
            Vec::from_iter(self.cluster.pods().filter(|it| it.awaits_node()).cloned());
        pending.sort_by_cached_key(|pod| (pod.created, pod.version(), pod.uid.clone()));
        self.foreign.by_spec.clear();
        for pod in pending {
            self.follow_foreign(None, Some(&pod), now);
            if let Some(rank) = self.enqueue(&pod, now) {
                self.queue.note_change_of_members(rank);
            }
        }
    }

    /// For each call. A pod that kube-scheduler asks about is its own, whatever its schedulerName.
    pub(super) fn note_call(&mut self, pod: &Pod, now: Timestamp) {
        if let Some(rank) = self
            .queue
            .pod(&pod.uid)
            .filter(|_| self.setup.shares_binding)
        {
            self.follow_order(rank, now);
        }
        self.scheduler.note_sign_of_life(now);
        self.assumed.unconfirmed.remove(&pod.uid);
        self.queue.take(&pod.uid);
        if let Some(known) = self.cluster.pod(&pod.uid)
            && !self.settings.serves(&known.spec.scheduler_name)
            && (self.scheduler.names).insert(known.spec.scheduler_name.clone())
        {
            self.enqueue_all(now);
        }
        self.count_gangs(now);
    }

    /// Learns in which order kube-scheduler takes new pods, from one that it asks about.
    fn follow_order(&mut self, rank: Rank, now: Timestamp) {
        let (unit, next_ticket) = (&self.queue[rank], self.queue.next_ticket());
        if !unit.is_untried() {
            return;
        }
        let is_out_of_turn = self.assumed.note_first_attempt(rank, next_ticket, now);
        let was_away = now >= unit.heard_at.max(self.scheduler.seen_at) + TAKES_POD_WITHIN;
        let untried = || self.queue.iter().filter(|(_, it)| it.is_untried());
        let is_first_to_arrive = || untried().all(|(other, _)| other.ticket >= rank.ticket);
        // The API server lists pods in the order of their keys.
        let key = |it: &Unit| format!("{}/{}", it.pod.namespace, it.pod.name);
        let is_first_by_name = || {
            let own = key(unit);
            untried().all(|(other, it)| other.priority != rank.priority || key(it) >= own)
        };
        if (was_away && is_first_to_arrive())
            || ((was_away || is_out_of_turn) && is_first_by_name())
        {
            self.assumed.note_restart(next_ticket);
        }
    }

    /// The unit of a single pod that was turned away. Returns `None` if no watch would tell of it.
    pub(super) fn follow(&mut self, pod: &Arc<Pod>, now: Timestamp) -> Option<Rank> {
        let known = self.cluster.pod(&pod.uid).cloned();
        if !self.setup.is_watched || known.as_ref().is_some_and(|it| !it.awaits_node()) {
            return None;
        }
        let rank = self
            .queue
            .insert(&self.cluster, known.as_ref().unwrap_or(pod), None, now);
        self.queue[rank].is_in_cache = known.is_some();
        self.queue.take(&pod.uid);
        if known.is_none() || self.queue.class(rank).is_none() {
            self.classify(rank, now);
        }
        Some(rank)
    }

    /// For a pod that was turned away, when it is not known which nodes it was offered.
    pub(super) fn adopt(&mut self, pod: &Arc<Pod>, now: Timestamp) {
        if let Some(rank) = self.follow(pod, now) {
            let (offered, nominated) = (&[], None);
            self.tell(rank, Event::Rejected { offered, nominated }, now);
        }
    }

    /// Gives a pod the class of its latest version.
    pub(super) fn classify(&mut self, rank: Rank, now: Timestamp) {
        let (cluster, pod) = (&self.cluster, &*self.queue[rank].pod);
        let likeness = Likeness::new(self.settings.profile_for(pod), Cycle { cluster, pod, now });
        self.queue.classify(rank, likeness);
    }

    /// Gives the gangs whose members have changed their places in the order, and each team its own. A rank that was taken
    /// before this is of no use after it.
    pub(super) fn count_gangs(&mut self, now: Timestamp) {
        while let Some(id) = self.queue.uncounted.pop_first() {
            let Some(old) = self.queue.gang(&id) else {
                continue;
            };
            let (gang, obstacle) = match self.count_gang(old, now) {
                Some(Ok(gang)) => (Some(gang), None),
                other => (None, other.and_then(Result::err)),
            };
            if gang.is_some() && matches!(self.queue[old].state(), State::Incomplete) {
                self.queue.note_arrival(old);
            }
            let can_start = gang.is_some();
            self.tell(old, Event::Counted { can_start }, now);
            let unit = &mut self.queue[old];
            let is_starting = unit.permit().is_some();
            if let Some(waiting) = &mut unit.gang {
                let of_plan = waiting
                    .obstacle
                    .take()
                    .filter(|it| can_start && it.is_of_plan());
                waiting.obstacle = obstacle.or(of_plan);
            }
            // A gang keeps its place while it is being bound.
            if is_starting {
                continue;
            }
            let mut new = old;
            new.is_partly_bound = Reverse(gang.as_ref().is_some_and(Gang::is_partly_bound));
            if let Some(gang) = gang {
                new.priority = Reverse(gang.priority());
                new.waits_since = gang.waits_since();
            }
            self.queue.move_to(old, new);
        }
        self.queue.order_by_share(&mut self.cluster);
    }
}
