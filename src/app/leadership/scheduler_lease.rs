//! Following the Lease of the kube-scheduler that runs beside this process.

use std::time::Duration;

use anyhow::{Context, anyhow, bail};
use jiff::Timestamp;
use k8s_openapi::api::coordination::v1::LeaseSpec;
use tokio::sync::Mutex;
use tokio::time::{Instant, sleep};
use tracing::{info, warn};

use super::{App, Relaxed};
use crate::kube::{ApiError, LeaseApi, LeaseName};

const POLL: Duration = Duration::from_secs(1);
/// kube-scheduler's default.
const USUAL_LEASE_SECONDS: i32 = 15;

pub(super) struct SchedulerLease {
    api: LeaseApi,
    host: String,
    /// The kube-scheduler process for which this one last led. Locked during a read, so that an
    /// older answer never follows a newer one.
    leader: Mutex<String>,
}

#[derive(Debug, thiserror::Error)]
pub(super) enum Standby {
    #[error("it cannot read the Lease {0} to tell whether its kube-scheduler leads: {1}")]
    Unreadable(LeaseName, ApiError),
    #[error(
        "it is a standby: the Lease {0} is held by {1:?}, and not by a kube-scheduler on the host {2:?}"
    )]
    HeldByOther(LeaseName, String, String),
    #[error("it is a standby: no kube-scheduler is renewing the Lease {0}")]
    Vacant(LeaseName),
}

/// How much longer the holder may act. kube-scheduler gives up after two thirds of the Lease's
/// life, which leaves the rest for its writes to land. Being on one host, the two share a clock.
fn time_left(spec: &LeaseSpec, now: Timestamp) -> Duration {
    let seconds = spec.lease_duration_seconds.unwrap_or(USUAL_LEASE_SECONDS);
    let term = Duration::from_secs(seconds.try_into().unwrap_or_default()) * 2 / 3;
    let age = (spec.renew_time.as_ref()).and_then(|at| now.duration_since(at.0).try_into().ok());
    term.saturating_sub(age.unwrap_or_default())
}

impl SchedulerLease {
    /// Begins, extends or ends the term by what the Lease says now.
    pub(super) async fn check(&self, app: &App) -> Result<(), Standby> {
        let mut leader = self.leader.lock().await;
        let (asked_at, now, name) = (Instant::now(), app.now(), || self.api.name.clone());
        let lease = self.api.read().await;
        let lease = lease.map_err(|error| Standby::Unreadable(name(), error))?;
        let spec = lease.spec.unwrap_or_default();
        let left = time_left(&spec, now);
        let holder = spec.holder_identity.unwrap_or_default();
        let standing = match holder.rsplit_once('_') {
            _ if holder.is_empty() || left.is_zero() => Err(Standby::Vacant(name())),
            Some((host, _)) if host == self.host => Ok(()),
            _ => Err(Standby::HeldByOther(
                name(),
                holder.clone(),
                self.host.clone(),
            )),
        };
        match &standing {
            Ok(()) if *leader != holder => {
                info!(?holder, "leading, as the kube-scheduler on this host does");
                app.leadership.term.fetch_add(1, Relaxed);
                *leader = holder;
            }
            Err(Standby::HeldByOther(..)) => leader.clear(),
            _ => {}
        }
        if let Some(api) = app.api() {
            api.write_until(asked_at + standing.as_ref().map_or(Duration::ZERO, |()| left));
        }
        standing
    }
}

impl App {
    /// From here on this process acts only while the kube-scheduler on `host` holds the Lease.
    pub fn lead_with_scheduler(&self, lease: LeaseApi, host: String) -> anyhow::Result<()> {
        let api = (self.api()).context("--scheduler-lease needs a live cluster")?;
        api.write_until(Instant::now());
        let lease = SchedulerLease {
            api: lease,
            host,
            leader: Mutex::default(),
        };
        if self.leadership.scheduler_lease.set(lease).is_err() {
            bail!("only one kube-scheduler's Lease can be followed");
        }
        Ok(())
    }

    /// Ends only if the Lease may not be read from the start.
    pub async fn follow_scheduler_lease(&self) -> anyhow::Error {
        let Some(lease) = self.leadership.scheduler_lease.get() else {
            return std::future::pending().await;
        };
        let (mut has_read, mut reported) = (false, String::new());
        loop {
            let standing = lease.check(self).await;
            let cause = (standing.as_ref().err()).map_or_else(String::new, Standby::to_string);
            let is_news = std::mem::replace(&mut reported, cause) != reported;
            match standing {
                Err(Standby::Unreadable(name, error)) if error.is(403) && !has_read => {
                    return anyhow!(
                        "nodesift may not get the Lease {name}; grant it that: {error}"
                    );
                }
                Err(Standby::Unreadable(..)) if is_news => {
                    warn!(cause = ?reported, "nodesift may have to stop acting")
                }
                Err(Standby::Unreadable(..)) => {}
                Err(_) if is_news => info!(cause = ?reported, "nodesift writes nothing"),
                _ => has_read = true,
            }
            sleep(POLL).await;
        }
    }
}
