//! Batches with `failurePolicy: Ignore`, where kube-scheduler binds too, and may go on alone.

use lab::{HOSTNAME, Setup, ZONE, holds_for, node_of, pod, wait_for};
use serde_json::{Value, json};

use crate::batches::{batched, plane_with, replicas, wait_settled};
use crate::support::{A_WHILE, BINARY, pods_per_node};

fn setup(plugins: Value) -> Setup {
    let profile = lab::profile_with(&plugins);
    let config =
        json!({"mode": "decide", "failurePolicy": "Ignore", "batch": true, "profiles": [profile]});
    Setup::new(BINARY, config)
}

/// kube-scheduler's Bindings and status updates then lag far behind its decisions.
fn limited_to(qps: u32) -> impl FnOnce(&mut Value) {
    move |config| {
        lab::merge(
            config,
            json!({"clientConnection": {"qps": qps, "burst": 20}}),
        )
    }
}

#[test]
fn a_burst_keeps_its_spread_though_kube_scheduler_narrows_each_offer() {
    let pods = replicas("web", 240).map(|it| it.spread(ZONE, "web").anti_affinity(HOSTNAME, "web"));
    let stack = setup(json!({})).start_on(plane_with(300, pods));
    wait_settled(&stack, 240);
    let nodes = pods_per_node(&stack.api);
    let zone = |node: &&String| node["node-".len()..].parse::<usize>().unwrap() % 3;
    let counts = [0, 1, 2].map(|it| nodes.keys().filter(|node| zone(node) == it).count());
    assert_eq!(counts, [80; 3]);
    assert!(batched(&stack) > 0);
    assert_eq!(stack.nodesift.requests("bind"), 0);
}

#[test]
fn the_first_batch_after_an_outage_waits_for_the_pods_that_kube_scheduler_has_assumed() {
    let mut stack = setup(json!({}))
        .edit_scheduler(limited_to(8))
        .start_on(plane_with(40, []));
    stack.nodesift.process.kill();
    stack.api.create_all(replicas("during", 100));
    stack.nodesift.process.restart();
    stack.nodesift.wait_ready();
    let is_unbound = |pod: &&Value| node_of(pod).is_none();
    assert!(stack.api.pods().iter().filter(is_unbound).count() > 10);
    stack.scheduler.process.signal("STOP");
    stack.api.create_all(replicas("after", 70));
    stack.scheduler.process.signal("CONT");
    let is_full = || {
        let counts = Vec::from_iter(pods_per_node(&stack.api).into_values());
        assert!(counts.iter().all(|it| *it <= 4), "{counts:?}");
        counts == [4; 40]
    };
    wait_for("all the room to be taken", is_full);
    holds_for(A_WHILE, "exactly the room is taken", is_full);
}

#[test]
fn nodesift_binds_a_group_itself_in_one_domain() {
    let member = |it: lab::Pod| {
        it.member_of("train", 24)
            .annotation("nodesift/required-topology", ZONE)
    };
    let stack = setup(json!({"Coscheduling": {}})).start_on(plane_with(18, []));
    stack.api.create_all(replicas("train", 24).map(member));
    wait_settled(&stack, 24);
    assert_eq!(
        Vec::from_iter(pods_per_node(&stack.api).into_values()),
        [4; 6]
    );
    assert!(batched(&stack) >= 12);
}

#[test]
fn a_new_pod_is_bound_while_kube_scheduler_is_still_on_a_backlog() {
    const HELD: u64 = 400;
    let selector = json!({"matchLabels": {"app": "held"}});
    let rule = json!({"selector": selector, "topologyKey": HOSTNAME, "max": 1});
    // The limit is reached from the start, or the end would wait for kube-scheduler to come round.
    let running = (0..3).map(|it| {
        pod(&format!("running-{it}"))
            .label("app", "held")
            .on(&format!("node-{it}"))
    });
    let plane = plane_with(3, running.chain(replicas("held", HELD as usize)));
    let stack = setup(json!({"PodLimit": {"rules": [rule]}}))
        .edit_scheduler(limited_to(8))
        .start_on(plane);
    stack.api.create(pod("unrelated"));
    stack.api.wait_bound("unrelated");
    assert!(stack.nodesift.requests("filter") < HELD / 2);
    wait_settled(&stack, 1);
}
