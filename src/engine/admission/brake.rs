//! The brake on a member whose message changes with each sample of nodes, so that kube-scheduler
//! retries it without a pause. It is gentler than a single pod's, since a whole gang would wait for
//! the backoff of one member.

use crate::model::{FailedAttempt, Pod};

const FREE_CHANGES: u32 = 4;
/// After the last, kube-scheduler backs off for 4 seconds.
const ERRORS: u32 = 3;

#[derive(Default)]
pub(super) struct Brake {
    message: u64,
    /// Rejections in a row that each followed a new message, and then the errors.
    run: u32,
    hides_pod: bool,
}

impl Brake {
    /// Says whether to answer this rejection with an error.
    pub fn note_rejection(&mut self, pod: &Pod) -> bool {
        let has_changed =
            std::mem::replace(&mut self.message, pod.status.last_message) != self.message;
        let goes_on = (has_changed || self.run > FREE_CHANGES) && self.run < FREE_CHANGES + ERRORS;
        self.run = if goes_on { self.run + 1 } else { 0 };
        self.hides_pod = self.run == FREE_CHANGES + ERRORS;
        self.run > FREE_CHANGES
    }

    /// Autoscalers add nodes only for pods whose condition says Unschedulable.
    pub fn take_mark(&mut self, pod: &Pod) -> bool {
        pod.status.last_attempt == Some(FailedAttempt::Error) && std::mem::take(&mut self.hides_pod)
    }
}
