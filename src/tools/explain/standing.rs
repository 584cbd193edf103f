//! Holding a verdict against what the cluster itself says of the pod.

use std::time::Duration;

use jiff::Timestamp;
use serde::Serialize;

use crate::cluster::Storage;
use crate::engine::{Fork, NO_NODE_FITS, NOT_READY, Settings};
use crate::model::placeholder::GATE;
use crate::model::storage::VolumeClaim;
use crate::model::{DEFAULT_SCHEDULER, FailedAttempt, Pod, PodScheduled, SchedulingState, Sym};
use crate::plugins::policy_behind;

/// A running scheduler has tried a pod by then, unless it is far behind.
const TRIED_WITHIN: Duration = Duration::from_secs(30);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum WaitKind {
    NoNodeFits,
    Gated,
    /// No scheduler has tried the pod, and no known one has its `schedulerName`.
    UnknownScheduler,
    NotTried,
    SchedulerError,
    /// The pod fits as judged here, but its scheduler has rejected it.
    RejectedByScheduler,
    NotCreated,
    /// Its pod group lacks members or room, or is described wrongly.
    GroupWaits,
    /// A provisioner has yet to make one of its volumes.
    VolumeWaits,
}

/// What keeps a pod waiting.
pub struct Hindrance {
    pub kind: WaitKind,
    pub summary: String,
    pub fix: Option<String>,
    /// Set if it waits for a volume.
    pub provisioner: Option<Sym>,
}

impl WaitKind {
    /// `fix` is empty where there is nothing to do.
    pub(super) fn because(self, summary: impl Into<String>, fix: &str) -> Hindrance {
        Hindrance {
            kind: self,
            summary: summary.into(),
            fix: (!fix.is_empty()).then(|| fix.to_owned()),
            provisioner: None,
        }
    }
}

/// A pending pod of the cluster.
pub struct Standing<'a> {
    pod: &'a Pod,
    pub state: SchedulingState,
    settings: &'a Settings,
    storage: &'a Storage,
    now: Timestamp,
}

impl<'a> Standing<'a> {
    pub fn new(pod: &'a Pod, fork: &'a Fork, now: Timestamp) -> Self {
        Self {
            pod,
            state: SchedulingState::of(pod),
            settings: &fork.settings,
            storage: fork.cluster.storage(),
            now,
        }
    }

    /// What would keep it waiting wherever it fitted.
    pub fn before_any_node(&self) -> Option<Hindrance> {
        let (scheduler, gates) = (&self.pod.spec.scheduler_name, self.state.gates.join(", "));
        if self.state.gates == [GATE] {
            return Some(WaitKind::Gated.because(
                format!("It has the scheduling gate {GATE}, which nodesift lifts once its group has its nodes, or is not going to get them."),
                "wait; if nodesift is down, docs/guides/outage.md says how to lift the gate by hand",
            ));
        }
        if !self.state.gates.is_empty() {
            return Some(WaitKind::Gated.because(
                format!("No scheduler tries it until these scheduling gates are removed: {gates}."),
                "have the controller that set each gate release it, or remove it from spec.schedulingGates",
            ));
        }
        if self.last_attempt().is_some() || self.has_known_scheduler() || self.has_begun_volume() {
            return None;
        }
        let known = &self.settings.profiles[0].scheduler_name;
        Some(WaitKind::UnknownScheduler.because(
            format!("It asks for the scheduler {scheduler}, and none of that name has tried it."),
            &format!("start that scheduler, or set schedulerName to {known}"),
        ))
    }

    fn has_known_scheduler(&self) -> bool {
        let scheduler = &self.pod.spec.scheduler_name;
        scheduler.as_str() == DEFAULT_SCHEDULER || self.settings.serves(scheduler)
    }

    fn unbound_claims(&self) -> impl Iterator<Item = &VolumeClaim> {
        let claims = self.storage.claims_of(self.pod);
        claims.filter(|it| it.volume_name.is_none())
    }

    fn has_begun_volume(&self) -> bool {
        self.unbound_claims().any(|it| it.selected_node.is_some())
    }

    /// kube-scheduler waits up to ten minutes for a volume that it has asked for, and writes no condition meanwhile.
    pub fn unprovisioned(&self) -> Option<Hindrance> {
        self.unbound_claims().find_map(|claim| {
            let class = self.storage.class(&claim.wants.class).filter(|it| it.can_provision())?;
            let (name, provisioner) = (&claim.id.name, &class.provisioner);
            let place = match &claim.selected_node {
                Some(node) => format!(", for the node {node} that its scheduler has chosen"),
                None if class.waits_for_consumer => return None,
                None => String::new(),
            };
            let waiting = WaitKind::VolumeWaits.because(
                format!("It waits for the provisioner {provisioner} to make the volume of the claim {name}{place}."),
                &format!("check that {provisioner} runs; `kubectl describe pvc {name} -n {}` shows its events", self.pod.namespace),
            );
            let provisioner = Some(provisioner.clone());
            Some(Hindrance { provisioner, ..waiting })
        })
    }

    /// A pod whose gates have gone keeps the reason `SchedulingGated` until its first attempt.
    fn last_attempt(&self) -> Option<&PodScheduled> {
        (self.state.condition.as_ref()).filter(|it| it.reason != "SchedulingGated")
    }

    /// Why it waits although it fits here.
    pub fn despite_fitting(&self) -> Hindrance {
        match self.last_attempt() {
            _ if let Some(waiting) = self.unprovisioned() => waiting,
            None => self.untried(),
            Some(attempt) if self.ended_in_error() => scheduler_error(&attempt.message),
            Some(attempt) => {
                (self.unknown_policy(&attempt.message)).unwrap_or_else(|| self.earlier_rejection())
            }
        }
    }

    /// Why the condition names causes that `summary`, of a pod that fits nowhere, does not.
    pub fn besides(&self, summary: &str) -> Option<Hindrance> {
        let message = &self.last_attempt()?.message;
        if self.ended_in_error() && !message.contains(NO_NODE_FITS) {
            return Some(scheduler_error(message));
        }
        self.unknown_policy(message).or_else(|| {
            let why = "Its scheduler gave other reasons: the cluster has changed since its last attempt, or it runs another config.";
            let differs = reasons(message).any(|reason| !summary.contains(reason));
            differs.then(|| WaitKind::RejectedByScheduler.because(why, ""))
        })
    }

    fn ended_in_error(&self) -> bool {
        self.pod.status.last_attempt == Some(FailedAttempt::Error)
    }

    fn untried(&self) -> Hindrance {
        let scheduler = &self.pod.spec.scheduler_name;
        match self.pod.created {
            Some(created) if created + TRIED_WITHIN < self.now => WaitKind::NotTried.because(
                format!("The scheduler {scheduler} has not tried it, so it is down or far behind."),
                "check that scheduler's pods and log",
            ),
            _ => {
                WaitKind::NotTried.because("It is new, and its scheduler has not tried it yet.", "")
            }
        }
    }

    fn unknown_policy(&self, message: &str) -> Option<Hindrance> {
        let profile = self.settings.profile_for(self.pod);
        let enabled = || profile.filters.iter().chain(&profile.post_filters);
        let policy = policy_behind(message).find(|name| enabled().all(|it| it.name != *name))?;
        Some(WaitKind::RejectedByScheduler.because(
            format!("nodesift's policy {policy} holds it back, and the config used here does not have that policy."),
            "run explain with the server's --config, or with --server",
        ))
    }

    fn earlier_rejection(&self) -> Hindrance {
        let (scheduler, known) = (
            &self.pod.spec.scheduler_name,
            &self.settings.profiles[0].scheduler_name,
        );
        match &self.pod.status.nominated_node {
            _ if !self.has_known_scheduler() => WaitKind::RejectedByScheduler.because(
                format!("The scheduler {scheduler} rejected it at its last attempt, and is not known here. If that no longer runs, nothing will try the pod again."),
                &format!("check that {scheduler} still runs, and give explain its --config; if it was removed, set schedulerName to {known} and delete the pod"),
            ),
            Some(node) => WaitKind::RejectedByScheduler.because(
                format!("Its last attempt failed, and it has since been nominated to {node}."),
                "wait for its next attempt",
            ),
            None => WaitKind::RejectedByScheduler.because(
                "Its scheduler rejected it at its last attempt. Either the cluster has changed since, or that scheduler has rules or load figures that are not known here.",
                "wait for the retry, which takes up to 5 minutes; if it stays, run explain with the scheduler's --config, or with --server",
            ),
        }
    }
}

/// The pod has no field that tells one error from another, only this message.
fn scheduler_error(message: &str) -> Hindrance {
    // From Go's HTTP client, from kube-scheduler about an HTTP status, and from nodesift itself.
    let signs_of_no_answer = ["Post \"", "with extender at URL", NOT_READY];
    if signs_of_no_answer.iter().any(|it| message.contains(it)) {
        return WaitKind::SchedulerError.because(
            "kube-scheduler got no answer from its extender, so nodesift is down, hung or not ready.",
            "check nodesift's pods and log; with `failurePolicy: Ignore`, kube-scheduler would go on without it",
        );
    }
    let summary = match policy_behind(message).next() {
        Some(policy) => format!("nodesift's policy {policy} held it back at its last attempt."),
        None => "Its scheduler's last attempt ended in an error.".to_owned(),
    };
    let fix = "read the condition's message; `explain --server` asks the running nodesift";
    WaitKind::SchedulerError.because(summary, fix)
}

/// Those in kube-scheduler's `0/3 nodes are available: 1 A, 2 B. preemption: ...`.
fn reasons(message: &str) -> impl Iterator<Item = &str> {
    let (_, rest) = message.split_once("available: ").unwrap_or_default();
    let listed = rest.split(". ").next().unwrap_or_default();
    listed.trim_end_matches('.').split(", ").map(|item| {
        let reason = item.trim_start_matches(char::is_numeric).trim_start();
        // Some releases name the taint.
        reason.split(" {").next().unwrap_or(reason)
    })
}
