//! Placing like pods one after another, on nodes that kube-scheduler has offered.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use foldhash::HashSet;
use jiff::Timestamp;

use crate::cluster::{Generation, NodeId, Nodes};
use crate::engine::assess::Outlook;
use crate::engine::history::Answer;
use crate::engine::offer::{Offer, UNSAMPLED_NODES};
use crate::engine::queue::{Rank, Signature, Unit};
use crate::engine::state::Engine;
use crate::framework::{Cycle, Scope};
use crate::model::{FailedAttempt, Pod, Sym, Uid};
use crate::planner::{Assignment, Attempt, Likeness, Ties, attempt, compete_across_nodes};

/// More than can be bound in the time that a batch has.
const MAX_SIBLINGS: usize = 1024;
/// A search that ends with no pod bound is too dear to repeat for every filter call.
const REST_AFTER_NOTHING: Duration = Duration::from_millis(100);
/// After this many siblings in a row, the offered nodes are taken to be full.
const MAX_PASSED_OVER: usize = 32;
/// kube-scheduler takes the most important pod first, so one that it has passed over for this long
/// is held back from its queue, as for a missing claim.
const TRIED_WITHIN: Duration = Duration::from_secs(10);
/// How many pods kube-scheduler may put on one node before it sees the last Bindings of a nodesift
/// that was killed. It prefers the emptiest nodes, and sees them within a few attempts.
const PLACED_UNAWARES: usize = 2;

pub enum BatchStep {
    /// Its room is taken: create the Binding, then call [`Engine::finish_bind`].
    Bind(Arc<Pod>, Sym),
    /// The same, once the pod is nominated there. If nodesift is killed, kube-scheduler goes on at
    /// once, and would not count a Binding that is still on its way.
    NominateAndBind(Arc<Pod>, Sym),
    /// A sibling was left to kube-scheduler.
    PassedOver,
    Done,
}

pub(super) struct Siblings {
    /// In the order of the queue.
    waiting: VecDeque<(Rank, Uid)>,
    offer: Vec<NodeId>,
    /// Nodes of earlier offers, for a sibling that fits none of this one.
    earlier: Vec<NodeId>,
    /// The version of the nodes at which those ids held.
    nodes_version: u64,
    /// Whether kube-scheduler's next sample will have other nodes.
    is_small_sample: bool,
    /// Room for the other units that are ahead of some sibling, in their order.
    ahead: VecDeque<(Rank, Assignment)>,
    /// The nodes that siblings have been given.
    used: HashSet<Sym>,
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

impl Engine {
    /// For the siblings of the pod that kube-scheduler asks about. `None` if a more important unit
    /// has its turn first.
    pub(super) fn line_up_behind(
        &mut self,
        own: Rank,
        signature: &Signature,
        names: &[impl AsRef<str>],
        now: Timestamp,
    ) -> Option<Siblings> {
        let leader = self.queue[own].pod.clone();
        if !self.counts_all_assumed_pods(&leader.uid, now) {
            return None;
        }
        let is_untried = |(_, unit): (_, &Unit)| {
            unit.pod.status.last_attempt != Some(FailedAttempt::Unschedulable)
                && !unit.is_quiet_for(TRIED_WITHIN, now)
                && unit.permit().is_none()
                && self.cluster.placed(&unit.pod.uid).is_none()
        };
        let may_start = !self.queue.ahead_of(own.first_of_priority()).any(is_untried);
        let offer = Offer::new(self.cluster.nodes(), names).ids;
        let siblings = may_start.then(|| self.line_up(own, signature, offer, now));
        let Some(mut siblings) = siblings.flatten() else {
            self.batches.rests_until = now + REST_AFTER_NOTHING;
            return None;
        };
        // Spread may have narrowed the offer to one zone, say, which is no sample for other workloads.
        if self.setup.shares_affinity && leader.spec.has_hard_rules_between_pods() {
            let nodes = self.cluster.nodes();
            siblings.earlier = self.offered.of(&leader.spec.scheduler_name, nodes, now);
            let is_unlike = |(rank, _): &(Rank, Uid)| {
                let spec = &self.queue[*rank].pod.spec;
                spec.spread != leader.spec.spread || spec.pod_affinity != leader.spec.pod_affinity
            };
            if let Some(first) = siblings.waiting.iter().position(is_unlike) {
                match 2 * siblings.earlier.len() > nodes.count() {
                    true => siblings.offer = std::mem::take(&mut siblings.earlier),
                    false => siblings.waiting.truncate(first),
                }
            }
        }
        (!siblings.waiting.is_empty()).then_some(siblings)
    }

    /// The pods with this signature, as far as they take no room from others. `own` has their priority.
    pub(super) fn line_up(
        &mut self,
        own: Rank,
        signature: &Signature,
        offer: Vec<NodeId>,
        now: Timestamp,
    ) -> Option<Siblings> {
        let (all, nodes_version) = (self.cluster.nodes().count(), self.cluster.nodes().version());
        // Alone, each pod would get a sample of its own. So as not to crowd this one, every pod
        // keeps a choice of half of it.
        let may_be_sample = (UNSAMPLED_NODES..all).contains(&offer.len());
        let room_left = if may_be_sample {
            offer.len() / 2
        } else {
            MAX_SIBLINGS
        };
        let siblings = self.queue.iter().filter(|(_, unit)| {
            unit.signature() == Some(signature) && !self.fits_nowhere(unit, now)
        });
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
            is_small_sample: may_be_sample && 2 * offer.len() <= all,
            offer,
            earlier: Vec::new(),
            nodes_version,
            ends_when_freed_since: ahead.has_stuck_unit.then(|| self.cluster.generation()),
            ahead: ahead.rooms.into(),
            used: HashSet::default(),
            passed: Vec::new(),
            room_left,
            has_bound_any: false,
            passed_over: 0,
            misfits: HashSet::default(),
        })
    }

    /// By the last review of a like pod.
    pub(super) fn fits_nowhere(&self, unit: &Unit, now: Timestamp) -> bool {
        (self.queue.shared_reviews(unit).no_room).is_some_and(|it| it.holds(self.moment(now)))
    }

    pub(super) fn place_sibling(&mut self, batch: &mut Siblings, now: Timestamp) -> BatchStep {
        self.count_gangs(now);
        let has_freed = |since| self.cluster.generation().has_freed_since(since);
        let may_go_on = |(rank, _): &(Rank, Uid)| {
            batch.room_left > 0
                && batch.passed_over < MAX_PASSED_OVER
                && self.queue.first_arrival.is_none_or(|first| *rank < first)
                && !batch.ends_when_freed_since.is_some_and(has_freed)
        };
        let next = batch.waiting.pop_front().filter(may_go_on);
        let Some((_, uid)) =
            next.filter(|(rank, uid)| self.leave_room_ahead(batch, *rank, uid, now))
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
        let Some((node, answer, is_tight)) = self.judge_sibling(batch, &pod, now) else {
            return BatchStep::PassedOver;
        };
        // That pod's own call can wait for the other scheduler, and a batch cannot.
        if (self.cluster.nodes().id(&node)).is_some_and(|id| self.is_contested(id, &pod, now)) {
            batch.room_left = 0;
            return BatchStep::PassedOver;
        }
        batch.room_left -= 1;
        batch.used.insert(node.clone());
        (batch.has_bound_any, batch.passed_over) = (true, 0);
        self.queue.take(&uid);
        self.history.note_answer(&pod, answer.in_batch());
        self.reserve(Assignment::new(&pod, &node), Duration::ZERO, now);
        match is_tight {
            true => BatchStep::NominateAndBind(pod, node),
            false => BatchStep::Bind(pod, node),
        }
    }

    /// Takes the nodes of the units that are ahead of this sibling out of the offer. Says whether
    /// that is enough to keep it out of their way.
    fn leave_room_ahead(
        &mut self,
        batch: &mut Siblings,
        rank: Rank,
        uid: &str,
        now: Timestamp,
    ) -> bool {
        while let Some((_, room)) = batch.ahead.pop_front_if(|(other, _)| *other < rank) {
            // An earlier sibling may have taken that room.
            if batch.used.remove(&room.node) && !self.is_room_left(&room, &batch.ahead, now) {
                return false;
            }
            let node = self.cluster.nodes().id(&room.node);
            batch.offer.retain(|id| Some(*id) != node);
            batch.earlier.retain(|id| Some(*id) != node);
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

    /// Whether the pod still fits on its node, beside those of `others` that are to go there too.
    fn is_room_left(
        &mut self,
        room: &Assignment,
        others: &VecDeque<(Rank, Assignment)>,
        now: Timestamp,
    ) -> bool {
        let beside = others.iter().filter(|(_, it)| it.node == room.node);
        let beside = Vec::from_iter(beside.map(|(_, it)| it.pod.clone()));
        let profile = self.settings.profile_for(&room.pod);
        attempt(&mut self.cluster, profile, &room.pod, now, |attempt| {
            let filters = attempt.filters_in(Scope::Recheck);
            (attempt.nodes().id(&room.node)).is_some_and(|node| filters.fits_beside(node, &beside))
        })
    }

    /// A sibling that fails is neither counted nor recorded: its own filter call follows. Also says
    /// whether the node is so full that kube-scheduler must know of the pod before it is bound.
    fn judge_sibling(
        &mut self,
        batch: &mut Siblings,
        pod: &Arc<Pod>,
        now: Timestamp,
    ) -> Option<(Sym, Answer, bool)> {
        let (profile, cluster) = (self.settings.profile_for(pod), &self.cluster);
        let likeness = Likeness::new(profile, Cycle { cluster, pod, now });
        if batch.misfits.contains(&likeness) {
            return None;
        }
        // The id of a deleted node may have gone to one that was never offered.
        let (nodes, version) = (cluster.nodes(), batch.nodes_version);
        if nodes.version() != version {
            let exists = |id: &NodeId| nodes.get(*id).is_some() && nodes.existed_at(*id, version);
            batch.offer.retain(exists);
            batch.earlier.retain(exists);
        }
        let choice = attempt(&mut self.cluster, profile, pod, now, |attempt| {
            let filters = attempt.filters();
            let mut screened = filters.screen(batch.offer.clone()).ok()?;
            if screened.feasible.is_empty() && !batch.earlier.is_empty() {
                screened = filters.screen(batch.earlier.clone()).ok()?;
                screened
                    .feasible
                    .truncate(2 * batch.room_left.max(UNSAMPLED_NODES));
                batch.offer.extend(&screened.feasible);
            }
            let ties = &mut Ties::Random(&mut self.rng);
            let (node, grounds) = attempt
                .choose_with_grounds(&screened.feasible, ties)
                .ok()??;
            attempt.count_screening(&filters, &screened);
            let answer = Answer::chosen(attempt.nodes(), node, &grounds);
            let is_tight = self.setup.shares_binding && batch.is_tight(attempt, pod, node);
            Some((attempt.nodes().name(node).clone(), answer, is_tight))
        });
        if choice.is_none() {
            batch.misfits.insert(likeness);
        }
        choice
    }
}

impl Siblings {
    /// Anti-affinity closes every node that a pod takes, and a nomination for each would cost a
    /// third of the speed. So it counts only where kube-scheduler's next sample has the same nodes.
    fn is_tight(&self, attempt: Attempt, pod: &Arc<Pod>, node: NodeId) -> bool {
        let scope = match self.is_small_sample {
            true => Scope::Recheck,
            false => Scope::Everything,
        };
        let others = [(); PLACED_UNAWARES].map(|()| pod.clone());
        !attempt.filters_in(scope).fits_beside(node, &others)
    }
}
