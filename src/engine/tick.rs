//! What time does: ending what has expired, and the writes that move waiting units on.

use std::time::Duration;

use jiff::Timestamp;

use super::action::Action;
use super::execute::DECLINE_LIFE;
use super::queue::{Event, Rank, State};
use super::state::Engine;
use crate::model::{FailedAttempt, Sym};
use crate::planner::Assignment;
use crate::planner::gang::about;
use crate::planner::victims::node_with_leaving_victims;

const SWEEP_EVERY: Duration = Duration::from_mins(1);
const COUNT_EVERY: Duration = Duration::from_secs(1);
/// A pod that the watch has not shown by then was deleted first, or never existed.
const UNSEEN_LIFE: Duration = Duration::from_mins(1);
/// The writes for gangs and for braked pods wait once a tick has this many.
const MAX_WRITES_PER_TICK: usize = 100;

/// For the metrics.
#[derive(Default)]
pub struct Counts {
    pub waiting_pods: usize,
    pub waiting_gangs: usize,
    pub keeping_room: usize,
    pub partly_bound: usize,
    pub unfinished_evictions: usize,
}

impl Engine {
    /// Lets time pass, and looks again at units that wait for as long as `has_time` allows.
    pub fn tick(&mut self, now: Timestamp, has_time: impl Fn() -> bool) -> Vec<Action> {
        if now >= self.next_sweep {
            self.cluster.sweep();
            self.recent.sweep();
            self.deleted.sweep();
            self.next_sweep = now + SWEEP_EVERY;
        }
        self.follow_outage(now);
        self.end_quiet_trials(now);
        let to_verify = self.reservations.tick(&mut self.cluster, now);
        self.outbox
            .extend(to_verify.into_iter().map(Action::Verify));
        self.follow_victims(now);
        self.expire_states(now);
        for rank in self.queue.gangs() {
            self.advance_permit(rank, now);
        }
        self.count_gangs(now);
        self.review_due_units(now, has_time);
        self.try_gangs(now);
        for rank in self.queue.gangs() {
            let limit = MAX_WRITES_PER_TICK.saturating_sub(self.outbox.len());
            self.summon_members(rank, limit, now);
            self.reconcile_gang(rank, now);
        }
        self.outbox
            .extend(self.batches.repairs(now).map(Action::MarkScheduled));
        self.recall(now);
        self.advance_moves(now);
        self.take_actions()
    }

    /// Those that have been decided since the last tick.
    pub fn take_actions(&mut self) -> Vec<Action> {
        std::mem::take(&mut self.outbox)
    }

    fn follow_victims(&mut self, now: Timestamp) {
        if self.victims.lapse_refusals(now) {
            self.cluster.note_outside_change();
        }
        self.finish_evicted_gangs(now);
        for (victim, evictor) in self.victims.tick(&self.cluster, now) {
            match self.setup.is_watched {
                true => self.outbox.push(Action::VerifyVictim(victim, evictor)),
                false => self.victim_survived(&victim.uid, now, now),
            }
        }
    }

    fn expire_states(&mut self, now: Timestamp) {
        let (mut unseen, mut braked, mut events) = (Vec::new(), Vec::new(), Vec::new());
        for (rank, unit) in self.queue.iter() {
            let has_victims = |it: &Assignment| {
                node_with_leaving_victims(&self.cluster, &it.pod, &self.victims).is_some()
            };
            match unit.state() {
                _ if !unit.is_in_cache && unit.is_quiet_for(UNSEEN_LIFE, now) => unseen.push(rank),
                State::BackingOff(None) => braked.push(rank),
                State::Clearing(held, _) if held.iter().any(has_victims) => {
                    events.push((rank, Event::VictimsLeaving(held.clone())))
                }
                state if state.due().is_some_and(|due| now >= due) => {
                    events.push((rank, Event::Due))
                }
                _ => {}
            }
        }
        unseen
            .into_iter()
            .for_each(|rank| self.queue.remove(&mut self.cluster, rank));
        events
            .into_iter()
            .for_each(|(rank, event)| self.tell(rank, event, now));
        for rank in braked {
            let unit = &mut self.queue[rank];
            if self.outbox.len() < MAX_WRITES_PER_TICK && unit.brake.take_mark(&unit.pod, now) {
                self.outbox
                    .push(Action::MarkUnschedulable(unit.pod.clone()));
            }
        }
    }

    /// Once a second: what changes with time alone, the members' conditions, and the gang's events.
    fn reconcile_gang(&mut self, rank: Rank, now: Timestamp) {
        let [stalls_at, gets_firm_at] = self.kept_room_changes_at(rank).unwrap_or_default();
        let timers = [
            self.keeps_room_from(rank),
            stalls_at,
            gets_firm_at,
            self.restarts_from(rank),
        ];
        let unit = &mut self.queue[rank];
        let is_starting = unit.permit().is_some();
        let is_stuck_binding = unit.permit().is_some_and(|it| it.is_partly_bound);
        let may_write = self.outbox.len() < MAX_WRITES_PER_TICK;
        let Some(gang) = (unit.gang.as_mut()).filter(|it| may_write && now >= it.count_at) else {
            return;
        };
        gang.count_at = now + COUNT_EVERY;
        let has_lapsed = |until: Timestamp| {
            now >= until || self.scheduler.was_away_at(until - DECLINE_LIFE, now)
        };
        let has_new_nodes = gang.declined.extract_if(|_, it| has_lapsed(*it)).count() > 0;
        unit.reviews.no_room.take_if(|_| has_new_nodes);
        (unit.reviews.hopeless).take_if(|it| {
            has_new_nodes
                || timers
                    .iter()
                    .flatten()
                    .any(|at| it.at.now < *at && *at <= now)
        });

        // A member without a node holds nothing, gives the current reason, and shows autoscalers that it waits.
        let obstacle = gang.obstacle.as_ref().filter(|_| !is_starting);
        let reason = obstacle.map(|it| Sym::new(&it.reason()));
        let members = self.cluster.gangs().unbound.of(&gang.id);
        let writes = members
            .clone()
            .filter(|it| self.cluster.placed(&it.uid).is_none())
            .filter_map(|pod| {
                if pod.status.nominated_node.is_some() {
                    return Some(Action::WithdrawNomination(pod.clone()));
                }
                let attempts = gang.members.get_mut(&pod.uid);
                let attempts = attempts.filter(|it| it.rejected_at.is_some())?;
                if attempts.brake.take_mark(pod, now) {
                    return Some(Action::MarkUnschedulable(pod.clone()));
                }
                let is_marked = pod.status.last_attempt == Some(FailedAttempt::Unschedulable);
                attempts.reason = reason
                    .clone()
                    .filter(|it| is_marked && *it != attempts.reason)?;
                Some(Action::Wake(pod.clone()))
            });
        self.outbox.extend(writes.take(MAX_WRITES_PER_TICK));

        // kube-scheduler asks nodesift nothing about a pod that it finds no node for, so the pod's
        // condition may not name its gang at all.
        let is_partly_bound = is_stuck_binding || (!is_starting && rank.is_partly_bound.0);
        if let Some(pod) = members
            .min_by_key(|pod| &pod.name)
            .filter(|pod| !pod.has_own_gate() && gang.note_trouble(is_partly_bound, now))
        {
            let detail = (gang.obstacle.as_ref()).map_or_else(
                || about(Some(&gang.id), "has members whose binds fail"),
                |it| it.detail(),
            );
            let (reason, prefix) = match is_partly_bound {
                true => ("PodGroupPartlyBound", "Only some members are bound: "),
                false => ("PodGroupWaiting", ""),
            };
            self.outbox.push(Action::Warn(
                pod.clone(),
                reason,
                format!("{prefix}{detail}"),
            ));
        }
        let id = gang.id.clone();
        self.queue.uncounted.insert(id);
    }

    pub fn counts(&self) -> Counts {
        let mut counts = Counts {
            unfinished_evictions: self.gang_evictions.unfinished(),
            ..Counts::default()
        };
        for (_, unit) in self.queue.iter() {
            let Some(gang) = &unit.gang else {
                counts.waiting_pods += usize::from(unit.is_waiting());
                continue;
            };
            let members = self.cluster.gangs().unbound.of(&gang.id);
            counts.waiting_pods += members
                .filter(|it| self.reservations.get(&it.uid).is_none())
                .count();
            counts.waiting_gangs += usize::from(gang.obstacle.is_some());
            counts.keeping_room += usize::from(unit.state().held().is_some());
            counts.partly_bound += usize::from(gang.is_reported_partly_bound());
        }
        counts
    }
}
