//! Getting unschedulable pods another attempt: by a wake-up, a nomination or an eviction.

use std::time::Duration;

use jiff::Timestamp;

use super::placement::attempt;
use super::plan::{Plan, plan};
use super::unschedulable::{Event, REQUEUE_LIFE, UnschedulablePod};
use super::{Action, Engine};
use crate::framework::Profile;
use crate::model::{FailedAttempt, Sym, Uid};

const MAX_REVIEWS_PER_TICK: usize = 64;
const MAX_WRITES_PER_TICK: usize = 10;
/// A pod that the watch does not show as unschedulable by then is woken all the same.
const MARK_SHOWS_WITHIN: Duration = Duration::from_secs(1);

impl Engine {
    pub(super) fn requeue(&mut self, now: Timestamp, has_time: impl Fn() -> bool) -> Vec<Action> {
        let is_timed = self
            .settings
            .profiles
            .iter()
            .any(Profile::changes_with_time);
        let due =
            (self.unschedulable).due_for_review(&self.cluster, is_timed, MAX_REVIEWS_PER_TICK, now);
        let in_time = due
            .iter()
            .enumerate()
            .take_while(|(done, _)| *done == 0 || has_time());
        in_time
            .filter_map(|(_, uid)| self.review(uid, now))
            .take(MAX_WRITES_PER_TICK)
            .collect()
    }

    /// A pod that a plugin cannot judge has no plan.
    pub(super) fn plan(&mut self, uid: &str, now: Timestamp) -> Plan {
        let Some(waiting) = self.unschedulable.get(uid) else {
            return Plan::Nothing;
        };
        let (pod, profile) = (waiting.pod(), self.settings.profile_for(waiting.pod()));
        let found = attempt(&mut self.cluster, profile, pod, now, |attempt| {
            plan(attempt, waiting, &self.victims, &mut self.rng)
        });
        found.unwrap_or(Plan::Nothing)
    }

    fn review(&mut self, uid: &Uid, now: Timestamp) -> Option<Action> {
        let plan = self.plan(uid, now);
        if matches!(plan, Plan::Nothing) {
            self.tell(uid, Event::RoomLost, now);
        }
        let is_idle = matches!(plan, Plan::Nothing | Plan::Wait);
        (self.unschedulable).note_review(uid, is_idle.then(|| self.cluster.generation()), now);
        let waiting = self.unschedulable.get(uid)?;
        if !self.may_write(waiting, &plan, now) {
            return None;
        }
        let pod = waiting.pod().clone();
        let (event, action) = match plan {
            Plan::Nothing | Plan::Wait => return None,
            Plan::Evict(candidate) => return Some(self.start_eviction(pod, candidate, now)),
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
