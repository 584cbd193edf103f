//! Each kind of outage, and the guide's way out.

use std::time::Instant;

use lab::{is_ready, name_of, node_of, wait_for};
use serde_json::{Value, json};

use crate::guides::commands;
use crate::operator::*;

fn failing_closed() -> Value {
    json!({"config": {"mode": "decide", "failurePolicy": "Fail", "batch": true}})
}

/// The status of nodesift's container in a replica.
fn container(replica: &Value) -> Value {
    let status = get(&format!("pod -n nodesift {}", name_of(replica)))["status"].take();
    let lists = ["initContainerStatuses", "containerStatuses"].map(|it| status[it].as_array());
    let mut all = lists.into_iter().flatten().flatten();
    all.find(|it| it["name"] == "nodesift").unwrap().clone()
}

fn wait_bound(name: &str) {
    wait_for("a node", || node_of(&get(&format!("pod {name}"))).is_some());
}

#[test]
fn with_ignore_pods_are_placed_even_if_nodesift_never_starts() {
    let install = commands("install", "Install").replace(" --wait", "");
    for broken in [
        json!({"extraArgs": ["--no-such-flag"]}),
        json!({"image": {"tag": "missing"}}),
    ] {
        let _turn = Turn::take();
        write("values.yaml", &broken);
        sh(&install);
        create(&bare_pod("web", "nodesift", 5));
        wait_ready("web", 1);
        assert!(!replicas().iter().any(is_ready));
    }
}

/// The kubelet restarts a hung nodesift after about 30 s. The standby must have taken over by then.
#[test]
fn with_fail_the_standby_takes_over_from_a_hung_nodesift() {
    let rounds = std::env::var("HANGS").map_or(2, |it| it.parse().unwrap());
    let turn = Turn::take();
    turn.install(&failing_closed());
    for round in 0..rounds {
        // After a restart the kubelet backs off, which would make the next round easier.
        let hung = leader();
        let (node, id) = (
            node_of(&hung).unwrap(),
            container(&hung)["containerID"].take(),
        );
        let pod = bare_pod(&format!("web-{round}"), "nodesift", 0);
        let task = id.as_str().unwrap().trim_start_matches("containerd://");
        try_on(node, &format!("ctr -n k8s.io task kill -s SIGSTOP {task}")).unwrap();
        let since = Instant::now();
        create(&pod);
        wait_bound(name_of(&pod));
        println!("a pod was bound {:.0?} after the hang", since.elapsed());
        assert_ne!(name_of(&leader()), name_of(&hung));
        assert_eq!(container(&hung)["containerID"], id);

        try_on(node, &format!("ctr -n k8s.io task kill -s SIGKILL {task}")).unwrap();
        sh(&format!(
            "kubectl delete pod -n nodesift {}; kubectl rollout status -n nodesift deployment/nodesift",
            name_of(&hung)
        ));
    }
}

#[test]
fn the_guides_upgrade_ends_an_outage_from_a_config_edited_by_hand() {
    let turn = Turn::take();
    turn.install(&failing_closed());
    sh(
        r#"kubectl patch configmap -n nodesift nodesift -p '{"data": {"config.yaml": "mode: decid"}}'
          kubectl delete pods -n nodesift --all"#,
    );
    create(&bare_pod("web", "nodesift", 5));
    wait_for("the log to name the cause", || {
        let log = |it: &Value| try_on("cp", &format!("kubectl logs -n nodesift {}", name_of(it)));
        replicas()
            .iter()
            .any(|it| log(it).is_ok_and(|it| it.contains("decid")))
    });
    assert_eq!(node_of(&get("pod web")), None);

    sh(&commands("outage", "Get pods placed again"));
    wait_ready("web", 1);
    sh("kubectl rollout status -n nodesift deployment/nodesift");
}

/// Plugs the node in again when dropped.
struct Lost(String);

impl Drop for Lost {
    fn drop(&mut self) {
        cluster(&["plug", &self.0, "up"]);
    }
}

#[test]
fn pods_are_routed_and_placed_while_the_leaders_node_is_lost() {
    let turn = Turn::take();
    turn.install(&json!({"routing": {"namespaces": ["default"]}}));
    let pod = bare_pod("web", "default-scheduler", 0);
    write("pod.json", &pod);
    let routed = |count: usize| {
        let create =
            "kubectl create -f pod.json --dry-run=server -o 'jsonpath={.spec.schedulerName} '";
        let names = sh(&format!("for _ in $(seq {count}); do {create}; done"));
        names.matches("nodesift").count()
    };
    wait_for("routing", || routed(1) == 1);

    let lost = Lost(node_of(&leader()).unwrap().to_owned());
    assert!(cluster(&["plug", &lost.0, "down"]).status.success());
    let since = Instant::now();
    let count = routed(10);
    println!("{count} of 10 pods were routed, in {:.1?}", since.elapsed());
    // Each call is a toss of the Service's coin, until one reaches the replica that is left.
    assert!(count >= 7, "{count}");
    create(&bare_pod("web", "nodesift", 0));
    wait_bound("web");
    println!("a pod was bound {:.0?} after the loss", since.elapsed());
}
