//! Updates, step by step. tests/e2e/gate holds the same against the real controllers.

use lab::claims::with;
use lab::{node, pod, profile_with};

use super::*;

fn web() -> lab::Pod {
    pod("web").request("cpu", "1")
}

/// One node of four CPUs, with so many pods of a workload.
fn running(kind: &str, pods: usize) -> Desk {
    let old = |index| {
        let pod = web()
            .with(json!({"metadata": {"name": format!("web-{index}")}}))
            .label("app", "web")
            .on("a");
        match kind {
            "Deployment" => owned(
                pod.label("pod-template-hash", "old"),
                "ReplicaSet",
                "web-old",
            ),
            "Rollout" => owned(
                pod.label("rollouts-pod-template-hash", "old"),
                "ReplicaSet",
                "web-old",
            ),
            _ => owned(pod, kind, "web"),
        }
    };
    Desk::new(&Vec::from_iter(
        (0..pods)
            .map(|index| old(index).into())
            .chain([node("a").into()]),
    ))
}

fn pace(surge: impl Into<Value>, unavailable: impl Into<Value>) -> Value {
    json!({"rollingUpdate": {"maxSurge": surge.into(), "maxUnavailable": unavailable.into()}})
}

#[test]
fn a_deployment_needs_room_for_its_surge_unless_old_pods_may_go() {
    for (pods, strategy, status) in [
        (4, pace(1, 0), 1),
        (3, pace(1, 0), 0),
        (3, pace("100%", 0), 0),
        (4, pace(0, 1), 0),
        (4, pace("25%", "24%"), 1),
        (4, json!({}), 0),
        (4, json!({"type": "Recreate"}), 0),
    ] {
        let update = with(
            workload("Deployment", pods, web()),
            json!({"spec": {"strategy": strategy}}),
        );
        let ran = running("Deployment", pods).apply("simulate", &[update]);
        assert_eq!(ran.status, status, "{pods} {strategy}");
        assert_eq!(
            ran.stdout
                .contains("rollout: It stalls with 4 of its old pods left"),
            status == 1,
            "{}",
            ran.stdout
        );
    }
}

#[test]
fn a_pod_limit_blocks_a_surge() {
    let desk = running("Deployment", 1);
    let config = profile_with(
        &json!({"PodLimit": {"rules": [{"selector": {"matchLabels": {"app": "web"}}, "max": 1}]}}),
    );
    desk.write("config.json", json!({"profiles": [config]}).to_string());
    let ran = desk.apply(
        "simulate --config config.json",
        &[workload("Deployment", 1, web())],
    );
    assert_eq!(ran.status, 1, "{}", ran.stderr);
    assert!(
        ran.stdout.contains("pod limit") && ran.stdout.contains("It stalls"),
        "{}",
        ran.stdout
    );
}

#[test]
fn blue_green_needs_room_for_both() {
    for (pods, status) in [(2, 0), (3, 1)] {
        let patch =
            json!({"apiVersion": "argoproj.io/v1alpha1", "spec": {"strategy": {"blueGreen": {}}}});
        assert_eq!(
            running("Rollout", pods)
                .apply("simulate", &[with(workload("Rollout", pods, web()), patch)])
                .status,
            status
        );
    }
}

#[test]
fn a_stateful_set_goes_from_the_top_down_to_its_partition() {
    let update = |cpu, strategy: Value| {
        with(
            workload("StatefulSet", 3, web().request("cpu", cpu)),
            json!({"spec": {"updateStrategy": strategy}}),
        )
    };
    let result = |update| placements(&running("StatefulSet", 3).simulate("", &[update]));
    assert_eq!(result(update("2", json!({}))), "web-0:- web-1:- web-2:a");
    assert_eq!(
        result(update("2", json!({"rollingUpdate": {"partition": 2}}))),
        "web-2:a"
    );
    assert_eq!(result(update("9", json!({"type": "OnDelete"}))), "");
}

#[test]
fn a_daemon_set_with_a_surge_needs_room_beside_its_old_pod() {
    for (strategy, status) in [(json!({}), 0), (pace(1, 0), 1)] {
        let update = with(
            workload("DaemonSet", 1, web().request("cpu", "4")),
            json!({"spec": {"updateStrategy": strategy}}),
        );
        assert_eq!(
            running("DaemonSet", 1).apply("simulate", &[update]).status,
            status
        );
    }
}

#[test]
fn a_replica_set_only_adds_what_it_lacks() {
    let result = running("ReplicaSet", 2)
        .simulate("", &[workload("ReplicaSet", 3, web().request("cpu", "2"))]);
    assert_eq!(placements(&result), "web-2:a");
    assert_notes(&result, "leaves 2 of its pods as they are");
}

#[test]
fn below_its_partition_a_stateful_set_grows_by_old_pods() {
    let strategy = json!({"spec": {"updateStrategy": {"rollingUpdate": {"partition": 5}}}});
    let update = with(
        workload("StatefulSet", 5, web().request("cpu", "1m")),
        strategy,
    );
    assert_eq!(
        placements(&running("StatefulSet", 3).simulate("", &[update])),
        "web-3:a web-4:-"
    );
}

#[test]
fn a_pod_that_is_not_ready_stops_an_ordered_stateful_set() {
    let status = json!({"status": {"startTime": lab::now(), "conditions": [{"type": "Ready", "status": "False"}]}});
    let desk = Desk::new(&objects![
        node("a"),
        owned(pod("web-0").with(status).on("a"), "StatefulSet", "web")
    ]);
    for (policy, status) in [("OrderedReady", 1), ("Parallel", 0)] {
        let update = with(
            workload("StatefulSet", 1, web()),
            json!({"spec": {"podManagementPolicy": policy}}),
        );
        assert_eq!(desk.apply("simulate", &[update]).status, status);
    }
}

#[test]
fn only_an_update_that_changes_the_template_is_played() {
    let stored =
        json!({"dnsPolicy": "ClusterFirst", "restartPolicy": "Always", "securityContext": {}});
    let strategy = json!({"strategy": pace(1, 0), "template": {"spec": stored}});
    let hashed = web().label("pod-template-hash", "1");
    let desk = Desk::new(
        &[
            super::running("Deployment", hashed, &["a"; 4], strategy),
            vec![node("a").into()],
        ]
        .concat(),
    );
    let same = with(
        workload("Deployment", 4, web().request("cpu", "1000m")),
        json!({"spec": {"strategy": pace(1, 0)}}),
    );
    let result = desk.simulate("", std::slice::from_ref(&same));
    assert_eq!(placements(&result), "");
    assert_notes(&result, "have the input's template already");
    assert_eq!(
        placements(&desk.simulate("", &[with(same.clone(), json!({"spec": {"replicas": 5}}))])),
        "web-4:-"
    );
    // A snapshot holds neither of these fields.
    let mut with_variable = same.clone();
    with_variable["spec"]["template"]["spec"]["containers"][0]["env"] =
        json!([{"name": "A", "value": "b"}]);
    let annotated = with(
        same.clone(),
        json!({"spec": {"template": {"metadata": {"annotations": {"checksum": "1"}}}}}),
    );
    for changed in [with_variable, annotated] {
        assert_eq!(desk.apply("simulate", &[changed]).status, 1);
    }
    let mut older = desk.run("snapshot --snapshot cluster.json").json();
    older["metadata"]["annotations"]["nodesift/template-fingerprints"].take();
    desk.write("cluster.json", older.to_string());
    assert_eq!(desk.apply("simulate", &[same]).status, 1);
}

#[test]
fn the_old_pod_with_the_lowest_deletion_cost_goes_first() {
    for (cheap, freed) in [(0, "a"), (1, "b")] {
        let old = |(index, at): (usize, &str)| {
            let cost = if index == cheap { "-1" } else { "0" };
            let pod = pod(&format!("web-{index}"))
                .request("cpu", "4")
                .annotation("controller.kubernetes.io/pod-deletion-cost", cost);
            [
                node(at).into(),
                owned(pod.on(at), "ReplicaSet", "web").into(),
            ]
        };
        let desk = Desk::new(&Vec::from_iter(
            ["a", "b"].into_iter().enumerate().flat_map(old),
        ));
        let input = [
            workload("ReplicaSet", 1, web()),
            pod("new").request("cpu", "4").into(),
        ];
        assert_eq!(
            placements(&desk.simulate("", &input)),
            format!("new:{freed}")
        );
    }
}

#[test]
fn the_release_decides_what_the_api_server_makes_of_a_strategy_and_of_a_pods_own_limit() {
    let range = json!({"kind": "LimitRange", "metadata": {"name": "r"}, "spec": {"limits": [{"type": "Container", "defaultRequest": {"cpu": 1}}]}});
    let desk = Desk::new(&objects![node("a"), range]);
    let set = with(
        workload("StatefulSet", 1, web()),
        json!({"spec": {"updateStrategy": {"rollingUpdate": {"maxUnavailable": 0}}}}),
    );
    let limited =
        Value::from(pod("p").with(json!({"spec": {"resources": {"limits": {"cpu": 32}}}})));
    for (release, statuses) in [("1.36", [0, 1]), ("1.37", [2, 0])] {
        desk.write(
            "config.json",
            json!({"kubernetesVersion": release}).to_string(),
        );
        let status = |it: &Value| {
            desk.apply("simulate --config config.json", std::slice::from_ref(it))
                .status
        };
        assert_eq!([&set, &limited].map(status), statuses, "{release}");
    }
}
