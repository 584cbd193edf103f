//! What all seven policies together add to a decision.

use std::sync::Arc;

use jiff::Timestamp;
use nodesift::internals::{Kind, LoadOrigin, Measure, Pod, Sample, Sym, Used, Verdict};
use serde_json::{Value, json};

use crate::support::{
    self, Bench, WORKLOADS, constrained_pod, decision_times, micros, node_name, parse, plain_pod,
};

const NODES: usize = 5_000;
const GPU: &str = "example.com/gpu";

fn all_policies() -> Value {
    let any_app = json!({"matchExpressions": [{"key": "app", "operator": "Exists"}]});
    let policies = json!({
        "LoadAware": {"maxAge": "1h"},
        "ResourcePacking": {"scarce": [GPU], "resources": [
            {"name": GPU, "strategy": "MostAllocated"},
            {"name": "cpu", "strategy": "LeastAllocated"},
        ]},
        "PodLimit": {"rules": [{"selector": any_app, "topologyKey": lab::HOSTNAME, "max": 40}]},
        "StartupThrottle": {"maxStarting": 5},
        "DaemonReady": {"daemons": [{"namespace": "kube-system", "selector": {"matchLabels": {"app": "cni"}}}]},
        "LimitOvercommit": {},
        "Rules": {
            "filters": [
                {"name": "team", "expression": "!('team' in node.metadata.labels) || node.metadata.labels.team == pod.metadata.labels.app"},
                {"name": "pool", "expression": "node.metadata.labels.pool.startsWith('pool-')"},
            ],
            "scores": [{"name": "zone", "expression": "node.metadata.labels['topology.kubernetes.io/zone'] == 'zone-0' ? 100 : 50"}],
        },
    });
    json!({"mode": "decide", "profiles": [lab::profile_with(&policies)]})
}

/// The policies turn away only three nodes in a hundred, so that they save the scorers little work.
fn cluster(config: &Value) -> Bench {
    let mut bench = Bench::new(config, NODES);
    bench.fill(30, constrained_pod);
    let now = Timestamp::now();
    let settled: Vec<_> = bench.engine.cluster().pods().cloned().collect();
    for pod in settled {
        let mut pod = Pod::clone(&pod);
        (pod.status.has_been_ready, pod.status.scheduled) = (true, Some(Timestamp::UNIX_EPOCH));
        bench.engine.apply(Arc::new(pod).into(), now);
    }
    for index in 0..NODES {
        let (name, ready) = (
            node_name(index),
            json!([{"type": "Ready", "status": "True"}]),
        );
        let daemon = lab::pod(&name)
            .namespace("kube-system")
            .label("app", "cni")
            .on(&name);
        bench.apply(
            Kind::Pod,
            daemon.with(json!({"status": {"conditions": ready}})),
        );
        match index % 100 {
            0 => bench.apply(Kind::Node, support::node(index).allocatable(GPU, "8")),
            1 => bench.apply(
                Kind::Node,
                support::node(index).label("team", &format!("app-{}", index / 100)),
            ),
            _ => {}
        }
    }
    sample(&mut bench);
    bench
}

fn sample(bench: &mut Bench) {
    for measure in Measure::ALL {
        let sample = |index: usize| {
            let fraction = if index % 100 == 2 {
                0.9
            } else {
                (index % 50) as f64 / 100.0
            };
            (
                Sym::new(&node_name(index)),
                Sample {
                    used: Used::Fraction(fraction),
                    at: Timestamp::now(),
                },
            )
        };
        let samples = (0..NODES).map(sample).collect();
        bench
            .engine
            .loads_mut()
            .set(&LoadOrigin::MetricsApi, measure, samples);
    }
}

pub fn run() {
    let mut benches = [crate::decide(), all_policies()].map(|config| cluster(&config));
    let names = benches[1].names.clone();
    let verdicts = benches[1].engine.filter(
        &parse(plain_pod("new")),
        &names[..10],
        &[],
        Timestamp::now(),
    );
    let is_rejected = |verdict: &Verdict| matches!(verdict, Verdict::Rejected(_));
    assert!(
        verdicts.expect("an answer")[..3].iter().all(is_rejected),
        "the policies are idle"
    );

    println!("Filter, score and reserve at 5,000 nodes with 31 pods each\n");
    println!("| pod | offered | default profile | all seven | ratio |\n|---|--:|--:|--:|--:|");
    let of_workloads = |shape: fn(&str) -> lab::Pod| {
        (0..WORKLOADS)
            .map(|app| parse(shape(&format!("app-{app}"))))
            .collect()
    };
    let cases: [(&str, Vec<_>); 3] = [
        ("plain", of_workloads(plain_pod)),
        (
            "plain, each of a new workload",
            (0..20_000)
                .map(|app| parse(plain_pod(&format!("new-{app}"))))
                .collect(),
        ),
        ("spread and anti-affinity", of_workloads(constrained_pod)),
    ];
    for (label, pods) in &cases {
        for offered in [NODES, NODES / 10] {
            let [default, all] = decision_times(&mut benches, pods, offered);
            println!(
                "| {label} | {offered} | {default:.0} µs | {all:.0} µs | {:.2} |",
                all / default
            );
        }
    }

    sample(&mut benches[1]);
    let started = std::time::Instant::now();
    benches[1].filter(&cases[0].1[0], NODES);
    println!(
        "\nThe first decision after a new load sample: {:.1} ms",
        micros(started.elapsed()) / 1e3
    );
}
