//! Filter and bind, for the member of a gang.

use std::borrow::Cow;
use std::sync::Arc;

use foldhash::HashSet;
use jiff::Timestamp;

use crate::engine::bind::BindRefusal;
use crate::engine::filter::passing_only;
use crate::engine::history::Answer;
use crate::engine::{BatchStep, Engine, Feed, FilterError, Verdict};
use crate::metrics::METRICS;
use crate::model::{GangId, Pod, Sym};
use crate::planner::gang::about;
use crate::plugins::COSCHEDULING;

impl Engine {
    pub(in crate::engine) fn filter_member(
        &mut self,
        id: &GangId,
        pod: &Arc<Pod>,
        names: &[impl AsRef<str>],
        now: Timestamp,
    ) -> Result<Vec<Verdict>, FilterError> {
        if self.feed == Feed::None {
            let reason = about(
                Some(id),
                "cannot be planned without a cluster; start nodesift with --kubeconfig or --snapshot",
            );
            return Ok(vec![Verdict::Rejected(reason.into()); names.len()]);
        }
        // No watch will tell of it.
        if self.feed == Feed::Snapshot && self.cluster.pod(&pod.uid).is_none() {
            self.apply(pod.clone().into(), now);
        }
        self.follow_gang(id, pod);
        if !self.is_reserved(&pod.uid) {
            self.admit(Some(id), now);
        }
        let signature = self.batch_signature(pod, now);
        let Some(admission) = self.admissions.gangs.get_mut(id) else {
            return Ok(vec![Verdict::LeftOut; names.len()]);
        };
        let seat =
            (admission.seating.as_mut()).and_then(|it| Some((it.seat(&pod.uid)?.node.clone(), it)));
        let reason = match (seat, &admission.obstacle) {
            (Some((node, seating)), _) => {
                let verdicts = passing_only(&node, names);
                if let Some(signature) = signature {
                    let offered: HashSet<_> = names.iter().map(AsRef::as_ref).collect();
                    seating.vouch(&signature, |node| offered.contains(node), now);
                }
                let has_its_node = verdicts.is_some();
                let passes = seating.note_offer(pod, has_its_node, now);
                seating.try_to_open(&mut self.admissions.barrier_changes);
                if let Some(verdicts) = verdicts.filter(|_| passes) {
                    self.history.note_answer(pod, Answer::planned(node, id));
                    return Ok(verdicts);
                }
                if !has_its_node {
                    admission.offered = self.cluster.nodes().id_of_each(names).flatten().collect();
                }
                about(Some(id), "is being placed")
            }
            (None, None) if now < admission.backs_off_until => about(
                Some(id),
                "will be planned again after a backoff: kube-scheduler did not accept every member's reserved node in time",
            ),
            (None, Some(obstacle)) => obstacle.reason(),
            (None, None) => about(Some(id), "is waiting to be planned"),
        };
        METRICS.count_rejections(COSCHEDULING, names.len());
        self.history.note_rejection(pod, || reason.clone(), now);
        // An ignorable extender's error would let the pod through.
        let may_brake = self.feed == Feed::Live
            && !self.settings.role.is_ignorable()
            && self.reservations.get(&pod.uid).is_none();
        let rejected = admission.rejected.entry(pod.uid.clone()).or_default();
        rejected.reason = Sym::new(&reason);
        if may_brake && rejected.brake.note_rejection(pod) {
            return Err(FilterError::Braked(reason));
        }
        Ok(vec![Verdict::Rejected(Cow::Owned(reason)); names.len()])
    }

    pub(in crate::engine) fn has_vouched_members(&self, id: &GangId) -> bool {
        let seating = self
            .admissions
            .gangs
            .get(id)
            .and_then(|it| it.seating.as_ref());
        seating.is_some_and(|it| it.has_vouched_members())
    }

    /// kube-scheduler is about to write the outcome of its attempt on `in_hand`, so that one stays.
    pub(in crate::engine) fn take_vouched_member(
        &mut self,
        id: &GangId,
        in_hand: &str,
        now: Timestamp,
    ) -> BatchStep {
        let seating = self
            .admissions
            .gangs
            .get_mut(id)
            .and_then(|it| it.seating.as_mut());
        let Some(seat) = seating.and_then(|it| it.take_vouched(in_hand, now)) else {
            return BatchStep::Done;
        };
        (self.history).note_answer(&seat.pod, Answer::planned(seat.node.clone(), id).in_batch());
        BatchStep::Bind(seat.pod.clone(), seat.node.clone())
    }

    /// Says whether kube-scheduler has accepted a node for every member, so that this one may be bound.
    pub(in crate::engine) fn reach_barrier(
        &mut self,
        id: &GangId,
        pod: &Pod,
        node: &str,
        now: Timestamp,
    ) -> Result<bool, BindRefusal> {
        let seating = self
            .admissions
            .gangs
            .get_mut(id)
            .and_then(|it| it.seating.as_mut());
        let seating = seating.filter(|it| {
            it.seat(&pod.uid)
                .is_some_and(|seat| seat.node.as_str() == node)
        });
        let seating = seating.ok_or(BindRefusal::NotPlanned)?;
        seating.note_bind(&pod.uid, now);
        seating.try_to_open(&mut self.admissions.barrier_changes);
        Ok(seating.is_open())
    }

    /// For a bind that can be held no longer. The member keeps its seat.
    pub fn leave_barrier(&mut self, pod: &Pod, now: Timestamp) {
        let seating = pod
            .gang()
            .and_then(|id| self.admissions.gangs.get_mut(id)?.seating.as_mut());
        seating
            .into_iter()
            .for_each(|it| it.note_failed_bind(&pod.uid, now));
    }
}
