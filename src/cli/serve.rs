//! `nodesift serve`.

use std::num::NonZeroU32;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::OptionFuture;

use super::cluster::block_on;
use super::listen::Listen;
use super::logging::{self, LogFormat};
use crate::app::{App, ConfigFile, Election, Identity};
use crate::config::Config;
use crate::engine::{Role, history};
use crate::kube::{ApiOptions, Connection, LeaseName, Target};
use crate::server::{self, EngineThread};

/// `scheduler-config` has kube-scheduler wait 30 s for an answer.
const LONGEST_BIND_TIMEOUT: Duration = Duration::from_secs(25);
/// As much as a main thread has, so that `serve` reads every file that `check` does.
const STACK_BYTES: usize = 8 << 20;

#[derive(clap::Args)]
pub struct Serve {
    /// The nodesift config, in YAML or JSON, which is read again when it changes [default: advise mode and failurePolicy: Fail, with kube-scheduler's default plugins]
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,

    /// The cluster to watch and bind in [default: $KUBECONFIG, else the pod's service account]
    #[arg(long, value_name = "FILE", conflicts_with = "snapshot")]
    kubeconfig: Option<PathBuf>,

    /// Serve the cluster saved in these files or folders instead of a live one. Binds change only the copy in memory
    #[arg(long, value_name = "PATH", num_args = 1..)]
    snapshot: Vec<PathBuf>,

    /// The most writes a second to the API server: Bindings, events and evictions together
    #[arg(long, value_name = "N", default_value = "1000")]
    api_qps: NonZeroU32,

    /// How many writes may go out at once before --api-qps applies
    #[arg(long, value_name = "N", default_value = "2000")]
    api_burst: NonZeroU32,

    /// How long to wait for the API server to bind a pod; at most 25s, since kube-scheduler waits 30s
    #[arg(long, value_name = "DURATION", default_value = "10s", value_parser = parse_bind_timeout)]
    bind_timeout: Duration,

    /// How many pods' latest decisions to keep for `explain --server`. With 0, decisions are neither kept nor logged
    #[arg(long, value_name = "PODS", default_value_t = history::DEFAULT_PODS)]
    history: usize,

    /// The format of the log on standard error. Set its level with RUST_LOG, as in RUST_LOG=nodesift=debug
    #[arg(long, value_enum, default_value_t = LogFormat::Text)]
    log_format: LogFormat,

    /// For several replicas behind a Service: only the one that holds this Lease serves
    #[arg(
        long,
        value_name = "NAMESPACE/NAME",
        requires = "pod_name",
        group = "election"
    )]
    lease: Option<LeaseName>,

    /// For a replica beside each of several kube-schedulers: their leader-election Lease, such as kube-system/kube-scheduler. This replica acts only while the kube-scheduler on its host leads
    #[arg(long, value_name = "NAMESPACE/NAME", group = "election")]
    scheduler_lease: Option<LeaseName>,

    /// With --lease: this replica's pod, in the Lease's namespace. The leader labels it nodesift/leader=true, for the Service to select. With --scheduler-lease: kube-scheduler's host name, if it differs from this one's
    #[arg(long, value_name = "NAME", requires = "election")]
    pod_name: Option<String>,

    /// With autoscalers.addNodes, nodesift asks for nodes by creating placeholder pods. Make this ClusterRole their owner, so that they are deleted when nodesift is uninstalled
    #[arg(long, value_name = "CLUSTERROLE")]
    placeholder_owner: Option<String>,

    #[command(flatten)]
    listen: Listen,
}

fn parse_bind_timeout(text: &str) -> Result<Duration, &'static str> {
    match humantime::parse_duration(text) {
        Ok(timeout) if !timeout.is_zero() && timeout <= LONGEST_BIND_TIMEOUT => Ok(timeout),
        _ => Err("expected a duration above 0 and up to 25s"),
    }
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
        let Role {
            mode,
            failure_policy,
            batches,
        } = config.settings.role;
        let app = Arc::new(self.app(Arc::new(config)).await?);
        app.engine().limit_history(self.history);
        let election = (self.lease.as_ref().zip(self.pod_name.clone()))
            .map(|(lease, pod)| Election::new(app.clone(), lease, pod))
            .transpose()?;
        if let Some(lease) = &self.scheduler_lease {
            let host = match self.pod_name.clone() {
                Some(name) => name,
                None => hostname::get()?.to_string_lossy().into_owned(),
            };
            app.lead_with_scheduler(app.lease(lease)?, host)?;
        }
        let signal = super::shutdown_signal()?;
        let shutdown = async {
            signal.await;
            app.stop_holding_binds();
            tracing::info!("finishing the requests in flight");
        };
        let listener = self.listen.open(&app, &engine).await?;
        tracing::info!(address = %listener.address, ?mode, ?failure_policy, batches, "listening");
        let router = server::router(app.clone(), engine.clone());
        tokio::select! {
            () = listener.serve(router, || election.is_none() || app.is_leading(), shutdown) => {}
            failure = engine.run(app.clone().run()) => return Err(failure),
            forbidden = app.follow_scheduler_lease() => return Err(forbidden),
            never = engine.run(config_file.follow(app.clone())) => match never {},
            // Ending the process closes every connection and forgets every reservation.
            Some(lost) = OptionFuture::from(election.as_ref().map(Election::run)) => return Err(lost),
        }
        engine.run(app.clone().finish_reports()).await;
        if let Some(election) = election {
            election.resign().await;
        }
        Ok(())
    }

    async fn app(&self, config: Arc<Config>) -> anyhow::Result<App> {
        if !self.snapshot.is_empty() {
            return App::snapshot(config, &self.snapshot);
        }
        // Never ~/.kube/config: `serve` binds and evicts.
        let target = (Target::named(self.kubeconfig.as_deref(), None).transpose())
            .or_else(|| Target::in_pod().transpose());
        let Some(target) = target.transpose()? else {
            tracing::warn!(
                "no cluster is given, so only the Node objects in each request are judged, and no pod can be bound. Give --kubeconfig or --snapshot; `serve` does not read ~/.kube/config by itself"
            );
            return Ok(App::none(config));
        };
        let options = ApiOptions {
            qps: self.api_qps,
            burst: self.api_burst,
            timeout: self.bind_timeout,
        };
        let lease = self.lease.as_ref().or(self.scheduler_lease.as_ref());
        let (name, role) = (
            lease.map(ToString::to_string),
            self.placeholder_owner.clone(),
        );
        let namespace = (target.namespace.as_deref()).or(lease.map(|it| it.namespace.as_str()));
        let identity = Identity::new(name.as_deref(), namespace, role);
        let connection = Connection::open(target).await?;
        Ok(App::live(config, connection, &options).of(identity))
    }
}
