//! nodesift's own evictions, from the decision to the outcome.

use std::sync::Arc;

use jiff::Timestamp;

use super::unschedulable::{Event, State, UnschedulablePod};
use super::{Action, Engine, Evictor, Fate, Victims};
use crate::model::{Pod, Sym, Uid};
use crate::planner::victims::{Candidate, VictimSearch};
use crate::planner::{Attempt, attempt};

#[derive(Debug)]
pub struct Eviction {
    pub preemptor: Arc<Pod>,
    pub node: Sym,
    /// Leaves out victims that are already on their way.
    pub victims: Vec<Arc<Pod>>,
    /// Whether `preemptor` and `node` stand for all members of its gang.
    pub is_for_gang: bool,
}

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

    /// Holds the room, and debits the victims' budgets.
    pub(super) fn start_eviction(
        &mut self,
        preemptor: Arc<Pod>,
        candidate: Candidate,
        now: Timestamp,
    ) -> Action {
        let node = self.cluster.nodes().name(candidate.node).clone();
        let mut victims = candidate.victims.clone();
        // A victim that was only named to kube-scheduler is now nodesift's to delete.
        victims.retain(|victim| {
            !self.victims.is_leaving(victim) || self.victims.was_named_for(victim, &preemptor.uid)
        });
        (self.victims).record(
            &self.cluster,
            &preemptor.uid,
            Evictor::Nodesift,
            &candidate.victims,
            now,
        );
        self.tell(&preemptor.uid, Event::EvictionStarted(node.clone()), now);
        (self.history).note_victims(
            &preemptor,
            Evictor::Nodesift,
            victims.iter().map(|it| it.uid.clone()),
        );
        Action::Evict(Eviction {
            preemptor,
            node,
            victims,
            is_for_gang: false,
        })
    }

    /// To be asked between marking the victims and deleting them. A cache that shows the marks
    /// has every earlier change to any pod, which no watch can promise otherwise.
    pub fn confirm_eviction(&mut self, eviction: &Eviction, now: Timestamp) -> Confirmation {
        let preemptor = &eviction.preemptor;
        let is_marked = |victim: &Arc<Pod>| {
            (self.cluster.pod(&victim.uid)).is_none_or(|pod| pod.status.preempted)
        };
        if !self.is_cache_current || !eviction.victims.iter().all(is_marked) {
            return Confirmation::CacheIsBehind;
        }
        if eviction.is_for_gang {
            return self.confirm_gang_eviction(eviction, now);
        }
        let is_wanted =
            (self.cluster.pod(&preemptor.uid)).is_some_and(|pod| !pod.status.terminating);
        let state = State::Evicting(eviction.node.clone());
        let waiting = self.unschedulable.get(&preemptor.uid);
        let Some(waiting) = waiting.filter(|waiting| is_wanted && *waiting.state() == state) else {
            return Confirmation::Outdated;
        };
        let (pod, profile) = (waiting.pod(), self.settings.profile_for(preemptor));
        // Room reserved for a pod that was deleted first will soon be free.
        let mut cluster = self.cluster.transaction();
        for uid in self.reservations.iter().map(|one| &one.pod().uid) {
            if cluster.pod(uid).is_none() {
                cluster.forget(uid);
            }
        }
        let holds = attempt(&mut cluster, profile, pod, now, |attempt| {
            still_holds(attempt, eviction, waiting, &self.victims)
        });
        match holds {
            Some(true) => Confirmation::Confirmed,
            _ => Confirmation::Outdated,
        }
    }

    /// `fates` has one for each victim, and `was_confirmed` says whether deletes were sent at all.
    /// Returns what remains to be written.
    pub fn finish_eviction(
        &mut self,
        eviction: &Eviction,
        fates: &[Fate],
        was_confirmed: bool,
        now: Timestamp,
    ) -> Vec<Action> {
        let Eviction {
            preemptor,
            node,
            victims,
            is_for_gang,
        } = eviction;
        let mut has_learnt = false;
        for (victim, &fate) in victims.iter().zip(fates) {
            has_learnt |= fate == Fate::Refused && !self.victims.was_refused(victim);
            self.victims.note_fate(&victim.uid, fate, now);
        }
        let has_failed = !was_confirmed
            || (fates.iter()).any(|fate| matches!(fate, Fate::Spared | Fate::Refused));
        if *is_for_gang {
            self.finish_gang_eviction(preemptor, has_failed, now);
            return Vec::new();
        }
        if has_failed {
            self.cluster.note_outside_change();
            self.tell(&preemptor.uid, Event::EvictionFailed { has_learnt }, now);
            return Vec::new();
        }
        self.tell(&preemptor.uid, Event::VictimsDeleted, now);
        let waiting = self.unschedulable.get(&preemptor.uid);
        if waiting.and_then(|waiting| waiting.state().cleared_node()) != Some(node) {
            return Vec::new();
        }
        let displaced: Vec<_> = (self.cluster.nominations())
            .filter(|(other, name)| name == node && other.spec.priority < preemptor.spec.priority)
            .map(|(other, _)| other.clone())
            .collect();
        for other in &displaced {
            self.tell(&other.uid, Event::RoomLost, now);
        }
        let nomination = Action::Nominate(preemptor.clone(), node.clone());
        let withdrawals = displaced.into_iter().map(Action::WithdrawNomination);
        [nomination].into_iter().chain(withdrawals).collect()
    }

    /// Takes note that a read sent at `asked_at` found a victim running.
    pub fn victim_survived(&mut self, victim: &Uid, asked_at: Timestamp) {
        self.victims.note_survival(victim, asked_at);
        self.cluster.note_outside_change();
    }
}

/// Whether the victims, as they are now, may go, and each is needed.
fn still_holds(
    attempt: Attempt,
    eviction: &Eviction,
    waiting: &UnschedulablePod,
    chosen: &Victims,
) -> Option<bool> {
    let (nodes, pod) = (attempt.nodes(), attempt.cycle().pod);
    let (node, filters) = (nodes.id(&eviction.node)?, attempt.filters().ok()?);
    let feasible = filters.screen(nodes.ids().collect()).ok()?.feasible;
    let offers = waiting.offers();
    let is_open = |other: &_| {
        offers.may_suggest(nodes, pod, *other)
            || offers.unanswered().any(|name| name == nodes.name(*other))
    };
    let is_leaving =
        |other: &&Arc<Pod>| other.spec.priority < pod.spec.priority && chosen.is_preempted(other);
    let leaving: Vec<_> = nodes
        .pods(node)
        .iter()
        .filter(is_leaving)
        .cloned()
        .collect();
    let search = VictimSearch::new(attempt, &filters, chosen);
    let may_go = |victim: &Arc<Pod>| {
        let is_with_it = |other: &&Arc<Pod>| {
            other.uid == victim.uid
                || (attempt.profile().evicts_gangs_whole
                    && victim.gang().is_some()
                    && other.gang() == victim.gang())
        };
        let others: Vec<_> = leaving
            .iter()
            .filter(|it| !is_with_it(it))
            .cloned()
            .collect();
        // It may have gone, or have lost its reservation.
        let current = attempt.cycle().cluster.placed(&victim.uid);
        current.is_some_and(|(current, _)| search.may_still_evict(current))
            && !filters.fits(node, &others)
    };
    Some(
        !feasible.iter().any(is_open)
            && filters.fits(node, &leaving)
            && eviction.victims.iter().all(may_go),
    )
}
