//! Deleting victims: none unless all can go, and none on the word of a cache that is behind.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use jiff::Timestamp;
use tokio::time::{Instant, sleep};
use tracing::{debug, info};

use super::App;
use super::actions::report;
use crate::engine::{Confirmation, Eviction, Evictor, Fate};
use crate::kube::{Api, ApiError, Versioned};
use crate::metrics::METRICS;
use crate::model::Pod;

const MARKS_SHOW_WITHIN: Duration = Duration::from_secs(3);
const CACHE_POLL: Duration = Duration::from_millis(5);

/// Returns what became of each victim.
pub async fn evict(app: &App, api: &Api, eviction: &Eviction) -> Vec<Fate> {
    let victims = || eviction.victims.iter();
    let objections = join_all(victims().map(|victim| rehearse(api, victim))).await;
    if objections.iter().any(Option::is_some) {
        return Vec::from_iter(objections.iter().map(|fate| fate.unwrap_or(Fate::Spared)));
    }

    let mark = |victim| api.mark_preempted(victim, &eviction.preemptor);
    let marks = join_all(victims().map(|victim| mark(victim))).await;
    let is_as_cached = |(victim, mark): (&Arc<Pod>, &Result<Versioned, ApiError>)| {
        mark.as_ref()
            .is_ok_and(|marked| marked.pod.labels == victim.labels)
    };
    let may_delete = victims().zip(&marks).all(is_as_cached) && is_confirmed(app, eviction).await;
    let finish = async |(victim, mark): (&Arc<Pod>, Result<Versioned, ApiError>)| {
        let fate = match mark {
            Ok(marked) if may_delete => delete(api, &marked, eviction).await,
            Ok(_) => Fate::Spared,
            Err(error @ ApiError::NoAnswer(_)) => return fate_after(victim, &error),
            Err(error) => return without_doubt(fate_after(victim, &error)),
        };
        if matches!(fate, Fate::Spared | Fate::Refused)
            && let Err(error) = api.unmark_preempted(victim).await
        {
            report(victim, "clear DisruptionTarget", &error);
            return Fate::Unknown;
        }
        fate
    };
    let mut endings = Vec::new();
    for pair in victims().zip(marks) {
        endings.push(finish(pair));
    }
    join_all(endings).await
}

/// A dry run, since one refusal would make the other victims' eviction needless. `None` if the
/// pod can be deleted, and has the labels by which it was chosen.
async fn rehearse(api: &Api, victim: &Pod) -> Option<Fate> {
    match api.rehearse_delete(victim).await {
        Ok(fresh) => (fresh.pod.labels != victim.labels).then_some(Fate::Spared),
        Err(error) => Some(without_doubt(fate_after(victim, &error))),
    }
}

async fn is_confirmed(app: &App, eviction: &Eviction) -> bool {
    let deadline = Instant::now() + MARKS_SHOW_WITHIN;
    loop {
        let confirmation = app
            .current_engine()
            .confirm_eviction(eviction, Timestamp::now());
        match confirmation {
            Confirmation::Confirmed => return true,
            Confirmation::CacheIsBehind if Instant::now() < deadline => sleep(CACHE_POLL).await,
            cause => {
                info!(preemptor = ?eviction.preemptor.to_string(), ?cause, "called an eviction off");
                return false;
            }
        }
    }
}

async fn delete(
    api: &Api,
    marked: &Versioned,
    Eviction {
        preemptor, node, ..
    }: &Eviction,
) -> Fate {
    let victim = &marked.pod;
    if let Err(error) = api.delete(marked).await {
        return fate_after(victim, &error);
    }
    METRICS.evictions.inc();
    info!(victim = ?victim.to_string(), preemptor = ?preemptor.to_string(), ?node, "evicted a pod");
    if let Err(error) = api.report_preempted(victim, preemptor, node).await {
        report(victim, "record an event", &error);
    }
    Fate::Deleted
}

fn fate_after(victim: &Pod, error: &ApiError) -> Fate {
    report(victim, "evict", error);
    match error {
        ApiError::Status { code: 404, .. } => Fate::Deleted,
        // It has changed meanwhile, or the trouble is not with this pod.
        ApiError::Status {
            code: 401 | 409 | 429,
            ..
        }
        | ApiError::NotSent(_) => Fate::Spared,
        // An admission webhook that fails gives 500.
        ApiError::Status {
            code: 400..=407 | 410..=500,
            ..
        } => Fate::Refused,
        ApiError::Status { .. } | ApiError::NoAnswer(_) => Fate::Unknown,
    }
}

/// For a request that could not have deleted anything.
fn without_doubt(fate: Fate) -> Fate {
    match fate {
        Fate::Unknown => Fate::Spared,
        known => known,
    }
}

/// Finds out whether a victim is still running. Clearing nodesift's own mark changes the pod's
/// version, so that a delete that is still on its way fails.
pub async fn verify(app: &App, api: &Api, victim: &Pod, evictor: Evictor) {
    let is_running = |fresh: &Pod| fresh.uid == victim.uid && !fresh.status.terminating;
    let asked_at = Timestamp::now();
    let survives = async {
        let fresh = api
            .read_pod(&victim.namespace, &victim.name, api.deadline())
            .await?;
        Ok::<_, ApiError>(match fresh.filter(is_running) {
            Some(fresh) if fresh.status.preempted && evictor == Evictor::Nodesift => {
                is_running(&api.unmark_preempted(victim).await?.pod)
            }
            fresh => fresh.is_some(),
        })
    };
    match survives.await {
        Ok(true) => app.engine().victim_survived(&victim.uid, asked_at),
        Ok(false) => {}
        Err(error) => {
            debug!(victim = ?victim.to_string(), error = ?error.to_string(), "cannot settle an eviction yet")
        }
    }
}
