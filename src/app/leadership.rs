//! Electing the one replica that serves. It labels its own pod, so that a Service can select it
//! while every replica stays Ready.

use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, anyhow, bail};
use hyper::Method;
use jiff::Timestamp;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep, timeout_at};
use tracing::{info, warn};

use super::App;
use crate::kube::{Api, ApiError, is_name};

const LEADER_LABEL: &str = "nodesift/leader";
/// How long others wait after the last renewal that they saw.
const LEASE_LIFE: Duration = Duration::from_secs(15);
/// How long a renewal lets its holder write. The rest of the Lease's life is for writes to land.
const TERM: Duration = Duration::from_secs(10);
const ROUND: Duration = Duration::from_secs(2);
const REQUEST_DEADLINE: Duration = Duration::from_secs(4);
/// Time for the watch to show the last leader's last binds.
const HANDOVER: Duration = Duration::from_secs(1);

#[derive(Clone)]
pub struct LeaseName {
    namespace: String,
    name: String,
}

impl FromStr for LeaseName {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.split_once('/') {
            Some((namespace, name)) if is_name(namespace) && is_name(name) => Ok(Self {
                namespace: namespace.to_owned(),
                name: name.to_owned(),
            }),
            _ => Err("expected NAMESPACE/NAME"),
        }
    }
}

pub struct Election {
    app: Arc<App>,
    /// The one whose writes the Lease allows.
    api: Arc<Api>,
    /// With connections of its own, which never wait for the engine or for other calls.
    lease_api: Api,
    lease: LeaseName,
    /// This replica's pod, in the Lease's namespace.
    pod: String,
}

fn holder(lease: &Value) -> &str {
    lease["spec"]["holderIdentity"].as_str().unwrap_or_default()
}

impl Election {
    /// From here on this replica neither serves nor writes until it leads.
    pub fn new(
        app: Arc<App>,
        lease_api: Api,
        lease: LeaseName,
        pod: String,
    ) -> anyhow::Result<Self> {
        let api = app.api().context("--lease needs a live cluster")?;
        if !is_name(&pod) {
            bail!("--pod-name: {pod:?} is not a valid name for a pod");
        }
        api.write_until(Instant::now());
        Ok(Self {
            app,
            api,
            lease_api,
            lease,
            pod,
        })
    }

    /// Waits for the Lease and keeps it. Ends when it is lost, and the process must then end too.
    pub async fn run(&self) -> anyhow::Error {
        match self.campaign().await {
            Ok((term_ends, former)) => self.lead(term_ends, former).await,
            Err(error) => anyhow!("nodesift may not use its Lease or label its pod: {error}"),
        }
    }

    /// Returns the end of the first term, and the former leader.
    async fn campaign(&self) -> Result<(Instant, String), ApiError> {
        // Judged by this process's clock alone: the Lease's times come from another's.
        let mut seen: Option<(Value, Instant)> = None;
        // The label outlives a container that was leading when it died.
        let mut may_have_label = true;
        loop {
            let round = async {
                if may_have_label {
                    self.label(&self.pod, false).await?;
                    may_have_label = false;
                }
                self.app.synced().await;
                let lease = self.read().await?;
                // A Lease that was deleted under its holder has to run out like any other.
                let spec = &lease["spec"];
                if !spec.is_null() && seen.as_ref().is_none_or(|(last, _)| last != spec) {
                    seen = Some((spec.clone(), Instant::now()));
                }
                let is_free = seen.as_ref().is_none_or(|(spec, since)| {
                    let holder = spec["holderIdentity"].as_str().unwrap_or_default();
                    holder.is_empty() || holder == self.pod || since.elapsed() > LEASE_LIFE
                });
                if !is_free || self.app.readiness().is_err() {
                    return Ok(None);
                }
                let former = holder(&lease).to_owned();
                Ok(Some((self.claim(lease).await?, former)))
            };
            match round.await {
                Ok(Some(won)) => return Ok(won),
                Ok(None) => {}
                Err(error @ ApiError::Status { code: 403, .. }) => return Err(error),
                Err(error) if error.is(409) => {}
                Err(error) => warn!(error = ?error.to_string(), "cannot stand for election"),
            }
            sleep(ROUND.mul_f32(0.5 + fastrand::f32() / 2.0)).await;
        }
    }

    async fn lead(&self, mut term_ends: Instant, former: String) -> anyhow::Error {
        sleep(HANDOVER).await;
        info!("leading");
        let (mut has_label, mut former_has_label) = (false, is_name(&former) && former != self.pod);
        loop {
            self.api.write_until(term_ends);
            let round = async {
                if former_has_label {
                    former_has_label = self.label(&former, false).await.is_err();
                }
                if !has_label {
                    has_label = self.label(&self.pod, true).await.is_ok();
                }
                sleep(ROUND).await;
                self.renew().await
            };
            let problem = match timeout_at(term_ends, round).await {
                Ok(Ok(Some(renewed))) => {
                    term_ends = renewed;
                    continue;
                }
                Ok(Err(error)) => {
                    warn!(error = ?error.to_string(), "cannot renew the Lease");
                    continue;
                }
                Ok(Ok(None)) => "another replica holds it, or the watches are broken",
                Err(_) => "it could not be renewed in time",
            };
            self.api.write_until(Instant::now());
            return anyhow!("lost the Lease: {problem}");
        }
    }

    async fn renew(&self) -> Result<Option<Instant>, ApiError> {
        let lease = self.read().await?;
        let is_own = lease["spec"].is_null() || holder(&lease) == self.pod;
        if !is_own || self.app.readiness().is_err() {
            return Ok(None);
        }
        self.claim(lease).await.map(Some)
    }

    /// Lets another replica take over at once. To be called after the last request is answered.
    pub async fn resign(&self) {
        if !self.app.is_serving() {
            return;
        }
        // The next leader knows nothing of a bind in doubt, so then the Lease is left to run out.
        let patience = Instant::now() + ROUND;
        let is_settled = || self.app.engine().reservations() == 0;
        while !is_settled() && Instant::now() < patience {
            sleep(ROUND / 20).await;
        }
        self.api.write_until(Instant::now());
        let release = async {
            self.label(&self.pod, false).await?;
            let mut lease = self.read().await?;
            if holder(&lease) == self.pod && is_settled() {
                lease["spec"]["holderIdentity"] = Value::Null;
                self.send(Method::PUT, self.path(), Some(lease)).await?;
            }
            Ok::<_, ApiError>(())
        };
        if let Err(error) = release.await {
            warn!(error = ?error.to_string(), "cannot release the Lease");
        }
    }

    fn collection(&self) -> String {
        let namespace = &self.lease.namespace;
        format!("/apis/coordination.k8s.io/v1/namespaces/{namespace}/leases")
    }

    fn path(&self) -> String {
        format!("{}/{}", self.collection(), self.lease.name)
    }

    /// One that does not exist yet has no `spec`.
    async fn read(&self) -> Result<Value, ApiError> {
        match self.send(Method::GET, self.path(), None).await {
            Ok(json) => serde_json::from_str(&json)
                .map(Value::Object)
                .map_err(|error| ApiError::NoAnswer(error.to_string())),
            Err(error) if error.is(404) => Ok(json!({"metadata": {"name": self.lease.name}})),
            Err(error) => Err(error),
        }
    }

    /// Fails if the Lease has changed since it was read. Returns the end of the new term.
    async fn claim(&self, mut lease: Value) -> Result<Instant, ApiError> {
        let (term_ends, now) = (Instant::now() + TERM, format!("{:.6}", Timestamp::now()));
        let (method, path) = if lease["spec"].is_null() {
            (Method::POST, self.collection())
        } else {
            (Method::PUT, self.path())
        };
        let acquired = if holder(&lease) == self.pod {
            lease["spec"]["acquireTime"].take()
        } else {
            json!(now)
        };
        lease["spec"] = json!({
            "holderIdentity": self.pod,
            "leaseDurationSeconds": LEASE_LIFE.as_secs(),
            "acquireTime": acquired,
            "renewTime": now,
        });
        self.send(method, path, Some(lease)).await?;
        Ok(term_ends)
    }

    /// The status subresource takes labels too, so this needs no further permission.
    async fn label(&self, pod: &str, leads: bool) -> Result<(), ApiError> {
        let namespace = &self.lease.namespace;
        let path = format!("/api/v1/namespaces/{namespace}/pods/{pod}/status");
        let patch = json!({"metadata": {"labels": {LEADER_LABEL: leads.then_some("true")}}});
        match self.send(Method::PATCH, path, Some(patch)).await {
            Err(error) if !error.is(404) => Err(error),
            _ => Ok(()),
        }
    }

    async fn send(
        &self,
        method: Method,
        path: String,
        body: Option<Value>,
    ) -> Result<String, ApiError> {
        let deadline = Instant::now() + REQUEST_DEADLINE;
        self.lease_api.exchange(method, path, body, deadline).await
    }
}
