//! Doing no harm to Kubernetes' own pod groups. kube-scheduler tries all members against a private
//! copy of the cluster, perhaps with victims taken out, and no call says that a trial was undone.

use std::time::Duration;

use foldhash::HashMap;
use jiff::Timestamp;

use super::Engine;
use super::reservations::Event;
use crate::cluster::NodeId;
use crate::framework::{Cycle, Filters};
use crate::model::{Pod, PodGroup, Sym, Uid};
use crate::planner::Attempt;

/// The binds of a trial that succeeds follow it at once.
const TRIAL_LIFE: Duration = Duration::from_secs(2);
/// How long a member with `workloadRef` may wait for the others.
const PERMIT_WAIT: Duration = Duration::from_mins(5);

/// The trials whose outcome is not known yet, by namespace and group.
#[derive(Default)]
pub(super) struct Trials(HashMap<(Sym, PodGroup), Trial>);

#[derive(Default)]
struct Trial {
    /// In the order in which they were filtered.
    members: Vec<Uid>,
    heard_at: Timestamp,
}

fn trial_key(pod: &Pod) -> Option<(Sym, PodGroup)> {
    let group = pod.spec.group.clone().filter(|it| !it.waits_at_permit)?;
    Some((pod.namespace.clone(), group))
}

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
    /// For each filter call. A member that comes round again begins another trial.
    pub(super) fn join_trial(&mut self, pod: &Pod, now: Timestamp) {
        let key = trial_key(pod);
        self.end_failed_trials(key.as_ref(), now);
        let Some(key) = key else {
            return;
        };
        let mut trial = self.trials.0.remove(&key).unwrap_or_default();
        // A member whose nominated node is rejected is filtered again at once, with the others.
        let is_second_call = trial.members.last() == Some(&pod.uid) && !self.is_reserved(&pod.uid);
        if !is_second_call {
            if trial.members.contains(&pod.uid) {
                self.undo(std::mem::take(&mut trial), now);
            }
            trial.members.push(pod.uid.clone());
        }
        trial.heard_at = now;
        self.trials.0.insert(key, trial);
    }

    /// kube-scheduler has gone on to another pod. A group with a rejected member comes round again
    /// and again, and its room would keep that pod waiting for good.
    fn end_failed_trials(&mut self, current: Option<&(Sym, PodGroup)>, now: Timestamp) {
        let is_rejected = |uid: &Uid| self.reservations.get(uid).is_none();
        let failed = (self.trials.0)
            .extract_if(|key, trial| Some(key) != current && trial.members.iter().any(is_rejected));
        for (_, trial) in failed.collect::<Vec<_>>() {
            self.undo(trial, now);
        }
    }

    /// kube-scheduler is binding this pod, so its whole trial has succeeded.
    pub(super) fn confirm_trial(&mut self, pod: &Pod) {
        let has_pod =
            |key: &_| (self.trials.0.get(key)).is_some_and(|it| it.members.contains(&pod.uid));
        if let Some(key) = trial_key(pod).filter(has_pod) {
            self.trials.0.remove(&key);
            // Evictions were put off meanwhile.
            self.cluster.note_outside_change();
        }
    }

    pub(super) fn end_quiet_trials(&mut self, now: Timestamp) {
        let quiet = self
            .trials
            .0
            .extract_if(|_, trial| now >= trial.heard_at + TRIAL_LIFE);
        for (_, trial) in quiet.collect::<Vec<_>>() {
            if !self.may_be_claiming(&trial, now) {
                self.undo(trial, now);
            }
        }
    }

    /// A group that has preempted names its nodes already, so nothing shows that kube-scheduler is
    /// preparing its claims. Its reservations then run out by themselves.
    fn may_be_claiming(&self, trial: &Trial, now: Timestamp) -> bool {
        let is_claiming = |uid: &Uid| {
            let (cluster, reserved) = (&self.cluster, self.reservations.get(uid)?);
            let pod = cluster
                .pod(uid)
                .filter(|it| it.status.nominated_node.as_ref() == Some(reserved.node()))?;
            self.settings
                .profile_for(pod)
                .claim_wait(Cycle { cluster, pod, now })
        };
        trial.members.iter().all(|uid| self.is_reserved(uid))
            && trial.members.iter().any(|uid| is_claiming(uid).is_some())
    }

    /// For a member that is bound although its room was given back: any pod that was promised a node
    /// since must be checked again at its own bind.
    pub(super) fn doubt_promises(&mut self, now: Timestamp) {
        let pods = self.reservations.iter().map(|it| it.pod());
        let singles =
            pods.filter(|pod| pod.spec.group.is_none() && self.settings.gang_of(pod).is_none());
        for uid in singles.map(|pod| pod.uid.clone()).collect::<Vec<_>>() {
            self.release(&uid, now);
        }
    }

    fn undo(&mut self, trial: Trial, now: Timestamp) {
        for uid in &trial.members {
            (self.reservations).handle(&mut self.cluster, uid, Event::Abandoned, now);
        }
    }

    /// The members whose room may be about to come free, and so is no reason to evict.
    pub(super) fn on_trial(&self) -> impl Iterator<Item = &Uid> {
        let members = self.trials.0.values().flat_map(|trial| &trial.members);
        members.filter(|uid| self.reservations.get(uid).is_some_and(|it| !it.is_sent()))
    }
}
