//! What is known of the kube-scheduler that calls, which may be down or replaced at any time.

use foldhash::HashSet;
use jiff::Timestamp;

use crate::model::Sym;

#[derive(Default)]
pub struct SchedulerActivity {
    /// It may have profiles that the config does not name, and they share its queue.
    pub names: HashSet<Sym>,
    /// Its last call, or the last outcome of an attempt that the watch has shown.
    pub seen_at: Timestamp,
    /// Whether a pod has arrived since, so that it is slow or away.
    pub owes_attempt: bool,
    pub filtered_at: Timestamp,
}

impl SchedulerActivity {
    pub fn note_sign_of_life(&mut self, now: Timestamp) {
        (self.seen_at, self.owes_attempt) = (now, false);
    }
}
