//! Getting room for a gang that does not fit: by eviction, or by keeping it as it frees up.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

use crate::engine::{Action, Confirmation, Engine, Eviction, Evictor};
use crate::model::{GangId, Pod, Uid};
use crate::planner::Assignment;
use crate::planner::Plan;
use crate::planner::attempt;
use crate::planner::gang::{Gang, Way};
use crate::planner::victims::VictimSearch;

/// After an eviction that was called off.
const EVICTION_PAUSE: Duration = Duration::from_secs(2);

/// The cluster holds a nomination for exactly these members.
#[derive(Default)]
pub(super) struct Room {
    members: Vec<Uid>,
    /// Whether victims are leaving it, as against pods that end in their own time.
    is_cleared: bool,
    is_evicting: bool,
    evicts_from: Timestamp,
    has_evicted: bool,
    /// kube-scheduler did not take nodes that were cleared, so it knows a reason that nodesift does not.
    has_wasted_eviction: bool,
}

impl Room {
    pub fn is_held(&self) -> bool {
        !self.members.is_empty()
    }

    pub fn is_evicting(&self) -> bool {
        self.is_evicting
    }

    /// The nominations that an older gang may pass over.
    pub fn kept(&self) -> &[Uid] {
        if self.is_cleared { &[] } else { &self.members }
    }

    pub fn note_failed_plan(&mut self) {
        self.has_wasted_eviction |= self.has_evicted;
    }
}

impl Engine {
    pub(super) fn make_room(&mut self, gang: &Gang, work: &mut usize, now: Timestamp) {
        let Some(admission) = self.admissions.gangs.get(&gang.id) else {
            return;
        };
        let room = &admission.room;
        let may_evict = self.is_cache_current
            && self.on_trial().next().is_none()
            && !room.has_wasted_eviction
            && now >= room.evicts_from;
        let has_waited = gang
            .waits_since()
            .is_some_and(|since| now >= since + admission.rules.keep_room_after);
        let is_starving = has_waited && gang.missing > 0;
        let nodes = self.open_nodes(&gang.id);
        let (way, found) =
            self.with_planner(gang, nodes, work, now, |planner, cluster, victims| {
                let cleared = planner
                    .may_evict(cluster)
                    .then(|| planner.clear(cluster, victims, Way::Eviction));
                match cleared
                    .flatten()
                    .filter(|it| may_evict || it.victims.is_empty())
                {
                    None if is_starving => {
                        (Way::Waiting, planner.clear(cluster, victims, Way::Waiting))
                    }
                    cleared => (Way::Eviction, cleared),
                }
            });
        let Some(Plan {
            victims,
            assignments: seats,
            ..
        }) = found
        else {
            return self.hold_room(&gang.id, Vec::new());
        };
        let is_evicting = way == Way::Eviction && !victims.is_empty();
        if let Some(seat) = seats.first().filter(|_| is_evicting) {
            self.start_gang_eviction(seat, victims, now);
        }
        self.hold_room(&gang.id, seats);
        if let Some(admission) = self.admissions.gangs.get_mut(&gang.id) {
            (admission.room.is_cleared, admission.room.is_evicting) =
                (way == Way::Eviction, is_evicting);
        }
    }

    /// Against pods of the same or lower priority.
    pub(super) fn hold_room(&mut self, id: &GangId, seats: Vec<Assignment>) {
        let Some(admission) = self.admissions.gangs.get_mut(id) else {
            return;
        };
        let mut members: Vec<_> = seats.iter().map(|seat| seat.pod.uid.clone()).collect();
        members.sort();
        let before = std::mem::replace(&mut admission.room.members, members);
        for uid in before
            .iter()
            .filter(|uid| admission.room.members.binary_search(uid).is_err())
        {
            self.cluster.withdraw_nomination(uid);
        }
        for seat in seats {
            self.cluster.nominate(seat.pod, seat.node);
        }
    }

    fn start_gang_eviction(&mut self, first: &Assignment, all: Vec<Arc<Pod>>, now: Timestamp) {
        let victims: Vec<_> = all
            .iter()
            .filter(|it| !self.victims.is_leaving(it))
            .cloned()
            .collect();
        (self.victims).record(&self.cluster, &first.pod.uid, Evictor::Nodesift, &all, now);
        let uids = victims.iter().map(|it| it.uid.clone());
        self.history
            .note_victims(&first.pod, Evictor::Nodesift, uids);
        self.admissions.outbox.push(Action::Evict(Eviction {
            preemptor: first.pod.clone(),
            node: first.node.clone(),
            victims,
            is_for_gang: true,
        }));
    }

    /// Whether the gang, as it is now, still needs these victims, and fits once they have gone.
    pub(in crate::engine) fn confirm_gang_eviction(
        &mut self,
        eviction: &Eviction,
        now: Timestamp,
    ) -> Confirmation {
        let is_evicting = |id: &&GangId| {
            self.admissions
                .gangs
                .get(*id)
                .is_some_and(|it| it.room.is_evicting)
        };
        let waiting = (eviction.preemptor.gang().filter(is_evicting))
            .map(|id| Gang::unplaced(&self.cluster, id));
        let Some(Ok(gang)) = waiting.map(|waiting| Gang::count(&self.cluster, waiting, now)) else {
            return Confirmation::Outdated;
        };
        let (pod, chosen) = (&eviction.preemptor, &self.victims);
        let may_go = attempt(
            &mut self.cluster,
            self.settings.profile_for(pod),
            pod,
            now,
            |attempt| {
                let filters = attempt.filters().ok()?;
                let (search, cluster) = (
                    VictimSearch::new(attempt, &filters, chosen),
                    attempt.cycle().cluster,
                );
                let may_go = |it: &Arc<Pod>| {
                    cluster
                        .placed(&it.uid)
                        .is_some_and(|(it, _)| search.may_still_evict(it))
                };
                Some(eviction.victims.iter().all(may_go))
            },
        );
        let nodes = self.open_nodes(&gang.id);
        let is_needed = self.with_planner(&gang, nodes, &mut 0, now, |planner, cluster, chosen| {
            let leaving = chosen.preempted(cluster);
            let others = leaving
                .iter()
                .filter(|pod| eviction.victims.iter().all(|it| it.uid != pod.uid));
            (eviction.victims.is_empty() || planner.fits_without(cluster, others).is_none())
                && planner.fits_without(cluster, leaving.iter()).is_some()
        });
        match may_go {
            Some(true) if is_needed => Confirmation::Confirmed,
            _ => Confirmation::Outdated,
        }
    }

    pub(in crate::engine) fn finish_gang_eviction(
        &mut self,
        preemptor: &Pod,
        has_failed: bool,
        now: Timestamp,
    ) {
        self.cluster.note_outside_change();
        if let Some(admission) = preemptor
            .gang()
            .and_then(|id| self.admissions.gangs.get_mut(id))
        {
            admission.room.is_evicting = false;
            admission.room.has_evicted |= !has_failed;
            admission.room.evicts_from = if has_failed {
                now + EVICTION_PAUSE
            } else {
                now
            };
        }
    }
}
