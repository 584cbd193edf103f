//! Following the cluster's release, which an upgrade changes under a running nodesift.

use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use tracing::{error, info, warn};

use super::App;
use crate::config::Config;
use crate::kube::ServerVersion;
use crate::model::{Features, Kept, Release};
use crate::text::joined;

const POLL: Duration = Duration::from_secs(5);
/// Until the first answer, without which nothing is served.
const FIRST_POLL: Duration = Duration::from_millis(200);

/// What the settings are made from.
pub(super) struct Basis {
    pub config: Arc<Config>,
    pub found: Features,
    /// What is left of each object, if a snapshot is served.
    pub kept: Kept,
}

impl App {
    /// After an error nothing has changed.
    pub async fn reconfigure(self: &Arc<Self>, config: Config) -> anyhow::Result<()> {
        let mut basis = self.basis.lock().await;
        basis.kept.check(config.settings.needed_fields())?;
        self.apply(config.settings_for(basis.found)?).await?;
        basis.config = Arc::new(config);
        Ok(())
    }

    async fn adopt(
        self: &Arc<Self>,
        found: Features,
        server: &ServerVersion,
    ) -> anyhow::Result<()> {
        let mut basis = self.basis.lock().await;
        let settings = basis.config.settings_for(found)?;
        if found != basis.found {
            self.apply(settings.clone()).await?;
            basis.found = found;
        }
        announce(server, settings.features);
        Ok(())
    }

    pub(super) async fn follow_release(self: Arc<Self>) -> Infallible {
        let Some(connection) = &self.connection else {
            return std::future::pending().await;
        };
        let (mut adopted, mut refused, mut last_answer) = (None, None, None);
        loop {
            let has_nodes = self.has_listed();
            let version = ServerVersion::ask(connection).await;
            let answer = version.as_ref().and_then(ServerVersion::release);
            let is_first = !self.knows_release.load(Ordering::Relaxed);
            // While a control plane is being upgraded, its servers may answer in turns.
            let is_steady = std::mem::replace(&mut last_answer, answer) == answer;
            let is_news = answer.is_some() && answer != adopted && is_steady;
            if is_news || (is_first && (answer.is_some() || has_nodes)) {
                let found =
                    Features::of_cluster(answer, self.engine().cluster().kubelet_releases());
                match self.adopt(found, &version.unwrap_or_default()).await {
                    Ok(()) => (adopted, refused) = (answer, None),
                    Err(problem) if refused.replace(found) != Some(found) => {
                        error!(error = ?format!("{problem:#}"), "cannot follow the rules of {found} yet; trying again")
                    }
                    Err(_) => {}
                }
                self.knows_release.store(true, Ordering::Relaxed);
            }
            let is_known = self.knows_release.load(Ordering::Relaxed);
            tokio::time::sleep(if is_known { POLL } else { FIRST_POLL }).await;
        }
    }
}

fn announce(server: &ServerVersion, features: Features) {
    let (version, release) = (&server.git_version, server.release());
    let following = format!("following the rules of {features}");
    if features.release.is_unknown() {
        warn!(
            version,
            "{following}. That release is not tested, so nodesift evicts only on nodes that kube-scheduler has offered or proposed"
        );
    } else if release.is_some_and(|release| Release::TESTED.contains(&release)) {
        info!(version, "{following}");
    } else {
        let tested = joined(Release::TESTED, ", ");
        warn!(
            version,
            "{following}. nodesift is not tested with this cluster's release, only with {tested}"
        );
    }
}
