//! Getting unschedulable pods another attempt: by a wake-up, a nomination or an eviction.

use std::time::Duration;

use jiff::Timestamp;

use super::plan::{Assessment, Plan, assess};
use super::unschedulable::{Event, Hopeless, Moment, REQUEUE_LIFE, UnschedulablePod};
use super::{Action, Engine};
use crate::framework::Profile;
use crate::model::{FailedAttempt, Sym, Uid};
use crate::planner::attempt;

/// The most important pod and the most overdue get theirs however long that takes.
const MIN_REVIEWS_PER_TICK: usize = 2;
const MAX_REVIEWS_PER_TICK: usize = 64;
const MAX_WRITES_PER_TICK: usize = 10;
/// A pod that the watch does not show as unschedulable by then is woken all the same.
const MARK_SHOWS_WITHIN: Duration = Duration::from_secs(1);

impl Engine {
    pub(super) fn requeue(&mut self, now: Timestamp, has_time: impl Fn() -> bool) -> Vec<Action> {
        let mut actions = Vec::new();
        let due = (self.unschedulable).due_for_review(
            &self.cluster,
            self.moment(now),
            MAX_REVIEWS_PER_TICK,
        );
        for (done, uid) in due.iter().enumerate() {
            if actions.len() == MAX_WRITES_PER_TICK || (done >= MIN_REVIEWS_PER_TICK && !has_time())
            {
                break;
            }
            // The review of a like pod may have settled it meanwhile.
            let waiting = self.unschedulable.get(uid);
            if waiting.is_some_and(|one| {
                self.unschedulable
                    .needs_review(&self.cluster, one, self.moment(now))
            }) {
                actions.extend(self.review(uid, now));
            }
        }
        let hidden = self
            .unschedulable
            .hidden_by_brake()
            .take(MAX_WRITES_PER_TICK - actions.len());
        for uid in hidden.cloned().collect::<Vec<_>>() {
            actions.extend(
                self.cluster
                    .pod(&uid)
                    .cloned()
                    .map(Action::MarkUnschedulable),
            );
            self.tell(&uid, Event::Marked { as_error: false }, now);
        }
        actions
    }

    pub(super) fn moment(&self, now: Timestamp) -> Moment {
        let is_timed = self
            .settings
            .profiles
            .iter()
            .any(Profile::changes_with_time);
        Moment {
            generation: self.cluster.generation(),
            now,
            is_timed,
        }
    }

    /// Finds what would help the pod, and remembers it if nothing would.
    pub(super) fn assess(&mut self, uid: &str, now: Timestamp) -> Plan {
        let Some(waiting) = self.unschedulable.get(uid) else {
            return Plan::Nothing;
        };
        let (pod, profile) = (waiting.pod(), self.settings.profile_for(waiting.pod()));
        let may_evict = self.is_cache_current && self.on_trial().next().is_none();
        let found = attempt(&mut self.cluster, profile, pod, now, |attempt| {
            assess(attempt, waiting, &self.victims, may_evict, &mut self.rng)
        });
        let Assessment {
            plan,
            is_shared,
            waits_for_pods,
        } = found.unwrap_or(Assessment::FAILED);
        if matches!(plan, Plan::Nothing | Plan::Withdraw) {
            self.tell(uid, Event::RoomLost, now);
        }
        // A pod that waits for its room may lose it to any arrival.
        let waits_for_pods = waits_for_pods || matches!(plan, Plan::Wait);
        let is_idle = matches!(plan, Plan::Nothing | Plan::Wait);
        let hopeless = is_idle.then(|| Hopeless {
            since: self.moment(now),
            waits_for_pods,
        });
        (self.unschedulable).note_review(uid, hopeless, is_shared, now);
        plan
    }

    fn review(&mut self, uid: &Uid, now: Timestamp) -> Option<Action> {
        self.tell(uid, Event::Reviewed, now);
        let cleared = self.unschedulable.get(uid)?.state().cleared_node().cloned();
        let plan = self.assess(uid, now);
        let waiting = self.unschedulable.get(uid)?;
        if cleared.is_some() && waiting.state().cleared_node().is_none() {
            return Some(Action::WithdrawNomination(waiting.pod().clone()));
        }
        if !self.may_write(waiting, &plan, now) {
            return None;
        }
        let pod = waiting.pod().clone();
        let (event, action) = match plan {
            Plan::Nothing | Plan::Wait => return None,
            Plan::Evict(candidate) => return Some(self.start_eviction(pod, candidate, now)),
            Plan::Withdraw => (Event::NominationWithdrawn, Action::WithdrawNomination(pod)),
            Plan::Wake(node) => (Event::Woken(node), Action::Wake(pod)),
            Plan::Nominate(node) => (Event::Nominated(node.clone()), Action::Nominate(pod, node)),
        };
        self.tell(uid, event, now);
        Some(action)
    }

    /// kube-scheduler's own update of the pod would undo a write that came before it.
    fn may_write(&self, waiting: &UnschedulablePod, plan: &Plan, now: Timestamp) -> bool {
        let Some(known) = self.cluster.pod(&waiting.pod().uid) else {
            return false;
        };
        let status = &known.status;
        let is_marked = status.last_attempt == Some(FailedAttempt::Unschedulable);
        let is_ready = match plan {
            Plan::Wake(_) => {
                is_marked
                    || (status.last_attempt.is_none()
                        && waiting.is_quiet_for(MARK_SHOWS_WITHIN, now))
            }
            Plan::Evict(_) => {
                is_marked
                    && (status.nominated_node.is_none() || waiting.is_quiet_for(REQUEUE_LIFE, now))
            }
            _ => is_marked,
        };
        is_ready && !status.terminating
    }

    /// The API server did not take a nomination.
    pub fn nomination_failed(&mut self, uid: &str, node: &Sym, now: Timestamp) {
        self.tell(uid, Event::NominationFailed(node.clone()), now);
    }

    pub(super) fn tell(&mut self, uid: &str, event: Event, now: Timestamp) {
        self.unschedulable
            .handle(&mut self.cluster, uid, event, now);
    }
}
