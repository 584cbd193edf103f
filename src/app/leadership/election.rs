//! Electing the one replica that serves. It labels its own pod, so that a Service can select it
//! while every replica stays Ready.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, anyhow, bail};

use jiff::Timestamp;
use k8s_openapi::api::coordination::v1::{Lease, LeaseSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use tokio::time::{Instant, sleep, timeout_at};
use tracing::{info, warn};

use super::{App, HANDOVER};
use crate::kube::{Api, ApiError, LeaseApi, LeaseName, is_name};

/// How long others wait after the last renewal that they saw.
const LEASE_LIFE: Duration = Duration::from_secs(15);
/// How long a renewal lets its holder write. The rest of the Lease's life is for writes to land.
const TERM: Duration = Duration::from_secs(10);
const ROUND: Duration = Duration::from_secs(2);

pub struct Election {
    app: Arc<App>,
    /// The one whose writes the Lease allows.
    api: Arc<Api>,
    lease: LeaseApi,
    /// This replica's pod, in the Lease's namespace.
    pod: String,
}

fn holder(spec: Option<&LeaseSpec>) -> &str {
    (spec.and_then(|spec| spec.holder_identity.as_deref())).unwrap_or_default()
}

impl Election {
    /// From here on this replica neither serves nor writes until it leads.
    pub fn new(app: Arc<App>, lease: &LeaseName, pod: String) -> anyhow::Result<Self> {
        let api = app.api().context("--lease needs a live cluster")?;
        if !is_name(&pod) {
            bail!("--pod-name: {pod:?} is not a valid name for a pod");
        }
        api.write_until(Instant::now());
        Ok(Self {
            lease: app.lease(lease)?,
            app,
            api,
            pod,
        })
    }

    /// Waits for the Lease and keeps it. Ends when it is lost, and the process must then end too.
    pub async fn run(&self) -> anyhow::Error {
        match self.campaign().await {
            Ok((term_ends, former)) => {
                sleep(HANDOVER).await;
                info!("leading");
                self.api.write_until(term_ends);
                // Side by side, so that a renewal never waits for a label.
                tokio::select! {
                    lost = self.lead(term_ends) => lost,
                    never = self.take_label(&former) => match never {},
                }
            }
            Err(error) => anyhow!("nodesift may not use its Lease or label its pod: {error}"),
        }
    }

    /// Returns the end of the first term, and the former leader.
    async fn campaign(&self) -> Result<(Instant, String), ApiError> {
        // Judged by this process's clock alone: the Lease's times come from another's.
        let mut seen: Option<(LeaseSpec, Instant)> = None;
        // The label outlives a container that was leading when it died.
        let mut may_have_label = true;
        loop {
            let round = async {
                if may_have_label {
                    self.lease.label(&self.pod, false).await?;
                    may_have_label = false;
                }
                self.app.synced().await;
                let lease = self.lease.read().await?;
                // A Lease that was deleted under its holder has to run out like any other.
                if let Some(spec) = &lease.spec
                    && seen.as_ref().is_none_or(|(last, _)| last != spec)
                {
                    seen = Some((spec.clone(), Instant::now()));
                }
                let is_free = seen.as_ref().is_none_or(|(spec, since)| {
                    let holder = holder(Some(spec));
                    holder.is_empty() || holder == self.pod || since.elapsed() > LEASE_LIFE
                });
                if !is_free || self.app.readiness().is_err() {
                    return Ok(None);
                }
                let former = holder(lease.spec.as_ref()).to_owned();
                Ok(Some((self.claim(lease).await?, former)))
            };
            match round.await {
                Ok(Some(won)) => return Ok(won),
                Ok(None) => {}
                Err(error @ ApiError::Status { code: 403, .. }) => return Err(error),
                Err(error) if error.is(409) => {}
                Err(error) => {
                    warn!(error = ?error.to_string(), "cannot acquire the Lease; trying again")
                }
            }
            sleep(ROUND.mul_f32(0.5 + fastrand::f32() / 2.0)).await;
        }
    }

    async fn take_label(&self, former: &str) -> Infallible {
        let (mut has_label, mut former_has_label) = (false, is_name(former) && former != self.pod);
        while former_has_label || !has_label {
            former_has_label = former_has_label && self.lease.label(former, false).await.is_err();
            if !has_label {
                let report = |error: &ApiError| warn!(pod = ?self.pod, error = ?error.to_string(), "cannot label this replica's pod as the leader, so the Service does not reach it; check --pod-name");
                has_label = (self.lease.label(&self.pod, true).await)
                    .inspect_err(report)
                    .is_ok();
            }
            sleep(ROUND).await;
        }
        std::future::pending().await
    }

    async fn lead(&self, mut term_ends: Instant) -> anyhow::Error {
        loop {
            self.api.write_until(term_ends);
            let round = async {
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
                Ok(Ok(None)) => match self.app.readiness() {
                    Ok(()) => "another replica holds it now".to_owned(),
                    Err(cause) => format!("this replica is not ready: {cause}"),
                },
                Err(_) => "it could not be renewed in time".to_owned(),
            };
            self.api.write_until(Instant::now());
            return anyhow!("lost the Lease: {problem}");
        }
    }

    async fn renew(&self) -> Result<Option<Instant>, ApiError> {
        let lease = self.lease.read().await?;
        let is_own = lease.spec.is_none() || holder(lease.spec.as_ref()) == self.pod;
        if !is_own || self.app.readiness().is_err() {
            return Ok(None);
        }
        self.claim(lease).await.map(Some)
    }

    /// Lets another replica take over at once. To be called after the last request is answered.
    pub async fn resign(&self) {
        if !self.app.is_leading() {
            return;
        }
        // The next leader knows nothing of a bind in doubt, so then the Lease is left to run out.
        let patience = Instant::now() + ROUND;
        let is_settled = || !(self.app.engine().reservations().iter()).any(|it| it.is_sent());
        while !is_settled() && Instant::now() < patience {
            sleep(ROUND / 20).await;
        }
        self.api.write_until(Instant::now());
        let release = async {
            self.lease.label(&self.pod, false).await?;
            let mut lease = self.lease.read().await?;
            if holder(lease.spec.as_ref()) == self.pod && is_settled() {
                lease.spec.get_or_insert_default().holder_identity = None;
                self.lease.write(&lease).await?;
            }
            Ok::<_, ApiError>(())
        };
        if let Err(error) = release.await {
            warn!(error = ?error.to_string(), "cannot release the Lease");
        }
    }

    /// Fails if the Lease has changed since it was read. Returns the end of the new term.
    async fn claim(&self, mut lease: Lease) -> Result<Instant, ApiError> {
        let (term_ends, now) = (Instant::now() + TERM, MicroTime(Timestamp::now()));
        let own = (lease.spec.take()).filter(|spec| holder(Some(spec)) == self.pod);
        lease.spec = Some(LeaseSpec {
            holder_identity: Some(self.pod.clone()),
            lease_duration_seconds: Some(LEASE_LIFE.as_secs() as i32),
            acquire_time: own.map_or(Some(now.clone()), |spec| spec.acquire_time),
            renew_time: Some(now),
            ..LeaseSpec::default()
        });
        self.lease.write(&lease).await?;
        Ok(term_ends)
    }
}
