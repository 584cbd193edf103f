//! The chart's scheduler and the default one, filling the same nodes at once.

use lab::{node_of, wait_for};
use serde_json::{Value, json};

use crate::guides::values;
use crate::operator::*;

/// Each worker holds five.
const SHARE: u32 = 19;
const ROOM: usize = 10;

/// Two Deployments grow at once, to more than fits. Returns how many of their pods the kubelets rejected.
fn rejected_in_a_rush(start: &str) -> usize {
    sh(start);
    let is_in = |phase: &str, pods: &[Value]| {
        pods.iter()
            .filter(|it| it["status"]["phase"] == phase)
            .count()
    };
    let rejected = wait_for("the nodes to be full", || {
        let pods = pods("");
        let bound = pods.iter().filter_map(node_of).count();
        let rejected = is_in("Failed", &pods);
        (is_in("Running", &pods) == ROOM && bound == ROOM + rejected).then_some(rejected)
    });
    sh("kubectl scale deployments --all --replicas 0; kubectl delete pods --all");
    wait_for("the pods to go", || get("pods")["items"][0].is_null());
    rejected
}

const SCALE_UP: &str = "kubectl scale deployments --all --replicas 6";
/// As when an autoscaler's new nodes get ready.
const NEW_NODES: &str = "
    kubectl cordon w1 w2
    kubectl scale deployments --all --replicas 6
    until [ $(kubectl get pods -o yaml | grep -c 'reason: Unschedulable') = 12 ]; do sleep 0.2; done
    kubectl uncordon w1 w2";

fn install_beside_the_default(routing: Value) -> Turn {
    let turn = Turn::take();
    let mut values = on_control_plane(values("pack-a-cluster", "Turn it on"));
    values["routing"] = json!({"namespaces": routing});
    turn.install(&values);
    create(&bare_pod("probe", "nodesift", 0));
    wait_ready("probe", 1);
    sh("kubectl delete pod probe");
    create(&deployment("ours", "nodesift", 0, SHARE));
    create(&deployment("theirs", "default-scheduler", 0, SHARE));
    turn
}

#[test]
fn with_all_namespaces_routed_no_kubelet_rejects_a_pod() {
    let _turn = install_beside_the_default(json!(["*"]));
    assert_eq!(rejected_in_a_rush(NEW_NODES), 0);
}

/// A race remains. Without the wait for the other scheduler, each rush for new nodes costs about two pods.
#[test]
fn nodesift_leaves_the_last_room_to_the_default_scheduler() {
    let rounds = std::env::var("RUSHES").map_or(3, |it| it.parse().unwrap());
    let _turn = install_beside_the_default(json!([]));
    let [scaling_up, new_nodes] = [SCALE_UP, NEW_NODES].map(|start| {
        (0..rounds)
            .map(|_| rejected_in_a_rush(start))
            .sum::<usize>()
    });
    println!(
        "pods rejected in {rounds} rushes: {scaling_up} in scaling up, {new_nodes} on new nodes"
    );
    assert!(new_nodes < rounds);
}
