//! What earlier reviews found, so that a unit is looked at again only after a change that could help it.

use std::time::Duration;

use foldhash::HashMap;
use jiff::Timestamp;
use slab::Slab;

use crate::cluster::Generation;
use crate::planner::Likeness;

/// How often a unit is looked at when only time has passed.
const TIMED_REVIEW: Duration = Duration::from_secs(1);

/// The state of the world, as far as it tells whether an earlier review still holds.
#[derive(Clone, Copy)]
pub struct Moment {
    pub generation: Generation,
    pub now: Timestamp,
    /// Whether a verdict can change while the cluster does not.
    pub is_timed: bool,
}

/// A review that had no success.
#[derive(Clone, Copy)]
pub struct Review {
    pub at: Moment,
    /// Whether a pod that arrives or starts could help, and not only one that leaves.
    pub waits_for_pods: bool,
}

impl Review {
    /// Whether nothing has happened since that could help.
    pub fn holds(self, moment: Moment) -> bool {
        let (then, now) = (self.at.generation, moment.generation);
        let is_unchanged = match self.waits_for_pods {
            true => then == now,
            false => !now.has_freed_since(then),
        };
        is_unchanged && (!self.at.is_timed || moment.now < self.at.now + TIMED_REVIEW)
    }
}

#[derive(Clone, Copy, Default)]
pub struct Reviews {
    pub last_at: Timestamp,
    /// The last that found no room as the cluster stood.
    pub no_room: Option<Review>,
    /// The last that found nothing to do at all.
    pub hopeless: Option<Review>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ClassId(usize);

/// Pods that every filter judges alike, so that one review serves all.
#[derive(Default)]
pub(super) struct Classes {
    ids: HashMap<Likeness, ClassId>,
    /// Each with the number of its pods.
    classes: Slab<(Likeness, usize, Reviews)>,
}

impl Classes {
    pub fn join(&mut self, likeness: Likeness) -> ClassId {
        let new = |it: &Likeness| ClassId(self.classes.insert((it.clone(), 0, Reviews::default())));
        let id = *self.ids.entry(likeness).or_insert_with_key(new);
        self.classes[id.0].1 += 1;
        id
    }

    pub fn leave(&mut self, id: ClassId) {
        self.classes[id.0].1 -= 1;
        if self.classes[id.0].1 == 0 {
            self.ids.remove(&self.classes.remove(id.0).0);
        }
    }

    pub fn reviews(&self, id: ClassId) -> &Reviews {
        &self.classes[id.0].2
    }

    pub fn reviews_mut(&mut self, id: ClassId) -> &mut Reviews {
        &mut self.classes[id.0].2
    }
}
