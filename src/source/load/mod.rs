//! Reading the load of nodes, off the request path.

mod metrics_api;
mod prometheus;

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, anyhow};
use foldhash::HashMap;
use http_body_util::{BodyExt, Limited};
use hyper::{Request, StatusCode};
use tokio::task::JoinSet;
use tokio::time::MissedTickBehavior;

use super::{Backend, Source};
use crate::engine::{Engine, Settings};
use crate::metrics::METRICS;
use crate::model::{LoadOrigin, Measure, Sample, Sym};

const DEADLINE: Duration = Duration::from_secs(10);
const LONGEST_REPLY: usize = 64 << 20;
/// How soon the pollers follow a change of settings.
const SETTINGS_CHECK: Duration = Duration::from_millis(200);

type Samples = HashMap<Sym, Sample>;
type Answers = [anyhow::Result<Samples>; 2];

/// Polls whichever origins the engine's settings name at the time.
pub async fn follow(source: Arc<Source>) -> Infallible {
    let (mut polled, mut pollers) = (HashMap::default(), JoinSet::new());
    loop {
        let wanted = origins(source.engine().settings());
        if wanted != polled {
            pollers.shutdown().await;
            source
                .engine()
                .loads_mut()
                .retain(|origin| wanted.contains_key(origin));
            for (origin, &interval) in &wanted {
                pollers.spawn(poll(source.clone(), origin.clone(), interval));
            }
            polled = wanted;
        }
        tokio::time::sleep(SETTINGS_CHECK).await;
    }
}

/// Each with the shortest interval that any profile asks of it.
fn origins(settings: &Settings) -> HashMap<LoadOrigin, Duration> {
    let mut origins = HashMap::default();
    for source in settings
        .profiles
        .iter()
        .flat_map(|profile| profile.load_sources())
    {
        let interval = origins
            .entry(source.origin.clone())
            .or_insert(source.interval);
        *interval = source.interval.min(*interval);
    }
    origins
}

async fn poll(source: Arc<Source>, origin: LoadOrigin, interval: Duration) {
    let client = match &source.backend {
        Backend::Live(api) => Some(api.client()),
        _ => None,
    };
    let mut ticks = tokio::time::interval(interval);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let mut last_problem = None;
    loop {
        ticks.tick().await;
        let answers = ask(&origin, client.as_ref()).await;
        let problem = keep(&mut source.engine(), &origin, answers).err();
        METRICS.count_load_poll(
            origin.name(),
            if problem.is_some() { "error" } else { "ok" },
        );
        match &problem {
            _ if problem == last_problem => {}
            Some(error) => tracing::warn!(
                source = origin.name(),
                ?error,
                "cannot read the load of nodes"
            ),
            None => tracing::info!(
                source = origin.name(),
                "the load of nodes can be read again"
            ),
        }
        last_problem = problem;
    }
}

async fn ask(origin: &LoadOrigin, api: Option<&kube::Client>) -> Answers {
    match origin {
        LoadOrigin::Prometheus(server) => {
            let [cpu, memory] = Measure::ALL.map(|measure| prometheus::read(server, measure));
            tokio::join!(cpu, memory).into()
        }
        LoadOrigin::MetricsApi => match metrics_api::read(api).await {
            Ok(samples) => samples.map(Ok),
            Err(error) => [Err(anyhow!("{error:#}")), Err(error)],
        },
    }
}

/// A failed read leaves the earlier samples, until they are too old.
fn keep(engine: &mut Engine, origin: &LoadOrigin, answers: Answers) -> Result<(), String> {
    let mut problem = None;
    for (measure, answer) in Measure::ALL.into_iter().zip(answers) {
        let name = measure.resource().as_str();
        match answer {
            Ok(samples) => {
                let nodes = engine.cluster().nodes();
                let is_of_use = |node: &Sym| nodes.count() == 0 || nodes.id(node).is_some();
                if !samples.keys().any(is_of_use) {
                    problem.get_or_insert(format!(
                        "the reply has no usable {name} figure for any node"
                    ));
                }
                engine.loads_mut().set(origin, measure, samples);
            }
            Err(error) => drop(problem.get_or_insert(format!("{name}: {error:#}"))),
        }
    }
    problem.map_or(Ok(()), Err)
}

async fn get(client: &kube::Client, path: &str) -> anyhow::Result<(StatusCode, Vec<u8>)> {
    let exchange = async {
        let request = Request::get(path).body(Vec::new().into())?;
        let sent = client.send(request).await;
        let reply = sent.map_err(|error| anyhow!("{}", anyhow!(error).root_cause()))?;
        let status = reply.status();
        let body = Limited::new(reply.into_body(), LONGEST_REPLY)
            .collect()
            .await;
        Ok((
            status,
            body.map_err(|error| anyhow!(error))?.to_bytes().into(),
        ))
    };
    let answer = tokio::time::timeout(DEADLINE, exchange).await;
    answer
        .ok()
        .with_context(|| format!("no answer within {DEADLINE:?}"))?
}
