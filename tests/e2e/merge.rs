//! kube-scheduler runs on the output of `scheduler-config --merge`.

use std::process::Command;

use lab::{ControlPlane, Nodesift, Scheduler, node, pod};
use serde_json::json;

use crate::support::BINARY;

const THEIRS: &str = concat!(
    env!("CARGO_MANIFEST_DIR"),
    "/tests/data/kube-scheduler.yaml"
);

#[test]
fn each_profile_of_a_merged_file_schedules_as_before() {
    let plane = ControlPlane::start();
    let api = &plane.api;
    api.create_all([node("empty"), node("busy")]);
    api.create(
        pod("resident")
            .request("cpu", "2")
            .request("memory", "8Gi")
            .on("busy"),
    );

    let config = json!({"mode": "decide", "profiles": [{}, {
        "schedulerName": "packing",
        "plugins": {"score": {"enabled": [{"name": "NodeResourcesFit", "weight": 5}]}},
        "pluginConfig": [{"name": "NodeResourcesFit", "args": {"scoringStrategy": {"type": "MostAllocated"}}}],
    }]});
    let kubeconfig = format!("--kubeconfig={}", plane.kubeconfig().display());
    let nodesift = Nodesift::start(BINARY, &config, &[kubeconfig]);
    let output = Command::new(BINARY)
        .args(["scheduler-config", "--output", "json", "--merge", THEIRS])
        .args(["--url", nodesift.url(), "--config"])
        .arg(nodesift.config_path())
        .output()
        .unwrap();
    assert!(output.status.success(), "{output:?}");
    let _scheduler = Scheduler::start(&plane, serde_json::from_slice(&output.stdout).unwrap());

    for (name, scheduler, expected) in [
        ("packed", "packing", "busy"),
        ("spread", "default-scheduler", "empty"),
    ] {
        api.create(
            pod(name)
                .request("cpu", "100m")
                .with(json!({"spec": {"schedulerName": scheduler}})),
        );
        assert_eq!(api.wait_bound(name), expected);
    }
    assert_eq!(nodesift.requests("filter"), 2);
}
