//! A limit that only nodesift enforces holds in a burst, and no room is left unused.

use lab::{ControlPlane, Setup, holds_for, node, pod, wait_for, wait_within};

use crate::support::{A_WHILE, BEFORE_EXPIRY, pods_per_node, sending_objects, setup, without};

const PODS: usize = 200;
const NODES: usize = 18;
const PODS_PER_NODE: usize = 10;

#[test]
fn nodes_fill_exactly_in_advise_mode() {
    fill_nodes(setup("advise"));
}

#[test]
fn nodes_fill_exactly_when_sent_as_objects() {
    fill_nodes(setup("advise").edit_scheduler(sending_objects));
}

#[test]
fn nodes_fill_exactly_in_decide_mode() {
    fill_nodes(setup("decide"));
}

fn fill_nodes(setup: Setup) {
    let plane = ControlPlane::start();
    let cpus = PODS_PER_NODE.to_string();
    plane
        .api
        .create_all((0..NODES).map(|i| node(&format!("node-{i}")).allocatable("cpu", &cpus)));
    plane
        .api
        .create_all((0..PODS).map(|i| pod(&format!("pod-{i}")).request("cpu", "1")));
    let stack = setup
        .edit_scheduler(without("NodeResourcesFit"))
        .start_on(plane);

    let full = || {
        let counts = pods_per_node(&stack.api);
        assert!(
            counts.values().all(|&pods| pods <= PODS_PER_NODE),
            "overfilled: {counts:?}"
        );
        counts.values().sum::<usize>() == NODES * PODS_PER_NODE
    };
    wait_for("every node to be full", full);
    holds_for(A_WHILE, "every node is exactly full", full);
    wait_within(BEFORE_EXPIRY, "no reservation", || {
        stack.nodesift.reservations() == 0
    });
}
