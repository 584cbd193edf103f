//! `explain` against the decisions recorded from kube-scheduler 1.34.3.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::{Desk, Ran, list};
use crate::support::{BINARY, data, read_json};

fn check_family(family: &str) {
    let folders = std::fs::read_dir(data("cases"))
        .unwrap()
        .map(|entry| entry.unwrap());
    let cases: Vec<_> = folders
        .filter(|entry| entry.file_name().to_string_lossy().starts_with(family))
        .collect();
    assert!(!cases.is_empty());
    for case in cases {
        let desk = Desk::new(list(&read_json(&case.path().join("cluster.json"))["items"]));
        desk.write(
            "config.json",
            read_json(&case.path().join("config.json")).to_string(),
        );
        for probe in list(&read_json(&case.path().join("probes.json"))) {
            let label = format!("{:?} {}", case.file_name(), lab::name_of(&probe["pod"]));
            desk.write_list("input.json", &[probe["pod"].clone()]);
            // Not `Desk::run`, since snapshots.rs puts these same probes to a snapshot.
            let arguments =
                "explain -o json --config config.json --snapshot cluster.json -f input.json";
            let ran = Ran::of(&mut desk.command(BINARY, arguments));
            assert_eq!(
                ran.status,
                i32::from(list(&probe["feasible"]).is_empty()),
                "{label}: {}",
                ran.stderr
            );
            check_probe(probe, &ran.json(), &label);
        }
    }
}

fn check_probe(probe: &Value, explanation: &Value, label: &str) {
    let (fitting, rejected): (Vec<_>, Vec<_>) = list(&explanation["nodes"])
        .iter()
        .partition(|node| node["fits"] == true);
    let names: BTreeSet<_> = fitting.iter().map(|node| node["name"].as_str()).collect();
    assert_eq!(
        names,
        list(&probe["feasible"]).iter().map(Value::as_str).collect(),
        "{label}"
    );
    assert!(
        rejected
            .iter()
            .all(|node| !list(&node["reasons"]).is_empty()),
        "{label}"
    );
    if fitting.len() > 1 {
        for node in &fitting {
            let recorded = &probe["scores"][node["name"].as_str().unwrap()];
            assert_eq!(node["scores"], *recorded, "{label}");
            let total: i64 = recorded
                .as_object()
                .unwrap()
                .values()
                .filter_map(Value::as_i64)
                .sum();
            assert_eq!(node["total"], total, "{label}");
            assert!(total <= fitting[0]["total"].as_i64().unwrap(), "{label}");
        }
    }
    assert_eq!(
        explanation["chosen"],
        fitting
            .first()
            .map_or(json!(null), |node| node["name"].clone())
    );
    if fitting.is_empty() {
        let reasons = probe["reasons"].as_object().unwrap();
        let mut counted: Vec<_> = reasons
            .iter()
            .map(|(reason, count)| format!("{count} {reason}"))
            .collect();
        counted.sort();
        // A rejection of the whole pod is recorded for every node, and worded without a count.
        let bare = Vec::from_iter(reasons.keys().cloned());
        let messages = [counted, bare].map(|items| {
            format!(
                "0/{} nodes are available: {}.",
                rejected.len(),
                items.join(", ")
            )
        });
        assert!(
            messages
                .iter()
                .any(|message| explanation["summary"] == *message),
            "{label}: {}",
            explanation["summary"]
        );
    }
}

#[test]
fn core() {
    check_family("core");
}

#[test]
fn topology() {
    check_family("topology");
}

#[test]
fn storage() {
    check_family("storage");
}

#[test]
fn devices() {
    check_family("devices");
}
