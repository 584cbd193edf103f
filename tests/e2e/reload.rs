//! Changing the config under a running nodesift, restarting it, and its probes in an outage.

use std::time::Duration;

use lab::{
    ControlPlane, Fault, HOSTNAME, Nodesift, Setup, holds_for, node, node_of, pod, wait_for,
};
use serde_json::{Value, json};

use crate::support::{A_WHILE, BINARY, Direct, config_with, pod_limit, project};

fn reloads(nodesift: &Nodesift, outcome: &str) -> u64 {
    let labels = [("file", "config"), ("outcome", outcome)];
    nodesift.metrics().count("nodesift_reloads_total", &labels)
}

/// One node, with one limited pod on it and another waiting.
fn full_node() -> lab::Stack {
    let plane = ControlPlane::start();
    plane.api.create(node("node"));
    plane
        .api
        .create(pod("first").label("app", "limited").on("node"));
    let stack = Setup::new(BINARY, pod_limit("advise", HOSTNAME, 1)).start_on(plane);
    stack.api.create(pod("second").label("app", "limited"));
    stack.api.wait_unscheduled("second");
    stack
}

#[test]
fn a_bad_config_changes_nothing_and_a_good_one_wakes_the_pods_that_it_admits() {
    let stack = full_node();
    let (nodesift, folder) = (&stack.nodesift, stack.plane.dir().join("config-map"));
    let publish = |text: &str| project(&folder, &[("config.yaml", text.as_bytes())]);
    publish(&pod_limit("advise", HOSTNAME, 1).to_string());
    std::fs::remove_file(nodesift.config_path()).unwrap();
    std::os::unix::fs::symlink(folder.join("config.yaml"), nodesift.config_path()).unwrap();

    let other_mode = pod_limit("decide", HOSTNAME, 2).to_string();
    let refusals = [
        ("mode: [", "not valid YAML"),
        ("", "the file is empty"),
        ("scores: row", "scores"),
        (&other_mode, "needs a new scheduler configuration"),
    ];
    for (done, (text, reason)) in (1..).zip(refusals) {
        publish(text);
        wait_for(reason, || reloads(nodesift, "refused") == done);
        let log = nodesift.process.log();
        assert!(log.lines().last().unwrap().contains(reason), "{log}");
        assert_eq!(nodesift.metrics().value("nodesift_config_current"), 0.0);
        // nodesift remembers a probe for a minute, so it must not be ahead of the pod that waits.
        let probe = pod(&format!("probe-{done}"))
            .label("app", "limited")
            .with(json!({"spec": {"priority": -1}}))
            .into();
        assert_eq!(nodesift.filter(&probe, &["node"])["NodeNames"], json!([]));
    }

    publish(&pod_limit("advise", HOSTNAME, 2).to_string());
    assert_eq!(stack.api.wait_bound("second"), "node");
    assert_eq!(reloads(nodesift, "ok"), 1);
    assert_eq!(nodesift.metrics().value("nodesift_config_current"), 1.0);
}

#[test]
fn a_pod_that_an_earlier_process_held_back_is_not_forgotten() {
    let mut stack = full_node();
    stack.nodesift.process.kill();
    let config = pod_limit("advise", HOSTNAME, 2).to_string();
    std::fs::write(stack.nodesift.config_path(), config).unwrap();
    assert_eq!(node_of(&stack.api.pod("second").unwrap()), None);
    stack.nodesift.restart();
    assert_eq!(stack.api.wait_bound("second"), "node");
}

#[test]
fn a_config_waits_for_the_kinds_that_it_adds() {
    let direct = Direct::start_on(ControlPlane::start(), "advise", &[]);
    let (nodesift, proxy) = (&direct.nodesift, &direct.proxy);
    let write = |config: Value| std::fs::write(nodesift.config_path(), config.to_string()).unwrap();
    let is_for_classes = |request: &lab::Request| request.path.contains("/priorityclasses");
    let requests = || proxy.requests().into_iter().filter(is_for_classes).count();

    // The list succeeds, so this also shows that a reload waits for the watch.
    proxy.inject(move |request| {
        let is_refused = is_for_classes(request) && request.path.contains("watch=true");
        if is_refused {
            Fault::Refuse(403)
        } else {
            Fault::None
        }
    });
    write(config_with("advise", "PreemptionGuard", json!({})));
    wait_for("the refusal", || reloads(nodesift, "refused") > 0);
    assert!(
        nodesift
            .process
            .log()
            .contains("may not watch priorityclasses")
    );

    proxy.heal();
    proxy.hold("priorityclasses");
    let before = requests();
    write(config_with(
        "advise",
        "PreemptionGuard",
        json!({"minRuntime": "1m"}),
    ));
    wait_for("the list", || requests() > before);
    holds_for(A_WHILE, "the old config serves", || {
        reloads(nodesift, "ok") == 0 && nodesift.client.status("/readyz") == Some(200)
    });
    proxy.heal();
    wait_for("the reload", || reloads(nodesift, "ok") > 0);
}

#[test]
fn readiness_follows_the_watches_and_liveness_does_not() {
    let mut direct = Direct::start_on(ControlPlane::start(), "advise", &[]);
    direct.plane.api_server.kill();
    let client = &direct.nodesift.client;
    holds_for(Duration::from_secs(5), "a short outage is borne", || {
        client.status("/readyz") == Some(200)
    });
    wait_for("readiness to fail", || {
        client.status("/readyz") == Some(503)
    });
    assert!(client.get("/readyz").body.contains("is broken"));
    assert_eq!(client.status("/livez"), Some(200));
    assert!(
        direct
            .nodesift
            .metrics()
            .value("nodesift_cache_age_seconds")
            >= 30.0
    );

    direct.plane.restart_api_server();
    direct.nodesift.wait_ready();
}
