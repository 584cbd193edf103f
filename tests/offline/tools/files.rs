//! Files as people save them, and bad ones.

use std::fs::File;

use lab::{node, pod};
use serde_json::{Value, json};

use super::{Desk, Ran, example, placements, workload};
use crate::support::BINARY;

const SIMULATE: &str = "simulate --snapshot cluster.yaml -f shop.yaml -o json";

fn examples(save: impl Fn(String) -> Vec<u8>) -> Desk {
    let desk = Desk::new(&[]);
    for name in ["cluster.yaml", "shop.yaml"] {
        desk.write(name, save(example(name)));
    }
    desk
}

#[test]
fn every_way_of_saving_reads_alike() {
    fn utf_16(text: &str, bytes: fn(u16) -> [u8; 2]) -> Vec<u8> {
        format!("\u{feff}{}", text.replace('\n', "\r\n"))
            .encode_utf16()
            .flat_map(bytes)
            .collect()
    }
    let ways: [fn(String) -> Vec<u8>; 6] = [
        |text| format!("\u{feff}{text}").into(),
        |text| text.replace('\n', "\r\n").into(),
        |text| utf_16(&text, u16::to_le_bytes),
        |text| utf_16(&text, u16::to_be_bytes),
        |text| format!("---\n# Source: empty.yaml\n---\n{text}\n---\n...\n").into(),
        |text| {
            text.replace("cpu: 0.5", "cpu: 500m")
                .replace("cpu: 4,", "cpu: '4',")
                .into()
        },
    ];
    let clean = examples(String::into_bytes).run(SIMULATE).json();
    assert_eq!(clean["workloads"][0]["placed"], 4);
    for (index, way) in ways.into_iter().enumerate() {
        assert_eq!(examples(way).run(SIMULATE).json(), clean, "way {index}");
    }
}

#[test]
fn typed_lists_and_standard_input_are_read() {
    let desk = Desk::new(&[]);
    let typed = |api_version, kind, mut item: Value| {
        lab::merge(&mut item, json!({"apiVersion": null, "kind": null}));
        json!({"apiVersion": api_version, "kind": kind, "items": [item]}).to_string()
    };
    desk.write("nodes.json", typed("v1", "NodeList", node("a").into()));
    desk.write(
        "input.json",
        typed(
            "apps/v1",
            "DeploymentList",
            workload("Deployment", 1, pod("web")),
        ),
    );
    let mut command = desk.command(BINARY, "simulate --snapshot nodes.json -f - -o json");
    let ran = Ran::of(command.stdin(File::open(desk.path().join("input.json")).unwrap()));
    assert_eq!(placements(&ran.json()), "web-0:a");
    desk.run("simulate --snapshot nodes.json -f -")
        .assert_refused("standard input: holds no object");
    desk.run("simulate --snapshot nodes.json -f input.json -")
        .assert_refused("standard input: holds no object");
    desk.run("snapshot --snapshot nodes.json -")
        .assert_refused("standard input: holds no object");
    desk.run("simulate --snapshot - -f -")
        .assert_refused("only one file can be `-`");
}

#[test]
fn an_error_names_the_file_the_object_and_the_field() {
    for (good, bad, message) in [
        (
            "memory: 1Gi",
            "memory: 1GB",
            "shop.yaml: Deployment web: spec.template.spec.containers[0].resources.limits.memory: \"1GB\" is not a quantity",
        ),
        (
            "replicas: 4",
            "replicas: -4",
            "shop.yaml: Deployment web: spec.replicas: ",
        ),
        (
            "replicas: 4",
            "replicas: 2000000000",
            "spec.replicas: is more than the limit of 1000000 pods",
        ),
        (
            "      containers:\n      - name: report",
            "      container:\n      - name: report",
            "shop.yaml: Job report: spec.template.spec.containers: is missing",
        ),
        (
            "kind: Job",
            "kind: job",
            "document 3: kind: `job` must be written `Job`",
        ),
        (
            "kind: Node",
            "kind: Node.",
            "cluster.yaml: document 1: kind: may hold only",
        ),
        ("kind: Job", "", "shop.yaml: document 3: kind: is missing"),
        (
            "replicas: 4",
            "replicas: [4",
            "shop.yaml: is not valid YAML",
        ),
        (
            "cpu: 2650m",
            "cpu: lots",
            "cluster.yaml: Pod database: spec.containers[0].resources.requests.cpu: ",
        ),
    ] {
        let desk = examples(|text| text.replace(good, bad).into());
        desk.run(SIMULATE).assert_refused(message);
        desk.run("explain web --snapshot cluster.yaml -f shop.yaml")
            .assert_refused(message);
    }
}

#[test]
fn a_missing_cluster_or_config_is_bad_input() {
    let desk = examples(String::into_bytes);
    for command in ["explain web", "simulate -f shop.yaml", "snapshot"] {
        desk.run(command).assert_refused("no cluster is known");
        desk.run(&format!("{command} --snapshot gone.yaml"))
            .assert_refused("gone.yaml: No such file");
    }
    desk.run(&format!("{SIMULATE} --config shop.yaml"))
        .assert_refused("shop.yaml: holds 3 documents");
}
