//! Evictions of gangs. Once one member has gone the others are of no use, so theirs is finished
//! whatever fails, and whether or not the preemptor still waits.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

use crate::cluster::Cluster;
use crate::model::{GangId, Pod, Uid};
use crate::planner::gang::Gang;
use crate::planner::victims::{Evictor, Fate, Victims, is_running};

const FIRST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(16);

#[derive(Default)]
pub struct GangEvictions(Vec<GangEviction>);

struct GangEviction {
    gang: GangId,
    /// `None` if an earlier process marked the members. Nothing tells whether it went on to delete
    /// any, so they go only if too few are left to run.
    preemptor: Option<Uid>,
    members: Vec<Arc<Pod>>,
    /// Set once it has begun: when the deletes are next sent, and the pause after that.
    retry: Option<(Timestamp, Duration)>,
}

impl GangEvictions {
    /// For victims whose deletes may be sent from now on.
    pub fn add(&mut self, cluster: &Cluster, preemptor: Option<&Uid>, victims: &[Arc<Pod>]) {
        for gang in BTreeSet::from_iter(victims.iter().filter_map(|it| it.gang())) {
            // Those that are not named are victims of another preemptor, which may yet spare them.
            let is_bound = |it: &&Arc<Pod>| {
                let known = cluster.pod(&it.uid);
                is_running(cluster, &it.uid) && known.is_some_and(|it| it.node_name.is_some())
            };
            let mut members =
                Vec::from_iter(cluster.gangs().placed.of(gang).filter(is_bound).cloned());
            // nodesift marks all members before it deletes any. So an earlier process began this
            // eviction only if every member is marked, and at least one victim by nodesift.
            let is_own = |it: &Arc<Pod>| it.gang() == Some(gang) && it.status.is_marked_by_nodesift;
            let was_own_eviction =
                || members.iter().all(|it| it.status.preempted) && victims.iter().any(is_own);
            if preemptor.is_none() && !was_own_eviction() {
                continue;
            }
            members.sort_by(|one, other| one.uid.cmp(&other.uid));
            self.0.push(GangEviction {
                gang: gang.clone(),
                preemptor: preemptor.cloned(),
                members,
                retry: None,
            });
        }
    }

    /// The members that still run although their deletes have been sent again.
    pub fn unfinished(&self) -> usize {
        let late = (self.0.iter()).filter(|it| it.retry.is_some_and(|(_, it)| it > FIRST_PAUSE));
        late.map(|it| it.members.len()).sum()
    }

    /// Returns the members that are due to be deleted again.
    pub fn tick(
        &mut self,
        cluster: &Cluster,
        victims: &mut Victims,
        now: Timestamp,
    ) -> Vec<Arc<Pod>> {
        let mut due = Vec::new();
        self.0.retain_mut(|eviction| {
            if eviction.retry.is_none() && !eviction.has_begun(cluster, victims) {
                return eviction.members.iter().any(|it| victims.is_leaving(it));
            }
            eviction.members.retain(|it| is_running(cluster, &it.uid));
            for member in &eviction.members {
                if !victims.was_refused(member) {
                    let preemptor = eviction.preemptor.as_ref().unwrap_or(&member.uid);
                    let only = std::slice::from_ref(member);
                    victims.record(cluster, preemptor, Evictor::Nodesift, only, now);
                    victims.note_fate(&member.uid, Fate::Deleted, now);
                }
            }
            let (at, pause) = eviction
                .retry
                .get_or_insert((now + FIRST_PAUSE, FIRST_PAUSE));
            if now >= *at {
                (*at, *pause) = (now + *pause, LONGEST_PAUSE.min(2 * *pause));
                due.extend(eviction.members.iter().cloned());
            }
            !eviction.members.is_empty()
        });
        due
    }
}

impl GangEviction {
    fn has_begun(&self, cluster: &Cluster, victims: &Victims) -> bool {
        match self.preemptor {
            Some(_) => (self.members.iter())
                .any(|it| !is_running(cluster, &it.uid) || victims.is_deleted(&it.uid)),
            None => Gang::is_short(cluster, &self.gang),
        }
    }
}
