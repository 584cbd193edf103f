//! Following the config file.

use std::convert::Infallible;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::ensure;
use serde_json::Value;

use super::App;
use crate::changes::Changes;
use crate::config::Config;
use crate::metrics::METRICS;

/// A missing permission may be granted after the config has changed.
const RETRY: Duration = Duration::from_secs(15);

pub struct ConfigFile {
    path: Option<PathBuf>,
    changes: Changes,
    /// What the running kube-scheduler was set up for.
    scheduler_configuration: [Value; 2],
    started_with_batches: bool,
}

impl ConfigFile {
    pub fn open(path: Option<PathBuf>) -> anyhow::Result<(Self, Config)> {
        let changes = Changes::from_now(path.iter().cloned().collect());
        let config = Config::load(path.as_deref())?;
        log_warnings(&config);
        METRICS.config_current.set(1);
        let file = Self {
            path,
            changes,
            scheduler_configuration: scheduler_configuration(&config),
            started_with_batches: config.settings.role.batches,
        };
        Ok((file, config))
    }

    /// Applies each good version of the file.
    pub async fn follow(mut self, app: Arc<App>) -> Infallible {
        app.synced().await;
        let mut is_worth_retrying = false;
        loop {
            tokio::select! {
                () = self.changes.next() => {}
                () = tokio::time::sleep(RETRY), if is_worth_retrying => {}
            }
            let loaded = self.load();
            is_worth_retrying = loaded.is_ok();
            let result = match loaded {
                Ok(config) => app.reconfigure(config).await,
                Err(error) => Err(error),
            };
            is_worth_retrying &= result.is_err();
            match &result {
                Ok(()) => tracing::info!("reloaded the config"),
                Err(error) => {
                    tracing::error!(error = ?format!("{error:#}"), "refused the new config; the last good one stays")
                }
            }
            METRICS.config_current.set(result.is_ok().into());
            METRICS.count_reload("config", result.is_ok());
        }
    }

    fn load(&self) -> anyhow::Result<Config> {
        // `generate > config.yaml` empties the file first, which would turn every policy off.
        let size = self.path.as_ref().and_then(|path| path.metadata().ok());
        ensure!(size.is_none_or(|file| file.len() > 0), "the file is empty");
        let config = Config::load(self.path.as_deref())?;
        let [essential, whole] = scheduler_configuration(&config);
        ensure!(
            essential == self.scheduler_configuration[0],
            "this change needs a new scheduler configuration: run `nodesift scheduler-config` \
             again, then restart nodesift and kube-scheduler"
        );
        if whole != self.scheduler_configuration[1] {
            tracing::warn!(
                "kube-scheduler still ranks and samples nodes as the old config had it, so this change has only part \
                 of its effect: run `nodesift scheduler-config` again, then restart kube-scheduler"
            );
        }
        if config.settings.role.batches && !self.started_with_batches {
            tracing::warn!(
                "batches are on now, and their pods skip any other extender or out-of-tree plugin of kube-scheduler's. \
                 If it has one, run `nodesift scheduler-config --merge` again, then restart kube-scheduler"
            );
        }
        log_warnings(&config);
        Ok(config)
    }
}

/// Its essential part, and the whole.
fn scheduler_configuration(config: &Config) -> [Value; 2] {
    const URL: &str = "http://nodesift";
    [
        config.essential_scheduler_configuration(URL),
        config.scheduler_configuration(URL),
    ]
}

fn log_warnings(config: &Config) {
    for warning in &config.warnings {
        tracing::warn!("{warning}");
    }
}
