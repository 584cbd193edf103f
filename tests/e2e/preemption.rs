//! Evictions by kube-scheduler that nodesift mends, evictions of its own, and the guard on both.

use std::time::Duration;

use lab::{
    Api, ControlPlane, HOSTNAME, Kubelet, Pod, Setup, condition, holds_for, name_of, node, node_of,
    object_path, pod, wait_for,
};
use serde_json::{Value, json};

use crate::support::{A_WHILE, BINARY, Evictions, VICTIM_SHUTDOWN, config_with, setup, without};

const LOW: i32 = 1;
const MIDDLE: i32 = 5;
const HIGH: i32 = 100;

fn plane() -> ControlPlane {
    let plane = ControlPlane::start();
    plane.priority_classes(&[LOW, MIDDLE, HIGH]);
    plane
}

fn guarded(mode: &str, args: Value) -> Setup {
    Setup::new(BINARY, config_with(mode, "PreemptionGuard", args))
}

fn prompt_kubelet(api: &Api) -> Kubelet {
    Kubelet::start(api, Duration::ZERO, Duration::ZERO)
}

#[test]
fn exactly_the_pod_that_anti_affinity_objects_to_is_evicted() {
    let plane = plane();
    plane.api.create_all([node("yielding"), node("firm")]);
    plane.api.create_all([
        pod("blocker")
            .label("app", "noisy")
            .priority(MIDDLE)
            .on("yielding"),
        pod("bystander").priority(LOW).on("yielding"),
        pod("equal").label("app", "noisy").priority(HIGH).on("firm"),
    ]);
    let stack = setup("decide").start_on(plane);
    let (_kubelet, evictions) = (prompt_kubelet(&stack.api), Evictions::record(&stack.api));

    stack.api.create(
        pod("urgent")
            .priority(HIGH)
            .anti_affinity(HOSTNAME, "noisy"),
    );
    assert_eq!(stack.api.wait_bound("urgent"), "yielding");
    evictions.assert_exactly(&["blocker"]);

    let victim = evictions.pod("blocker");
    assert_eq!(
        condition(&victim, "DisruptionTarget").unwrap()["reason"],
        "PreemptionByScheduler"
    );
    let events = "/api/v1/namespaces/default/events?fieldSelector=reason%3DPreempted";
    let event = wait_for("a Preempted event", || stack.api.list(events).pop());
    assert_eq!(event["involvedObject"]["name"], "blocker");
    assert_eq!(
        stack
            .nodesift
            .metrics()
            .count("nodesift_evictions_total", &[]),
        1
    );
}

#[test]
fn a_guarded_pod_is_spared_when_kube_scheduler_preempts() {
    take_the_unguarded_neighbour(|setup| setup, 0);
}

#[test]
fn a_guarded_pod_is_spared_when_nodesift_preempts() {
    take_the_unguarded_neighbour(|setup| setup.edit_scheduler(without("NodeResourcesFit")), 1);
}

fn take_the_unguarded_neighbour(adjust: impl FnOnce(Setup) -> Setup, own_evictions: u64) {
    let plane = plane();
    plane.api.create(node("node"));
    let half = |name, priority| pod(name).request("cpu", "2").priority(priority);
    plane.api.create_all([
        half("guarded", LOW).label("keep", "yes").on("node"),
        half("neighbour", MIDDLE).on("node"),
    ]);
    let setup = guarded(
        "advise",
        json!({"protected": {"matchLabels": {"keep": "yes"}}}),
    );
    let stack = adjust(setup).start_on(plane);
    let _kubelet = Kubelet::start(&stack.api, Duration::ZERO, VICTIM_SHUTDOWN);
    let evictions = Evictions::record(&stack.api);

    stack.api.create(half("urgent", HIGH));
    assert_eq!(stack.api.wait_bound("urgent"), "node");
    // Now only the guarded pod could make way.
    stack.api.create(half("next", HIGH));
    stack.api.wait_unscheduled("next");
    evictions.assert_exactly(&["neighbour"]);
    assert_eq!(
        stack
            .nodesift
            .metrics()
            .count("nodesift_evictions_total", &[]),
        own_evictions
    );
}

#[test]
fn a_nomination_that_the_guard_has_made_useless_holds_no_room() {
    let plane = plane();
    plane.api.create(node("node"));
    let sized = |name, cpus, priority| pod(name).request("cpu", cpus).priority(priority);
    (plane.api).create(sized("guarded", "3", LOW).label("keep", "yes").on("node"));
    let protected = json!({"protected": {"matchLabels": {"keep": "yes"}}});
    let stack = guarded("advise", protected).start_on(plane);
    let evictions = Evictions::record(&stack.api);
    let urgent = stack.api.create(sized("urgent", "3", HIGH));
    stack.api.wait_unscheduled("urgent");

    // As an earlier preemption leaves it. nodesift is stopped, so that the small pod meets it.
    stack.nodesift.process.signal("STOP");
    (stack.api).patch_status(&urgent, json!({"nominatedNodeName": "node"}));
    stack.api.create(sized("small", "1", LOW));
    stack.api.wait_unscheduled("small");
    stack.nodesift.process.signal("CONT");

    wait_for("the nomination to go", || {
        stack.api.get(&object_path(&urgent))["status"]["nominatedNodeName"].is_null()
    });
    assert_eq!(stack.api.wait_bound("small"), "node");
    evictions.assert_exactly(&[]);
}

#[test]
fn a_pod_gets_its_node_when_the_guard_lapses() {
    const MIN_RUNTIME: i64 = 8;
    let plane = plane();
    plane.api.create(node("node"));
    let young = plane
        .api
        .create(pod("young").request("cpu", "4").priority(LOW).on("node"));
    let stack = guarded("advise", json!({"minRuntime": format!("{MIN_RUNTIME}s")})).start_on(plane);
    let (_kubelet, evictions) = (prompt_kubelet(&stack.api), Evictions::record(&stack.api));
    wait_for("the pod to start", || {
        stack.api.get(&object_path(&young))["status"]["phase"] == "Running"
    });

    stack
        .api
        .create(pod("urgent").request("cpu", "4").priority(HIGH));
    assert_eq!(stack.api.wait_bound("urgent"), "node");
    evictions.assert_exactly(&["young"]);
    let victim = evictions.pod("young");
    let second = |time: &Value| {
        time.as_str()
            .unwrap()
            .parse::<jiff::Timestamp>()
            .unwrap()
            .as_second()
    };
    let evicted = second(&condition(&victim, "DisruptionTarget").unwrap()["lastTransitionTime"]);
    assert!(
        evicted - second(&victim["status"]["startTime"]) >= MIN_RUNTIME,
        "{victim}"
    );
}

/// In one pool of nodes a rule of kube-scheduler's blocks the preemptors, in the other nodesift's.
const POOLS: [&str; 2] = ["by-cpu", "by-affinity"];
const NODES_PER_POOL: usize = 25;
const PREEMPTORS_PER_POOL: usize = 20;
const SLOW_SHUTDOWN: Duration = Duration::from_secs(30);

/// Each node has one pod that must go before a preemptor fits, and then room for one preemptor.
fn occupied_pools() -> ControlPlane {
    let plane = plane();
    for (pool, cpus) in POOLS.into_iter().zip(["4", "0"]) {
        let names = || (0..NODES_PER_POOL).map(|i| format!("{pool}-{i}"));
        plane
            .api
            .create_all(names().map(|name| node(&name).label("pool", pool)));
        let occupant = |name: String| {
            pod(&name)
                .label("app", pool)
                .request("cpu", cpus)
                .priority(LOW)
                .on(&name)
        };
        plane.api.create_all(names().map(occupant));
    }
    plane
}

fn preemptors() -> impl Iterator<Item = Pod> {
    (0..PREEMPTORS_PER_POOL).flat_map(|i| {
        POOLS.map(|pool| {
            pod(&format!("urgent-{pool}-{i}"))
                .with(json!({"spec": {"nodeSelector": {"pool": pool}}}))
                .request("cpu", "3")
                .anti_affinity(HOSTNAME, "by-affinity")
                .priority(HIGH)
        })
    })
}

/// Waits until `count` preemptors are bound in each pool, at the price of as many evictions.
fn assert_one_victim_each(api: &Api, evictions: &Evictions, count: usize) {
    let settled = || {
        let (victims, pods) = (evictions.names(), api.pods());
        let per_pool = POOLS.map(|pool| {
            let evicted = victims.iter().filter(|name| name.starts_with(pool)).count();
            assert!(
                evicted <= count,
                "{evicted} pods were evicted {pool}: {victims:?}"
            );
            let urgent = pods
                .iter()
                .filter(|pod| name_of(pod).starts_with(&format!("urgent-{pool}")));
            (evicted, urgent.filter_map(node_of).count())
        });
        per_pool == [(count, count); 2]
    };
    wait_for("the preemptors to be bound", settled);
    holds_for(A_WHILE, "one victim for each bound preemptor", settled);
}

#[test]
fn many_preemptors_of_slow_victims_evict_one_pod_each() {
    let stack = setup("decide").start_on(occupied_pools());
    let _kubelet = Kubelet::start(&stack.api, Duration::ZERO, SLOW_SHUTDOWN);
    let evictions = Evictions::record(&stack.api);
    stack.api.create_all(preemptors());
    assert_one_victim_each(&stack.api, &evictions, PREEMPTORS_PER_POOL);
}

#[test]
fn a_hard_budget_of_one_holds_against_many_preemptors() {
    let plane = occupied_pools();
    let _kubelet = Kubelet::start(&plane.api, Duration::ZERO, SLOW_SHUTDOWN);
    let _controllers = plane.controller_manager(&["disruption"]);
    for pool in POOLS {
        let budget = plane.api.create(json!({
            "apiVersion": "policy/v1", "kind": "PodDisruptionBudget",
            "metadata": {"name": pool, "namespace": "default"},
            "spec": {"minAvailable": NODES_PER_POOL - 1, "selector": {"matchLabels": {"app": pool}}},
        }));
        wait_for("a budget of one", || {
            plane.api.get(&object_path(&budget))["status"]["disruptionsAllowed"] == 1
        });
    }
    let stack = guarded("decide", json!({"hardBudgets": true})).start_on(plane);
    let evictions = Evictions::record(&stack.api);
    stack.api.create_all(preemptors());
    assert_one_victim_each(&stack.api, &evictions, 1);
}
