//! What a plan of `consolidate` tells the one who runs it, and the one who decides on it.

use lab::{ZONE, node, pod};

use super::*;

fn sized(name: &str, cpu: &str) -> lab::Pod {
    pod(name).request("cpu", cpu)
}

fn plan(desk: &Desk, flags: &str) -> Value {
    desk.run(&format!(
        "consolidate --snapshot cluster.json -o json {flags}"
    ))
    .json()
}

#[test]
fn the_commands_start_a_single_replica_first_and_wait_for_each_replacement() {
    let cluster = [
        objects![node("a"), node("b")].to_vec(),
        running("Deployment", pod("single"), &["a"], json!({})),
        running("Deployment", pod("web"), &["a", "b"], json!({})),
        running("StatefulSet", pod("db"), &["a", "b", "b"], json!({})),
        running("Job", pod("sum"), &["a"], json!({})),
    ];
    let plan = plan(&Desk::new(&cluster.concat()), "--nodes a");
    let commands = [
        "kubectl cordon a",
        "kubectl rollout restart deployment/single -n default",
        "kubectl rollout status deployment/single -n default --timeout=10m",
        "kubectl drain a --ignore-daemonsets",
        "kubectl rollout status deployment/web -n default --timeout=10m",
        "kubectl wait statefulset/db -n default --for=jsonpath=.status.readyReplicas=3 --timeout=10m",
    ];
    assert_eq!(plan["commands"], json!(commands));
    let of = |pod: &str| {
        list(&plan["moves"])
            .iter()
            .find(|it| it["pod"] == pod)
            .unwrap()
            .clone()
    };
    assert_eq!(of("default/single-0")["startsFirst"], true);
    assert_eq!(of("default/db-0")["risks"], json!([]));
    assert!(
        of("default/web-0")["risks"]
            .to_string()
            .contains("1 of 2 Ready pods")
    );
    assert!(
        of("default/sum-0")["risks"]
            .to_string()
            .contains("its work starts over")
    );
}

/// Eight nodes of 4 CPUs in two zones, each with one replica of 1 CPU.
fn autoscaled(most: u64) -> Desk {
    let names = ["a", "b", "c", "d", "e", "f", "g", "h"];
    let zoned = |(index, name): (usize, &&str)| {
        node(name)
            .label(ZONE, ["east", "west"][index % 2])
            .label("price", "0.5")
            .into()
    };
    let target = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"});
    let autoscaler = json!({
        "apiVersion": "autoscaling/v2", "kind": "HorizontalPodAutoscaler",
        "metadata": {"name": "web", "namespace": "default"}, "spec": {"scaleTargetRef": target, "maxReplicas": most},
    });
    let mut cluster = running("Deployment", sized("web", "1"), &names, json!({}));
    cluster.extend(names.iter().enumerate().map(zoned).chain([autoscaler]));
    Desk::new(&cluster)
}

#[test]
fn one_table_gives_the_nodes_and_the_cost_of_each_load() {
    let desk = autoscaled(17);
    let row = |load: &str, nodes: u32, covered: bool| json!({"load": load, "nodes": nodes, "price": f64::from(nodes) / 2.0, "covered": covered, "leftOver": 0});
    let expected = [
        row("today", 2, true),
        row("autoscalersMaximum", 5, false),
        row("zoneLoss", 4, false),
    ];
    assert_eq!(
        plan(&desk, "--price-label price")["scenarios"],
        json!(expected)
    );
    let for_peak = plan(&desk, "--price-label price --survive-peak");
    assert_eq!(list(&for_peak["remove"]).len(), 3);
    assert_eq!(
        list(&for_peak["scenarios"])[..2],
        [row("today", 2, true), row("autoscalersMaximum", 5, true)]
    );
    for flag in ["--survive-zone-loss", "--headroom 60"] {
        let rows = &plan(&desk, flag)["scenarios"];
        assert_eq!([0, 1, 2].map(|it| &rows[it]["nodes"]), [2, 5, 4], "{flag}");
    }
    for format in ["text", "html"] {
        let output = desk.run(&format!(
            "consolidate --snapshot cluster.json --price-label price -o {format}"
        ));
        for figure in [
            "That saves 3.00 of 4.00 (75%)",
            "5 (62%)",
            "2.50 (62%)",
            "--survive-peak keeps more",
        ] {
            assert!(
                output.stdout.contains(figure),
                "{figure}: {}",
                output.stdout
            );
        }
    }
}

#[test]
fn a_maximum_beyond_the_whole_cluster_is_counted_and_not_placed() {
    let peak = &plan(&autoscaled(2_000_000_032), "")["scenarios"][1];
    assert_eq!(
        (&peak["nodes"], &peak["leftOver"]),
        (&json!(8), &json!(2_000_000_000))
    );
}

#[test]
fn a_workload_without_pods_has_a_maximum_and_a_leaving_node_has_no_cost() {
    let autoscaler = json!({
        "apiVersion": "autoscaling/v2", "kind": "HorizontalPodAutoscaler", "metadata": {"name": "idle", "namespace": "default"},
        "spec": {"scaleTargetRef": {"kind": "Deployment", "name": "idle"}, "maxReplicas": 3},
    });
    let leaving = node("d").taint("karpenter.sh/disrupted", "", "NoSchedule");
    let nodes = [node("a"), node("b"), node("c"), leaving].map(|it| it.label("price", "1").into());
    let idle = running("Deployment", sized("idle", "2"), &[], json!({}));
    let plan = plan(
        &Desk::new(&[&nodes[..], &idle, &[autoscaler]].concat()),
        "--price-label price",
    );
    assert_eq!([0, 1].map(|it| &plan["scenarios"][it]["nodes"]), [0, 2]);
    assert_eq!(
        (&plan["price"]["before"], &plan["leaving"]),
        (&json!(3.0), &json!(["d"]))
    );
}

#[test]
fn a_drain_is_told_of_the_empty_dir_of_a_pod_that_is_ending() {
    let ending = json!({"metadata": {"deletionTimestamp": lab::now()}, "spec": {"volumes": [{"name": "tmp", "emptyDir": {}}]}});
    let ending = pod("web").with(ending).on("a");
    let plan_with = |pod: lab::Pod| plan(&Desk::new(&objects![node("a"), pod]), "");
    assert_eq!(
        plan_with(owned(ending.clone(), "ReplicaSet", "web"))["withEmptyDirs"],
        json!(["a"])
    );
    assert_eq!(plan_with(ending)["remove"], json!([]));
}

#[test]
fn it_names_the_services_on_one_node_or_in_one_zone() {
    let zoned = [("a", "east"), ("b", "west"), ("c", "west")]
        .map(|(name, zone)| node(name).label(ZONE, zone).into());
    let cluster = [
        zoned.to_vec(),
        running("Deployment", pod("api"), &["b", "c"], json!({})),
        running("Deployment", pod("web"), &["a", "b", "c"], json!({})),
    ];
    let desk = Desk::new(&cluster.concat());
    let place =
        |pods: u32, nodes: u32, zones: u32| json!({"pods": pods, "nodes": nodes, "zones": zones});
    let expected = json!([
        {"workload": "Deployment default/web", "worse": true, "before": place(3, 3, 2), "after": place(3, 2, 1)},
        {"workload": "Deployment default/api", "worse": false, "before": place(2, 2, 1), "after": place(2, 2, 1)},
    ]);
    assert_eq!(plan(&desk, "--nodes a")["concentrated"], expected);
    let page = desk
        .run("consolidate --snapshot cluster.json --nodes a -o html")
        .stdout;
    assert!(
        page.contains("<td>3 pods on 3 nodes in 2 zones</td><td>3 pods on 2 nodes in 1 zone</td>")
    );
}
