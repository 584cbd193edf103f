//! Evictions of gangs. Once one member has gone the others are of no use, so theirs is finished
//! whatever fails, and whether or not the preemptor still waits.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

use crate::cluster::Cluster;
use crate::model::{Pod, Uid};
use crate::planner::victims::{Evictor, Fate, Victims, is_running};

const FIRST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(16);

#[derive(Default)]
pub struct GangEvictions(Vec<GangEviction>);

struct GangEviction {
    preemptor: Uid,
    members: Vec<Arc<Pod>>,
    /// Set once it has begun: when the deletes are next sent, and the pause after that.
    retry: Option<(Timestamp, Duration)>,
}

impl GangEvictions {
    /// For victims whose deletes may be sent from now on. `has_begun` says that one has gone.
    pub fn add(&mut self, preemptor: &Uid, victims: &[Arc<Pod>], has_begun: bool, now: Timestamp) {
        let mut members = Vec::from_iter(victims.iter().filter(|it| it.gang().is_some()).cloned());
        members.sort_by(|one, other| one.gang().cmp(&other.gang()));
        let gangs = members.chunk_by(|one, other| one.gang() == other.gang());
        self.0.extend(gangs.map(|members| GangEviction {
            preemptor: preemptor.clone(),
            members: members.to_vec(),
            retry: has_begun.then_some((now, FIRST_PAUSE)),
        }));
    }

    /// The members that still run although their deletes have been sent again.
    pub fn unfinished(&self) -> usize {
        let late = self
            .0
            .iter()
            .filter(|it| it.retry.is_some_and(|(_, pause)| pause > FIRST_PAUSE));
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
        self.0.retain_mut(
            |GangEviction {
                 preemptor,
                 members,
                 retry,
             }| {
                let has_gone = |it: &Arc<Pod>| {
                    !is_running(cluster, &it.uid) || victims.is_deleted(&it.uid) == Some(true)
                };
                if retry.is_none() && !members.iter().any(has_gone) {
                    return members.iter().any(|it| victims.is_leaving(it));
                }
                members.retain(|it| is_running(cluster, &it.uid));
                for member in members
                    .iter()
                    .filter(|it| !victims.was_refused(it))
                    .cloned()
                    .collect::<Vec<_>>()
                {
                    victims.record(
                        cluster,
                        preemptor,
                        Evictor::Nodesift,
                        std::slice::from_ref(&member),
                        now,
                    );
                    victims.note_fate(&member.uid, Fate::Deleted, now);
                }
                let (at, pause) = retry.get_or_insert((now + FIRST_PAUSE, FIRST_PAUSE));
                if now >= *at {
                    (*at, *pause) = (now + *pause, LONGEST_PAUSE.min(2 * *pause));
                    due.extend(members.iter().cloned());
                }
                !members.is_empty()
            },
        );
        due
    }
}
