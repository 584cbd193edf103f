//! Where the cluster comes from, and the writes that go back to it.

mod actions;
mod api;
mod bind;
pub mod load;
pub mod snapshot;
mod watch;

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use jiff::Timestamp;
use parking_lot::{Mutex, MutexGuard};

pub use self::api::{Api, ApiOptions};
pub use self::bind::BindRequest;
use self::watch::Forbidden;
use crate::engine::{Engine, Feed, Settings};
use crate::model::Kind;

const TICK: Duration = Duration::from_millis(100);
/// How long a tick may keep requests waiting.
const TICK_BUDGET: Duration = Duration::from_millis(5);

enum Backend {
    Live(Box<Api>),
    Snapshot,
    None,
}

/// An engine with whatever feeds it.
pub struct Source {
    /// Never held across an await.
    engine: Mutex<Engine>,
    backend: Backend,
    watched: Vec<Kind>,
    /// How many of those have yet to be listed once.
    unsynced: AtomicUsize,
}

impl Source {
    pub fn live(settings: Arc<Settings>, api: Api) -> Self {
        let watched = settings.needs().into_iter().collect();
        Self::new(
            Engine::new(settings, Feed::Live),
            Backend::Live(Box::new(api)),
            watched,
        )
    }

    pub fn snapshot(
        settings: Arc<Settings>,
        paths: &[std::path::PathBuf],
    ) -> Result<Self, snapshot::SnapshotError> {
        let (mut engine, now) = (Engine::new(settings, Feed::Snapshot), Timestamp::now());
        snapshot::load(paths, |object| engine.apply(object, now))?;
        Ok(Self::new(engine, Backend::Snapshot, Vec::new()))
    }

    pub fn none(settings: Arc<Settings>) -> Self {
        Self::new(Engine::new(settings, Feed::None), Backend::None, Vec::new())
    }

    fn new(engine: Engine, backend: Backend, watched: Vec<Kind>) -> Self {
        Self {
            engine: Mutex::new(engine),
            backend,
            unsynced: watched.len().into(),
            watched,
        }
    }

    pub fn engine(&self) -> MutexGuard<'_, Engine> {
        self.engine.lock()
    }

    pub fn is_ready(&self) -> bool {
        self.unsynced.load(Ordering::Acquire) == 0
    }

    fn note_synced(&self) {
        if self.unsynced.fetch_sub(1, Ordering::AcqRel) == 1 {
            let engine = self.engine();
            let cluster = engine.cluster();
            tracing::info!(
                nodes = cluster.nodes().count(),
                pods = cluster.pods().len(),
                "caches have synced"
            );
        }
    }

    /// Keeps the engine current. Ends only if a permission is missing at start-up.
    pub async fn run(self: Arc<Self>) -> Forbidden {
        let mut watches = tokio::task::JoinSet::new();
        if let Backend::Live(api) = &self.backend {
            for &kind in &self.watched {
                watches.spawn(watch::follow(self.clone(), api.client(), kind));
            }
        }
        let mut loads = std::pin::pin!(load::follow(self.clone()));
        let mut ticks = tokio::time::interval(TICK);
        ticks.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
        loop {
            tokio::select! {
                            Some(ended) = watches.join_next() => match ended {
                                Ok(forbidden) => return forbidden,
                                // Serving from a cache that has stopped would place pods wrongly.
                                Err(error) => std::panic::resume_unwind(error.into_panic()),
                            },
                            _ = ticks.tick() => self.tick(),
            never = &mut loads => match never {},
                        }
        }
    }

    fn tick(self: &Arc<Self>) {
        let started = Instant::now();
        let actions = self
            .engine()
            .tick(Timestamp::now(), || started.elapsed() < TICK_BUDGET);
        for action in actions {
            tokio::spawn(actions::carry_out(self.clone(), action));
        }
    }
}
