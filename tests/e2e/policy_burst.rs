//! A burst breaks no policy's limit, and fills all the room that it allows.

use std::collections::BTreeMap;
use std::time::Duration;

use lab::{
    ControlPlane, HOSTNAME, Kubelet, Pod, Setup, Stack, ZONE, holds_for, node, pod, wait_for,
};
use serde_json::{Value, json};

use crate::support::{A_WHILE, BINARY, config_with, pods_per_node};

const PODS: usize = 200;
const NODES_PER_ZONE: [(&str, usize); 3] = [("a", 2), ("b", 6), ("c", 10)];

/// Pods on each node that has any. A node's name starts with that of its zone.
type Counts = BTreeMap<String, usize>;

fn burst(
    config: Value,
    shape: impl Fn(Pod) -> Pod,
    room: usize,
    is_allowed: impl Fn(&Counts) -> bool,
) -> Stack {
    let plane = ControlPlane::start();
    for (zone, count) in NODES_PER_ZONE {
        plane
            .api
            .create_all((0..count).map(|i| node(&format!("{zone}-{i}")).label(ZONE, zone)));
    }
    plane
        .api
        .create_all((0..PODS).map(|i| shape(pod(&format!("pod-{i}")))));
    let stack = Setup::new(BINARY, config).start_on(plane);
    let is_full = || {
        let counts = pods_per_node(&stack.api);
        assert!(is_allowed(&counts), "overfilled: {counts:?}");
        counts.values().sum::<usize>() == room
    };
    wait_for("all the room to be taken", is_full);
    holds_for(A_WHILE, "exactly the room is taken", is_full);
    stack
}

fn at_most(most: usize) -> impl Fn(&Counts) -> bool {
    move |counts| counts.values().all(|&pods| pods <= most)
}

fn pod_limit(mode: &str) {
    let web = json!({"matchLabels": {"app": "web"}});
    let rules = json!({"rules": [
        {"selector": web, "topologyKey": HOSTNAME, "max": 12},
        {"selector": web, "topologyKey": ZONE, "max": 70},
    ]});
    let is_allowed = |counts: &Counts| {
        let in_zone = |zone| {
            counts
                .iter()
                .filter(|(node, _)| node.starts_with(zone))
                .map(|(_, pods)| pods)
                .sum::<usize>()
        };
        at_most(12)(counts) && NODES_PER_ZONE.iter().all(|(zone, _)| in_zone(*zone) <= 70)
    };
    burst(
        config_with(mode, "PodLimit", rules),
        |pod| pod.label("app", "web"),
        24 + 70 + 70,
        is_allowed,
    );
}

fn startup_throttle(mode: &str) {
    let config = config_with(mode, "StartupThrottle", json!({"maxStarting": 10}));
    let stack = burst(config, |pod| pod, 180, at_most(10));
    let _kubelet = Kubelet::start(&stack.api, Duration::ZERO, Duration::ZERO);
    stack.api.wait_unbound(0);
}

fn limit_overcommit(mode: &str) {
    let config = config_with(mode, "LimitOvercommit", json!({"maxPercent": {"cpu": 200}}));
    burst(
        config,
        |pod| pod.request("cpu", "10m").limit("cpu", "800m"),
        180,
        at_most(10),
    );
}

#[test]
fn pod_limit_holds_in_advise_mode() {
    pod_limit("advise");
}

#[test]
fn pod_limit_holds_in_decide_mode() {
    pod_limit("decide");
}

#[test]
fn startup_throttle_holds_in_advise_mode() {
    startup_throttle("advise");
}

#[test]
fn startup_throttle_holds_in_decide_mode() {
    startup_throttle("decide");
}

#[test]
fn limit_overcommit_holds_in_advise_mode() {
    limit_overcommit("advise");
}

#[test]
fn limit_overcommit_holds_in_decide_mode() {
    limit_overcommit("decide");
}
