//! Doing no harm to native pod groups, which are kube-scheduler's own to place.

use std::time::Duration;

use jiff::Timestamp;

use crate::cluster::NodeId;
use crate::engine::state::Engine;
use crate::framework::{Cycle, Filters};
use crate::model::{Pod, Uid};
use crate::planner::Attempt;

/// How long a member with `workloadRef` may wait for the others.
const PERMIT_WAIT: Duration = Duration::from_mins(5);

pub(super) fn permit_wait(pod: &Pod) -> Duration {
    match &pod.spec.group {
        Some(group) if group.waits_at_permit => PERMIT_WAIT,
        _ => Duration::ZERO,
    }
}

/// Whether a member may have a node that it fails here, because kube-scheduler passed it under the
/// same rules, and may have left out victims or counted members that nodesift cannot see.
pub(super) fn defers_to_scheduler(attempt: Attempt, filters: &Filters, node: NodeId) -> bool {
    let (profile, cycle) = (attempt.profile(), attempt.cycle());
    // A group's preemption never reaches the preempt verb, so this is a guard's only say.
    let shelters_a_pod = || {
        let mut below = (attempt.nodes().pods(node).iter())
            .filter(|it| it.spec.priority < cycle.pod.spec.priority);
        let guard = profile.guard_against(cycle.pod);
        guard.is_some_and(|guard| below.any(|pod| guard.spares(cycle, pod)))
    };
    filters.all_failing(node).all(|(plugin, filter, view)| {
        profile.is_run_by_scheduler(plugin)
            && match filter.rejection(&view).resolvable {
                true => !shelters_a_pod(),
                false => filter.waits_for_pods(),
            }
    })
}

impl Engine {
    /// kube-scheduler is binding this pod, so any trial that it is in has succeeded.
    pub(super) fn confirm_trial(&mut self, pod: &Pod) {
        if self.trials.confirm(pod) {
            // Evictions were put off meanwhile.
            self.cluster.note_outside_change();
        }
    }

    pub(in crate::engine) fn end_quiet_trials(&mut self, now: Timestamp) {
        for members in self.trials.take_quiet(now) {
            if !self.may_be_claiming(&members, now) {
                members.iter().for_each(|uid| self.release(uid, now));
            }
        }
    }

    /// A group that has preempted names its nodes already, so nothing shows that kube-scheduler is
    /// preparing its claims. Its reservations then run out by themselves.
    fn may_be_claiming(&self, members: &[Uid], now: Timestamp) -> bool {
        let is_claiming = |uid: &Uid| {
            let (cluster, reserved) = (&self.cluster, self.reservations.get(uid)?);
            let pod = (cluster.pod(uid))
                .filter(|it| it.status.nominated_node.as_ref() == Some(reserved.node()))?;
            (self.settings.profile_for(pod)).claim_wait(Cycle { cluster, pod, now })
        };
        members
            .iter()
            .all(|uid| self.reservations.get(uid).is_some())
            && members.iter().any(|uid| is_claiming(uid).is_some())
    }
}
