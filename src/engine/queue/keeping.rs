//! Whether the room that is kept for a gang is still freeing up.

use std::sync::Arc;
use std::time::Duration;

use foldhash::HashSet;
use jiff::Timestamp;

use crate::cluster::Cluster;
use crate::model::{GangId, Pod, Uid};

const LEAST_PATIENCE: Duration = Duration::from_secs(10);
/// By then the patience is longer than any job.
const MAX_DOUBLINGS: u32 = 20;

/// If no pod in the room ends for a while, the room is given back, and none is kept behind those
/// pods again. When one of them does end, the wait was too short, so the next is twice as long.
#[derive(Default)]
pub struct Keeping {
    /// The pods in the kept room.
    awaited: Vec<Uid>,
    since: Timestamp,
    /// When the last of them ended.
    freed_at: Timestamp,
    pub lasting: HashSet<Uid>,
    doublings: u32,
    /// The gang that was keeping room instead of this one, at the last review.
    pub behind: Option<GangId>,
}

impl Keeping {
    pub fn stalls_at(&self, keep_room_after: Duration) -> Option<Timestamp> {
        let patience = keep_room_after
            .max(LEAST_PATIENCE)
            .saturating_mul(1 << self.doublings);
        (self.freed_at.checked_add(patience).ok()).filter(|_| !self.awaited.is_empty())
    }

    /// To be called before each plan.
    pub fn observe(&mut self, cluster: &Cluster, keep_room_after: Duration, now: Timestamp) {
        let has_ended = |uid: &Uid| cluster.placed(uid).is_none();
        if self.lasting.iter().any(has_ended) {
            self.lasting.clear();
            self.doublings = MAX_DOUBLINGS.min(self.doublings + 1);
        }
        if self.awaited.iter().any(has_ended) {
            self.freed_at = now;
        } else if self.stalls_at(keep_room_after).is_some_and(|at| now >= at) {
            self.lasting.extend(self.awaited.drain(..));
        }
    }

    /// `pods` is empty if no room is kept.
    pub fn wait_for(&mut self, cluster: &Cluster, pods: &[Arc<Pod>], now: Timestamp) {
        if self.awaited.is_empty() {
            (self.since, self.freed_at) = (now, now);
        }
        // Short work that comes and goes in the room does not show that it is freeing up.
        let is_guest = |pod: &Pod| {
            pod.placed_at().is_some_and(|at| at > self.since)
                && cluster.deadline_of(pod, now).is_some()
        };
        self.awaited = Vec::from_iter(
            pods.iter()
                .filter(|it| !is_guest(it))
                .map(|it| it.uid.clone()),
        );
    }
}
