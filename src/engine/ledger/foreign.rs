//! The pending pods of other schedulers, which may be given a node at any moment.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use jiff::Timestamp;

use crate::cluster::{Generation, NodeId};
use crate::model::{Pod, PodSpec, Uid};

/// Some schedulers write a new outcome every second for a pod that they never place.
const IGNORED_FOR: Duration = Duration::from_mins(1);

#[derive(Default)]
pub struct ForeignPods {
    pub by_spec: HashMap<Arc<PodSpec>, Replicas>,
}

/// Pending pods with one spec. There is at least one.
#[derive(Default)]
pub struct Replicas {
    pub pods: BTreeMap<Uid, Arc<Pod>>,
    /// The nodes on which one fitted, and when that was worked out.
    pub room: Vec<NodeId>,
    pub room_found_at: Option<(Timestamp, Generation)>,
    /// When one of them was last bound.
    bound_at: Timestamp,
    /// When their scheduler left them waiting though they fit: it is down, or has reasons of its own.
    left_waiting_at: Option<Timestamp>,
}

impl Replicas {
    /// Whether one may be bound as soon as it fits.
    pub fn is_expected(&self) -> bool {
        self.left_waiting_at.is_none()
    }
}

impl ForeignPods {
    /// For a pod that is pending. `is_tried_again` if its scheduler has just written a new outcome.
    pub fn insert(&mut self, pod: &Arc<Pod>, is_tried_again: bool, now: Timestamp) {
        let replicas = self.by_spec.entry(pod.spec.clone()).or_default();
        replicas.pods.insert(pod.uid.clone(), pod.clone());
        (replicas.left_waiting_at).take_if(|since| is_tried_again && now >= *since + IGNORED_FOR);
    }

    pub fn remove(&mut self, pod: &Pod) {
        if let Some(replicas) = self.by_spec.get_mut(&pod.spec)
            && replicas.pods.remove(&pod.uid).is_some()
            && replicas.pods.is_empty()
        {
            self.by_spec.remove(&pod.spec);
        }
    }

    pub fn note_bound(&mut self, pod: &Pod, now: Timestamp) {
        if let Some(replicas) = self.by_spec.get_mut(&pod.spec) {
            (replicas.bound_at, replicas.left_waiting_at) = (now, None);
        }
    }

    /// Stops expecting the pods that fit, unless one like them has been bound `since`.
    pub fn note_left_waiting(&mut self, since: Timestamp, now: Timestamp) {
        for replicas in self.by_spec.values_mut() {
            if !replicas.room.is_empty() && replicas.bound_at <= since {
                replicas.left_waiting_at.get_or_insert(now);
            }
        }
    }
}
