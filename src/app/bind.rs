//! The bind verb: take the room, create the Binding, and account for whatever came of it.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, anyhow, bail, ensure};
use tokio::time::Instant;

use super::{App, Backend};
use crate::engine::{BindOutcome, BindStart, Found};
use crate::kube::{Api, ApiError, RateToken};
use crate::model::{Pod, Sym, Version, api_struct};

/// Before kube-scheduler gives up on the request, however long the bind was held.
const ANSWER_WITHIN: Duration = Duration::from_secs(27);
const CONFLICT_RETRIES: u32 = 8;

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
        self.wait_until_acting().await?;
        let (namespace, name) = (&request.pod_namespace, &request.pod_name);
        let known = self.engine().pod_to_bind(namespace, name, &request.pod_uid);
        match &self.backend {
            Backend::Live(api) => self.bind_live(api, known, &request).await,
            Backend::Snapshot => {
                let pod =
                    known.context("the pod is not in the snapshot, and was not filtered here")?;
                if self.begin_bind(&pod, &request.node).await? == BindStart::Proceed {
                    let now = self.now();
                    let bound = Arc::new(pod.placed_on(Sym::new(&request.node), now));
                    self.engine().apply(bound.into(), now);
                }
                Ok(())
            }
            Backend::None => {
                known.inspect(|pod| self.engine().release(&pod.uid, self.now()));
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
        // A request that was made by hand may give no version.
        let pod = match known.filter(|pod| pod.node_name.is_some() || pod.version() > 0) {
            Some(pod) => pod,
            None => {
                let fresh = api.read_pod(&request.pod_namespace, &request.pod_name, deadline);
                let pod = fresh.await?.context("there is no such pod")?.pod;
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
        self.send_binding(api, None, &pod, node, deadline).await
    }

    /// Binds a pod whose room is taken, and tells the engine what came of it. Succeeds if the pod
    /// is on that node.
    ///
    /// Each Binding names the pod's version, so that a later write to the pod can make it fail.
    /// Anybody else's write does that too, and then it is sent again.
    pub(super) async fn send_binding(
        &self,
        api: &Api,
        mut token: Option<RateToken>,
        pod: &Pod,
        node: &str,
        deadline: Instant,
    ) -> anyhow::Result<()> {
        let cached_version =
            || (self.engine().cluster().pod(&pod.uid)).map_or(0, |it| it.version());
        let (mut version, mut retries) = (pod.version().max(cached_version()), 0..CONFLICT_RETRIES);
        let (outcome, error, found) = loop {
            let Err(error) = api.bind(token.take(), pod, version, node, deadline).await else {
                (self.engine()).finish_bind(&pod.uid, BindOutcome::Accepted, self.now());
                return Ok(());
            };
            let (outcome, mut found) = (outcome_of(&error, version), None);
            let cached = cached_version();
            // A conflict or a lost reply may both mean that the pod is where it should be.
            if (matches!(outcome, BindOutcome::Unknown(_)) || (error.is(409) && cached <= version))
            {
                found = api.find(pod, deadline).await.ok();
            }
            let latest = match found {
                Some(Found::Pending(fresh)) => fresh,
                Some(_) => 0,
                None => cached,
            };
            if !error.is(409) || latest <= version || retries.next().is_none() {
                break (outcome, error, found);
            }
            version = latest;
        };
        let (mut engine, now) = (self.engine(), self.now());
        if let Some(found) = &found {
            engine.settle(&pod.uid, found.clone(), now);
        }
        engine.finish_bind(&pod.uid, outcome, now);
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

fn outcome_of(error: &ApiError, version: Version) -> BindOutcome {
    match error {
        ApiError::NotSent(_)
        | ApiError::Status {
            code: 400..=407 | 409..=499,
            ..
        } => BindOutcome::Refused,
        ApiError::Status { .. } | ApiError::NoAnswer(_) => BindOutcome::Unknown(version),
    }
}
