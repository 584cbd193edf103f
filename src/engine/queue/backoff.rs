//! How soon a unit may be looked at again, and written to.

use std::time::Duration;

use jiff::Timestamp;

/// kube-scheduler updates a pod as its attempt ends, which would undo a write that came sooner.
pub const ATTEMPT_ENDS_WITHIN: Duration = Duration::from_millis(200);
const LONGEST_BACKOFF: Duration = Duration::from_secs(30);
/// After this long without a write for a pod, its backoff starts over.
const BACKOFF_FORGOTTEN: Duration = Duration::from_mins(2);

#[derive(Default)]
pub struct Backoff {
    review_at: Timestamp,
    writes: u32,
    written_at: Timestamp,
}

impl Backoff {
    pub fn review_at(&self) -> Timestamp {
        self.review_at
    }

    /// Attempts in quick succession do not put a review off for ever.
    pub fn note_attempt(&mut self, was_waiting: bool, now: Timestamp) {
        if !was_waiting || self.review_at + ATTEMPT_ENDS_WITHIN < now {
            self.pause(ATTEMPT_ENDS_WITHIN, now);
        }
    }

    pub fn pause(&mut self, span: Duration, now: Timestamp) {
        self.review_at = self.review_at.max(now + span);
    }

    pub fn restart(&mut self, now: Timestamp) {
        *self = Self::default();
        self.pause(ATTEMPT_ENDS_WITHIN, now);
    }

    /// The pause after a write doubles with each.
    pub fn note_write(&mut self, now: Timestamp) {
        if now > self.written_at + BACKOFF_FORGOTTEN {
            self.writes = 0;
        }
        self.review_at = now + Duration::from_secs(1 << self.writes.min(8)).min(LONGEST_BACKOFF);
        (self.writes, self.written_at) = (self.writes + 1, now);
    }
}
