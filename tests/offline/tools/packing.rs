//! LeastFragmentation's choices, and the warnings of settings that cancel each other.

use lab::claims::{claiming, gpu_claim, gpu_class, gpus, holding, with};
use lab::{Node, Pod, ZONE, node, pod};
use serde_json::{Value, json};

use super::{Desk, list, objects, running, workload};

const GPU: &str = "nvidia.com/gpu";

fn packing() -> Value {
    json!({"plugins": {"multiPoint": {"enabled": [{"name": "LeastFragmentation"}]}}})
}

fn desk(cluster: &[Value], profile: &Value) -> Desk {
    let desk = Desk::new(cluster);
    desk.write("config.json", json!({"profiles": [profile]}).to_string());
    desk
}

/// The best node's entry in the report of `explain`.
#[track_caller]
fn best(cluster: &[Value], pod: Pod) -> Value {
    let ran =
        desk(cluster, &packing()).apply("explain -o json --config config.json", &objects![pod]);
    let mut nodes = ran.json()["nodes"].take();
    assert_ne!(nodes[0]["total"], nodes[1]["total"], "{nodes}");
    nodes[0].take()
}

fn cpus(name: &str, count: u32) -> Pod {
    pod(name).request("cpu", &count.to_string())
}

fn gpu_node(name: &str) -> Node {
    node(name).allocatable("cpu", "16").allocatable(GPU, "4")
}

#[test]
fn it_leaves_the_cpu_that_free_gpus_need() {
    let task = |name, gpus: u32| cpus(name, 4 * gpus).limit(GPU, &gpus.to_string());
    let cluster = objects![
        gpu_node("tight"),
        task("one", 3).on("tight"),
        gpu_node("roomy").allocatable("cpu", "64"),
        task("two", 3).on("roomy"),
    ];
    let chosen = best(&cluster, cpus("new", 4));
    assert_eq!(chosen["name"], "roomy");
    let figures = chosen["figures"]["LeastFragmentation"].as_str().unwrap();
    assert!(figures.contains("would leave 48 cpu"), "{figures}");
}

#[test]
fn it_keeps_a_node_empty_unless_the_other_is_about_to_be_removed() {
    let cluster = |used: Node| objects![node("empty"), used, cpus("old", 1).on("used")];
    assert_eq!(best(&cluster(node("used")), cpus("new", 1))["name"], "used");
    let candidate = node("used").taint(
        "DeletionCandidateOfClusterAutoscaler",
        "1",
        "PreferNoSchedule",
    );
    let tolerant = cpus("new", 1).with(json!({"spec": {"tolerations": [{"operator": "Exists"}]}}));
    assert_eq!(best(&cluster(candidate), tolerant)["name"], "empty");
}

#[test]
fn it_counts_the_devices_of_claims() {
    let held = |name: &str, count: usize| {
        let claim = with(
            gpu_claim(name, &[json!({"count": count})]),
            json!({"status": holding(name, count)}),
        );
        objects![
            node(name),
            gpus(name, 4),
            claim,
            pod(name).with(claiming(name)).on(name)
        ]
    };
    let rest = objects![gpu_class(), gpu_claim("new", &[json!({})])];
    let cluster = [&held("a", 2)[..], &held("b", 3), &rest].concat();
    assert_eq!(
        best(&cluster, pod("new").with(claiming("new")))["name"],
        "b"
    );
}

#[test]
fn a_pods_own_preferences_outweigh_it() {
    let cluster = objects![
        node("empty").label(ZONE, "east"),
        node("used").label(ZONE, "west"),
        cpus("old", 1).label("app", "web").on("used"),
    ];
    let term = json!({"topologyKey": ZONE, "labelSelector": {"matchLabels": {"app": "web"}}});
    let prefers = |kind: &str, field: &str, what: &Value| json!({"affinity": {kind: {"preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 1, field: what}]}}});
    let east = json!({"matchExpressions": [{"key": ZONE, "operator": "In", "values": ["east"]}]});
    let spread = with(
        term.clone(),
        json!({"maxSkew": 1, "whenUnsatisfiable": "ScheduleAnyway"}),
    );
    for spec in [
        prefers("nodeAffinity", "preference", &east),
        prefers("podAntiAffinity", "podAffinityTerm", &term),
        json!({"topologySpreadConstraints": [spread]}),
    ] {
        let new = cpus("new", 1)
            .label("app", "web")
            .with(json!({"spec": spec}));
        assert_eq!(best(&cluster, new)["name"], "empty", "{spec}");
    }
}

/// How many of the new workload's pods each node takes.
fn placed(cluster: &[Value], profile: &Value, new: Value) -> Value {
    let mut result = desk(cluster, profile).simulate("--config config.json", &[new]);
    result["workloads"][0]["nodes"].take()
}

#[test]
fn it_fills_the_fullest_node_although_that_leaves_memory_over() {
    let lean = |name, count| cpus(name, count).request("memory", &format!("{count}Gi"));
    let cluster = objects![
        node("full"),
        lean("one", 3).on("full"),
        node("light"),
        lean("two", 1).on("light")
    ];
    assert_eq!(best(&cluster, lean("new", 1))["name"], "full");
}

#[test]
fn it_keeps_replicas_apart_unless_told_not_to_or_there_is_no_other_place() {
    let zoned = |name: &str, zone| {
        objects![
            node(name).label(ZONE, zone).allocatable("cpu", "8"),
            cpus(name, 1).on(name)
        ]
    };
    let east = [zoned("a", "east"), zoned("b", "east")].concat();
    let both = [&east[..], &objects![node("c").label(ZONE, "west")]].concat();
    let web = |kind, replicas| workload(kind, replicas, cpus("web", 1));
    for kind in ["Deployment", "StatefulSet"] {
        assert_eq!(
            placed(&east, &packing(), web(kind, 5)),
            json!({"a": 3, "b": 2})
        );
        assert_eq!(
            placed(&both, &packing(), web(kind, 2)),
            json!({"a": 1, "c": 1})
        );
        assert_eq!(
            placed(&zoned("a", "east"), &packing(), web(kind, 3)),
            json!({"a": 3})
        );
    }
    assert_eq!(placed(&both, &packing(), web("Job", 3)), json!({"a": 3}));
    let together = lab::profile_with(&json!({"LeastFragmentation": {"keepReplicasApart": false}}));
    assert_eq!(
        placed(&both, &together, web("Deployment", 3)),
        json!({"a": 3})
    );
}

#[test]
fn the_old_pods_of_a_rollout_are_no_cover_and_keep_no_node_in_use() {
    let of_revision = |name, hash: &str| {
        let pod = cpus(name, 1).label("pod-template-hash", hash);
        super::owned(pod, "ReplicaSet", &format!("web-{hash}"))
    };
    let cluster = objects![
        node("full"),
        node("light"),
        node("old"),
        cpus("other", 2).on("full"),
        cpus("another", 1).on("light"),
        of_revision("old-1", "a").on("old"),
        of_revision("old-2", "a").on("old"),
        of_revision("new-1", "b").on("full"),
    ];
    let ran = desk(&cluster, &packing()).apply(
        "explain -o json --config config.json",
        &objects![of_revision("new-2", "b")],
    );
    let report = ran.json();
    let figures = Vec::from_iter(
        list(&report["nodes"])
            .iter()
            .map(|it| format!("{} {}", it["name"], it["figures"])),
    );
    for (figure, expected) in figures.iter().zip([
        "\"light\"",
        "all of its pods are being replaced",
        "more than half",
    ]) {
        assert!(figure.contains(expected), "{figures:?}");
    }
}

#[test]
fn it_opens_a_node_in_a_rack_that_is_in_use_where_groups_go_by_racks() {
    let racked = [("a1", "a"), ("a2", "a"), ("b1", "b"), ("b2", "b")];
    let nodes = racked.map(|(name, rack)| gpu_node(name).label("rack", rack).into());
    let trainer = pod("train")
        .limit(GPU, "4")
        .annotation("nodesift/required-topology", "rack");
    let cluster = [nodes.to_vec(), running("Job", trainer, &["b1"], json!({}))].concat();
    let inference = workload("Job", 4, pod("serve").limit(GPU, "1"));
    assert_eq!(placed(&cluster, &packing(), inference), json!({"b2": 4}));
}

#[test]
fn a_small_load_opens_a_small_node_and_a_gpu_node_comes_last() {
    let cluster = objects![
        node("huge").allocatable("cpu", "64"),
        node("small"),
        node("gpus").allocatable(GPU, "1")
    ];
    assert_eq!(best(&cluster, cpus("new", 1))["name"], "small");
    let in_use = objects![
        node("plain"),
        cpus("one", 1).on("plain"),
        node("gpus").allocatable(GPU, "1"),
        cpus("two", 2).on("gpus")
    ];
    assert_eq!(best(&in_use, cpus("new", 1))["name"], "plain");
}

#[test]
fn check_warns_of_settings_that_cancel_each_other() {
    let most_allocated = json!({"pluginConfig": [{"name": "NodeResourcesFit", "args": {"scoringStrategy": {"type": "MostAllocated"}}}]});
    let by_resource = json!({"resources": [{"name": "cpu", "strategy": "MostAllocated"}]});
    for (profile, warning) in [
        (
            most_allocated.clone(),
            "the default spread sends the replicas",
        ),
        (
            with(most_allocated, packing()),
            "scoringStrategy changes nothing",
        ),
        (
            lab::profile_with(&json!({"ResourcePacking": by_resource})),
            "so they cancel each other",
        ),
        (
            lab::profile_with(&json!({"ResourcePacking": by_resource, "LeastFragmentation": {}})),
            "both pack",
        ),
    ] {
        let ran = desk(&[], &profile).run("check config.json");
        assert!(
            ran.status == 0 && ran.stderr.contains(warning),
            "{warning}: {}",
            ran.stderr
        );
    }
}
