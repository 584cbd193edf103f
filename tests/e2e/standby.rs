//! `--scheduler-lease`: only the replica whose kube-scheduler leads may act.

use std::time::Duration;

use lab::{ControlPlane, Fault, Kubelet, Nodesift, Proxy, Setup, holds_for, node, pod, wait_for};
use serde_json::{Value, json};

use crate::support::{A_WHILE, BINARY, Direct, Evictions, config_with};

const FOLLOWING: [&str; 2] = ["--scheduler-lease", "kube-system/kube-scheduler"];

fn writes(proxy: &Proxy) -> usize {
    let requests = proxy.requests();
    requests.iter().filter(|it| it.method != "GET").count()
}

fn held_by(holder: &str, seconds: u32) -> Value {
    let now = format!("{:.6}", jiff::Timestamp::now());
    json!({
        "apiVersion": "coordination.k8s.io/v1", "kind": "Lease",
        "metadata": {"name": "kube-scheduler", "namespace": "kube-system"},
        "spec": {"holderIdentity": holder, "leaseDurationSeconds": seconds, "renewTime": now},
    })
}

#[test]
fn a_standby_writes_nothing_while_the_leader_evicts_for_a_group() {
    let plane = ControlPlane::start();
    plane.priority_classes(&[100]);
    for name in ["a", "b", "c", "d"] {
        plane.api.create(node(name));
        plane.api.create(pod(name).request("cpu", "4").on(name));
    }
    let config = config_with("decide", "Coscheduling", json!({}));
    let proxy = Proxy::start(&plane.api);
    let kubeconfig = proxy.kubeconfig().to_str().unwrap();
    let args = [
        &FOLLOWING[..],
        &["--pod-name", "elsewhere", "--kubeconfig", kubeconfig],
    ]
    .concat();
    let standby = Nodesift::start(BINARY, &config, &args);
    let stack = Setup::new(BINARY, config)
        .args(&FOLLOWING)
        .edit_scheduler(|it| it["leaderElection"] = json!({"leaderElect": true}))
        .start_on(plane);
    let _kubelet = Kubelet::start(&stack.api, Duration::ZERO, A_WHILE);
    let evictions = Evictions::record(&stack.api);

    let member = |name| {
        pod(name)
            .request("cpu", "4")
            .priority(100)
            .member_of("job", 2)
    };
    stack.api.create_all(["first", "second"].map(member));
    stack.api.wait_unbound(0);
    assert_eq!((evictions.names().len(), writes(&proxy)), (2, 0));
    let serving = [&stack.nodesift, &standby].map(|it| it.metrics().value("nodesift_serving"));
    assert_eq!(serving, [1.0, 0.0]);
}

#[test]
fn a_standby_that_is_called_reads_the_lease_again_and_stops_when_that_passes_on() {
    let plane = ControlPlane::start();
    plane.api.create(node("node"));
    let lease = plane.api.create(held_by("host-10_1", 3600));
    let [first, second] =
        ["first", "second"].map(|name| plane.api.create(pod(name).request("cpu", "4")));
    let args = [&FOLLOWING[..], &["--pod-name", "host-1"]].concat();
    let direct = Direct::start_on(plane, "decide", &args);
    let refusal = || direct.nodesift.filter(&first, &["node"])["Error"].to_string();
    let is_serving = || direct.nodesift.metrics().value("nodesift_serving") == 1.0;
    assert!(
        refusal().contains("is held by \\\"host-10_1"),
        "{}",
        refusal()
    );
    assert!(
        direct
            .nodesift
            .bind(&first, "node")
            .unwrap_err()
            .contains("standby")
    );
    assert_eq!(writes(&direct.proxy), 0);

    direct.api.patch(&lease, held_by("host-1_2", 3600));
    assert!(direct.fits(&first, "node"));
    direct.api.patch(&lease, held_by("host-10_3", 3600));
    wait_for("it to stand by", || !is_serving());
    direct.nodesift.bind(&first, "node").unwrap_err();

    // What it had reserved for its earlier kube-scheduler is forgotten.
    direct.api.patch(&lease, held_by("host-1_4", 3600));
    assert!(direct.fits(&second, "node"));

    // Its kube-scheduler dies, and nobody takes over.
    direct.api.patch(&lease, held_by("host-1_4", 3));
    wait_for("the term to run out", || !is_serving());
    holds_for(A_WHILE, "it stands by", || !is_serving());
    assert!(
        refusal().contains("no kube-scheduler is renewing"),
        "{}",
        refusal()
    );
}

#[test]
fn a_lease_that_may_not_be_read_ends_the_process_with_the_remedy() {
    let refuse = |proxy: &Proxy| {
        proxy.inject(|request| match request.path.contains("/leases/") {
            true => Fault::Refuse(403),
            false => Fault::None,
        })
    };
    let mut direct = Direct::spawn_on(ControlPlane::start(), "decide", &FOLLOWING, refuse);
    let process = &mut direct.nodesift.process;
    assert!(!wait_for("it to end", || process.exit_status()).success());
    assert!(
        process
            .log()
            .contains("may not get the Lease kube-system/kube-scheduler")
    );
}
