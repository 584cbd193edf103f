//! Whether a Job survives the eviction of one of its pods.

use super::marks::Marks;
use super::verdict::{Draw, Terms, Veto};
use crate::model::{Job, Pod, WorkloadName};

/// Adds what the eviction takes of the Job's retries to `terms`.
pub(super) fn check(
    job: Option<&Job>,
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
    let Some((job, retries)) = job.and_then(|it| Some((it, it.retries.as_ref()?))) else {
        return unless_safe(format!(
            "belongs to {name}, whose backoffLimit is not known here, so an eviction might fail it"
        ));
    };
    let fails = |cause: &str| {
        Veto::lost(format!(
            "belongs to {name}, which the eviction would fail: {cause}"
        ))
    };
    if let Some(action) = &retries.fatal_action {
        return Err(fails(&format!("its podFailurePolicy says {action}")));
    }
    if retries.starts_no_more {
        return Err(Veto::lost(format!(
            "belongs to {name}, which has no completions and a pod that has succeeded, so it starts no other"
        )));
    }
    if job.active_deadline.is_some() {
        unless_safe(format!(
            "belongs to {name}, which may miss its activeDeadlineSeconds if the pod starts over"
        ))?;
    }
    if retries.ignores_evictions {
        return Ok(());
    }
    terms
        .risks
        .push("it uses one of its Job's retries".to_owned());
    let is_used_up = |limit: &i64| i64::from(pod.status.index_failures) >= *limit;
    if let Some(limit) = retries.backoff_limit_per_index.filter(is_used_up) {
        return Err(fails(&format!(
            "its index has used up a backoffLimitPerIndex of {limit}"
        )));
    }
    let (limit, failed) = (retries.backoff_limit, retries.failures);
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
