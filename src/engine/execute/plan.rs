//! The one way from a finding to its first step, for a pod and for a gang.

use std::time::Duration;

use jiff::Timestamp;

use crate::engine::action::Action;
use crate::engine::assess::Finding;
use crate::engine::queue::{Event, Rank, State};
use crate::engine::state::Engine;
use crate::model::FailedAttempt;
use crate::planner::Plan;

/// A pod that the watch does not show as unschedulable by then is woken all the same.
const MARK_SHOWS_WITHIN: Duration = Duration::from_secs(1);

impl Engine {
    /// Says whether the unit now has nothing to do but wait for the cluster to change.
    pub(in crate::engine) fn carry_out(
        &mut self,
        rank: Rank,
        finding: Finding,
        now: Timestamp,
    ) -> bool {
        match finding {
            Finding::Nothing | Finding::Wait => return true,
            Finding::Later => {}
            Finding::GiveWay => self.give_up_room(rank, now),
            Finding::Withdraw => self.withdraw_nomination(rank, now),
            Finding::Fits(plan) if self.queue[rank].gang.is_some() => {
                self.start_gang(rank, plan, now)
            }
            Finding::Fits(plan) => self.requeue(rank, plan, now),
            Finding::Evict(plan) => return !self.start_eviction(rank, plan, now),
            Finding::Restart(plan) => self.begin_restart(rank, plan, now),
            Finding::KeepRoom(plan, free_by) => {
                self.tell(rank, Event::RoomKept(plan.assignments.into(), free_by), now);
                return true;
            }
        }
        false
    }

    /// The unit ahead cannot take room that is held against it. Room that has cost victims is not
    /// held against such a unit, though its claims are, and kept room is meant to be.
    fn give_up_room(&mut self, rank: Rank, now: Timestamp) {
        let unit = &self.queue[rank];
        let mut cleared = unit.state().cleared().into_iter().flat_map(|it| &**it);
        let is_harmless = unit.has_evicted && cleared.all(|it| it.claims.is_empty());
        if is_harmless || matches!(unit.state(), State::KeepingRoom(_)) {
            return;
        }
        if unit.gang.is_none() && unit.pod.status.nominated_node.is_some() {
            self.withdraw_nomination(rank, now);
        }
        if self.queue[rank].state().held().is_some() {
            self.tell(rank, Event::RoomLost, now);
        }
    }

    fn withdraw_nomination(&mut self, rank: Rank, now: Timestamp) {
        if self.is_marked(rank) {
            let pod = self.queue[rank].pod.clone();
            self.outbox.push(Action::WithdrawNomination(pod));
            self.tell(rank, Event::NominationWithdrawn, now);
        }
    }

    /// Whether the watch shows kube-scheduler's update of the pod, which would undo an earlier write.
    fn is_marked(&self, rank: Rank) -> bool {
        let known = self.cluster.pod(&self.queue[rank].pod.uid);
        known.is_some_and(|it| it.status.last_attempt == Some(FailedAttempt::Unschedulable))
    }

    /// Gets a single pod another attempt.
    fn requeue(&mut self, rank: Rank, plan: Plan, now: Timestamp) {
        let (unit, nodes) = (&self.queue[rank], self.cluster.nodes());
        let Some(node) = plan.assignments.first().map(|it| it.node.clone()) else {
            return;
        };
        let wakes = nodes
            .id(&node)
            .is_some_and(|id| unit.can_be_woken_for(nodes, id));
        let is_unmarked = self
            .cluster
            .pod(&unit.pod.uid)
            .is_some_and(|it| it.status.last_attempt.is_none());
        let has_lost_mark = wakes && is_unmarked && unit.is_quiet_for(MARK_SHOWS_WITHIN, now);
        if !self.is_marked(rank) && !has_lost_mark {
            return;
        }
        // kube-scheduler retries a pod that its own plugins have rejected as soon as its victims are gone.
        let is_requeued = matches!(unit.state(), State::SchedulerPreempts(..))
            && !unit.offers.reached_filter()
            && unit.pod.status.nominated_node.as_ref() == Some(&node);
        let (pod, held) = (unit.pod.clone(), plan.assignments.into());
        let (event, action) = match wakes {
            true => (Event::Woken(held), Action::Wake(pod)),
            false => (Event::Nominated(held), Action::Nominate(pod, node)),
        };
        self.tell(rank, event, now);
        self.outbox.extend((!is_requeued).then_some(action));
    }
}
