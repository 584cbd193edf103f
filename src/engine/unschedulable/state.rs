//! The states of an unschedulable pod, as docs/contributing/architecture.md draws them.

use std::time::Duration;

use jiff::Timestamp;

use crate::cluster::NodeId;

use crate::model::Sym;

/// How long room is held for a requeued pod, so that only as many are woken as will fit.
pub const REQUEUE_LIFE: Duration = Duration::from_secs(5);
/// Time for kube-scheduler's evictions and nomination to show in the watch.
const SCHEDULER_EVICTS_WITHIN: Duration = Duration::from_secs(30);
/// How long room is held once its victims have gone. kube-scheduler retries any pod sooner.
pub const CLEARED_ROOM_LIFE: Duration = Duration::from_mins(6);

#[derive(Clone, Debug, PartialEq)]
pub enum State {
    /// Rejected, with nothing under way.
    Waiting,
    /// Rejected with an `Error`, so it is in kube-scheduler's backoff, from which nothing wakes it.
    BackingOff,
    /// Woken or nominated; kube-scheduler has yet to try it again.
    Requeued(Room),
    /// A requeue had no effect in time, so the next one is a nomination.
    Unanswered,
    /// The preempt verb named victims. `room` is held if it named only one node.
    SchedulerPreempts {
        room: Option<Room>,
        until: Timestamp,
    },
    /// nodesift's own victims on this node are being deleted.
    Evicting(Sym),
    /// They are terminating, or have gone.
    Clearing(Room),
    /// Filter found it a node. Any room that it had is held until the bind can take over.
    Accepted(Option<Room>),
}

/// A nomination that nodesift holds against pods of the same or lower priority.
#[derive(Clone, Debug, PartialEq)]
pub struct Room {
    pub node: Sym,
    pub until: Timestamp,
}

pub enum Event<'a> {
    /// Filter passed none of the offered nodes.
    Rejected {
        offered: &'a [NodeId],
    },
    /// That rejection is answered with an `Error`.
    Braked,
    /// The watch shows the condition that kube-scheduler gives a pod after a failed attempt.
    Marked {
        as_error: bool,
    },
    Accepted,
    /// `promised` is the one node of a reply that kube-scheduler is bound to act on.
    PreemptAnswered {
        proposed: &'a [NodeId],
        has_victims: bool,
        promised: Option<Sym>,
    },
    Reviewed,
    Woken(Sym),
    Nominated(Sym),
    /// The API server did not take it, so kube-scheduler has not declined it.
    NominationFailed(Sym),
    NominationWithdrawn,
    EvictionStarted(Sym),
    VictimsDeleted,
    VictimsStillLeaving,
    /// `has_learnt` says that a victim was refused for the first time, so another may do.
    EvictionFailed {
        has_learnt: bool,
    },
    /// A more important pod has taken the room, or it no longer suits the pod.
    RoomLost,
    Due,
}

impl State {
    pub(super) fn after(&self, event: &Event, now: Timestamp) -> Self {
        use State::*;
        let room = |node: &Sym, life: Duration| Room {
            node: node.clone(),
            until: now + life,
        };
        match (self, event) {
            (_, Event::EvictionStarted(node)) => Evicting(node.clone()),
            (
                _,
                Event::PreemptAnswered {
                    has_victims: true,
                    promised,
                    ..
                },
            ) => SchedulerPreempts {
                room: promised.as_ref().map(|node| room(node, REQUEUE_LIFE)),
                until: now + SCHEDULER_EVICTS_WITHIN,
            },
            (Evicting(node), Event::VictimsDeleted)
            | (Clearing(Room { node, .. }), Event::VictimsStillLeaving) => {
                Clearing(room(node, CLEARED_ROOM_LIFE))
            }
            (Evicting(node) | Clearing(Room { node, .. }), Event::Accepted) => {
                Accepted(Some(room(node, REQUEUE_LIFE)))
            }
            (Evicting(_), Event::EvictionFailed { .. })
            | (Evicting(_) | Clearing(_), Event::RoomLost) => Waiting,
            (Requeued(_), Event::Due | Event::RoomLost) | (Clearing(_), Event::Due) => Unanswered,
            // Room that cost an eviction outlasts attempts that come too early.
            (Evicting(_) | Clearing(_), _) => self.clone(),

            (Waiting, Event::Braked) => BackingOff,
            (Requeued(room), Event::Accepted) => Accepted(Some(room.clone())),
            (SchedulerPreempts { room, .. } | Accepted(room), Event::Accepted) => {
                Accepted(room.clone())
            }
            (_, Event::Accepted) | (Accepted(_), Event::Due | Event::RoomLost) => Accepted(None),
            (_, Event::Woken(node) | Event::Nominated(node)) => Requeued(room(node, REQUEUE_LIFE)),
            (
                SchedulerPreempts { until, .. },
                Event::Rejected { .. } | Event::Due | Event::RoomLost,
            ) if now < *until => SchedulerPreempts {
                room: None,
                until: *until,
            },
            (Requeued(_) | Unanswered, Event::PreemptAnswered { .. }) => self.clone(),
            (_, Event::Rejected { .. } | Event::PreemptAnswered { .. })
            | (SchedulerPreempts { .. }, Event::Due) => Waiting,
            _ => self.clone(),
        }
    }

    fn room(&self) -> Option<&Room> {
        match self {
            Self::Requeued(room) | Self::Clearing(room) => Some(room),
            Self::SchedulerPreempts { room, .. } | Self::Accepted(room) => room.as_ref(),
            _ => None,
        }
    }

    /// The node on which room is held.
    pub fn nominated_node(&self) -> Option<&Sym> {
        self.cleared_node().or(self.room().map(|room| &room.node))
    }

    /// The node on which nodesift has evicted for the pod.
    pub fn cleared_node(&self) -> Option<&Sym> {
        match self {
            Self::Evicting(node) | Self::Clearing(Room { node, .. }) => Some(node),
            _ => None,
        }
    }

    pub(super) fn due(&self) -> Option<Timestamp> {
        match self {
            Self::SchedulerPreempts { room: None, until } => Some(*until),
            _ => self.room().map(|room| room.until),
        }
    }

    /// Whether the next move is nodesift's.
    pub(super) fn is_open_to_review(&self) -> bool {
        matches!(
            self,
            Self::Waiting
                | Self::Unanswered
                | Self::Clearing(_)
                | Self::SchedulerPreempts { room: None, .. }
        )
    }
}
