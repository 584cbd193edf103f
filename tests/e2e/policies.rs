//! Each policy under the real kube-scheduler. `LoadAware` has a module of its own.

use std::time::Duration;

use lab::{
    Api, ControlPlane, Kubelet, Node, Pod, Setup, Stack, ZONE, node, node_of, pod, wait_for,
};
use serde_json::{Value, json};

use crate::support::{BINARY, Evictions, config_with};

const GPU: &str = "example.com/gpu";
const HIGH: i32 = 100;

fn start(
    config: Value,
    nodes: impl IntoIterator<Item = Node>,
    pods: impl IntoIterator<Item = Pod>,
) -> Stack {
    let plane = ControlPlane::start();
    plane.priority_classes(&[HIGH]);
    plane.api.create_all(nodes);
    plane.api.create_all(pods);
    Setup::new(BINARY, config).start_on(plane)
}

#[track_caller]
fn place(api: &Api, pod: Pod) -> String {
    api.wait_bound(lab::name_of(&api.create(pod)))
}

#[track_caller]
fn assert_held(api: &Api, pod: Pod, reason: &str) {
    let created = api.create(pod);
    wait_for(reason, || {
        api.wait_unscheduled(lab::name_of(&created))
            .contains(reason)
    });
}

fn mark_ready(api: &Api, pod: &Value) {
    api.patch_status(
        pod,
        json!({"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}),
    );
}

fn web(name: &str) -> Pod {
    pod(name).label("app", "web")
}

fn one_web_pod_in_a_zone() -> Value {
    json!({"rules": [{"selector": {"matchLabels": {"app": "web"}}, "topologyKey": ZONE, "max": 1}]})
}

fn one_zone() -> [Node; 2] {
    ["a", "b"].map(|name| node(name).label(ZONE, "east"))
}

#[test]
fn resource_packing_packs_gpus_spreads_cpu_and_saves_gpu_nodes() {
    let resources = json!([
        {"name": GPU, "strategy": "MostAllocated", "weight": 5},
        {"name": "cpu", "strategy": "LeastAllocated"},
    ]);
    let config = config_with(
        "decide",
        "ResourcePacking",
        json!({"resources": resources, "scarce": [GPU]}),
    );
    let gpu_nodes =
        ["gpu-1", "gpu-2"].map(|name| node(name).allocatable("cpu", "64").allocatable(GPU, "4"));
    let stack = start(
        config,
        gpu_nodes.into_iter().chain(["a", "b"].map(node)),
        [],
    );
    let trained = ["t1", "t2", "t3"]
        .map(|name| place(&stack.api, pod(name).request("cpu", "1").limit(GPU, "1")));
    assert!(
        trained.iter().all(|node| *node == trained[0]),
        "{trained:?}"
    );
    let mut served = ["w1", "w2"].map(|name| place(&stack.api, pod(name).request("cpu", "2")));
    served.sort();
    assert_eq!(served, ["a", "b"]);
    assert_held(
        &stack.api,
        pod("large").request("cpu", "3"),
        "a scarce resource",
    );
}

#[test]
fn pod_limit_holds_a_pod_and_evicts_for_an_urgent_one() {
    let config = config_with("advise", "PodLimit", one_web_pod_in_a_zone());
    let stack = start(
        config,
        one_zone(),
        [web("first").on("a"), pod("bystander").on("a")],
    );
    let _kubelet = Kubelet::start(&stack.api, Duration::ZERO, Duration::ZERO);
    let evictions = Evictions::record(&stack.api);
    assert_held(&stack.api, web("second"), "reached the pod limit");
    place(&stack.api, web("urgent").priority(HIGH));
    evictions.assert_exactly(&["first"]);
    assert_eq!(node_of(&stack.api.pod("second").unwrap()), None);
    stack.api.delete(&stack.api.pod("urgent").unwrap());
    stack.api.wait_bound("second");
}

#[test]
fn limit_overcommit_prefers_headroom_and_evicts_for_an_urgent_pod() {
    let limited = |name, cpu| pod(name).request("cpu", "0").limit("cpu", cpu);
    let config = config_with(
        "decide",
        "LimitOvercommit",
        json!({"maxPercent": {"cpu": 200}}),
    );
    let stack = start(config, ["a", "b"].map(node), [limited("low", "5").on("a")]);
    let _kubelet = Kubelet::start(&stack.api, Duration::ZERO, Duration::ZERO);
    let evictions = Evictions::record(&stack.api);
    assert_eq!(place(&stack.api, limited("firm", "3").priority(HIGH)), "b");
    assert_held(&stack.api, limited("large", "6"), "the cap on cpu limits");
    assert_eq!(
        place(&stack.api, limited("urgent", "6").priority(HIGH)),
        "a"
    );
    evictions.assert_exactly(&["low"]);
}

#[test]
fn startup_throttle_wakes_a_pod_when_the_one_before_it_times_out() {
    let args = json!({"maxStarting": 1, "startupTimeout": "6s"});
    let stack = start(
        config_with("advise", "StartupThrottle", args),
        [node("a")],
        [],
    );
    place(&stack.api, pod("stuck"));
    place(&stack.api, pod("next"));
    let placed_at = |name| -> jiff::Timestamp {
        let pod = stack.api.pod(name).unwrap();
        let scheduled = lab::condition(&pod, "PodScheduled").unwrap();
        scheduled["lastTransitionTime"]
            .as_str()
            .unwrap()
            .parse()
            .unwrap()
    };
    assert!(
        placed_at("next")
            .duration_since(placed_at("stuck"))
            .as_secs()
            >= 5
    );
}

#[test]
fn a_cold_cluster_starts_and_takes_pods_once_its_daemon_is_ready() {
    let policies = json!({
        "DaemonReady": {"daemons": [{"namespace": "default", "selector": {"matchLabels": {"app": "cni"}}}]},
        "StartupThrottle": {"maxStarting": 1},
        "LimitOvercommit": {"maxPercent": {"cpu": 10}},
        "PodLimit": {"rules": [{"max": 1}], "podSelector": {"matchLabels": {"system": "yes"}}},
        "ResourcePacking": {"scarce": [GPU], "podSelector": {"matchLabels": {"system": "yes"}}},
    });
    let config = json!({"mode": "decide", "profiles": [lab::profile_with(&policies)]});
    let stack = start(config, [node("a").allocatable(GPU, "1")], []);
    assert_held(
        &stack.api,
        pod("web"),
        "a required daemon that was not Ready",
    );

    let system = |name| {
        pod(name)
            .label("system", "yes")
            .label("app", name)
            .request("cpu", "1")
    };
    let owner = json!({"apiVersion": "apps/v1", "kind": "DaemonSet", "name": "set", "uid": "set", "controller": true});
    for name in ["proxy", "cni"] {
        place(
            &stack.api,
            system(name).with(json!({"metadata": {"ownerReferences": [owner]}})),
        );
    }
    place(
        &stack.api,
        system("dns").with(json!({"spec": {"priorityClassName": "system-cluster-critical"}})),
    );
    for name in ["proxy", "dns", "cni"] {
        stack.api.wait_unscheduled("web");
        mark_ready(&stack.api, &stack.api.pod(name).unwrap());
    }
    assert_eq!(stack.api.wait_bound("web"), "a");
}

#[test]
fn rules_filter_and_score_and_a_pod_is_woken_by_an_annotation() {
    let rules = json!({
        "filters": [{"name": "team", "reason": "node(s) belonged to another team",
            "expression": "node.metadata.annotations.team == pod.metadata.labels.team"}],
        "scores": [{"name": "small", "weight": 2,
            "expression": "quantity(node.status.allocatable.cpu).isLessThan(quantity('8')) ? 100 : 0"}],
    });
    let team = |name: &str| json!({"metadata": {"annotations": {"team": name}}});
    let nodes = [
        node("small").with(team("red")),
        node("large").allocatable("cpu", "64").with(team("red")),
        node("new"),
    ];
    let stack = start(config_with("advise", "Rules", rules), nodes, []);
    assert_eq!(
        place(
            &stack.api,
            pod("red").label("team", "red").request("cpu", "1")
        ),
        "small"
    );
    assert_held(
        &stack.api,
        pod("blue").label("team", "blue"),
        "2 node(s) belonged to another team",
    );
    assert!(
        stack
            .api
            .wait_unscheduled("blue")
            .contains("1 rule team could not be evaluated")
    );
    stack
        .api
        .patch(&stack.api.get("/api/v1/nodes/new"), team("blue"));
    assert_eq!(stack.api.wait_bound("blue"), "new");
    // One for each filter call that offered the node, and none for the reviews between them.
    let errors = stack
        .nodesift
        .metrics()
        .count("nodesift_rule_errors_total", &[("rule", "team")]);
    assert!(
        (2..stack.nodesift.requests("filter")).contains(&errors),
        "{errors}"
    );
}

#[test]
fn a_pod_is_woken_when_the_policy_gives_up() {
    let mut args = one_web_pod_in_a_zone();
    args["giveUpAfter"] = "6s".into();
    let stack = start(
        config_with("decide", "PodLimit", args),
        one_zone(),
        [web("first").on("a")],
    );
    let created = std::time::Instant::now();
    place(&stack.api, web("second"));
    assert!(created.elapsed() >= Duration::from_secs(5));
}

#[test]
fn a_dry_run_places_the_pod_and_tells_what_it_would_have_done() {
    let mut args = one_web_pod_in_a_zone();
    args["dryRun"] = true.into();
    let stack = start(
        config_with("advise", "PodLimit", args),
        one_zone(),
        [web("first").on("a")],
    );
    place(&stack.api, web("second"));
    let counted = stack.nodesift.metrics().count(
        "nodesift_dry_run_rejections_total",
        &[("plugin", "PodLimit")],
    );
    assert_eq!(counted, 2 * stack.nodesift.requests("filter"));
    let log = stack.nodesift.process.log();
    let line = log.lines().find(|line| line.contains("dry run")).unwrap();
    assert!(
        line.contains("default/second") && line.contains("reached the pod limit"),
        "{line}"
    );
}
