//! Noting a rejection, and deciding whether kube-scheduler should back off from the pod.

use std::sync::Arc;

use jiff::Timestamp;

use super::plan::Plan;
use super::unschedulable::{Event, Likeness, is_nominated_retry};
use super::{Engine, Feed};
use crate::cluster::NodeId;
use crate::framework::Cycle;
use crate::model::{FailedAttempt, Pod};

/// Why a rejection is given as an error. The texts reach the pod's condition.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Backoff {
    #[error("no node fits, and the pod is being retried too often")]
    Brake,
    #[error("no node fits, and hundreds of pods are waiting ahead of this one")]
    Backlog,
}

impl Engine {
    /// Starts to follow a pod, or takes its latest version.
    pub(super) fn track(&mut self, pod: &Arc<Pod>, now: Timestamp) {
        let cycle = Cycle {
            cluster: &self.cluster,
            pod,
            now,
        };
        let likeness = Likeness::new(self.settings.profile_for(pod), cycle);
        self.unschedulable.track(pod, likeness, now);
        self.note_status(&pod.uid, now);
    }

    /// For each version of a pending pod that the watch shows.
    pub(super) fn note_pending(&mut self, uid: &str, now: Timestamp) {
        // A watch that stalled may show a pod only after it was given up as deleted.
        let is_marked =
            |pod: &Arc<Pod>| pod.status.last_attempt.is_some() && !pod.status.terminating;
        if let Some(pod) = self.recent.rejected(uid).cloned()
            && self.unschedulable.get(uid).is_none()
            && self.feed == Feed::Live
            && self.cluster.pod(uid).is_some_and(is_marked)
        {
            self.track(&pod, now);
            self.tell(uid, Event::Rejected { offered: &[] }, now);
        }
        self.note_status(uid, now);
    }

    /// Takes note of how the watch shows kube-scheduler's last attempt to have ended.
    fn note_status(&mut self, uid: &str, now: Timestamp) {
        if let Some(attempt) = self
            .cluster
            .pod(uid)
            .and_then(|pod| pod.status.last_attempt)
        {
            self.tell(
                uid,
                Event::Marked {
                    as_error: attempt == FailedAttempt::Error,
                },
                now,
            );
        }
    }

    pub(super) fn note_rejection(
        &mut self,
        pod: &Arc<Pod>,
        offered: &[NodeId],
        now: Timestamp,
    ) -> Option<Backoff> {
        if self.feed != Feed::Live {
            return None;
        }
        self.track(pod, now);
        self.tell(&pod.uid, Event::Rejected { offered }, now);
        let nominated = pod.status.nominated_node.as_ref();
        if is_nominated_retry(
            offered,
            nominated.and_then(|name| self.cluster.nodes().id(name)),
        ) {
            return None;
        }
        let backoff = self.unschedulable.backoff_for(&pod.uid)?;
        if !self.is_hopeless(&pod.uid, now)
            || (backoff == Backoff::Backlog && self.needs_scheduler(pod))
        {
            return None;
        }
        self.tell(&pod.uid, Event::BackedOff(backoff), now);
        Some(backoff)
    }

    /// Whether no wake-up, nomination or eviction would help the pod, or is on its way.
    fn is_hopeless(&mut self, uid: &str, now: Timestamp) -> bool {
        let moment = self.moment(now);
        let shared = self.unschedulable.shared_verdict(&self.cluster, uid);
        shared.is_some_and(|verdict| verdict.holds(moment) || verdict.is_recent(moment))
            || matches!(self.assess(uid, now), Plan::Nothing)
    }

    /// An error skips kube-scheduler's own preemption, which may find what nodesift's cannot.
    /// It still runs for an active sibling, whose place this pod then takes.
    fn needs_scheduler(&self, pod: &Pod) -> bool {
        let shared = self.unschedulable.shared_verdict(&self.cluster, &pod.uid);
        let has_searched =
            self.settings.profile_for(pod).preemption().is_some() && shared.is_some();
        pod.spec.may_preempt
            && self.cluster.has_pods_below(pod)
            && !has_searched
            && !self.unschedulable.has_active_sibling(&pod.uid)
    }
}
