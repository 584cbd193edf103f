//! Kubernetes' own pod groups, with the API of 1.36. Any other release gets the same pods without
//! a group, and must place those one by one.

use std::time::Duration;

use lab::programs::kube_minor;
use lab::{
    ControlPlane, HOSTNAME, Kubelet, Pod, Setup, Stack, holds_for, node, node_of, pod, wait_for,
};
use serde_json::json;

use crate::support::{A_WHILE, BINARY, Evictions, VICTIM_SHUTDOWN, pod_limit, setup};

const HIGH: i32 = 100;

fn has_groups() -> bool {
    kube_minor() == 36
}

/// Two nodes of 4 CPUs, and a group `gang` of this size.
fn start(setup: Setup, size: usize, running: &[Pod]) -> Stack {
    let gates =
        "--feature-gates=GenericWorkload=true,GangScheduling=true,WorkloadAwarePreemption=true";
    let flags = [gates, "--runtime-config=scheduling.k8s.io/v1alpha2=true"];
    let flags = if has_groups() { &flags[..] } else { &[] };
    let plane = ControlPlane::with_flags(flags);
    plane.priority_classes(&[HIGH]);
    plane.api.create_all(["a", "b"].map(node));
    plane.api.create_all(running.iter().cloned());
    if has_groups() {
        plane.api.create(json!({
            "apiVersion": "scheduling.k8s.io/v1alpha2", "kind": "PodGroup",
            "metadata": {"name": "gang", "namespace": "default"},
            "spec": {
                "schedulingPolicy": {"gang": {"minCount": size}},
                "priorityClassName": lab::name_of(&lab::priority_class(HIGH)),
            },
        }));
    }
    setup
        .scheduler_flags(&flags[..flags.len().min(1)])
        .start_on(plane)
}

fn member(name: &str) -> Pod {
    let group = has_groups().then(|| json!({"podGroupName": "gang"}));
    pod(name)
        .priority(HIGH)
        .with(json!({"spec": {"schedulingGroup": group}}))
}

fn bound(stack: &Stack) -> usize {
    stack.api.pods().iter().filter_map(node_of).count()
}

#[test]
fn a_group_preempts_as_a_whole() {
    for mode in ["advise", "decide"] {
        let low = ["a", "b"].map(|node| pod(&format!("low-{node}")).request("cpu", "4").on(node));
        let stack = start(setup(mode), 2, &low);
        let _kubelet = Kubelet::start(&stack.api, Duration::ZERO, VICTIM_SHUTDOWN);
        let evictions = Evictions::record(&stack.api);
        stack
            .api
            .create_all(["first", "second"].map(|name| member(name).request("cpu", "4")));
        assert_ne!(
            stack.api.wait_bound("first"),
            stack.api.wait_bound("second")
        );
        evictions.assert_exactly(&["low-a", "low-b"]);
        assert_eq!(
            stack
                .nodesift
                .metrics()
                .count("nodesift_evictions_total", &[]),
            0
        );
    }
}

#[test]
fn a_group_that_a_policy_cannot_hold_is_not_bound_in_part_and_keeps_no_room() {
    for mode in ["advise", "decide"] {
        let stack = start(Setup::new(BINARY, pod_limit(mode, HOSTNAME, 1)), 3, &[]);
        let names = ["first", "second", "third"];
        stack
            .api
            .create_all(names.map(|name| member(name).label("app", "limited").request("cpu", "2")));
        let expected = if has_groups() { 0 } else { 2 };
        wait_for("the outcome", || {
            let pods = stack.api.pods();
            pods.iter()
                .all(|pod| lab::condition(pod, "PodScheduled").is_some())
                && bound(&stack) == expected
        });
        holds_for(A_WHILE, "no more to be bound", || bound(&stack) == expected);

        let cpus = if has_groups() { "4" } else { "2" };
        stack.api.create(pod("other").request("cpu", cpus));
        stack.api.wait_bound("other");
        stack.api.create_all(["c", "d"].map(node));
        wait_for("the group to start on more nodes", || bound(&stack) == 4);
    }
}

#[test]
fn a_member_follows_one_that_is_not_bound_yet() {
    for mode in ["advise", "decide"] {
        let stack = start(setup(mode), 2, &[]);
        let together = |name| member(name).label("app", "gang").affinity(HOSTNAME, "gang");
        stack.api.create_all(["first", "second"].map(together));
        assert_eq!(
            stack.api.wait_bound("first"),
            stack.api.wait_bound("second")
        );
    }
}
