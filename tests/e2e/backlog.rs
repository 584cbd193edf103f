//! Pods that cannot be placed must not keep kube-scheduler busy.

use std::thread::sleep;
use std::time::{Duration, Instant};

use lab::{
    ControlPlane, Fault, HOSTNAME, Setup, condition, node, node_of, pod, wait_for, wait_within,
};
use serde_json::Value;

use crate::support::{
    A_WHILE, BEFORE_EXPIRY, BINARY, bindings_sent, on_bindings, pod_limit, setup,
};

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

    // Each pod that leaves would bring a call at once, were it not for the brake. The engine's own
    // tests count the calls in a minute.
    let (mut calls, mut since, mut unanswered) = (0, Instant::now(), 0);
    wait_for("a run of departures that bring no call", || {
        let passer_by = stack.api.create(pod("passer-by").on("node"));
        stack.api.delete(&passer_by);
        let is_shown = reason(&stack.api.pod("stuck").unwrap()) == Some("Unschedulable");
        let so_far = stack.nodesift.requests("filter");
        unanswered += 1;
        if so_far != calls || !is_shown {
            (calls, since, unanswered) = (so_far, Instant::now(), 0);
        }
        unanswered >= 10 && since.elapsed() > A_WHILE
    });
    assert!((1..60).contains(&calls), "{calls} calls");

    stack.api.delete(&blocker);
    stack.api.wait_bound("stuck");
}

/// A pod that is in backoff is retried only when no other waits, so it delays nobody.
#[test]
fn a_backlog_stays_in_backoff_between_binds_and_a_failed_bind_is_retried_at_once() {
    const HELD: u64 = 20;
    let plane = ControlPlane::start();
    plane.api.create(node("node"));
    let stack = Setup::new(BINARY, pod_limit("advise", HOSTNAME, 1))
        .proxied()
        .start_on(plane);
    let held = |index| pod(&format!("held-{index}")).label("app", "limited");
    stack.api.create_all((0..=HELD).map(held));
    let bind_one = |name: &str| {
        stack.api.create(pod(name));
        stack.api.wait_bound(name);
    };
    // Slowly enough for the brake to stay off, until each pod's backoff is at its longest.
    for round in 0..7 {
        sleep(Duration::from_secs(3));
        bind_one(&format!("early-{round}"));
    }
    let moved_to = |queue| {
        let labels = [("queue", queue), ("event", "AssignedPodAdd")];
        (stack.scheduler.metrics()).count("scheduler_queue_incoming_pods_total", &labels)
    };
    // Longer than kube-scheduler's own longest backoff.
    sleep(Duration::from_secs(13));
    let (active, backoff) = (moved_to("active"), moved_to("backoff"));
    let calls = stack.nodesift.requests("filter");
    bind_one("late");
    wait_for("the backlog to be retried", || {
        stack.nodesift.requests("filter") > calls + HELD
    });
    assert!(moved_to("backoff") > backoff);
    assert_eq!(moved_to("active"), active);

    let sent = bindings_sent(stack.proxy());
    stack.proxy().inject(on_bindings(Fault::Refuse(403)));
    stack.api.create(pod("refused"));
    wait_for("a refused Binding", || bindings_sent(stack.proxy()) > sent);
    stack.proxy().heal();
    let is_bound = || node_of(&stack.api.pod("refused").unwrap()).is_some();
    wait_within(BEFORE_EXPIRY, "its retry", is_bound);
}
