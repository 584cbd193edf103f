//! The states of a unit, as docs/contributing/architecture.md draws them.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

use super::permit::Permit;
use crate::cluster::NodeId;
use crate::model::Sym;
use crate::planner::Assignment;

/// How long room is held for a requeued pod, so that only as many are woken as will fit.
pub const REQUEUE_LIFE: Duration = Duration::from_secs(5);
/// Time for kube-scheduler's evictions and nomination to show in the watch.
const SCHEDULER_EVICTS_WITHIN: Duration = Duration::from_secs(30);
/// How long room is held once its victims have gone. kube-scheduler retries any pod sooner.
pub const CLEARED_ROOM_LIFE: Duration = Duration::from_mins(6);
/// How long the place of a gang that is restarted is held. A Job waits up to 10 minutes before it replaces pods.
const RESTART_LIFE: Duration = Duration::from_mins(15);

/// The nominations that nodesift holds against pods of the same or lower priority.
pub type Held = Arc<[Assignment]>;

#[derive(Default)]
pub enum State {
    /// A gang whose members are too few, or disagree.
    Incomplete,
    /// A pod that kube-scheduler has yet to try, or has found a node for. Any room that it had is
    /// held until the bind can take over.
    Scheduling(Option<(Held, Timestamp)>),
    /// It does not fit, and nothing is under way.
    #[default]
    Waiting,
    /// A pod that was answered with an `Error`, and that nothing can wake from kube-scheduler's
    /// backoff. Or a gang whose plan kube-scheduler did not follow, until then.
    BackingOff(Option<Timestamp>),
    /// A pod that was woken or nominated, and that kube-scheduler has yet to try again.
    Requeued(Held, Timestamp),
    /// That had no effect in time, so the next try is a nomination.
    Unanswered,
    /// The preempt verb named a pod's victims. Room is held for a while if it named only one node.
    SchedulerPreempts(Option<(Held, Timestamp)>, Timestamp),
    /// A gang that has waited long, and gets this room as the pods in it end by themselves.
    KeepingRoom(Held),
    /// Pods are being moved out of this room, or are terminating after that.
    AwaitingMoves(Held),
    /// nodesift's own victims are being deleted.
    Evicting(Held),
    /// They are terminating, or have gone.
    Clearing(Held, Timestamp),
    /// The rest of a gang is evicted, and this room waits for its controller to create it again.
    Restarting(Held, Timestamp),
    /// A gang that fits. Its members have reservations.
    Starting(Box<Permit>),
}

pub enum Event<'a> {
    /// A gang's members have been counted.
    Counted {
        can_start: bool,
    },
    /// Filter passed none of the offered nodes. `nominated` is as the call gave it.
    Rejected {
        offered: &'a [NodeId],
        nominated: Option<NodeId>,
    },
    /// That rejection is answered with an `Error`.
    Braked,
    Accepted,
    /// `promised` is the one node of a reply that kube-scheduler is bound to act on.
    PreemptAnswered {
        proposed: &'a [NodeId],
        has_victims: bool,
        promised: Option<Held>,
    },
    Woken(Held),
    Nominated(Held),
    /// The API server did not take it, so kube-scheduler has not declined it.
    NominationFailed(Sym),
    NominationWithdrawn,
    /// With the latest deadline among the pods in that room.
    RoomKept(Held, Option<Timestamp>),
    RestartBegun(Held),
    MovesBegun(Held),
    EvictionStarted(Held),
    /// The victims have been deleted, or are still there.
    VictimsLeaving(Held),
    /// `has_learnt` says that a victim was refused for the first time, so another may do.
    EvictionFailed {
        has_learnt: bool,
    },
    /// A more important pod has taken the room, or it no longer suits the unit.
    RoomLost,
    Planned(Box<Permit>),
    PermitEnded {
        backoff_until: Option<Timestamp>,
    },
    Due,
}

impl State {
    pub(super) fn after(self, event: Event, now: Timestamp) -> Self {
        use State::*;
        let briefly = |held| Some((held, now + REQUEUE_LIFE));
        match (self, event) {
            (_, Event::Planned(permit)) => Starting(permit),
            (Starting(_), Event::PermitEnded { backoff_until }) => {
                backoff_until.map_or(Waiting, |at| BackingOff(Some(at)))
            }
            (_, Event::RestartBegun(held)) => Restarting(held, now + RESTART_LIFE),
            (Restarting(..), Event::Due | Event::RoomLost | Event::EvictionFailed { .. }) => {
                Waiting
            }
            (
                state @ (Starting(_) | Restarting(..) | BackingOff(Some(_))),
                Event::Counted { .. },
            ) => state,
            (_, Event::Counted { can_start: false }) => Incomplete,
            (Incomplete, Event::Counted { .. }) | (BackingOff(Some(_)), Event::Due) => Waiting,
            (_, Event::RoomKept(held, _)) => KeepingRoom(held),
            (_, Event::MovesBegun(held)) => AwaitingMoves(held),
            (_, Event::EvictionStarted(held)) => Evicting(held),
            (_, Event::VictimsLeaving(held)) => Clearing(held, now + CLEARED_ROOM_LIFE),
            (
                _,
                Event::PreemptAnswered {
                    has_victims: true,
                    promised,
                    ..
                },
            ) => SchedulerPreempts(promised.and_then(briefly), now + SCHEDULER_EVICTS_WITHIN),
            (Evicting(held) | Clearing(held, _) | AwaitingMoves(held), Event::Accepted) => {
                Scheduling(briefly(held))
            }
            (state @ AwaitingMoves(_), Event::Rejected { .. } | Event::PreemptAnswered { .. }) => {
                state
            }
            (Evicting(_), Event::EvictionFailed { .. })
            | (AwaitingMoves(_), Event::RoomLost)
            | (Evicting(_) | Clearing(..) | KeepingRoom(_), Event::RoomLost) => Waiting,
            (Requeued(..), Event::Due | Event::RoomLost) | (Clearing(..), Event::Due) => Unanswered,
            // The hold follows the nomination, or a second pod would be nominated to the same room.
            (Clearing(old, _), Event::Nominated(held))
                if !Assignment::on_same_nodes(&old, &held) =>
            {
                Requeued(held, now + REQUEUE_LIFE)
            }
            // Room that cost an eviction outlasts attempts that come too early.
            (state @ (Evicting(_) | Clearing(..)), _) => state,

            (Waiting, Event::Braked) => BackingOff(None),
            (Requeued(held, until), Event::Accepted) => Scheduling(Some((held, until))),
            (SchedulerPreempts(held, _) | Scheduling(held), Event::Accepted) => Scheduling(held),
            (_, Event::Accepted) | (Scheduling(_), Event::Due | Event::RoomLost) => {
                Scheduling(None)
            }
            (_, Event::Woken(held) | Event::Nominated(held)) => Requeued(held, now + REQUEUE_LIFE),
            (
                SchedulerPreempts(_, until),
                Event::Rejected { .. } | Event::Due | Event::RoomLost,
            ) if now < until => SchedulerPreempts(None, until),
            (state @ (Requeued(..) | Unanswered), Event::PreemptAnswered { .. }) => state,
            (_, Event::Rejected { .. } | Event::PreemptAnswered { .. })
            | (SchedulerPreempts(..), Event::Due) => Waiting,
            (state, _) => state,
        }
    }

    pub fn held(&self) -> Option<&Held> {
        match self {
            Self::Requeued(held, _)
            | Self::Restarting(held, _)
            | Self::KeepingRoom(held)
            | Self::AwaitingMoves(held) => Some(held),
            Self::Scheduling(held) | Self::SchedulerPreempts(held, _) => {
                held.as_ref().map(|(held, _)| held)
            }
            _ => self.cleared(),
        }
    }

    /// The room for which nodesift has evicted.
    pub fn cleared(&self) -> Option<&Held> {
        match self {
            Self::Evicting(held) | Self::Clearing(held, _) => Some(held),
            _ => None,
        }
    }

    pub fn restarting(&self) -> Option<&Held> {
        match self {
            Self::Restarting(held, _) => Some(held),
            _ => None,
        }
    }

    pub fn due(&self) -> Option<Timestamp> {
        match self {
            Self::Scheduling(Some((_, due)))
            | Self::BackingOff(Some(due))
            | Self::Requeued(_, due)
            | Self::SchedulerPreempts(Some((_, due)), _)
            | Self::SchedulerPreempts(None, due)
            | Self::Restarting(_, due)
            | Self::Clearing(_, due) => Some(*due),
            _ => None,
        }
    }

    /// Whether the next move is nodesift's.
    pub fn is_open_to_review(&self) -> bool {
        match self {
            Self::Waiting
            | Self::Unanswered
            | Self::SchedulerPreempts(None, _)
            | Self::KeepingRoom(_)
            | Self::AwaitingMoves(_)
            | Self::Restarting(..)
            | Self::Clearing(..) => true,
            // Further members may join those that are being bound.
            Self::Starting(permit) => permit.is_open(),
            _ => false,
        }
    }
}
