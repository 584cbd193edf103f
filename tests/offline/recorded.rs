//! Decisions recorded from kube-scheduler, asked again in both request forms. Cases outside a
//! release's folder are from 1.34.3.

use std::collections::BTreeMap;

use lab::{Nodesift, name_of};
use serde_json::{Value, json};

use crate::support::{BINARY, data, passed, read_json};

fn request(pod: &Value, nodes: &[&Value], whole: bool) -> Value {
    if whole {
        json!({"Pod": pod, "Nodes": {"items": nodes}})
    } else {
        json!({"Pod": pod, "NodeNames": nodes.iter().map(|node| name_of(node)).collect::<Vec<_>>()})
    }
}

fn reason_counts(reply: &Value) -> Value {
    let mut counts = BTreeMap::<_, u32>::new();
    for message in reply["FailedAndUnresolvableNodes"]
        .as_object()
        .unwrap()
        .values()
    {
        message
            .as_str()
            .unwrap()
            .split(", ")
            .for_each(|reason| *counts.entry(reason).or_default() += 1);
    }
    json!(counts)
}

fn check_probe(nodesift: &Nodesift, nodes: &[&Value], probe: &Value, whole: bool) {
    let (pod, label) = (&probe["pod"], name_of(&probe["pod"]));
    let reply = nodesift
        .client
        .post("/filter", &request(pod, nodes, whole))
        .json();
    if probe["fails"] == true {
        return assert_ne!(reply["Error"].as_str().unwrap_or(""), "", "{label}");
    }
    let mut feasible: Vec<_> = probe["feasible"]
        .as_array()
        .unwrap()
        .iter()
        .map(|name| name.as_str().unwrap())
        .collect();
    feasible.sort_unstable();
    assert_eq!(passed(&reply), feasible, "{label}");
    if feasible.is_empty()
        || probe["reasons"]
            .as_object()
            .is_some_and(|reasons| !reasons.is_empty())
    {
        assert_eq!(reason_counts(&reply), probe["reasons"], "{label}");
    }
    if feasible.len() > 1 {
        let fitting: Vec<_> = nodes
            .iter()
            .copied()
            .filter(|node| feasible.contains(&name_of(node)))
            .collect();
        let scores = nodesift
            .client
            .post("/prioritize", &request(pod, &fitting, whole))
            .json();
        let total = |node: &&Value| {
            let by_plugin = probe["scores"][name_of(node)].as_object().unwrap().values();
            json!({"Host": name_of(node), "Score": by_plugin.map(|score| score.as_i64().unwrap()).sum::<i64>()})
        };
        assert_eq!(
            scores,
            fitting.iter().map(total).collect::<Value>(),
            "{label}"
        );
    }
}

fn check_case(name: &str) {
    let file = |file: &str| data(&format!("cases/{name}/{file}"));
    let snapshot = ["--snapshot".into(), file("cluster.json")];
    let nodesift = Nodesift::start(BINARY, &read_json(&file("config.json")), &snapshot);
    let (cluster, probes) = (
        read_json(&file("cluster.json")),
        read_json(&file("probes.json")),
    );
    let nodes: Vec<_> = cluster["items"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|item| item["kind"] == "Node")
        .collect();
    assert!(!probes.as_array().unwrap().is_empty());
    for probe in probes.as_array().unwrap() {
        check_probe(&nodesift, &nodes, probe, false);
        check_probe(&nodesift, &nodes, probe, true);
    }
}

#[test]
fn core() {
    ["core-1", "core-2", "core-3"]
        .into_iter()
        .for_each(check_case);
}

#[test]
fn topology() {
    ["topology-1", "topology-2"]
        .into_iter()
        .for_each(check_case);
}

#[test]
fn storage() {
    ["storage-1", "storage-2"].into_iter().for_each(check_case);
}

#[test]
fn devices() {
    ["devices-1", "devices-2"].into_iter().for_each(check_case);
}

fn check_release(release: &str) {
    let cases = std::fs::read_dir(data(&format!("cases/{release}"))).unwrap();
    let names: Vec<_> = cases.map(|case| case.unwrap().file_name()).collect();
    assert!(!names.is_empty());
    for name in names {
        check_case(&format!("{release}/{}", name.display()));
    }
}

#[test]
fn release_1_35() {
    check_release("1.35");
}

#[test]
fn release_1_36() {
    check_release("1.36");
}
