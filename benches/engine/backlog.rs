//! Reviews of unschedulable pods, behind a backlog.

use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use nodesift::internals::{Action, Feed, Pod, Verdict};
use serde_json::json;

use crate::support::{Bench, micros, parse, plain_pod};

const NODES: usize = 5_000;
const TICK: Duration = Duration::from_millis(100);
const TICK_BUDGET: Duration = Duration::from_millis(5);

struct Backlog {
    bench: Bench,
    now: Timestamp,
}

/// Every zone has a pod of `app-0`, so this one fits nowhere.
fn held(name: &str) -> lab::Pod {
    let marked = json!({"type": "PodScheduled", "status": "False", "reason": "Unschedulable"});
    let patch = json!({"metadata": {"name": name}, "status": {"conditions": [marked]}});
    plain_pod("held")
        .anti_affinity(lab::ZONE, "app-0")
        .with(patch)
}

impl Backlog {
    fn new(pods: Vec<Arc<Pod>>) -> Self {
        let mut bench = Bench::with_feed(&crate::decide(), NODES, Feed::Live);
        bench.fill(3, plain_pod);
        let mut backlog = Self {
            bench,
            now: Timestamp::now(),
        };
        backlog.reject(&pods);
        backlog
    }

    fn reject(&mut self, pods: &[Arc<Pod>]) {
        let Bench { engine, names } = &mut self.bench;
        for pod in pods {
            let verdicts = engine.filter(pod, &names[..500], &[], self.now);
            assert!(!verdicts.expect("an answer").contains(&Verdict::Fits));
        }
        (pods.iter()).for_each(|pod| engine.apply(pod.clone().into(), self.now));
    }

    /// One tick, after a pod has left a node.
    fn tick(&mut self) -> (Vec<Action>, Duration) {
        self.now += TICK;
        let passer_by = parse(plain_pod("other").on(&self.bench.names[0]));
        self.bench.engine.apply(passer_by.clone().into(), self.now);
        self.bench.engine.remove(&passer_by.key(), self.now);
        let started = Instant::now();
        let actions = (self.bench.engine).tick(self.now, || started.elapsed() < TICK_BUDGET);
        (actions, started.elapsed())
    }
}

pub fn run() {
    println!("Unschedulable pods at 5,000 nodes, with a pod leaving before each tick\n");
    println!("| held pods | mean tick | until an urgent pod's eviction |\n|---|--:|--:|");
    for (count, differ) in [(0, false), (20_000, false), (20_000, true)] {
        let one = |index: usize| {
            let label = if differ { index } else { 0 };
            parse(held(&format!("held-{index}")).label("index", &label.to_string()))
        };
        let mut backlog = Backlog::new((0..count).map(one).collect());
        let mean = (0..100).map(|_| backlog.tick().1).sum::<Duration>() / 100;
        let urgent = plain_pod("urgent").request("cpu", "127").with(json!({
            "metadata": {"name": "urgent"},
            "spec": {"priority": 1000},
            "status": serde_json::Value::from(held("")) ["status"],
        }));
        backlog.reject(&[parse(urgent)]);
        let evicts = |action: &Action| matches!(action, Action::Evict(_));
        let ticks = (1..10_000).find(|_| backlog.tick().0.iter().any(evicts));
        let kind = if differ {
            "that all differ"
        } else {
            "replicas"
        };
        println!(
            "| {count} {kind} | {:.2} ms | {:?} |",
            micros(mean) / 1e3,
            TICK * ticks.expect("an eviction")
        );
    }
}
