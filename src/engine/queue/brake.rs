//! The brake on a pod that kube-scheduler retries without a pause: a run of `Error` replies, after
//! each of which it backs off for twice as long.

use std::time::Duration;

use jiff::Timestamp;

use crate::cluster::Generation;
use crate::model::{FailedAttempt, Pod};

/// This many rejections within `WINDOW` are answered as usual.
const FREE_REJECTIONS: u32 = 3;
/// A member's message also changes as the others arrive.
const MEMBERS_FREE_REJECTIONS: u32 = 5;
const WINDOW: Duration = Duration::from_secs(5);
/// Each run is one error longer than the last, up to this. The fourth backs off for 8 seconds.
const LONGEST_RUN: u32 = 4;
const MEMBERS_RUN: u32 = 3;
/// In an unchanged cluster a run goes on for this long.
const LONGEST_IDLE_RUN: Duration = Duration::from_secs(30);
/// After a rest this long, runs start from one error again.
const REST: Duration = Duration::from_secs(15);
const SHORT_BACKOFF: Duration = Duration::from_secs(3);

#[derive(Default)]
pub struct Brake {
    window_ends: Timestamp,
    rejections: u32,
    heard_at: Timestamp,
    run_length: u32,
    run: Option<Run>,
    /// A member's runs are all of one length, since its whole gang waits for its backoff.
    pub is_of_member: bool,
    /// Whether the pod's condition has been set back to Unschedulable since the last error.
    is_shown: bool,
}

struct Run {
    errors: u32,
    began_at: Timestamp,
    generation: Generation,
}

impl Brake {
    /// `follows_error` says whether the last rejection was answered with one.
    pub fn note_rejection(&mut self, follows_error: bool, generation: Generation, now: Timestamp) {
        let rested = now > std::mem::replace(&mut self.heard_at, now) + REST;
        self.run.take_if(|_| !follows_error);
        let Some(run) = &self.run else {
            if rested {
                self.run_length = 0;
            }
            if now >= self.window_ends {
                (self.window_ends, self.rejections) = (now + WINDOW, 0);
            }
            self.rejections = self.rejections.saturating_add(1);
            return;
        };
        let is_served = match self.is_of_member {
            true => run.errors >= MEMBERS_RUN,
            false => run.errors >= self.run_length && run.generation != generation,
        };
        if is_served || now >= run.began_at + LONGEST_IDLE_RUN {
            // This answer changes the pod's condition, which causes one more attempt.
            (self.run, self.window_ends) = (None, now + WINDOW);
            self.rejections = FREE_REJECTIONS - 1;
        }
    }

    pub fn is_spinning(&self) -> bool {
        match self.is_of_member {
            true => self.rejections > MEMBERS_FREE_REJECTIONS,
            false => self.rejections > FREE_REJECTIONS,
        }
    }

    pub fn note_error(&mut self, generation: Generation, now: Timestamp) {
        let run = self.run.get_or_insert_with(|| {
            self.run_length = LONGEST_RUN.min(self.run_length + 1);
            Run {
                errors: 0,
                began_at: now,
                generation,
            }
        });
        (run.errors, self.is_shown) = (run.errors + 1, false);
    }

    pub fn is_running(&self) -> bool {
        self.run.is_some()
    }

    /// Says once for each error that keeps the pod away for seconds that its condition should be set
    /// back to Unschedulable. Autoscalers add nodes only for such pods.
    pub fn take_mark(&mut self, pod: &Pod, now: Timestamp) -> bool {
        // A pod that has been tried often backs off for long from its first error.
        let is_away = |run: &Run| run.errors >= 3 || now >= self.heard_at + SHORT_BACKOFF;
        self.run.as_ref().is_some_and(is_away)
            && pod.status.last_attempt == Some(FailedAttempt::Error)
            && !std::mem::replace(&mut self.is_shown, true)
    }
}
