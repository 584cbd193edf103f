//! Noting a rejection, and deciding whether to brake the pod.

use std::sync::Arc;

use jiff::Timestamp;

use super::plan::Plan;
use super::unschedulable::{Event, Likeness, UnschedulablePod, is_nominated_retry};
use super::{Engine, Feed};
use crate::cluster::NodeId;
use crate::framework::Cycle;
use crate::model::{FailedAttempt, Pod};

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

    /// Says whether to answer with an error, from which kube-scheduler backs off.
    pub(super) fn note_rejection(
        &mut self,
        pod: &Arc<Pod>,
        offered: &[NodeId],
        now: Timestamp,
    ) -> bool {
        if self.feed != Feed::Live {
            return false;
        }
        self.track(pod, now);
        self.tell(&pod.uid, Event::Rejected { offered }, now);
        let nominated = pod.status.nominated_node.as_ref();
        let nominated = nominated.and_then(|name| self.cluster.nodes().id(name));
        // An error for one member would fail its whole group, and an ignorable extender's would
        // let the pod through.
        let brakes = pod.spec.group.is_none()
            && !self.settings.role.is_ignorable()
            && !is_nominated_retry(offered, nominated)
            && (self.unschedulable.get(&pod.uid)).is_some_and(UnschedulablePod::is_spinning)
            && self.is_hopeless(&pod.uid, now);
        if brakes {
            self.tell(&pod.uid, Event::Braked, now);
        }
        brakes
    }

    /// Whether no wake-up, nomination or eviction would help the pod, or is on its way.
    fn is_hopeless(&mut self, uid: &str, now: Timestamp) -> bool {
        let moment = self.moment(now);
        let shared = self.unschedulable.shared_verdict(&self.cluster, uid);
        shared.is_some_and(|verdict| verdict.holds(moment))
            || matches!(self.assess(uid, now), Plan::Nothing | Plan::Withdraw)
    }
}
