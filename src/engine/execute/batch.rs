//! The pods that nodesift binds without a call of their own. docs/reference/batches.md gives the rules.

use std::sync::Arc;

use jiff::Timestamp;

use super::siblings::{BatchStep, Siblings};
use crate::engine::history::Answer;
use crate::engine::ledger::News;
use crate::engine::queue::{MIN_SIBLINGS, Signature};
use crate::engine::state::Engine;
use crate::framework::Cycle;
use crate::model::{GangId, Pod, Sym, Uid};

/// No batch starts while this many Scheduled events are still to be written.
const MAX_UNREPORTED: usize = 5000;

pub struct Batch(Source);

enum Source {
    Siblings(Box<Siblings>),

    /// The members whose nodes have been offered for a like one. kube-scheduler is about to write
    /// the outcome of its attempt on this member, so that one stays.
    Gang(GangId, Uid),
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

    fn may_start_batch(&self) -> bool {
        self.setup.batches && self.is_cache_current && self.batches.unreported() < MAX_UNREPORTED
    }

    /// To be asked after each tick. kube-scheduler need not wait for this batch, whose pods are far
    /// back in its queue.
    pub fn start_overtaking(&mut self, now: Timestamp) -> Option<Batch> {
        let siblings = self
            .may_start_batch()
            .then(|| self.overtake_backlog(now))??;
        Some(Batch(Source::Siblings(siblings.into())))
    }

    /// For a pod that kube-scheduler's offer `names` has just been judged for.
    pub fn start_batch(
        &mut self,
        pod: &Pod,
        names: &[impl AsRef<str>],
        now: Timestamp,
    ) -> Option<Batch> {
        // kube-scheduler does not check a sibling's room, so the cache must be at least as new as the pod.
        let may_start = self.may_start_batch()
            && now >= self.batches.rests_until
            && self.reservations.get(&pod.uid).is_some()
            && (self.cluster.pod(&pod.uid)).is_some_and(|known| known.node_name.is_none());
        let rank = self.queue.unit_of(pod).filter(|_| may_start)?;

        if let Some(gang) = self.settings.gang_of(pod).cloned() {
            let may_bind = self.queue[rank].permit()?.has_members_for_batch()
                && self.counts_all_assumed_pods(&pod.uid, now);
            return may_bind.then(|| Batch(Source::Gang(gang, pod.uid.clone())));
        }
        let signature = self.batch_signature(pod, now)?;
        // A nominated pod is offered its one node, and not those that fit.
        if pod.status.nominated_node.is_some()
            || self.queue.count_siblings(&signature) < MIN_SIBLINGS
        {
            return None;
        }
        let siblings = self.line_up_behind(rank, &signature, names, now)?;
        Some(Batch(Source::Siblings(siblings.into())))
    }

    pub fn step_batch(&mut self, Batch(source): &mut Batch, now: Timestamp) -> BatchStep {
        let step = match source {
            _ if !self.setup.batches => BatchStep::Done,
            Source::Siblings(siblings) => self.place_sibling(siblings, now),
            Source::Gang(gang, in_hand) => self
                .take_member(gang, in_hand, now)
                .unwrap_or(BatchStep::Done),
        };
        if let BatchStep::Bind(pod, node) | BatchStep::NominateAndBind(pod, node) = &step {
            self.tell_reservation(&pod.uid, News::BindSent, now);
            self.batches.note_sent(pod.uid.clone(), node.clone(), now);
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
        Some(match self.setup.shares_binding {
            true => BatchStep::NominateAndBind(pod, node),
            false => BatchStep::Bind(pod, node),
        })
    }

    /// A bound pod whose Scheduled event is due, and when it was bound.
    pub fn take_unreported_pod(&mut self) -> Option<(Arc<Pod>, Timestamp)> {
        self.batches.take_unreported()
    }

    /// Whether the events are to let a burst's Bindings go first.
    pub fn defers_reports(&self, now: Timestamp) -> bool {
        self.batches.defers_reports(now)
    }

    pub fn unreported_pods(&self) -> usize {
        self.batches.unreported()
    }
}
