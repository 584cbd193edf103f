//! Bursts of pods with zone spread and host anti-affinity.

use std::sync::atomic::{AtomicUsize, Ordering};

use lab::{ControlPlane, Fault, HOSTNAME, Pod, Stack, ZONE, node, pod, wait_for, wait_within};

use crate::support::{BEFORE_EXPIRY, bindings_sent, is_binding, pods_per_node, setup};

/// The zones are uneven, so that choosing nodes evenly does not satisfy the spread by itself.
const ZONES: [(&str, usize); 3] = [("a", 50), ("b", 21), ("c", 20)];
const PODS: usize = 60;

#[test]
fn a_burst_in_advise_mode_is_all_bound() {
    let plane = zoned_cluster();
    plane.api.create_all(replicas());
    assert_constraints_hold(&setup("advise").start_on(plane));
}

#[test]
fn a_burst_in_decide_mode_breaks_no_constraint() {
    let plane = zoned_cluster();
    plane.api.create_all(replicas());
    assert_constraints_hold(&setup("decide").start_on(plane));
}

#[test]
fn a_burst_in_decide_mode_breaks_no_constraint_when_nodesift_is_killed() {
    let mut stack = setup("decide").proxied().start_on(zoned_cluster());
    // At the kill some binds are done, some are done without nodesift knowing, and some hang.
    let sent = AtomicUsize::new(0);
    stack.proxy().inject(move |request| {
        match is_binding(request).then(|| sent.fetch_add(1, Ordering::Relaxed)) {
            None | Some(..15) => Fault::None,
            Some(15..22) => Fault::LoseReply,
            Some(_) => Fault::Swallow,
        }
    });
    stack.api.create_all(replicas());
    wait_for("half of the binds", || {
        bindings_sent(stack.proxy()) >= PODS / 2
    });
    stack.nodesift.process.kill();
    assert!(pods_per_node(&stack.api).len() < PODS / 2);

    stack.proxy().heal();
    stack.nodesift.restart();
    assert_constraints_hold(&stack);
}

fn zoned_cluster() -> ControlPlane {
    let plane = ControlPlane::start();
    for (zone, nodes) in ZONES {
        plane
            .api
            .create_all((0..nodes).map(|i| node(&format!("{zone}-{i}")).label(ZONE, zone)));
    }
    plane
}

fn replicas() -> impl Iterator<Item = Pod> {
    (0..PODS).map(|i| {
        pod(&format!("web-{i}"))
            .label("app", "web")
            .spread(ZONE, "web")
            .anti_affinity(HOSTNAME, "web")
    })
}

fn assert_constraints_hold(stack: &Stack) {
    stack.api.wait_unbound(0);
    let counts = pods_per_node(&stack.api);
    assert_eq!(counts.len(), PODS, "pods share a node: {counts:?}");
    let per_zone =
        ZONES.map(|(zone, _)| counts.keys().filter(|node| node.starts_with(zone)).count());
    assert_eq!(per_zone, [PODS / 3; 3]);
    wait_within(BEFORE_EXPIRY, "no reservation", || {
        stack.nodesift.reservations() == 0
    });
}
