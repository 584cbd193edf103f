//! Carrying out what the engine decides between requests.

use std::sync::Arc;

use tracing::{debug, warn};

use super::{App, Backend, eviction, moves};
use crate::engine::Action;
use crate::kube::{Api, ApiError};
use crate::metrics::METRICS;
use crate::model::{Pod, Sym};

impl App {
    pub(super) fn carry_out(self: &Arc<Self>, actions: Vec<Action>) {
        for action in actions {
            tokio::spawn(carry_out(self.clone(), action));
        }
    }
}

async fn carry_out(app: Arc<App>, action: Action) {
    let Backend::Live(api) = &app.backend else {
        return;
    };
    match action {
        Action::Wake(pod) => match api.wake(&pod).await {
            Ok(_) => {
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
        Action::MarkScheduled(pod) => match api.mark_scheduled(&pod).await {
            Ok(()) => drop(METRICS.batch_repairs.inc()),
            Err(error) => report(&pod, "mark as scheduled", &error),
        },
        Action::WithdrawNomination(pod) => {
            if let Err(error) = api.nominate(&pod, None).await {
                report(&pod, "withdraw a nomination", &error);
            }
        }
        Action::Evict(eviction) => {
            let (fates, was_confirmed) = eviction::evict(&app, api, &eviction).await;
            let further = {
                let mut engine = app.engine();
                engine.finish_eviction(&eviction, &fates, was_confirmed, app.now());
                engine.take_actions()
            };
            app.carry_out(further);
        }
        Action::EvictMember(member) => {
            let evict = eviction::evict_member(&app, api, &member);
            app.verifications.run(&member.uid, evict).await
        }
        Action::VerifyVictim(victim, evictor) => {
            let verify = eviction::verify(&app, api, &victim, evictor);
            app.verifications.run(&victim.uid, verify).await
        }
        Action::Warn(pod, reason, note) => {
            warn!(pod = ?pod.to_string(), reason, ?note, "recording a warning");
            if let Err(error) = api.warn(&pod, reason, &note).await {
                report(&pod, "record an event", &error);
            }
        }
        Action::Move(step) => moves::write(&app, api, &step).await,
        Action::ReviewMove(plan) => moves::review(&app, api, &plan).await,
        Action::Restore(pod) => {
            let restore = moves::restore(api, &pod);
            app.verifications.run(&pod.uid, restore).await
        }
        Action::Verify(pod) => {
            let verify = verify_bind(&app, api, &pod);
            app.verifications.run(&pod.uid, verify).await
        }
    }
}

async fn verify_bind(app: &App, api: &Api, pod: &Pod) {
    if app.engine().reservations().get(&pod.uid).is_none() {
        return;
    }
    let settle = |found| app.engine().settle(&pod.uid, found, app.now());
    let mut result = api.find(pod, api.deadline()).await.map(settle);
    if result.is_ok() && app.engine().is_bind_in_doubt(&pod.uid) {
        result = api.wake(pod).await.map(settle);
    }
    if let Err(error) = result {
        debug!(pod = ?pod.to_string(), error = ?error.to_string(), "cannot tell yet whether a bind succeeded; the pod's room stays reserved")
    }
}

pub(super) fn report(pod: &Pod, write: &str, error: &ApiError) {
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
            app.engine().nomination_failed(&pod.uid, node, app.now());
        }
    }
}
