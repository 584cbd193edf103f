//! Whether a Job survives the eviction of one of its pods.

use serde_json::Value;

use super::marks::Marks;
use super::verdict::{Draw, Terms, Veto};
use crate::model::json::{items, text};
use crate::model::{Pod, WorkloadName};

const DEFAULT_BACKOFF_LIMIT: i64 = 6;
const INDEX_FAILURES: &str = "batch.kubernetes.io/job-index-failure-count";
/// Those of a container that is ended by SIGTERM and by SIGKILL, and one that no rule matches.
const EXIT_CODES: [Option<i64>; 3] = [Some(143), Some(137), None];

/// The action of the first rule of the Job's `podFailurePolicy` that an evicted pod matches.
fn action(spec: &Value, exit_code: Option<i64>) -> &str {
    let matches = |rule: &&Value| {
        let is_disruption = |it: &Value| {
            it["type"] == "DisruptionTarget" && ["", "True"].contains(&text(it, "/status"))
        };
        let is_listed = exit_code.map(|it| items(rule, "/onExitCodes/values").contains(&it.into()));
        match text(rule, "/onExitCodes/operator") {
            "In" => is_listed == Some(true),
            "NotIn" => is_listed == Some(false),
            _ => items(rule, "/onPodConditions").iter().any(is_disruption),
        }
    };
    let first = items(spec, "/podFailurePolicy/rules").iter().find(matches);
    first.map_or("Count", |rule| text(rule, "/action"))
}

/// The failures that count against `backoffLimit`, or are about to.
fn failures(job: &Value) -> i64 {
    let count = |field: &str| job["status"][field].as_i64().unwrap_or(0);
    let uncounted = items(job, "/status/uncountedTerminatedPods/failed").len() as i64;
    let counts_late = job["spec"]["podReplacementPolicy"] == "Failed";
    let ending = if counts_late { count("terminating") } else { 0 };
    count("failed")
        .saturating_add(uncounted)
        .saturating_add(ending)
}

/// Adds what the eviction takes of the Job's retries to `terms`.
pub(super) fn check(
    job: Option<&Value>,
    pod: &Pod,
    marks: &Marks,
    terms: &mut Terms,
) -> Result<(), Veto> {
    let name = WorkloadName::of(pod);
    let unless_safe = |reason: String| match marks.is_safe_to_evict() {
        true => Ok(()),
        false => Err(Veto::because(reason)),
    };
    terms.comes_late = true;
    terms.risks.push("its work starts over".to_owned());
    // An older snapshot has neither.
    let is_whole = |spec: &Value| spec["backoffLimit"].is_i64() || spec["template"].is_object();
    let Some(job) = job.filter(|it| is_whole(&it["spec"])) else {
        return unless_safe(format!(
            "belongs to {name}, whose backoffLimit is not known here, so an eviction might fail it"
        ));
    };
    let (spec, actions) = (&job["spec"], EXIT_CODES.map(|it| action(&job["spec"], it)));
    let fails = |cause: &str| {
        Veto::lost(format!(
            "belongs to {name}, which the eviction would fail: {cause}"
        ))
    };
    if let Some(action) = actions.iter().find(|it| it.starts_with("Fail")) {
        return Err(fails(&format!("its podFailurePolicy says {action}")));
    }
    if spec["completions"].is_null() && job["status"]["succeeded"].as_i64() > Some(0) {
        return Err(Veto::lost(format!(
            "belongs to {name}, which has no completions and a pod that has succeeded, so it starts no other"
        )));
    }
    if !spec["activeDeadlineSeconds"].is_null() {
        unless_safe(format!(
            "belongs to {name}, which may miss its activeDeadlineSeconds if the pod starts over"
        ))?;
    }
    if actions.iter().all(|it| *it == "Ignore") {
        return Ok(());
    }
    terms
        .risks
        .push("it uses one of its Job's retries".to_owned());
    let per_index = spec["backoffLimitPerIndex"].as_i64();
    let of_index = marks
        .annotation(INDEX_FAILURES)
        .and_then(|it| it.parse().ok());
    if let Some(limit) = per_index.filter(|limit| of_index.unwrap_or(0) >= *limit) {
        return Err(fails(&format!(
            "its index has used up a backoffLimitPerIndex of {limit}"
        )));
    }
    let default = per_index.map_or(DEFAULT_BACKOFF_LIMIT, |_| i64::MAX);
    let (limit, failed) = (
        spec["backoffLimit"].as_i64().unwrap_or(default),
        failures(job),
    );
    terms.draws.push(Draw {
        of: name.to_string(),
        amount: 1,
        allowed: limit.saturating_sub(failed),
        if_exceeded: fails(&format!(
            "each evicted pod counts against its backoffLimit of {limit}, and {failed} have failed so far"
        )),
    });
    Ok(())
}
