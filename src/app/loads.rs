//! Polling for the load of nodes, off the request path.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use tokio::task::JoinSet;
use tokio::time::MissedTickBehavior;

use super::App;
use crate::cluster::Cluster;
use crate::engine::Settings;
use crate::kube::Connection;
use crate::kube::load::{Answers, ask};
use crate::metrics::METRICS;
use crate::model::{LoadOrigin, Measure, Node, Sample, Sym};

/// How soon the pollers follow a change of settings.
const SETTINGS_CHECK: Duration = Duration::from_millis(200);

/// Polls whichever origins the engine's settings name at the time.
pub async fn follow(app: Arc<App>) -> Infallible {
    let (mut polled, mut pollers) = (HashMap::default(), JoinSet::new());
    loop {
        let wanted = origins(&app.settings());
        if wanted != polled {
            pollers.shutdown().await;
            METRICS.load_unmatched.clear();
            (app.engine().loads_mut()).retain(|origin| wanted.contains_key(origin));
            for (origin, &interval) in &wanted {
                let (connection, app) = (app.connection.clone(), app.clone());
                let store = move |origin: &_, measure, samples| {
                    let mut engine = app.engine();
                    engine.loads_mut().set(origin, measure, samples);
                    !is_of_no_node(engine.cluster(), origin, measure)
                };
                pollers.spawn(poll(connection, origin.clone(), interval, store));
            }
            polled = wanted;
        }
        tokio::time::sleep(SETTINGS_CHECK).await;
    }
}

/// Each with the shortest interval that any profile asks of it.
pub(super) fn origins(settings: &Settings) -> HashMap<LoadOrigin, Duration> {
    let mut origins = HashMap::default();
    for source in settings.profiles.iter().flat_map(|it| it.load_sources()) {
        let shortest = (origins.entry(source.origin.clone())).or_insert(source.interval);
        *shortest = source.interval.min(*shortest);
    }
    origins
}

/// Keeps a reply's samples, and says whether any is a node's.
pub(super) trait Store: FnMut(&LoadOrigin, Measure, HashMap<Sym, Sample>) -> bool {}
impl<F: FnMut(&LoadOrigin, Measure, HashMap<Sym, Sample>) -> bool> Store for F {}

pub(super) async fn poll(
    connection: Option<Connection>,
    origin: LoadOrigin,
    interval: Duration,
    mut store: impl Store,
) {
    let source = origin.name();
    METRICS.start_load_polls(source);
    let mut ticks = tokio::time::interval(interval);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let mut last_problem = None;
    loop {
        ticks.tick().await;
        let answers = ask(&origin, connection.as_ref()).await;
        let problem = keep(&mut store, &origin, answers).err();
        METRICS.count_load_poll(source, if problem.is_some() { "error" } else { "ok" });
        match &problem {
            _ if problem == last_problem => {}
            Some(error) => tracing::warn!(source, ?error, "cannot read the load of nodes"),
            None => tracing::info!(source, "the load of nodes can be read again"),
        }
        last_problem = problem;
    }
}

/// A failed read leaves the earlier samples, until they are too old.
fn keep(store: &mut impl Store, origin: &LoadOrigin, answers: Answers) -> Result<(), String> {
    let (mut problem, mut is_unmatched) = (None, false);
    for (measure, answer) in Measure::ALL.into_iter().zip(answers) {
        let name = measure.resource().as_str();
        match answer {
            Ok(samples) => {
                let example = samples.keys().min().cloned();
                if !store(origin, measure, samples) {
                    is_unmatched = true;
                    let hint = example.map(|name| {
                        format!(", and {:?} is no node's name or address", name.as_str())
                    });
                    problem.get_or_insert(format!(
                        "the reply has no usable {name} figure for any node{}",
                        hint.unwrap_or_default()
                    ));
                }
            }
            Err(error) => drop(problem.get_or_insert(format!("{name}: {error:#}"))),
        }
    }
    METRICS.set_load_unmatched(origin.name(), is_unmatched);
    problem.map_or(Ok(()), Err)
}

pub(super) fn is_of_no_node(cluster: &Cluster, origin: &LoadOrigin, measure: Measure) -> bool {
    let (nodes, readings) = (cluster.nodes(), cluster.loads().get(origin, measure));
    let has_figure = |node: &Node| readings.is_some_and(|all| all.of(node).is_some());
    nodes.count() > 0 && !nodes.iter().any(|(_, node)| has_figure(node))
}
