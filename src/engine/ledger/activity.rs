//! What is known of the kube-scheduler that calls, which may be down or replaced at any time.

use std::time::Duration;

use foldhash::HashSet;
use jiff::Timestamp;

use crate::model::Sym;

const BACKLOG_FAILURES: usize = 8;
const BACKLOG_PAUSE: Duration = Duration::from_millis(500);
const SILENCE: Duration = Duration::from_secs(5);
const REACTS_WITHIN: Duration = Duration::from_millis(500);
const CATCHES_UP_WITHIN: Duration = Duration::from_secs(2);

#[derive(Default)]
pub struct SchedulerActivity {
    /// It may have profiles that the config does not name, and they share its queue.
    pub names: HashSet<Sym>,
    /// Its last call, or the last outcome of an attempt that the watch has shown.
    pub seen_at: Timestamp,
    /// Whether a pod has arrived since, so that it is slow or away.
    pub owes_attempt: bool,
    pub filtered_at: Timestamp,
    /// How many of its attempts in a row have found no node.
    failures: usize,
    /// When it was first heard of again after a silence.
    resumed_at: Timestamp,
}

impl SchedulerActivity {
    pub fn note_sign_of_life(&mut self, now: Timestamp) {
        if self.is_silent(now) {
            self.resumed_at = now;
        }
        (self.seen_at, self.owes_attempt) = (now, false);
    }

    pub fn note_attempt(&mut self, has_found_node: bool) {
        self.failures = if has_found_node { 0 } else { self.failures + 1 };
    }

    /// Whether it is busy with one pod after another that fits nowhere.
    pub fn is_in_backlog(&self, now: Timestamp) -> bool {
        self.failures >= BACKLOG_FAILURES && now < self.seen_at + BACKLOG_PAUSE
    }

    pub fn is_silent(&self, now: Timestamp) -> bool {
        now >= self.seen_at + SILENCE
    }

    /// Whether it has just come back from a silence that lasted beyond `then`. One that
    /// reacts at once, as to a held bind that fails, was only waiting.
    pub fn was_away_at(&self, then: Timestamp, now: Timestamp) -> bool {
        self.is_catching_up(now) && self.resumed_at >= then + REACTS_WITHIN
    }

    /// Whether it may have just been started, and have yet to try the pods that waited meanwhile.
    pub fn is_catching_up(&self, now: Timestamp) -> bool {
        now < self.resumed_at + CATCHES_UP_WITHIN
    }
}
