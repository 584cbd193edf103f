//! Holding a member's bind until kube-scheduler has accepted a node for the whole gang.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use anyhow::bail;
use tokio::sync::{Notify, Semaphore};
use tokio::time::{Instant, timeout_at};

use super::App;
use crate::engine::{BindStart, Engine, LONGEST_HOLD};
use crate::model::Pod;

/// Each takes a connection, and the other members' filter calls need some too.
const MAX_HELD: usize = 1500;

pub(super) struct Barrier {
    changes: AtomicU64,
    changed: Notify,
    /// Closed at shutdown.
    places: Semaphore,
}

impl Default for Barrier {
    fn default() -> Self {
        Self {
            changes: AtomicU64::new(0),
            changed: Notify::new(),
            places: Semaphore::new(MAX_HELD),
        }
    }
}

impl Barrier {
    /// Has the held binds ask again, if their answer may have changed.
    pub fn follow(&self, engine: &Engine) {
        let changes = engine.permit_changes();
        if self.changes.swap(changes, Ordering::Relaxed) != changes {
            self.changed.notify_waiters();
        }
    }
}

impl App {
    /// No further member will be filtered, so a held bind would only delay the shutdown.
    pub fn stop_holding_binds(&self) {
        self.barrier.places.close();
        self.barrier.changed.notify_waiters();
    }

    /// Never gives [`BindStart::Held`].
    pub(super) async fn begin_bind(&self, pod: &Arc<Pod>, node: &str) -> anyhow::Result<BindStart> {
        let deadline = Instant::now() + LONGEST_HOLD;
        loop {
            let (start, changed) = {
                let mut engine = self.engine();
                let start = engine.begin_bind(pod, node, self.now());
                self.barrier.follow(&engine);
                (start?, self.barrier.changed.notified())
            };
            if start != BindStart::Held {
                return Ok(start);
            }
            let place = self.barrier.places.try_acquire();
            if place.is_err() || timeout_at(deadline, changed).await.is_err() {
                self.engine().note_failed_bind(pod, self.now());
                bail!(
                    "the rest of its pod group is not ready yet; the pod keeps its node, and will be tried again"
                );
            }
        }
    }
}
