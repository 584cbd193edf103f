//! A pod that nodesift rejected is tried again as soon as it fits, with no event to prompt that.

use std::thread::sleep;

use lab::{ControlPlane, Fault, Stack, node, pod, wait_for};
use serde_json::json;

use crate::support::{A_WHILE, on_bindings, setup};

#[test]
fn a_pod_is_woken_when_the_cache_learns_that_its_node_exists() {
    let stack = setup("advise").proxied().start();
    stack.proxy().hold("nodes");
    stack.api.create(node("new"));
    stack.api.create(pod("web"));
    assert_woken_by(&stack, || stack.proxy().heal());
}

#[test]
fn a_pod_is_woken_when_the_cache_learns_that_room_is_free() {
    let plane = ControlPlane::start();
    plane.api.create(node("node"));
    let filler = plane
        .api
        .create(pod("filler").request("cpu", "4").on("node"));
    let stack = setup("decide").proxied().start_on(plane);
    stack.proxy().hold("pods");
    stack.api.delete(&filler);
    stack.api.create(pod("web").request("cpu", "1"));
    assert_woken_by(&stack, || stack.proxy().heal());
}

#[test]
fn a_pod_is_woken_when_a_reservation_ends() {
    let plane = ControlPlane::start();
    plane.api.create(node("node"));
    let elsewhere = json!({"spec": {"schedulerName": "another-scheduler"}});
    let holder = plane
        .api
        .create(pod("holder").request("cpu", "4").with(elsewhere));
    let stack = setup("decide").proxied().start_on(plane);
    assert_eq!(
        stack.nodesift.filter(&holder, &["node"])["NodeNames"],
        json!(["node"])
    );
    stack.api.create(pod("web").request("cpu", "1"));

    let refuse = on_bindings(Fault::Refuse(403));
    stack.proxy().inject(move |request| {
        if request.path.contains("/holder/") {
            refuse(request)
        } else {
            Fault::None
        }
    });
    assert_woken_by(&stack, || {
        drop(stack.nodesift.bind(&holder, "node").unwrap_err())
    });
}

/// The pod `web` rests, with nothing written, until `change`; then nodesift has it bound.
fn assert_woken_by(stack: &Stack, change: impl FnOnce()) {
    stack.api.wait_unscheduled("web");
    wait_for("kube-scheduler to stop trying", || {
        let before = stack.nodesift.requests("filter");
        sleep(A_WHILE);
        before > 0 && stack.nodesift.requests("filter") == before
    });
    let writes: Vec<_> = stack
        .proxy()
        .requests()
        .into_iter()
        .filter(|r| r.method != "GET")
        .collect();
    assert!(writes.is_empty(), "{writes:?}");

    change();
    stack.api.wait_bound("web");
    wait_for("the wake-up or nomination to be counted", || {
        let metrics = stack.nodesift.metrics();
        metrics.count("nodesift_wakeups_total", &[])
            + metrics.count("nodesift_nominations_total", &[])
            > 0
    });
}
