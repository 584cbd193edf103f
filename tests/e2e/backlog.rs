//! Pods that cannot be placed must not keep kube-scheduler busy.

use std::time::{Duration, Instant};

use lab::{ControlPlane, HOSTNAME, Setup, condition, node, pod, wait_for};
use serde_json::{Value, json};

use crate::support::{BINARY, pod_limit, setup};

fn reason(pod: &Value) -> Option<&str> {
    condition(pod, "PodScheduled")?["reason"].as_str()
}

#[test]
fn a_stuck_pod_in_a_busy_cluster_is_braked_and_still_shows_as_unschedulable() {
    let plane = ControlPlane::start();
    plane.api.create(node("node"));
    let blocker = plane
        .api
        .create(pod("blocker").label("app", "noisy").on("node"));
    let stack = setup("decide").start_on(plane);
    stack
        .api
        .create(pod("stuck").anti_affinity(HOSTNAME, "noisy"));

    let (started, mut reasons) = (Instant::now(), Vec::new());
    while started.elapsed() < Duration::from_mins(1) {
        let passer_by = stack.api.create(pod("passer-by").on("node"));
        stack.api.delete(&passer_by);
        reasons.push(reason(&stack.api.pod("stuck").unwrap()) == Some("Unschedulable"));
        std::thread::sleep(Duration::from_millis(30));
    }
    let calls = stack.nodesift.requests("filter");
    assert!(reasons.len() > 300 && calls < 60, "{calls} calls");
    let visible = reasons.iter().filter(|is| **is).count();
    assert!(
        3 * visible > reasons.len(),
        "{visible} of {}",
        reasons.len()
    );

    stack.api.delete(&blocker);
    stack.api.wait_bound("stuck");
}

#[test]
fn a_bound_pod_makes_kube_scheduler_retry_only_the_head_of_a_backlog() {
    const HELD: usize = 800;
    let plane = ControlPlane::start();
    plane.api.create(node("node").allocatable("pods", "1000"));
    let stack = Setup::new(BINARY, pod_limit("advise", HOSTNAME, 1)).start_on(plane);
    let held = |index| pod(&format!("held-{index}")).label("app", "limited");
    stack.api.create_all((0..=HELD).map(held));
    let set_aside = || {
        let pending = stack.scheduler.metrics();
        pending.count("scheduler_pending_pods", &[("queue", "unschedulable")])
    };
    wait_for("every pod to have had an attempt", || {
        stack.api.pods().iter().filter_map(reason).count() == HELD
    });
    // Only the pods in that queue are retried on an event.
    wait_for("the rest to be in backoff", || {
        (1..300).contains(&set_aside())
    });
    let backing_off = |pod: &&Value| reason(pod) == Some("SchedulerError");
    assert!(stack.api.pods().iter().filter(backing_off).count() > HELD - 300);
    stack.api.create(pod("unrelated"));
    stack.api.wait_bound("unrelated");

    // With no limit for its domain, the node takes them all.
    let node = stack.api.get("/api/v1/nodes/node");
    stack
        .api
        .patch(&node, json!({"metadata": {"labels": {HOSTNAME: null}}}));
    stack.api.wait_unbound(0);
}
