//! Carrying out the writes that ask an autoscaler for nodes.

use std::sync::Arc;

use futures_util::{StreamExt, stream};
use serde_json::{Value, json};
use tracing::{info, warn};

use super::App;
use super::actions::report;
use crate::kube::{Api, ApiError};
use crate::metrics::METRICS;
use crate::model::Pod;
use crate::sandbox::scale_up::{Lift, NewPlaceholder, Notice, Round, Writes};

const WRITES_AT_ONCE: usize = 8;
/// In one round.
const MOST_MARKERS: usize = 200;
const MOST_EVENTS: usize = 20;

impl App {
    /// Says whether every write has succeeded.
    pub(super) async fn carry_out_orders(
        &self,
        api: &Api,
        mut writes: Writes,
        round: &Round,
    ) -> bool {
        let id = Some(round.sender.id.as_str());
        writes.to_mark.truncate(MOST_MARKERS);
        writes.to_unmark.truncate(MOST_MARKERS);
        let delete = async |pod: Arc<Pod>| {
            check(
                &pod,
                "delete a placeholder",
                api.delete_as_it_is(&pod).await,
            )
        };
        let has_no_surplus = each(writes.surplus, delete).await;
        let mut results = vec![has_no_surplus, each(writes.lifts, |it| lift(api, it)).await];
        // A marker would turn a surplus placeholder into a further node.
        if has_no_surplus {
            let mark =
                async |pod: Arc<Pod>| check(&pod, "set its marker", api.set_marker(&pod, id).await);
            results.push(each(writes.to_mark, mark).await);
            results.push(
                self.create_placeholders(api, writes.missing, round, &mut writes.news)
                    .await,
            );
            let announce = async |(pod, message): (Arc<Pod>, String)| {
                check(
                    &pod,
                    "set its condition",
                    api.announce(&pod, &message).await,
                )
            };
            results.push(each(writes.unannounced, announce).await);
        }
        let unmark = async |pod: Arc<Pod>| {
            check(
                &pod,
                "take its marker off",
                api.set_marker(&pod, None).await,
            )
        };
        results.push(each(writes.to_unmark, unmark).await);
        writes.news.sort_by_key(|it| it.reason == Notice::ASKED);
        writes.news.truncate(MOST_EVENTS);
        each(writes.news, |it| record(api, it)).await;
        results.into_iter().all(|it| it)
    }

    async fn create_placeholders(
        &self,
        api: &Api,
        missing: Vec<NewPlaceholder>,
        round: &Round,
        news: &mut Vec<Notice>,
    ) -> bool {
        let (mut refused, mut role) = (Vec::new(), None);
        for placeholder in missing {
            if refused.contains(&placeholder.order) {
                continue;
            }
            let Err(error) = self.create(api, &placeholder, &mut role, round).await else {
                continue;
            };
            if !error.is_final() {
                warn!(error = ?error.to_string(), "cannot create a placeholder pod yet");
                return false;
            }
            let (NewPlaceholder { order, pod, .. }, reason) = (placeholder, Notice::STOPPED);
            let note =
                (self.orders.lock()).refuse(&order, &error.to_string(), round.clock(self.now()));
            news.extend(note.map(|note| Notice { pod, reason, note }));
            refused.push(order);
        }
        true
    }

    /// `role` keeps the reference to the ClusterRole, once that has been read.
    async fn create(
        &self,
        api: &Api,
        NewPlaceholder {
            json, pod, message, ..
        }: &NewPlaceholder,
        role: &mut Option<Value>,
        round: &Round,
    ) -> Result<(), ApiError> {
        if let Some(name) = self.identity.role.as_ref().filter(|_| role.is_none()) {
            *role = Some(api.reference_to_role(name).await?);
        }
        // Its owner's deletion takes it along, also when nodesift no longer runs.
        let waiting_pod =
            || json!({"apiVersion": "v1", "kind": "Pod", "name": pod.name, "uid": pod.uid});
        let owner =
            (role.clone()).or_else(|| (pod.namespace == round.sender.namespace).then(waiting_pod));
        let mut json = json.clone();
        json["metadata"]["ownerReferences"] = json!(owner.as_slice());
        match api.create_pod(&json).await {
            // If that fails, a later round finds it without its condition.
            Ok(created) => drop(api.announce(&created, message).await),
            Err(error) if error.is(409) => {}
            Err(error) => return Err(error),
        }
        Ok(())
    }
}

async fn each<T, F: Future<Output = bool>>(items: Vec<T>, write: impl Fn(T) -> F) -> bool {
    let results = stream::iter(items).map(write).buffered(WRITES_AT_ONCE);
    results.fold(true, async |all, one| all && one).await
}

/// A pod that has gone, or has been replaced, needs no write.
fn check(pod: &Pod, write: &str, result: Result<(), ApiError>) -> bool {
    let error = result.err().filter(|it| !it.is(404) && !it.is(409));
    error.inspect(|it| report(pod, write, it)).is_none()
}

async fn lift(api: &Api, Lift { pod, domain }: Lift) -> bool {
    let mut lifted = api.lift_gate(&pod, domain.as_ref()).await;
    // An admission policy may allow the one change and not the other.
    if domain.is_some() && lifted.as_ref().is_err_and(ApiError::is_final) {
        lifted = api.lift_gate(&pod, None).await;
    }
    check(&pod, "lift its scheduling gate", lifted)
}

async fn record(api: &Api, Notice { pod, reason, note }: Notice) -> bool {
    METRICS.count_node_order(reason);
    let recorded = if reason == Notice::ASKED {
        info!(pod = ?pod.to_string(), ?note, "asking for nodes");
        api.report_order(&pod, reason, &note).await
    } else {
        warn!(pod = ?pod.to_string(), reason, ?note, "recording a warning");
        api.warn(&pod, reason, &note).await
    };
    check(&pod, "record an event", recorded)
}
