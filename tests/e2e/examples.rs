//! Each ready config does in a cluster what its first line promises, in both modes.

use std::collections::BTreeMap;
use std::time::Duration;

use lab::{
    Api, ControlPlane, Kubelet, Node, NodeExporter, Pod, Prometheus, Setup, Stack, ZONE, holds_for,
    node, node_of, pod, wait_for,
};
use serde_json::{Value, json};

use crate::support::{A_WHILE, BINARY, example, pods_per_node, workload};

const GPU: &str = "nvidia.com/gpu";

fn in_both_modes(config: &Value, nodes: &[Node], check: impl Fn(&Stack)) {
    for mode in ["advise", "decide"] {
        let (plane, mut config) = (ControlPlane::start(), config.clone());
        config["mode"] = mode.into();
        plane.api.create_all(nodes.iter().cloned());
        let stack = Setup::new(BINARY, config).proxied().start_on(plane);
        let _controllers = stack
            .plane
            .controller_manager(&["deployment", "replicaset"]);
        check(&stack);
    }
}

fn deploy(api: &Api, replicas: usize, pod: Pod) {
    api.create(workload("Deployment", replicas, pod));
}

fn numbered(count: usize) -> impl Iterator<Item = Node> {
    (0..count).map(|index| node(&format!("node-{index}")))
}

/// Waits until this many pods are bound and no more follow, and counts them by node.
#[track_caller]
fn settled(api: &Api, bound: usize) -> BTreeMap<String, usize> {
    let is_there = || pods_per_node(api).values().sum::<usize>() == bound;
    wait_for(&format!("{bound} pods to be bound"), is_there);
    holds_for(A_WHILE, "no more to be bound", is_there);
    pods_per_node(api)
}

fn counts(by_node: BTreeMap<String, usize>) -> Vec<usize> {
    by_node.into_values().collect()
}

#[test]
fn packing() {
    in_both_modes(
        &example("packing"),
        &Vec::from_iter(numbered(12)),
        |stack| {
            deploy(&stack.api, 24, pod("web").request("cpu", "500m"));
            assert_eq!(counts(settled(&stack.api, 24)), [8; 3]);
        },
    );
}

#[test]
fn gpu_packing() {
    let with_gpus = numbered(16).map(|it| it.allocatable("cpu", "64").allocatable(GPU, "8"));
    let nodes = Vec::from_iter(with_gpus.chain([node("plain")]));
    in_both_modes(&example("gpu-packing"), &nodes, |stack| {
        deploy(
            &stack.api,
            16,
            pod("model").request("cpu", "1").limit(GPU, "1"),
        );
        deploy(&stack.api, 5, pod("web").request("cpu", "1"));
        let mut placed = settled(&stack.api, 20);
        assert_eq!(placed.remove("plain"), Some(4));
        assert_eq!(counts(placed), [8, 8]);
    });
}

fn overcommit(api: &Api) {
    deploy(api, 12, pod("web").request("cpu", "10m").limit("cpu", "2"));
}

#[test]
fn cap_overcommit() {
    in_both_modes(&example("cap-overcommit"), &["a", "b"].map(node), |stack| {
        overcommit(&stack.api);
        assert_eq!(counts(settled(&stack.api, 8)), [4, 4]);
    });
}

#[test]
fn dry_run() {
    in_both_modes(&example("dry-run"), &[node("a")], |stack| {
        stack
            .api
            .create(pod("full").request("cpu", "10m").limit("cpu", "8").on("a"));
        overcommit(&stack.api);
        assert_eq!(counts(settled(&stack.api, 13)), [13]);
        assert!(
            stack
                .nodesift
                .process
                .log()
                .contains("the cap on cpu limits")
        );
    });
}

#[test]
fn replicas_per_node() {
    let large_zone = numbered(6).map(|it| it.label(ZONE, "large"));
    let nodes = Vec::from_iter(large_zone.chain([node("alone").label(ZONE, "small")]));
    in_both_modes(&example("replicas-per-node"), &nodes, |stack| {
        deploy(&stack.api, 16, pod("web"));
        let placed = settled(&stack.api, 12);
        assert_eq!((placed["alone"], placed.values().max()), (2, Some(&2)));
    });
}

#[test]
fn startup_storms() {
    in_both_modes(&example("startup-storms"), &["a", "b"].map(node), |stack| {
        deploy(&stack.api, 10, pod("web"));
        assert_eq!(counts(settled(&stack.api, 6)), [3, 3]);
        let _kubelet = Kubelet::start(&stack.api, Duration::ZERO, Duration::ZERO);
        wait_for("the rest", || {
            stack.api.pods().iter().filter_map(node_of).count() == 10
        });
    });
}

#[test]
fn team_pools() {
    let nodes = [
        node("red").label("team", "red"),
        node("shared").allocatable("cpu", "64"),
    ];
    in_both_modes(&example("team-pools"), &nodes, |stack| {
        for (team, expected) in [("red", "red"), ("blue", "shared")] {
            let names = [1, 2, 3].map(|number| format!("{team}-{number}"));
            let member = |name: &String| pod(name).label("team", team).request("cpu", "1");
            stack.api.create_all(names.iter().map(member));
            assert_eq!(names.map(|name| stack.api.wait_bound(&name)), [expected; 3]);
        }
    });
}

#[test]
fn wait_for_daemons() {
    in_both_modes(
        &example("wait-for-daemons"),
        &["a", "b"].map(node),
        |stack| {
            stack.api.create(lab::namespace("istio-system"));
            let agent = pod("cni")
                .namespace("istio-system")
                .label("k8s-app", "istio-cni-node");
            stack.api.create(agent.on("b"));
            stack.api.create(pod("web"));
            assert!(stack.api.wait_unscheduled("web").contains("2 node(s) "));
            let _kubelet = Kubelet::start(&stack.api, Duration::ZERO, Duration::ZERO);
            assert_eq!(stack.api.wait_bound("web"), "b");
        },
    );
}

/// The examples poll too seldom for a test.
fn load_example(name: &str, args: Value) -> Value {
    let mut config = example(name);
    let own = &mut config["profiles"][0]["pluginConfig"][0]["args"];
    lab::merge(own, args);
    own["interval"] = "200ms".into();
    config
}

fn assert_avoids_the_busy_node(stack: &Stack) {
    let probe = pod("probe")
        .with(json!({"metadata": {"uid": "probe"}}))
        .into();
    wait_for("the load to be known", || {
        stack.nodesift.filter(&probe, &["busy"])["NodeNames"] == json!([])
    });
    deploy(&stack.api, 4, pod("web").request("cpu", "100m"));
    assert_eq!(settled(&stack.api, 4), [("idle".to_owned(), 4)].into());
}

#[test]
fn load_metrics_server() {
    let config = load_example("load-metrics-server", json!({}));
    in_both_modes(&config, &["busy", "idle"].map(node), |stack| {
        stack.proxy().serve("/apis/metrics.k8s.io/v1beta1/nodes", || {
            let items = [("busy", "3900m"), ("idle", "100m")].map(|(name, cpu)| {
                json!({"metadata": {"name": name}, "timestamp": lab::now(), "window": "20s", "usage": {"cpu": cpu, "memory": "1Gi"}})
            });
            json!({"items": items})
        });
        assert_avoids_the_busy_node(stack);
    });
}

#[test]
fn load_prometheus() {
    let exporters =
        [("busy", 0.97), ("idle", 0.05)].map(|(name, cpu)| NodeExporter::start(name, cpu, 0.2));
    let prometheus = Prometheus::start(&exporters.each_ref(), None);
    let config = load_example(
        "load-prometheus",
        json!({"prometheus": {"url": prometheus.client.url()}}),
    );
    in_both_modes(
        &config,
        &["busy", "idle"].map(node),
        assert_avoids_the_busy_node,
    );
}
