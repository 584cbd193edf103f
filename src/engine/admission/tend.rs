//! What time does to the gangs, and the writes that move them on.

use std::time::Duration;

use jiff::Timestamp;

use super::seating::Silence;
use super::{Admission, Trouble};
use crate::cluster::Cluster;
use crate::engine::offer::UNSAMPLED_NODES;
use crate::engine::{Action, Engine};
use crate::model::{FailedAttempt, Feature, GangId, Pod, SchedulingState, Sym};
use crate::planner::gang::about;
use crate::plugins::policy_behind;

const MAX_WRITES_PER_TICK: usize = 100;
const DECLINE_LIFE: Duration = Duration::from_secs(30);
const TIDY_EVERY: Duration = Duration::from_secs(1);
const IDLE_AFTER: Duration = Duration::from_secs(1);
const REPORT_AFTER: Duration = Duration::from_secs(10);

impl Engine {
    pub(in crate::engine) fn tend_gangs(&mut self, now: Timestamp) -> Vec<Action> {
        let ids: Vec<_> = self.admissions.gangs.keys().cloned().collect();
        ids.iter().for_each(|id| self.tend_gang(id, now));
        self.admit(None, now);
        let mut actions = std::mem::take(&mut self.admissions.outbox);
        let is_sampled = self.cluster.nodes().count() > UNSAMPLED_NODES;
        let was_tried = |pod: &Pod| {
            self.cluster
                .pod(&pod.uid)
                .is_some_and(|it| it.status.last_attempt.is_some())
        };
        for seating in self
            .admissions
            .gangs
            .values_mut()
            .filter_map(|it| it.seating.as_mut())
        {
            actions.extend(
                seating
                    .take_wakes(was_tried, now)
                    .into_iter()
                    .map(Action::Wake),
            );
            let limit = MAX_WRITES_PER_TICK.saturating_sub(actions.len());
            let seats = seating.take_nominations(limit, |pod| is_sampled || was_tried(pod), now);
            actions.extend(
                seats
                    .into_iter()
                    .map(|seat| Action::Nominate(seat.pod, seat.node)),
            );
        }
        for (id, admission) in &mut self.admissions.gangs {
            if now >= admission.tidy_at && actions.len() < MAX_WRITES_PER_TICK {
                admission.tidy_at = now + TIDY_EVERY;
                admission.tidy(&self.cluster, id, &mut actions);
                actions.extend(admission.report(&self.cluster, id, now));
            }
        }
        actions
    }

    fn tend_gang(&mut self, id: &GangId, now: Timestamp) {
        let Some(admission) = self.admissions.gangs.get_mut(id) else {
            return;
        };
        if self.cluster.gangs().unbound.of(id).next().is_none() {
            return self.drop_gang(id, now);
        }
        admission.declined.retain(|_, until| now < *until);
        let Some(seating) = &mut admission.seating else {
            if admission.order.is_none() {
                self.hold_room(id, Vec::new());
            }
            return;
        };
        let is_idle = now >= self.admissions.filtered_at + IDLE_AFTER
            && self.cluster.features().has(Feature::PopsFromBackoff);
        seating.expire_vouches(now);
        seating.judge_silences(|pod| silence(self.cluster.pod(&pod.uid)?, is_idle), now);
        seating.try_to_open(&mut self.admissions.barrier_changes);
        if seating.has_stalled(admission.rules.patience, now) {
            // The members of a running gang are planned again at once, before their room is taken.
            if !seating.is_open() {
                admission.backs_off_until = now + admission.rules.backoff;
            }
            admission.room.note_failed_plan();
            self.release_gang(id, now);
            return;
        }
        let vanished = seating
            .seats()
            .filter(|seat| self.cluster.nodes().id(&seat.node).is_none());
        let lost: Vec<_> = seating.declined().chain(vanished).cloned().collect();
        if !lost.is_empty() {
            admission.room.note_failed_plan();
            (admission.declined).extend(
                lost.iter()
                    .map(|seat| (seat.node.clone(), now + DECLINE_LIFE)),
            );
            lost.iter()
                .for_each(|seat| self.unseat(id, &seat.pod.uid, now));
            self.mend_plan(id, now);
        }
        self.release_if_short(id, now);
    }
}

/// A busy kube-scheduler may only be slow.
fn silence(pod: &Pod, is_idle: bool) -> Option<Silence> {
    let message = SchedulingState::of(pod)
        .condition
        .filter(|it| it.reason == "Unschedulable")?
        .message;
    if policy_behind(&message).next().is_some() {
        return None;
    }
    let waits = [
        "match pod affinity rules",
        "match pod topology spread constraints",
    ]
    .iter()
    .any(|words| message.contains(words));
    waits
        .then_some(Silence::WaitsForMembers)
        .or(is_idle.then_some(Silence::Refused))
}

impl Admission {
    /// A member without a seat holds nothing, gives the current reason, and shows autoscalers that it waits.
    fn tidy(&mut self, cluster: &Cluster, id: &GangId, actions: &mut Vec<Action>) {
        self.rejected.retain(|uid, _| cluster.pod(uid).is_some());
        let reason = self
            .obstacle
            .as_ref()
            .filter(|_| self.seating.is_none())
            .map(|it| Sym::new(&it.reason()));
        let unseated = cluster
            .gangs()
            .unbound
            .of(id)
            .filter(|it| cluster.placed(&it.uid).is_none());
        let writes = unseated.filter_map(|pod| {
            if pod.status.nominated_node.is_some() {
                return Some(Action::WithdrawNomination(pod.clone()));
            }
            let rejected = self.rejected.get_mut(&pod.uid)?;
            if rejected.brake.take_mark(pod) {
                return Some(Action::MarkUnschedulable(pod.clone()));
            }
            let is_marked = pod.status.last_attempt == Some(FailedAttempt::Unschedulable);
            rejected.reason = reason
                .clone()
                .filter(|it| is_marked && *it != rejected.reason)?;
            Some(Action::Wake(pod.clone()))
        });
        actions.extend(writes.take(MAX_WRITES_PER_TICK));
    }

    /// One event for each trouble that lasts. kube-scheduler asks nodesift nothing about a pod that it
    /// finds no node for, so the pod's condition may not name its gang at all.
    fn report(&mut self, cluster: &Cluster, id: &GangId, now: Timestamp) -> Option<Action> {
        let is_stuck_binding = self.seating.as_ref().is_some_and(|it| it.is_partly_bound());
        let is_partly_bound = is_stuck_binding
            || (self.seating.is_none() && self.order.is_some_and(|it| it.is_partly_bound()));
        self.trouble.take_if(|it| {
            it.is_partly_bound != is_partly_bound || (!is_partly_bound && self.obstacle.is_none())
        });
        if !is_partly_bound && self.obstacle.is_none() {
            return None;
        }
        let trouble = self.trouble.get_or_insert(Trouble {
            is_partly_bound,
            since: now,
            is_reported: false,
        });
        if now < trouble.since + REPORT_AFTER || std::mem::replace(&mut trouble.is_reported, true) {
            return None;
        }
        let pod = cluster
            .gangs()
            .unbound
            .of(id)
            .min_by_key(|pod| &pod.name)?
            .clone();
        let detail = self.obstacle.as_ref().map_or_else(
            || about(Some(id), "has members whose binds fail"),
            |it| it.detail(),
        );
        Some(match is_partly_bound {
            true => Action::Warn(
                pod,
                "PodGroupPartlyBound",
                format!("Only some members are bound: {detail}"),
            ),
            false => Action::Warn(pod, "PodGroupWaiting", detail),
        })
    }
}
