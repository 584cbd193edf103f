//! What is remembered of one unschedulable pod.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

use super::brake::Brake;
use super::likeness::{GroupId, Hopeless};
use super::pace::Pace;
use super::{Event, Offers, REQUEUE_LIFE, State, is_nominated_retry};
use crate::cluster::Cluster;

use crate::model::Pod;

pub struct UnschedulablePod {
    /// As kube-scheduler last sent it.
    pod: Arc<Pod>,
    state: State,
    heard_at: Timestamp,
    offers: Offers,
    pace: Pace,
    brake: Brake,
    group: GroupId,
    /// Whether kube-scheduler has been seen to take the pod's rejection, so that it will retry.
    is_marked: bool,
    shows_error: bool,
    /// Set if the last review found nothing to do for reasons of this pod's own.
    hopeless: Option<Hopeless>,
}

impl UnschedulablePod {
    pub(super) fn new(pod: Arc<Pod>, group: GroupId, now: Timestamp) -> Self {
        Self {
            pod,
            state: State::Accepted(None),
            heard_at: now,
            offers: Offers::default(),
            pace: Pace::default(),
            brake: Brake::default(),
            group,
            is_marked: false,
            shows_error: false,
            hopeless: None,
        }
    }

    pub fn pod(&self) -> &Arc<Pod> {
        &self.pod
    }

    pub fn state(&self) -> &State {
        &self.state
    }

    pub fn offers(&self) -> &Offers {
        &self.offers
    }

    pub fn is_waiting(&self) -> bool {
        !matches!(self.state, State::Accepted(_))
    }

    pub fn was_rejected_by_filter(&self) -> bool {
        self.is_waiting() && self.offers.reached_filter()
    }

    pub(super) fn group(&self) -> GroupId {
        self.group
    }

    pub(super) fn review_at(&self) -> Timestamp {
        self.pace.review_at()
    }

    pub(super) fn own_verdict(&self) -> Option<Hopeless> {
        self.hopeless
    }

    pub fn is_spinning(&self) -> bool {
        self.state == State::Waiting && self.is_marked && self.brake.is_spinning()
    }

    /// Autoscalers add nodes only for pods whose condition says Unschedulable.
    pub(super) fn is_hidden_by_brake(&self) -> bool {
        self.shows_error && self.state == State::BackingOff && self.brake.has_long_backoff()
    }

    /// Whether kube-scheduler has not called about the pod for so long.
    pub fn is_quiet_for(&self, span: Duration, now: Timestamp) -> bool {
        now >= self.heard_at + span
    }

    pub(super) fn update(&mut self, pod: &Arc<Pod>, group: GroupId) {
        if pod.spec != self.pod.spec || pod.labels != self.pod.labels {
            self.offers.forget_refusals();
            self.brake = Brake::default();
        }
        (self.pod, self.group) = (pod.clone(), group);
    }

    pub(super) fn note_review(&mut self, hopeless: Option<Hopeless>) {
        self.hopeless = hopeless;
    }

    pub(super) fn handle(&mut self, cluster: &Cluster, event: &Event, now: Timestamp) {
        self.record(cluster, event, now);
        self.state = self.state.after(event, now);
    }

    /// Keeps the records that outlast a state. To be called before the state changes.
    fn record(&mut self, cluster: &Cluster, event: &Event, now: Timestamp) {
        let (nodes, was_waiting) = (cluster.nodes(), self.is_waiting());
        match event {
            Event::Rejected { offered } => {
                let nominated = self.pod.status.nominated_node.as_ref();
                let nominated = nominated.and_then(|name| nodes.id(name));
                self.offers.note_rejection(nodes, offered, nominated);
                let was_asked_for = matches!(self.state, State::Requeued(_));
                if !was_asked_for && !is_nominated_retry(offered, nominated) {
                    let follows_error = self.state == State::BackingOff;
                    self.brake
                        .note_rejection(follows_error, cluster.generation(), now);
                }
            }
            Event::PreemptAnswered { proposed, .. } => {
                let follows_filter = was_waiting && !self.is_quiet_for(REQUEUE_LIFE, now);
                self.offers.note_proposal(nodes, proposed, follows_filter);
            }
            Event::Accepted => self.offers.forget_refusals(),
            Event::Nominated(node) => {
                self.offers.note_nomination(nodes, node);
                self.pace.note_write(now);
            }
            Event::NominationWithdrawn => {
                self.offers.note_withdrawal();
                self.pace.note_write(now);
            }
            Event::Woken(_) | Event::EvictionStarted(_) => self.pace.note_write(now),
            Event::NominationFailed(node) => self.offers.note_failed_nomination(node),
            Event::Due if self.state.cleared_node().is_some() => self.offers.note_wasted_eviction(),
            Event::Braked => self.brake.note_error(cluster.generation(), now),
            Event::Marked { as_error } => {
                (self.is_marked, self.shows_error) = (true, *as_error);
                // The last review may not have seen this nomination.
                self.hopeless
                    .take_if(|_| cluster.nomination(&self.pod.uid).is_some());
                return;
            }
            Event::Reviewed => self.pace.pause(now),
            Event::VictimsStillLeaving => return,
            Event::EvictionFailed { has_learnt: true } => self.pace.restart(now),
            Event::VictimsDeleted | Event::EvictionFailed { .. } | Event::RoomLost | Event::Due => {
            }
        }
        if matches!(
            event,
            Event::Rejected { .. } | Event::PreemptAnswered { .. }
        ) {
            self.pace.note_attempt(was_waiting, now);
            self.heard_at = now;
        }
        self.hopeless = None;
    }
}
