//! The pending pods of other schedulers, which may be given a node at any moment.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashMap;
use jiff::Timestamp;

use crate::cluster::{Generation, NodeId};
use crate::model::{Pod, PodSpec, Uid};

#[derive(Default)]
pub struct ForeignPods {
    pub by_spec: HashMap<Arc<PodSpec>, Replicas>,
    /// When another scheduler was last seen to bind a pod.
    pub bound_at: Timestamp,
}

/// Pending pods with one spec. There is at least one.
#[derive(Default)]
pub struct Replicas {
    pub pods: BTreeMap<Uid, Arc<Pod>>,
    /// The nodes on which one fitted, and when that was worked out.
    pub room: Vec<NodeId>,
    pub room_found_at: Option<(Timestamp, Generation)>,
    /// Their scheduler has left them waiting though they fit: it is down, or has reasons of its own.
    pub are_left_waiting: bool,
}

impl ForeignPods {
    /// For a pod that is pending. `is_tried_again` if its scheduler has just written a new outcome.
    pub fn insert(&mut self, pod: &Arc<Pod>, is_tried_again: bool) {
        let replicas = self.by_spec.entry(pod.spec.clone()).or_default();
        replicas.pods.insert(pod.uid.clone(), pod.clone());
        replicas.are_left_waiting &= !is_tried_again;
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
        self.bound_at = now;
        if let Some(replicas) = self.by_spec.get_mut(&pod.spec) {
            replicas.are_left_waiting = false;
        }
    }
}
