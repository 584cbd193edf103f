//! Each of the four verbs changes what kube-scheduler does, in both request forms.

use std::time::Duration;

use lab::{ControlPlane, Kubelet, Setup, node, pod};
use serde_json::json;

use crate::support::{BINARY, Evictions, VICTIM_SHUTDOWN, config_with, sending_objects, without};

#[test]
fn all_four_verbs_work_with_node_names() {
    use_all_four_verbs(setup());
}

#[test]
fn all_four_verbs_work_with_node_objects() {
    use_all_four_verbs(setup().edit_scheduler(sending_objects));
}

/// Only nodesift knows that one pool is forbidden and another preferred.
fn setup() -> Setup {
    let pool = |operator, name| json!({"matchExpressions": [{"key": "pool", "operator": operator, "values": [name]}]});
    let args = json!({"addedAffinity": {
        "requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [pool("NotIn", "forbidden")]},
        "preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 100, "preference": pool("In", "preferred")}],
    }});
    Setup::new(BINARY, config_with("advise", "NodeAffinity", args))
        .edit_scheduler(without("NodeAffinity"))
}

fn use_all_four_verbs(setup: Setup) {
    let plane = ControlPlane::start();
    plane.priority_classes(&[1, 2, 3, 100]);
    // Left alone, kube-scheduler would choose the largest node first.
    for (name, cpus) in [("forbidden", "16"), ("plain", "8"), ("preferred", "4")] {
        plane.api.create(
            node(name)
                .label("pool", name)
                .allocatable("cpu", cpus)
                .allocatable("pods", "1"),
        );
    }
    let stack = setup.start_on(plane);
    let api = &stack.api;
    let _kubelet = Kubelet::start(api, Duration::ZERO, VICTIM_SHUTDOWN);
    let evictions = Evictions::record(api);

    api.create(pod("first").request("cpu", "1").priority(3));
    assert_eq!(api.wait_bound("first"), "preferred");
    api.create(pod("second").request("cpu", "1").priority(2));
    assert_eq!(api.wait_bound("second"), "plain");

    let third = api.create(pod("third"));
    let message = api.wait_unscheduled("third");
    assert!(
        message.contains("1 node(s) didn't match scheduler-enforced node affinity"),
        "{message}"
    );
    api.delete(&third);

    // The least important pod is now on the node that the next one may not use.
    api.create(pod("squatter").on("forbidden").priority(1));
    api.create(pod("urgent").priority(100));
    assert_eq!(api.wait_bound("urgent"), "plain");
    evictions.assert_exactly(&["second", "third"]);

    for verb in ["filter", "prioritize", "preempt"] {
        assert!(stack.nodesift.requests(verb) > 0, "no {verb} request");
    }
    assert_eq!(stack.nodesift.requests("bind"), 3);
}
