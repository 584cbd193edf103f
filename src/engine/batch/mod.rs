//! Placing a pod's waiting siblings while kube-scheduler waits for the reply to its filter call.
//! docs/reference/batches.md gives the rules.

mod aftermath;
mod precedence;
mod queue;
mod signature;

use std::sync::Arc;
use std::time::Duration;

use foldhash::HashSet;
use jiff::Timestamp;

use self::aftermath::Aftermath;
use self::precedence::Precedence;
use self::queue::{Queue, Ticket};
pub(super) use self::signature::Signature;
use super::filter::count_screening;
use super::history::Answer;
use super::offer::{Offer, UNSAMPLED_NODES};
use super::reservations::Event;
use super::{Action, Engine, Feed, Likeness};
use crate::cluster::{Generation, NodeId};
use crate::framework::Cycle;
use crate::model::{GangId, Pod, Sym, Uid};
use crate::planner::{Ties, attempt};

/// kube-scheduler places fewer than these sooner than it could wait for their Bindings.
pub(super) const MIN_SIBLINGS: usize = 4;
/// No batch starts while this many Scheduled events are still to be written.
const MAX_UNREPORTED: usize = 5000;
/// A search that ends with no pod bound is too dear to repeat for every filter call.
const REST_AFTER_NOTHING: Duration = Duration::from_millis(100);
/// After this many siblings in a row, the offered nodes are taken to be full.
const MAX_PASSED_OVER: usize = 32;

#[derive(Default)]
pub(super) struct Batches {
    queue: Queue,
    aftermath: Aftermath,
    /// Of the pods that have joined the queue since the latest batch began.
    highest_new_priority: Option<i32>,
    rests_until: Timestamp,
    /// Another extender must see each pod that asks for one of these.
    unbatched_resources: Vec<Sym>,
    /// kube-scheduler may have profiles that the config does not name, and they share its queue.
    scheduler_names: HashSet<Sym>,
}

/// The pods that one filter call may bind beside its own.
pub struct Batch(Source);

enum Source {
    Siblings(Box<Siblings>),
    /// The members for whose planned nodes kube-scheduler has vouched, but for this one.
    Gang(GangId, Uid),
}

struct Siblings {
    signature: Signature,
    priority: i32,
    offer: Vec<NodeId>,
    /// The version of the nodes at which those ids held.
    nodes_version: u64,
    room_left: usize,
    last_ticket: Ticket,
    has_bound_any: bool,
    passed_over: usize,
    /// Set if room that is freed belongs to a more important pod.
    ends_when_freed_since: Option<Generation>,
    /// The kinds of sibling that fit no offered node.
    misfits: HashSet<Likeness>,
}

pub enum BatchStep {
    /// Its room is taken: create the Binding, then call [`Engine::finish_bind`].
    Bind(Arc<Pod>, Sym),
    /// A sibling was left to kube-scheduler.
    PassedOver,
    Done,
}

impl Engine {
    pub(super) fn runs_batches(&self) -> bool {
        self.settings.role.batches && self.feed == Feed::Live
    }

    /// For each version of a pod.
    pub(super) fn queue_for_batches(&mut self, pod: &Arc<Pod>, now: Timestamp) {
        if pod.node_name.is_some() {
            self.batches.queue.remove(&pod.uid);
            // A reload may have turned batches off since this pod's.
            if self.runs_batches() || self.batches.aftermath.follows(&pod.uid) {
                self.batches.aftermath.note_bound(pod, now);
            }
            return;
        }
        let status = &pod.status;
        if !self.runs_batches() || status.gated || status.terminating || status.finished {
            return self.batches.queue.remove(&pod.uid);
        }
        let may_join = status.nominated_node.is_none()
            && self.settings.gang_of(pod).is_none()
            && self.recent.get(&pod.uid).is_none();
        let signature = may_join.then(|| Signature::of(pod)).flatten();
        let batches = &mut self.batches;
        batches.queue.insert(pod, signature, now);
        batches.highest_new_priority = batches.highest_new_priority.max(Some(pod.spec.priority));
    }

    /// After the settings have changed.
    pub(super) fn requeue_for_batches(&mut self, now: Timestamp) {
        let pending = self.cluster.pods().filter(|pod| pod.node_name.is_none());
        let mut pending: Vec<_> = pending.cloned().collect();
        pending.sort_by_key(|pod| pod.created);
        (pending.iter()).for_each(|pod| self.queue_for_batches(pod, now));
    }

    /// The latest list holds.
    pub fn keep_from_batches<'a>(&mut self, resources: impl Iterator<Item = &'a str>) {
        self.batches.unbatched_resources = resources.map(Sym::new).collect();
    }

    /// For a pod that kube-scheduler's offer `names` has just been judged for.
    pub fn start_batch(
        &mut self,
        pod: &Pod,
        names: &[impl AsRef<str>],
        now: Timestamp,
    ) -> Option<Batch> {
        if let Some(known) = self.cluster.pod(&pod.uid) {
            (self.batches.scheduler_names).insert(known.spec.scheduler_name.clone());
        }
        if !self.may_start_batch(pod, now) {
            return None;
        }
        if let Some(gang) = self.settings.gang_of(pod) {
            return self
                .has_vouched_members(gang)
                .then(|| Batch(Source::Gang(gang.clone(), pod.uid.clone())));
        }
        let signature = self.batch_signature(pod, now)?;
        // A nominated pod is offered its one node, and not those that fit.
        if pod.status.nominated_node.is_some()
            || !self.is_reserved(&pod.uid)
            || self.batches.queue.count_siblings(&signature) < MIN_SIBLINGS
        {
            return None;
        }
        let precedence = self.precedence_over(pod, now);
        if precedence == Precedence::Ahead {
            self.batches.rests_until = now + REST_AFTER_NOTHING;
            return None;
        }
        self.batches.highest_new_priority = None;
        let nodes = self.cluster.nodes();
        // Alone, each pod would get a sample of its own. So as not to crowd this one, every pod
        // keeps a choice of half of it.
        let may_be_sample = (UNSAMPLED_NODES..nodes.count()).contains(&names.len());
        Some(Batch(Source::Siblings(Box::new(Siblings {
            signature,
            priority: pod.spec.priority,
            offer: Offer::new(nodes, names).ids,
            nodes_version: nodes.version(),
            room_left: if may_be_sample {
                names.len() / 2
            } else {
                usize::MAX
            },
            last_ticket: 0,
            has_bound_any: false,
            passed_over: 0,
            ends_when_freed_since: (precedence == Precedence::AllStuck)
                .then(|| self.cluster.generation()),
            misfits: HashSet::default(),
        }))))
    }

    /// kube-scheduler does not check a sibling's room, so the cache must be at least as new as the pod.
    fn may_start_batch(&self, pod: &Pod, now: Timestamp) -> bool {
        self.runs_batches()
            && self.is_cache_current
            && now >= self.batches.rests_until
            && self.batches.aftermath.unreported() < MAX_UNREPORTED
            && (self.cluster.pod(&pod.uid)).is_some_and(|known| known.node_name.is_none())
    }

    /// `None` unless nodesift can do for this pod all that kube-scheduler would.
    pub(super) fn batch_signature(&self, pod: &Pod, now: Timestamp) -> Option<Signature> {
        let (profile, cluster) = (self.settings.profile_for(pod), &self.cluster);
        let cycle = Cycle { cluster, pod, now };
        let is_unbatched = |(name, _): &(Sym, i64)| self.batches.unbatched_resources.contains(name);
        Signature::of(pod).filter(|_| {
            self.runs_batches()
                && !pod.spec.demand.limits.scalars.iter().any(is_unbatched)
                && profile.judges_fully(cycle)
                && profile.claim_wait(cycle).is_none()
        })
    }

    pub fn step_batch(&mut self, Batch(source): &mut Batch, now: Timestamp) -> BatchStep {
        let step = match source {
            _ if !self.runs_batches() => BatchStep::Done,
            Source::Siblings(siblings) => self.place_sibling(siblings, now),
            Source::Gang(gang, in_hand) => self.take_vouched_member(gang, in_hand, now),
        };
        if let BatchStep::Bind(pod, node) = &step {
            (self.reservations).handle(&mut self.cluster, &pod.uid, Event::BindSent, now);
            self.batches
                .aftermath
                .note_sent(pod.uid.clone(), node.clone());
        }
        step
    }

    fn place_sibling(&mut self, batch: &mut Siblings, now: Timestamp) -> BatchStep {
        let has_freed = |since| self.cluster.generation().has_freed_since(since);
        let must_end = batch.room_left == 0
            || batch.passed_over == MAX_PASSED_OVER
            || self.batches.highest_new_priority > Some(batch.priority)
            || batch.ends_when_freed_since.is_some_and(has_freed);
        let next = (self.batches.queue).sibling_after(&batch.signature, batch.last_ticket);
        let Some((ticket, uid)) = next.filter(|_| !must_end) else {
            if !batch.has_bound_any {
                self.batches.rests_until = now + REST_AFTER_NOTHING;
            }
            return BatchStep::Done;
        };
        batch.last_ticket = ticket;
        batch.passed_over += 1;
        let is_free = |pod: &&Arc<Pod>| {
            self.cluster.placed(uid).is_none()
                && self.cluster.nomination(uid).is_none()
                && self.batch_signature(pod, now).is_some()
        };
        let Some(pod) = self.cluster.pod(uid).filter(is_free).cloned() else {
            return BatchStep::PassedOver;
        };
        let Some((node, answer)) = self.judge_sibling(batch, &pod, now) else {
            return BatchStep::PassedOver;
        };
        batch.room_left -= 1;
        (batch.has_bound_any, batch.passed_over) = (true, 0);
        self.batches.queue.leave_alone(&pod.uid);
        self.history.note_answer(&pod, answer.in_batch());
        self.reserve_choice(&pod, node.clone(), Duration::ZERO, now);
        BatchStep::Bind(pod, node)
    }

    /// A sibling that fails is neither counted nor recorded: its own filter call follows.
    fn judge_sibling(
        &mut self,
        batch: &mut Siblings,
        pod: &Pod,
        now: Timestamp,
    ) -> Option<(Sym, Answer)> {
        let (profile, cluster) = (self.settings.profile_for(pod), &self.cluster);
        let likeness = Likeness::new(profile, Cycle { cluster, pod, now });
        if batch.misfits.contains(&likeness) {
            return None;
        }
        // The id of a deleted node may have gone to one that was never offered.
        let nodes = cluster.nodes();
        (batch.offer)
            .retain(|&id| nodes.get(id).is_some() && nodes.existed_at(id, batch.nodes_version));
        let choice = attempt(&mut self.cluster, profile, pod, now, |attempt| {
            let filters = attempt.filters().ok()?;
            let screened = filters.screen(batch.offer.clone()).ok()?;
            let ties = &mut Ties::Random(&mut self.rng);
            let (node, grounds) = attempt
                .choose_with_grounds(&screened.feasible, ties)
                .ok()??;
            count_screening(attempt, &filters, &screened);
            let nodes = attempt.nodes();
            Some((
                nodes.name(node).clone(),
                Answer::chosen(nodes, node, &grounds),
            ))
        });
        if choice.is_none() {
            batch.misfits.insert(likeness);
        }
        choice
    }

    /// A bound pod whose Scheduled event is due, and when it was bound.
    pub fn take_unreported_pod(&mut self) -> Option<(Arc<Pod>, Timestamp)> {
        self.batches.aftermath.take_unreported()
    }

    pub fn unreported_pods(&self) -> usize {
        self.batches.aftermath.unreported()
    }
}

impl Batches {
    /// kube-scheduler has the pod in hand.
    pub fn leave_alone(&mut self, uid: &str) {
        self.queue.leave_alone(uid);
    }

    /// For a bind of kube-scheduler's that is under way or done.
    pub fn hand_back(&mut self, uid: &str) {
        self.aftermath.hand_back(uid);
    }

    pub fn note_gone(&mut self, uid: &str) {
        self.queue.remove(uid);
        self.aftermath.note_gone(uid);
    }

    pub fn repairs(&mut self, now: Timestamp) -> impl Iterator<Item = Action> {
        self.aftermath.repairs(now)
    }
}
