//! Which gang is planned next, and reserving its seats.

use std::cmp::Reverse;
use std::time::Duration;

use jiff::Timestamp;

use super::{Admission, Seating};
use crate::cluster::{Cluster, NodeId};
use crate::engine::offer::UNSAMPLED_NODES;
use crate::engine::{Engine, Victims};
use crate::framework::Cycle;
use crate::model::{GangId, Object};
use crate::planner::Assignment;
use crate::planner::gang::{Gang, GangPlanner, Obstacle};

const COUNT_EVERY: Duration = Duration::from_secs(1);
/// For what changes with time alone, such as load or a guard.
const PLAN_EVERY: Duration = Duration::from_secs(2);
/// A round is broken off after this much work, and goes on after the rest.
const WORK_AT_ONCE: usize = 200_000;
/// Several times what a unit of work takes.
const REST_PER_WORK: Duration = Duration::from_nanos(400);
const LEAST_REST: Duration = Duration::from_millis(20);
/// A seat lasts for as long as its gang holds it.
const SEAT_LIFE: Duration = Duration::from_hours(24);

/// Lower goes first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Order {
    priority: Reverse<i32>,
    is_partly_bound: Reverse<bool>,
    waits_since: Option<Timestamp>,
}

impl Order {
    pub fn is_partly_bound(self) -> bool {
        self.is_partly_bound.0
    }
}

impl Admission {
    /// Returns the gang, if it has members to plan.
    fn count(&mut self, cluster: &Cluster, id: &GangId, now: Timestamp) -> Option<Gang> {
        (self.count_at, self.order) = (now + COUNT_EVERY, None);
        let waiting = Some(Gang::unplaced(cluster, id)).filter(|it| !it.is_empty());
        match waiting.map(|waiting| Gang::count(cluster, waiting, now)) {
            None => self.obstacle = None,
            Some(Err(obstacle)) => (self.obstacle, self.planned) = (Some(obstacle), None),
            Some(Ok(gang)) => {
                self.obstacle.take_if(|it| !it.is_of_plan());
                self.order = Some(Order {
                    priority: Reverse(gang.priority()),
                    is_partly_bound: Reverse(gang.is_partly_bound()),
                    waits_since: gang.waits_since(),
                });
                return Some(gang);
            }
        }
        None
    }

    fn is_due(&self, cluster: &Cluster, now: Timestamp) -> bool {
        let stands = |(generation, at): (_, Timestamp)| {
            generation == cluster.generation() && now < at + PLAN_EVERY
        };
        !self.is_behind_barrier()
            && !self.room.is_evicting()
            && now >= self.backs_off_until
            && !self.planned.is_some_and(stands)
    }
}

impl Engine {
    /// Plans the gangs that are due in their order, as far as `last`.
    pub(super) fn admit(&mut self, last: Option<&GangId>, now: Timestamp) {
        let admissions = &mut self.admissions;
        let is_first = !std::mem::replace(&mut admissions.has_planned, true);
        let mut has_news = false;
        for (id, admission) in (admissions.gangs.iter_mut()).filter(|(_, it)| now >= it.count_at) {
            let before = admission.order;
            has_news |=
                admission.count(&self.cluster, id, now).is_some() && before != admission.order;
        }
        let end = last.map(|id| Some((admissions.gangs.get(id)?.order?, id.clone())));
        if admissions.round.is_empty() || has_news {
            let due = admissions
                .gangs
                .iter()
                .filter(|(_, it)| it.is_due(&self.cluster, now));
            admissions.round = due
                .filter_map(|(id, it)| Some((it.order?, id.clone())))
                .collect();
            admissions.round.make_contiguous().sort();
        }
        if now < admissions.resume_at || end == Some(None) {
            return;
        }
        let (end, mut work) = (end.flatten(), 0);
        if is_first {
            let partly_bound = self
                .admissions
                .round
                .iter()
                .filter(|(order, _)| order.is_partly_bound());
            for (_, id) in partly_bound.cloned().collect::<Vec<_>>() {
                work += self.review_gang(&id, now);
            }
        }
        let is_wanted = |next: &mut _| end.as_ref().is_none_or(|end| *next <= *end);
        while work < WORK_AT_ONCE
            && let Some((_, id)) = self.admissions.round.pop_front_if(is_wanted)
        {
            work += self.review_gang(&id, now);
        }
        let rest = REST_PER_WORK.saturating_mul(work.try_into().unwrap_or(u32::MAX));
        self.admissions.resume_at = if rest < LEAST_REST { now } else { now + rest };
    }

    /// For each filter call. An earlier process may have bound half a gang, and no other pod may take the
    /// rest of its room.
    pub(in crate::engine) fn note_filter_call(&mut self, now: Timestamp) {
        self.admissions.filtered_at = now;
        if !self.admissions.has_planned {
            self.admit(None, now);
        }
    }

    /// Returns the work that it took.
    fn review_gang(&mut self, id: &GangId, now: Timestamp) -> usize {
        let admission = self
            .admissions
            .gangs
            .get_mut(id)
            .filter(|it| it.is_due(&self.cluster, now));
        let Some(gang) = admission.and_then(|it| it.count(&self.cluster, id, now)) else {
            return 0;
        };
        let mut work = 0;
        match self.plan_gang(&gang, &mut work, now) {
            Ok(seats) => self.reserve_seats(&gang, seats, now),
            Err(obstacle) => {
                self.make_room(&gang, &mut work, now);
                if let Some(admission) = self.admissions.gangs.get_mut(id) {
                    admission.obstacle = Some(obstacle);
                    admission.planned = Some((self.cluster.generation(), now));
                }
            }
        }
        work
    }

    /// Finds other nodes for the members that have lost their seats, and keeps the rest.
    pub(super) fn mend_plan(&mut self, id: &GangId, now: Timestamp) {
        let admission = self.admissions.gangs.get_mut(id);
        if let Some(gang) = admission.and_then(|it| it.count(&self.cluster, id, now))
            && let Ok(seats) = self.plan_gang(&gang, &mut 0, now)
        {
            self.reserve_seats(&gang, seats, now);
        }
    }

    fn plan_gang(
        &mut self,
        gang: &Gang,
        work: &mut usize,
        now: Timestamp,
    ) -> Result<Vec<Assignment>, Obstacle> {
        let all = self.open_nodes(&gang.id);
        let offered = self
            .admissions
            .gangs
            .get(&gang.id)
            .filter(|it| !it.declined.is_empty())
            .map(|admission| {
                let mut offered = admission.offered.clone();
                offered.retain(|node| all.binary_search(node).is_ok());
                offered
            });
        let mut plan_on = |nodes| {
            self.with_planner(gang, nodes, work, now, |planner, cluster, _| {
                planner.plan(cluster)
            })
        };
        match offered.map(&mut plan_on) {
            Some(Ok(seats)) => Ok(seats),
            _ => plan_on(all),
        }
    }

    /// Sorted.
    pub(super) fn open_nodes(&self, id: &GangId) -> Vec<NodeId> {
        let (nodes, admission) = (self.cluster.nodes(), self.admissions.gangs.get(id));
        let is_declined =
            |node: &NodeId| admission.is_some_and(|it| it.declined.contains_key(nodes.name(*node)));
        nodes.ids().filter(|node| !is_declined(node)).collect()
    }

    /// The cluster has other plans' claims taken, and none of the room kept for gangs that come later.
    pub(super) fn with_planner<T>(
        &mut self,
        gang: &Gang,
        nodes: Vec<NodeId>,
        work: &mut usize,
        now: Timestamp,
        look: impl FnOnce(&mut GangPlanner, &mut Cluster, &Victims) -> T,
    ) -> T {
        let (claims, gangs) = (self.planned_claims(), &self.admissions.gangs);
        let mut cluster = self.cluster.transaction();
        claims.into_iter().for_each(|claim| cluster.apply(claim));
        let own = (gangs.get(&gang.id).and_then(|it| it.order), &gang.id);
        // Room may be kept in the hope that this very gang ends, which it cannot while it is short.
        let behind = gangs
            .iter()
            .filter(|(id, it)| (it.order, *id) > own || gang.is_partly_bound());
        for uid in behind.flat_map(|(_, it)| it.room.kept()) {
            cluster.withdraw_nomination(uid);
        }
        let profile = self.settings.profile_for(&gang.waiting[0]);
        let mut planner = GangPlanner::new(&mut cluster, profile, gang, nodes, now);
        let found = look(&mut planner, &mut cluster, &self.victims);
        *work += planner.work();
        found
    }

    /// The volumes and devices that seated members are about to be given.
    pub(in crate::engine) fn planned_claims(&self) -> Vec<Object> {
        let seatings = self
            .admissions
            .gangs
            .values()
            .filter_map(|it| it.seating.as_ref());
        let mut seats: Vec<_> = seatings
            .flat_map(Seating::unclaimed)
            .filter(|it| !it.claims.is_empty())
            .collect();
        seats.sort_by_key(|seat| &seat.pod.uid);
        seats
            .into_iter()
            .flat_map(|seat| seat.claims.clone())
            .collect()
    }

    fn reserve_seats(&mut self, gang: &Gang, seats: Vec<Assignment>, now: Timestamp) {
        self.hold_room(&gang.id, Vec::new());
        let signatures: Vec<_> = seats
            .iter()
            .map(|seat| self.batch_signature(&seat.pod, now))
            .collect();
        let Some(admission) = self.admissions.gangs.get_mut(&gang.id) else {
            return;
        };
        admission.obstacle = None;
        admission.invalidate();
        let is_ignorable = self.settings.role.is_ignorable();
        let seating =
            (admission.seating).get_or_insert_with(|| Seating::new(gang, is_ignorable, now));
        for (seat, signature) in seats.into_iter().zip(signatures) {
            let (cluster, pod) = (&self.cluster, &*seat.pod);
            let claim_wait = self
                .settings
                .profile_for(pod)
                .claim_wait(Cycle { cluster, pod, now });
            (self.reservations).reserve(
                &mut self.cluster,
                &seat.pod,
                seat.node.clone(),
                SEAT_LIFE,
                now,
            );
            seating.add(seat, claim_wait, signature, now);
        }
        seating.gather_offers(self.cluster.nodes().count() > UNSAMPLED_NODES, now);
    }

    /// A bind that fails gives its room back, but a member's must stay for the next attempt.
    pub(in crate::engine) fn keep_seat(&mut self, uid: &str, now: Timestamp) {
        let gang = self.cluster.pod(uid).and_then(|pod| pod.gang());
        let Some(seating) = gang.and_then(|id| self.admissions.gangs.get_mut(id)?.seating.as_mut())
        else {
            return;
        };
        if let Some(seat) = seating
            .seat(uid)
            .filter(|_| self.reservations.get(uid).is_none())
        {
            (self.reservations).reserve(
                &mut self.cluster,
                &seat.pod,
                seat.node.clone(),
                SEAT_LIFE,
                now,
            );
            seating.note_failed_bind(uid, now);
        }
    }
}
