//! The writes of a move.

use std::time::Duration;

use tokio::time::Instant;
use tracing::info;

use super::App;
use super::actions::report;
use crate::engine::{MoveRefusal, MoveStep, MoveWrite, RELEASED_FROM};
use crate::kube::{Api, ApiError, Versioned};
use crate::model::Pod;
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
        MoveWrite::Evict | MoveWrite::Release => version.to_string(),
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
            info!(pod = ?pod.to_string(), ?from, ?to, "moving a pod");
            let recorded = api.report_move(pod, from, to).await;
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

pub(super) async fn restore(api: &Api, pod: &Pod) {
    match api.restore_to_replica_set(pod).await {
        Ok(()) => info!(pod = ?pod.to_string(), "gave a released pod back to its ReplicaSet"),
        Err(error) => report(pod, "give back to its ReplicaSet", &error),
    }
}
