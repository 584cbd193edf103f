//! Carrying out what the engine decides between requests.

use std::sync::Arc;

use jiff::Timestamp;
use tracing::{debug, info, warn};

use super::{App, Backend};
use crate::engine::{Action, Eviction};
use crate::kube::{Api, ApiError};
use crate::metrics::METRICS;
use crate::model::{Pod, Sym};

pub async fn carry_out(app: Arc<App>, action: Action) {
    let Backend::Live(api) = &app.backend else {
        return;
    };
    match action {
        Action::Wake(pod) => match api.wake(&pod).await {
            Ok(()) => {
                METRICS.wakeups.inc();
                debug!(pod = ?pod.to_string(), "woke a pod that would now fit");
            }
            Err(error) => report(&pod, "wake", &error),
        },
        Action::Nominate(pod, node) => nominate(&app, api, &pod, &node).await,
        Action::MarkUnschedulable(pod) => match api.mark_unschedulable(&pod).await {
            Err(error) if !error.is(409) => report(&pod, "mark as unschedulable", &error),
            _ => {}
        },
        Action::Evict(eviction) => evict(&app, api, &eviction).await,
        Action::Verify(pod) => {
            let asked_at = Timestamp::now();
            match api.find(&pod, api.deadline()).await {
                Ok(found) => app.engine().settle(&pod.uid, found, asked_at),
                Err(error) => {
                    debug!(pod = ?pod.to_string(), error = ?error.to_string(), "cannot settle a bind yet")
                }
            }
        }
    }
}

fn report(pod: &Pod, write: &str, error: &ApiError) {
    if !error.is(404) {
        warn!(pod = ?pod.to_string(), write, error = ?error.to_string(), "a write failed");
    }
}

async fn nominate(app: &App, api: &Api, pod: &Pod, node: &Sym) {
    match api.nominate(pod, Some(node)).await {
        Ok(()) => {
            METRICS.nominations.inc();
            debug!(pod = ?pod.to_string(), ?node, "nominated a node");
        }
        Err(error) => {
            report(pod, "nominate", &error);
            app.engine()
                .nomination_failed(&pod.uid, node, Timestamp::now());
        }
    }
}

async fn evict(app: &App, api: &Api, eviction: &Eviction) {
    let Eviction {
        preemptor,
        node,
        victims,
    } = eviction;
    let results = futures_util::future::join_all(
        victims
            .iter()
            .map(|victim| evict_one(api, victim, eviction)),
    )
    .await;
    let mut survivors = Vec::new();
    for (victim, error) in victims
        .iter()
        .zip(results)
        .filter_map(|(victim, result)| Some((victim, result.err()?)))
    {
        report(victim, "evict", &error);
        // Without an answer the victim may be gone, so its budget stays debited until the watch tells.
        if !error.is(404) && !matches!(error, ApiError::NoAnswer(_)) {
            survivors.push(victim.uid.clone());
        }
    }
    if !survivors.is_empty() {
        return app
            .engine()
            .eviction_failed(&preemptor.uid, &survivors, Timestamp::now());
    }
    let displaced = app.engine().eviction_succeeded(eviction, Timestamp::now());
    nominate(app, api, preemptor, node).await;
    for pod in &displaced {
        if let Err(error) = api.nominate(pod, None).await {
            report(pod, "withdraw a nomination", &error);
        }
    }
}

async fn evict_one(
    api: &Api,
    victim: &Pod,
    Eviction {
        preemptor, node, ..
    }: &Eviction,
) -> Result<(), ApiError> {
    api.mark_preempted(victim, preemptor).await?;
    api.delete(victim).await?;
    METRICS.evictions.inc();
    info!(victim = ?victim.to_string(), preemptor = ?preemptor.to_string(), ?node, "evicted a pod");
    if let Err(error) = api.report_preempted(victim, preemptor, node).await {
        report(victim, "record an event", &error);
    }
    Ok(())
}
