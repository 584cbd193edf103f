//! The plan that `serve` would carry out, as `consolidate` shows it.

use lab::{node, pod};

use super::*;

const SAFE: &str = "cluster-autoscaler.kubernetes.io/safe-to-evict";

fn web() -> lab::Pod {
    pod("web").request("cpu", "1")
}

/// Node `b` stays, for a pod that has no controller.
fn plan(rebalance: Value, node_a: lab::Node, objects: &[Value]) -> Value {
    let desk = Desk::new(&[&objects![node_a, node("b"), pod("bare").on("b")], objects].concat());
    desk.write("config.json", json!({"rebalance": rebalance}).to_string());
    (desk.run("consolidate --snapshot cluster.json --config config.json -o json")).json()
}

#[track_caller]
fn assert_a_stays(plan: &Value, cause: &str) {
    let kept = list(&plan["kept"]).iter().find(|it| it["node"] == "a");
    assert!(
        kept.is_some_and(|it| it["reason"].to_string().contains(cause)),
        "{plan}"
    );
}

#[test]
fn pods_go_one_at_a_time_so_two_on_one_node_cover_each_other() {
    let plan = plan(
        json!({}),
        node("a"),
        &running("StatefulSet", web(), &["a", "a"], json!({})),
    );
    assert_eq!(
        (&plan["remove"], &plan["commands"]),
        (&json!(["a"]), &json!([]))
    );
    assert_eq!(list(&plan["moves"]).len(), 2);
}

#[test]
fn a_jobs_work_starts_over_only_if_it_is_marked_safe() {
    let job = |pod| {
        plan(
            json!({}),
            node("a"),
            &running("Job", pod, &["a"], json!({})),
        )
    };
    assert_a_stays(&job(web()), "work would start over");
    assert_eq!(job(web().annotation(SAFE, "true"))["remove"], json!(["a"]));
}

#[test]
fn what_is_young_cordoned_or_needed_as_headroom_stays() {
    let pair = |pod| running("StatefulSet", pod, &["a", "b"], json!({}));
    let young = json!({"metadata": {"creationTimestamp": lab::now()}});
    let cordoned = node("a").with(json!({"spec": {"unschedulable": true}}));
    assert_a_stays(&plan(json!({}), cordoned, &pair(web())), "cordoned");
    let new_node = node("a").with(young.clone());
    assert_a_stays(
        &plan(json!({}), new_node, &pair(web())),
        "joined less than settleTime ago",
    );
    assert_a_stays(
        &plan(json!({}), node("a"), &pair(web().with(young))),
        "started less than settleTime ago",
    );
    assert_a_stays(
        &plan(json!({"headroom": 51}), node("a"), &pair(web())),
        "less than 51% of cpu",
    );
    assert_eq!(
        plan(json!({"headroom": 50}), node("a"), &pair(web()))["remove"],
        json!(["a"])
    );
}
