//! Taking a pod's room, and checking it again.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

use crate::cluster::Cluster;
use crate::engine::ledger::{Lifetime, News, RESERVATION_LIFE};
use crate::engine::state::Engine;
use crate::framework::Scope;
use crate::model::{FailedAttempt, Pod};
use crate::planner::{Assignment, Attempt, attempt};

impl Engine {
    /// For a pod that kube-scheduler is given one node for.
    pub(in crate::engine) fn reserve(
        &mut self,
        assignment: Assignment,
        wait: Duration,
        now: Timestamp,
    ) {
        let uid = assignment.pod.uid.clone();
        // If its bind fails as it did before, the pod's status stays the same and tells nothing.
        let has_failed = assignment.pod.status.last_attempt == Some(FailedAttempt::Error);
        if let Some(rank) = self.queue.pod(&uid).filter(|_| has_failed) {
            self.note_unused_room(rank, &assignment, now);
        }
        let wait = match has_failed {
            true => wait,
            false => wait.saturating_add(self.setup.bind_wait),
        };
        let lifetime = Lifetime::UntilBind(wait);
        self.reservations
            .reserve(&mut self.cluster, assignment, lifetime, now);
        // A request that comes late may be for a pod that is gone, of which no event will tell.
        if !self.setup.has_last_word && self.cluster.pod(&uid).is_none() {
            self.tell_reservation(&uid, News::Doubted(RESERVATION_LIFE), now);
        }
    }

    /// kube-scheduler ties a pod's volumes and devices to its node before it asks for the bind,
    /// which can take minutes. If that node fills meanwhile, the pod can never run.
    pub(in crate::engine) fn reserve_node_of_claims(&mut self, pod: &Arc<Pod>, now: Timestamp) {
        if self.reservations.get(&pod.uid).is_some() {
            return;
        }
        let profile = self.settings.profile_for(pod);
        let found = attempt(&mut self.cluster, profile, pod, now, |attempt| {
            let node = attempt.node_of_claims()?;
            let checked = attempt.check(attempt.nodes().name(node), Scope::Recheck);
            checked.is_ok().then(|| attempt.assignment(pod, node))
        });
        if let Some((assignment, wait)) = found {
            self.reserve(assignment, wait, now);
        }
    }

    pub(in crate::engine) fn tell_reservation(&mut self, uid: &str, news: News, now: Timestamp) {
        self.reservations.handle(&mut self.cluster, uid, news, now);
    }

    /// Gives back the pod's room, unless a Binding for it was sent.
    pub fn release(&mut self, uid: &str, now: Timestamp) {
        self.tell_reservation(uid, News::Abandoned, now);
    }

    /// Why the pod no longer fits where it is reserved. That costs nothing unless somebody else has
    /// taken room since the last check.
    pub(in crate::engine) fn revalidate(
        &mut self,
        uid: &str,
        scope: Scope,
        now: Timestamp,
    ) -> Result<(), String> {
        let Some(reserved) = self.reservations.to_check(uid) else {
            return Ok(());
        };
        let (pod, profile) = (reserved.pod(), self.settings.profile_for(reserved.pod()));
        let fits = |attempt: Attempt| {
            let filters = attempt.filters_in(scope);
            filters.ignoring_nominations().check_named(reserved.node())
        };
        let check = |cluster: &mut Cluster| attempt(cluster, profile, pod, now, fits);
        check(&mut self.cluster).or_else(|_| {
            // A preemptor and its victim may both count in the pod's domain for now.
            let mut cluster = self.cluster.transaction();
            cluster.withdraw_nominations();
            check(&mut cluster)
        })?;
        self.reservations.note_checked(uid);
        Ok(())
    }
}
