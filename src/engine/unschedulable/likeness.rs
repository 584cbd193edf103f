//! Groups of unschedulable pods that every filter judges alike, so that one verdict serves all.

use std::time::Duration;

use foldhash::HashMap;
use jiff::Timestamp;
use slab::Slab;

use crate::cluster::Generation;
use crate::planner::Likeness;

/// How often a pod is looked at when only time has passed.
const TIMED_REVIEW: Duration = Duration::from_secs(1);

/// The state of the world, as far as it tells whether an earlier review still holds.
#[derive(Clone, Copy)]
pub struct Moment {
    pub generation: Generation,
    pub now: Timestamp,
    /// Whether a verdict can change while the cluster does not.
    pub is_timed: bool,
}

/// A review that found nothing to do.
#[derive(Clone, Copy)]
pub struct Hopeless {
    pub since: Moment,
    /// Whether a pod that arrives or starts could help, and not only one that leaves.
    pub waits_for_pods: bool,
}

impl Hopeless {
    /// Whether nothing has happened since that could help.
    pub fn holds(self, moment: Moment) -> bool {
        let (then, now) = (self.since.generation, moment.generation);
        let is_unchanged = match self.waits_for_pods {
            true => then == now,
            false => !now.has_freed_since(then),
        };
        is_unchanged && (!moment.is_timed || moment.now < self.since.now + TIMED_REVIEW)
    }
}

#[derive(Clone, Copy)]
pub(super) struct GroupId(usize);

pub(super) struct Group {
    likeness: Likeness,
    members: usize,
    pub reviewed_at: Timestamp,
    /// Set if no node suits any member, whatever it was offered.
    pub hopeless: Option<Hopeless>,
}

#[derive(Default)]
pub(super) struct Groups {
    ids: HashMap<Likeness, GroupId>,
    groups: Slab<Group>,
}

impl Groups {
    pub fn join(&mut self, likeness: Likeness) -> GroupId {
        let id = *self.ids.entry(likeness).or_insert_with_key(|likeness| {
            GroupId(self.groups.insert(Group {
                likeness: likeness.clone(),
                members: 0,

                reviewed_at: Timestamp::UNIX_EPOCH,
                hopeless: None,
            }))
        });
        self.get_mut(id).members += 1;
        id
    }

    pub fn leave(&mut self, id: GroupId) {
        self.get_mut(id).members -= 1;
        if self.get(id).members == 0 {
            self.ids.remove(&self.groups.remove(id.0).likeness);
        }
    }

    pub fn get(&self, id: GroupId) -> &Group {
        &self.groups[id.0]
    }

    pub fn get_mut(&mut self, id: GroupId) -> &mut Group {
        &mut self.groups[id.0]
    }
}
