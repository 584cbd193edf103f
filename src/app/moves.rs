//! The reads and writes of a move.

use std::time::Duration;

use serde_json::Value;
use tokio::time::Instant;
use tracing::info;

use super::actions::report;
use super::{App, premises};
use crate::engine::{MoveRefusal, MoveStep, MoveWrite, RELEASED_FROM};
use crate::kube::{Api, ApiError, Selection, Versioned};
use crate::model::json::text;
use crate::model::{Kind, Pod, Related};
use crate::planner::PlannedMove;

/// An older answer says too little about the moment of the write.
const READ_TIMEOUT: Duration = Duration::from_secs(2);

pub(super) async fn write(app: &App, api: &Api, step: &MoveStep) {
    if let Err(refusal) = send(api, step).await {
        (app.engine()).move_refused(&step.plan.pod, step.write, refusal, app.now());
    }
}

async fn send(api: &Api, step: &MoveStep) -> Result<(), MoveRefusal> {
    let PlannedMove {
        pod,
        version,
        from,
        to,
        ..
    } = &step.plan;
    let deadline = Instant::now() + READ_TIMEOUT;
    let version = match step.write {
        MoveWrite::Evict | MoveWrite::Release => {
            check_premises(api, &step.plan, deadline).await?;
            version.to_string()
        }
        MoveWrite::Retire => {
            let is_released = |it: &Pod| it.labels.text(RELEASED_FROM).is_some();
            read(api, pod, is_released, deadline).await?.version
        }
    };
    if let Some(cover) = &step.cover {
        read(api, cover, Pod::is_serving, deadline).await?;
    }
    let result = match step.write {
        MoveWrite::Release => api.release_from_replica_set(pod, &version).await,
        MoveWrite::Evict | MoveWrite::Retire => api.evict(pod, &version).await,
    };
    match result {
        Ok(()) if step.write == MoveWrite::Retire => {}
        Ok(()) => {
            let reason = step.plan.reason();
            info!(pod = ?pod.to_string(), ?from, ?to, ?reason, "moving a pod");
            let recorded = api.report_move(pod, to, &reason).await;
            recorded.unwrap_or_else(|error| report(pod, "record an event", &error));
        }
        Err(ApiError::NotSent(_)) => return Err(MoveRefusal::ForNow),
        Err(error) if error.is(401) || error.is(429) => return Err(MoveRefusal::ForNow),
        Err(error) if error.is(404) || error.is(409) => return Err(MoveRefusal::Outdated),
        Err(error) if error.is_final() => return Err(MoveRefusal::ForGood(error.to_string())),
        // It may have taken effect, which the watch will show. If not, the move runs out of time.
        Err(error) => report(pod, "move", &error),
    }
    Ok(())
}

async fn check_premises(
    api: &Api,
    plan: &PlannedMove,
    deadline: Instant,
) -> Result<(), MoveRefusal> {
    match premises::still_hold(api, plan, deadline).await {
        Ok(true) => Ok(()),
        Ok(false) => Err(MoveRefusal::Outdated),
        Err(error) => {
            report(&plan.pod, "read what a move was planned by", &error);
            Err(MoveRefusal::ForNow)
        }
    }
}

pub(super) async fn review(app: &App, api: &Api, plan: &PlannedMove) {
    let deadline = Instant::now() + READ_TIMEOUT;
    if let Err(MoveRefusal::Outdated) = check_premises(api, plan, deadline).await {
        app.engine().move_outdated(&plan.pod);
    }
}

/// The pod as it is now, if it is still as the cache has it in what `is_fit` looks at.
async fn read(
    api: &Api,
    pod: &Pod,
    is_fit: impl Fn(&Pod) -> bool,
    deadline: Instant,
) -> Result<Versioned, MoveRefusal> {
    let found = api.read_pod(&pod.namespace, &pod.name, deadline).await;
    let found = found
        .inspect_err(|error| report(pod, "read", error))
        .ok()
        .flatten();
    (found.filter(|it| it.pod.uid == pod.uid && is_fit(&it.pod))).ok_or(MoveRefusal::ForNow)
}

/// Whether a rollout has scaled the released pod's ReplicaSet to zero, and has no available pod yet.
/// That ReplicaSet would delete the pod at once.
async fn is_last_resort(api: &Api, pod: &Pod) -> Result<bool, ApiError> {
    let deadline = Instant::now() + READ_TIMEOUT;
    let hash = Selection::WithTemplateHash(pod.labels.text(RELEASED_FROM).unwrap_or_default());
    let sets = api
        .read_beside(pod, &Kind::ReplicaSet.api(), hash, deadline)
        .await?;
    let is_set = |it: &Value, at| it.pointer(at).and_then(Value::as_u64) > Some(0);
    for set in sets.iter().filter(|it| !is_set(it, "/spec/replicas")) {
        let name = Selection::Named(text(set, "/metadata/ownerReferences/0/name"));
        let owners = api
            .read_beside(pod, &Related::DEPLOYMENTS.api, name, deadline)
            .await?;
        if owners
            .iter()
            .any(|it| is_set(it, "/spec/replicas") && !is_set(it, "/status/availableReplicas"))
        {
            return Ok(true);
        }
    }
    Ok(false)
}

pub(super) async fn restore(api: &Api, pod: &Pod) {
    match is_last_resort(api, pod).await {
        Ok(true) => return,
        // Without `rebalance`, the role may lack that right.
        Err(error) if !error.is(403) => return report(pod, "read its ReplicaSet", &error),
        _ => {}
    }
    match api.restore_to_replica_set(pod).await {
        Ok(()) => {
            info!(pod = ?pod.to_string(), "a move did not finish, so the pod is back in its ReplicaSet")
        }
        Err(error) => report(pod, "give back to its ReplicaSet", &error),
    }
}
