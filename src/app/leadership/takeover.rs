//! What a process does at the start of a term, before it gives room to any pod.

use std::time::Duration;

use futures_util::{StreamExt, stream};
use tokio::time::{sleep, timeout};
use tracing::warn;

use super::{App, HANDOVER, Relaxed};
use crate::engine::Found;
use crate::kube::Api;
use crate::model::Pod;

const WRITES_AT_ONCE: usize = 16;
const LONGEST_FENCING: Duration = Duration::from_secs(10);
const RETRY: Duration = Duration::from_millis(200);
const WATCH_POLL: Duration = Duration::from_millis(5);

impl App {
    /// For a process that leads, and has read the cluster.
    pub(in crate::app) async fn take_over(&self) {
        let Some(api) = self.api() else { return };
        let term = self.leadership.term.load(Relaxed);
        // A process that has only just read the cluster has missed nothing.
        if term > 0 && self.is_synced() && !self.settings().role.is_ignorable() {
            sleep(HANDOVER).await;
        }
        let exposed = self.engine().pods_to_fence(self.now());
        let fencing =
            stream::iter(&exposed).for_each_concurrent(WRITES_AT_ONCE, |pod| self.fence(&api, pod));
        if timeout(LONGEST_FENCING, fencing).await.is_err() {
            warn!(
                "could not write to the pending pods in time, so a Binding that an earlier process sent may still take effect"
            );
        }
        self.engine().take_over(self.now());
        (self.leadership.unprepared_from).store(term + 1, Relaxed);
    }

    /// Makes any Binding of an earlier process fail, or waits until the cache shows that it landed.
    async fn fence(&self, api: &Api, pod: &Pod) {
        let is_pending =
            || (self.engine().cluster().pod(&pod.uid)).is_some_and(|it| it.node_name.is_none());
        while is_pending() {
            match api.wake(pod).await {
                Ok(Found::Bound(_)) => break,
                Err(error) if !error.is_final() => sleep(RETRY).await,
                _ => return,
            }
        }
        while is_pending() {
            sleep(WATCH_POLL).await;
        }
    }
}
