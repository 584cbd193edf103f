//! `failurePolicy: Ignore`: the policies hold while nodesift is up, and only they lapse while it is not.

use std::collections::BTreeMap;

use lab::{
    Api, ControlPlane, HOSTNAME, Setup, Stack, ZONE, holds_for, node, node_of, pod, wait_for,
};
use serde_json::{Value, json};

use crate::support::{A_WHILE, BINARY, config_with, pod_limit};

const NODES: usize = 12;

fn ignorable(mut config: Value) -> Setup {
    config["failurePolicy"] = "Ignore".into();
    Setup::new(BINARY, config)
}

/// A node's name starts with that of its zone.
fn plane() -> ControlPlane {
    let plane = ControlPlane::start();
    let in_zone = |index: usize| {
        let zone = ["a", "b", "c"][index % 3];
        node(&format!("{zone}-{index}")).label(ZONE, zone)
    };
    plane.api.create_all((0..NODES).map(in_zone));
    plane
}

/// The app's pods in each domain, which is this many letters of a node's name.
fn counts(api: &Api, app: &str, letters: usize) -> Vec<usize> {
    let mut counts = BTreeMap::<String, usize>::new();
    for pod in api
        .pods()
        .iter()
        .filter(|pod| pod["metadata"]["labels"]["app"] == app)
    {
        if let Some(node) = node_of(pod) {
            *counts
                .entry(node.chars().take(letters).collect())
                .or_default() += 1;
        }
    }
    counts.into_values().collect()
}

fn limited(prefix: &str, count: usize) -> impl Iterator<Item = lab::Pod> {
    (0..count).map(move |index| pod(&format!("{prefix}-{index}")).label("app", "limited"))
}

#[track_caller]
fn assert_filled_to(stack: &Stack, limit: usize) {
    let is_full = || {
        let counts = counts(&stack.api, "limited", 9);
        assert!(
            counts.iter().all(|pods| *pods <= limit),
            "overfilled: {counts:?}"
        );
        counts == [limit; NODES]
    };
    wait_for("all the room to be taken", is_full);
    holds_for(A_WHILE, "exactly the room is taken", is_full);
}

fn a_burst_breaks_no_policy(mode: &str) {
    let plane = plane();
    plane.api.create_all(limited("pod", 200));
    // At its default rate limit, kube-scheduler's binds lag far behind its decisions.
    let slow = |config: &mut Value| {
        lab::merge(
            config,
            json!({"clientConnection": {"qps": 50, "burst": 10}}),
        )
    };
    let stack = ignorable(pod_limit(mode, HOSTNAME, 15))
        .edit_scheduler(slow)
        .start_on(plane);
    assert_filled_to(&stack, 15);
    wait_for("the reservations to end", || {
        stack.nodesift.reservations() == 0
    });
    assert_eq!(stack.nodesift.requests("bind"), 0);

    stack.api.create(node("new"));
    wait_for("held pods to take the new room", || {
        counts(&stack.api, "limited", 9) == [15; NODES + 1]
    });
}

#[test]
fn a_burst_breaks_no_policy_in_advise_mode() {
    a_burst_breaks_no_policy("advise");
}

#[test]
fn a_burst_breaks_no_policy_in_decide_mode() {
    a_burst_breaks_no_policy("decide");
}

/// Pods with spread and anti-affinity are all bound, and keep both.
#[track_caller]
fn assert_goes_on(api: &Api, app: &str, pods: usize) {
    let replica = |index| {
        pod(&format!("{app}-{index}"))
            .label("app", app)
            .spread(ZONE, app)
            .anti_affinity(HOSTNAME, app)
    };
    api.create_all((0..pods).map(replica));
    api.wait_unbound(0);
    assert_eq!(
        (counts(api, app, 1), counts(api, app, 9)),
        (vec![pods / 3; 3], vec![1; pods]),
        "{app}"
    );
}

fn only_the_policies_lapse(mode: &str) {
    let mut stack = ignorable(pod_limit(mode, HOSTNAME, 1)).start_on(plane());
    assert_goes_on(&stack.api, "before", 12);

    stack.nodesift.process.kill();
    assert_goes_on(&stack.api, "killed", 12);
    let lapsed = stack.api.create_all(limited("lapsed", NODES + 1));
    stack.api.wait_unbound(0);
    lapsed.iter().for_each(|pod| stack.api.delete(pod));

    stack.nodesift.process.restart();
    assert_goes_on(&stack.api, "starting", 12);
    stack.nodesift.wait_ready();

    stack.nodesift.process.signal("STOP");
    assert_goes_on(&stack.api, "hung", 3);
    stack.nodesift.process.signal("CONT");
    wait_for("late requests to hold no room", || {
        stack.nodesift.reservations() == 0
    });

    stack.api.create_all(limited("back", 2 * NODES));
    assert_filled_to(&stack, 1);
}

#[test]
fn only_the_policies_lapse_in_advise_mode() {
    only_the_policies_lapse("advise");
}

#[test]
fn only_the_policies_lapse_in_decide_mode() {
    only_the_policies_lapse("decide");
}

#[test]
fn kube_scheduler_keeps_the_profiles_arguments_while_alone() {
    let term = json!({"matchExpressions": [{"key": ZONE, "operator": "In", "values": ["b"]}]});
    let added = json!({"addedAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}}});
    let mut stack = ignorable(config_with("decide", "NodeAffinity", added)).start_on(plane());
    stack.nodesift.process.kill();
    stack.api.create_all(limited("pod", 10));
    stack.api.wait_unbound(0);
    assert!(
        stack
            .api
            .pods()
            .iter()
            .filter_map(node_of)
            .all(|node| node.starts_with('b'))
    );
}
