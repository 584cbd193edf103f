//! Writing the Scheduled events of the pods that batches have bound.

use std::sync::Arc;
use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};
use futures_util::future::join_all;
use jiff::Timestamp;
use tokio::time::{sleep, timeout};

use super::App;
use super::actions::report;
use crate::kube::Api;
use crate::model::Pod;

/// Fewer than a batch's Bindings, so that in a burst the Bindings go first.
const EVENTS_AT_ONCE: usize = 4;
const DEFERRAL_POLL: Duration = Duration::from_millis(20);
const REPORTS_AT_SHUTDOWN: Duration = Duration::from_secs(5);

impl App {
    /// Writes the Scheduled events that are due, unless another task is at it.
    pub(super) async fn report_batched_pods(self: Arc<Self>) {
        if let Ok(_turn) = self.reporting.try_lock() {
            self.write_reports().await;
        }
    }

    /// At shutdown.
    pub async fn finish_reports(self: Arc<Self>) {
        let finishing = async {
            let _turn = self.reporting.lock().await;
            self.write_reports().await;
        };
        let _ = timeout(REPORTS_AT_SHUTDOWN, finishing).await;
    }

    async fn write_reports(&self) {
        let Some(api) = self.api() else { return };
        let next = async || {
            while self.engine().defers_reports(self.now()) {
                sleep(DEFERRAL_POLL).await;
            }
            self.engine().take_unreported_pod()
        };
        let writer = || async {
            while let Some((pod, bound_at)) = next().await {
                report_scheduled(&api, &pod, bound_at).await;
            }
        };
        join_all(std::iter::repeat_with(writer).take(EVENTS_AT_ONCE)).await;
    }
}

async fn report_scheduled(api: &Api, pod: &Pod, bound_at: Timestamp) {
    let mut pauses = ExponentialBuilder::new().build();
    while let Err(error) = api.report_scheduled(pod, bound_at).await {
        match pauses.next().filter(|_| !error.is_final()) {
            Some(pause) => sleep(pause).await,
            // An earlier try has landed.
            None if error.is(409) => return,
            None => return report(pod, "record an event", &error),
        }
    }
}
