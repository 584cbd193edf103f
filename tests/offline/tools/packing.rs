//! LeastFragmentation's choices, and the warnings of settings that cancel each other.

use lab::claims::{claiming, gpu_claim, gpu_class, gpus, holding, with};
use lab::{Node, Pod, ZONE, node, pod};
use serde_json::{Value, json};

use super::{Desk, objects};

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
