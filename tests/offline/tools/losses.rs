//! Losing nodes and adding them.

use lab::claims::{
    bound_to, capacity, csi_driver, mounting, storage_class, volume, volume_claim, with,
};
use lab::{HOSTNAME, ZONE, node, pod};

use super::*;

fn replica(name: &str, cpu: &str, node: &str) -> lab::Pod {
    owned(
        pod(name).label("app", "db").request("cpu", cpu).on(node),
        "StatefulSet",
        "db",
    )
}

fn zoned(name: &str, zone: &str) -> lab::Node {
    node(name).label(ZONE, zone)
}

#[test]
fn each_loss_is_tried_alone_and_the_worst_is_named() {
    let desk = Desk::new(&objects![
        zoned("a", "east"),
        zoned("b", "east"),
        zoned("c", "west"),
        replica("db-0", "3", "a"),
        replica("db-1", "3", "b")
    ]);
    let lose = |label| {
        desk.run(&format!(
            "simulate --snapshot cluster.json -o json --lose-each {label}"
        ))
    };
    let (zones, nodes) = (lose(ZONE), lose(HOSTNAME));
    assert_eq!((zones.status, nodes.status), (1, 0));
    let losses = &zones.json()["loseEach"];
    let figures = |loss: &Value| {
        format!(
            "{} {} {} {}",
            loss["value"], loss["nodes"], loss["displaced"], loss["leftOver"]
        )
    };
    assert_eq!(
        Vec::from_iter(list(&losses["results"]).iter().map(figures)),
        [r#""east" 2 2 1"#, r#""west" 1 0 0"#]
    );
    assert_eq!(
        (&losses["worst"], &losses["results"][0]["pod"]),
        (&json!("east"), &json!("default/db-1"))
    );
    lose("zone")
        .assert_refused("no node has that label; did you mean topology.kubernetes.io/zone?");
}

#[test]
fn a_loss_among_many_nodes_finds_the_one_with_room() {
    let names = Vec::from_iter((0..250).map(|index| format!("n{index:03}")));
    let pods = names
        .iter()
        .filter(|name| *name != "n222")
        .map(|name| replica(name, "3", name).into());
    let desk = Desk::new(&Vec::from_iter(
        names.iter().map(|name| node(name).into()).chain(pods),
    ));
    assert_eq!(
        desk.run(&format!(
            "simulate --snapshot cluster.json --lose-each {HOSTNAME}"
        ))
        .status,
        0
    );
    assert_eq!(
        desk.simulate(
            "--fill",
            &[workload("Deployment", 0, pod("web").request("cpu", "500m"))]
        )["workloads"][0]["more"],
        249 * 2 + 8
    );
}

#[test]
fn the_exit_status_can_be_limited_to_the_input() {
    let desk = Desk::new(&objects![
        node("a").allocatable("cpu", "8"),
        node("b"),
        replica("db-0", "6", "a")
    ]);
    let web = |replicas| {
        [workload(
            "Deployment",
            replicas,
            pod("web").request("cpu", "1"),
        )]
    };
    for what_if in ["--drain a", "--lose-each kubernetes.io/hostname"] {
        let status = |flag: &str, replicas| {
            desk.apply(&format!("simulate {what_if} {flag}"), &web(replicas))
                .status
        };
        assert_eq!(
            [
                status("", 1),
                status("--only-input", 1),
                status("--only-input", 5)
            ],
            [1, 0, 1],
            "{what_if}"
        );
    }
}

#[test]
fn a_drain_says_where_pods_came_from_and_which_budgets_block_it() {
    let budget = |spec: Value| {
        let spec = with(json!({"selector": {"matchLabels": {"app": "db"}}}), spec);
        json!({"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": {"name": "db"}, "spec": spec})
    };
    for (budget, room, reason) in [
        (
            budget(json!({"minAvailable": "100%"})),
            "4",
            Some("it allows no disruption"),
        ),
        (
            with(
                budget(json!({"maxUnavailable": 1})),
                json!({"status": {"disruptionsAllowed": 0}}),
            ),
            "4",
            Some("it allows no disruption"),
        ),
        (budget(json!({"maxUnavailable": 1})), "4", None),
        (
            budget(json!({"maxUnavailable": 1})),
            "1",
            Some("it allows 1 at a time, and 2 of its 2"),
        ),
    ] {
        let desk = Desk::new(&objects![
            node("a"),
            node("b").allocatable("cpu", room),
            replica("db-0", "2", "a"),
            replica("db-1", "2", "a"),
            budget
        ]);
        let result = desk
            .run("simulate --snapshot cluster.json --drain a -o json")
            .json();
        assert_eq!(result["placements"][0]["from"], "a");
        let again = desk.simulate(
            "--drain a",
            &[workload("StatefulSet", 2, pod("db").request("cpu", "2"))],
        );
        assert_eq!(again["blockingBudgets"], result["blockingBudgets"]);
        let blocking = &result["blockingBudgets"];
        assert_eq!(list(blocking).len(), usize::from(reason.is_some()));
        assert!(
            blocking.to_string().contains(reason.unwrap_or_default()),
            "{blocking}"
        );
    }
}

#[test]
fn a_new_node_has_every_daemon_and_no_mark_of_removal() {
    let daemon_set = |name, selector: Value| {
        workload(
            "DaemonSet",
            1,
            pod(name)
                .request("cpu", "1")
                .with(json!({"spec": {"nodeSelector": selector}})),
        )
    };
    let terms = json!({"nodeSelectorTerms": [{"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["a"]}]}]});
    let pinned = json!({"spec": {"affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": terms}}}});
    let desk = Desk::new(&objects![
        node("a")
            .taint("ToBeDeletedByClusterAutoscaler", "1", "NoSchedule")
            .taint("karpenter.sh/disrupted", "", "NoSchedule"),
        daemon_set("absent", json!({})),
        daemon_set("elsewhere", json!({"gpu": "yes"})),
        owned(
            pod("pending").request("cpu", "1").with(pinned),
            "DaemonSet",
            "pending"
        ),
    ]);
    desk.write(
        "cluster.json",
        desk.run("snapshot --snapshot cluster.json").stdout,
    );
    let result = desk.simulate(
        "--add-nodes 1 --like a",
        &[workload("Deployment", 3, pod("web").request("cpu", "1"))],
    );
    assert_eq!(placements(&result), "web-0:a-new-1 web-1:a-new-1 web-2:-");
}

#[test]
fn a_new_nodes_disk_is_empty() {
    let used = with(
        volume("used", "local", "a"),
        json!({"spec": {"capacity": {"storage": "90Gi"}}, "status": {"phase": "Bound"}}),
    );
    let desk = Desk::new(&objects![
        node("a"),
        storage_class("local"),
        csi_driver(),
        capacity("a", "local", "10Gi"),
        used,
        with(volume_claim("old", "local"), bound_to("used")),
    ]);
    for (size, placed) in [("100Gi", "db:a-new-1"), ("101Gi", "db:-")] {
        let claim = with(
            volume_claim("data", "local"),
            json!({"spec": {"resources": {"requests": {"storage": size}}}}),
        );
        assert_eq!(
            placements(&desk.simulate(
                "--add-nodes 1 --like a",
                &objects![claim, pod("db").with(mounting("data"))]
            )),
            placed
        );
    }
}

#[test]
fn the_status_of_a_budget_that_is_not_applied_yet_counts_for_nothing() {
    let ready = json!({"status": {"conditions": [{"type": "Ready", "status": "True"}]}});
    let web = owned(
        pod("web").label("app", "web").on("a").with(ready),
        "ReplicaSet",
        "web",
    );
    let budget = json!({
        "apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": {"name": "web"},
        "spec": {"selector": {"matchLabels": {"app": "web"}}, "maxUnavailable": 1}, "status": {"disruptionsAllowed": 0},
    });
    let result = Desk::new(&objects![node("a"), node("b"), web]).simulate("--drain a", &[budget]);
    assert_eq!(result["blockingBudgets"], json!([]));
}

#[test]
fn a_comparison_shows_the_notes_of_both_configs() {
    let desk = Desk::new(&objects![node("a")]);
    desk.write(
        "load.yaml",
        super::example("configs/load-metrics-server.yaml"),
    );
    let ran = desk.apply("simulate --compare load.yaml", &[pod("web").into()]);
    assert!(
        ran.stdout.contains("With load.yaml: LoadAware"),
        "{}",
        ran.stdout
    );
}
