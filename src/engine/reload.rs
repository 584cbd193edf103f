//! Changing the settings, and taking over pods that another process turned away.

use std::sync::Arc;

use jiff::Timestamp;

use super::{Action, Engine, Settings};
use crate::model::{FailedAttempt, Uid};

impl Engine {
    /// Reservations stay. The cluster must already hold every kind that `settings` needs.
    pub fn replace_settings(&mut self, settings: Arc<Settings>, now: Timestamp) {
        self.cluster.set_features(settings.features);
        self.settings = settings;
        self.cluster.note_outside_change();
        // Other plugins may tell other pods apart.
        let waiting = self.unschedulable.iter().map(|one| one.pod().clone());
        for pod in waiting.collect::<Vec<_>>() {
            match self.settings.gang_of(&pod) {
                Some(_) => self.unschedulable.remove(&mut self.cluster, &pod.uid),
                None => self.track(&pod, now),
            }
        }
        self.refollow_gangs(now);
        self.requeue_for_batches(now);
    }

    /// The pods of these profiles that kube-scheduler has set aside.
    pub fn unschedulable_pods(&self) -> Vec<Uid> {
        (self.cluster.pods())
            .filter(|pod| pod.status.last_attempt == Some(FailedAttempt::Unschedulable))
            .filter(|pod| self.settings.serves(&pod.spec.scheduler_name))
            .filter(|pod| self.settings.gang_of(pod).is_none())
            .map(|pod| pod.uid.clone())
            .collect()
    }

    /// Only a pod that has been filtered here is watched over, so an earlier process's must come
    /// again. `None` if it has done so by itself.
    pub fn recall(&self, uid: &Uid) -> Option<Action> {
        let pod = self.cluster.pod(uid)?;
        let is_known = self.unschedulable.get(uid).is_some() || self.cluster.placed(uid).is_some();
        (!is_known && !pod.status.terminating).then(|| Action::Wake(pod.clone()))
    }
}
