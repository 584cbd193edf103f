use lab::{merge, node, pod};

use super::*;

/// Each hard policy, set so that `applicant` fails on the node `closed` and passes on `open`.
fn each_policy(common: &Value) -> impl Iterator<Item = (&'static str, World)> {
    let policies = [
        ("LoadAware", json!({"maxAge": "1h"})),
        ("ResourcePacking", json!({"scarce": ["example.com/gpu"]})),
        (
            "PodLimit",
            json!({"rules": [{"selector": {"matchLabels": {"app": "web"}}, "max": 1}]}),
        ),
        (
            "StartupThrottle",
            json!({"maxStarting": 1, "startupTimeout": "1h"}),
        ),
        (
            "DaemonReady",
            json!({"daemons": [{"namespace": "net", "selector": {}}]}),
        ),
        ("LimitOvercommit", json!({})),
        (
            "Rules",
            json!({"filters": [{"name": "open", "expression": "node.metadata.name == 'open'"}]}),
        ),
    ];
    policies.into_iter().map(|(name, mut args)| {
        merge(&mut args, common.clone());
        let closed = node("closed").allocatable("example.com/gpu", "1");
        let mut world = World::new(json!({name: args}), [closed, node("open")]);
        world.put(
            pod("big")
                .label("app", "web")
                .limit("cpu", "8")
                .on("closed"),
        );
        world.put(ready(pod("cni").namespace("net").on("open"), true));
        world.sample(Measure::Cpu, &[("closed", 0.9), ("open", 0.1)]);
        (name, world)
    })
}

fn applicant() -> lab::Pod {
    created(pod("web"), 0).label("app", "web").limit("cpu", "1")
}

#[test]
fn filter_and_bind_both_enforce_each_policy() {
    for (name, mut world) in each_policy(&json!({})) {
        assert_eq!(world.passing(&applicant()), "open", "{name}");
        assert!(!world.bind(&applicant(), "closed"), "{name}");
        assert!(world.bind(&applicant(), "open"), "{name}");
    }
}

#[test]
fn system_pods_are_exempt_from_all_but_rules_unless_told_otherwise() {
    let owner = json!({"kind": "DaemonSet", "name": "agent", "controller": true});
    let system_pods = [
        json!({"metadata": {"ownerReferences": [owner]}}),
        json!({"spec": {"priorityClassName": "system-node-critical"}}),
        json!({"spec": {"priorityClassName": "system-cluster-critical"}}),
    ];
    for setting in [None, Some(true), Some(false)] {
        for (name, mut world) in each_policy(&json!({"exemptSystemPods": setting})) {
            let is_exempt = setting.unwrap_or(name != "Rules");
            for fields in &system_pods {
                let passing = world.passing(&applicant().with(fields.clone()));
                assert_eq!(
                    passing.contains("closed"),
                    is_exempt,
                    "{name} {setting:?} {fields}"
                );
            }
        }
    }
}

#[test]
fn a_policy_applies_only_to_the_pods_that_it_is_narrowed_to() {
    for (common, applies) in [
        (json!({"namespaces": ["default", "other"]}), true),
        (json!({"namespaces": ["other"]}), false),
        (json!({"exemptNamespaces": ["other"]}), true),
        (
            json!({"namespaces": ["default"], "exemptNamespaces": ["default"]}),
            false,
        ),
        (
            json!({"podSelector": {"matchLabels": {"app": "web"}}}),
            true,
        ),
        (
            json!({"podSelector": {"matchLabels": {"app": "db"}}}),
            false,
        ),
    ] {
        for (name, mut world) in each_policy(&common) {
            assert_eq!(
                world.passing(&applicant()) == "open",
                applies,
                "{name} {common}"
            );
            assert!(
                applies || world.scores(&applicant()) == [0, 0],
                "{name} {common}"
            );
        }
    }
}

#[test]
fn a_rule_becomes_a_preference_after_the_wait() {
    for (name, mut world) in each_policy(&json!({"giveUpAfter": "10m"})) {
        assert!(
            world.engine.settings().profiles[0].changes_with_time(),
            "{name}"
        );
        world.wait(599);
        assert_eq!(world.passing(&applicant()), "open", "{name}");
        world.wait(1);
        assert_eq!(world.passing(&applicant()), "closed open", "{name}");
        let scores = world.scores(&applicant());
        assert!(scores[0] + 50 <= scores[1], "{name}: {scores:?}");
        assert!(world.bind(&applicant(), "closed"), "{name}");
    }
}

#[test]
fn a_dry_run_changes_no_decision() {
    for (name, mut world) in each_policy(&json!({"dryRun": true})) {
        assert_eq!(world.passing(&applicant()), "closed open", "{name}");
        assert_eq!(world.scores(&applicant()), [0, 0], "{name}");
        assert!(world.bind(&applicant(), "closed"), "{name}");
    }
}

#[test]
fn pods_are_evicted_only_where_that_helps() {
    let urgent =
        ranked(applicant(), 10).with(json!({"spec": {"nodeSelector": {lab::HOSTNAME: "closed"}}}));
    for (name, mut world) in each_policy(&json!({})) {
        let helps = ["PodLimit", "StartupThrottle", "LimitOvercommit"].contains(&name);
        assert_eq!(
            world.victims(&urgent),
            if helps { "big" } else { "" },
            "{name}"
        );
    }
}
