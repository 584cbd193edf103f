//! The nominations that keep room for a gang as it frees up, and who may use that room meanwhile.

use jiff::Timestamp;

use super::Cluster;
use crate::model::{GangId, Pod};

#[derive(Clone, Copy, Default, PartialEq)]
pub struct KeptRoom {
    /// The latest deadline among the pods in it.
    pub free_by: Option<Timestamp>,
    /// Whether it is closed even to a team that holds far less.
    pub is_firm: bool,
}

impl Cluster {
    /// Marks the nominations of the gang's members as kept room. No transaction undoes this.
    pub fn keep_room(&mut self, gang: &GangId, room: KeptRoom) {
        let before = self.kept_room.insert(gang.clone(), room);
        self.generation.count_if(before != Some(room));
    }

    pub fn stop_keeping_room(&mut self, gang: &GangId) {
        self.generation
            .count_if(self.kept_room.remove(gang).is_some());
    }

    /// The gang for which this nominated pod keeps room.
    pub fn keeper_of<'p>(&self, nominated: &'p Pod) -> Option<&'p GangId> {
        (nominated.gang()).filter(|it| self.kept_room.contains_key(it))
    }

    /// Whether the pod will have ended before that room is free, or its team holds far less.
    pub fn may_use_kept_room(&self, pod: &Pod, nominated: &Pod, now: Timestamp) -> bool {
        let room = nominated.gang().and_then(|it| self.kept_room.get(it));
        let KeptRoom { free_by, is_firm } = room.copied().unwrap_or_default();
        (free_by.zip(self.deadline_of(pod, now))).is_some_and(|(free_by, end)| end <= free_by)
            || (!is_firm
                && pod.spec.priority == nominated.spec.priority
                && self.share_of(pod) < self.share_of(nominated).of_keeper())
    }

    /// When the `activeDeadlineSeconds` of the pod or its Job is over. What has not started is taken to start now.
    pub fn deadline_of(&self, pod: &Pod, now: Timestamp) -> Option<Timestamp> {
        let own = (
            pod.status.started.or(pod.placed_at()),
            pod.spec.active_deadline,
        );
        let of_job = self.job_of(pod).map(|it| (it.started, it.active_deadline));
        let end = |(start, span): (Option<Timestamp>, Option<_>)| {
            start
                .unwrap_or(now)
                .checked_add::<jiff::SignedDuration>(span?)
                .ok()
        };
        [own].into_iter().chain(of_job).filter_map(end).min()
    }
}
