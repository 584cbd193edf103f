//! Holding a member's bind until kube-scheduler has accepted a node for the whole gang.

use std::sync::Arc;
use std::time::Duration;

use anyhow::bail;
use jiff::Timestamp;
use tokio::sync::Semaphore;
use tokio::sync::watch::Sender;
use tokio::time::{Instant, timeout_at};

use super::App;
use crate::engine::{BindStart, Engine};
use crate::model::Pod;

/// Leaves time for the Binding within the 30 s that kube-scheduler waits.
const LONGEST_HOLD: Duration = Duration::from_secs(17);
/// Each takes a connection, and the other members' filter calls need some too.
const MAX_HELD: usize = 1500;

pub(super) struct Barrier {
    changes: Sender<u64>,
    /// Closed at shutdown.
    places: Semaphore,
}

impl Default for Barrier {
    fn default() -> Self {
        Self {
            changes: Sender::new(0),
            places: Semaphore::new(MAX_HELD),
        }
    }
}

impl Barrier {
    /// Has the held binds ask again, if their answer may have changed.
    pub fn follow(&self, engine: &Engine) {
        let changes = engine.barrier_changes();
        self.changes
            .send_if_modified(|known| std::mem::replace(known, changes) != changes);
    }
}

impl App {
    /// No further member will be filtered, so a held bind would only delay the shutdown.
    pub fn stop_holding_binds(&self) {
        self.barrier.places.close();
        self.barrier.changes.send_modify(|_| ());
    }

    /// Never gives [`BindStart::Held`].
    pub(super) async fn begin_bind(&self, pod: &Arc<Pod>, node: &str) -> anyhow::Result<BindStart> {
        let (deadline, mut changes) = (
            Instant::now() + LONGEST_HOLD,
            self.barrier.changes.subscribe(),
        );
        loop {
            let start = {
                let mut engine = self.engine();
                let start = engine.begin_bind(pod, node, Timestamp::now());
                self.barrier.follow(&engine);
                changes.mark_unchanged();
                start?
            };
            if start != BindStart::Held {
                return Ok(start);
            }
            let place = self.barrier.places.try_acquire();
            if place.is_err() || timeout_at(deadline, changes.changed()).await.is_err() {
                self.engine().leave_barrier(pod, Timestamp::now());
                bail!(
                    "the rest of its pod group is not ready yet; the pod keeps its node, and will be tried again"
                );
            }
        }
    }
}
