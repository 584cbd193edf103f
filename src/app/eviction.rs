//! Deleting victims: none unless all can go, and none on the word of a cache that is behind.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use tokio::time::{Instant, sleep, timeout_at};
use tracing::{debug, info};

use super::App;
use super::actions::report;
use crate::engine::history::{DECISIONS, eviction_reason};
use crate::engine::{Confirmation, Eviction};
use crate::kube::{Api, ApiError, Versioned};
use crate::metrics::METRICS;
use crate::model::Pod;
use crate::planner::victims::{Evictor, Fate};

const MARKS_SHOW_WITHIN: Duration = Duration::from_secs(3);
const MARK_ATTEMPTS: usize = 4;
const CACHE_POLL: Duration = Duration::from_millis(5);

/// Returns what became of each victim, and whether the deletes were sent.
pub async fn evict(app: &App, api: &Api, eviction: &Eviction) -> (Vec<Fate>, bool) {
    let victims = || eviction.victims.iter();
    let rehearsals = join_all(victims().map(|victim| rehearse(api, victim))).await;
    if rehearsals.iter().any(Result::is_err) {
        let fates = (rehearsals.into_iter()).map(|it| it.err().unwrap_or(Fate::Spared));
        return (fates.collect(), false);
    }

    let has_grounds = || app.check_grounds(api, eviction);
    if !has_grounds().await {
        return (vec![Fate::Spared; eviction.victims.len()], false);
    }

    let marks = (rehearsals.into_iter().flatten()).map(|it| mark(api, it, &eviction.preemptor));
    let marks = join_all(marks).await;
    let is_as_cached = |(victim, mark): (&Arc<Pod>, &Result<Versioned, ApiError>)| {
        mark.as_ref()
            .is_ok_and(|marked| marked.pod.labels == victim.labels)
    };
    let may_delete = victims().zip(&marks).all(is_as_cached)
        && app.confirm_leadership().await.is_ok()
        && has_grounds().await
        && is_confirmed(app, eviction).await;
    let has_gangs = app.settings().has_gangs();
    let deletes = victims().zip(marks).map(async |(victim, mark)| match mark {
        Ok(marked) if may_delete => delete(api, &marked, has_gangs, &eviction.preemptor).await,
        Ok(_) => Fate::Spared,
        Err(error) => fate_after(victim, &error),
    });
    let fates = join_all(deletes).await;
    let fated = || victims().zip(&fates);
    let deleted = fated().filter(|(_, fate)| may_delete && has_gangs && **fate == Fate::Deleted);
    let begun = Vec::from_iter(deleted.filter_map(|(victim, _)| victim.gang()));
    let endings = fated().map(async |(victim, &fate)| match fate {
        Fate::Deleted => fate,
        // It keeps its mark, by which even another process would know to finish its gang's eviction.
        _ if victim.gang().is_some_and(|it| begun.contains(&it)) => Fate::Unknown,
        // A write that failed may have taken effect all the same.
        _ => match unmark(app, api, victim).await {
            Ok(Fate::Spared) => fate,
            Ok(other) => other,
            Err(error) => {
                report(victim, "clear DisruptionTarget", &error);
                Fate::Unknown
            }
        },
    });
    (join_all(endings).await, may_delete)
}

/// A victim that has changed since it was read is read again, since another may have marked it.
async fn mark(api: &Api, mut victim: Versioned, preemptor: &Pod) -> Result<Versioned, ApiError> {
    for _ in 1..MARK_ATTEMPTS {
        match api.mark_preempted(&victim, preemptor).await {
            Err(error) if error.is(409) => victim = api.rehearse_delete(&victim.pod).await?,
            marked => return marked,
        }
    }
    api.mark_preempted(&victim, preemptor).await
}

/// kube-scheduler makes no dry run, and would leave part of a gang. Says whether all can be deleted.
pub async fn rehearse_for_scheduler(
    app: &App,
    api: &Api,
    members: &[Arc<Pod>],
    deadline: Instant,
) -> bool {
    let rehearsals = (members.iter()).map(|it| timeout_at(deadline, rehearse(api, it)));
    let mut can_all_go = true;
    for (member, rehearsal) in members.iter().zip(join_all(rehearsals).await) {
        match rehearsal.unwrap_or(Err(Fate::Spared)) {
            Ok(_) | Err(Fate::Deleted) => {}
            Err(Fate::Spared | Fate::Unknown) => can_all_go = false,
            Err(Fate::Refused) => {
                app.engine().victim_refused(&member.uid, app.now());
                can_all_go = false;
            }
        }
    }
    can_all_go
}

/// The write also makes a clearing of nodesift's own mark fail, if one is on its way.
pub async fn mark_for_scheduler(api: &Api, victims: &[Arc<Pod>], preemptor: &Pod) {
    let marks = victims.iter().map(async |victim| {
        if let Err(error) = api.mark_as_scheduler_does(victim, preemptor).await {
            report(victim, "set DisruptionTarget", &error);
        }
    });
    join_all(marks).await;
}

/// For a member that still runs although the rest of its gang has been evicted.
pub async fn evict_member(app: &App, api: &Api, member: &Pod) {
    let evicted = async {
        api.mark_last_member(member).await?;
        api.delete_as_it_is(member).await
    };
    match evicted.await {
        Ok(()) => {
            METRICS.evictions.inc();
            let node = member.node_name.as_deref();
            let reason = "the rest of its pod group had been evicted";
            info!(target: DECISIONS, victim = member.to_string(), node, reason, "evicted a pod");
        }
        Err(error) if fate_after(member, &error) == Fate::Refused => {
            (app.engine()).victim_refused(&member.uid, app.now())
        }
        Err(_) => {}
    }
}

/// A dry run, since one refusal would make the other victims' eviction needless. Returns the pod
/// as it is now, if it can be deleted and has the labels by which it was chosen.
async fn rehearse(api: &Api, victim: &Pod) -> Result<Versioned, Fate> {
    match api.rehearse_delete(victim).await {
        Ok(fresh) if fresh.pod.labels == victim.labels => Ok(fresh),
        Ok(_) => Err(Fate::Spared),
        Err(error) => Err(fate_after(victim, &error)),
    }
}

async fn is_confirmed(app: &App, eviction: &Eviction) -> bool {
    let deadline = Instant::now() + MARKS_SHOW_WITHIN;
    loop {
        let confirmation = app.current_engine().confirm_eviction(eviction, app.now());
        match confirmation {
            Confirmation::Confirmed => return true,
            Confirmation::CacheIsBehind if Instant::now() < deadline => sleep(CACHE_POLL).await,
            unconfirmed => {
                let cause = match unconfirmed {
                    Confirmation::CacheIsBehind => "the watch of pods did not catch up in time",
                    _ => "the victims are no longer needed, enough, or allowed to go",
                };
                info!(preemptor = ?eviction.preemptor.to_string(), ?cause, "called an eviction off");
                return false;
            }
        }
    }
}

async fn delete(api: &Api, marked: &Versioned, has_gangs: bool, preemptor: &Pod) -> Fate {
    let victim = &marked.pod;
    let node = victim.node_name.as_deref().unwrap_or_default();
    let is_member = has_gangs && victim.gang().is_some();
    let deleted = match api.delete(marked).await {
        // The rest of its gang is going, and would be replaced one by one beside a survivor.
        Err(error) if is_member && error.is(409) => api.delete_as_it_is(victim).await,
        deleted => deleted,
    };
    if let Err(error) = deleted {
        return fate_after(victim, &error);
    }
    METRICS.evictions.inc();
    let reason = match victim.is_in_gang_with(preemptor) {
        true => "its pod group had been below its minimum for restartAfter".to_owned(),
        false => eviction_reason(preemptor, Evictor::Nodesift),
    };
    info!(target: DECISIONS, victim = victim.to_string(), preemptor = preemptor.to_string(), node, reason, "evicted a pod");
    if !victim.is_in_gang_with(preemptor)
        && let Err(error) = api.report_preempted(victim, preemptor, node).await
    {
        report(victim, "record an event", &error);
    }
    Fate::Deleted
}

/// What an error means for a victim that turns out to be still running.
fn fate_after(victim: &Pod, error: &ApiError) -> Fate {
    report(victim, "evict", error);
    let ApiError::Status { code, .. } = error else {
        return Fate::Spared;
    };
    match code {
        404 => Fate::Deleted,
        // It has changed meanwhile, or the trouble is not with this pod.
        401 | 408 | 409 | 429 => Fate::Spared,
        // An admission webhook that fails gives 500.
        400..=500 => Fate::Refused,
        _ => Fate::Spared,
    }
}

/// `None` if the victim is terminating or gone.
async fn read_if_running(api: &Api, victim: &Pod) -> Result<Option<Versioned>, ApiError> {
    let fresh = (api.read_pod(&victim.namespace, &victim.name, api.deadline())).await?;
    Ok(fresh.filter(|Versioned { pod, .. }| pod.uid == victim.uid && !pod.status.terminating))
}

/// Clearing the mark changes the pod's version, so a delete that is still on its way then fails.
/// A pod that is terminating keeps its condition, which tells its controller why it ended.
/// So does one that kube-scheduler may be deleting, whose fate is unknown for that long.
async fn unmark(app: &App, api: &Api, victim: &Pod) -> Result<Fate, ApiError> {
    let Some(fresh) = read_if_running(api, victim).await? else {
        return Ok(Fate::Deleted);
    };
    if fresh.pod.status.preempted {
        if app.engine().victims().marks.must_keep(&victim.uid) {
            return Ok(Fate::Unknown);
        }
        // A scheduler's mark is for the disruption controller to clear.
        if fresh.pod.status.is_marked_by_nodesift {
            api.unmark_preempted(&fresh).await?;
        }
    }
    Ok(Fate::Spared)
}

/// Finds out whether a victim that the watch does not show terminating is still running.
pub async fn verify(app: &App, api: &Api, victim: &Pod, evictor: Evictor) {
    let asked_at = app.now();
    let is_running = match evictor {
        Evictor::Nodesift => (unmark(app, api, victim).await).map(|fate| fate == Fate::Spared),
        Evictor::Scheduler => (read_if_running(api, victim).await).map(|fresh| fresh.is_some()),
    };
    match is_running {
        Ok(true) => app
            .engine()
            .victim_survived(&victim.uid, asked_at, app.now()),
        Ok(false) => {}
        Err(error) => {
            debug!(victim = ?victim.to_string(), error = ?error.to_string(), "cannot settle an eviction yet")
        }
    }
}
