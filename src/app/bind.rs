//! The bind verb: take the room, create the Binding, and account for whatever came of it.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, anyhow, bail, ensure};
use jiff::Timestamp;
use tokio::time::Instant;

use super::{App, Backend};
use crate::engine::{BindOutcome, BindStart, Found};
use crate::kube::{Api, ApiError};
use crate::model::{Pod, Sym, api_struct};

/// Before kube-scheduler gives up on the request, however long the bind was held.
const ANSWER_WITHIN: Duration = Duration::from_secs(27);

api_struct! {
    pub struct BindRequest {
        pod_name: String,
        pod_namespace: String,
        pod_uid: String,
        node: String,
    }
}

impl App {
    pub async fn bind(&self, mut request: BindRequest) -> anyhow::Result<()> {
        ensure!(!request.pod_name.is_empty(), "the request has no PodName");
        ensure!(!request.node.is_empty(), "the request has no Node");
        if request.pod_namespace.is_empty() {
            request.pod_namespace.push_str("default");
        }
        let known =
            self.engine()
                .pod_to_bind(&request.pod_namespace, &request.pod_name, &request.pod_uid);
        match &self.backend {
            Backend::Live(api) => self.bind_live(api, known, &request).await,
            Backend::Snapshot => {
                let pod =
                    known.context("the pod is not in the snapshot, and was not filtered here")?;
                if self.begin_bind(&pod, &request.node).await? == BindStart::Proceed {
                    let now = Timestamp::now();
                    let bound = Arc::new(pod.placed_on(Sym::new(&request.node), now));
                    self.engine().apply(bound.into(), now);
                }
                Ok(())
            }
            Backend::None => {
                known.inspect(|pod| self.engine().release(&pod.uid, Timestamp::now()));
                bail!(
                    "nodesift has no cluster to bind in; start it with --kubeconfig or --snapshot"
                )
            }
        }
    }

    async fn bind_live(
        &self,
        api: &Api,
        known: Option<Arc<Pod>>,
        request: &BindRequest,
    ) -> anyhow::Result<()> {
        let (mut deadline, node) = (api.deadline(), request.node.as_str());
        let latest = Instant::now() + ANSWER_WITHIN;
        let pod = match known {
            Some(pod) => pod,
            None => {
                let fresh = api
                    .read_pod(&request.pod_namespace, &request.pod_name, deadline)
                    .await?;
                let pod = fresh.context("there is no such pod")?.pod;
                ensure!(
                    request.pod_uid.is_empty() || *pod.uid == request.pod_uid,
                    "the pod of that name has another UID"
                );
                if let Some(bound_to) = &pod.node_name {
                    return expect_node(bound_to, node);
                }
                Arc::new(pod)
            }
        };
        if self.begin_bind(&pod, node).await? == BindStart::AlreadyBound {
            return Ok(());
        }
        if pod.gang().is_some() {
            deadline = api.deadline().min(latest);
        }
        let reply = api.bind(&pod, node, deadline).await;
        self.account_for_bind(api, &pod, node, reply, deadline)
            .await
    }

    /// Tells the engine what came of a Binding. Succeeds if the pod is on that node.
    pub(super) async fn account_for_bind(
        &self,
        api: &Api,
        pod: &Pod,
        node: &str,
        reply: Result<(), ApiError>,
        deadline: Instant,
    ) -> anyhow::Result<()> {
        let Err(error) = reply else {
            self.engine()
                .finish_bind(&pod.uid, BindOutcome::Accepted, Timestamp::now());
            return Ok(());
        };

        // A conflict or a lost reply may both mean that the pod is where it should be.
        let outcome = outcome_of(&error, deadline);
        let is_worth_a_look = error.is(409) || matches!(outcome, BindOutcome::Unknown { .. });
        let asked_at = Timestamp::now();
        let found = if is_worth_a_look {
            api.find(pod, deadline).await.ok()
        } else {
            None
        };
        let mut engine = self.engine();
        if let Some(found) = &found {
            engine.settle(&pod.uid, found.clone(), asked_at, Timestamp::now());
        }
        engine.finish_bind(&pod.uid, outcome, Timestamp::now());
        match found {
            Some(Found::Bound(bound_to)) => expect_node(&bound_to, node),
            _ => Err(anyhow!(error)),
        }
    }
}

fn expect_node(bound_to: &str, wanted: &str) -> anyhow::Result<()> {
    ensure!(
        bound_to == wanted,
        "the pod is already bound to node {bound_to}"
    );
    Ok(())
}

fn outcome_of(error: &ApiError, deadline: Instant) -> BindOutcome {
    let unknown_for = |wait: Duration| BindOutcome::Unknown {
        until: Timestamp::now() + wait,
    };
    match error {
        ApiError::NotSent(_)
        | ApiError::Status {
            code: 400..=407 | 409..=499,
            ..
        } => BindOutcome::Refused,
        // The API server's own last word, as against a gateway's that has stopped waiting.
        ApiError::Status { code: 500, .. } => unknown_for(Duration::ZERO),
        ApiError::Status { .. } | ApiError::NoAnswer(_) => {
            unknown_for(deadline.saturating_duration_since(Instant::now()))
        }
    }
}
