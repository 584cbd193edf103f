//! The queue itself.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::{Index, IndexMut};
use std::sync::Arc;

use foldhash::HashMap;
use jiff::Timestamp;

use super::brake::Brake;
use super::gang::WaitingGang;
use super::reviews::Classes;
use super::signature::Signature;
use super::state::{Event, State};
use super::teams::WaitingTeams;
use super::unit::{Rank, Unit};
use crate::cluster::{Cluster, KeptRoom, Transaction};
use crate::model::{GangId, Pod, Sym, Uid};
use crate::planner::Assignment;
use crate::planner::gang::Cause;

/// The cluster holds a nomination for a unit's pod exactly while the unit's state has one.
#[derive(Default)]
pub struct Queue {
    units: BTreeMap<Rank, Unit>,
    pods: HashMap<Uid, Rank>,
    gangs: BTreeMap<GangId, Rank>,
    pub(super) classes: Classes,
    /// How many pods a batch may take, of each signature.
    siblings: HashMap<Signature, usize>,
    keeping_room: BTreeSet<Rank>,
    teams: WaitingTeams,
    tickets: u64,
    /// The gangs whose members have changed since they were counted.
    pub uncounted: BTreeSet<GangId>,
    /// The best rank that a unit has been given since this was last taken.
    pub first_arrival: Option<Rank>,
}

impl Index<Rank> for Queue {
    type Output = Unit;

    fn index(&self, rank: Rank) -> &Unit {
        &self.units[&rank]
    }
}

impl IndexMut<Rank> for Queue {
    fn index_mut(&mut self, rank: Rank) -> &mut Unit {
        self.units
            .get_mut(&rank)
            .expect("a rank that the queue has just given")
    }
}

impl Queue {
    /// For a pod that is a unit by itself.
    pub fn pod(&self, uid: &str) -> Option<Rank> {
        self.pods.get(uid).copied()
    }

    pub fn gang(&self, id: &GangId) -> Option<Rank> {
        self.gangs.get(id).copied()
    }

    pub fn unit_of(&self, pod: &Pod) -> Option<Rank> {
        self.pod(&pod.uid).or_else(|| self.gang(pod.gang()?))
    }

    pub fn iter(&self) -> impl Iterator<Item = (Rank, &Unit)> {
        self.units.iter().map(|(rank, unit)| (*rank, unit))
    }

    pub fn ahead_of(&self, rank: Rank) -> impl Iterator<Item = (Rank, &Unit)> {
        self.iter().take_while(move |(other, _)| *other < rank)
    }

    pub fn has_gangs(&self) -> bool {
        !self.gangs.is_empty()
    }

    pub fn gangs(&self) -> Vec<Rank> {
        self.gangs.values().copied().collect()
    }

    /// The cluster in which this unit is planned. `ahead` is held against it, and the room that is
    /// kept for gangs behind it is not. Those may be waiting for a partly bound gang to finish, which
    /// it cannot while members are missing, so such a gang may use any kept room.
    pub fn as_seen_by<'a>(
        &self,
        rank: Rank,
        cluster: &'a mut Cluster,
        ahead: &[Assignment],
    ) -> Transaction<'a> {
        let mut cluster = cluster.transaction();
        let is_passed = |other: &&Rank| **other > rank || rank.is_partly_bound.0;
        let passed = self.keeping_room.iter().filter(is_passed);
        for other in passed.filter(|_| self[rank].gang.is_some()) {
            let kept = self[*other].state.held().into_iter().flat_map(|it| &**it);
            kept.for_each(|it| cluster.withdraw_nomination(&it.pod.uid));
        }
        for successor in self[rank]
            .state
            .restarting()
            .into_iter()
            .flat_map(|it| &**it)
        {
            cluster.withdraw_nomination(&successor.pod.uid);
        }
        ahead.iter().for_each(|it| it.nominate(&mut cluster));
        cluster
    }

    pub fn kept_room(&self) -> Vec<Assignment> {
        let held = self
            .keeping_room
            .iter()
            .filter_map(|it| self[*it].state.held());
        held.flat_map(|it| it.iter().cloned()).collect()
    }

    pub fn next_ticket(&self) -> u64 {
        self.tickets + 1
    }

    pub fn count_siblings(&self, signature: &Signature) -> usize {
        self.siblings.get(signature).copied().unwrap_or_default()
    }

    /// Adds the pod's unit, or gives it this version of the pod.
    pub fn insert(
        &mut self,
        cluster: &Cluster,
        pod: &Arc<Pod>,
        gang: Option<&GangId>,
        now: Timestamp,
    ) -> Rank {
        if let Some(rank) = gang.map_or_else(|| self.pod(&pod.uid), |id| self.gang(id)) {
            let unit = &mut self[rank];
            if gang.is_none() && (pod.spec != unit.pod.spec || pod.labels != unit.pod.labels) {
                unit.offers.forget_refusals();
                unit.brake = Brake::default();
            }
            if std::mem::replace(&mut unit.pod, pod.clone()).labels != pod.labels && gang.is_none()
            {
                self.assign_team(cluster, rank);
            }
            return rank;
        }
        self.tickets += 1;
        let team = cluster.team_of(pod);
        let share = team.as_ref().map(|it| self.teams.join(it));
        let rank = Rank {
            ticket: self.tickets,
            ..Rank::of(pod, share.unwrap_or_default())
        };
        let gang = gang.map(|id| WaitingGang::new(id.clone()).into());
        self.put(
            rank,
            Unit {
                team,
                ..Unit::new(pod.clone(), gang, now)
            },
        );
        rank
    }

    /// For a pod that the queue does not have.
    pub fn rank_of_newcomer(&self, cluster: &Cluster, pod: &Pod) -> Rank {
        let known = cluster.team_of(pod).and_then(|it| self.teams.share(&it));
        Rank::of(pod, known.unwrap_or_else(|| cluster.share_of(pod)))
    }

    fn assign_team(&mut self, cluster: &Cluster, rank: Rank) {
        let team = cluster.team_of(&self[rank].pod);
        if team != self[rank].team {
            team.iter().for_each(|it| _ = self.teams.join(it));
            let old = std::mem::replace(&mut self[rank].team, team);
            old.into_iter().for_each(|it| self.teams.leave(it));
            self.teams.has_misplaced = true;
        }
    }

    /// For when the config or a namespace's labels have changed.
    pub fn assign_teams(&mut self, cluster: &Cluster) {
        for rank in Vec::from_iter(self.units.keys().copied()) {
            self.assign_team(cluster, rank);
        }
    }

    /// Room that is held for a pod counts for its team, or one team would get all that frees up at once.
    /// A rank that was taken before this is of no use after it.
    pub fn order_by_share(&mut self, cluster: &mut Cluster) {
        let is_room_kept = !self.keeping_room.is_empty();
        if self.teams.names().len() > usize::from(!is_room_kept) {
            let nominated = cluster.nominations().map(|(pod, _)| pod);
            let shares = cluster.shares(
                self.teams.names(),
                nominated.filter(|it| cluster.keeper_of(it).is_none()),
            );
            // Kept room may be open to other teams now.
            if self.teams.update(&shares, is_room_kept) && is_room_kept && shares.len() > 1 {
                cluster.note_outside_change();
            }
        }
        if std::mem::take(&mut self.teams.has_misplaced) {
            let places = self
                .iter()
                .map(|(rank, unit)| (rank, self.teams.place_of(rank, unit)));
            for (old, new) in Vec::from_iter(places.filter(|(old, new)| old != new)) {
                self.move_to(old, new);
            }
        }
    }

    fn put(&mut self, rank: Rank, unit: Unit) {
        match &unit.gang {
            Some(gang) => self.gangs.insert(gang.id.clone(), rank),
            None => self.pods.insert(unit.pod.uid.clone(), rank),
        };
        self.note_arrival(rank);
        self.units.insert(rank, unit);
    }

    pub fn note_arrival(&mut self, rank: Rank) {
        self.first_arrival = self.first_arrival.into_iter().chain([rank]).min();
    }

    /// The gang is counted and planned afresh.
    pub fn note_change_of_members(&mut self, rank: Rank) {
        let unit = &mut self[rank];
        (unit.reviews.no_room, unit.reviews.hopeless) = (None, None);
        let id = unit.gang.as_ref().map(|it| it.id.clone());
        self.uncounted.extend(id);
    }

    /// The first node of a pool may bring the label that they name, and must not go to a gang behind them.
    pub fn recount_gangs_without_domain(&mut self) {
        let lacks_label = |rank: &Rank| {
            let obstacle = self.units[rank]
                .gang
                .as_ref()
                .and_then(|it| it.obstacle.as_ref());
            obstacle.is_some_and(|it| matches!(it.cause, Cause::UnknownLabel { .. }))
        };
        let gangs = self.gangs.iter().filter(|(_, rank)| lacks_label(rank));
        self.uncounted.extend(gangs.map(|(id, _)| id.clone()));
    }

    pub fn forget_declines_of(&mut self, node: &Sym) {
        for rank in self.gangs.values() {
            let gang = self.units.get_mut(rank).and_then(|it| it.gang.as_mut());
            gang.and_then(|it| it.declined.remove(node));
        }
    }

    pub fn move_to(&mut self, old: Rank, new: Rank) {
        if old != new
            && let Some(unit) = self.units.remove(&old)
        {
            self.put(new, unit);
            if self.keeping_room.remove(&old) {
                self.keeping_room.insert(new);
            }
        }
    }

    pub fn remove(&mut self, cluster: &mut Cluster, rank: Rank) {
        self.set_signature(rank, None);
        self.keeping_room.remove(&rank);
        let Some(unit) = self.units.remove(&rank) else {
            return;
        };
        match &unit.gang {
            Some(gang) => self.gangs.remove(&gang.id),
            None => self.pods.remove(&unit.pod.uid),
        };
        unit.class
            .into_iter()
            .for_each(|class| self.classes.leave(class));
        unit.team.into_iter().for_each(|it| self.teams.leave(it));
        unit.gang
            .iter()
            .for_each(|it| cluster.stop_keeping_room(&it.id));
        for held in unit.state.held().into_iter().flat_map(|it| it.iter()) {
            cluster.withdraw_nomination(&held.pod.uid);
        }
    }

    /// The one place where a unit changes state, and where its nominations follow.
    pub fn handle(&mut self, cluster: &mut Cluster, rank: Rank, event: Event, now: Timestamp) {
        let unit = &mut self[rank];
        let before = unit.state.held().cloned().unwrap_or_default();
        let held_claims = unit.state.cleared().is_some();
        let kept = match event {
            Event::RoomKept(_, free_by) => Some(free_by),
            _ => None,
        };
        unit.handle(cluster, event, now);
        match (&unit.gang, kept) {
            (Some(gang), _) if unit.state.restarting().is_some() => cluster.keep_room(
                &gang.id,
                KeptRoom {
                    free_by: None,
                    is_firm: true,
                },
            ),
            (Some(gang), Some(free_by)) => {
                let is_firm = gang.keeping.is_firm;
                cluster.keep_room(&gang.id, KeptRoom { free_by, is_firm })
            }
            (Some(gang), None) if !matches!(unit.state, State::KeepingRoom(_)) => {
                cluster.stop_keeping_room(&gang.id)
            }
            _ => {}
        }
        let after = unit.state.held().cloned().unwrap_or_default();
        let holds_claims = unit.state.cleared().is_some();
        match unit.state {
            State::KeepingRoom(_) => self.keeping_room.insert(rank),
            _ => self.keeping_room.remove(&rank),
        };
        self.teams.has_misplaced |= self.teams.place_of(rank, &self[rank]) != rank;
        if Arc::ptr_eq(&before, &after) {
            return;
        }
        let staying = BTreeSet::from_iter(after.iter().map(|it| &it.pod.uid));
        let ends =
            |it: &&Assignment| !staying.contains(&it.pod.uid) || (held_claims && !holds_claims);
        for dropped in before.iter().filter(ends) {
            cluster.withdraw_nomination(&dropped.pod.uid);
        }
        for held in after.iter() {
            cluster.nominate(held.pod.clone(), held.node.clone());
            // Otherwise another gang would evict for the same volumes or devices.
            if holds_claims {
                cluster.assume_claims(&held.pod.uid, &held.claims);
            }
        }
    }

    /// With `None`, no batch takes the pod.
    pub fn set_signature(&mut self, rank: Rank, signature: Option<Signature>) {
        if let Some(old) = std::mem::replace(&mut self[rank].signature, signature.clone())
            && let Some(count) = self.siblings.get_mut(&old)
        {
            *count -= 1;
            if *count == 0 {
                self.siblings.remove(&old);
            }
        }
        if let Some(new) = signature {
            *self.siblings.entry(new).or_default() += 1;
        }
    }

    /// kube-scheduler or a batch has the pod in hand, so no further batch may take it.
    pub fn take(&mut self, uid: &str) {
        if let Some(rank) = self.pod(uid) {
            self[rank].is_taken = true;
            self.set_signature(rank, None);
        }
    }
}
