//! Binding new pods while kube-scheduler works through a backlog. It retries every pod that an
//! extender has rejected whenever any pod is bound, and new pods queue behind those.

use std::time::Duration;

use foldhash::HashSet;
use jiff::Timestamp;

use super::siblings::Siblings;
use crate::cluster::NodeId;
use crate::engine::queue::{Rank, Review, Unit};
use crate::engine::state::Engine;
use crate::planner::{Attempt, attempt};

/// Until it has waited this long, kube-scheduler may be about to take a pod itself.
const LEFT_TO_SCHEDULER: Duration = Duration::from_millis(250);
/// How many kinds of pod are held against all nodes in one tick.
const MAX_KINDS: usize = 4;

impl Engine {
    /// Takes the first new pod that fits, and its siblings.
    pub(super) fn overtake_backlog(&mut self, now: Timestamp) -> Option<Siblings> {
        if !self.scheduler.is_in_backlog(now) {
            return None;
        }
        let mut seen = HashSet::default();
        for rank in self.new_pods(now) {
            if self.queue.class(rank).is_none() {
                self.classify(rank, now);
            }
            if self.fits_nowhere(&self.queue[rank], now) || !seen.insert(self.queue.class(rank)) {
                continue;
            }
            let siblings = self.line_up_ahead_of_backlog(rank, now);
            if siblings.is_some() || seen.len() >= MAX_KINDS {
                return siblings.filter(|_| self.counts_all_assumed_pods("", now));
            }
        }
        None
    }

    fn new_pods(&self, now: Timestamp) -> Vec<Rank> {
        let is_new = |(_, unit): &(_, &Unit)| {
            unit.is_untried()
                && unit.signature().is_some()
                && unit.is_quiet_for(LEFT_TO_SCHEDULER, now)
        };
        self.queue
            .iter()
            .filter(is_new)
            .map(|(rank, _)| rank)
            .collect()
    }

    /// Offers for other pods stand in for the pod's own, unless they lack the nodes that suit it best.
    fn line_up_ahead_of_backlog(&mut self, rank: Rank, now: Timestamp) -> Option<Siblings> {
        let (pod, at) = (self.queue[rank].pod.clone(), self.moment(now));
        let signature = self.batch_signature(&pod, now)?;
        let offered = self
            .offered
            .of(&pod.spec.scheduler_name, self.cluster.nodes(), now);
        let profile = self.settings.profile_for(&pod);
        let (fits, offer, waits_for_pods) = attempt(&mut self.cluster, profile, &pod, now, |it| {
            let filters = it.filters();
            let fitting = |nodes| Some(filters.screen(nodes).ok()?.feasible);
            let (all, offer) = (fitting(it.nodes().ids().collect())?, fitting(offered)?);
            let is_fair = 2 * offer.len() > all.len() || has_a_best_node(it, &offer, &all);
            Some((
                !all.is_empty(),
                is_fair.then_some(offer),
                filters.waits_for_pods(),
            ))
        })?;
        if !fits {
            self.queue.shared_reviews_mut(rank).no_room = Some(Review { at, waits_for_pods });
        }
        self.line_up(rank, &signature, offer?, now)
    }
}

fn has_a_best_node(attempt: Attempt, offer: &[NodeId], all: &[NodeId]) -> bool {
    let offer = HashSet::from_iter(offer);
    (attempt.profile().score_table(attempt.cycle(), all)).is_ok_and(|table| {
        let scored = all.iter().zip(&table.totals);
        let best_offered = scored
            .filter(|(id, _)| offer.contains(id))
            .map(|(_, total)| total)
            .max();
        best_offered.is_some() && best_offered == table.totals.iter().max()
    })
}
