//! The record of decisions: the log, and `explain --server`.

use std::time::Duration;

use lab::{ControlPlane, HOSTNAME, Kubelet, Setup, node, pod, wait_for};
use serde_json::{Value, json};

use crate::support::{BINARY, json_of, pod_limit, text_of};

fn it_tells_what_became_of_each_pod(mode: &str, failure_policy: &str) {
    let plane = ControlPlane::start();
    plane.priority_classes(&[100]);
    plane
        .api
        .create_all([node("large").allocatable("cpu", "16"), node("small")]);
    let mut config = pod_limit(mode, HOSTNAME, 1);
    config["failurePolicy"] = failure_policy.into();
    let stack = Setup::new(BINARY, config)
        .args(&["--log-format=json"])
        .start_on(plane);
    let _kubelet = Kubelet::start(&stack.api, Duration::ZERO, Duration::ZERO);
    let ask = |name: &str| format!("explain {name} --server {}", stack.nodesift.url());
    let history = |name: &str, events: &[&str]| {
        wait_for(&format!("{name} to have {events:?}"), || {
            let output = crate::support::run(&stack.plane, &format!("{} -o json", ask(name)));
            let all = serde_json::from_slice::<Value>(&output.stdout).ok()?["history"].take();
            let mut all = all.as_array()?.clone();
            // How often a pod is tried while its victims leave is a matter of timing.
            all.dedup_by_key(|it| it["event"].clone());
            (all.iter().map(|it| &it["event"]).eq(events)).then_some(all)
        })
    };

    stack.api.create(pod("web").request("cpu", "2"));
    assert_eq!(stack.api.wait_bound("web"), "large");
    let placed = history("web", &["placed"])[0].take();
    assert_eq!(
        json!([placed["scores"]["name"], placed["runnerUp"]["name"]]),
        json!(["large", "small"])
    );
    assert!(placed["scores"]["total"].as_i64() > placed["runnerUp"]["total"].as_i64());
    // The other node is now the better one, but the record is of that time.
    stack
        .api
        .create(pod("filler").request("cpu", "14").on("large"));
    wait_for("the fresh verdict to differ", || {
        json_of(&stack.plane, &ask("web"))["chosen"] == "small"
    });
    let text = text_of(&stack.plane, &ask("web"));
    assert!(
        text.starts_with("default/web is on large.") && text.contains("small (runner-up)"),
        "{text}"
    );

    let limited = |name: &str| {
        pod(name)
            .label("app", "limited")
            .with(json!({"spec": {"nodeSelector": {HOSTNAME: "small"}}}))
    };
    let first = stack.api.create(limited("first"));
    stack.api.wait_bound("first");
    stack.api.create(limited("second"));
    stack.api.wait_unscheduled("second");
    stack.api.delete(&first);
    assert!(
        history("second", &["waited", "placed"])[0]["reason"]
            .to_string()
            .contains("pod limit")
    );

    stack.api.create(limited("urgent").priority(100));
    let evicted = history("second", &["waited", "placed", "evicted"])[2].take();
    assert!(
        evicted["reason"]
            .to_string()
            .contains("nodesift preempted it for default/urgent")
    );
    stack.api.wait_bound("urgent");
    stack
        .api
        .create(pod("huge").priority(100).request("cpu", "15"));
    let evicted = history("web", &["placed", "evicted"])[1].take();
    assert!(
        evicted["reason"]
            .to_string()
            .contains("kube-scheduler preempted it for default/huge")
    );
    assert_eq!(
        history("huge", &["waited", "placed"])[0]["rejectedBy"],
        "kube-scheduler"
    );

    let log = stack.nodesift.process.log();
    let lines: Vec<Value> = log
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect();
    let about = |name: &str| {
        let own = lines
            .iter()
            .filter(|it| it["pod"] == name || it["victim"] == name);
        let decisions =
            own.filter(|it| it["target"] == "nodesift::decisions" && it["reason"].is_string());
        Vec::from_iter(decisions.map(|it| it["message"].as_str().unwrap()))
    };
    assert_eq!(
        about("default/second"),
        ["rejected a pod", "placed a pod", "evicted a pod"]
    );
    assert_eq!(about("default/web"), ["placed a pod", "evicted a pod"]);
}

#[test]
fn it_tells_what_became_of_each_pod_in_advise_mode() {
    it_tells_what_became_of_each_pod("advise", "Fail");
}

#[test]
fn it_tells_what_became_of_each_pod_in_decide_mode_failing_open() {
    it_tells_what_became_of_each_pod("decide", "Ignore");
}
