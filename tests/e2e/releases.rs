//! Behaviour that depends on the release: an upgrade, and victims that are not yet bound.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use lab::claims::{mounting, storage_class, volume_claim};
use lab::programs::kube_minor;
use lab::{ControlPlane, Kubelet, MockServer, Nodesift, Reply, node, pod, wait_for};
use serde_json::json;

use crate::support::{BINARY, setup};

#[test]
fn a_victim_that_waits_for_its_volume_makes_way_without_a_second_eviction() {
    let plane = ControlPlane::start();
    plane.priority_classes(&[100]);
    plane.api.create(node("node"));
    plane
        .api
        .create_all([storage_class("slow"), volume_claim("data", "slow")]);
    let stack = setup("decide").start_on(plane);
    let _kubelet = Kubelet::start(&stack.api, Duration::ZERO, Duration::ZERO);
    stack
        .api
        .create(pod("victim").request("cpu", "4").with(mounting("data")));
    wait_for("the volume to be asked for", || {
        let claim = stack
            .api
            .get("/api/v1/namespaces/default/persistentvolumeclaims/data");
        claim["metadata"]["annotations"]["volume.kubernetes.io/selected-node"] == "node"
    });

    stack
        .api
        .create(pod("urgent").priority(100).request("cpu", "4"));
    assert_eq!(stack.api.wait_bound("urgent"), "node");
    assert_eq!(stack.api.pod("victim").is_some(), kube_minor() >= 36);
    assert_eq!(
        stack
            .nodesift
            .metrics()
            .count("nodesift_evictions_total", &[]),
        0
    );
}

/// One control plane cannot run two releases here, so the API server is a mock.
#[test]
fn an_upgrade_changes_the_rules_of_a_running_server() {
    let minor = Arc::new(AtomicU32::new(35));
    let told = minor.clone();
    let server = MockServer::start(move |request| {
        if request.path.starts_with("/version") {
            return Reply::ok(
                &json!({"major": "1", "minor": told.load(Ordering::Relaxed).to_string()}),
            );
        }
        if request.path.contains("watch=true") {
            std::thread::sleep(Duration::from_secs(2));
            return Reply::text(200, "");
        }
        let nodes = request
            .path
            .starts_with("/api/v1/nodes")
            .then(|| node("old").into());
        let items: Vec<serde_json::Value> = Vec::from_iter(nodes);
        Reply::ok(&json!({"metadata": {"resourceVersion": "1"}, "items": items}))
    });
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(
        &file,
        lab::kubeconfig(json!({"server": server.url()}), json!({})).to_string(),
    )
    .unwrap();
    let nodesift = Nodesift::start(
        BINARY,
        &json!({}),
        &[format!("--kubeconfig={}", file.path().display())],
    );

    let container =
        json!({"name": "main", "restartPolicyRules": [{"action": "RestartAllContainers"}]});
    let new = pod("new")
        .with(json!({"spec": {"containers": [container]}}))
        .into();
    assert_eq!(nodesift.filter(&new, &["old"])["NodeNames"], json!(["old"]));
    minor.store(36, Ordering::Relaxed);
    wait_for("the rules of 1.36", || {
        nodesift.filter(&new, &["old"])["FailedAndUnresolvableNodes"]["old"]
            == "node(s) didn't match Pod's required features"
    });
}
