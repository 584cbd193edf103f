//! The pods that nodesift has turned away, until they are seen bound or gone.

mod brake;
mod offers;
mod pace;
mod state;

use std::cmp::Reverse;
use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use jiff::Timestamp;

use self::brake::Brake;
pub use self::offers::{Offers, is_nominated_retry};
use self::pace::Pace;
pub use self::state::{Event, REQUEUE_LIFE, State};
use crate::cluster::Cluster;
use crate::model::{Pod, Uid};

/// A pod that the watch has not shown by then was deleted first, or never existed.
const UNSEEN_LIFE: Duration = Duration::from_mins(1);
/// How often a pod is looked at when only time has passed.
const TIMED_REVIEW: Duration = Duration::from_secs(1);

pub struct UnschedulablePod {
    /// As kube-scheduler last sent it.
    pod: Arc<Pod>,
    state: State,
    heard_at: Timestamp,
    offers: Offers,
    pace: Pace,
    brake: Brake,
    /// The cluster's generation at the last review that found nothing to do.
    hopeless_in: Option<u64>,
}

impl UnschedulablePod {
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

    pub fn is_spinning(&self) -> bool {
        self.brake.is_spinning()
    }

    /// Whether kube-scheduler has not called about the pod for so long.
    pub fn is_quiet_for(&self, span: Duration, now: Timestamp) -> bool {
        now >= self.heard_at + span
    }

    /// Keeps the records that outlast a state. To be called before the state changes.
    fn record(&mut self, cluster: &Cluster, event: &Event, now: Timestamp) {
        let (nodes, was_waiting) = (cluster.nodes(), self.is_waiting());
        match event {
            Event::Rejected { offered } => {
                let nominated = self.pod.status.nominated_node.as_ref();
                let nominated = nominated.and_then(|name| nodes.id(name));
                self.offers.note_rejection(nodes, offered, nominated);
                if !is_nominated_retry(offered, nominated) {
                    self.brake.note_rejection(cluster.generation(), now);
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
            Event::Woken(_) | Event::EvictionStarted(_) => self.pace.note_write(now),
            Event::NominationFailed(node) => self.offers.note_failed_nomination(node),
            Event::Due if self.state.cleared_node().is_some() => self.offers.note_wasted_eviction(),
            Event::VictimsStillLeaving => return,
            Event::VictimsDeleted | Event::EvictionFailed | Event::RoomLost | Event::Due => {}
        }
        if matches!(
            event,
            Event::Rejected { .. } | Event::PreemptAnswered { .. }
        ) {
            self.pace.note_attempt(was_waiting, now);
            self.heard_at = now;
        }
        self.hopeless_in = None;
    }
}

/// The cluster holds a nomination for one of these pods exactly while its state has one.
#[derive(Default)]
pub struct UnschedulablePods {
    pods: HashMap<Uid, UnschedulablePod>,
}

impl UnschedulablePods {
    pub fn get(&self, uid: &str) -> Option<&UnschedulablePod> {
        self.pods.get(uid)
    }

    pub fn iter(&self) -> impl Iterator<Item = &UnschedulablePod> {
        self.pods.values()
    }

    /// Starts to follow a pod, or takes its latest version. An event must follow.
    pub fn track(&mut self, pod: &Arc<Pod>, now: Timestamp) {
        let new = || UnschedulablePod {
            pod: pod.clone(),
            state: State::Accepted(None),
            heard_at: now,
            offers: Offers::default(),
            pace: Pace::default(),
            brake: Brake::default(),
            hopeless_in: None,
        };
        let known = self.pods.entry(pod.uid.clone()).or_insert_with(new);
        if pod.spec != known.pod.spec || pod.labels != known.pod.labels {
            known.offers.forget_refusals();
            known.brake = Brake::default();
        }
        known.pod = pod.clone();
    }

    /// The one place where a pod changes state, and where its nomination follows.
    pub fn handle(&mut self, cluster: &mut Cluster, uid: &str, event: Event, now: Timestamp) {
        let Some(known) = self.pods.get_mut(uid) else {
            return;
        };
        known.record(cluster, &event, now);
        known.state = known.state.after(&event, now);
        match known.state.nominated_node() {
            Some(node) => cluster.nominate(known.pod.clone(), node.clone()),
            None => cluster.withdraw_nomination(uid),
        }
    }

    pub fn remove(&mut self, cluster: &mut Cluster, uid: &str) {
        if self.pods.remove(uid).is_some() {
            cluster.withdraw_nomination(uid);
        }
    }

    /// Ends what has expired. `is_clearing` says whether a pod's victims are still on its node.
    pub fn tick(
        &mut self,
        cluster: &mut Cluster,
        now: Timestamp,
        is_clearing: impl Fn(&Cluster, &Pod) -> bool,
    ) {
        let (mut gone, mut events) = (Vec::new(), Vec::new());
        for (uid, known) in &self.pods {
            let is_gone = || cluster.pod(uid).is_none_or(|pod| pod.status.terminating);
            if known.is_quiet_for(UNSEEN_LIFE, now) && is_gone() {
                gone.push(uid.clone());
            } else if matches!(known.state, State::Clearing(_)) && is_clearing(cluster, &known.pod)
            {
                events.push((uid.clone(), Event::VictimsStillLeaving));
            } else if known.state.due().is_some_and(|due| now >= due) {
                events.push((uid.clone(), Event::Due));
            }
        }
        gone.iter().for_each(|uid| self.remove(cluster, uid));
        for (uid, event) in events {
            self.handle(cluster, &uid, event, now);
        }
    }

    /// Up to `limit` pods that something may help by now, in the order in which to look at them.
    pub fn due_for_review(
        &self,
        cluster: &Cluster,
        changes_with_time: bool,
        limit: usize,
        now: Timestamp,
    ) -> Vec<Uid> {
        let is_due = |known: &&UnschedulablePod| {
            let review_at = known.pace.review_at();
            known.state.is_open_to_review()
                && now >= review_at
                && (known.hopeless_in != Some(cluster.generation())
                    || (changes_with_time && now >= review_at + TIMED_REVIEW))
        };
        let mut due: Vec<_> = self.iter().filter(is_due).collect();
        if due.len() > limit {
            due.select_nth_unstable_by_key(limit, |known| known.pace.review_at());
            due.truncate(limit);
        }
        due.sort_by_key(|known| {
            (
                Reverse(known.pod.spec.priority),
                known.pace.review_at(),
                known.pod.created,
            )
        });
        due.iter().map(|known| known.pod.uid.clone()).collect()
    }

    pub fn note_review(&mut self, uid: &str, hopeless_in: Option<u64>, now: Timestamp) {
        if let Some(known) = self.pods.get_mut(uid) {
            known.pace.pause(now);
            known.hopeless_in = hopeless_in;
        }
    }

    /// For new settings, under which anything may help.
    pub fn review_all(&mut self) {
        for known in self.pods.values_mut() {
            known.pace.restart();
            known.hopeless_in = None;
        }
    }
}
