//! `nodesift serve`.

use std::num::NonZeroU32;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, anyhow};
use futures_util::future::OptionFuture;
use kube::config::{KubeConfigOptions, Kubeconfig};

use super::cluster::block_on;
use super::listen::Listen;
use super::logging::{self, LogFormat};
use crate::app::{App, ConfigFile, Election, LeaseName};
use crate::config::Config;
use crate::kube::{Api, ApiOptions};
use crate::server::{self, EngineThread};

/// `scheduler-config` has kube-scheduler wait 30 s for an answer.
const LONGEST_BIND_TIMEOUT: Duration = Duration::from_secs(25);
/// As much as a main thread has, so that `serve` reads every file that `check` does.
const STACK_BYTES: usize = 8 << 20;

#[derive(clap::Args)]
pub struct Serve {
    /// The config, in YAML or JSON; without one, the defaults. It is read again when it changes
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,

    /// The cluster to watch and bind in [default: $KUBECONFIG, else the pod's service account]
    #[arg(long, value_name = "FILE", conflicts_with = "snapshot")]
    kubeconfig: Option<PathBuf>,

    /// Serve the cluster saved in these files or folders; binds are applied in memory
    #[arg(long, value_name = "PATH", num_args = 1..)]
    snapshot: Vec<PathBuf>,

    /// Writes a second to the API server
    #[arg(long, value_name = "N", default_value = "1000")]
    api_qps: NonZeroU32,

    /// Writes that may go out at once
    #[arg(long, value_name = "N", default_value = "2000")]
    api_burst: NonZeroU32,

    /// How long a bind may take, at most 25s
    #[arg(long, value_name = "DURATION", default_value = "10s", value_parser = parse_bind_timeout)]
    bind_timeout: Duration,

    /// The level comes from RUST_LOG
    #[arg(long, value_enum, default_value_t = LogFormat::Text)]
    log_format: LogFormat,

    /// Serve only while holding this Lease, so that one of several replicas does
    #[arg(long, value_name = "NAMESPACE/NAME", requires = "pod_name")]
    lease: Option<LeaseName>,

    /// This replica's pod, in the Lease's namespace; it is labelled nodesift/leader while it leads
    #[arg(long, value_name = "NAME", requires = "lease")]
    pod_name: Option<String>,

    #[command(flatten)]
    listen: Listen,
}

fn parse_bind_timeout(text: &str) -> Result<Duration, &'static str> {
    let is_in_range = |timeout: &Duration| !timeout.is_zero() && *timeout <= LONGEST_BIND_TIMEOUT;
    humantime::parse_duration(text)
        .ok()
        .filter(is_in_range)
        .ok_or("expected a duration above 0 and up to 25s")
}

impl Serve {
    pub fn run(self) -> anyhow::Result<()> {
        logging::start(self.log_format);
        // The engine works under one lock. A second thread adds little but the cost of waking it,
        // and work that takes long moves to a thread of its own.
        let engine = tokio::runtime::Builder::new_multi_thread()
            .worker_threads(1)
            .thread_stack_size(STACK_BYTES)
            .enable_all()
            .build()?;
        // This thread accepts connections, answers probes and keeps the Lease.
        let served = block_on(self.serve(EngineThread(engine.handle().clone())));
        engine.shutdown_background();
        served
    }

    async fn serve(self, engine: EngineThread) -> anyhow::Result<()> {
        let (config_file, config) = ConfigFile::open(self.config.clone())?;
        let cluster = self.cluster().await?;
        let app = Arc::new(self.app(&config, cluster.clone(), &engine)?);
        let election = match self.lease.clone().zip(self.pod_name.clone()) {
            None => None,
            Some((lease, pod)) => {
                let api = self.api(cluster.context("--lease needs a live cluster")?)?;
                Some(Election::new(app.clone(), api, lease, pod)?)
            }
        };
        let shutdown = shutdown_signal()?;
        let listener = self.listen.open(&app, &engine).await?;
        tracing::info!(address = %listener.address, mode = ?config.settings.mode, "listening");
        let router = server::router(app.clone(), engine.clone());
        tokio::select! {
            () = listener.serve(router, || app.is_serving(), shutdown) => {}
            forbidden = engine.run(app.clone().run()) => return Err(forbidden.into()),
            never = engine.run(config_file.follow(app.clone())) => match never {},
            // Ending the process closes every connection and forgets every reservation.
            Some(lost) = OptionFuture::from(election.as_ref().map(Election::run)) => return Err(lost),
        }
        if let Some(election) = election {
            election.resign().await;
        }
        Ok(())
    }

    fn app(
        &self,
        config: &Config,
        cluster: Option<kube::Config>,
        engine: &EngineThread,
    ) -> anyhow::Result<App> {
        let settings = config.settings.clone();
        if !self.snapshot.is_empty() {
            return Ok(App::snapshot(settings, &self.snapshot)?);
        }
        let Some(cluster) = cluster else {
            tracing::warn!("no cluster is given: only the Node objects in each request are judged");
            return Ok(App::none(settings));
        };
        // A client's tasks run on the thread that it is made for.
        let _there = engine.0.enter();
        Ok(App::live(settings, self.api(cluster)?))
    }

    fn api(&self, cluster: kube::Config) -> anyhow::Result<Api> {
        let options = ApiOptions {
            qps: self.api_qps,
            burst: self.api_burst,
            timeout: self.bind_timeout,
        };
        Api::new(cluster, &options).context("cannot set up the API client")
    }

    /// Never falls back on ~/.kube/config: `serve` binds and evicts.
    async fn cluster(&self) -> anyhow::Result<Option<kube::Config>> {
        if !self.snapshot.is_empty() {
            return Ok(None);
        }
        let (kubeconfig, origin) = match &self.kubeconfig {
            Some(file) => (
                Kubeconfig::read_from(file).map(Some),
                file.display().to_string(),
            ),
            None => (Kubeconfig::from_env(), "$KUBECONFIG".to_owned()),
        };
        let unusable = |error| anyhow!("cannot use the kubeconfig {origin}: {error}");
        if let Some(kubeconfig) = kubeconfig.map_err(unusable)? {
            return kube::Config::from_custom_kubeconfig(kubeconfig, &KubeConfigOptions::default())
                .await
                .map(Some)
                .map_err(unusable);
        }
        if std::env::var_os("KUBERNETES_SERVICE_HOST").is_none_or(|host| host.is_empty()) {
            return Ok(None);
        }
        kube::Config::incluster()
            .map(Some)
            .map_err(|error| anyhow!("cannot use the pod's service account: {error}"))
    }
}

/// Listens from now on, so that a signal during start-up is not fatal either.
#[cfg(unix)]
fn shutdown_signal() -> std::io::Result<impl Future<Output = ()>> {
    use tokio::signal::unix::{SignalKind, signal};
    let (mut terminate, mut interrupt) = (
        signal(SignalKind::terminate())?,
        signal(SignalKind::interrupt())?,
    );
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
        tracing::info!("finishing the requests in flight");
    })
}

#[cfg(not(unix))]
fn shutdown_signal() -> std::io::Result<impl Future<Output = ()>> {
    Ok(async { drop(tokio::signal::ctrl_c().await) })
}
