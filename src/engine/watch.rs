//! Following the cluster's objects and the config.

use std::sync::Arc;

use jiff::Timestamp;

use super::action::Action;
use super::ledger::Found;
use super::queue::Unit;
use super::settings::Settings;
use super::setup::Setup;
use super::state::Engine;
use crate::model::{Body, FailedAttempt, Kind, Object, ObjectKey, Pod, SchedulingState};

impl Engine {
    pub fn apply(&mut self, object: Object, now: Timestamp) {
        let (before, kind) = (self.cluster.generation(), object.key.kind);
        match &object.body {
            Body::Pod(pod) => return self.apply_pod(self.cluster.grouped(pod), now),
            Body::DisruptionBudget(budget) => {
                self.victims
                    .budget_changed(&self.cluster, &object.key, budget, now)
            }
            _ if self.cluster.has_same_claim(&object) => return self.cluster.keep(&object.key),
            _ => self.cluster.stop_assuming(&object.key),
        }
        // kube-scheduler may have declined it for a cordon or a taint that it knew of first.
        if let Body::Node(new) = &object.body
            && let Some(old) = self.cluster.nodes().named(&new.name)
            && (old.unschedulable, &old.taints) != (new.unschedulable, &new.taints)
        {
            self.queue.forget_declines_of(&new.name);
        }
        let id = object.key.id.clone();
        self.cluster.apply(object);
        self.follow_regrouped(now);
        if kind == Kind::Namespace && self.cluster.generation() != before {
            self.queue.assign_teams(&self.cluster);
        }
        if kind == Kind::Node && self.cluster.generation() != before {
            self.reservations.note_intrusion();
            (self.cluster.nodes().id(&id).into_iter()).for_each(|it| self.offered.forget(it));
            self.queue.recount_gangs_without_domain();
        }
    }

    fn apply_pod(&mut self, pod: Arc<Pod>, now: Timestamp) {
        self.record_news(&pod, now);
        self.note_for_moves(&pod);
        self.note_protection(&pod);
        self.note_for_orders(&pod);
        let old = self.cluster.pod(&pod.uid).cloned();
        if let Some(node) = &pod.status.nominated_node
            && (old.as_ref()).is_none_or(|it| it.status.nominated_node.as_ref() != Some(node))
        {
            self.victims.marks.note_nomination(&pod.uid, node);
        }
        if pod.node_name.is_some() {
            self.note_bind_seen(&pod, now);
            let placed = self.cluster.placed(&pod.uid);
            if placed.is_none_or(|(it, _)| !it.holds_the_same_as(&pod)) {
                self.reservations.note_intrusion();
            }
            // A reload may have turned batches off since this pod's.
            if self.setup.batches || self.batches.follows(&pod.uid) {
                self.batches.note_bound(&pod, now);
            }
        }
        if pod.node_name.is_some() || pod.status.finished {
            self.retire(&pod.uid);
        } else {
            self.follow_binding_cycle(&pod, now);
        }
        if self.is_bind_in_doubt(&pod.uid) {
            self.settle(&pod.uid, Found::Pending(pod.version()), now);
        }
        self.cluster.apply(pod.clone().into());
        // The cluster's copy shares its spec with the other replicas.
        let pod = self.cluster.pod(&pod.uid).cloned().unwrap_or(pod);
        self.update_unit(old.as_deref(), &pod, now);
        self.warn_of_unheeded_marks(&pod);
    }

    /// The cluster drops a pod that has finished, of which the watch may go on telling.
    pub(super) fn is_new(&self, pod: &Pod) -> bool {
        self.cluster.pod(&pod.uid).is_none() && !pod.status.finished
    }

    pub(super) fn is_newly_bound(&self, pod: &Pod) -> bool {
        let was_pending = (self.cluster.pod(&pod.uid)).is_some_and(|it| it.node_name.is_none());
        pod.node_name.is_some() && (was_pending || self.is_new(pod))
    }

    fn update_unit(&mut self, old: Option<&Pod>, pod: &Arc<Pod>, now: Timestamp) {
        let is_single = pod.awaits_node() && self.settings.gang_of(pod).is_none();
        if let Some(rank) = self.queue.pod(&pod.uid).filter(|_| !is_single) {
            self.queue.remove(&mut self.cluster, rank);
        }
        if pod.awaits_node() {
            self.note_pending(old, pod, now);
        }
        self.note_member(old, Some(pod), now);
        self.follow_foreign(old, Some(pod), now);
    }

    /// For the pods that a PodGroup or Kueue's Workload has made members, or single pods.
    fn follow_regrouped(&mut self, now: Timestamp) {
        for old in self.cluster.take_regrouped() {
            let Some(pod) = self.cluster.pod(&old.uid).cloned() else {
                continue;
            };
            self.update_unit(Some(&old), &pod, now);
            if pod.status.last_attempt.is_some() && self.queue.unit_of(&pod).is_some() {
                self.outbox.push(Action::Wake(pod));
            }
        }
    }

    fn note_pending(&mut self, old: Option<&Pod>, pod: &Arc<Pod>, now: Timestamp) {
        let was_followed = self.queue.pod(&pod.uid).is_some();
        let rank = self.enqueue(pod, now);
        let Some(rank) = rank.or_else(|| was_followed.then(|| self.follow(pod, now))?) else {
            return;
        };
        let (status, unit) = (&pod.status, &mut self.queue[rank]);
        let has_failed_anew = status.last_attempt.is_some()
            && old.is_none_or(|it| it.status.last_message != status.last_message);
        if has_failed_anew {
            self.scheduler.note_sign_of_life(now);
            if !unit.is_taken {
                self.scheduler.note_attempt(false);
            }
            if let Some(gang) = &mut unit.gang {
                let attempts = gang.members.entry(pod.uid.clone()).or_default();
                attempts.failed_at = now;
                if status.last_attempt == Some(FailedAttempt::Error) {
                    attempts.backoff_message = Some(status.last_message);
                }
            }
        } else if old.is_none() && !status.gated && !unit.is_taken {
            self.scheduler.owes_attempt = true;
        }
        // The last review may not have seen its nomination.
        unit.reviews
            .hopeless
            .take_if(|_| unit.gang.is_none() && status.nominated_node.is_some());
        // After a failed call of preempt, kube-scheduler does not try again for five minutes.
        let is_stranded = has_failed_anew
            && status.has_failed_preempt_call
            && old.is_some()
            && unit.gang.is_none()
            && !unit.is_waiting();
        // A watch that stalled may show a pod only after it was given up as deleted.
        if is_stranded || (!was_followed && self.recent.was_rejected(&pod.uid)) {
            self.adopt(pod, now);
        }
    }

    /// For each change of a pod, once the cluster has it. `new` is `None` for one that is gone.
    fn note_member(&mut self, old: Option<&Pod>, new: Option<&Pod>, now: Timestamp) {
        if let Some((old, new)) = old.zip(new)
            && new.status.terminating
            && !old.status.terminating
        {
            self.warn_of_stuck_member(new);
        }
        for pod in old.into_iter().chain(new) {
            let Some((id, rank)) = pod.gang().and_then(|id| Some((id, self.queue.gang(id)?)))
            else {
                continue;
            };
            let unit = &mut self.queue[rank];
            if let Some((old, new)) = old.zip(new)
                && old.holds_the_same_as(new)
                && !new.status.finished
            {
                return (unit.permit_mut().into_iter())
                    .for_each(|it| it.note_status(old, new, now));
            }
            let pending = new.filter(|it| it.awaits_node());
            if let Some(gang) = unit.gang.as_mut().filter(|_| pending.is_none()) {
                gang.members.remove(&pod.uid);
            }
            if new.is_some_and(|it| it.node_name.is_some()) {
                unit.permit_mut()
                    .into_iter()
                    .for_each(|it| it.note_bound(&pod.uid, now));
            } else if pending.is_none_or(|it| it.spec != pod.spec) {
                self.unassign(rank, &pod.uid, now);
            }
            self.end_permit_if_short(rank, now);
            self.queue.note_change_of_members(rank);
            if self.cluster.gangs().unbound.of(id).next().is_none() {
                self.end_permit(rank, None, now);
                self.queue.remove(&mut self.cluster, rank);
            }
        }
    }

    pub fn remove(&mut self, key: &ObjectKey, now: Timestamp) {
        if key.kind == Kind::Pod {
            self.deleted.insert(key.id.clone());
        }
        self.drop_object(key, now);
    }

    pub(super) fn is_deleted(&self, pod: &Pod) -> bool {
        self.deleted.contains(&pod.uid) && self.cluster.pod(&pod.uid).is_none()
    }

    fn drop_object(&mut self, key: &ObjectKey, now: Timestamp) {
        let mut old = None;
        match key.kind {
            Kind::Pod => {
                self.record_deletion(&key.id, now);
                self.note_departure(&key.id);
                self.signed.remove(&key.id);
                self.ordering.remove(&key.id);
                self.batches.note_gone(&key.id);
                self.retire(&key.id);
                old = self.cluster.pod(&key.id).cloned();
            }
            Kind::Node => self.reservations.note_intrusion(),
            _ => self.cluster.stop_assuming(key),
        }
        self.cluster.remove(key);
        self.note_member(old.as_deref(), None, now);
        self.follow_foreign(old.as_deref(), None, now);
        self.follow_regrouped(now);
    }

    /// Ends all that is kept for a pod while it waits for a node.
    fn retire(&mut self, uid: &str) {
        self.reservations.retire(uid);
        self.recent.remove(uid);
        self.assumed.unconfirmed.remove(uid);
        if let Some(rank) = self.queue.pod(uid) {
            self.queue.remove(&mut self.cluster, rank);
        }
    }

    /// Pods that need a kind that is not served are left to kube-scheduler's judgement.
    pub fn set_served(&mut self, kind: Kind, is_served: bool) {
        self.cluster.set_served(kind, is_served);
    }

    pub fn start_list(&mut self, kind: Kind) {
        self.cluster.start_list(kind);
    }

    /// For an object that the list names but that cannot be read.
    pub fn keep(&mut self, key: &ObjectKey) {
        self.cluster.keep(key);
    }

    /// Removes what the list did not name: no event tells of a deletion while a watch is down.
    pub fn finish_list(&mut self, kind: Kind, now: Timestamp) {
        for key in self.cluster.unlisted(kind) {
            self.drop_object(&key, now);
        }
        self.follow_regrouped(now);
    }

    /// Reservations stay. The cluster must already hold every kind that `settings` needs.
    pub fn replace_settings(&mut self, settings: Arc<Settings>, now: Timestamp) {
        settings.apply_to(&mut self.cluster);
        self.queue.assign_teams(&self.cluster);
        (self.setup, self.settings) = (Setup::new(settings.role, self.setup.feed), settings);
        self.cluster.note_outside_change();
        let has_changed_kind = |(_, unit): &(_, &Unit)| {
            unit.gang.is_some() != self.settings.gang_of(&unit.pod).is_some()
        };
        let changed = self.queue.iter().filter(has_changed_kind);
        for rank in Vec::from_iter(changed.map(|(rank, _)| rank)) {
            let members = (self.queue[rank].gang.iter())
                .flat_map(|it| self.cluster.gangs().unbound.of(&it.id));
            self.outbox.extend(members.cloned().map(Action::Wake));
            self.end_permit(rank, None, now);
            self.queue.remove(&mut self.cluster, rank);
        }
        self.enqueue_all(now);
    }

    /// For each version of a pod, before the cluster has it.
    fn record_news(&mut self, pod: &Pod, now: Timestamp) {
        let old = self.cluster.pod(&pod.uid);
        match (&pod.node_name, old) {
            (Some(node), _) if self.is_newly_bound(pod) => {
                self.history
                    .note_placement(pod, self.cluster.nodes(), node, now)
            }
            (Some(node), Some(old))
                if pod.status.terminating && !old.status.terminating && pod.status.preempted =>
            {
                self.history.note_eviction(pod, node, now)
            }
            (None, Some(old))
                if pod.status.last_attempt.is_some()
                    && pod.status.last_message != old.status.last_message
                    && self.settings.serves(&pod.spec.scheduler_name) =>
            {
                if let Some(condition) = SchedulingState::of(pod).condition {
                    self.history.note_failure(pod, condition.message, now);
                }
            }
            _ => {}
        }
    }

    /// Before the cluster forgets the pod.
    fn record_deletion(&mut self, uid: &str, now: Timestamp) {
        self.history.drop_answer(uid);
        // Without a grace period, the watch never shows it terminating.
        if let Some(pod) = self.cluster.pod(uid)
            && let Some(node) = &pod.node_name
            && pod.status.preempted
            && !pod.status.terminating
        {
            self.history.note_eviction(pod, node, now);
        }
    }
}
