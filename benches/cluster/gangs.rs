//! Planning and binding a group of 1,000 pods on 5,000 nodes. docs/performance.md has the method.

use std::time::{Duration, Instant};

use jiff::Timestamp;
use lab::{ControlPlane, Setup, wait_within};
use nodesift::internals::{Feed, Kind};
use serde_json::{Value, json};

use crate::support::{self, BINARY, Bench, parse, plain_pod};

const NODES: usize = 5000;
const PODS: usize = 1000;
/// As many as kube-scheduler offers of those.
const OFFERED: usize = 500;
const ROUNDS: usize = 3;
const TOPOLOGIES: [(&str, &str, &str); 3] = [
    ("no topology", "nodesift/preferred-topology", ""),
    ("one zone required", "nodesift/required-topology", lab::ZONE),
    (
        "racks and zones preferred",
        "nodesift/preferred-topology",
        "rack,topology.kubernetes.io/zone",
    ),
];

fn config(batch: bool) -> Value {
    json!({"mode": "decide", "batch": batch, "profiles": [lab::profile_with(&json!({"Coscheduling": {}}))]})
}

fn node(index: usize) -> lab::Node {
    support::node(index).label("rack", &format!("rack-{}", index / 60))
}

fn single(index: usize) -> lab::Pod {
    plain_pod("train")
        .request("cpu", "24")
        .with(json!({"metadata": {"name": format!("pod-{index}")}}))
}

fn member(index: usize, (_, key, value): (&str, &str, &str)) -> lab::Pod {
    single(index)
        .member_of("train", PODS)
        .annotation(key, value)
}

fn median(mut measure: impl FnMut() -> Duration) -> Duration {
    support::median([(); ROUNDS].map(|()| measure()))
}

fn engine_with(pod: impl Fn(usize) -> lab::Pod) -> Bench {
    let mut bench = Bench::with_feed(&config(false), 0, Feed::Live);
    (0..NODES).for_each(|index| bench.apply(Kind::Node, node(index)));
    bench.names = (0..NODES).map(support::node_name).collect();
    bench.fill(10, plain_pod);
    (0..PODS).for_each(|index| bench.apply(Kind::Pod, pod(index)));
    bench
}

fn print_plans() {
    let singles = median(|| {
        let (mut bench, pods) = (
            engine_with(single),
            Vec::from_iter((0..PODS).map(single).map(parse)),
        );
        let started = Instant::now();
        pods.iter().for_each(|pod| bench.filter(pod, OFFERED));
        started.elapsed()
    });
    println!(
        "1,000 single decisions take {singles:.1?}.\n\n| plan | time | ratio (target: at most 10) |\n|---|--:|--:|"
    );
    for topology in TOPOLOGIES {
        let plan = median(|| {
            let mut bench = engine_with(|index| member(index, topology));
            let started = Instant::now();
            bench.engine.tick(Timestamp::now(), || true);
            assert_eq!(bench.engine.reservations().count(), PODS);
            started.elapsed()
        });
        println!(
            "| {} | {plan:.1?} | {:.1} |",
            topology.0,
            plan.div_duration_f64(singles)
        );
    }
}

/// From the creation of the first pod until the last is bound.
fn time_to_bind(batch: bool, pod: impl Fn(usize) -> lab::Pod) -> Duration {
    let plane = ControlPlane::start();
    plane.api.create_all((0..NODES).map(node));
    let stack = Setup::new(BINARY, config(batch)).start_on(plane);
    let started = Instant::now();
    stack.api.create_all((0..PODS).map(pod));
    wait_within(Duration::from_mins(5), "the binds", || {
        stack.nodesift.process.log().matches("placed a pod").count() >= PODS
    });
    started.elapsed()
}

/// How long a small group waits for its plan behind 1,000 that do not fit, while one more arrives
/// every second. The engine gets a tick every 100 ms, or as soon as the last has ended.
fn print_wait_behind_backlog() {
    let mut bench = Bench::with_feed(&config(false), 0, Feed::Live);
    (0..1000).for_each(|index| bench.apply(Kind::Node, node(index)));
    let add = |bench: &mut Bench, group: String, cpus: &str| {
        for index in 0..2 {
            let pod = plain_pod(&group).request("cpu", cpus).member_of(&group, 2);
            let name = json!({"metadata": {"name": format!("{group}-{index}")}});
            bench.apply(Kind::Pod, pod.with(name));
        }
    };
    (0..1000).for_each(|index| {
        add(
            &mut bench,
            format!("large-{index}"),
            &format!("{}", 1000 + index),
        )
    });
    let waits = (0..20).map(|index| {
        add(&mut bench, format!("small-{index}"), "1");
        let (arrived, mut wait) = (Instant::now(), None);
        while wait.is_none() || arrived.elapsed() < Duration::from_secs(1) {
            let started = Instant::now();
            let has_time = || started.elapsed() < Duration::from_millis(5);
            bench.engine.tick(Timestamp::now(), has_time);
            let is_planned = bench.engine.reservations().count() == 2 * (index + 1);
            wait = wait.or(is_planned.then(|| arrived.elapsed()));
            std::thread::sleep(Duration::from_millis(100).saturating_sub(started.elapsed()));
        }
        wait.unwrap_or_default()
    });
    let mut waits = Vec::from_iter(waits);
    waits.sort();
    println!(
        "\nBehind 1,000 groups that do not fit, one that does is planned in {:.0?} (median), and {:.0?} at most (target: 2 s).",
        waits[10], waits[19]
    );
}

pub fn run() {
    print_plans();
    print_wait_behind_backlog();
    let rate = |time: Duration| PODS as f64 / time.as_secs_f64();
    println!(
        "\n| pods | batch | bound a second | against single pods without batches |\n|---|---|--:|--:|"
    );
    let singles = rate(median(|| time_to_bind(false, single)));
    let print = |name: &str, batch: bool, rate: f64| {
        println!("| {name} | {batch} | {rate:.0} | {:.2} |", rate / singles)
    };
    print("single", false, singles);
    for topology in [TOPOLOGIES[0], TOPOLOGIES[2]] {
        for batch in [false, true] {
            let group = median(|| time_to_bind(batch, |index| member(index, topology)));
            print(topology.0, batch, rate(group));
        }
    }
}
