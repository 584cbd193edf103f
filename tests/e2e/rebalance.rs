//! `serve` moves running pods, under the real scheduler and controllers.

use std::collections::BTreeSet;
use std::time::Duration;

use lab::{
    Api, Availability, ControlPlane, Fault, Kubelet, Nodesift, Process, Services, Setup, Stack,
    holds_for, is_ready, name_of, node, node_of, pod, wait_for,
};
use serde_json::{Value, json};

use crate::support::{A_WHILE, BINARY, Evictions, json_of, pods_per_node, workload};

const RELEASED_FROM: &str = "nodesift/released-from";

fn moves(nodesift: &Nodesift, outcome: &str) -> u64 {
    (nodesift.metrics()).count("nodesift_moves_total", &[("outcome", outcome)])
}

fn stops(nodesift: &Nodesift, reason: &str) -> u64 {
    (nodesift.metrics()).count("nodesift_rebalance_stops_total", &[("reason", reason)])
}

fn events(api: &Api, reason: &str) -> Vec<String> {
    let events = api.list(&format!("/api/v1/events?fieldSelector=reason={reason}"));
    Vec::from_iter(
        events
            .iter()
            .map(|it| it["message"].as_str().unwrap().to_owned()),
    )
}

#[test]
fn a_spread_cluster_is_packed_by_moving_under_half_of_its_pods_once() {
    let _core = lab::Core::take();
    let set_ups = [
        json!({"mode": "advise"}),
        json!({"mode": "decide", "failurePolicy": "Ignore", "batch": true}),
    ];
    let (mut spare_nodes, mut moved, mut pods) = (0, 0, 0);
    for (seed, mut config) in (1..).zip(set_ups) {
        let plane = ControlPlane::start();
        let (api, services) = (
            plane.api.clone(),
            Services::start(&plane, seed, &[8], Duration::ZERO),
        );
        let _budgets = services.allow_one_disruption(&plane);
        let first = BTreeSet::from_iter(api.pods().iter().map(|it| name_of(it).to_owned()));
        let (availability, evictions) = (Availability::record(&api), Evictions::record(&api));
        config["rebalance"] = json!({"settleTime": "3s"});
        let stack = Setup::new(BINARY, config.clone()).start_on(plane);
        wait_for("the first move", || moves(&stack.nodesift, "done") > 0);
        stack.nodesift.wait_at_rest(Duration::from_secs(10));

        let (used, evicted) = (services.nodes_in_use(), evictions.names());
        println!(
            "{config}: {used} nodes where {} would do, {} of {} pods moved",
            services.fewest_nodes,
            evicted.len(),
            first.len()
        );
        assert_eq!(
            Vec::from_iter(evicted.difference(&first)),
            [""; 0],
            "moved twice"
        );
        for deployment in &services.deployments {
            let replicas = deployment["spec"]["replicas"].as_u64().unwrap() as usize;
            let lowest = availability.lowest(name_of(deployment));
            assert!(
                lowest.is_none_or(|it| it == replicas - 1),
                "{lowest:?} of {replicas}"
            );
        }
        assert_eq!(services.crowded(), [""; 0]);
        assert_eq!(events(&api, "Moving").len(), evicted.len());
        assert_eq!(events(&api, "RebalanceStopped"), [""; 0]);
        assert!(
            api.list("/api/v1/nodes")
                .iter()
                .all(|it| it["spec"]["unschedulable"].is_null())
        );
        spare_nodes += used - services.fewest_nodes;
        (moved, pods) = (moved + evicted.len(), pods + first.len());
    }
    assert!(spare_nodes <= 2 && 2 * moved <= pods);
}

/// Node `kept` has a pod that nothing would replace. Node `spare` has the only pod of Deployment `web`.
struct SingleReplica {
    stack: Stack,
    deployment: Value,
    old: Value,
    availability: Availability,
    _controllers: Process,
}

impl SingleReplica {
    /// No kubelet runs afterwards, so a replacement gets Ready only once the test starts one.
    fn start(rebalance: Value) -> Self {
        let plane = ControlPlane::start();
        let api = plane.api.clone();
        let controllers =
            plane.controller_manager(&["deployment", "replicaset", "garbagecollector"]);
        api.create(node("spare"));
        let deployment = api.create(workload("Deployment", 1, pod("web").request("cpu", "1")));
        let old = {
            let _running = (kubelet(&api), lab::Scheduler::start(&plane, json!({})));
            api.create(node("kept").taint("later", "", "NoSchedule"));
            api.create(pod("bare").request("cpu", "1").on("kept"));
            wait_for("both pods to be Ready", || {
                api.pods().iter().filter(|it| is_ready(it)).count() == 2
            });
            web(&api).remove(0)
        };
        api.patch(&node("kept").into(), json!({"spec": {"taints": null}}));
        let config = lab::claims::with(
            json!({"rebalance": {"settleTime": "1s"}}),
            json!({"rebalance": rebalance}),
        );
        Self {
            availability: Availability::record(&api),
            stack: Setup::new(BINARY, config).proxied().start_on(plane),
            deployment,
            old,
            _controllers: controllers,
        }
    }

    /// Returns once the old pod has been released, and its replacement has a node.
    fn wait_surged(&self) {
        let is_bound = |pod: &Value| node_of(pod) == Some("kept");
        wait_for("the replacement to be bound", || {
            web(&self.stack.api).iter().any(is_bound)
        });
        let old = self.stack.api.pod(name_of(&self.old)).unwrap();
        assert!(is_ready(&old) && old["metadata"]["labels"][RELEASED_FROM].is_string());
    }

    fn reload(&self, config: &Value) {
        std::fs::write(self.stack.nodesift.config_path(), config.to_string()).unwrap();
        let labels = [("file", "config"), ("outcome", "ok")];
        wait_for("the reload", || {
            self.stack
                .nodesift
                .metrics()
                .count("nodesift_reloads_total", &labels)
                == 1
        });
    }

    /// Returns the one pod that is left, which its ReplicaSet controls.
    fn wait_single(&self) -> Value {
        let pod = wait_for("one pod to be left", || match &web(&self.stack.api)[..] {
            [only] if only["metadata"]["ownerReferences"][0]["controller"] == true => {
                Some(only.clone())
            }
            _ => None,
        });
        assert!(is_ready(&pod) && pod["metadata"]["labels"][RELEASED_FROM].is_null());
        assert_eq!(self.availability.outages(), [""; 0]);
        pod
    }
}

fn kubelet(api: &Api) -> Kubelet {
    Kubelet::start(api, Duration::ZERO, Duration::ZERO)
}

/// Ends pods, and starts none in the time of a test.
fn slow_kubelet(api: &Api) -> Kubelet {
    Kubelet::start(api, Duration::from_hours(1), Duration::ZERO)
}

fn web(api: &Api) -> Vec<Value> {
    api.list("/api/v1/pods?labelSelector=app=web")
}

#[test]
fn an_only_pod_goes_once_its_replacement_is_ready_even_if_a_reload_turns_moving_off() {
    let case = SingleReplica::start(json!({}));
    let (api, nodesift) = (&case.stack.api, &case.stack.nodesift);
    case.wait_surged();
    case.reload(&json!({}));
    holds_for(A_WHILE, "the old pod to serve", || {
        api.pod(name_of(&case.old)).is_some_and(|it| is_ready(&it))
    });
    let _kubelet = kubelet(api);
    assert_eq!(node_of(&case.wait_single()), Some("kept"));
    wait_for("the move to be counted", || moves(nodesift, "done") == 1);
    assert_eq!(
        nodesift.metrics().value("nodesift_emptied_nodes_total"),
        1.0
    );
    let [event] = &events(api, "Moving")[..] else {
        panic!("not one event")
    };
    assert!(event.contains("spare") && event.contains("kept"), "{event}");
}

#[test]
fn a_replacement_that_does_not_get_ready_is_given_up() {
    let case = SingleReplica::start(json!({"readyTimeout": "5s"}));
    let (api, nodesift) = (&case.stack.api, &case.stack.nodesift);
    let _kubelet = slow_kubelet(api);
    wait_for("it to stop", || stops(nodesift, "not_ready") == 1);
    assert_eq!(name_of(&case.wait_single()), name_of(&case.old));
    let stopped = wait_for("the event", || events(api, "RebalanceStopped").pop());
    assert!(stopped.contains("within readyTimeout"), "{stopped}");
    assert_eq!((moves(nodesift, "failed"), nodesift.reservations()), (1, 0));
}

#[test]
fn a_crash_during_a_surge_leaves_nothing_behind() {
    for is_replacement_ready in [false, true] {
        let mut case = SingleReplica::start(json!({}));
        case.wait_surged();
        let api = case.stack.api.clone();
        let is_eviction = |it: &lab::Request| it.path.contains("/eviction");
        case.stack.proxy().inject(move |it| {
            if is_eviction(it) {
                Fault::Swallow
            } else {
                Fault::None
            }
        });
        let _kubelet = if is_replacement_ready {
            let kubelet = kubelet(&api);
            wait_for("the eviction", || {
                case.stack.proxy().requests().iter().any(is_eviction)
            });
            kubelet
        } else {
            slow_kubelet(&api)
        };
        // It mends this even if it comes back with moving turned off.
        case.stack.nodesift.process.kill();
        std::fs::write(case.stack.nodesift.config_path(), "{}").unwrap();
        case.stack.nodesift.restart();
        let left = case.wait_single();
        assert!(is_replacement_ready || name_of(&left) == name_of(&case.old));
    }
}

#[test]
fn deleting_the_deployment_deletes_a_released_pod_while_nodesift_is_down() {
    let mut case = SingleReplica::start(json!({}));
    case.wait_surged();
    case.stack.nodesift.process.kill();
    let _kubelet = slow_kubelet(&case.stack.api);
    case.stack.api.delete(&case.deployment);
    wait_for("both pods to go", || web(&case.stack.api).is_empty());
}

#[test]
fn a_dry_run_counts_the_plan_that_consolidate_shows_and_writes_nothing() {
    let case = SingleReplica::start(json!({"dryRun": true}));
    let Stack {
        api,
        nodesift,
        plane,
        ..
    } = &case.stack;
    wait_for("the plan", || moves(nodesift, "dry_run") == 1);
    holds_for(A_WHILE, "it to be counted once", || {
        moves(nodesift, "dry_run") == 1
    });
    let log = nodesift.process.log();
    assert!(
        log.contains("would move a pod") && log.contains(name_of(&case.old)),
        "{log}"
    );
    assert!(
        case.stack
            .proxy()
            .requests()
            .iter()
            .all(|it| it.method == "GET")
    );
    assert_eq!(pods_per_node(api).len(), 2);

    let plan = json_of(
        plane,
        &format!("consolidate --config {}", nodesift.config_path().display()),
    );
    assert_eq!(
        (&plan["remove"], &plan["moves"][0]["to"]),
        (&json!(["spare"]), &json!("kept")),
        "{plan}"
    );
}

#[test]
fn a_released_pod_serves_on_while_rollouts_have_no_ready_pod() {
    let case = SingleReplica::start(json!({}));
    let (api, slow) = (&case.stack.api, slow_kubelet(&case.stack.api));
    case.wait_surged();
    for release in ["2", "3"] {
        let template = json!({"metadata": {"annotations": {"release": release}}});
        api.patch(&case.deployment, json!({"spec": {"template": template}}));
        let is_new = |it: &Value| it["metadata"]["annotations"]["release"] == release;
        wait_for("its pod", || web(api).iter().any(is_new));
    }
    wait_for("the move to be called off", || {
        moves(&case.stack.nodesift, "called_off") == 1
    });
    holds_for(2 * A_WHILE, "the old pod to serve", || {
        api.pod(name_of(&case.old)).is_some_and(|it| is_ready(&it))
    });
    drop(slow);
    let _kubelet = kubelet(api);
    assert_eq!(
        case.wait_single()["metadata"]["annotations"]["release"],
        "3"
    );
}

#[test]
fn a_pod_stays_if_a_quota_has_come_since_its_move_was_planned() {
    let case = SingleReplica::start(json!({"dryRun": true}));
    let (api, proxy) = (&case.stack.api, case.stack.proxy());
    let is_reread = |it: &lab::Request| it.path.contains("/namespaces/default/resourcequotas");
    proxy.inject(move |it| {
        if is_reread(it) {
            Fault::Refuse(500)
        } else {
            Fault::None
        }
    });
    case.reload(&json!({"rebalance": {"settleTime": "1s"}}));
    wait_for("the move's turn", || proxy.requests().iter().any(is_reread));
    let metadata = json!({"name": "full", "namespace": "default"});
    let quota = api.create(json!({"apiVersion": "v1", "kind": "ResourceQuota", "metadata": metadata, "spec": {"hard": {"pods": "2"}}}));
    api.patch_status(
        &quota,
        json!({"hard": {"pods": "2"}, "used": {"pods": "2"}}),
    );
    proxy.heal();
    holds_for(3 * A_WHILE, "nothing to be written", || {
        proxy.requests().iter().all(|it| it.method == "GET")
    });
}

const GPU: &str = "nvidia.com/gpu";

fn with_gpus(name: &str, gpus: &str) -> lab::Pod {
    pod(name).request(GPU, gpus).limit(GPU, gpus)
}

fn ready_pods(api: &Api) -> usize {
    api.pods().iter().filter(|it| is_ready(it)).count()
}

/// The default scheduler spreads these Deployments over the first `in_use` nodes, of 8 GPUs each.
fn gpu_pool(
    plane: &ControlPlane,
    nodes: usize,
    in_use: usize,
    deployments: &[Value],
) -> (Process, Kubelet) {
    let api = &plane.api;
    let gpu_node = |index| node(&format!("gpu-{index:02}")).allocatable(GPU, "8");
    let controllers = plane.controller_manager(&["deployment", "replicaset", "job"]);
    let (kubelet, _stock) = (kubelet(api), lab::Scheduler::start(plane, json!({})));
    api.create_all((0..in_use).map(gpu_node));
    let mut pods = 0;
    for deployment in deployments {
        pods += api.create(deployment.clone())["spec"]["replicas"]
            .as_u64()
            .unwrap() as usize;
        wait_for("its pods", || ready_pods(api) == pods);
    }
    api.create_all((in_use..nodes).map(gpu_node));
    (controllers, kubelet)
}

#[test]
fn a_job_of_41_nodes_starts_once_eight_small_pods_have_moved() {
    let set_ups = [
        json!({"mode": "advise"}),
        json!({"mode": "decide", "failurePolicy": "Ignore", "batch": true}),
    ];
    for mut config in set_ups {
        let plane = ControlPlane::start();
        let small = |index| {
            let name = format!("small-{index}");
            workload("Deployment", 9, with_gpus(&name, "1"))
        };
        let _running = gpu_pool(&plane, 48, 9, &Vec::from_iter((0..4).map(small)));
        let api = plane.api.clone();
        assert_eq!(Vec::from_iter(pods_per_node(&api).into_values()), [4; 9]);
        let (availability, evictions) = (Availability::record(&api), Evictions::record(&api));
        let trainer = with_gpus("trainer", "8").annotation("nodesift/min-members", "41");
        api.create(workload("Job", 41, trainer));
        wait_for("its pods", || api.pods().len() == 36 + 41);
        // No node is emptied for its own sake, with that headroom.
        config["rebalance"] = json!({"settleTime": "2s", "headroom": 99});
        config["profiles"] = json!([lab::profile_with(&json!({"Coscheduling": {}}))]);
        std::thread::sleep(Duration::from_secs(2));
        let stack = Setup::new(BINARY, config).start_on(plane);

        wait_for("the job to start", || ready_pods(&api) == 36 + 41);
        stack.nodesift.wait_at_rest(A_WHILE);
        let reasons = events(&api, "Moving");
        assert_eq!((evictions.names().len(), reasons.len()), (8, 8));
        assert!(
            reasons
                .iter()
                .all(|it| it.contains("to make room") && it.ends_with("and its group")),
            "{reasons:?}"
        );
        assert!((0..4).all(|it| availability.lowest(&format!("small-{it}")) >= Some(8)));
        assert_eq!(events(&api, "RebalanceStopped"), [""; 0]);
    }
}

#[test]
fn an_urgent_pod_preempts_only_if_no_move_would_do() {
    let plane = ControlPlane::start();
    plane.priority_classes(&[100]);
    let _running = gpu_pool(
        &plane,
        2,
        2,
        &[workload("Deployment", 4, with_gpus("small", "2"))],
    );
    let config = json!({"rebalance": {"settleTime": "1s", "headroom": 99}});
    let stack = Setup::new(BINARY, config).start_on(plane);
    let (api, availability) = (&stack.api, Availability::record(&stack.api));
    let plans = || (stack.nodesift.metrics()).value("nodesift_plan_duration_seconds_count");
    wait_for("it to plan", || plans() > 0.0);

    api.create(with_gpus("first", "8").priority(100));
    api.wait_bound("first");
    wait_for("all to run", || ready_pods(api) == 5);
    assert_eq!(availability.lowest("small"), Some(3));
    assert_eq!(
        (events(api, "Moving").len(), events(api, "Preempted").len()),
        (2, 0)
    );

    api.create(with_gpus("second", "2").priority(100));
    api.wait_bound("second");
    wait_for("the event", || events(api, "Preempted").len() == 1);
    assert_eq!(events(api, "Moving").len(), 2);
}

#[test]
fn the_end_of_a_peak_empties_its_nodes_without_a_move() {
    let plane = ControlPlane::start();
    let api = plane.api.clone();
    let _running = (
        plane.controller_manager(&["deployment", "replicaset"]),
        kubelet(&api),
    );
    api.create_all((0..6).map(|index| node(&format!("node-{index}"))));
    let profile = lab::profile_with(&json!({"LeastFragmentation": {}}));
    let config =
        json!({"mode": "decide", "rebalance": {"settleTime": "3s"}, "profiles": [profile]});
    let stack = Setup::new(BINARY, config).start_on(plane);
    let service = |name| workload("Deployment", 8, pod(name).request("cpu", "1"));
    let deployments = api.create_all(["one", "two"].map(service));
    let scale = |replicas: usize| {
        for deployment in &deployments {
            api.patch(deployment, json!({"spec": {"replicas": replicas}}));
        }
        wait_for("the pods", || {
            ready_pods(&api) == 2 * replicas && api.pods().len() == 2 * replicas
        });
        pods_per_node(&api)
    };
    let base = scale(8);
    // A node's age is known to the second.
    std::thread::sleep(Duration::from_secs(1));
    assert_eq!((base.len(), scale(12).len()), (4, 6));
    wait_for("the peak's pods to get a cost", || {
        let has_cost = |it: &Value| {
            it["metadata"]["annotations"]["controller.kubernetes.io/pod-deletion-cost"].is_string()
        };
        (api.pods().iter()).all(|it| base.contains_key(node_of(it).unwrap()) || has_cost(it))
    });
    assert_eq!((scale(8), moves(&stack.nodesift, "done")), (base, 0));
}
