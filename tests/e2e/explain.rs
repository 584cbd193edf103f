//! `explain` against what a real cluster has done.

use lab::{ControlPlane, HOSTNAME, Scheduler, Setup, ZONE, namespace, node, pod, wait_for};
use serde_json::{Value, json};

use crate::support::{BINARY, json_of, pod_limit, run, text_of, workload};

#[test]
fn forty_pods_that_wait_for_six_causes_are_six_rows() {
    let plane = ControlPlane::start();
    plane.priority_classes(&[100]);
    plane
        .api
        .create_all(["a", "b", "c"].map(|name| node(name).label(ZONE, name)));
    plane.api.create(namespace("shop"));
    let quota = json!({"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "few", "namespace": "shop"}, "spec": {"hard": {"pods": "1"}}});
    let quota = plane.api.create(quota);
    plane.api.patch_status(
        &quota,
        json!({"hard": {"pods": "1"}, "used": {"pods": "0"}}),
    );
    assert_eq!(run(&plane, "explain -A").status.code(), Some(0));

    let _controllers =
        plane.controller_manager(&["deployment", "replicaset", "statefulset", "job"]);
    let _scheduler = Scheduler::start(&plane, json!({}));
    let with = |name: &str, spec: Value| pod(name).with(json!({"spec": spec}));
    let mut spread = Value::from(pod("spread").spread(ZONE, "spread"))["spec"].take();
    spread["topologySpreadConstraints"][0]["minDomains"] = 4.into();
    plane.api.create_all([
        workload(
            "Deployment",
            4,
            pod("large").request("cpu", "6").priority(100),
        ),
        workload(
            "StatefulSet",
            10,
            with("ssd", json!({"nodeSelector": {"disk": "ssd"}})),
        ),
        workload(
            "Job",
            8,
            with(
                "gated",
                json!({"schedulingGates": [{"name": "example.com/queue"}]}),
            ),
        ),
        workload("Deployment", 3 + 7, with("spread", spread)),
        workload("Deployment", 1 + 6, pod("web").namespace("shop")),
    ]);
    plane.api.create_all(
        (0..5).map(|index| with(&format!("lost-{index}"), json!({"schedulerName": "nobody"}))),
    );

    let expected = json!([
        [
            "Deployment default/large",
            4,
            "noNodeFits",
            "lower the cpu request from 6 to 4"
        ],
        [
            "StatefulSet default/ssd",
            10,
            "noNodeFits",
            "drop the nodeSelector disk=ssd"
        ],
        ["Job default/gated", 8, "gated", "have the controller"],
        [
            "Deployment default/spread",
            7,
            "noNodeFits",
            "lower minDomains"
        ],
        ["Deployment shop/web", 6, "notCreated", "raise that quota"],
        [
            "Pod default/lost-0 and 4 more",
            5,
            "unknownScheduler",
            "start that scheduler"
        ],
    ]);
    let is_row = |(found, row): (&Value, &Value)| {
        let cause = &found["causes"][0];
        json!([found["name"], found["pending"], cause["kind"]]) == json!([row[0], row[1], row[2]])
            && found["causes"][1].is_null()
            && cause["fix"]
                .as_str()
                .is_some_and(|fix| fix.starts_with(row[3].as_str().unwrap()))
    };
    let listed = wait_for("the six rows", || {
        let listed = json_of(&plane, "explain -A")["workloads"].take();
        println!("{listed}");
        let rows = listed.as_array().unwrap();
        (rows.len() == 6 && rows.iter().zip(expected.as_array().unwrap()).all(is_row))
            .then_some(listed)
    });
    assert_eq!(run(&plane, "explain -A").status.code(), Some(1));
    let text = text_of(&plane, "explain -A");
    assert!(
        text.starts_with("40 pods wait") && text.matches("\n  fix: ").count() == 6,
        "{text}"
    );
    assert_eq!(
        json_of(&plane, "explain -n shop")["workloads"],
        json!([listed[4]])
    );

    plane.write("saved.json", &json_of(&plane, "snapshot").to_string());
    assert_eq!(
        json_of(&plane, "explain -A --snapshot saved.json")["workloads"]
            .as_array()
            .unwrap()
            .len(),
        6
    );

    assert!(
        text_of(&plane, "explain deploy/spread")
            .contains("minDomains is 4 but the nodes have only 3")
    );
    assert!(text_of(&plane, "explain job/gated").contains("is Pending, although"));
    assert!(text_of(&plane, "explain deployment.apps/web -n shop").contains("exceeded quota"));
    assert_eq!(run(&plane, "explain sts/absent").status.code(), Some(2));

    // These have no condition, only events.
    for kind in ["Job", "StatefulSet"] {
        let refused = plane
            .api
            .create(workload(kind, 2, pod("more").namespace("shop")));
        let is_listed = || {
            text_of(&plane, "explain -n shop")
                .contains(&format!("{kind} shop/more: 2 pods not created"))
        };
        wait_for("the refusal to be listed", is_listed);
        plane.api.delete(&refused);
    }
}

#[test]
fn it_says_why_the_cluster_holds_a_pod_that_fits() {
    let plane = ControlPlane::start();
    plane.api.create(node("node"));
    plane
        .api
        .create(pod("first").label("app", "limited").on("node"));
    let config = pod_limit("decide", HOSTNAME, 1);
    let mut stack = Setup::new(BINARY, config.clone()).start_on(plane);
    stack.api.create(pod("held").label("app", "limited"));
    stack.api.wait_unscheduled("held");
    let text = text_of(&stack.plane, "explain held");
    for part in [
        "is Pending, although",
        "PodScheduled is False",
        "reached the pod limit",
        "policy PodLimit",
    ] {
        assert!(text.contains(part), "{part}: {text}");
    }

    let metadata = json!({"name": "nodesift", "namespace": "default", "labels": {"app.kubernetes.io/name": "nodesift"}});
    let installed = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"config.yaml": config.to_string()}});
    stack.api.create(installed);
    let explained = json_of(&stack.plane, "explain held");
    assert_eq!(
        json!([explained["chosen"], explained["disagreement"]]),
        json!([null, null])
    );
    assert!(
        explained["notes"]
            .to_string()
            .contains("ConfigMap default/nodesift")
    );
    assert!(text_of(&stack.plane, "explain -A").contains("reached the pod limit"));

    stack.nodesift.process.kill();
    stack.api.create(pod("orphan"));
    wait_for("explain to name the outage", || {
        text_of(&stack.plane, "explain orphan").contains("nodesift is down")
    });
}
