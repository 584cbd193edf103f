//! Packing, rebalancing and draining a cluster that is in use.

use lab::{node_of, wait_for};
use serde_json::{Value, json};

use crate::guides::{commands, values};
use crate::operator::*;

const APPS: [&str; 3] = ["a", "b", "c"];

fn each_app(scheduler: &str) -> Value {
    let items = APPS.map(|name| deployment(name, scheduler, 1, 20));
    json!({"apiVersion": "v1", "kind": "List", "items": items})
}

fn nodes_in_use() -> usize {
    nodes_of(&Vec::from_iter(
        APPS.map(|app| wait_ready(app, 1).remove(0)),
    ))
    .len()
}

#[test]
fn packing_and_then_rebalancing_each_empty_a_node() {
    let turn = Turn::take();
    create(&each_app("default-scheduler"));
    assert_eq!(nodes_in_use(), 2);
    turn.install(&on_control_plane(values("pack-a-cluster", "Turn it on")));
    for app in APPS {
        let patch = json!({"spec": {"template": {"spec": {"schedulerName": "nodesift"}}}});
        sh(&format!(
            "kubectl patch deployment {app} -p '{patch}'; kubectl rollout status deployment {app}"
        ));
    }
    wait_for("one node to be in use", || nodes_in_use() == 1);

    // A peak leaves a pod on the other node.
    create(&deployment("peak", "nodesift", 1, 30));
    wait_ready("peak", 1);
    create(&deployment("late", "nodesift", 1, 20));
    wait_ready("late", 1);
    sh("kubectl delete deployment peak");
    assert_eq!(nodes_of(&pods("")).len(), 2);

    let mut values = on_control_plane(values("keep-a-cluster-tight", "dry run"));
    values["config"]["rebalance"]["settleTime"] = "1s".into();
    turn.upgrade(&values);
    let would_move = commands("keep-a-cluster-tight", "dry run");
    wait_for("the dry run", || try_on("cp", &would_move).is_ok());
    assert_eq!(nodes_of(&pods("")).len(), 2);

    lab::merge(
        &mut values,
        json!({"config": {"rebalance": {"dryRun": null}}}),
    );
    turn.upgrade(&values);
    wait_for("the move", || nodes_of(&pods("")).len() == 1);
    wait_ready("late", 1);
    let events = sh(&commands("keep-a-cluster-tight", "Turn it on"));
    assert!(
        events.contains("Moving") && !events.contains("RebalanceStopped"),
        "{events}"
    );
    wait_for("no pod to be out of its ReplicaSet", || {
        pods("-l nodesift/released-from").is_empty()
    });
    sh(&commands("keep-a-cluster-tight", "Turn it off"));
    assert!(!get("pods").to_string().contains("deletion-cost"));
}

#[test]
fn the_replicas_move_in_a_drain_and_part_at_the_next_rollout() {
    let turn = Turn::take();
    turn.install(&json!({}));
    assert_eq!(nodes_of(&replicas()).len(), 2);
    let plan = sh("nodesift consolidate");
    assert!(plan.starts_with("1 of "), "{plan}");
    let (_, steps) = plan.split_once("stop if one fails\n").unwrap();
    assert!(
        steps.contains("kubectl drain") && !steps.contains("emptydir"),
        "{steps}"
    );
    sh(steps);
    assert_eq!(nodes_of(&replicas()).len(), 1);
    create(&bare_pod("during", "nodesift", 5));
    assert_eq!(
        node_of(&wait_ready("during", 1)[0]),
        node_of(&replicas()[0])
    );

    sh("kubectl uncordon w1 w2
        kubectl rollout restart -n nodesift deployment/nodesift
        kubectl rollout status -n nodesift deployment/nodesift");
    assert_eq!(Vec::from_iter(nodes_of(&replicas())), WORKERS);
}
