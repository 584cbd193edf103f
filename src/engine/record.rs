//! What the watch adds to the record of decisions.

use jiff::Timestamp;

use super::Engine;
use crate::model::{Pod, SchedulingState};

impl Engine {
    /// For each version of a pod, before the cluster has it.
    pub(super) fn record_news(&mut self, pod: &Pod, now: Timestamp) {
        let old = self.cluster.pod(&pod.uid);
        match (&pod.node_name, old) {
            (Some(node), _) if old.is_none_or(|old| old.node_name.is_none()) => {
                (self.history).note_placement(pod, self.cluster.nodes(), node, now)
            }
            (Some(node), Some(old))
                if pod.status.terminating && !old.status.terminating && pod.status.preempted =>
            {
                self.history.note_eviction(pod, node, now)
            }
            (None, Some(old))
                if pod.status.last_attempt.is_some()
                    && pod.status.last_message != old.status.last_message
                    && self.settings.serves(&pod.spec.scheduler_name) =>
            {
                if let Some(condition) = SchedulingState::of(pod).condition {
                    self.history.note_failure(pod, condition.message, now);
                }
            }
            _ => {}
        }
    }

    /// Before the cluster forgets the pod.
    pub(super) fn record_deletion(&mut self, uid: &str, now: Timestamp) {
        self.history.drop_answer(uid);
        // Without a grace period, the watch never shows it terminating.
        if let Some(pod) = self.cluster.pod(uid)
            && let Some(node) = &pod.node_name
            && pod.status.preempted
            && !pod.status.terminating
        {
            self.history.note_eviction(pod, node, now);
        }
    }
}
