//! nodesift's own evictions, when the API server refuses or the cache falls behind.

use std::thread::sleep;
use std::time::Duration;

use lab::{
    ControlPlane, Fault, HOSTNAME, Kubelet, Proxy, Request, Setup, Stack, condition, holds_for,
    node, pod, wait_for,
};
use serde_json::json;

use crate::support::{
    A_WHILE, BINARY, Evictions, config_with, forbid_deleting, is_deletion, setup,
};

const HIGH: i32 = 100;

/// Only nodesift knows that `urgent` cannot be beside a noisy pod.
fn urgent() -> lab::Pod {
    pod("urgent")
        .priority(HIGH)
        .request("cpu", "3")
        .anti_affinity(HOSTNAME, "noisy")
}

fn noisy(name: &str, priority: i32, node: &str) -> lab::Pod {
    pod(name).label("app", "noisy").priority(priority).on(node)
}

fn plane(nodes: &[&str]) -> ControlPlane {
    let plane = ControlPlane::start();
    plane.priority_classes(&[1, 5, HIGH]);
    plane.api.create_all(nodes.iter().map(|name| node(name)));
    plane
}

fn is_marked(stack: &Stack, name: &str) -> bool {
    condition(&stack.api.pod(name).unwrap(), "DisruptionTarget").is_some()
}

#[test]
fn a_pod_that_is_protected_while_reads_fail_is_not_evicted_when_its_guard_lapses() {
    protect_during(|proxy| {
        let refuse_reads = |request: &Request| match request.method.as_str() {
            "GET" => Fault::Refuse(500),
            _ => Fault::None,
        };
        proxy.inject(refuse_reads);
        proxy.expire("pods");
    });
}

#[test]
fn a_pod_that_is_protected_while_the_watch_stalls_is_not_evicted_when_its_guard_lapses() {
    protect_during(|proxy| proxy.hold("pods"));
}

fn protect_during(outage: impl FnOnce(&Proxy)) {
    const MIN_RUNTIME: Duration = Duration::from_secs(10);
    let guard = json!({"minRuntime": "10s", "protected": {"matchLabels": {"keep": "yes"}}});
    let setup = Setup::new(BINARY, config_with("decide", "PreemptionGuard", guard));
    let stack = setup.proxied().start_on(plane(&["node"]));
    let evictions = Evictions::record(&stack.api);
    let young = stack.api.create(noisy("young", 1, "node"));
    wait_for("the cache to have it", || {
        stack.nodesift.metrics().value("nodesift_cached_pods") == 1.0
    });
    stack.api.create(urgent());
    stack.api.wait_unscheduled("urgent");
    sleep(A_WHILE);

    outage(stack.proxy());
    stack
        .api
        .patch(&young, json!({"metadata": {"labels": {"keep": "yes"}}}));
    let is_untouched = || evictions.names().is_empty() && !is_marked(&stack, "young");
    holds_for(MIN_RUNTIME + A_WHILE, "the pod is untouched", is_untouched);
    stack.proxy().heal();
    holds_for(3 * A_WHILE, "the pod is untouched", is_untouched);

    stack
        .api
        .patch(&young, json!({"metadata": {"labels": {"keep": null}}}));
    evictions.assert_exactly(&["young"]);
}

/// Only nodesift evicts for anti-affinity, whereas kube-scheduler proposes victims for room.
#[test]
fn neither_way_of_evicting_trusts_a_watch_that_hangs() {
    let guard = json!({"hardBudgets": true, "protected": {"matchLabels": {"keep": "yes"}}});
    let by_room = pod("urgent").priority(HIGH).request("cpu", "4");
    for (urgent, log) in [
        (urgent(), "called an eviction off"),
        (by_room, "approved no victims"),
    ] {
        let plane = plane(&["node"]);
        let victim = plane
            .api
            .create(noisy("victim", 1, "node").request("cpu", "1"));
        let budget = plane.api.create(json!({
            "apiVersion": "policy/v1", "kind": "PodDisruptionBudget",
            "metadata": {"name": "budget", "namespace": "default"},
            "spec": {"minAvailable": 0, "selector": {"matchLabels": {"app": "noisy"}}},
        }));
        let api = plane.api.clone();
        let allow = |count: u32| api.patch_status(&budget, json!({"disruptionsAllowed": count}));
        allow(1);
        let setup = Setup::new(
            BINARY,
            config_with("decide", "PreemptionGuard", guard.clone()),
        );
        let stack = setup.proxied().start_on(plane);
        let evictions = Evictions::record(&api);
        let try_in_vain = |kind: &str| {
            let pod = api.create(urgent.clone());
            wait_for("the eviction to be turned down", || {
                let lines = stack.nodesift.process.log();
                lines
                    .lines()
                    .any(|it| it.contains(log) && it.contains(kind))
            });
            assert!(
                evictions.names().iter().all(|it| it == "urgent") && !is_marked(&stack, "victim")
            );
            api.delete(&pod);
        };

        stack.proxy().hold_watch("poddisruptionbudgets");
        allow(0);
        try_in_vain("the watch of poddisruptionbudgets is behind");
        allow(1);
        stack.proxy().heal();

        if log == "approved no victims" {
            stack.proxy().hold("pods");
            api.patch(&victim, json!({"metadata": {"labels": {"keep": "yes"}}}));
            try_in_vain("the watch of pods is behind");
            api.patch(&victim, json!({"metadata": {"labels": {"keep": null}}}));
            stack.proxy().heal();
        }
        api.create(urgent);
        wait_for("the eviction", || evictions.names().contains("victim"));
    }
}

#[test]
fn nobody_is_evicted_for_room_that_a_stalled_watch_has_not_told_of() {
    let plane = plane(&["low", "high"]);
    let blocker = plane.api.create(noisy("blocker", HIGH, "high"));
    let guard = json!({"minRuntime": "10s"});
    let setup = Setup::new(BINARY, config_with("decide", "PreemptionGuard", guard));
    let stack = setup.proxied().start_on(plane);
    let evictions = Evictions::record(&stack.api);
    stack.api.create(noisy("young", 1, "low"));
    wait_for("the cache to have it", || {
        stack.nodesift.metrics().value("nodesift_cached_pods") == 2.0
    });
    stack.api.create(urgent());
    stack.api.wait_unscheduled("urgent");
    sleep(A_WHILE);

    stack.proxy().hold("pods");
    stack.api.delete(&blocker);
    wait_for("the eviction to be called off", || {
        stack
            .nodesift
            .process
            .log()
            .contains("called an eviction off")
    });
    stack.proxy().heal();
    assert_eq!(stack.api.wait_bound("urgent"), "high");
    evictions.assert_exactly(&["blocker"]);
    assert!(!is_marked(&stack, "young"));
}

#[test]
fn a_victim_that_admission_protects_gives_way_to_another_and_its_neighbour_stays() {
    let plane = plane(&["cheap", "dear"]);
    forbid_deleting(&plane.api, "undeletable");
    plane.api.create_all([
        noisy("kept", 1, "cheap").label("undeletable", "yes"),
        noisy("neighbour", 1, "cheap"),
        noisy("other", 5, "dear"),
    ]);
    let stack = setup("decide").start_on(plane);
    let _kubelet = Kubelet::start(&stack.api, Duration::ZERO, Duration::ZERO);
    let evictions = Evictions::record(&stack.api);
    stack.api.create(urgent());
    assert_eq!(stack.api.wait_bound("urgent"), "dear");
    evictions.assert_exactly(&["other"]);
    assert!(!is_marked(&stack, "kept") && !is_marked(&stack, "neighbour"));
}

#[test]
fn a_delete_that_fails_after_its_dry_run_frees_the_node_and_clears_the_condition() {
    let plane = plane(&["node"]);
    plane.api.create(noisy("kept", 1, "node"));
    let stack = setup("decide").proxied().start_on(plane);
    stack.proxy().inject(|request| {
        if is_deletion(request) {
            Fault::Refuse(403)
        } else {
            Fault::None
        }
    });
    stack.api.create(urgent());
    wait_for("a refused delete", || {
        stack.proxy().requests().iter().any(is_deletion)
    });
    wait_for("the condition to be cleared", || !is_marked(&stack, "kept"));
    stack.api.create(pod("small").request("cpu", "2"));
    assert_eq!(stack.api.wait_bound("small"), "node");
}

#[test]
fn a_delete_whose_reply_is_lost_keeps_its_condition_and_costs_nobody_else() {
    let plane = plane(&["cheap", "dear"]);
    plane
        .api
        .create_all([noisy("first", 1, "cheap"), noisy("second", 5, "dear")]);
    let stack = setup("decide").proxied().start_on(plane);
    let evictions = Evictions::record(&stack.api);
    stack.proxy().inject(|request| {
        if is_deletion(request) {
            Fault::LoseReply
        } else {
            Fault::None
        }
    });
    stack.api.create(urgent());
    evictions.assert_exactly(&["first"]);
    assert!(is_marked(&stack, "first"));
}
