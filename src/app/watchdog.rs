//! The last resort: a process whose watches stay broken, while the API server is well, ends so
//! that it is restarted.

use std::time::Duration;

use anyhow::anyhow;
use tokio::time::{Instant, sleep};

use super::App;

const PATIENCE: Duration = Duration::from_mins(1);
const CHECK_EVERY: Duration = Duration::from_secs(5);

impl App {
    pub(super) async fn wait_until_stuck(&self) -> anyhow::Error {
        let Some(connection) = &self.connection else {
            return std::future::pending().await;
        };
        let mut since = None;
        loop {
            sleep(CHECK_EVERY).await;
            // During an outage a restart would only lose the cache.
            let (kind, problem) = match self.stuck_watch() {
                Some(stuck) if connection.is_answered().await => stuck,
                _ => {
                    since = None;
                    continue;
                }
            };
            if since.get_or_insert_with(Instant::now).elapsed() >= PATIENCE {
                return anyhow!(
                    "the watch of {} stays broken although the API server answers, \
                     so nodesift ends in order to be restarted: {problem}",
                    kind.api().plural
                );
            }
        }
    }
}
