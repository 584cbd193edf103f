//! What `explain` says about nodes, changes and victims.

use lab::{HOSTNAME, ZONE, node, pod, priority_class};
use serde_json::{Value, json};

use super::{Desk, assert_notes, list, objects, workload};

fn with_port(pod: lab::Pod) -> lab::Pod {
    let mut pod_json = Value::from(pod.clone());
    pod_json["spec"]["containers"][0]["ports"] = json!([{"containerPort": 80, "hostPort": 80}]);
    pod.with(pod_json)
}

fn changes(explanation: &Value) -> Value {
    list(&explanation["fixes"])
        .iter()
        .map(|fix| fix["changes"].clone())
        .collect()
}

#[test]
fn every_failing_check_has_its_figures_and_culprits() {
    let desk = Desk::new(&objects![
        node("a").label(ZONE, "z").taint("team", "ml", "NoSchedule"),
        node("b").label(ZONE, "z"),
        with_port(pod("holder")).request("cpu", "2650m").on("a"),
        pod("rival").label("app", "rival").on("b"),
    ]);
    let explanation = desk.explain(
        with_port(pod("p"))
            .request("cpu", "2")
            .anti_affinity(ZONE, "rival"),
    );
    let a = &explanation["nodes"][1];
    let details: Vec<_> = list(&a["reasons"])
        .iter()
        .map(|one| json!([one["plugin"], one["detail"]]))
        .collect();
    assert_eq!(
        json!(details),
        json!([
            ["TaintToleration", "has taint team=ml:NoSchedule"],
            ["NodePorts", "port 80/TCP is held by default/holder"],
            ["NodeResourcesFit", "needs 2 cpu, 1.35 free"],
            [
                "InterPodAffinity",
                format!("avoids default/rival in {ZONE}=z")
            ],
        ])
    );
    assert_eq!(
        changes(&explanation),
        json!([[format!(
            "drop the podAntiAffinity term for app=rival over {ZONE}"
        )]])
    );
}

#[test]
fn a_plugins_first_check_hides_none_of_its_others() {
    let resident = |name| pod(name).label("app", "p").anti_affinity(ZONE, "p").on("a");
    let desk = Desk::new(&objects![
        node("a").label(ZONE, "x"),
        node("b").label(ZONE, "y"),
        resident("old")
    ]);
    let subject = pod("p")
        .label("app", "p")
        .spread(ZONE, "p")
        .spread(HOSTNAME, "p")
        .affinity(ZONE, "db")
        .anti_affinity(HOSTNAME, "p");
    let explanation = desk.explain(subject);
    let reasons = list(&explanation["nodes"][1]["reasons"]).iter();
    let skew = |name| format!("has 1 matching pods and the emptiest, {name}, has 0; maxSkew is 1");
    assert_eq!(
        Vec::from_iter(reasons.map(|one| one["detail"].clone())),
        [
            format!("{ZONE}=x {}; {HOSTNAME}=a {}", skew("y"), skew("b")),
            format!("no pod with app=db has the same {ZONE}"),
            format!("avoids default/old in {HOSTNAME}=a"),
            format!("is avoided by default/old in {ZONE}=x"),
        ]
    );
}

#[test]
fn a_rejection_of_the_whole_pod_hides_no_other_check() {
    let desk = Desk::new(&objects![
        node("a"),
        pod("rival").label("app", "rival").on("a")
    ]);
    let volume = json!({"name": "data", "persistentVolumeClaim": {"claimName": "gone"}});
    let explanation = desk.explain(
        pod("p")
            .anti_affinity(HOSTNAME, "rival")
            .with(json!({"spec": {"volumes": [volume]}})),
    );
    let missing = r#"persistentvolumeclaim "gone" not found"#;
    assert_eq!(
        explanation["summary"],
        format!("0/1 nodes are available: {missing}.")
    );
    assert_eq!(
        explanation["causes"][0]["reasons"],
        json!([missing, "node(s) didn't match pod anti-affinity rules"])
    );
}

#[test]
fn a_fix_holds_only_what_is_needed() {
    let requirement = |key, value| json!({"key": key, "operator": "In", "values": [value]});
    let terms = json!({"nodeSelectorTerms": [{"matchExpressions": [requirement("os", "linux"), requirement("disk", "ssd")]}]});
    let affinity =
        json!({"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": terms}});
    let init = json!([{"name": "init", "resources": {"requests": {"memory": "18Gi"}}}]);
    let cordon = json!({"spec": {"unschedulable": true}});
    let plain = || node("a").label("os", "linux");
    let cases: [(lab::Node, lab::Pod, &[&str]); 8] = [
        (
            plain(),
            pod("p").request("cpu", "5"),
            &["lower the cpu request from 5 to 4"],
        ),
        (
            plain().allocatable("memory", "3000000000"),
            pod("p")
                .request("memory", "4Gi")
                .with(json!({"spec": {"initContainers": init}})),
            &["lower the memory request from 18Gi to 2861Mi"],
        ),
        (
            plain().taint("a", "b", "NoExecute"),
            pod("p").request("cpu", "5"),
            &[
                "lower the cpu request from 5 to 4",
                "tolerate a=b:NoExecute",
            ],
        ),
        (
            plain()
                .with(cordon)
                .taint("node.kubernetes.io/unschedulable", "", "NoSchedule"),
            pod("p"),
            &["uncordon a"],
        ),
        (
            plain(),
            pod("p").with(json!({"spec": {"nodeSelector": {"os": "linux", "a/b": "c"}}})),
            &["drop the nodeSelector a/b=c"],
        ),
        (
            plain(),
            pod("p").with(json!({"spec": {"affinity": affinity}})),
            &["drop the node affinity disk In ssd"],
        ),
        (
            plain(),
            pod("p").spread(HOSTNAME, "p").spread("rack", "p"),
            &["make the spread over rack ScheduleAnyway"],
        ),
        (
            plain(),
            with_port(pod("p").label("tier", "web").label("app", "shy")),
            &["drop the host port 80", "drop the label app=shy"],
        ),
    ];
    for (node, subject, expected) in cases {
        let desk = Desk::new(&objects![
            node,
            with_port(pod("resident"))
                .anti_affinity(HOSTNAME, "shy")
                .on("a")
        ]);
        let explanation = desk.explain(subject);
        assert_eq!(
            explanation["fixes"],
            json!([{"changes": expected, "nodes": ["a"]}])
        );
    }
}

#[test]
fn no_fix_is_offered_that_would_not_work() {
    let full = node("a")
        .allocatable("pods", "0")
        .taint("a", "b", "NoSchedule");
    assert_eq!(
        Desk::new(&objects![full]).explain(pod("p"))["fixes"],
        json!([])
    );
}

#[test]
fn preemption_uses_the_classes_and_limits_of_pods_written_by_hand() {
    let desk = Desk::new(&objects![
        node("a"),
        pod("low").priority(1).limit("cpu", "2").on("a"),
        pod("high").priority(100).limit("cpu", "2").on("a"),
        pod("waiting").priority(50).limit("cpu", "1"),
        priority_class(1),
        priority_class(50),
        priority_class(100),
    ]);
    let explanation = desk
        .run("explain pod/waiting --snapshot cluster.json -o json")
        .json();
    assert_eq!(
        explanation["preemption"],
        json!({"node": "a", "victims": ["default/low"], "budgetViolations": 0, "underWay": false, "spansNodes": false})
    );
    let never = pod("p")
        .priority(50)
        .request("cpu", "1")
        .with(json!({"spec": {"preemptionPolicy": "Never"}}));
    assert_eq!(desk.explain(never)["preemption"], json!(null));
}

#[test]
fn a_bound_pod_is_judged_as_if_it_were_not() {
    let desk = Desk::new(&objects![
        node("a"),
        node("b"),
        pod("p").namespace("shop").request("cpu", "4").on("b")
    ]);
    for name in ["shop/p", "p -n shop"] {
        let explanation = desk
            .run(&format!("explain {name} --snapshot cluster.json -o json"))
            .json();
        assert_eq!(explanation["summary"], "2/2 nodes are available.");
        assert_notes(&explanation, "already on b");
    }
    desk.run("explain p --snapshot cluster.json")
        .assert_refused("no pending or running pod default/p; did you mean shop/p?");
}

#[test]
fn what_is_not_modelled_or_keeps_a_fitting_pod_waiting_is_named() {
    let spec = json!({"tolerations": [{"key": "a", "operator": "Gt", "value": "1"}], "schedulingGates": [{"name": "quota"}], "schedulerName": "other"});
    let explanation = Desk::new(&objects![node("a")]).explain(pod("p").with(json!({"spec": spec})));
    assert_eq!(explanation["unmodelled"], json!(["toleration operator Gt"]));
    assert_notes(&explanation, "gates are removed: quota");
    assert_notes(&explanation, "asks for the scheduler other");
}

#[test]
fn one_of_several_workloads_is_picked_by_name() {
    let desk = Desk::new(&objects![node("a")]);
    let input = [
        workload("Deployment", 3, pod("web")),
        workload("Job", 1, pod("big").limit("cpu", "9")),
    ];
    desk.apply("explain", &input)
        .assert_refused("Deployment default/web, Job default/big");
    assert_eq!(desk.apply("explain web", &input).status, 0);
    assert_eq!(desk.apply("explain big", &input).status, 1);
}

#[test]
fn five_thousand_nodes_fit_one_screen_with_the_nearest_first() {
    let nodes = (0..5000).map(|index| {
        let mut node = node(&format!("n{index}")).allocatable("cpu", &format!("{}m", 1 + index));
        for (step, resource) in [
            (2, "memory"),
            (3, "pods"),
            (5, "ephemeral-storage"),
            (7, "example.com/gpu"),
        ] {
            node = node.allocatable(resource, if index % step == 0 { "0" } else { "100" });
        }
        node.into()
    });
    let desk = Desk::new(&Vec::from_iter(nodes));
    let subject = pod("p")
        .request("cpu", "8")
        .request("memory", "1")
        .request("ephemeral-storage", "1")
        .limit("example.com/gpu", "1");
    let text = desk.apply("explain", &objects![subject]).stdout;
    assert!(text.lines().count() <= 40, "{text}");
    assert!(
        text.contains("first\n  1143 nodes: Insufficient cpu\n    n4999: needs 8 cpu, 5 free\n"),
        "{text}"
    );
}

#[test]
fn a_pod_from_the_end_of_time_is_explained() {
    let late = pod("late").with(json!({"metadata": {"creationTimestamp": "9999-12-30T21:59:59Z"}}));
    let desk = Desk::new(&objects![node("a"), late]);
    assert_eq!(
        desk.run("explain late --snapshot cluster.json -o json")
            .json()["chosen"],
        "a"
    );
    assert_eq!(desk.run("explain -A --snapshot cluster.json").status, 1);
}
