//! May this process act? Everything that it does unasked, and every answer to kube-scheduler, waits
//! for [`App::may_act`].
//!
//! A process acts during a term. Without a Lease it has one that never ends. With one, the term
//! lasts while this replica holds the Lease, or while the kube-scheduler beside it does. The API
//! client sends no write outside a term, so work that is under way stops too.

mod election;
mod scheduler_lease;
mod takeover;

use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use anyhow::{bail, ensure};
use tokio::time::{Instant, sleep};

pub use self::election::Election;
use self::scheduler_lease::SchedulerLease;
use super::App;
use crate::engine::NOT_READY;

/// Time for the watch to show the last leader's last binds.
const HANDOVER: Duration = Duration::from_secs(1);
const TAKEOVER_WAIT: Duration = Duration::from_secs(20);
const TAKEOVER_POLL: Duration = Duration::from_millis(10);

#[derive(Default)]
pub(super) struct Leadership {
    scheduler_lease: OnceLock<SchedulerLease>,
    /// Moves on whenever another process may have acted since this one did.
    term: AtomicU64,
    /// The first term for which the engine has not taken over.
    unprepared_from: AtomicU64,
}

impl App {
    /// False on a standby.
    pub fn is_leading(&self) -> bool {
        self.api().is_none_or(|api| api.may_write())
    }

    pub fn may_act(&self) -> bool {
        let load = |term: &AtomicU64| term.load(Relaxed);
        let is_prepared = || load(&self.leadership.term) < load(&self.leadership.unprepared_from);
        !self.is_live() || (self.is_leading() && is_prepared())
    }

    /// Reads kube-scheduler's Lease afresh, since one that is given up passes on at once.
    pub(super) async fn confirm_leadership(&self) -> anyhow::Result<()> {
        if let Some(lease) = self.leadership.scheduler_lease.get() {
            lease.check(self).await?;
        }
        ensure!(self.is_leading(), "this replica does not hold the Lease");
        Ok(())
    }

    /// For a call from kube-scheduler, which may have won its Lease only a moment ago.
    pub async fn wait_until_acting(&self) -> anyhow::Result<()> {
        if !self.is_leading()
            && let Err(cause) = self.confirm_leadership().await
        {
            bail!("{NOT_READY}: {cause}");
        }
        let deadline = Instant::now() + TAKEOVER_WAIT;
        while !self.may_act() {
            ensure!(
                Instant::now() < deadline,
                "{NOT_READY}: it is still taking over"
            );
            sleep(TAKEOVER_POLL).await;
        }
        Ok(())
    }
}
