//! Feeding a [`Shadow`] from a live cluster. Nothing here can write: it has no `Api`.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use jiff::Timestamp;
use parking_lot::Mutex;
use tokio::task::JoinSet;
use tokio::time::Instant;

use super::loads;
use super::planning::{LastPlan, POLL, with_inventory};
use crate::config::Config;
use crate::engine::Settings;
use crate::kube::watch::{self, Event, Forbidden};
use crate::kube::{Connection, Health, ServerVersion};
use crate::model::{Features, Kind, Version};
use crate::tools::consolidate::plan_for_serve;
use crate::tools::shadow::{Objection, Report, Shadow};

const TICK: Duration = Duration::from_millis(100);
/// Each kind has a watch of its own, and one may run ahead of another by about this much.
const WATCH_SKEW: Duration = Duration::from_millis(500);

/// Puts the events of all kinds back in the order in which the API server stored them, so that a
/// pod's node is judged with the taints and claims that it had when the pod was bound.
#[derive(Default)]
struct Sequencer {
    held: BTreeMap<(Version, u64), (Kind, Event, Timestamp)>,
    arrivals: VecDeque<(Instant, (Version, u64))>,
    latest: HashMap<Kind, Version>,
    count: u64,
}

impl Sequencer {
    fn push(&mut self, kind: Kind, event: Event, revision: Version) {
        // One kind's events keep their order, also those of a list.
        let latest = self.latest.entry(kind).or_default();
        (*latest, self.count) = (revision.max(*latest), self.count + 1);
        let place = (*latest, self.count);
        self.arrivals.push_back((Instant::now(), place));
        self.held.insert(place, (kind, event, Timestamp::now()));
    }

    /// Those that have waited this long, and all that were stored before them.
    fn release(
        &mut self,
        after: Duration,
    ) -> impl Iterator<Item = (Kind, Event, Timestamp)> + use<> {
        let ripe = self
            .arrivals
            .partition_point(|(at, _)| at.elapsed() >= after);
        let last = self.arrivals.drain(..ripe).map(|(_, place)| place).max();
        let (revision, count) = last.unwrap_or_default();
        let later = self.held.split_off(&(revision, count + 1));
        std::mem::replace(&mut self.held, later).into_values()
    }
}

pub struct Observer {
    shadow: Arc<Mutex<Shadow>>,
    events: Arc<Mutex<Sequencer>>,
    watches: JoinSet<(Kind, Forbidden)>,
    healths: Vec<(Kind, Arc<Mutex<Health>>)>,
    _pollers: JoinSet<()>,
    unlisted: BTreeSet<Kind>,
    notes: BTreeSet<String>,
}

impl Observer {
    /// Returns once every kind has been listed.
    pub async fn start(connection: Connection, config: &Config) -> anyhow::Result<Self> {
        let version = ServerVersion::ask(&connection).await;
        let release = version.and_then(|version| version.release());
        let settings = config.settings_for(Features::of_cluster(release, std::iter::empty()))?;
        let mut observer = Self {
            shadow: Arc::new(Mutex::new(Shadow::new(settings.clone()))),
            events: Arc::default(),
            watches: JoinSet::new(),
            healths: Vec::new(),
            _pollers: JoinSet::new(),
            unlisted: settings.needs(),
            notes: BTreeSet::new(),
        };
        for kind in settings.needs() {
            observer.watch(connection.clone(), kind, settings.has_gangs());
        }
        let began = Instant::now();
        while !observer.unlisted.is_empty() {
            tokio::time::sleep(TICK).await;
            observer.take_events(Duration::ZERO, &mut |_| ())?;
            observer.check_reachable(began)?;
        }
        observer.shadow.lock().start(Timestamp::now());
        for (origin, interval) in loads::origins(&settings) {
            let shadow = observer.shadow.clone();
            let store = move |origin: &_, measure, samples: HashMap<_, _>| {
                let mut shadow = shadow.lock();
                for cluster in shadow.clusters_mut() {
                    cluster.loads_mut().set(origin, measure, samples.clone());
                }
                !loads::is_of_no_node(shadow.actual(), origin, measure)
            };
            let poll = loads::poll(Some(connection.clone()), origin, interval, store);
            observer._pollers.spawn(poll);
        }
        (observer._pollers).spawn(play_moves(observer.shadow.clone(), connection, settings));
        Ok(observer)
    }

    fn watch(&mut self, connection: Connection, kind: Kind, with_succeeded: bool) {
        let events = self.events.clone();
        let health = Arc::new(Mutex::new(Health::new(Instant::now())));
        self.healths.push((kind, health.clone()));
        let take = move |event, revision| events.lock().push(kind, event, revision);
        let follow = watch::follow(connection, kind, with_succeeded, health, take);
        self.watches.spawn(async move { (kind, follow.await) });
    }

    /// Somebody waits at a terminal, so a cluster that cannot be reached at all is an error.
    fn check_reachable(&self, began: Instant) -> anyhow::Result<()> {
        const PATIENCE: Duration = Duration::from_secs(10);
        let failing = |(kind, health): &(Kind, Arc<Mutex<Health>>)| {
            let health = health.lock();
            let (plural, error) = (kind.api().plural, health.last_error.as_ref()?);
            (!health.has_listed && !error.is(429))
                .then(|| anyhow::anyhow!("cannot list {plural}: {error}"))
        };
        let mut errors = self.healths.iter().map(failing);
        match errors.next().flatten() {
            Some(error) if began.elapsed() > PATIENCE && errors.all(|it| it.is_some()) => {
                Err(error)
            }
            _ => Ok(()),
        }
    }

    fn take_events(
        &mut self,
        after: Duration,
        tell: &mut impl FnMut(&Objection),
    ) -> anyhow::Result<()> {
        while let Some(ended) = self.watches.try_join_next() {
            let (kind, forbidden) = ended?;
            if matches!(kind, Kind::Node | Kind::Pod) {
                return Err(forbidden.into());
            }
            let plural = kind.api().plural;
            self.notes.insert(format!(
                "You may not list and watch {plural}, so rules about them were not checked."
            ));
            self.healths.retain(|(watched, _)| *watched != kind);
            let mut events = self.events.lock();
            events.push(kind, Event::ListStarted, 0);
            events.push(kind, Event::ListEnded { is_served: false }, 0);
        }
        let (events, mut shadow) = (self.events.lock().release(after), self.shadow.lock());
        for (kind, event, at) in events {
            match event {
                Event::ListStarted => shadow.start_list(kind),
                Event::ListEnded { is_served } => {
                    shadow.finish_list(kind, is_served);
                    self.unlisted.remove(&kind);
                }
                Event::Applied(object) => shadow.apply(object, at).iter().for_each(&mut *tell),
                Event::Unreadable(key) => shadow.keep(&key),
                Event::Deleted(key) => shadow.remove(&key),
            }
        }
        Ok(())
    }

    /// The numbers of nodes and pods.
    pub fn size(&self) -> (usize, usize) {
        let shadow = self.shadow.lock();
        let actual = shadow.actual();
        (actual.nodes().count(), actual.pods().len())
    }

    /// Follows the cluster until it is dropped, and hands `tell` each objection.
    pub async fn follow(
        &mut self,
        tell: &mut impl FnMut(&Objection),
    ) -> anyhow::Result<std::convert::Infallible> {
        loop {
            let began = Instant::now();
            self.take_events(WATCH_SKEW, tell)?;
            self.shadow.lock().tick(Timestamp::now());
            for (kind, _) in (self.healths.iter()).filter(|(_, it)| it.lock().is_broken(began)) {
                let plural = kind.api().plural;
                self.notes.insert(format!("The watch of {plural} was broken for a time, so some placements were judged late or missed."));
            }
            // The watches share this thread, and a backlog in the twin must not starve them.
            tokio::time::sleep(TICK.max(began.elapsed())).await;
        }
    }

    /// `is_last` takes in the events that are still held back.
    pub fn report(
        &mut self,
        is_last: bool,
        tell: &mut impl FnMut(&Objection),
    ) -> anyhow::Result<Report> {
        if is_last {
            self.take_events(Duration::ZERO, tell)?;
        }
        let mut report = self.shadow.lock().report(Timestamp::now());
        report.notes.extend(self.notes.iter().cloned());
        Ok(report)
    }
}

/// Plans for the twin as often as `serve` would for the cluster.
async fn play_moves(shadow: Arc<Mutex<Shadow>>, connection: Connection, settings: Arc<Settings>) {
    let mut last = None::<LastPlan<_>>;
    while let Some(rebalance) = &settings.rebalance {
        let (state, started) = (shadow.lock().twin().changes_for_moves(), Instant::now());
        if (last.as_ref()).is_none_or(|it| it.is_outdated(&state, rebalance.settle_time)) {
            let (own, settings) = (shadow.clone(), settings.clone());
            let planned =
                with_inventory(connection.clone(), settings.features, move |mut all, _| {
                    let so_far = own.lock().twin().relocate(&mut all);
                    plan_for_serve(settings, &all, so_far, Timestamp::now())
                });
            match planned.await {
                Ok(plan) => shadow.lock().twin().play(&plan, Timestamp::now()),
                Err(error) => shadow.lock().plan_failure = Some(format!("{error:#}")),
            }
            last = Some(LastPlan::new(last, state, started));
        }
        tokio::time::sleep(POLL).await;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn events_of_several_kinds_come_out_as_they_were_stored() {
        let mut events = Sequencer::default();
        for (kind, revision) in [
            (Kind::Pod, 7),
            (Kind::Pod, 0),
            (Kind::Node, 5),
            (Kind::Service, 9),
        ] {
            events.push(kind, Event::ListStarted, revision);
        }
        assert_eq!(events.release(Duration::MAX).count(), 0);
        let kinds: Vec<_> = events
            .release(Duration::ZERO)
            .map(|(kind, ..)| kind)
            .collect();
        assert_eq!(kinds, [Kind::Node, Kind::Pod, Kind::Pod, Kind::Service]);
    }
}
