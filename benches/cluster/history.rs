//! What the record of decisions costs. docs/performance.md has the method.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use lab::{ControlPlane, Scheduler};
use nodesift::internals::{Feed, Pod, Sym, Verdict};
use serde_json::json;

use crate::support::{self, Bench, medians, micros, parse, plain_pod};

const NODES: usize = 5000;
/// As many as kube-scheduler offers of those.
const OFFERED: usize = 500;
const STOCK_PODS: usize = 1500;
const TARGET_PERCENT: f64 = 3.0;

/// All that the engine does for one pod, from its creation to its deletion.
fn life(bench: &mut Bench, template: &Pod, serial: usize, decides: bool) {
    let (now, name) = (Timestamp::now(), Arc::<str>::from(format!("pod-{serial}")));
    let pod = Arc::new(Pod {
        uid: name.clone(),
        name,
        ..template.clone()
    });
    let (engine, offer) = (&mut bench.engine, &bench.names[..OFFERED]);
    engine.apply(pod.clone().into(), now);
    let verdicts = engine.filter(&pod, offer, &[], now).expect("an answer");
    if !decides {
        engine.prioritize(&pod, offer, &[], now).expect("scores");
    }
    let node = verdicts
        .iter()
        .position(|it| *it == Verdict::Fits)
        .expect("a node");
    engine.apply(
        Arc::new(pod.placed_on(Sym::new(&offer[node]), now)).into(),
        now,
    );
    engine.remove(&pod.key(), now);
}

/// The time that the fastest set-up, kube-scheduler alone with plain pods, has for each pod.
fn time_for_a_pod() -> Duration {
    let plane = ControlPlane::start();
    plane.api.create_all((0..NODES).map(support::node));
    let named =
        |index| plain_pod("web").with(json!({"metadata": {"name": format!("pod-{index}")}}));
    plane.api.create_all((0..STOCK_PODS).map(named));
    let scheduler = Scheduler::with_flags(&plane, json!({}), &["-v=2"]);
    Duration::from_secs_f64(1.0 / support::bind_rate(&scheduler, STOCK_PODS))
}

pub fn run() {
    let log = tempfile::tempfile().expect("a log file");
    tracing_subscriber::fmt()
        .json()
        .with_writer(Arc::new(log))
        .init();
    let (template, budget) = (parse(plain_pod("web")), micros(time_for_a_pod()));
    println!("kube-scheduler alone takes {budget:.0} µs for a pod.\n");
    println!(
        "| mode | without | with the record | share of that time (target: at most {TARGET_PERCENT}%) |\n|---|--:|--:|--:|"
    );
    for mode in ["advise", "decide"] {
        let [mut without, mut with] = [0, 10_000].map(|pods| {
            let (mut bench, mut serial) = (
                Bench::with_feed(&json!({"mode": mode}), NODES, Feed::Live),
                0,
            );
            bench.engine.limit_history(pods);
            let template = &template;
            move || {
                serial += 1;
                life(&mut bench, template, serial, mode == "decide")
            }
        });
        let [without, with] = medians([&mut without, &mut with]).map(micros);
        println!(
            "| {mode} | {without:.1} µs | {with:.1} µs | {:.2}% |",
            100.0 * (with - without) / budget
        );
    }
}
