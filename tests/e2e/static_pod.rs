//! The files in deploy/, which extend a kubeadm control plane's own scheduler.

use std::process::Command;

use lab::{Client, ControlPlane, Port, Scheduler, node, pod, programs, wait_for};
use serde_json::{Value, json};

use crate::support::{BINARY, config_with, serve};

const DEPLOY: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/deploy");

#[test]
fn the_static_pod_binds_with_the_default_schedulers_identity() {
    let plane = ControlPlane::start();
    let kubectl = |args: &str| {
        let mut command = Command::new(programs::kube("kubectl"));
        command
            .env("KUBECONFIG", plane.kubeconfig())
            .env("KUBECACHEDIR", plane.dir());
        lab::run(command.current_dir(DEPLOY).args(args.split(' ')))
    };
    kubectl("apply -f static-pod-rbac.yaml");
    let manifest = kubectl("create --dry-run=server -o json -f static-pod.yaml");
    let container = &serde_json::from_str::<Value>(&manifest).unwrap()["spec"]["containers"][0];
    assert_eq!(
        container["image"],
        concat!("nodesift:", env!("CARGO_PKG_VERSION"))
    );

    let port = Port::claim();
    let localize = |text: &str| {
        text.replace("/etc/kubernetes", plane.dir().to_str().unwrap())
            .replace("127.0.0.1:8888", &port.address().to_string())
    };
    let mut identity: Value =
        serde_json::from_slice(&std::fs::read(plane.kubeconfig()).unwrap()).unwrap();
    identity["users"][0]["user"]["as"] = "system:kube-scheduler".into();
    plane.write("scheduler.conf", &identity.to_string());
    std::fs::create_dir(plane.dir().join("nodesift")).unwrap();
    let config = config_with("decide", "PreemptionGuard", json!({}));
    let config = plane.write("nodesift/config.yaml", &config.to_string());

    let args = container["args"].as_array().unwrap().iter().skip(1);
    let mut nodesift = serve(
        &args
            .map(|arg| localize(arg.as_str().unwrap()))
            .collect::<Vec<_>>(),
    );
    let client = Client::new(&localize("http://127.0.0.1:8888"));
    nodesift.wait_until(|| client.status("/readyz") == Some(200));

    let mut generate = Command::new(BINARY);
    generate
        .current_dir(DEPLOY)
        .args(["scheduler-config", "--merge=scheduler.yaml", "-ojson"]);
    let generated = lab::run(
        generate
            .args(["--url", client.url(), "--config"])
            .arg(config),
    );
    let mut generated: Value = serde_json::from_str(&localize(&generated)).unwrap();
    // As kubeadm's flags have it. Both programs then go by this machine's host name.
    generated["leaderElection"] = json!({"leaderElect": true});
    let _scheduler = Scheduler::start(&plane, generated);
    plane.api.create(node("node"));
    plane.api.create(pod("web"));
    assert_eq!(plane.api.wait_bound("web"), "node");
    wait_for("nodesift to have made that bind", || {
        client
            .get("/metrics")
            .body
            .contains(r#"verb="bind",outcome="ok""#)
    });
}
