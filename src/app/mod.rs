//! The running service: the engine under its lock, what feeds it, and what it asks for.

mod actions;
mod barrier;
mod batch;
mod bind;
mod eviction;
mod freshness;
mod gates;
mod identity;
mod leadership;
mod loads;
mod lock;
mod moves;
mod node_orders;
mod placeholders;
mod planning;
mod premises;
mod protection;
mod rebalance;
mod release;
mod reload;
mod scheduled_events;
mod search_thread;
pub mod shadow;
#[cfg(test)]
mod tests;
mod verification;
mod watchdog;
mod watches;

use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::Context;
use jiff::Timestamp;
use parking_lot::Mutex;
use tokio::sync::watch::Sender;
use tokio::time::{Instant, sleep};

use self::barrier::Barrier;
use self::batch::Batcher;
pub use self::batch::Filtered;
pub use self::bind::BindRequest;
use self::gates::GateRights;
pub use self::identity::Identity;
pub use self::leadership::Election;
use self::leadership::Leadership;
use self::lock::EngineGuard;
use self::release::Basis;
pub use self::reload::ConfigFile;
use self::search_thread::SearchThread;
use self::verification::Verifications;
use self::watches::Watch;
use crate::config::Config;
use crate::engine::{Engine, Feed, NOT_READY, Settings};
use crate::kube::watch::Forbidden;
use crate::kube::{Api, ApiOptions, Connection, LeaseApi, LeaseName};
use crate::model::{Features, Kept};
use crate::sandbox::scale_up::Orders;
use crate::snapshot;

const TICK: Duration = Duration::from_millis(100);
/// How long a tick may keep requests waiting.
const TICK_BUDGET: Duration = Duration::from_millis(5);

enum Backend {
    Live(Arc<Api>),
    Snapshot,
    None,
}

/// An engine with whatever feeds it.
pub struct App {
    engine: Mutex<Engine>,
    /// The engine's, for callers that must not wait for it.
    settings: Mutex<Arc<Settings>>,
    basis: tokio::sync::Mutex<Basis>,
    knows_release: AtomicBool,
    backend: Backend,
    /// For the watches, and whatever else only reads.
    connection: Option<Connection>,
    clock: Box<dyn Fn() -> Timestamp + Send + Sync>,
    watches: Mutex<Vec<Watch>>,
    verifications: Verifications,
    barrier: Barrier,
    batcher: Batcher,
    /// Held by the task that writes Scheduled events.
    reporting: tokio::sync::Mutex<()>,
    leadership: Leadership,
    identity: Identity,
    orders: Mutex<Orders>,
    gate_rights: GateRights,
    /// Whether each kind has been listed once.
    is_synced: Sender<bool>,
}

impl App {
    pub fn live(config: Arc<Config>, connection: Connection, options: &ApiOptions) -> Self {
        let api = Api::new(Arc::new(connection.clone()), options);
        Self {
            connection: Some(connection),
            ..Self::new(config, Feed::Live, Backend::Live(Arc::new(api)))
        }
    }

    pub fn of(self, identity: Identity) -> Self {
        Self { identity, ..self }
    }

    pub fn snapshot(config: Arc<Config>, paths: &[std::path::PathBuf]) -> anyhow::Result<Self> {
        let mut app = Self::new(config, Feed::Snapshot, Backend::Snapshot);
        let (engine, basis, now) = (app.engine.get_mut(), app.basis.get_mut(), Timestamp::now());
        let origin = snapshot::load(paths, |object| engine.apply(object, now))?;
        basis.found = Features::of_cluster(origin.release, engine.cluster().kubelet_releases());
        basis.kept = origin.kept;
        let settings = basis.config.settings_for(basis.found)?;
        basis.kept.check(settings.needed_fields())?;
        tracing::info!("following the rules of {}", settings.features);
        engine.replace_settings(settings.clone(), now);
        *app.settings.get_mut() = settings;
        Ok(app)
    }

    pub fn none(config: Arc<Config>) -> Self {
        Self::new(config, Feed::None, Backend::None)
    }

    fn new(config: Arc<Config>, feed: Feed, backend: Backend) -> Self {
        let (settings, found) = (config.settings.clone(), Features::default());
        watches::start_counters(&settings);
        Self {
            settings: Mutex::new(settings.clone()),
            engine: Mutex::new(Engine::new(settings, feed)),
            basis: Basis {
                config,
                found,
                kept: Kept::default(),
            }
            .into(),
            knows_release: AtomicBool::new(feed != Feed::Live),
            backend,
            connection: None,
            clock: Box::new(Timestamp::now),
            watches: Mutex::default(),
            verifications: Verifications::default(),
            barrier: Barrier::default(),
            batcher: Batcher::default(),
            reporting: Default::default(),
            leadership: Leadership::default(),
            identity: Identity::new(None, None, None),
            orders: Mutex::default(),
            gate_rights: GateRights::default(),
            is_synced: Sender::new(feed != Feed::Live),
        }
    }

    pub fn engine(&self) -> EngineGuard<'_> {
        EngineGuard::new(&self.engine)
    }

    pub fn settings(&self) -> Arc<Settings> {
        self.settings.lock().clone()
    }

    fn api(&self) -> Option<Arc<Api>> {
        match &self.backend {
            Backend::Live(api) => Some(api.clone()),
            Backend::Snapshot | Backend::None => None,
        }
    }

    pub fn lease(&self, name: &LeaseName) -> anyhow::Result<LeaseApi> {
        let connection = (self.connection.as_ref()).context("a Lease needs a live cluster")?;
        let server = Arc::new(connection.for_lease());
        Ok(LeaseApi::new(server, name.clone()))
    }

    pub fn now(&self) -> Timestamp {
        (self.clock)()
    }

    pub fn is_live(&self) -> bool {
        self.api().is_some()
    }

    pub fn is_synced(&self) -> bool {
        *self.is_synced.borrow()
    }

    async fn synced(&self) {
        // Fails only without a sender, and `self` is one.
        let _ = self.is_synced.subscribe().wait_for(|is| *is).await;
    }

    pub fn readiness(&self) -> Result<(), String> {
        if !self.is_synced() {
            return Err("caches have not synced".to_owned());
        }
        match self.broken_watch() {
            Some(kind) => Err(format!("the watch of {} is broken", kind.api().plural)),
            None => Ok(()),
        }
    }

    /// For work that goes by the whole cache.
    fn may_act_on_cache(&self) -> bool {
        self.may_act() && self.readiness().is_ok()
    }

    /// An ignorable nodesift stands aside while its cache is out of date, as it does while it is down.
    pub fn check_fit_to_judge(&self) -> anyhow::Result<()> {
        match self.settings().role.is_ignorable() {
            true => (self.readiness()).map_err(|cause| anyhow::anyhow!("{NOT_READY}: {cause}")),
            false => Ok(()),
        }
    }

    fn note_synced(&self) {
        self.is_synced.send_replace(true);
        let engine = self.engine();
        let cluster = engine.cluster();
        tracing::info!(
            nodes = cluster.nodes().count(),
            pods = cluster.pods().len(),
            "caches have synced"
        );
    }

    /// Keeps the engine current. Ends if a permission is missing at start-up, or a watch is beyond help.
    pub async fn run(self: Arc<Self>) -> anyhow::Error {
        let settings = self.settings();
        *self.watches.lock() = self.start_watches(settings.needs(), &settings);
        tokio::select! {
            forbidden = self.wait_until_forbidden() => forbidden.into(),
            stuck = self.wait_until_stuck() => stuck,
            never = self.act() => match never {},
            never = self.rebalance() => match never {},
            never = self.protect(SearchThread::OfItsOwn) => match never {},
            never = self.order_nodes(SearchThread::OfItsOwn) => match never {},
            never = loads::follow(self.clone()) => match never {},
            never = self.clone().follow_release() => match never {},
        }
    }

    async fn wait_until_forbidden(&self) -> Forbidden {
        loop {
            if let Some(forbidden) = self.refused_watch() {
                return forbidden;
            }
            sleep(TICK).await;
        }
    }

    /// All that nodesift does unasked starts here.
    async fn act(self: &Arc<Self>) -> Infallible {
        while !(self.has_listed() && self.knows_release.load(Ordering::Relaxed)) {
            sleep(TICK).await;
        }
        loop {
            if self.is_leading() && !self.may_act() {
                self.take_over().await;
            }
            if !self.is_synced() {
                self.note_synced();
            }
            let started = Instant::now();
            if self.may_act() {
                self.tick();
            }
            // A search for victims can outlast the budget, and requests must get most of the time.
            sleep(TICK.max(3 * started.elapsed())).await;
        }
    }

    fn tick(self: &Arc<Self>) {
        let (started, mut engine) = (Instant::now(), self.current_engine());
        let actions = engine.tick(self.now(), || started.elapsed() < TICK_BUDGET);
        self.barrier.follow(&engine);
        if engine.unreported_pods() > 0 {
            tokio::spawn(self.clone().report_batched_pods());
        }
        drop(engine);
        self.carry_out(actions);
        self.overtake_backlog();
    }
}
