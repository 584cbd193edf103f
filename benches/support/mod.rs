//! What the benchmarks share: a generated cluster, an engine that holds one, and timing.

#![allow(dead_code, reason = "each target uses its own part")]

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use clap::builder::PossibleValue;
use clap::{Arg, ArgAction, Command};
use jiff::Timestamp;
use nodesift::internals::{Config, Engine, Feed, Kind, Object, Pod, Sym, Verdict};
use serde_json::{Value, json};

pub const BINARY: &str = env!("CARGO_BIN_EXE_nodesift");
pub const WORKLOADS: usize = 200;

/// Runs the benchmarks that the command line names, or all. Each has a name, a summary and a function.
pub fn run_chosen(target: &str, benchmarks: &[(&'static str, &'static str, fn())]) {
    let names =
        (benchmarks.iter()).map(|(name, summary, _)| PossibleValue::new(name).help(summary));
    let names = Arg::new("NAME")
        .help("The benchmarks to run [default: all]")
        .num_args(0..)
        .value_parser(Vec::from_iter(names));
    let arguments = Command::new("benchmarks")
        .bin_name(format!("cargo bench --bench {target} --"))
        .args([names, cargo_flag()])
        .get_matches();
    let chosen = arguments.get_many::<String>("NAME").map(Vec::from_iter);
    if chosen.is_none() {
        let all = Vec::from_iter(benchmarks.iter().map(|(name, ..)| *name));
        println!(
            "Running all of: {}. Name some to run only those.\n",
            all.join(", ")
        );
    }
    for (name, _, run) in benchmarks {
        if chosen
            .as_ref()
            .is_none_or(|it| it.iter().any(|it| it == name))
        {
            println!("## {name}\n");
            run();
            println!();
        }
    }
}

/// `cargo bench` adds `--bench` to the arguments.
pub fn cargo_flag() -> Arg {
    Arg::new("bench")
        .long("bench")
        .action(ArgAction::SetTrue)
        .global(true)
        .hide(true)
}

pub fn node_name(index: usize) -> String {
    format!("node-{index:05}")
}

/// Nodes come in three sizes and three zones; one in ten is tainted, and half have the pods' image.
pub fn node(index: usize) -> lab::Node {
    let cpus = 32 << (index / 3 % 3);
    let image =
        json!({"names": [format!("registry.example/app:{}", index % 2)], "sizeBytes": 300 << 20});
    let node = lab::node(&node_name(index))
        .label(lab::ZONE, &format!("zone-{}", index % 3))
        .label("pool", &format!("pool-{}", index % 10))
        .allocatable("cpu", &cpus.to_string())
        .allocatable("memory", &format!("{}Gi", 4 * cpus))
        .with(json!({"status": {"images": [image]}}));
    if index % 10 == 9 {
        node.taint("dedicated", "batch", "NoSchedule")
    } else {
        node
    }
}

pub fn plain_pod(app: &str) -> lab::Pod {
    lab::pod("probe")
        .label("app", app)
        .request("cpu", "500m")
        .request("memory", "1Gi")
}

/// Spread over zones, and one to a node.
pub fn constrained_pod(app: &str) -> lab::Pod {
    plain_pod(app)
        .spread(lab::ZONE, app)
        .anti_affinity(lab::HOSTNAME, app)
}

/// A ReplicaSet of pods like this one, named after their `app` label.
pub fn replica_set(pod: lab::Pod, replicas: usize) -> Value {
    let pod = Value::from(pod);
    let labels = &pod["metadata"]["labels"];
    json!({
        "apiVersion": "apps/v1", "kind": "ReplicaSet",
        "metadata": {"name": labels["app"], "namespace": "default"},
        "spec": {
            "replicas": replicas, "selector": {"matchLabels": labels},
            "template": {"metadata": {"labels": labels}, "spec": pod["spec"]},
        },
    })
}

pub fn write_list(file: &Path, items: impl IntoIterator<Item = impl Into<Value>>) {
    let list = json!({"apiVersion": "v1", "kind": "List", "items": Value::from_iter(items)});
    std::fs::write(file, list.to_string()).expect("a scratch file");
}

/// At least one.
pub fn fresh_seeds(count: usize) -> Vec<u64> {
    (0..count.max(1)).map(|_| fastrand::u64(..)).collect()
}

pub fn parse(pod: impl Into<Value>) -> Arc<Pod> {
    Arc::new(Pod::from_json(&pod.into().to_string()).expect("a valid pod"))
}

pub struct Bench {
    pub engine: Engine,
    pub names: Vec<String>,
}

impl Bench {
    pub fn new(config: &Value, nodes: usize) -> Self {
        Self::with_feed(config, nodes, Feed::Snapshot)
    }

    pub fn with_feed(config: &Value, nodes: usize, feed: Feed) -> Self {
        let settings = Config::from_value(config).expect("a valid config").settings;
        let mut bench = Self {
            engine: Engine::new(settings, feed),
            names: (0..nodes).map(node_name).collect(),
        };
        (0..nodes).for_each(|index| bench.apply(Kind::Node, node(index)));
        bench
    }

    pub fn apply(&mut self, kind: Kind, object: impl Into<Value>) {
        let object = Object::from_json(kind, &object.into().to_string()).expect("a valid object");
        self.engine.apply(object, Timestamp::now());
    }

    /// Gives each node `per_node` pods, of workloads `app-0` to `app-199`. Each workload has as
    /// many pods in one zone as in another, give or take one, and at most one on a node.
    pub fn fill(&mut self, per_node: usize, template: impl Fn(&str) -> lab::Pod) {
        let templates: Vec<_> = (0..WORKLOADS)
            .map(|app| parse(template(&format!("app-{app}"))))
            .collect();
        let now = Timestamp::now();
        for (index, name) in self.names.iter().enumerate() {
            for slot in 0..per_node {
                let mut pod = templates[(index / 3 * per_node + slot) % WORKLOADS]
                    .placed_on(Sym::new(name), now);
                pod.uid = format!("{name}-{slot}").into();
                pod.name = pod.uid.clone();
                self.engine.apply(Arc::new(pod).into(), now);
            }
        }
    }

    /// One filter call that offers the first `offered` nodes. In decide mode it scores and reserves too.
    pub fn filter(&mut self, pod: &Arc<Pod>, offered: usize) {
        let verdicts = self
            .engine
            .filter(pod, &self.names[..offered], &[], Timestamp::now())
            .expect("an answer");
        assert!(verdicts.contains(&Verdict::Fits), "the pod fits nowhere");
    }
}

/// The median time of each job. They take turns in short spells, so that a noisy moment hits all alike.
pub fn medians<const N: usize>(mut jobs: [&mut dyn FnMut(); N]) -> [Duration; N] {
    const ROUNDS: usize = 15;
    const SPELL: Duration = Duration::from_millis(40);
    let mut times = [const { Vec::new() }; N];
    for _ in 0..ROUNDS {
        for (job, times) in jobs.iter_mut().zip(&mut times) {
            let spell = Instant::now();
            while spell.elapsed() < SPELL {
                let started = Instant::now();
                job();
                times.push(started.elapsed());
            }
        }
    }
    times.map(median)
}

/// The median microseconds of a decision in each engine, which is offered at most `offered` nodes.
/// The pods take turns.
pub fn decision_times<const N: usize>(
    benches: &mut [Bench; N],
    pods: &[Arc<Pod>],
    offered: usize,
) -> [f64; N] {
    let mut jobs = benches.each_mut().map(|bench| {
        let (mut turns, offered) = (pods.iter().cycle(), offered.min(bench.names.len()));
        move || bench.filter(turns.next().expect("an endless cycle"), offered)
    });
    medians(jobs.each_mut().map(|job| job as &mut dyn FnMut())).map(micros)
}

pub fn median<T: PartialOrd>(values: impl IntoIterator<Item = T>) -> T {
    let mut values = Vec::from_iter(values);
    values.sort_by(|one, other| one.partial_cmp(other).expect("numbers"));
    values.swap_remove(values.len() / 2)
}

#[derive(Clone, Copy)]
pub struct Spread {
    pub least: f64,
    pub median: f64,
    pub most: f64,
}

impl Spread {
    pub fn of(values: impl Iterator<Item = f64>) -> Option<Spread> {
        let mut values: Vec<_> = values.collect();
        values.sort_by(f64::total_cmp);
        Some(Spread {
            least: *values.first()?,
            median: values[values.len() / 2].midpoint(values[(values.len() - 1) / 2]),
            most: *values.last()?,
        })
    }

    pub fn show(self, decimals: usize) -> String {
        let Spread {
            least,
            median,
            most,
        } = self;
        format!("{median:.decimals$} ({least:.decimals$}-{most:.decimals$})")
    }
}

pub fn micros(time: Duration) -> f64 {
    time.as_secs_f64() * 1e6
}

/// Pods a second, from the first bind to the last of these, by the log of a kube-scheduler with
/// `-v=2`: a watch would load the API server.
pub fn bind_rate(scheduler: &lab::Scheduler, pods: usize) -> f64 {
    let wait_for_binds = |count: usize| {
        let binds = lab::wait_within(Duration::from_mins(10), "the binds", || {
            let log = scheduler.process.log();
            Some(log.matches("Successfully bound pod").count()).filter(|binds| *binds >= count)
        });
        (binds, Instant::now())
    };
    let ((early, started), (all, ended)) = (wait_for_binds(1), wait_for_binds(pods));
    (all - early) as f64 / (ended - started).as_secs_f64()
}
