//! What batches remember, and what they leave to do once the watch shows a pod bound: its event, and any wrong condition.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use jiff::Timestamp;

use crate::metrics::METRICS;
use crate::model::{Pod, Sym, Uid};

const REPAIR_AGAIN_AFTER: Duration = Duration::from_secs(2);
const MAX_REPAIRS_PER_TICK: usize = 20;
/// An event costs the API server as much as a Binding, so events wait for a gap this long in a burst.
const GAP_IN_BURST: Duration = Duration::from_millis(100);
const LONGEST_DEFERRAL: Duration = Duration::from_secs(2);
/// Fewer than set off the alert on late events.
const MAX_DEFERRED: usize = 800;

#[derive(Default)]
pub struct Batches {
    /// No batch starts before then.
    pub rests_until: Timestamp,
    /// Another extender must see each pod that asks for one of these.
    pub unbatched_resources: Vec<Sym>,
    /// The node of each Binding that a batch has sent, until the pod is seen bound or gone.
    sent: HashMap<Uid, Sym>,
    sent_at: Timestamp,
    /// Bound pods whose Scheduled event is still to be written, with the time that it is to give.
    unreported: VecDeque<(Arc<Pod>, Timestamp)>,
    /// Bound pods that are marked PodScheduled=False, and when that is next put right.
    mismarked: BTreeMap<Uid, (Arc<Pod>, Timestamp)>,
}

impl Batches {
    pub fn note_sent(&mut self, uid: Uid, node: Sym, now: Timestamp) {
        self.sent.insert(uid, node);
        self.sent_at = now;
    }

    pub fn follows(&self, uid: &str) -> bool {
        self.sent.contains_key(uid) || self.mismarked.contains_key(uid)
    }

    /// kube-scheduler binds the pod after all, and writes the event itself.
    pub fn hand_back(&mut self, uid: &str) {
        self.sent.remove(uid);
    }

    /// Only the watch tells where a pod is for certain, also after a Binding whose reply was lost.
    pub fn note_bound(&mut self, pod: &Arc<Pod>, now: Timestamp) {
        if (self.sent.remove(&pod.uid)).is_some_and(|node| Some(node) == pod.node_name) {
            METRICS.batched_pods.inc();
            self.unreported.push_back((pod.clone(), now));
        }
        // Whoever bound the pod: it may have been a process that was killed since.
        if pod.status.last_attempt.is_some() && !pod.status.finished {
            (self.mismarked.entry(pod.uid.clone())).or_insert((pod.clone(), now));
        } else {
            self.mismarked.remove(&pod.uid);
        }
    }

    pub fn note_gone(&mut self, uid: &str) {
        self.sent.remove(uid);
        self.mismarked.remove(uid);
    }

    pub fn unreported(&self) -> usize {
        self.unreported.len()
    }

    pub fn defers_reports(&self, now: Timestamp) -> bool {
        now < self.sent_at + GAP_IN_BURST
            && self.unreported.len() < MAX_DEFERRED
            && (self.unreported.front()).is_some_and(|(_, at)| now < *at + LONGEST_DEFERRAL)
    }

    pub fn take_unreported(&mut self) -> Option<(Arc<Pod>, Timestamp)> {
        self.unreported.pop_front()
    }

    /// The bound pods whose condition is due to be set back to true.
    pub fn repairs(&mut self, now: Timestamp) -> impl Iterator<Item = Arc<Pod>> {
        let due = self
            .mismarked
            .values_mut()
            .filter(move |(_, at)| now >= *at);
        due.take(MAX_REPAIRS_PER_TICK).map(move |(pod, at)| {
            *at = now + REPAIR_AGAIN_AFTER;
            pod.clone()
        })
    }
}
