//! Filter and bind, for the member of a gang.

use std::sync::Arc;

use foldhash::HashSet;
use jiff::Timestamp;

use super::verdict::{FilterError, Verdict, passing_only};
use crate::engine::execute::UNPROMISED;
use crate::engine::history::Answer;
use crate::engine::queue::{Event, Permit, Rank, State};
use crate::engine::state::Engine;
use crate::metrics::METRICS;
use crate::model::{GangId, Pod};
use crate::planner::gang::about;
use crate::plugins::COSCHEDULING;

impl Engine {
    pub(super) fn filter_member(
        &mut self,
        id: &GangId,
        pod: &Arc<Pod>,
        names: &[impl AsRef<str>],
        now: Timestamp,
    ) -> Result<Vec<Verdict>, FilterError> {
        let reject = |reason: String| Ok(vec![Verdict::Rejected(reason.into()); names.len()]);
        if !self.setup.has_cluster {
            return reject(about(
                Some(id),
                "cannot be planned without a cluster; start nodesift with --kubeconfig or --snapshot",
            ));
        }
        // No watch will tell of it.
        if !self.setup.is_watched && self.cluster.pod(&pod.uid).is_none() {
            self.apply(pod.clone().into(), now);
            self.note_call(pod, now);
        }
        let rank = (self.queue.gang(id)).unwrap_or_else(|| self.follow_gang(id, pod, now));
        // The backoff was not the gang's fault.
        let unit = &mut self.queue[rank];
        if matches!(unit.state(), State::BackingOff(_))
            && let Some(gang) = &mut unit.gang
            && std::mem::take(&mut gang.has_missed_scheduler)
        {
            self.tell(rank, Event::Due, now);
        }
        if self.reservations.get(&pod.uid).is_none() {
            let unit = &self.queue[rank];
            let lacks_reason = matches!(unit.state(), State::Waiting)
                && unit.gang.as_ref().is_some_and(|it| it.obstacle.is_none());
            self.try_gang(rank, lacks_reason, now);
        }
        if let Some(verdicts) = self.pass_member(rank, id, pod, names, now) {
            return Ok(verdicts);
        }
        let generation = self.cluster.generation();
        let is_reserved = self.reservations.get(&pod.uid).is_some();
        let unit = &mut self.queue[rank];
        let obstacle = unit.gang.as_ref().and_then(|it| it.obstacle.as_ref());
        let reason = match (unit.state(), obstacle) {
            (State::Starting(permit), _) if is_reserved && permit.is_unpromised => {
                about(Some(id), UNPROMISED)
            }
            _ if is_reserved => about(Some(id), "is being placed"),
            (_, Some(obstacle)) => obstacle.reason(),
            (State::BackingOff(_), None) => about(
                Some(id),
                "will be planned again after a backoff: kube-scheduler did not accept every member's reserved node in time",
            ),
            (_, None) => about(Some(id), "is waiting to be planned"),
        };
        METRICS.count_rejections(COSCHEDULING, names.len());
        self.history.note_rejection(pod, || reason.clone(), now);
        let offered = Vec::from_iter(self.cluster.nodes().id_of_each(names).flatten());
        unit.offers
            .note_proposal(self.cluster.nodes(), &offered, offered.len() == 1);
        let may_brake = self.setup.brakes && !is_reserved;
        let gang = unit.gang.as_mut();
        match gang.is_some_and(|it| it.note_rejection(pod, &reason, may_brake, generation, now)) {
            true => Err(FilterError::Braked(reason)),
            false => reject(reason),
        }
    }

    /// For a member that the watch has yet to show.
    fn follow_gang(&mut self, id: &GangId, pod: &Arc<Pod>, now: Timestamp) -> Rank {
        let rank = self.queue.insert(&self.cluster, pod, Some(id), now);
        self.queue[rank].is_in_cache = false;
        rank
    }

    /// `None` unless the member has a node, was offered it, and may have it now.
    fn pass_member(
        &mut self,
        rank: Rank,
        id: &GangId,
        pod: &Pod,
        names: &[impl AsRef<str>],
        now: Timestamp,
    ) -> Option<Vec<Verdict>> {
        if !self.keeps_node(rank, &pod.uid, now) && self.is_left_alone(rank) {
            return None;
        }
        if self.queue[rank].permit()?.awaits_first_call() {
            self.end_permit_if_in_the_way(rank, now);
        }
        let signature = self.batch_signature(pod, now);
        let permit = self.queue[rank].permit_mut()?;
        let is_offered = |node: &str| names.iter().any(|it| it.as_ref() == node);
        if is_offered(permit.node_of(&pod.uid)?) {
            permit.note_offer(&pod.uid, now);
        }
        if let Some(signature) = signature {
            let offered: HashSet<_> = names.iter().map(AsRef::as_ref).collect();
            permit.share_offer(&signature, |node| offered.contains(node), now);
        }
        // The plan is checked as it opens, and may change.
        self.try_to_open(rank, now);
        let permit = self.queue[rank].permit_mut()?;
        let node = permit.node_of(&pod.uid)?.clone();
        let verdicts = passing_only(&node, names);
        if verdicts.is_some() {
            permit.note_offer(&pod.uid, now);
        }
        permit.answer(pod, verdicts.is_some(), now).then_some(())?;
        self.history.note_answer(pod, Answer::planned(node, id));
        verdicts
    }

    /// Whether kube-scheduler has accepted a node for every member, so that this one may be bound.
    /// `None` if the node is not, or no longer, the member's.
    pub(super) fn await_permit(
        &mut self,
        id: &GangId,
        uid: &str,
        node: &str,
        now: Timestamp,
    ) -> Option<bool> {
        let rank = self.queue.gang(id)?;
        let is_planned =
            |permit: &&mut Permit| permit.node_of(uid).is_some_and(|it| it.as_str() == node);
        self.keeps_node(rank, uid, now);
        self.queue[rank]
            .permit_mut()
            .filter(is_planned)?
            .note_bind(uid, now);
        self.try_to_open(rank, now);
        Some(self.queue[rank].permit_mut().filter(is_planned)?.is_open())
    }

    /// For a member's bind that has failed, or can be held no longer. It keeps its node.
    pub fn note_failed_bind(&mut self, pod: &Pod, now: Timestamp) {
        if let Some(rank) = self.queue.unit_of(pod)
            && let Some(permit) = self.queue[rank].permit_mut()
        {
            permit.note_failed_bind(&pod.uid, now);
        }
    }
}
