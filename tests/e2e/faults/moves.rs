//! nodesift is killed at each request that a move makes, both before and after that takes effect.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use lab::{
    Availability, ControlPlane, Fault, Kubelet, Request, Setup, Stack, is_ready, node, node_of,
    pod, wait_for,
};
use serde_json::{Value, json};

use crate::support::{BINARY, is_binding, workload};

type Step = (&'static str, fn(&Request) -> bool);

const WRITES: [Step; 3] = [
    ("the release of an only pod", |it| {
        it.method == "PATCH" && it.body.contains("nodesift/released-from")
    }),
    ("its eviction", |it| is_eviction_of(it, "single")),
    ("the eviction of a replica", |it| is_eviction_of(it, "pair")),
];
const FIRST_READ: Step = ("the reads before a move", |it| {
    it.path.contains("/namespaces/default/resourcequotas")
});
const EVENT: Step = ("the event", |it| it.body.contains("Moving to node"));
const BINDING: Step = ("the replacement's Binding", is_binding);
/// It lands while nodesift is down.
const LATE: Fault = Fault::Delay(Duration::from_millis(300));

fn is_eviction_of(request: &Request, app: &str) -> bool {
    request.path.contains(&format!("/pods/{app}-")) && request.path.contains("/eviction")
}

/// Node `kept` has a pod that stays. Three others start on node `spare`, and must end up beside it.
fn kill_at(stack: &mut Stack, (step, is_due): Step, fault: Fault) {
    println!("killing it at {step}: {fault:?}");
    let (api, kept) = (stack.api.clone(), Value::from(node("kept")));
    let moved = || api.list("/api/v1/pods?labelSelector=app");
    let all_run_on = |node: &str| {
        let is_settled = |it: &Value| {
            is_ready(it)
                && node_of(it) == Some(node)
                && it["metadata"]["ownerReferences"][0]["controller"] == true
                && it["metadata"]["labels"]["nodesift/released-from"].is_null()
        };
        let pods = moved();
        pods.len() == 3 && pods.iter().all(is_settled)
    };
    let taint = json!({"key": "later", "effect": "NoSchedule"});
    api.patch(&kept, json!({"spec": {"taints": [taint]}}));
    let deployments = api.create_all(
        [("single", 1), ("pair", 2)]
            .map(|(app, size)| workload("Deployment", size, pod(app).request("cpu", "500m"))),
    );
    wait_for("the pods to start", || all_run_on("spare"));
    let availability = Availability::record(&api);

    let has_come = Arc::new(AtomicBool::new(false));
    let noted = has_come.clone();
    stack.proxy().inject(move |request| match is_due(request) {
        true if !noted.swap(true, Ordering::SeqCst) => fault,
        _ => Fault::None,
    });
    api.patch(&kept, json!({"spec": {"taints": null}}));
    wait_for(step, || has_come.load(Ordering::SeqCst));
    stack.nodesift.process.kill();
    std::thread::sleep(Duration::from_millis(500));
    stack.nodesift.restart();

    wait_for("the node to be emptied", || all_run_on("kept"));
    stack.nodesift.wait_at_rest(Duration::ZERO);
    assert_eq!(availability.outages(), [""; 0]);
    assert_eq!(stack.nodesift.reservations(), 0);
    deployments.iter().for_each(|it| api.delete(it));
    wait_for("the pods to go", || moved().is_empty());
}

fn kill_at_every_step(failure_policy: &str, writes: &[Step]) {
    let plane = ControlPlane::start();
    let _controllers = plane.controller_manager(&["deployment", "replicaset", "garbagecollector"]);
    let _kubelet = Kubelet::start(&plane.api, Duration::from_millis(200), Duration::ZERO);
    plane.api.create_all(["kept", "spare"].map(node));
    plane.api.create(pod("bare").on("kept"));
    let config = json!({"failurePolicy": failure_policy, "rebalance": {"settleTime": "1s"}});
    let mut stack = Setup::new(BINARY, config).proxied().start_on(plane);
    for step in [FIRST_READ, EVENT] {
        kill_at(&mut stack, step, Fault::Swallow);
    }
    for (step, fault) in writes
        .iter()
        .flat_map(|it| [(*it, Fault::Swallow), (*it, LATE)])
    {
        kill_at(&mut stack, step, fault);
    }
}

#[test]
fn moves_come_through() {
    kill_at_every_step("Fail", &[&WRITES[..], &[BINDING]].concat());
}

#[test]
fn moves_that_fail_open_come_through() {
    kill_at_every_step("Ignore", &WRITES);
}
