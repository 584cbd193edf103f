//! One unit of the queue, and its place in the order.

use std::cmp::Reverse;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

use super::backoff::Backoff;
use super::brake::Brake;
use super::gang::WaitingGang;
use super::offers::{Offers, is_nominated_retry};
use super::permit::Permit;
use super::reviews::{ClassId, Reviews};
use super::signature::Signature;
use super::state::{Event, REQUEUE_LIFE, State};
use crate::cluster::{Cluster, NodeId, Nodes, Share};
use crate::model::{FailedAttempt, Pod, Sym};
use crate::planner::gang::Gang;

/// Lower goes first. No two units have the same, so it also names a unit, until the queue is put in order again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Rank {
    pub priority: Reverse<i32>,
    /// Such a gang holds nodes for nothing until the rest is placed.
    pub is_partly_bound: Reverse<bool>,
    /// That of its team, with FairShare.
    pub share: Share,
    pub waits_since: Option<Timestamp>,
    /// Creation times have whole seconds, so the order of arrival breaks ties.
    pub ticket: u64,
}

impl Rank {
    /// Ahead of every unit that has this priority.
    pub fn first_of_priority(self) -> Self {
        Self {
            is_partly_bound: Reverse(true),
            share: Share::default(),
            waits_since: None,
            ticket: 0,
            ..self
        }
    }

    /// For a pod that arrives after all others.
    pub(super) fn of(pod: &Pod, share: Share) -> Self {
        Self {
            priority: Reverse(pod.spec.priority),
            is_partly_bound: Reverse(false),
            share,
            waits_since: pod.created,
            ticket: u64::MAX,
        }
    }
}

pub struct Unit {
    /// For a gang, one of its members.
    pub pod: Arc<Pod>,
    pub gang: Option<Box<WaitingGang>>,
    pub(super) team: Option<Sym>,
    pub(super) state: State,
    pub offers: Offers,
    pub backoff: Backoff,
    pub brake: Brake,
    /// When it arrived, or kube-scheduler last asked about it in vain.
    pub heard_at: Timestamp,
    /// kube-scheduler may ask about a pod before the watch shows it.
    pub is_in_cache: bool,
    /// Whether kube-scheduler has asked nodesift about it, or a batch has taken it.
    pub is_taken: bool,
    /// Whether victims have gone for the room that it holds, or has reserved.
    pub has_evicted: bool,
    pub unused_room: Option<UnusedRoom>,
    /// When a preemption for it was first put off, until it is known whether moves would do.
    pub asked_for_moves_at: Option<Timestamp>,
    /// Set while a batch may take it.
    pub(super) signature: Option<Signature>,
    pub(super) class: Option<ClassId>,
    /// Those that say nothing of like pods.
    pub reviews: Reviews,
}

/// Room that the units behind one have had to leave to it, and that it has not taken.
#[derive(Clone, Copy)]
pub struct UnusedRoom {
    pub since: Timestamp,
    pub seen_at: Timestamp,
    /// One of its nodes, and when that had last changed.
    pub node: (NodeId, u64),
}

impl Unit {
    pub(super) fn new(pod: Arc<Pod>, gang: Option<Box<WaitingGang>>, now: Timestamp) -> Self {
        Self {
            state: if gang.is_some() {
                State::Incomplete
            } else {
                State::Scheduling(None)
            },
            // A nomination that nodesift knows nothing of is taken to come from a preemption.
            has_evicted: gang.is_none() && pod.status.nominated_node.is_some(),
            pod,
            gang,
            team: None,
            offers: Offers::default(),
            backoff: Backoff::default(),
            brake: Brake::default(),
            heard_at: now,
            is_in_cache: true,
            is_taken: false,
            unused_room: None,
            asked_for_moves_at: None,
            signature: None,
            class: None,
            reviews: Reviews::default(),
        }
    }

    pub fn state(&self) -> &State {
        &self.state
    }

    pub fn signature(&self) -> Option<&Signature> {
        self.signature.as_ref()
    }

    pub fn permit(&self) -> Option<&Permit> {
        match &self.state {
            State::Starting(permit) => Some(permit),
            _ => None,
        }
    }

    pub fn permit_mut(&mut self) -> Option<&mut Permit> {
        match &mut self.state {
            State::Starting(permit) => Some(permit),
            _ => None,
        }
    }

    pub fn starting_gang(&mut self) -> Option<(&mut WaitingGang, &mut Permit)> {
        match &mut self.state {
            State::Starting(permit) => Some((self.gang.as_mut()?, permit)),
            _ => None,
        }
    }

    /// A single pod, or the members that have neither a node nor a reservation.
    pub fn pending_pods(&self, cluster: &Cluster) -> Vec<Arc<Pod>> {
        match &self.gang {
            Some(gang) => Gang::unplaced(cluster, &gang.id),
            None => vec![self.pod.clone()],
        }
    }

    /// Whether nothing shows that kube-scheduler has ever taken this single pod from its queue.
    pub fn is_untried(&self) -> bool {
        self.gang.is_none() && !self.is_taken && self.pod.status.last_attempt.is_none()
    }

    /// Whether it is nodesift's task to get it another attempt.
    pub fn is_waiting(&self) -> bool {
        !matches!(self.state, State::Scheduling(_))
    }

    /// Whether the pod may be in a backoff from which nothing can wake it.
    pub fn is_after_error(&self) -> bool {
        matches!(self.state, State::BackingOff(None))
            || self.pod.status.last_attempt == Some(FailedAttempt::Error)
    }

    pub fn was_rejected_by_filter(&self) -> bool {
        self.is_waiting() && self.offers.reached_filter()
    }

    /// A wake-up is enough for a node that will be offered again, unless one went unanswered.
    pub fn can_be_woken_for(&self, nodes: &Nodes, node: NodeId) -> bool {
        matches!(self.state, State::Waiting | State::SchedulerPreempts(..))
            && self.offers.reached_filter()
            && self.offers.includes(nodes, node)
    }

    /// Whether kube-scheduler has not called about it for so long.
    pub fn is_quiet_for(&self, span: Duration, now: Timestamp) -> bool {
        now >= self.heard_at + span
    }

    pub(super) fn handle(&mut self, cluster: &Cluster, event: Event, now: Timestamp) {
        self.record(cluster, &event, now);
        self.state = std::mem::take(&mut self.state).after(event, now);
    }

    /// Keeps the records that outlast a state. To be called before the state changes.
    fn record(&mut self, cluster: &Cluster, event: &Event, now: Timestamp) {
        let (nodes, was_waiting) = (cluster.nodes(), self.is_waiting());
        match event {
            Event::Rejected { offered, nominated } => {
                self.offers.note_rejection(nodes, offered, *nominated);
                // During its errors the room was taken to last. This shows that it has not.
                if self.is_after_error() {
                    self.unused_room.take_if(|it| offered.contains(&it.node.0));
                }
                let was_asked_for = matches!(self.state, State::Requeued(..));
                if !was_asked_for && !is_nominated_retry(offered, *nominated) {
                    let follows_error = matches!(self.state, State::BackingOff(_));
                    self.brake
                        .note_rejection(follows_error, cluster.generation(), now);
                }
            }
            Event::PreemptAnswered {
                proposed,
                has_victims,
                ..
            } => {
                self.has_evicted |= has_victims;
                let follows_filter = was_waiting && !self.is_quiet_for(REQUEUE_LIFE, now);
                self.offers.note_proposal(nodes, proposed, follows_filter);
            }
            Event::Accepted => self.offers.forget_refusals(),
            Event::Nominated(held) => {
                held.iter()
                    .for_each(|it| self.offers.note_nomination(nodes, &it.node));
                self.backoff.note_write(now);
            }
            Event::NominationWithdrawn => {
                self.offers.note_withdrawal();
                self.backoff.note_write(now);
            }
            Event::Woken(_) | Event::EvictionStarted(_) => self.backoff.note_write(now),
            Event::NominationFailed(node) => self.offers.note_failed_nomination(node),
            Event::Due if self.state.cleared().is_some() => self.offers.note_wasted_eviction(),
            Event::Braked => self.brake.note_error(cluster.generation(), now),
            Event::EvictionFailed { has_learnt: true } => self.backoff.restart(now),
            Event::VictimsLeaving(_) if matches!(self.state, State::Clearing(..)) => return,
            Event::VictimsLeaving(_) => {
                self.has_evicted |= matches!(self.state, State::Evicting(_))
            }
            Event::RestartBegun(_) => self.has_evicted = true,
            Event::Due if self.state.restarting().is_some() => self.has_evicted = false,
            Event::Counted { .. } => return,
            Event::RoomLost | Event::PermitEnded { .. } => {
                self.has_evicted = false;
                self.unused_room = None;
            }
            _ => {}
        }
        if matches!(
            event,
            Event::Rejected { .. } | Event::PreemptAnswered { .. }
        ) {
            self.backoff.note_attempt(was_waiting, now);
            self.heard_at = now;
        }
        self.reviews.hopeless = None;
    }
}
