//! The harness itself, with nothing but stock Kubernetes.

use std::sync::Arc;
use std::time::Duration;

use lab::{
    Client, ControlPlane, Fault, Kubelet, MockServer, Proxy, Reply, Scheduler, condition, node,
    object_path, pod, wait_for,
};
use parking_lot::Mutex;
use serde_json::{Value, json};

#[test]
fn a_replica_set_is_scheduled_started_and_ended_across_an_api_server_restart() {
    let mut plane = ControlPlane::start();
    let api = plane.api.clone();
    api.create_all((0..3).map(|i| node(&format!("node-{i}"))));
    let _kubelet = Kubelet::start(&api, Duration::ZERO, Duration::ZERO);
    plane.restart_api_server();

    let extender = MockServer::start(|_| Reply::ok(&json!({"NodeNames": ["node-1"]})));
    let extenders =
        json!([{"urlPrefix": extender.url(), "filterVerb": "filter", "nodeCacheCapable": true}]);
    let scheduler = Scheduler::start(&plane, json!({"extenders": extenders}));
    let _controllers = plane.controller_manager(&["replicaset"]);
    let template = Value::from(pod("web").label("app", "web"));
    let set = api.create(json!({
        "apiVersion": "apps/v1", "kind": "ReplicaSet",
        "metadata": {"name": "web", "namespace": "default"},
        "spec": {"replicas": 5, "selector": {"matchLabels": {"app": "web"}}, "template": template},
    }));
    wait_for("five ready pods", || {
        api.pods()
            .iter()
            .filter(|pod| condition(pod, "Ready").is_some())
            .count()
            == 5
    });
    assert!(
        api.pods()
            .iter()
            .all(|pod| pod["spec"]["nodeName"] == "node-1")
    );
    wait_for("the scheduler to count them", || {
        let attempts = "scheduler_schedule_attempts_total";
        scheduler
            .metrics()
            .count(attempts, &[("result", "scheduled")])
            == 5
    });
    assert!(scheduler.process.cpu_time() > Duration::ZERO);
    assert!(scheduler.process.peak_memory() > 10 << 20);

    api.patch(&set, json!({"spec": {"replicas": 0}}));
    wait_for("the pods to go", || api.pods().is_empty());
}

#[test]
fn the_proxy_refuses_loses_and_edits() {
    let plane = ControlPlane::start();
    let proxy = Proxy::start(&plane.api);
    let kubeconfig: Value =
        serde_json::from_slice(&std::fs::read(proxy.kubeconfig()).unwrap()).unwrap();
    let client = Client::new(
        kubeconfig["clusters"][0]["cluster"]["server"]
            .as_str()
            .unwrap(),
    );
    let added = Arc::new(Mutex::new(0));
    let counter = added.clone();
    let _watch = plane
        .api
        .watch("/api/v1/nodes", move |_, _| *counter.lock() += 1);
    let one = Value::from(node("one"));

    proxy.inject(|_| Fault::Refuse(403));
    assert_eq!(client.post("/api/v1/nodes", &one).status, 403);
    assert_eq!(plane.api.find(&object_path(&one)), None);

    proxy.inject(|_| Fault::LoseReply);
    assert!(
        client
            .send(
                "POST",
                "/api/v1/nodes",
                "application/json",
                &one.to_string()
            )
            .is_err()
    );
    wait_for("the node's event", || *added.lock() == 1);

    proxy.heal();
    proxy.edit_objects(|object| object["edited"] = true.into());
    assert_eq!(
        client.get("/api/v1/nodes").json()["items"][0]["edited"],
        true
    );
    let event = client
        .get("/api/v1/nodes?watch=true&timeoutSeconds=2")
        .json();
    assert_eq!(event["object"]["edited"], true);
    assert_eq!(proxy.requests().len(), 4);
}
