//! What `simulate` and `consolidate` predict is what the real scheduler and controllers then do.

use std::process::Command;
use std::time::Duration;

use lab::{Api, ControlPlane, HalfFull, Kubelet, Services, Setup, node, node_of, wait_for};
use serde_json::{Value, json};

use crate::support::{BINARY, example, json_of, pods_per_node, text_of};

fn wait_all_bound(api: &Api, cluster: &HalfFull) {
    let sizes = cluster
        .replica_sets
        .iter()
        .map(|it| it["spec"]["replicas"].as_u64().unwrap());
    let total = sizes.sum::<u64>() as usize;
    wait_for("every replica to have a node", || {
        let pods = api.pods();
        pods.len() == total && pods.iter().all(|pod| node_of(pod).is_some())
    });
}

fn packs_as_predicted(profile: &Value) {
    let _core = lab::Core::take();
    for mode in ["advise", "decide"] {
        let (plane, cluster) = (ControlPlane::start(), HalfFull::new(60, 1));
        let config = json!({"mode": mode, "profiles": [profile]});
        plane.api.create_all(cluster.nodes.iter().cloned());
        plane.write("config.json", &config.to_string());
        plane.write(
            "sets.json",
            &json!({"kind": "List", "items": cluster.replica_sets}).to_string(),
        );
        let simulated = json_of(&plane, "simulate --config config.json -f sets.json");
        let nodes = simulated["nodes"].as_array().unwrap().iter();
        let predicted = nodes.filter(|it| it["inUse"] == true).count();

        let stack = Setup::new(BINARY, config).start_on(plane);
        let _controllers = stack.plane.controller_manager(&["replicaset"]);
        stack.api.create_all(cluster.replica_sets.iter().cloned());
        wait_all_bound(&stack.api, &cluster);
        let used = pods_per_node(&stack.api).len();
        println!(
            "{mode}: {used} nodes in use, {predicted} predicted, {:.1} needed",
            cluster.needed
        );
        assert!(10 * used.abs_diff(predicted) <= predicted && used < 38);
    }
}

fn without_default_spread() -> Value {
    json!({"name": "PodTopologySpread", "args": {"defaultingType": "List"}})
}

#[test]
fn least_fragmentation_packs_as_predicted() {
    packs_as_predicted(&example("packing")["profiles"][0]);
}

#[test]
fn most_allocated_packs_as_predicted() {
    let fit =
        json!({"name": "NodeResourcesFit", "args": {"scoringStrategy": {"type": "MostAllocated"}}});
    packs_as_predicted(&json!({"pluginConfig": [fit, without_default_spread()]}));
}

#[test]
fn resource_packing_outweighs_the_default_scores_by_its_weight() {
    let args = json!({"resources": [{"name": "cpu", "strategy": "MostAllocated"}]});
    packs_as_predicted(&json!({
        "plugins": {"multiPoint": {"enabled": [{"name": "ResourcePacking", "weight": 5}]}},
        "pluginConfig": [{"name": "ResourcePacking", "args": args}, without_default_spread()],
    }));
}

/// kube-scheduler by itself would offer a sample of 100 or so, without the one node that is in use.
#[test]
fn a_large_cluster_is_packed_as_tightly() {
    for mode in ["advise", "decide"] {
        let (plane, mut config) = (ControlPlane::start(), example("packing"));
        config["mode"] = mode.into();
        plane
            .api
            .create_all((0..400).map(|index| node(&format!("node-{index}"))));
        let stack = Setup::new(BINARY, config).start_on(plane);
        stack.api.create_all(
            (0..40).map(|index| lab::pod(&format!("pod-{index}")).request("cpu", "500m")),
        );
        stack.api.wait_unbound(0);
        assert_eq!(pods_per_node(&stack.api).len(), 5, "{mode}");
    }
}

/// Races between controllers and kubelets move each run by a node, so the bound is on the sum of six.
/// About one run in five ends above the bound, and so three in a row would fail one test in a hundred.
#[test]
fn a_spread_cluster_empties_as_its_deployments_are_rolled() {
    let _core = lab::Core::take();
    let set_ups = [
        json!({"mode": "advise"}),
        json!({"mode": "decide"}),
        json!({"mode": "decide", "failurePolicy": "Ignore", "batch": true}),
    ];
    let (mut used, mut fewest) = (0, 0);
    for (seed, set_up) in (1..).zip(&set_ups).cycle().take(6) {
        let plane = ControlPlane::start();
        let services = Services::start(&plane, seed, &[8], Duration::ZERO);
        assert_eq!(services.nodes_in_use(), 60);
        let config = lab::claims::with(example("packing"), set_up.clone());
        let _stack = Setup::new(BINARY, config).start_on(plane);
        (0..2).for_each(|_| services.roll_one_at_a_time());
        assert_eq!(services.crowded(), [""; 0], "{set_up}");
        println!(
            "{set_up}: {} nodes, where {} would do",
            services.nodes_in_use(),
            services.fewest_nodes
        );
        (used, fewest) = (
            used + services.nodes_in_use(),
            fewest + services.fewest_nodes,
        );
    }
    assert!(10 * used <= 11 * fewest, "{used} against {fewest}");
}

#[test]
fn following_the_plan_of_consolidate_leaves_no_pod_pending_with_the_stock_scheduler() {
    follow_the_plan_of_consolidate(2, false);
}

#[test]
fn following_the_plan_of_consolidate_leaves_no_pod_pending_with_packing() {
    follow_the_plan_of_consolidate(3, true);
}

fn follow_the_plan_of_consolidate(seed: u64, packs: bool) {
    let (plane, cluster) = (ControlPlane::start(), HalfFull::new(60, seed));
    let api = plane.api.clone();
    api.create_all(cluster.nodes.iter().cloned());
    let _kubelet = Kubelet::start(&api, Duration::ZERO, Duration::ZERO);
    let _controllers = plane.controller_manager(&["replicaset"]);
    let stock = lab::Scheduler::start(&plane, json!({}));
    api.create_all(cluster.replica_sets.iter().cloned());
    wait_all_bound(&api, &cluster);
    wait_for("every replica to be Ready", || {
        (api.pods().iter()).all(|pod| lab::condition(pod, "Ready").is_some())
    });
    assert_eq!(pods_per_node(&api).len(), 60);

    let config = if packs { example("packing") } else { json!({}) };
    plane.write("config.json", &config.to_string());
    let stack;
    let plane = if packs {
        drop(stock);
        stack = Setup::new(BINARY, config).start_on(plane);
        &stack.plane
    } else {
        &plane
    };
    let text = text_of(plane, "consolidate --config config.json");
    for command in text
        .lines()
        .filter_map(|line| line.strip_prefix("  kubectl "))
    {
        let mut kubectl = Command::new(lab::programs::kube("kubectl"));
        kubectl
            .env("KUBECONFIG", plane.kubeconfig())
            .env("KUBECACHEDIR", plane.dir());
        lab::run(kubectl.args(command.split(' ')));
    }
    wait_all_bound(&api, &cluster);
    let kept = pods_per_node(&api).len();
    println!("{kept} nodes kept, {:.1} needed", cluster.needed);
    assert!(kept as f64 <= 1.1 * cluster.needed + 1.0, "{text}");
}
