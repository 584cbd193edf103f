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
    lasting: HashSet<Uid>,
    doublings: u32,
    first_kept_at: Option<Timestamp>,
    /// At first a team that holds far less may use the room. It would hold less for ever if that room were all there is.
    pub is_firm: bool,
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

    pub fn gets_firm_at(&self, keep_room_after: Duration) -> Option<Timestamp> {
        let since = self.first_kept_at.filter(|_| !self.is_firm)?;
        since.checked_add(keep_room_after.max(LEAST_PATIENCE)).ok()
    }

    /// The pods behind which this gang, or another that was as patient, has waited in vain.
    pub fn lasting<'a>(&self, all: impl Iterator<Item = &'a Self>) -> HashSet<Uid> {
        let as_patient = all.filter(|it| it.doublings >= self.doublings);
        as_patient.flat_map(|it| &it.lasting).cloned().collect()
    }

    /// To be called before each plan.
    pub fn observe(&mut self, cluster: &Cluster, keep_room_after: Duration, now: Timestamp) {
        let has_ended = |uid: &Uid| cluster.placed(uid).is_none();
        if self.lasting.iter().any(has_ended) {
            self.lasting.clear();
            self.doublings = MAX_DOUBLINGS.min(self.doublings + 1);
        }
        self.is_firm |= self
            .gets_firm_at(keep_room_after)
            .is_some_and(|at| now >= at);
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
        self.first_kept_at = self.first_kept_at.or((!pods.is_empty()).then_some(now));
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
