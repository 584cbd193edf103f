//! A thousand nodes, of which kube-scheduler shows nodesift only a sample.

use std::time::{Duration, Instant};

use lab::{ControlPlane, HOSTNAME, Kubelet, Node, node, node_of, pod, wait_for, wait_within};

use crate::support::{Evictions, setup, without};

const NODES: usize = 1000;
const SPECIAL: &str = "node-617";

fn cluster(shape: impl Fn(usize, Node) -> Node) -> ControlPlane {
    let plane = ControlPlane::start();
    plane
        .api
        .create_all((0..NODES).map(|i| shape(i, node(&format!("node-{i}")))));
    plane
}

#[test]
fn the_one_node_that_fits_is_found_in_advise_mode() {
    find_the_one_node("advise");
}

#[test]
fn the_one_node_that_fits_is_found_in_decide_mode() {
    find_the_one_node("decide");
}

fn find_the_one_node(mode: &str) {
    let plane = cluster(|i, node| node.allocatable("cpu", if i == 617 { "64" } else { "4" }));
    let stack = setup(mode)
        .edit_scheduler(without("NodeResourcesFit"))
        .edit_scheduler(|config| config["percentageOfNodesToScore"] = 10.into())
        .start_on(plane);
    // One pod might have the node in its sample by luck.
    for name in ["first", "second", "third"] {
        stack.api.create(pod(name).request("cpu", "8"));
        let bound = || node_of(&stack.api.pod(name)?).map(String::from);
        assert_eq!(wait_within(Duration::from_secs(30), name, bound), SPECIAL);
    }
    assert!(
        stack
            .nodesift
            .metrics()
            .count("nodesift_nominations_total", &[])
            > 0
    );
}

#[test]
fn a_pod_that_fits_nowhere_does_not_spin() {
    // Each sample has its own mix of reasons, so each attempt changes the pod's message.
    let mix: Vec<u8> = {
        let mut random = fastrand::Rng::with_seed(1);
        (0..NODES).map(|_| random.u8(0..4)).collect()
    };
    let plane = cluster(|i, node| match mix[i] {
        0 => node.taint("dedicated", "other", "NoSchedule"),
        1 => node.allocatable("cpu", "1"),
        2 => node.allocatable("memory", "1Gi"),
        _ => node.allocatable("cpu", "1").allocatable("memory", "1Gi"),
    });
    plane.priority_classes(&[1000]);
    let stack = setup("decide")
        .edit_scheduler(without("NodeResourcesFit"))
        .start_on(plane);

    stack.api.create(
        pod("huge")
            .request("cpu", "2")
            .request("memory", "2Gi")
            .priority(1000),
    );
    stack.api.wait_unscheduled("huge");
    let (mut calls, mut since) = (0, Instant::now());
    wait_for("kube-scheduler to leave it alone", || {
        let so_far = stack.nodesift.requests("filter");
        assert!(so_far <= 20, "{so_far} filter calls");
        if so_far != calls {
            (calls, since) = (so_far, Instant::now());
        }
        // Longer than the first three backoffs.
        since.elapsed() > Duration::from_secs(6)
    });
    let message = stack.api.wait_unscheduled("huge");
    assert!(message.contains("Insufficient"), "{message}");
}

#[test]
fn preemption_finds_the_one_full_node_that_affinity_allows() {
    let plane = cluster(|_, node| node);
    plane.priority_classes(&[1000]);
    let filler = |i| {
        pod(&format!("filler-{i}"))
            .request("cpu", "4")
            .on(&format!("node-{i}"))
    };
    plane.api.create_all((0..NODES).map(filler));
    plane.api.create(
        pod("anchor")
            .label("app", "anchor")
            .priority(1000)
            .on(SPECIAL),
    );
    let stack = setup("decide").start_on(plane);
    let never = Duration::from_secs(3600);
    let _kubelet = Kubelet::start(&stack.api, never, Duration::ZERO);
    let evictions = Evictions::record(&stack.api);

    stack.api.create(
        pod("urgent")
            .request("cpu", "1")
            .priority(1000)
            .affinity(HOSTNAME, "anchor"),
    );
    assert_eq!(stack.api.wait_bound("urgent"), SPECIAL);
    evictions.assert_exactly(&["filler-617"]);
}
