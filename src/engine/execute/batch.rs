//! Placing a pod's waiting siblings while kube-scheduler waits for the reply to its filter call.
//! docs/reference/batches.md gives the rules.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use foldhash::HashSet;
use jiff::Timestamp;

use crate::cluster::{Generation, NodeId, Nodes};
use crate::engine::assess::Outlook;
use crate::engine::history::Answer;
use crate::engine::ledger::News;
use crate::engine::offer::{Offer, UNSAMPLED_NODES};
use crate::engine::queue::{MIN_SIBLINGS, Rank, Signature, Unit};
use crate::engine::state::Engine;
use crate::framework::Cycle;
use crate::model::{FailedAttempt, GangId, Pod, Sym, Uid};
use crate::planner::{Assignment, Likeness, Ties, attempt, compete_across_nodes};

/// More than can be bound in the time that a batch has.
const MAX_SIBLINGS: usize = 1024;
/// No batch starts while this many Scheduled events are still to be written.
const MAX_UNREPORTED: usize = 5000;
/// A search that ends with no pod bound is too dear to repeat for every filter call.
const REST_AFTER_NOTHING: Duration = Duration::from_millis(100);
/// After this many siblings in a row, the offered nodes are taken to be full.
const MAX_PASSED_OVER: usize = 32;
/// kube-scheduler takes the most important pod first, so one that it has passed over for this long
/// is held back from its queue, as for a missing claim.
const TRIED_WITHIN: Duration = Duration::from_secs(10);

/// The pods that one filter call may bind beside its own.
pub struct Batch(Source);

enum Source {
    Siblings(Box<Siblings>),
    /// The members whose nodes have been offered for a like one. kube-scheduler is about to write
    /// the outcome of its attempt on this member, so that one stays.
    Gang(GangId, Uid),
}

struct Siblings {
    /// In the order of the queue.
    waiting: VecDeque<(Rank, Uid)>,
    offer: Vec<NodeId>,
    /// The version of the nodes at which those ids held.
    nodes_version: u64,
    /// Room for the other units that are ahead of some sibling, in their order.
    ahead: VecDeque<(Rank, Assignment)>,
    /// One of each kind of the pods that the batch has passed.
    passed: Vec<Arc<Pod>>,
    room_left: usize,
    has_bound_any: bool,
    passed_over: usize,
    /// Set if room that is freed may belong to a unit that is ahead.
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
    /// The latest list holds.
    pub fn keep_from_batches<'a>(&mut self, resources: impl Iterator<Item = &'a str>) {
        self.batches.unbatched_resources = resources.map(Sym::new).collect();
    }

    /// `None` unless nodesift can do for this pod all that kube-scheduler would.
    pub(in crate::engine) fn batch_signature(
        &self,
        pod: &Pod,
        now: Timestamp,
    ) -> Option<Signature> {
        let (profile, cluster) = (self.settings.profile_for(pod), &self.cluster);
        let cycle = Cycle { cluster, pod, now };
        let is_unbatched = |(name, _): &(Sym, i64)| self.batches.unbatched_resources.contains(name);
        Signature::of(pod).filter(|_| {
            self.setup.batches
                && !pod.spec.demand.limits.scalars.iter().any(is_unbatched)
                && profile.judges_fully(cycle)
                && profile.claim_wait(cycle).is_none()
        })
    }

    /// For a pod that kube-scheduler's offer `names` has just been judged for.
    pub fn start_batch(
        &mut self,
        pod: &Pod,
        names: &[impl AsRef<str>],
        now: Timestamp,
    ) -> Option<Batch> {
        // kube-scheduler does not check a sibling's room, so the cache must be at least as new as the pod.
        let may_start = self.setup.batches
            && self.is_cache_current
            && now >= self.batches.rests_until
            && self.batches.unreported() < MAX_UNREPORTED
            && (self.cluster.pod(&pod.uid)).is_some_and(|known| known.node_name.is_none());
        let rank = self.queue.unit_of(pod).filter(|_| may_start)?;
        if let Some(gang) = self.settings.gang_of(pod) {
            let has_members = self.queue[rank].permit()?.has_members_for_batch();
            return has_members.then(|| Batch(Source::Gang(gang.clone(), pod.uid.clone())));
        }
        let signature = self.batch_signature(pod, now)?;
        // A nominated pod is offered its one node, and not those that fit.
        if pod.status.nominated_node.is_some()
            || self.reservations.get(&pod.uid).is_none()
            || self.queue.count_siblings(&signature) < MIN_SIBLINGS
        {
            return None;
        }
        let siblings = self.line_up(rank, &signature, names, now);
        if siblings.is_none() {
            self.batches.rests_until = now + REST_AFTER_NOTHING;
        }
        siblings.map(|it| Batch(Source::Siblings(it.into())))
    }

    /// `None` if a more important unit has its turn first.
    fn line_up(
        &mut self,
        own: Rank,
        signature: &Signature,
        names: &[impl AsRef<str>],
        now: Timestamp,
    ) -> Option<Siblings> {
        let is_untried = |unit: &Unit| {
            unit.pod.status.last_attempt != Some(FailedAttempt::Unschedulable)
                && !unit.is_quiet_for(TRIED_WITHIN, now)
                && unit.permit().is_none()
                && self.cluster.placed(&unit.pod.uid).is_none()
        };
        if (self.queue.ahead_of(own.first_of_priority())).any(|(_, unit)| is_untried(unit)) {
            return None;
        }
        let (nodes, nodes_version) = (self.cluster.nodes(), self.cluster.nodes().version());
        // Alone, each pod would get a sample of its own. So as not to crowd this one, every pod
        // keeps a choice of half of it.
        let may_be_sample = (UNSAMPLED_NODES..nodes.count()).contains(&names.len());
        let room_left = if may_be_sample {
            names.len() / 2
        } else {
            MAX_SIBLINGS
        };
        let offer = Offer::new(nodes, names).ids;
        let siblings = self
            .queue
            .iter()
            .filter(|(_, unit)| unit.signature() == Some(signature));
        let siblings =
            siblings.take((room_left + MAX_PASSED_OVER).min(self.queue.count_siblings(signature)));
        let mut waiting =
            VecDeque::from_iter(siblings.map(|(rank, unit)| (rank, unit.pod.uid.clone())));

        let offered = |_: &Nodes| offer.clone();
        let outlook = Outlook {
            except: Some(signature),
            ..Outlook::new(waiting.back()?.0, &offered)
        };
        let ahead = self.room_ahead(&outlook, self.moment(now));
        let first = ahead.rooms.first().map(|(rank, _)| *rank);
        let more_important = first.filter(|it| it.priority < own.priority);
        let ends = [ahead.unknown, ahead.crowded_out, more_important];
        let end = ends.into_iter().flatten().min();
        waiting.retain(|(rank, _)| end.is_none_or(|end| *rank < end));
        self.queue.first_arrival = None;
        (!waiting.is_empty()).then(|| Siblings {
            waiting,
            offer,
            nodes_version,
            ends_when_freed_since: ahead.has_stuck_unit.then(|| self.cluster.generation()),
            ahead: ahead.rooms.into(),
            passed: Vec::new(),
            room_left,
            has_bound_any: false,
            passed_over: 0,
            misfits: HashSet::default(),
        })
    }

    pub fn step_batch(&mut self, Batch(source): &mut Batch, now: Timestamp) -> BatchStep {
        let step = match source {
            _ if !self.setup.batches => BatchStep::Done,
            Source::Siblings(siblings) => self.place_sibling(siblings, now),
            Source::Gang(gang, in_hand) => self
                .take_member(gang, in_hand, now)
                .unwrap_or(BatchStep::Done),
        };
        if let BatchStep::Bind(pod, node) = &step {
            self.tell_reservation(&pod.uid, News::BindSent, now);
            self.batches.note_sent(pod.uid.clone(), node.clone());
        }
        step
    }

    fn take_member(&mut self, gang: &GangId, in_hand: &str, now: Timestamp) -> Option<BatchStep> {
        let rank = self.queue.gang(gang)?;
        let pod = self.queue[rank]
            .permit_mut()?
            .take_for_batch(in_hand, now)?;
        if !self.keeps_node(rank, &pod.uid, now) {
            return Some(BatchStep::PassedOver);
        }
        let node = self.reservations.get(&pod.uid)?.node().clone();
        self.history
            .note_answer(&pod, Answer::planned(node.clone(), gang).in_batch());
        Some(BatchStep::Bind(pod, node))
    }

    fn place_sibling(&mut self, batch: &mut Siblings, now: Timestamp) -> BatchStep {
        self.count_gangs(now);
        let has_freed = |since| self.cluster.generation().has_freed_since(since);
        let may_go_on = |(rank, _): &(Rank, Uid)| {
            batch.room_left > 0
                && batch.passed_over < MAX_PASSED_OVER
                && self.queue.first_arrival.is_none_or(|first| *rank < first)
                && !batch.ends_when_freed_since.is_some_and(has_freed)
        };
        let next = batch.waiting.pop_front().filter(may_go_on);
        let Some((_, uid)) = next.filter(|(rank, uid)| self.leave_room_ahead(batch, *rank, uid))
        else {
            if !batch.has_bound_any {
                self.batches.rests_until = now + REST_AFTER_NOTHING;
            }
            return BatchStep::Done;
        };
        batch.passed_over += 1;
        let unit = self.queue.pod(&uid).map(|rank| &self.queue[rank]);
        let is_free = |unit: &&Unit| {
            unit.signature().is_some()
                && self.cluster.placed(&uid).is_none()
                && self.batch_signature(&unit.pod, now).is_some()
        };
        let Some(pod) = unit.filter(is_free).map(|it| it.pod.clone()) else {
            return BatchStep::PassedOver;
        };
        let Some((node, answer)) = self.judge_sibling(batch, &pod, now) else {
            return BatchStep::PassedOver;
        };
        batch.room_left -= 1;
        (batch.has_bound_any, batch.passed_over) = (true, 0);
        self.queue.take(&uid);
        self.history.note_answer(&pod, answer.in_batch());
        self.reserve(Assignment::new(&pod, &node), Duration::ZERO, now);
        BatchStep::Bind(pod, node)
    }

    /// Takes the nodes of the units that are ahead of this sibling out of the offer. Says whether
    /// that is enough to keep it out of their way.
    fn leave_room_ahead(&self, batch: &mut Siblings, rank: Rank, uid: &str) -> bool {
        while let Some((_, room)) = batch.ahead.pop_front_if(|(other, _)| *other < rank) {
            let node = self.cluster.nodes().id(&room.node);
            batch.offer.retain(|id| Some(*id) != node);
            let is_alike = |it: &Arc<Pod>| {
                Arc::ptr_eq(&it.spec, &room.pod.spec) && it.labels == room.pod.labels
            };
            if !batch.passed.iter().any(is_alike) {
                batch.passed.push(room.pod);
            }
        }
        let profile = |pod: &Arc<Pod>| self.settings.profile_for(pod);
        let competes = |pod: &Arc<Pod>| {
            (batch.passed.iter()).any(|it| compete_across_nodes(profile(it), it, pod))
        };
        !self.cluster.pod(uid).is_some_and(competes)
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
            attempt.count_screening(&filters, &screened);
            let answer = Answer::chosen(attempt.nodes(), node, &grounds);
            Some((attempt.nodes().name(node).clone(), answer))
        });
        if choice.is_none() {
            batch.misfits.insert(likeness);
        }
        choice
    }

    /// A bound pod whose Scheduled event is due, and when it was bound.
    pub fn take_unreported_pod(&mut self) -> Option<(Arc<Pod>, Timestamp)> {
        self.batches.take_unreported()
    }

    pub fn unreported_pods(&self) -> usize {
        self.batches.unreported()
    }
}
