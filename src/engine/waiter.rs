//! What is remembered of a pod that nodesift turned away, and the brake on its retries.

use std::sync::Arc;
use std::time::Duration;

use fixedbitset::FixedBitSet;
use foldhash::HashMap;
use jiff::Timestamp;

use super::{Engine, Feed};
use crate::cluster::{NodeId, Nodes};
use crate::model::{Pod, Sym, Uid};

/// Time for kube-scheduler to finish the attempt: to run its own preemption and mark the pod.
pub(super) const ATTEMPT_ENDS_WITHIN: Duration = Duration::from_millis(200);
/// How long room is kept for a pod that was called to it, so that one pod is called for each place.
pub(super) const CALL_LIFE: Duration = Duration::from_secs(5);
/// Time for kube-scheduler's evictions and nomination to show in the watch.
const SCHEDULER_EVICTS_WITHIN: Duration = Duration::from_secs(30);
/// Rejections in an unchanged cluster that are answered as usual before the brake applies.
const FREE_SPINS: u32 = 3;
/// A longer pause than kube-scheduler's longest backoff ends a spin.
const SPIN_PAUSE: Duration = Duration::from_secs(15);
/// A braked pod gets a usual answer this often, so that it shows as Unschedulable to others.
const BRAKE_LIFTS_EVERY: Duration = Duration::from_mins(1);

pub(super) struct Waiter {
    pub pod: Arc<Pod>,
    /// False while kube-scheduler goes on with a node that fits.
    pub is_waiting: bool,
    pub heard_at: Timestamp,
    pub review_at: Timestamp,
    /// The cluster's generation at the last review that found nothing to do.
    pub hopeless_in: Option<u64>,
    /// The nodes of the last offer or proposal, as of a version of the node table.
    offered: (FixedBitSet, u64),
    /// Whether the last attempt got as far as the filter verb.
    rejected_here: bool,
    /// Nodes that kube-scheduler was pointed to, each as it was then.
    tried: HashMap<Sym, u64>,
    pub call: Option<Call>,
    /// The node on which nodesift has evicted for this pod.
    pub evicted_on: Option<Sym>,
    /// Until then the pod's preemption is kube-scheduler's.
    pub scheduler_evicts_until: Timestamp,
    pub writes: u32,
    pub written_at: Timestamp,
    spin: Spin,
}

/// A wake-up or nomination that kube-scheduler has not answered yet.
pub(super) struct Call {
    pub nominated: Option<Sym>,
    /// When the room that is kept for it is given up.
    pub until: Timestamp,
}

#[derive(Default)]
struct Spin {
    generation: u64,
    count: u32,
    answered_at: Timestamp,
}

impl Waiter {
    fn new(pod: Arc<Pod>, now: Timestamp) -> Self {
        Self {
            pod,
            is_waiting: false,
            heard_at: now,
            review_at: now,
            hopeless_in: None,
            offered: Default::default(),
            rejected_here: false,
            tried: HashMap::default(),
            call: None,
            evicted_on: None,
            scheduler_evicts_until: now,
            writes: 0,
            written_at: Timestamp::UNIX_EPOCH,
            spin: Spin::default(),
        }
    }

    pub fn was_offered(&self, nodes: &Nodes, node: NodeId) -> bool {
        self.offered.0.contains(node.index()) && nodes.existed_at(node, self.offered.1)
    }

    pub fn was_rejected_here(&self) -> bool {
        self.is_waiting && self.rejected_here
    }

    /// Whether kube-scheduler has been pointed to the node since it last changed.
    pub fn has_tried(&self, nodes: &Nodes, node: NodeId) -> bool {
        self.tried.get(nodes.name(node)) == Some(&nodes.changed_at(node))
    }

    pub fn note_tried(&mut self, nodes: &Nodes, node: NodeId) {
        self.tried
            .retain(|name, at| nodes.id(name).is_some_and(|id| nodes.changed_at(id) == *at));
        self.tried
            .insert(nodes.name(node).clone(), nodes.changed_at(node));
    }

    /// For a nomination that kube-scheduler never saw.
    pub fn forget_tried(&mut self, node: &Sym) {
        self.tried.remove(node);
    }

    fn hear(&mut self, pod: &Arc<Pod>, now: Timestamp) {
        if pod.spec != self.pod.spec || pod.labels != self.pod.labels {
            self.tried.clear();
            (self.hopeless_in, self.spin) = (None, Spin::default());
        }
        if !self.is_waiting || self.review_at + ATTEMPT_ENDS_WITHIN < now {
            self.review_at = self.review_at.max(now + ATTEMPT_ENDS_WITHIN);
        }
        (self.pod, self.is_waiting, self.heard_at) = (pod.clone(), true, now);
    }

    fn add_offered(&mut self, nodes: &Nodes, ids: &[NodeId]) {
        self.offered.0.extend(ids.iter().map(|id| id.index()));
        self.offered.1 = nodes.version();
    }

    /// Counts a rejection, and says whether the pod has been spinning.
    fn spins(&mut self, generation: u64, now: Timestamp) -> bool {
        if self.spin.generation != generation || now > self.heard_at + SPIN_PAUSE {
            self.spin = Spin {
                generation,
                count: 0,
                answered_at: now,
            };
        }
        self.spin.count = self.spin.count.saturating_add(1);
        let spins = self.spin.count > FREE_SPINS && now < self.spin.answered_at + BRAKE_LIFTS_EVERY;
        if !spins {
            self.spin.answered_at = now;
        }
        spins
    }
}

impl Engine {
    /// Remembers that no offered node fits. Says whether to brake the pod with an error.
    pub(super) fn note_rejection(
        &mut self,
        pod: &Arc<Pod>,
        offered: &[NodeId],
        now: Timestamp,
    ) -> bool {
        if self.feed != Feed::Live {
            return false;
        }
        let waiter = self
            .waiters
            .entry(pod.uid.clone())
            .or_insert_with(|| Waiter::new(pod.clone(), now));
        let call = waiter.call.take();
        if call.is_some() && waiter.evicted_on.is_none() {
            self.cluster.withdraw_nomination(&pod.uid);
        }
        let (nodes, generation) = (self.cluster.nodes(), self.cluster.generation());
        let nominated = pod
            .status
            .nominated_node
            .as_ref()
            .and_then(|name| nodes.id(name));
        // kube-scheduler tries a nominated node alone, and then searches as usual.
        let is_retry = matches!(offered, [only] if Some(*only) == nominated);
        let spins = !is_retry && waiter.spins(generation, now);
        waiter.hear(pod, now);

        // A nomination is declined if this attempt knew of it, and still did not offer the node.
        if let Some(name) = call.and_then(|call| call.nominated) {
            waiter.forget_tried(&name);
        }
        if let Some(node) = nominated.filter(|node| !offered.contains(node)) {
            waiter.note_tried(nodes, node);
        }
        if !is_retry {
            waiter.offered.0.clear();
        }
        waiter.add_offered(nodes, offered);
        waiter.rejected_here = true;

        let is_retried_by_scheduler = self
            .cluster
            .pod(&pod.uid)
            .is_some_and(|known| known.status.last_attempt.is_some());
        if spins && is_retried_by_scheduler {
            return self.is_hopeless(&pod.uid, now);
        }
        waiter.hopeless_in = None;
        false
    }

    pub(super) fn note_acceptance(&mut self, uid: &Uid) {
        if let Some(waiter) = self.waiters.get_mut(uid) {
            waiter.is_waiting = false;
            waiter.tried.clear();
        }
    }

    /// `promised` is the one node of a reply that kube-scheduler is bound to act on.
    pub(super) fn note_preempt_reply(
        &mut self,
        pod: &Arc<Pod>,
        proposed: &[NodeId],
        named_victims: bool,
        promised: Option<NodeId>,
        now: Timestamp,
    ) {
        if self.feed != Feed::Live {
            return;
        }
        let waiter = self
            .waiters
            .entry(pod.uid.clone())
            .or_insert_with(|| Waiter::new(pod.clone(), now));
        if !waiter.is_waiting || now > waiter.heard_at + CALL_LIFE {
            // This attempt found no node to offer.
            waiter.offered.0.clear();
            waiter.rejected_here = false;
        }
        waiter.hear(pod, now);
        waiter.add_offered(self.cluster.nodes(), proposed);
        waiter.hopeless_in = None;
        waiter.scheduler_evicts_until = if named_victims {
            now + SCHEDULER_EVICTS_WITHIN
        } else {
            now
        };
        if named_victims && waiter.evicted_on.take().is_some() {
            self.cluster.withdraw_nomination(&pod.uid);
        }
        if let Some(node) = promised {
            waiter.call = Some(Call {
                nominated: None,
                until: now + CALL_LIFE,
            });
            self.cluster
                .nominate(pod.clone(), self.cluster.nodes().name(node).clone());
        }
    }

    pub(super) fn is_evicting_for(&self, uid: &Uid) -> bool {
        self.waiters
            .get(uid)
            .is_some_and(|waiter| waiter.evicted_on.is_some())
    }
}
