//! Keeping a batch from overtaking a more important pod.

use std::time::Duration;

use foldhash::HashSet;
use jiff::Timestamp;

use crate::engine::{Engine, Likeness};
use crate::framework::Cycle;
use crate::model::{FailedAttempt, Pod};
use crate::planner::attempt;

/// kube-scheduler takes the most important pod first, so one that it has passed over for this long
/// is held back from its queue, as for a missing claim.
const TRIED_WITHIN: Duration = Duration::from_secs(10);
/// Each kind of pod costs a pass over all nodes. With more, there is no batch.
const MAX_KINDS_JUDGED: usize = 64;

/// What the waiting pods of a higher priority mean for a batch.
#[derive(Clone, Copy, PartialEq)]
pub enum Precedence {
    NobodyAhead,
    /// None can be placed, until room is freed.
    AllStuck,
    /// One has its turn first.
    Ahead,
}

impl Engine {
    pub(super) fn precedence_over(&mut self, pod: &Pod, now: Timestamp) -> Precedence {
        let (mut found, mut kinds) = (Precedence::NobodyAhead, HashSet::default());
        for (uid, arrived) in self.batches.queue.above(pod.spec.priority) {
            let is_rival = |other: &Pod| {
                let scheduler = &other.spec.scheduler_name;
                (self.batches.scheduler_names.contains(scheduler)
                    || self.settings.serves(scheduler))
                    && self.cluster.placed(uid).is_none()
            };
            let Some(rival) = self.cluster.pod(uid).filter(|it| is_rival(it)).cloned() else {
                continue;
            };
            let has_failed = rival.status.last_attempt == Some(FailedAttempt::Unschedulable);
            if !has_failed && now < arrived + TRIED_WITHIN {
                return Precedence::Ahead;
            }
            found = Precedence::AllStuck;
            // That one member fits says nothing of its group.
            if rival.spec.group.is_some() || self.settings.gang_of(&rival).is_some() {
                continue;
            }
            let (profile, cluster, pod) =
                (self.settings.profile_for(&rival), &self.cluster, &*rival);
            if !kinds.insert(Likeness::new(profile, Cycle { cluster, pod, now })) {
                continue;
            }
            let may_fit = kinds.len() > MAX_KINDS_JUDGED
                || attempt(&mut self.cluster, profile, pod, now, |attempt| {
                    let feasible = attempt.feasible(attempt.nodes().ids().collect());
                    feasible.is_ok_and(|nodes| !nodes.is_empty())
                });
            if may_fit {
                return Precedence::Ahead;
            }
        }
        found
    }
}
