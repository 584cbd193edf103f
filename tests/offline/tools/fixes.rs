//! Fixes are ones that the user can make, and `check` guesses only at real slips.

use lab::claims::{
    capacity, claiming_from, csi_driver, gpu_class, gpu_template, gpus, mounting, storage_class,
    volume_claim, with,
};
use lab::{HOSTNAME, node, pod, profile_with};

use super::*;

#[track_caller]
fn assert_first_fix(explanation: &Value, words: &str) {
    let changes = list(&explanation["fixes"][0]["changes"]);
    assert!(
        matches!(changes, [only] if only.as_str().unwrap().contains(words)),
        "{}",
        explanation["fixes"]
    );
}

#[test]
fn a_spread_names_its_empty_domain_and_can_honour_taints() {
    let web = |name: &str| pod(name).label("app", "web").spread(HOSTNAME, "web");
    let desk = Desk::new(&objects![
        node("a"),
        node("control").taint("k", "", "NoSchedule"),
        web("old").on("a")
    ]);
    let explanation = desk.explain(web("new"));
    assert!(
        explanation["nodes"]
            .to_string()
            .contains("the emptiest, control, has 0")
    );
    assert_first_fix(&explanation, "set nodeTaintsPolicy: Honor");
}

#[test]
fn volumes_and_devices_suggest_what_would_fit() {
    let desk = Desk::new(&objects![
        node("a"),
        storage_class("local"),
        csi_driver(),
        capacity("a", "local", "40Gi"),
        gpu_class(),
        gpus("a", 3),
        gpu_template("eight", 8),
        with(
            volume_claim("data", "local"),
            json!({"spec": {"resources": {"requests": {"storage": "60Gi"}}}})
        ),
    ]);
    assert_first_fix(
        &desk.explain(pod("db").with(mounting("data"))),
        "create the claim data with 40Gi, not 60Gi",
    );
    assert_first_fix(
        &desk.explain(pod("train").with(claiming_from("eight"))),
        "lower the count from 8 to 3",
    );
}

#[test]
fn policies_say_what_they_wait_for() {
    let desk = Desk::new(&objects![node("a")]);
    for (policy, arguments, words) in [
        (
            "DaemonReady",
            json!({"daemons": [{"namespace": "kube-system", "selector": {"matchLabels": {"app": "cni"}}}]}),
            "get the daemons on a Ready",
        ),
        (
            "Rules",
            json!({"filters": [{"name": "never", "expression": "false"}]}),
            "to meet the rule never",
        ),
    ] {
        desk.write(
            "config.json",
            json!({"profiles": [profile_with(&json!({policy: arguments}))]}).to_string(),
        );
        assert_first_fix(
            &desk
                .apply(
                    "explain -o json --config config.json",
                    &objects![pod("web")],
                )
                .json(),
            words,
        );
    }
}

#[test]
fn check_tells_slips_from_foreign_retired_and_idle_plugins() {
    let desk = Desk::new(&[]);
    for (point, set, name, is_valid, says) in [
        (
            "score",
            "enabled",
            "ImageLocalty",
            false,
            "did you mean `ImageLocality`?",
        ),
        (
            "score",
            "enabled",
            "NodeResourcesAllocatable",
            false,
            "If it is another scheduler's, leave it out",
        ),
        (
            "score",
            "enabled",
            "NodeResourcesFitPlus",
            false,
            "If it is another scheduler's, leave it out",
        ),
        (
            "score",
            "enabled",
            "SelectorSpread",
            false,
            "no longer part of kube-scheduler",
        ),
        ("score", "disabled", "NodeResourcesLeastAllocated", true, ""),
        (
            "multiPoint",
            "enabled",
            "GangScheduling",
            true,
            "GangScheduling is enabled but does nothing here",
        ),
        (
            "reserve",
            "enabled",
            "DevicePacking",
            true,
            "on at none of filter, postFilter and score",
        ),
    ] {
        desk.write(
            "config.json",
            json!({"profiles": [{"plugins": {point: {set: [{"name": name}]}}}]}).to_string(),
        );
        let ran = desk.run("check config.json");
        assert!(
            (ran.status == 0) == is_valid
                && ran.stderr.contains(says)
                && ran.stderr.is_empty() == says.is_empty(),
            "{name}: {}",
            ran.stderr
        );
    }
}
