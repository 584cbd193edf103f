//! One decision by the size of the cluster, and one search for victims. docs/performance.md has the method.

use jiff::Timestamp;
use nodesift::internals::{Kind, Proposal};
use serde_json::json;

use crate::decide;
use crate::support::{
    self, Bench, WORKLOADS, constrained_pod, decision_times, medians, micros, parse, plain_pod,
};

pub fn by_nodes() {
    println!("Filter plus score of every node, with 30 pods on each\n");
    println!("| pod | nodes | time | for each node |\n|---|--:|--:|--:|");
    let mut benches = [500, 5_000, 50_000].map(|nodes| Bench::new(&decide(), nodes));
    benches
        .iter_mut()
        .for_each(|bench| bench.fill(30, constrained_pod));
    let larger = plain_pod("larger").request("cpu", "1");
    for (label, pods) in [
        ("plain", vec![plain_pod("plain")]),
        (
            "plain, unlike the one before",
            vec![plain_pod("plain"), larger],
        ),
        ("spread and anti-affinity", vec![constrained_pod("app-0")]),
    ] {
        let pods: Vec<_> = pods.into_iter().map(parse).collect();
        let times = decision_times(&mut benches, &pods, usize::MAX);
        for (bench, time) in benches.iter().zip(times) {
            let nodes = bench.names.len();
            println!(
                "| {label} | {nodes} | {time:.0} µs | {:.0} ns |",
                1e3 * time / nodes as f64
            );
        }
    }
}

pub fn by_pods() {
    const NODES: usize = 5_000;
    println!("A decision for a pod with zone spread and host anti-affinity, at 5,000 nodes\n");
    println!("| workload | offered | 15,000 pods | 150,000 pods | ratio |\n|---|--:|--:|--:|--:|");
    let mut benches = [3, 30].map(|per_node| {
        let mut bench = Bench::new(&decide(), NODES);
        bench.fill(per_node, constrained_pod);
        bench
    });
    let seen: Vec<_> = (0..WORKLOADS)
        .map(|app| parse(constrained_pod(&format!("app-{app}"))))
        .collect();
    // More than the engine keeps counts for, so that none is remembered when its turn comes again.
    let new: Vec<_> = (0..20_000)
        .map(|app| parse(constrained_pod(&format!("new-{app}"))))
        .collect();
    for (label, pods) in [("already seen", &seen), ("new", &new)] {
        for offered in [NODES, NODES / 10] {
            let [few, many] = decision_times(&mut benches, pods, offered);
            println!(
                "| {label} | {offered} | {few:.0} µs | {many:.0} µs | {:.2} |",
                many / few
            );
        }
    }
}

pub fn preemption() {
    println!("A search for victims among 5,000 full nodes with 30 pods each\n");
    println!("| nodes tried | time |\n|---|--:|");
    let limits = [("a tenth, as by default", 10), ("all", 100)];
    let mut benches = limits.map(|(_, percentage)| {
        let arguments = json!({"name": "DefaultPreemption", "args": {"minCandidateNodesPercentage": percentage}});
        let mut bench = Bench::new(&json!({"profiles": [{"pluginConfig": [arguments]}]}), 5_000);
        (0..5_000).for_each(|index| bench.apply(Kind::Node, support::node(index).allocatable("cpu", "15")));
        bench.fill(30, constrained_pod);
        bench
    });
    let pod = parse(
        constrained_pod("urgent")
            .request("cpu", "2")
            .with(json!({"spec": {"priority": 1000}})),
    );
    // No proposed node survives, so every node is searched.
    let proposal = Proposal {
        node: "gone".into(),
        victims: Vec::new(),
        violations: 0,
    };
    let mut jobs = benches.each_mut().map(|bench| {
        || {
            let answer = bench
                .engine
                .preempt(&pod, vec![proposal.clone()], Timestamp::now())
                .expect("an answer");
            assert_eq!(answer[0].victims.len(), 4);
        }
    });
    for ((label, _), time) in limits
        .iter()
        .zip(medians(jobs.each_mut().map(|job| job as &mut dyn FnMut())))
    {
        println!("| {label} | {:.1} ms |", micros(time) / 1e3);
    }
}
