//! Moving pods out of the way of a unit that waits, and putting its preemption off for that.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use tracing::info;

use super::moves::{PATIENCE, PLAN_COMES_WITHIN, hold_places};
use crate::engine::assess::Finding;
use crate::engine::ledger::{ActiveMove, ActiveRoom};
use crate::engine::queue::{CLEARED_ROOM_LIFE, Event, Held, Rank, State};
use crate::engine::state::Engine;
use crate::model::Pod;
use crate::planner::{Assignment, Plan, PlannedMove, RoomPlan, attempt};

/// The longest that a preemption waits for pods that have been moved to end.
const MOVED_PODS_END_WITHIN: Duration = Duration::from_mins(1);

impl Engine {
    /// Holds the unit's room and a place for each pod in its way, or nothing.
    pub(super) fn begin_room(&mut self, RoomPlan { assignments, moves }: RoomPlan, now: Timestamp) {
        let Some(pod) = assignments.first().map(|it| it.pod.clone()) else {
            return;
        };
        let has_no_room = |rank: &Rank| match self.queue[*rank].state() {
            State::Waiting | State::Unanswered | State::KeepingRoom(_) => true,
            state => matches!(state, State::Scheduling(None) | State::BackingOff(None)),
        };
        let Some(rank) = self.queue.unit_of(&pod).filter(has_no_room) else {
            return;
        };
        let leaving = Arc::from_iter(moves.iter().map(|it| it.pod.clone()));
        let is_free = |it: &Arc<Pod>| self.is_running(it) && !self.moves.is_moving(&it.uid);
        let ending = self.ending_on(&assignments);
        let is_begun = leaving.iter().all(is_free)
            && !self.fits_anywhere_without(rank, &ending, now)
            && self.fits_without(rank, &assignments, &leaving, now)
            && self.hold_places_for(rank, &moves, now);
        if is_begun {
            info!(pod = ?pod.to_string(), moves = moves.len(), "making room for a pod");
            self.tell(rank, Event::MovesBegun(assignments.into()), now);
            let lapses = now + CLEARED_ROOM_LIFE;
            (self.moves.rooms).push(ActiveRoom {
                pod,
                leaving,
                lapses,
                stalls_at: now + PATIENCE,
            });
            self.activate(moves, now);
        }
    }

    /// The room that has been kept for the unit so far is not in their way.
    fn hold_places_for(&mut self, rank: Rank, moves: &[PlannedMove], now: Timestamp) -> bool {
        let mut cluster = self.cluster.transaction();
        let kept = self.queue[rank]
            .state()
            .held()
            .into_iter()
            .flat_map(|it| &**it);
        kept.for_each(|it| cluster.withdraw_nomination(&it.pod.uid));
        let are_held = hold_places(&mut cluster, &self.settings, moves, now);
        if are_held {
            cluster.commit();
        }
        are_held
    }

    fn fits_anywhere_without(&mut self, rank: Rank, pods: &[Arc<Pod>], now: Timestamp) -> bool {
        let savepoint = self.cluster.save();
        self.cluster.forget_all(pods);
        let fits = self.needs_fewer_victims(rank, None, &[], now);
        self.cluster.finish(savepoint, false);
        fits
    }

    /// Whether the unit will fit as soon as the pods that have been moved have ended.
    fn awaits_moved_pods(&mut self, rank: Rank, now: Timestamp) -> bool {
        let of_rooms = self.moves.rooms.iter().flat_map(|it| &*it.leaving);
        let moved = of_rooms.chain(self.moves.active.iter().map(|it| &it.plan.pod));
        let ending = Vec::from_iter(moved.filter(|it| !self.is_running(it)).cloned());
        let asked_at = self.queue[rank].asked_for_moves_at;
        asked_at.is_some_and(|at| now < at + MOVED_PODS_END_WITHIN)
            && ending.iter().any(|it| self.cluster.pod(&it.uid).is_some())
            && self.fits_anywhere_without(rank, &ending, now)
    }

    pub(super) fn ending_on(&self, room: &[Assignment]) -> Vec<Arc<Pod>> {
        let nodes = self.cluster.nodes();
        let pods = (room.iter().filter_map(|it| nodes.id(&it.node))).flat_map(|id| nodes.pods(id));
        pods.filter(|it| it.status.terminating).cloned().collect()
    }

    /// Whether the pods all still wait, and fit there once `leaving` and the terminating pods have gone.
    fn fits_without(
        &mut self,
        rank: Rank,
        room: &[Assignment],
        leaving: &[Arc<Pod>],
        now: Timestamp,
    ) -> bool {
        let waits = |it: &Assignment| {
            let known = self.cluster.pod(&it.pod.uid);
            known.is_some_and(|it| it.awaits_node() && self.cluster.placed(&it.uid).is_none())
        };
        let all_wait = room.iter().all(waits);
        let plan = Plan {
            victims: [leaving, &self.ending_on(room)].concat(),
            ..Plan::new(room.to_vec())
        };
        let profile = self.settings.profile_for(&self.queue[rank].pod);
        let mut cluster = self.queue.as_seen_by(rank, &mut self.cluster, &[]);
        all_wait && plan.holds(&mut cluster, profile, now)
    }

    /// The unit that this room is being made for.
    pub(super) fn awaiting(&self, room: &ActiveRoom) -> Option<(Rank, &Held)> {
        let rank = self.queue.unit_of(&room.pod)?;
        match self.queue[rank].state() {
            State::AwaitingMoves(held) => Some((rank, held)),
            _ => None,
        }
    }

    /// Whether each pod in its way is still going to leave.
    fn is_being_made(&self, room: &ActiveRoom, now: Timestamp) -> bool {
        let leaves = |it: &Arc<Pod>| !self.is_running(it) || self.moves.is_moving(&it.uid);
        now < room.lapses.min(room.stalls_at) && room.leaving.iter().all(leaves)
    }

    /// Whether the moves would still let this pod's unit start. If not, it loses the room.
    pub(super) fn keeps_its_room(&mut self, pod: &Pod, now: Timestamp) -> bool {
        let rank = self.queue.unit_of(pod);
        let own = self.moves.rooms.iter().find_map(|room| {
            let (rank, held) = self.awaiting(room).filter(|it| Some(it.0) == rank)?;
            Some((rank, held.clone(), room.clone()))
        });
        let Some((rank, held, room)) = own else {
            return false;
        };
        let keeps =
            self.is_being_made(&room, now) && self.fits_without(rank, &held, &room.leaving, now);
        if !keeps {
            self.tell(rank, Event::RoomLost, now);
        }
        keeps
    }

    /// Once a tick. If one move of a room fails, or its unit has started or gone, no further one is begun.
    pub(super) fn follow_rooms(&mut self, now: Timestamp) {
        for mut room in std::mem::take(&mut self.moves.rooms) {
            let has_moves = self.moves.makes_room_for(&room.pod);
            if has_moves {
                room.lapses = now + CLEARED_ROOM_LIFE;
            }
            let makes_room = |it: &ActiveMove| it.is_under_way() && it.plan.room_for.is_some();
            if !has_moves || self.moves.active.iter().any(makes_room) {
                room.stalls_at = now + PATIENCE;
            }
            match self.awaiting(&room) {
                Some(_) if self.is_being_made(&room, now) => self.moves.rooms.push(room),
                awaiting => {
                    if let Some((rank, _)) = awaiting {
                        self.tell(rank, Event::RoomLost, now);
                    }
                    self.call_off(|it| it.plan.makes_room_for(&room.pod) && !it.is_under_way());
                }
            }
        }
    }

    /// What takes the place of a review's finding, if moves come first.
    pub(in crate::engine) fn wait_for_moves(
        &mut self,
        rank: Rank,
        finding: &Finding,
        now: Timestamp,
    ) -> Option<Finding> {
        let (unit, pod) = (&self.queue[rank], self.queue[rank].pod.clone());
        let is_running = |it: &Arc<Pod>| !self.victims.is_leaving(it);
        match finding {
            Finding::Fits(_) | Finding::Later | Finding::GiveWay => None,
            _ if matches!(unit.state(), State::AwaitingMoves(_)) => {
                Some(match self.keeps_its_room(&pod, now) {
                    true => Finding::Wait,
                    false => Finding::Later,
                })
            }
            Finding::Evict(plan) if plan.victims.iter().any(is_running) => self
                .puts_off_preemption(&pod, now)
                .then_some(Finding::Later),
            _ => None,
        }
    }

    /// For a pod that would evict others. Its first call for a unit asks for a plan.
    pub(in crate::engine) fn puts_off_preemption(&mut self, pod: &Pod, now: Timestamp) -> bool {
        if !self.settings.moves_pods() {
            return false;
        }
        let profile = self.settings.profile_for(pod);
        let is_eligible = self.may_move(now)
            && self.settings.serves(&pod.spec.scheduler_name)
            && pod.is_worth_moves()
            && !pod.is_system_critical()
            // kube-scheduler will not ask again, so nodesift must be able to evict in its stead.
            && attempt(&mut self.cluster, profile, pod, now, |it| it.can_evict_unaided());
        let known = self.queue.unit_of(pod);
        let Some(rank) =
            known.or_else(|| is_eligible.then(|| self.follow(&Arc::new(pod.clone()), now))?)
        else {
            return false;
        };
        let unit = &mut self.queue[rank];
        if matches!(unit.state(), State::AwaitingMoves(_)) {
            return true;
        }
        if is_eligible && !unit.has_evicted && unit.asked_for_moves_at.is_none() {
            (unit.asked_for_moves_at, self.moves.asked_at) = (Some(now), now);
        }
        is_eligible && (self.awaits_plan(rank, now) || self.awaits_moved_pods(rank, now))
    }

    pub(super) fn awaits_plan(&self, rank: Rank, now: Timestamp) -> bool {
        self.queue[rank].asked_for_moves_at.is_some_and(|at| {
            now < at + PLAN_COMES_WITHIN
                && (at > self.moves.listed_at
                    || self.moves.is_plan_provisional
                    || !self.moves.planned_rooms.is_empty())
        })
    }
}
