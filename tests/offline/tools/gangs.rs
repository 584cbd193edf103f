//! Coscheduling in the commands that only read, and its choice of domains.

use lab::{Node, Pod, node, pod};
use serde_json::{Value, json};

use super::{Desk, example, list, objects, workload};

const REQUIRED: &str = "nodesift/required-topology";
const PREFERRED: &str = "nodesift/preferred-topology";

/// Each rack as its block, its name and its number of nodes.
fn racks(racks: &[(&str, &str, usize)]) -> Vec<Value> {
    let nodes = |&(block, rack, size): &(&str, &str, usize)| {
        let one = |index| -> Node {
            node(&format!("{block}.{rack}.{index}"))
                .label("block", block)
                .label("rack", rack)
        };
        Vec::from_iter((0..size).map(one).map(Value::from))
    };
    racks.iter().flat_map(nodes).collect()
}

fn desk(cluster: &[Value]) -> Desk {
    let desk = Desk::new(cluster);
    desk.write("config.yaml", example("configs/training-jobs.yaml"));
    desk
}

/// Takes a whole node.
fn worker(name: &str, size: usize) -> Pod {
    pod(name)
        .request("cpu", "4")
        .annotation("nodesift/min-members", &size.to_string())
}

/// The rack of each member, by rank.
fn racks_of(cluster: &[Value], size: usize, topology: &[(&str, &str)]) -> String {
    let pod = (topology.iter()).fold(worker("job", size), |pod, (key, value)| {
        pod.annotation(key, value)
    });
    let result = desk(cluster).simulate("--config config.yaml", &[workload("Job", size, pod)]);
    let rack = |one: &'_ Value| {
        one["node"]
            .as_str()
            .map_or("-", |it| it.rsplit_once('.').unwrap().0)
            .to_owned()
    };
    Vec::from_iter(list(&result["placements"]).iter().map(rack)).join(" ")
}

#[test]
fn a_required_label_gets_the_tightest_domain_that_holds_the_group() {
    let cluster = racks(&[("a", "1", 5), ("a", "2", 2), ("b", "3", 3)]);
    assert_eq!(racks_of(&cluster, 3, &[(REQUIRED, "rack")]), "b.3 b.3 b.3");
    assert_eq!(racks_of(&cluster, 6, &[(REQUIRED, "rack")]), "- - - - - -");
    assert_eq!(
        racks_of(&cluster, 6, &[(REQUIRED, "block"), (PREFERRED, "rack")]),
        "a.1 a.1 a.1 a.1 a.1 a.2"
    );
}

#[test]
fn preferred_labels_take_as_few_domains_as_possible_with_neighbours_together() {
    let cluster = racks(&[
        ("a", "1", 2),
        ("a", "2", 3),
        ("a", "3", 1),
        ("b", "1", 4),
        ("c", "1", 2),
    ]);
    let placed = |size| racks_of(&cluster, size, &[(PREFERRED, "rack, block")]);
    assert_eq!(placed(4), "b.1 b.1 b.1 b.1");
    assert_eq!(placed(5), "a.2 a.2 a.2 a.1 a.1");
    assert_eq!(placed(8), "a.2 a.2 a.2 a.1 a.1 a.3 c.1 c.1");
    assert!(placed(12).ends_with("b.1 b.1 b.1 b.1 c.1 c.1"));
}

#[test]
fn simulate_and_explain_say_what_the_group_lacks() {
    let desk = desk(&racks(&[("a", "r1", 14), ("a", "r2", 9)]));
    let job = [workload(
        "Job",
        16,
        worker("train", 16).annotation(REQUIRED, "rack"),
    )];
    for command in ["simulate", "explain"] {
        let ran = desk.apply(&format!("{command} --config config.yaml"), &job);
        let text = Vec::from_iter(ran.stdout.split_whitespace()).join(" ");
        assert!(
            ran.status == 1
                && text.contains(
                    "needs room for 16 pods in one rack; r1 has room for 14 (Insufficient cpu)"
                ),
            "{text}"
        );
    }
    let fitting = desk
        .apply(
            "explain -o json --config config.yaml",
            &[workload(
                "Job",
                9,
                worker("train", 9).annotation(REQUIRED, "rack"),
            )],
        )
        .json();
    assert_eq!(fitting["group"]["members"].as_object().unwrap().len(), 9);
    assert!(fitting["chosen"].as_str().unwrap().starts_with("a.r2."));
    assert_eq!(desk.apply("simulate", &job).status, 0, "without the plugin");
}

#[test]
fn a_start_order_that_would_deadlock_fails_the_simulation() {
    let (desk, mut set) = (
        desk(&racks(&[("a", "1", 3)])),
        workload("StatefulSet", 3, worker("db", 3)),
    );
    let result = desk.simulate("--config config.yaml", &[set.clone()]);
    assert!(
        result["workloads"]
            .to_string()
            .contains("podManagementPolicy: Parallel"),
        "{result}"
    );
    set["spec"]["podManagementPolicy"] = "Parallel".into();
    assert_eq!(
        desk.apply("simulate --config config.yaml", &[set]).status,
        0
    );
}

#[test]
fn the_list_of_what_waits_names_groups_and_a_snapshot_keeps_finished_members() {
    let member = |name: &str, group: &str| pod(name).label("scheduling.x-k8s.io/pod-group", group);
    let group = |name: &str| json!({"apiVersion": "scheduling.x-k8s.io/v1alpha1", "kind": "PodGroup", "metadata": {"name": name}, "spec": {"minMember": 2}});
    let done = member("done", "ending")
        .on("n")
        .with(json!({"status": {"phase": "Succeeded"}}));
    let desk = desk(&objects![
        node("n"),
        group("ending"),
        done,
        member("last", "ending"),
        group("short"),
        member("only", "short")
    ]);
    desk.write(
        "saved.json",
        desk.run("snapshot --snapshot cluster.json").stdout,
    );
    assert_eq!(
        desk.run("explain last --config config.yaml --snapshot saved.json")
            .status,
        0
    );
    let listed = desk
        .run("explain -A -o json --config config.yaml --snapshot saved.json")
        .json();
    let causes = list(&listed["workloads"]).iter().map(|it| &it["causes"][0]);
    let of_groups: Vec<_> = causes.filter(|it| it["kind"] == "groupWaits").collect();
    assert_eq!(of_groups.len(), 1);
    assert!(
        of_groups[0]["summary"]
            .as_str()
            .unwrap()
            .contains("needs 2 members and has 1")
    );
}

#[test]
fn consolidate_moves_no_member() {
    let member = super::owned(pod("member").member_of("g", 1), "ReplicaSet", "set").on("a");
    let plan = desk(&objects![node("a"), node("b"), member])
        .run("consolidate -o json --config config.yaml --snapshot cluster.json")
        .json();
    assert_eq!(plan["remove"], json!(["b"]));
    assert!(
        plan["kept"][0]["reason"]
            .as_str()
            .unwrap()
            .contains("is a member of a pod group")
    );
}

#[test]
fn check_takes_a_profile_with_permit_alone_and_warns_of_failing_open() {
    let desk = Desk::new(&[]);
    let enabled = json!({"enabled": [{"name": "Coscheduling"}]});
    let profile = json!({"plugins": {"queueSort": enabled, "permit": enabled, "reserve": enabled}});
    desk.write(
        "config.json",
        json!({"failurePolicy": "Ignore", "profiles": [profile]}).to_string(),
    );
    let ran = desk.run("check config.json");
    assert_eq!(ran.status, 0, "{}", ran.stderr);
    assert!((ran.stdout + &ran.stderr).contains("Coscheduling cannot promise whole groups"));
}

#[test]
fn a_member_in_place_or_of_another_shape_costs_no_further_rack() {
    let racks_used = |cluster: &[Value], pods: Vec<Pod>| {
        let member = |pod: Pod| {
            Value::from(
                pod.label("scheduling.x-k8s.io/pod-group", "g")
                    .annotation(PREFERRED, "rack"),
            )
        };
        let result = desk(cluster).simulate(
            "--config config.yaml",
            &Vec::from_iter(pods.into_iter().map(member)),
        );
        let rack = |one: &Value| one["node"].as_str().unwrap()[..3].to_owned();
        std::collections::BTreeSet::from_iter(list(&result["placements"]).iter().map(rack)).len()
    };
    let workers = |count, size| (0..count).map(move |index| worker(&format!("w-{index}"), size));
    let mut cluster = racks(&[("a", "1", 3), ("a", "2", 2), ("a", "3", 2), ("a", "4", 1)]);
    let launcher = worker("launcher", 5).request("memory", "1Gi");
    assert_eq!(
        racks_used(&cluster, workers(4, 5).chain([launcher]).collect()),
        2
    );
    cluster.push(worker("first", 4).member_of("g", 4).on("a.2.0").into());
    assert_eq!(racks_used(&cluster, workers(3, 4).collect()), 2);
}
