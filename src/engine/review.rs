//! Which waiting unit is looked at next, and remembering what came of it.

use std::sync::Arc;

use jiff::Timestamp;

use super::action::Action;
use super::assess::{Assessment, Finding};
use super::queue::{ATTEMPT_ENDS_WITHIN, Event, Rank, Review};
use super::state::Engine;
use crate::model::Pod;

/// The most important unit and the most overdue get theirs however long that takes.
const MIN_REVIEWS_PER_TICK: usize = 2;
const MAX_REVIEWS_PER_TICK: usize = 64;
const MAX_REVIEW_WRITES: usize = 10;
/// About 20 ms, in which a few hundred gangs are found not to fit.
const GANG_WORK_PER_TICK: usize = 500_000;

impl Engine {
    pub(super) fn review_due_units(&mut self, now: Timestamp, has_time: impl Fn() -> bool) {
        let due = self
            .queue
            .due_for_review(&self.cluster, self.moment(now), MAX_REVIEWS_PER_TICK);
        let written = self.outbox.len();
        for (done, pod) in self.pods_of(due).into_iter().enumerate() {
            if self.outbox.len() >= written + MAX_REVIEW_WRITES
                || (done >= MIN_REVIEWS_PER_TICK && !has_time())
            {
                break;
            }
            let Some(rank) = self.current_rank(&pod) else {
                continue;
            };
            // The review of a like pod may have settled it meanwhile.
            if self
                .queue
                .needs_review(&self.cluster, &self.queue[rank], self.moment(now))
            {
                self.review(rank, now);
            }
        }
    }

    fn pods_of(&self, units: Vec<Rank>) -> Vec<Arc<Pod>> {
        Vec::from_iter(units.into_iter().map(|it| self.queue[it].pod.clone()))
    }

    /// The last unit may have been given room, which changes the order of the teams.
    fn current_rank(&mut self, pod: &Pod) -> Option<Rank> {
        self.queue.order_by_share(&mut self.cluster);
        self.queue.unit_of(pod)
    }

    fn review(&mut self, rank: Rank, now: Timestamp) {
        // It is put in line again if it still has to be.
        (self.queue[rank].gang.iter_mut()).for_each(|it| it.keeping.behind = None);
        let (work, was_cleared) = (self.work, self.queue[rank].state().cleared().is_some());
        let Assessment {
            finding,
            is_shared,
            waits_for_pods,
        } = self.assess(rank, now);
        let rest = self.rest_after(work).max(ATTEMPT_ENDS_WITHIN);
        let unit = &mut self.queue[rank];
        unit.backoff.pause(rest, now);
        let is_single = unit.gang.is_none();
        let has_lost_node = was_cleared && is_single && unit.state().cleared().is_none();
        let finding = match finding {
            _ if has_lost_node => {
                self.outbox
                    .push(Action::WithdrawNomination(unit.pod.clone()));
                Finding::Nothing
            }
            Finding::Evict(plan) => self.weigh_eviction(rank, plan, now),
            Finding::Fits(plan) if is_single && self.must_give_way(rank, &plan, now) => {
                Finding::GiveWay
            }
            finding => finding,
        };
        // A unit that waits for its room may lose it to any arrival.
        let waits_for_pods = waits_for_pods || !matches!(finding, Finding::Nothing);
        let is_idle = self.carry_out(rank, finding, now);
        self.note_review(rank, is_idle.then_some(waits_for_pods), is_shared, now);
    }

    /// A unit that nothing can help gives back any room that it holds.
    fn assess(&mut self, rank: Rank, now: Timestamp) -> Assessment {
        let pod = self.queue[rank].pod.clone();
        if self.waits_for_predecessor(&pod, now) {
            return Finding::Later.into();
        }
        // A replacement's own place is not in its way.
        self.hand_over(&pod);
        let look = |engine: &mut Self| match engine.queue[rank].gang {
            Some(_) => engine.assess_gang(rank, now),
            None => engine.assess_pod(rank, now),
        };
        let mut found = look(self);
        if let Some(finding) = self.wait_for_moves(rank, &found.finding, now) {
            return finding.into();
        }
        if !matches!(found.finding, Finding::Fits(_) | Finding::Later) {
            let helps = |it: &Assessment| match (&it.finding, &found.finding) {
                (Finding::Evict(new), Finding::Evict(old)) => new.victims != old.victims,
                (finding, _) => matches!(finding, Finding::Fits(_) | Finding::Evict(_)),
            };
            let freed = self.without_held_places(&pod, now, |it| Some(look(it)).filter(helps));
            found = freed.unwrap_or(found);
        }
        if matches!(found.finding, Finding::Nothing | Finding::Withdraw) {
            self.tell(rank, Event::RoomLost, now);
        }
        found
    }

    /// `idle` is set if there was nothing to do, and says whether a pod that arrives could change that.
    fn note_review(&mut self, rank: Rank, idle: Option<bool>, is_shared: bool, now: Timestamp) {
        let hopeless = idle.map(|waits_for_pods| Review {
            at: self.moment(now),
            waits_for_pods,
        });
        let shared = self.queue.shared_reviews_mut(rank);
        shared.last_at = now;
        if is_shared {
            (shared.hopeless, shared.no_room) = (hopeless, hopeless);
        }
        self.queue[rank].reviews.hopeless = hopeless.filter(|_| !is_shared);
    }

    /// Whether no wake-up, nomination or eviction would help the pod, or is on its way.
    pub(super) fn is_hopeless(&mut self, rank: Rank, now: Timestamp) -> bool {
        let (unit, moment) = (&self.queue[rank], self.moment(now));
        if self.queue.hopeless(&self.cluster, unit, moment).is_some() {
            return true;
        }
        let found = self.assess(rank, now);
        let is_idle = matches!(found.finding, Finding::Nothing);
        let idle = is_idle.then_some(found.waits_for_pods);
        self.note_review(rank, idle, found.is_shared, now);
        is_idle || matches!(found.finding, Finding::Withdraw)
    }

    fn needs_look(&self, rank: Rank, now: Timestamp) -> bool {
        let (unit, moment) = (&self.queue[rank], self.moment(now));
        unit.state().is_open_to_review()
            && unit.gang.as_ref().is_some_and(|it| now >= it.rests_until)
            && ![unit.reviews.no_room, unit.reviews.hopeless]
                .into_iter()
                .flatten()
                .any(|it| it.holds(moment))
    }

    /// Starts the gang if it fits as the cluster stands, and has not been found not to.
    pub(super) fn try_gang(&mut self, rank: Rank, wants_reason: bool, now: Timestamp) {
        if (wants_reason || self.needs_look(rank, now))
            && let Some(Ok(gang)) = self.count_gang(rank, now)
            && let finding @ Finding::Fits(_) =
                self.find_room(rank, &gang, wants_reason, now).finding
        {
            self.carry_out(rank, finding, now);
        }
    }

    /// A full review of a gang that does not fit is costly, so all get a quick look first. Those that
    /// have waited longest for one go first, so a new gang does not wait behind a backlog.
    pub(super) fn try_gangs(&mut self, now: Timestamp) {
        let (mut due, limit) = (self.queue.gangs(), self.work + GANG_WORK_PER_TICK);
        due.retain(|rank| self.needs_look(*rank, now));
        due.sort_by_key(|rank| (self.queue[*rank].reviews.no_room.map(|it| it.at.now), *rank));
        for pod in self.pods_of(due) {
            if self.work < limit
                && let Some(rank) = self.current_rank(&pod)
            {
                self.try_gang(rank, false, now);
            }
        }
    }
}
