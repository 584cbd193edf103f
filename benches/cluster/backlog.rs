//! What a backlog of held pods costs other pods, through a real kube-scheduler.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::thread::sleep;
use std::time::{Duration, Instant};

use clap::Args;
use lab::{
    ControlPlane, Kubelet, Setup, Stack, Task, ZONE, name_of, node, node_of, pod, wait_within,
};
use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::support::BINARY;

/// Each zone has room for one pod of the held workload, and starts with one in it.
const ZONES: usize = 10;
const URGENT: i32 = 1000;
const PATIENCE: Duration = Duration::from_mins(10);
const BETWEEN_PODS: Duration = Duration::from_millis(500);

#[derive(Args)]
pub struct Options {
    #[arg(long, default_value_t = 5000)]
    nodes: usize,
    #[arg(long, default_value_t = 5000)]
    held: usize,
    #[arg(long, default_value = "pod-limit", value_parser = ["anti-affinity", "pod-limit"])]
    held_by: String,
    /// The fields of the config beside its profiles
    #[arg(
        long,
        default_value = r#"{"mode": "decide", "failurePolicy": "Ignore", "batch": true}"#
    )]
    setup: String,
    /// How many spells of 20 seconds to send unrelated pods for
    #[arg(long, default_value_t = 6)]
    spells: usize,
    /// podInitialBackoffSeconds, in place of the generated configuration's
    #[arg(long)]
    initial_backoff: Option<u32>,
    /// The build of nodesift to measure
    #[arg(long, default_value = BINARY)]
    binary: PathBuf,
}

impl Options {
    fn config(&self) -> Value {
        let rule =
            json!({"selector": {"matchLabels": {"app": "held"}}, "topologyKey": ZONE, "max": 1});
        let mut config: Value = serde_json::from_str(&self.setup).expect("JSON in --setup");
        if self.held_by == "pod-limit" {
            config["profiles"] =
                json!([lab::profile_with(&json!({"PodLimit": {"rules": [rule]}}))]);
        }
        config
    }

    fn member(&self, name: &str) -> lab::Pod {
        let member = pod(name).label("app", "held").request("cpu", "100m");
        match self.held_by.as_str() {
            "anti-affinity" => member.anti_affinity(ZONE, "held"),
            _ => member,
        }
    }
}

/// Times pods from their creation to their bind.
struct Stopwatch<'a> {
    stack: &'a Stack,
    bound_at: Arc<Mutex<HashMap<String, Instant>>>,
    _watch: Task,
}

impl<'a> Stopwatch<'a> {
    fn new(stack: &'a Stack) -> Self {
        let bound_at = Arc::<Mutex<HashMap<_, _>>>::default();
        let noted = bound_at.clone();
        let watch = stack
            .api
            .watch("/api/v1/pods?labelSelector=timed", move |_, pod| {
                if node_of(pod).is_some() {
                    noted
                        .lock()
                        .entry(name_of(pod).to_owned())
                        .or_insert_with(Instant::now);
                }
            });
        Self {
            stack,
            bound_at,
            _watch: watch,
        }
    }

    fn seconds(&self, pod: lab::Pod) -> f64 {
        let started = Instant::now();
        let pod = self.stack.api.create(pod.label("timed", "yes"));
        let bound_at = || self.bound_at.lock().get(name_of(&pod)).copied();
        let wait = wait_within(PATIENCE, name_of(&pod), bound_at) - started;
        sleep(BETWEEN_PODS);
        wait.as_secs_f64()
    }
}

fn print_row(label: &str, mut waits: Vec<f64>) {
    waits.sort_by(f64::total_cmp);
    let (count, median, longest) = (waits.len(), waits[waits.len() / 2], waits[waits.len() - 1]);
    println!("| {label} | {count} | {median:.2} s | {longest:.2} s |");
}

pub fn run(options: Options) {
    let plane = ControlPlane::start();
    plane.priority_classes(&[URGENT]);
    let in_zone =
        |index| node(&format!("node-{index}")).label(ZONE, &format!("zone-{}", index % ZONES));
    plane.api.create_all((0..options.nodes).map(in_zone));
    let holder = |zone| (options.member(&format!("holder-{zone}"))).on(&format!("node-{zone}"));
    plane.api.create_all((0..ZONES).map(holder));
    let initial_backoff = options
        .initial_backoff
        .map(|seconds| json!({"podInitialBackoffSeconds": seconds}));
    let stack = Setup::new(&options.binary, options.config())
        .edit_scheduler(|config| lab::merge(config, initial_backoff.unwrap_or(json!({}))))
        .start_on(plane);
    let _kubelet = Kubelet::start(&stack.api, Duration::ZERO, Duration::ZERO);
    let stopwatch = Stopwatch::new(&stack);
    let mut names = (0..).map(|index| format!("pod-{index}"));
    let mut name = || names.next().expect("an endless range");

    println!("| pods | how many | median wait | longest |\n|---|--:|--:|--:|");
    print_row(
        "unrelated, with no backlog",
        (0..5).map(|_| stopwatch.seconds(pod(&name()))).collect(),
    );
    let started = Instant::now();
    stack
        .api
        .create_all((0..options.held).map(|_| options.member(&name())));

    let (burst, calm) = (started.elapsed(), Instant::now());
    let (calls, cpu) = (
        stack.nodesift.requests("filter"),
        stack.scheduler.process.cpu_time(),
    );
    for _ in 0..options.spells {
        let (spell, mut waits) = (Instant::now(), Vec::new());
        while spell.elapsed() < Duration::from_secs(20) {
            waits.push(stopwatch.seconds(pod(&name())));
        }
        print_row(
            &format!(
                "unrelated, from {} s after the last held pod",
                (spell - calm).as_secs()
            ),
            waits,
        );
    }
    let span = calm.elapsed().as_secs_f64();
    let calls = (stack.nodesift.requests("filter") - calls) as f64 / span;
    let cpu = (stack.scheduler.process.cpu_time() - cpu).as_secs_f64() / span;
    let urgent = |_| stopwatch.seconds(options.member(&name()).priority(URGENT));
    print_row(
        "urgent, after one eviction",
        (0..ZONES).map(urgent).collect(),
    );
    let evictions = stack
        .nodesift
        .metrics()
        .count("nodesift_evictions_total", &[]);
    println!(
        "\nCreating the held pods took {burst:.0?}. Then: {calls:.0} filter calls a second, {cpu:.2} cores for kube-scheduler, {evictions} evictions."
    );
}
