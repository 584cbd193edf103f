//! What a Job says of its pods: when they end at the latest, and how many may be evicted.

use jiff::{SignedDuration, Timestamp};
use serde_json::Value;

use super::Sym;
use super::dialect::misplaced;
use super::json::{items, text};

const DEFAULT_BACKOFF_LIMIT: i64 = 6;
/// Those of a container that is ended by SIGTERM and by SIGKILL, and one that no rule matches.
const EXIT_CODES: [Option<i64>; 3] = [Some(143), Some(137), None];

#[derive(Clone, Debug, PartialEq)]
pub struct Job {
    pub uid: Sym,
    pub active_deadline: Option<SignedDuration>,
    pub started: Option<Timestamp>,
    /// Whether it replaces a pod only once that has ended, and not as soon as it terminates.
    pub waits_for_end: bool,
    /// One of nodesift's that is on the Job, and not on its pod template.
    pub misplaced_annotation: Option<&'static str>,
    /// `None` in a snapshot of an earlier release, which left these fields out.
    pub retries: Option<Retries>,
}

/// What the eviction of a pod costs its Job.
#[derive(Clone, Debug, PartialEq)]
pub struct Retries {
    /// `FailJob` or `FailIndex`, if its `podFailurePolicy` may answer an eviction with that.
    pub fatal_action: Option<Sym>,
    pub ignores_evictions: bool,
    /// A Job without `completions` starts no pod once one has succeeded.
    pub starts_no_more: bool,
    pub backoff_limit: i64,
    pub backoff_limit_per_index: Option<i64>,
    /// Those that count against `backoffLimit`, or are about to.
    pub failures: i64,
}

impl Job {
    pub fn new(job: &Value) -> Self {
        let spec = &job["spec"];
        let is_whole = spec["backoffLimit"].is_i64() || spec["template"].is_object();
        Self {
            uid: Sym::new(text(job, "/metadata/uid")),
            active_deadline: (spec["activeDeadlineSeconds"].as_i64())
                .map(SignedDuration::from_secs),
            started: text(job, "/status/startTime").parse().ok(),
            waits_for_end: spec["podReplacementPolicy"] == "Failed"
                || spec["podFailurePolicy"].is_object(),
            misplaced_annotation: misplaced(&job["metadata"], &spec["template"]),
            retries: is_whole.then(|| Retries::new(job)),
        }
    }
}

impl Retries {
    fn new(job: &Value) -> Self {
        let (spec, status) = (&job["spec"], &job["status"]);
        let actions = EXIT_CODES.map(|it| action(spec, it));
        let count = |field: &str| status[field].as_i64().unwrap_or(0);
        let uncounted = items(status, "/uncountedTerminatedPods/failed").len() as i64;
        let counts_late = spec["podReplacementPolicy"] == "Failed";
        let ending = if counts_late { count("terminating") } else { 0 };
        let per_index = spec["backoffLimitPerIndex"].as_i64();
        let default_limit = per_index.map_or(DEFAULT_BACKOFF_LIMIT, |_| i64::MAX);
        Self {
            fatal_action: (actions.into_iter().find(|it| it.starts_with("Fail"))).map(Sym::new),
            ignores_evictions: actions.iter().all(|it| *it == "Ignore"),
            starts_no_more: spec["completions"].is_null() && count("succeeded") > 0,
            backoff_limit: spec["backoffLimit"].as_i64().unwrap_or(default_limit),
            backoff_limit_per_index: per_index,
            failures: (count("failed").saturating_add(uncounted)).saturating_add(ending),
        }
    }

    /// How many of its pods may be evicted before it fails, if none has an index that has failed
    /// more than `index_failures` times.
    pub fn left(&self, index_failures: u32) -> i64 {
        let is_used_up = |limit| i64::from(index_failures) >= limit;
        match self.fatal_action.is_some() || self.starts_no_more {
            true => 0,
            false if self.ignores_evictions => i64::MAX,
            false if self.backoff_limit_per_index.is_some_and(is_used_up) => 0,
            false => self.backoff_limit.saturating_sub(self.failures),
        }
    }
}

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
