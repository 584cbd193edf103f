//! Whatever an engine has cached, it answers as one that has just started.

use fastrand::Rng;
use lab::{ZONE, node, pod};

use super::*;
use crate::model::ObjectKey;

const NODES: [&str; 5] = ["a", "b", "c", "d", "e"];

fn plugins_that_cache() -> [Value; 9] {
    let web = json!({"matchLabels": {"app": "web"}});
    let alike = "node.metadata.labels[?'app'] != pod.metadata.labels[?'app'] || node.podCount < 2";
    [
        json!({"NodeResourcesFit": {}}),
        json!({"NodeResourcesBalancedAllocation": {}}),
        json!({"LoadAware": {"maxAge": "100s"}}),
        json!({"ResourcePacking": {"resources": [{"name": "cpu", "strategy": "MostAllocated"}], "scarce": ["a.io/gpu"]}}),
        json!({"PodLimit": {"rules": [{"selector": web, "topologyKey": ZONE, "max": 2}]}}),
        json!({"StartupThrottle": {"maxStarting": 1, "startupTimeout": "90s"}}),
        json!({"DaemonReady": {"daemons": [{"namespace": "default", "selector": web}]}}),
        json!({"LimitOvercommit": {"maxPercent": {"cpu": 80}}}),
        json!({"Rules": {
            "filters": [{"name": "alike", "expression": alike}],
            "scores": [{"name": "load", "expression": "node.load.cpu"}],
        }}),
    ]
}

fn random_pod(rng: &mut Rng, name: &str) -> lab::Pod {
    let app = ["web", "db"][rng.usize(..2)];
    pod(name)
        .label("app", app)
        .request("cpu", &format!("{}m", rng.u32(..1500)))
}

fn change(world: &mut World, seed: u64) {
    let rng = &mut Rng::with_seed(seed);
    let (name, pod_name) = (NODES[rng.usize(..5)], format!("pod-{}", rng.u8(..12)));
    match rng.u8(..10) {
        0 | 1 => world.put_node(
            node(name)
                .label(ZONE, &rng.u8(..2).to_string())
                .label("app", ["web", "db"][rng.usize(..2)])
                .allocatable("cpu", &rng.u8(2..9).to_string())
                .allocatable("a.io/gpu", &rng.u8(..2).to_string()),
        ),
        2 => world.engine.remove(
            &ObjectKey {
                kind: Kind::Node,
                namespace: Sym::default(),
                id: name.into(),
            },
            world.now,
        ),
        3 => world
            .engine
            .remove(&parse(&pod(&pod_name)).key(), world.now),
        4 => world.wait(rng.u64(..70)),
        5 => world.sample(
            Measure::Cpu,
            &NODES.map(|name| (name, rng.f64()))[rng.usize(..2)..],
        ),
        _ => {
            let age = world.now.duration_since(START).as_secs();
            world.put(ready(
                created(random_pod(rng, &pod_name), age).on(name),
                rng.bool(),
            ));
        }
    }
}

#[test]
fn cached_answers_equal_fresh_ones() {
    for (seed, policy) in (0..).zip(plugins_that_cache()) {
        let mut rng = Rng::with_seed(seed);
        let (mut warm, mut history) = (World::new(policy.clone(), NODES.map(node)), Vec::new());
        let mut probe = random_pod(&mut rng, "probe");
        for step in 0..60 {
            for _ in 0..rng.u8(1..3) {
                history.push(rng.u64(..));
                change(&mut warm, history[history.len() - 1]);
            }
            if step == 30 {
                // More changes than the journal of the nodes holds.
                (0..1100)
                    .for_each(|n| warm.put(pod("churn").label("n", &n.to_string()).on("nowhere")));
            }
            let mut fresh = World::new(policy.clone(), NODES.map(node));
            history.iter().for_each(|&seed| change(&mut fresh, seed));
            // Most are replicas of the one before.
            if rng.u8(..3) == 0 {
                probe = random_pod(&mut rng, "probe");
            }
            let answers =
                [&mut warm, &mut fresh].map(|it| (it.verdicts(&probe), it.scores(&probe)));
            assert_eq!(answers[0], answers[1], "{policy} at step {step}");
        }
    }
}
