//! The marks that keep it from removing a node.

use lab::{
    Api, Autoscaler, ControlPlane, HOSTNAME, Setup, Stack, ZONE, holds_for, is_ready, name_of,
    node, pod, wait_for,
};
use serde_json::{Value, json};

use super::{SOME_SCALE_DOWNS, count_nodes, reload, run_as_typed, start_on};
use crate::support::{
    A_WHILE, BINARY, Evictions, config_with, json_of, pod_limit, pods_per_node, workload,
};

const SAFE_TO_EVICT: &str = Autoscaler::OPT_OUTS[0].0;
const DO_NOT_DISRUPT: &str = Autoscaler::OPT_OUTS[1].0;

fn start(config: Value, nodes: impl IntoIterator<Item = lab::Node>) -> (Stack, impl Sized) {
    let plane = ControlPlane::start();
    plane.api.create_all(nodes);
    start_on(plane, Setup::new(BINARY, config))
}

fn nodes(count: usize) -> impl Iterator<Item = lab::Node> {
    (0..count).map(|index| node(&format!("node-{index}")))
}

fn limited(replicas: usize) -> Value {
    workload(
        "Deployment",
        replicas,
        pod("limited").request("cpu", "100m"),
    )
}

fn wait_ready(api: &Api, pods: usize) {
    wait_for("the pods to run", || {
        let all = api.pods();
        all.len() == pods && all.iter().all(is_ready)
    });
}

/// The pods that have both marks.
fn protected(api: &Api) -> Vec<Value> {
    let has_marks = |it: &Value| {
        (Autoscaler::OPT_OUTS.iter())
            .all(|(key, value)| it["metadata"]["annotations"][key] == *value)
    };
    Vec::from_iter(api.pods().into_iter().filter(has_marks))
}

fn has_no_trace(api: &Api) -> bool {
    let annotations = |it: &Value| it["metadata"]["annotations"].to_string();
    (api.pods().iter().map(annotations))
        .all(|it| !it.contains("safe-to-evict") && !it.contains("do-not-disrupt"))
}

#[test]
fn replicas_under_a_limit_keep_the_nodes_that_they_need_and_no_more() {
    for opt_out in Autoscaler::OPT_OUTS {
        let (stack, _running) = start(pod_limit("decide", HOSTNAME, 2), nodes(12));
        let api = &stack.api;
        let deployment = api.create(limited(10));
        wait_ready(api, 10);
        let _autoscaler = Autoscaler::start(api, opt_out, Vec::new());
        wait_for("the nodes to go", || count_nodes(api) <= 5);
        wait_ready(api, 10);
        wait_for("the marks", || protected(api).len() == 10);
        let (evictions, writes) = (Evictions::record(api), || {
            (stack.proxy().requests().iter())
                .filter(|it| it.method == "PATCH")
                .count()
        });
        let written = writes();
        holds_for(SOME_SCALE_DOWNS, "it to be at rest", || {
            count_nodes(api) == 5 && evictions.names().is_empty() && writes() == written
        });
        assert_eq!(
            stack.nodesift.metrics().value("nodesift_protected_pods"),
            10.0
        );
        let event = &api.list("/api/v1/events?fieldSelector=reason=Protected")[0];
        assert!(
            event["message"]
                .to_string()
                .contains("PodLimit would refuse"),
            "{event}"
        );

        api.patch(&deployment, json!({"spec": {"replicas": 2}}));
        wait_for("the other nodes to go", || count_nodes(api) == 1);
        wait_ready(api, 2);
        wait_for("the marks to go", || has_no_trace(api));
    }
}

#[test]
fn without_the_marks_the_same_autoscaler_strands_those_replicas() {
    let mut config = pod_limit("decide", HOSTNAME, 2);
    config["autoscalers"] = json!({"protect": false});
    let (stack, _running) = start(config, nodes(5));
    stack.api.create(limited(10));
    wait_ready(&stack.api, 10);
    let _autoscaler = Autoscaler::start(&stack.api, Autoscaler::OPT_OUTS[0], Vec::new());
    wait_for("four nodes to go", || count_nodes(&stack.api) == 1);
    stack.api.wait_unbound(8);
    assert!(has_no_trace(&stack.api));
}

#[test]
fn a_member_on_a_half_empty_node_stays_until_its_job_has_gone() {
    let zoned =
        [("a", "one"), ("b", "one"), ("c", "two")].map(|(name, zone)| node(name).label(ZONE, zone));
    let (stack, _running) = start(config_with("decide", "Coscheduling", json!({})), zoned);
    let api = &stack.api;
    api.create(pod("other").request("cpu", "1").on("c"));
    let member = (pod("trainer")
        .request("cpu", "2")
        .annotation("nodesift/min-members", "3"))
    .annotation("nodesift/required-topology", ZONE);
    let job = api.create(workload("Job", 3, member));
    wait_ready(api, 4);
    wait_for("the marks", || protected(api).len() == 3);
    api.patch(
        &api.pod("other").unwrap(),
        json!({"metadata": {"annotations": {DO_NOT_DISRUPT: "true"}}}),
    );
    let before = pods_per_node(api);
    let _autoscaler = Autoscaler::start(api, Autoscaler::OPT_OUTS[1], Vec::new());
    holds_for(SOME_SCALE_DOWNS, "the job to run on", || {
        count_nodes(api) == 3 && pods_per_node(api) == before
    });
    api.delete(&job);
    api.delete_all("/api/v1/namespaces/default/pods?labelSelector=app=trainer");
    wait_for("its nodes to go", || count_nodes(api) == 1);
}

#[test]
fn only_its_own_marks_come_off_after_a_reload_or_a_restart() {
    let config = pod_limit("advise", HOSTNAME, 1);
    let (mut stack, _running) = start(config.clone(), nodes(3));
    let api = stack.api.clone();
    let own = |name: &str| pod(name).label("app", "limited");
    let theirs = [
        own("theirs").annotation(SAFE_TO_EVICT, "false"),
        // Another installation has marked this one.
        (own("foreign")
            .on("node-2")
            .with(json!({"spec": {"schedulerName": "other"}})))
        .annotation(DO_NOT_DISRUPT, "true")
        .annotation("nodesift/do-not-disrupt-set-by", "other/nodesift"),
    ];
    api.create_all(theirs.iter().rev().cloned());
    api.wait_bound("theirs");
    api.create(own("plain"));
    let annotations = |name: &str| {
        let mut all = api.pod(name).unwrap()["metadata"]["annotations"].take();
        all.as_object_mut().map(|it| it.remove("nodesift/woken-at"));
        Some(all).filter(|it| it.as_object().is_some_and(|it| !it.is_empty()))
    };
    let is_as_created = || {
        let mut all = theirs.iter().cloned().map(Value::from);
        annotations("plain").is_none()
            && all.all(|it| {
                annotations(name_of(&it)).as_ref() == Some(&it["metadata"]["annotations"])
            })
    };
    wait_for("the marks", || protected(&api).len() == 2);
    let manual = include_str!("../../../docs/guides/beside-an-autoscaler.md");
    let listing = manual
        .split("\n\n")
        .find(|it| it.contains("custom-columns"))
        .unwrap();
    assert_eq!(run_as_typed(&stack, listing).lines().count(), 3);
    reload(
        &stack,
        &lab::claims::with(config.clone(), json!({"autoscalers": {"protect": false}})),
    );
    wait_for("them to go", is_as_created);
    reload(&stack, &config);
    wait_for("the marks", || protected(&api).len() == 2);

    let patches = |stack: &Stack| {
        (stack.proxy().requests().iter())
            .filter(|it| it.body.contains("-set-by"))
            .count()
    };
    let before = patches(&stack);
    stack.nodesift.restart();
    holds_for(2 * A_WHILE, "a restart to change nothing", || {
        patches(&stack) == before
    });
    stack.nodesift.process.kill();
    reload(&stack, &json!({}));
    stack.nodesift.restart();
    wait_for("them to go", is_as_created);
}

#[test]
fn a_rule_that_reads_the_pods_own_fields_protects_only_what_it_would_refuse() {
    let expression = "!('team' in pod.metadata.annotations) || node.metadata.name == pod.metadata.annotations.team";
    let rules = json!({"filters": [{"name": "team", "expression": expression}]});
    let (stack, _running) = start(config_with("decide", "Rules", rules), nodes(2));
    let api = &stack.api;
    api.create_all([
        pod("tied").annotation("team", "node-0"),
        pod("free"),
        pod("stays")
            .on("node-1")
            .annotation(SAFE_TO_EVICT, "false")
            .annotation(DO_NOT_DISRUPT, "true"),
    ]);
    wait_ready(api, 3);
    let names = || Vec::from_iter(protected(api).iter().map(|it| name_of(it).to_owned()));
    wait_for("the mark", || names() == ["stays", "tied"]);
    holds_for(A_WHILE, "no other", || names() == ["stays", "tied"]);
}

#[test]
fn nodesifts_own_marks_keep_no_pod_from_being_moved() {
    let mut config = pod_limit("decide", HOSTNAME, 2);
    let (stack, _running) = start(config.clone(), nodes(4));
    let api = &stack.api;
    api.create(limited(4));
    wait_ready(api, 4);
    wait_for("the marks", || protected(api).len() == 2);
    let snapshot = crate::support::text_of(&stack.plane, "snapshot");
    stack.plane.write("snapshot.yaml", &snapshot);
    let command = format!(
        "consolidate --snapshot snapshot.yaml --config {}",
        stack.nodesift.config_path().display()
    );
    let marked_nodes = Vec::from_iter(
        protected(api)
            .iter()
            .map(|it| it["spec"]["nodeName"].as_str().unwrap().to_owned()),
    );
    let plan = json_of(
        &stack.plane,
        &format!(
            "{command} --nodes {} --nodes {}",
            marked_nodes[0], marked_nodes[1]
        ),
    );
    assert_eq!(plan["remove"].as_array().unwrap().len(), 2, "{plan}");

    config["rebalance"] = json!({"settleTime": "1s"});
    reload(&stack, &config);
    wait_for("the moves", || {
        pods_per_node(api).len() == 2 && protected(api).len() == 4
    });
}
