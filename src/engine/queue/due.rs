//! Which units are due for a review. Like pods share theirs.

use super::order::Queue;
use super::reviews::{ClassId, Moment, Review, Reviews};
use super::unit::{Rank, Unit};
use crate::cluster::Cluster;
use crate::planner::Likeness;

impl Queue {
    /// A pod joins a class only once a review needs that, since most are bound sooner.
    pub fn class(&self, rank: Rank) -> Option<ClassId> {
        self[rank].class
    }

    pub fn classify(&mut self, rank: Rank, likeness: Likeness) {
        let class = self.classes.join(likeness);
        if let Some(old) = self[rank].class.replace(class) {
            self.classes.leave(old);
        }
    }

    /// Those that a pod shares with like pods, or else the unit's own.
    pub fn shared_reviews<'a>(&'a self, unit: &'a Unit) -> &'a Reviews {
        unit.class
            .map_or(&unit.reviews, |class| self.classes.reviews(class))
    }

    pub fn shared_reviews_mut(&mut self, rank: Rank) -> &mut Reviews {
        match self[rank].class {
            Some(class) => self.classes.reviews_mut(class),
            None => &mut self[rank].reviews,
        }
    }

    /// The last review that found nothing to do for the unit, if it still holds. Room that is held
    /// for a pod makes it a case of its own.
    pub fn hopeless(&self, cluster: &Cluster, unit: &Unit, moment: Moment) -> Option<Review> {
        let holds = |review: &Review| review.holds(moment);
        let is_typical = |_: &Review| cluster.nomination(&unit.pod.uid).is_none();
        let shared = || self.shared_reviews(unit).hopeless.filter(holds);
        let own = unit.reviews.hopeless.filter(holds);
        own.or_else(|| shared().filter(is_typical))
    }

    pub fn is_unreviewed(&self, unit: &Unit) -> bool {
        let shared = self.shared_reviews(unit);
        shared.no_room.is_none() && shared.hopeless.is_none() && unit.reviews.hopeless.is_none()
    }

    /// Whether something has happened since its last review that could help the unit.
    pub fn needs_review(&self, cluster: &Cluster, unit: &Unit, moment: Moment) -> bool {
        unit.state.is_open_to_review()
            && moment.now >= unit.backoff.review_at()
            && self.hopeless(cluster, unit, moment).is_none()
    }

    /// About `limit` units that need a review: by priority, then each class in turn, then by rank.
    /// The second is the one longest overdue, so that no priority starves.
    pub fn due_for_review(&self, cluster: &Cluster, moment: Moment, limit: usize) -> Vec<Rank> {
        let due = self
            .iter()
            .filter(|(_, unit)| self.needs_review(cluster, unit, moment));
        let turn = |unit: &Unit| {
            let own = unit.reviews.hopeless.map(|it| it.at.now);
            (self.shared_reviews(unit).last_at, own)
        };
        let mut due = Vec::from_iter(due.map(|(rank, unit)| (rank.priority, turn(unit), rank)));
        let overdue = due.iter().min_by_key(|(_, turn, _)| turn).copied();
        if due.len() > limit {
            due.select_nth_unstable(limit);
            due.truncate(limit);
        }
        due.sort_unstable();
        if let Some(overdue) = overdue.filter(|overdue| due[0] != *overdue) {
            due.retain(|other| *other != overdue);
            due.insert(1, overdue);
        }
        due.into_iter().map(|(.., rank)| rank).collect()
    }
}
