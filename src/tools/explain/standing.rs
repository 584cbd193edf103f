//! Holding a verdict against what the cluster itself says of the pod.

use std::time::Duration;

use jiff::Timestamp;
use serde::Serialize;

use crate::engine::{NO_NODE_FITS, NOT_READY, Settings};
use crate::model::{DEFAULT_SCHEDULER, Pod, PodScheduled, SchedulingState};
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
}

/// What keeps a pod waiting that this config's filters do not show.
pub struct Obstacle {
    pub kind: WaitKind,
    pub summary: String,
    pub fix: Option<String>,
}

fn obstacle(
    kind: WaitKind,
    summary: impl Into<String>,
    fix: impl Into<String>,
) -> Option<Obstacle> {
    Some(Obstacle {
        kind,
        summary: summary.into(),
        fix: Some(fix.into()),
    })
}

/// A pending pod of the cluster.
pub struct Standing<'a> {
    pub pod: &'a Pod,
    pub state: &'a SchedulingState,
    pub settings: &'a Settings,
    pub now: Timestamp,
}

impl Standing<'_> {
    /// What would keep it waiting wherever it fitted.
    pub fn prior_obstacle(&self) -> Option<Obstacle> {
        let (scheduler, gates) = (&self.pod.spec.scheduler_name, &self.state.gates);
        if !gates.is_empty() {
            return obstacle(
                WaitKind::Gated,
                format!(
                    "No scheduler tries it until these scheduling gates are removed: {}.",
                    gates.join(", ")
                ),
                "have the controller that set each gate release it, or remove it from spec.schedulingGates",
            );
        }
        let is_known = scheduler.as_str() == DEFAULT_SCHEDULER || self.settings.serves(scheduler);
        if self.last_attempt().is_some() || is_known {
            return None;
        }
        obstacle(
            WaitKind::UnknownScheduler,
            format!("It asks for the scheduler {scheduler}, and none of that name has tried it."),
            format!(
                "start that scheduler, or set schedulerName to {}",
                self.settings.profiles[0].scheduler_name
            ),
        )
    }

    /// The condition of a pod whose gates have gone stays until its first attempt.
    fn last_attempt(&self) -> Option<&PodScheduled> {
        (self.state.condition.as_ref()).filter(|it| it.reason != "SchedulingGated")
    }

    /// Why it waits although it fits here.
    pub fn despite_fitting(&self) -> Obstacle {
        let found = match self.last_attempt() {
            None => self.untried(),
            Some(attempt) if attempt.reason == "SchedulerError" => {
                scheduler_error(&attempt.message)
            }
            Some(attempt) => self
                .unknown_policy(&attempt.message)
                .or_else(|| self.earlier_rejection()),
        };
        found.unwrap_or(Obstacle {
            kind: WaitKind::NotTried,
            summary: "It is new, and its scheduler has not tried it yet.".to_owned(),
            fix: None,
        })
    }

    /// Why the condition names causes that `summary`, of a pod that fits nowhere, does not.
    pub fn besides(&self, summary: &str) -> Option<Obstacle> {
        let attempt = self.last_attempt()?;
        if attempt.reason == "SchedulerError" && !attempt.message.contains(NO_NODE_FITS) {
            return scheduler_error(&attempt.message);
        }
        let is_missing = |reason: &str| !summary.contains(reason);
        self.unknown_policy(&attempt.message).or_else(|| {
            reasons(&attempt.message).any(is_missing).then_some(())?;
            Some(Obstacle {
                kind: WaitKind::RejectedByScheduler,
                summary: "Its scheduler gave other reasons: the cluster has changed since its last attempt, or it runs another config.".to_owned(),
                fix: None,
            })
        })
    }

    fn untried(&self) -> Option<Obstacle> {
        self.pod
            .created
            .filter(|created| *created + TRIED_WITHIN < self.now)?;
        let scheduler = &self.pod.spec.scheduler_name;
        obstacle(
            WaitKind::NotTried,
            format!("The scheduler {scheduler} has not tried it, so it is down or far behind."),
            "check that scheduler's pods and log",
        )
    }

    fn unknown_policy(&self, message: &str) -> Option<Obstacle> {
        let profile = self.settings.profile_for(self.pod);
        let policy = policy_behind(message).find(|name| {
            profile
                .filters
                .iter()
                .chain(&profile.post_filters)
                .all(|it| it.name != *name)
        })?;
        obstacle(
            WaitKind::RejectedByScheduler,
            format!(
                "nodesift's policy {policy} holds it back, and the config used here does not have that policy."
            ),
            "run explain with the server's --config, or with --server",
        )
    }

    fn earlier_rejection(&self) -> Option<Obstacle> {
        match &self.pod.status.nominated_node {
            Some(node) => obstacle(
                WaitKind::RejectedByScheduler,
                format!("Its last attempt failed, and it has since been nominated to {node}."),
                "wait for its next attempt",
            ),
            None => obstacle(
                WaitKind::RejectedByScheduler,
                "Its scheduler rejected it at its last attempt. Either the cluster has changed since, or that scheduler has rules or load figures that are not known here.",
                "wait for the retry, which takes up to 5 minutes; if it stays, run explain with the scheduler's --config, or with --server",
            ),
        }
    }
}

fn scheduler_error(message: &str) -> Option<Obstacle> {
    // Go's HTTP client begins its errors so, and kube-scheduler its own about a status.
    if message.contains("Post \"")
        || message.contains("with extender at URL")
        || message.contains(NOT_READY)
    {
        return obstacle(
            WaitKind::SchedulerError,
            "kube-scheduler got no answer from its extender, so nodesift is down, hung or not ready.",
            "check nodesift's pods and log; with `failurePolicy: Ignore`, kube-scheduler would go on without it",
        );
    }
    let policy = policy_behind(message).next();
    let summary = policy.map_or_else(
        || "Its scheduler's last attempt ended in an error.".to_owned(),
        |policy| format!("nodesift's policy {policy} held it back at its last attempt."),
    );
    obstacle(
        WaitKind::SchedulerError,
        summary,
        "read the condition's message; `explain --server` asks the running nodesift",
    )
}

/// Those in kube-scheduler's `0/3 nodes are available: 1 A, 2 B. preemption: ...`.
fn reasons(message: &str) -> impl Iterator<Item = &str> {
    let listed = message
        .split_once("available: ")
        .map_or("", |(_, rest)| rest);
    let listed = listed
        .split(". ")
        .next()
        .unwrap_or_default()
        .trim_end_matches('.');
    listed.split(", ").map(|item| {
        let reason = item
            .trim_start_matches(|letter: char| letter.is_ascii_digit())
            .trim_start();
        // Some releases name the taint.
        reason.split(" {").next().unwrap_or(reason)
    })
}
