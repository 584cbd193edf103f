//! nodesift's own evictions, from the decision to the outcome.

use std::sync::Arc;

use foldhash::HashSet;
use jiff::Timestamp;

use crate::engine::action::{Action, Eviction};
use crate::engine::queue::{Event, Rank, State};
use crate::engine::state::Engine;
use crate::model::{Pod, Uid};
use crate::planner::victims::{Evictor, Fate, runs_on};
use crate::planner::{Assignment, Plan};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Confirmation {
    Confirmed,
    /// The watch has yet to show each victim's DisruptionTarget condition.
    CacheIsBehind,
    /// The victims are no longer needed, enough, or allowed to go.
    Outdated,
}

impl Engine {
    /// While a watch is failing or listing again, nodesift neither evicts nor approves a victim.
    pub fn set_cache_current(&mut self, is_current: bool) {
        if std::mem::replace(&mut self.is_cache_current, is_current) != is_current {
            self.cluster.note_outside_change();
        }
    }

    /// Holds the room, and debits the victims' budgets. Says whether anybody has to be deleted.
    pub(super) fn start_eviction(&mut self, rank: Rank, plan: Plan, now: Timestamp) -> bool {
        let (unit, mut victims) = (&self.queue[rank], plan.victims.clone());
        let first = plan.assignments.first();
        let preemptor = first.map_or(&unit.pod, |it| &it.pod).clone();
        victims.retain(|it| !self.victims.is_settled_for(it, &preemptor.uid));
        let (uid, evictor) = (&preemptor.uid, Evictor::Nodesift);
        self.victims
            .record(&self.cluster, uid, evictor, &plan.victims, now);
        if victims.is_empty() {
            self.await_victims(rank, plan.assignments.into(), now);
            return false;
        }
        let planned = plan.assignments.iter().map(|it| it.node.clone());
        let mut nodes = Vec::from_iter(unit.offers.unknown_node.clone().into_iter().chain(planned));
        nodes.dedup();
        self.tell(rank, Event::EvictionStarted(plan.assignments.into()), now);
        let uids = victims.iter().map(|it| it.uid.clone());
        self.history
            .note_victims(&preemptor, Evictor::Nodesift, uids);
        self.outbox.push(Action::Evict(Eviction {
            preemptor,
            victims,
            nodes,
            planned_at: self.cluster.generation(),
        }));
        true
    }

    /// The unit that is still waiting for the outcome of this eviction, and the room that it holds.
    fn evicting_unit(&self, eviction: &Eviction) -> Option<(Rank, Arc<[Assignment]>)> {
        let rank = self.queue.unit_of(&eviction.preemptor)?;
        let held = match self.queue[rank].state() {
            State::Evicting(held) => held,
            state => return Some((rank, state.restarting()?.clone())),
        };
        let is_same = (held.first()).is_none_or(|it| it.pod.uid == eviction.preemptor.uid);
        is_same.then(|| (rank, held.clone()))
    }

    /// To be asked between marking the victims and deleting them. A cache that shows the marks
    /// has every earlier change to any pod, which no watch can promise otherwise.
    pub fn confirm_eviction(&mut self, eviction: &Eviction, now: Timestamp) -> Confirmation {
        let is_marked = |victim: &Arc<Pod>| {
            (self.cluster.pod(&victim.uid)).is_none_or(|pod| pod.status.preempted)
        };
        if !self.is_cache_current || !eviction.victims.iter().all(is_marked) {
            return Confirmation::CacheIsBehind;
        }
        self.count_gangs(now);
        let is_due = self.evicting_unit(eviction).is_some_and(|(rank, held)| {
            if self.queue[rank].state().restarting().is_some() {
                return self.confirm_restart(rank, &held, eviction, now);
            }
            let mut plan = Plan::new(held.to_vec());
            plan.victims = eviction.victims.clone();
            self.is_eviction_due(rank, plan, eviction.planned_at, now)
        });
        if !is_due {
            return Confirmation::Outdated;
        }
        self.follow_evicted_gangs(&eviction.preemptor.uid, &eviction.victims);
        Confirmation::Confirmed
    }

    /// For victims whose deletes are about to be sent, by nodesift or by kube-scheduler.
    pub(in crate::engine) fn follow_evicted_gangs(
        &mut self,
        preemptor: &Uid,
        victims: &[Arc<Pod>],
    ) {
        if self.setup.is_watched && self.settings.has_gangs() {
            let goes_whole = |pod: &&Arc<Pod>| {
                (pod.gang())
                    .is_some_and(|it| !runs_on(&self.cluster, it, |it| self.victims.is_leaving(it)))
            };
            let mut gangs = HashSet::default();
            let one_of_each = victims.iter().filter(|it| gangs.insert(it.gang()));
            let whole = Vec::from_iter(one_of_each.filter(goes_whole).cloned());
            (self.gang_evictions).add(&self.cluster, Some(preemptor), &whole);
        }
    }

    /// `fates` has one for each victim, and `was_confirmed` says whether deletes were sent at all.
    pub fn finish_eviction(
        &mut self,
        eviction: &Eviction,
        fates: &[Fate],
        was_confirmed: bool,
        now: Timestamp,
    ) {
        let mut has_learnt = false;
        for (victim, &fate) in eviction.victims.iter().zip(fates) {
            has_learnt |= fate == Fate::Refused && !self.victims.was_refused(victim);
            self.victims.note_fate(&victim.uid, fate, now);
        }
        self.finish_evicted_gangs(now);
        let is_gone = |fate: &Fate| was_confirmed && matches!(fate, Fate::Deleted | Fate::Unknown);
        if !fates.iter().all(is_gone) {
            self.cluster.note_outside_change();
        }
        match self.evicting_unit(eviction) {
            // Room that has cost a victim is kept while others are found in place of those that stayed.
            Some((rank, held)) if fates.iter().any(is_gone) => match self.queue[rank].state() {
                State::Restarting(..) => {}
                _ => self.await_victims(rank, held, now),
            },
            Some((rank, _)) => self.tell(rank, Event::EvictionFailed { has_learnt }, now),
            None => {}
        }
    }

    pub(in crate::engine) fn finish_evicted_gangs(&mut self, now: Timestamp) {
        let due = self
            .gang_evictions
            .tick(&self.cluster, &mut self.victims, now);
        self.outbox.extend(due.into_iter().map(Action::EvictMember));
    }

    /// A single pod is nominated to its node, and less important ones lose their nominations there.
    fn await_victims(&mut self, rank: Rank, held: Arc<[Assignment]>, now: Timestamp) {
        let unit = &self.queue[rank];
        let is_known = matches!(unit.state(), State::Clearing(old, _) if Assignment::on_same_nodes(old, &held));
        let is_new = unit.gang.is_none() && !is_known;
        let single = held.first().filter(|_| is_new).cloned();
        self.tell(rank, Event::VictimsLeaving(held), now);
        let Some(Assignment { pod, node, .. }) = single else {
            return;
        };
        let rivals = self
            .cluster
            .nominations()
            .filter(|(other, name)| *name == node && other.spec.priority < pod.spec.priority);
        let mut displaced = Vec::from_iter(rivals.map(|(other, _)| other.clone()));
        displaced.sort_by(|one, other| one.uid.cmp(&other.uid));
        self.outbox.push(Action::Nominate(pod, node));
        for other in displaced {
            self.tell_pod(&other.uid, Event::RoomLost, now);
            self.outbox.push(Action::WithdrawNomination(other));
        }
    }

    /// Takes note that a read sent at `asked_at` found a victim running.
    pub fn victim_survived(&mut self, victim: &Uid, asked_at: Timestamp, now: Timestamp) {
        self.victims.note_survival(victim, asked_at, now);
        self.cluster.note_outside_change();
    }

    /// The API server will not delete this member, so nobody may count on its room.
    pub fn victim_refused(&mut self, victim: &Uid, now: Timestamp) {
        self.victims.note_fate(victim, Fate::Refused, now);
        self.cluster.note_outside_change();
    }
}
