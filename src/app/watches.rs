//! The set of watches, which follows the config.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, bail};
use parking_lot::Mutex;
use tokio::task::{JoinError, JoinSet};
use tokio::time::Instant;

use super::{App, EngineGuard};
use crate::engine::Settings;
use crate::kube::Health;
use crate::kube::watch::{self, Event, Forbidden};
use crate::metrics::METRICS;
use crate::model::Kind;

/// How long a reload waits for the kinds that it adds.
const SYNC_DEADLINE: Duration = Duration::from_mins(2);
const SYNC_POLL: Duration = Duration::from_millis(20);

/// Ends when dropped.
pub(super) struct Watch {
    kind: Kind,
    health: Arc<Mutex<Health>>,
    task: JoinSet<Forbidden>,
}

impl Watch {
    pub fn new(kind: Kind, health: Arc<Mutex<Health>>) -> Self {
        let task = JoinSet::new();
        Self { kind, health, task }
    }

    fn refusal(&mut self) -> Option<Forbidden> {
        // Serving from a cache that has stopped would place pods wrongly.
        let resume = |error: JoinError| std::panic::resume_unwind(error.into_panic());
        Some(self.task.try_join_next()?.unwrap_or_else(resume))
    }
}

impl App {
    pub(super) fn start_watches(
        self: &Arc<Self>,
        kinds: BTreeSet<Kind>,
        settings: &Settings,
    ) -> Vec<Watch> {
        let Some(connection) = &self.connection else {
            return Vec::new();
        };
        let start = |kind| {
            let health = Arc::new(Mutex::new(Health::new(Instant::now())));
            let mut watch = Watch::new(kind, health.clone());
            let app = self.clone();
            let take = move |event, _| app.take(kind, event);
            let follow =
                watch::follow(connection.clone(), kind, settings.has_gangs(), health, take);
            watch.task.spawn(follow);
            watch
        };
        kinds.into_iter().map(start).collect()
    }

    pub(super) fn take(&self, kind: Kind, event: Event) {
        let mut engine = self.engine();
        match event {
            Event::ListStarted => engine.start_list(kind),
            Event::ListEnded { is_served } => {
                engine.set_served(kind, is_served);
                engine.finish_list(kind, self.now());
            }
            Event::Applied(object) => engine.apply(object, self.now()),
            Event::Unreadable(key) => engine.keep(&key),
            Event::Deleted(key) => engine.remove(&key, self.now()),
        }
    }

    pub(super) fn refused_watch(&self) -> Option<Forbidden> {
        self.watches.lock().iter_mut().find_map(Watch::refusal)
    }

    pub(super) fn has_listed(&self) -> bool {
        (self.watches.lock().iter()).all(|watch| watch.health.lock().has_listed)
    }

    pub(super) fn broken_watch(&self) -> Option<Kind> {
        let (watches, now) = (self.watches.lock(), Instant::now());
        let is_broken = |watch: &&Watch| watch.health.lock().is_broken(now);
        watches.iter().find(is_broken).map(|watch| watch.kind)
    }

    /// A broken watch with its last problem, unless that is only that it was told to wait.
    pub(super) fn stuck_watch(&self) -> Option<(Kind, String)> {
        let (watches, now) = (self.watches.lock(), Instant::now());
        watches.iter().find_map(|watch| {
            let health = watch.health.lock();
            let problem = match health.last_error.as_ref() {
                _ if health.is_throttled(now) => return None,
                Some(error) => error.to_string(),
                None => "it is silent".to_owned(),
            };
            health.is_broken(now).then_some((watch.kind, problem))
        })
    }

    /// The engine, told whether its cache can be trusted with an eviction.
    pub fn current_engine(&self) -> EngineGuard<'_> {
        let now = Instant::now();
        let is_current =
            (self.watches.lock().iter()).all(|watch| watch.health.lock().is_current(now));
        let mut engine = self.engine();
        engine.set_cache_current(is_current);
        engine
    }

    /// That of the kind that was last heard of longest ago.
    pub fn cache_age(&self) -> Duration {
        let (watches, now) = (self.watches.lock(), Instant::now());
        let ages = watches.iter().map(|watch| watch.health.lock().age(now));
        ages.max().unwrap_or_default()
    }

    /// Swaps the settings once the kinds that they add have synced. After an error nothing has changed.
    pub(super) async fn apply(self: &Arc<Self>, settings: Arc<Settings>) -> anyhow::Result<()> {
        let (had, needs) = (self.settings().needs(), settings.needs());
        let mut added = self.start_watches(&needs - &had, &settings);
        if let Err(error) = synced(&mut added).await {
            self.end_watches(added).await;
            return Err(error);
        }
        if settings.has_gangs() != self.settings().has_gangs() {
            self.restart_pod_watch(&settings).await;
        }
        start_counters(&settings);
        *self.settings.lock() = settings.clone();
        self.engine().replace_settings(settings, self.now());
        let needless = {
            let mut watches = self.watches.lock();
            watches.append(&mut added);
            let is_needless = |watch: &mut Watch| !needs.contains(&watch.kind);
            watches.extract_if(.., is_needless).collect()
        };
        self.end_watches(needless).await;
        Ok(())
    }

    /// Only gangs need the pods that have succeeded. Two watches at once would mix up their events.
    async fn restart_pod_watch(self: &Arc<Self>, settings: &Settings) {
        let old = (self.watches.lock().iter_mut())
            .find(|it| it.kind == Kind::Pod)
            .map(|it| std::mem::take(&mut it.task));
        if let Some(mut task) = old {
            task.shutdown().await;
            let mut watches = self.watches.lock();
            watches.retain(|watch| watch.kind != Kind::Pod);
            watches.extend(self.start_watches([Kind::Pod].into(), settings));
        }
    }

    async fn end_watches(&self, watches: Vec<Watch>) {
        for mut watch in watches {
            watch.task.shutdown().await;
            let mut engine = self.engine();
            engine.start_list(watch.kind);
            engine.finish_list(watch.kind, self.now());
        }
    }
}

async fn synced(watches: &mut [Watch]) -> anyhow::Result<()> {
    let deadline = Instant::now() + SYNC_DEADLINE;
    // A watch that is forbidden after the swap would end the process.
    let is_synced = |health: &Health| health.has_listed && health.has_watched;
    loop {
        if let Some(forbidden) = watches.iter_mut().find_map(Watch::refusal) {
            let advice = "the new config needs an RBAC permission that nodesift lacks";
            return Err(forbidden).context(advice);
        }
        if watches.iter().all(|watch| is_synced(&watch.health.lock())) {
            return Ok(());
        }
        if Instant::now() > deadline {
            bail!(
                "the new config needs further kinds of object, which the API server did not list within {SYNC_DEADLINE:?}"
            );
        }
        tokio::time::sleep(SYNC_POLL).await;
    }
}

/// Those that these settings can move.
pub(super) fn start_counters(settings: &Settings) {
    METRICS.start_counters(settings.needs().into_iter().map(|kind| kind.api().name));
    for filter in settings.profiles.iter().flat_map(|it| &it.filters) {
        METRICS.start_plugin_counters(filter.name);
    }
}
