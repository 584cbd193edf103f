//! Advice that works for somebody on call.

use lab::claims::{claiming_from, mounting, storage_class, volume_claim, with};
use lab::{node, pod};

use super::*;

fn waiting(kind: &str, count: usize, model: impl Fn(usize) -> lab::Pod) -> Vec<Value> {
    let old =
        json!({"metadata": {"creationTimestamp": "2026-01-01T00:00:00Z"}, "spec": {"priority": 0}});
    let one = |index| {
        let named = json!({"metadata": {"name": format!("web-{index}")}});
        owned(model(index).with(named).with(old.clone()), kind, "web").into()
    };
    (0..count).map(one).collect()
}

fn causes(cluster: &[Vec<Value>]) -> Value {
    let listed = Desk::new(&cluster.concat()).run("explain -A -o json --snapshot cluster.json");
    listed.json()["workloads"][0]["causes"].clone()
}

#[test]
fn no_condition_or_removal_is_to_be_tolerated() {
    for (taint, fix) in [
        (
            "node.kubernetes.io/unreachable",
            "bring back the nodes that are down",
        ),
        (
            "node.kubernetes.io/disk-pressure",
            "mend the nodes that report disk-pressure",
        ),
        (
            "node.cilium.io/agent-not-ready",
            "wait for the nodes that are still starting",
        ),
        ("ToBeDeletedByClusterAutoscaler", "[]"),
        ("karpenter.sh/disrupted", "[]"),
        ("example.com/pool", "tolerate example.com/pool"),
    ] {
        let tainted = |name| node(name).taint(taint, "", "NoSchedule");
        let explanation = Desk::new(&objects![tainted("a"), tainted("b")]).explain(pod("web"));
        let fixes = explanation["fixes"].to_string();
        assert!(
            fixes.contains(fix) && list(&explanation["fixes"]).len() < 2,
            "{fixes}"
        );
        assert_eq!(
            explanation["notes"]
                .to_string()
                .contains("2 of the 2 nodes are down"),
            taint.ends_with("unreachable")
        );
    }
}

#[test]
fn a_fix_says_how_many_it_helps_and_nodes_are_offered_for_all() {
    let cluster = [
        objects![node("a"), pod("busy").request("cpu", "2500m").on("a")].into(),
        waiting("ReplicaSet", 5, |_| pod("").request("cpu", "2")),
    ];
    let cause = &causes(&cluster)[0];
    assert_eq!(cause["helps"], json!({"pods": 1, "of": 5}));
    assert_eq!(cause["addNodes"], json!({"count": 3, "like": "a"}));
    let text = Desk::new(&cluster.concat())
        .run("explain web-0 --snapshot cluster.json")
        .stdout;
    assert!(
        text.contains(
            "to 1.5: fits on a (lets 1 of the 5 waiting pods start)\n  add 3 nodes like a\n"
        ),
        "{text}"
    );
}

#[test]
fn no_node_is_offered_that_would_not_help() {
    let cluster = [
        objects![node("a")].into(),
        waiting("ReplicaSet", 2, |_| pod("").request("cpu", "5")),
    ];
    assert_eq!(causes(&cluster)[0]["addNodes"], Value::Null);
}

#[test]
fn a_daemon_sets_fix_suits_its_fullest_node() {
    let full = [("a", "3100m"), ("b", "3500m"), ("c", "3700m")];
    let cluster =
        full.map(|(name, cpu)| objects![node(name), pod(name).request("cpu", cpu).on(name)]);
    let desk = Desk::new(&cluster.concat());
    let agent = |cpu| workload("DaemonSet", 1, pod("agent").request("cpu", cpu));
    let fix = &desk.explain(agent("1"))["fixes"][0];
    assert_eq!(
        fix["changes"],
        json!(["lower the cpu request from 1 to 0.3"])
    );
    assert_eq!(fix["helps"], json!({"pods": 3, "of": 3}));
}

#[test]
fn a_pod_that_waits_for_its_volume_names_the_claim_and_the_provisioner() {
    let class = |mode| {
        with(
            storage_class("disk"),
            json!({"provisioner": "disks.example.com", "volumeBindingMode": mode}),
        )
    };
    let chosen = json!({"metadata": {"annotations": {"volume.kubernetes.io/selected-node": "a"}}});
    for (mode, claim) in [("WaitForFirstConsumer", chosen), ("Immediate", json!({}))] {
        let claims = (0..2).map(|it| {
            with(
                volume_claim(&format!("data-web-{it}"), "disk"),
                claim.clone(),
            )
        });
        let pods = waiting("StatefulSet", 2, |it| {
            pod("").with(mounting(&format!("data-web-{it}")))
        });
        let cluster = [
            objects![node("a"), class(mode)].into(),
            claims.collect(),
            pods,
        ];
        let listed = causes(&cluster);
        assert_eq!(list(&listed).len(), 1, "{listed}");
        let one = Desk::new(&cluster.concat())
            .run("explain web-0 --snapshot cluster.json")
            .stdout;
        for text in [listed.to_string(), one] {
            let names_both = text.contains(
                "provisioner disks.example.com to make the volume of the claim data-web-0",
            );
            assert!(names_both && !text.contains("far behind"), "{text}");
        }
    }
}

#[test]
fn replicas_with_claims_of_their_own_are_told_apart_only_by_what_those_say() {
    let claims = [
        ("data-web-0", "disk"),
        ("data-web-1", "disk"),
        ("data-web-2", "none"),
    ]
    .map(|(name, class)| volume_claim(name, class));
    let pods = waiting("StatefulSet", 5, |it| {
        pod("")
            .request("cpu", "5")
            .with(mounting(&format!("data-web-{it}")))
    });
    let listed = causes(&[
        objects![node("a"), storage_class("disk")].into(),
        claims.into(),
        pods,
    ]);
    let mut counts = Vec::from_iter(
        list(&listed)
            .iter()
            .map(|it| (it["pod"].as_str().unwrap(), it["pending"].as_u64().unwrap())),
    );
    counts.sort_unstable();
    assert_eq!(
        counts,
        [
            ("default/web-0", 2),
            ("default/web-2", 1),
            ("default/web-3", 2)
        ]
    );
}

#[test]
fn nobody_is_told_to_wait_for_a_scheduler_that_may_be_gone() {
    let rejected = json!({"status": {"conditions": [{"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": "0/1"}]}});
    for (scheduler, fix) in [
        ("removed", "check that removed still runs"),
        ("default-scheduler", "wait for the retry"),
    ] {
        let model = |_| {
            pod("")
                .with(json!({"spec": {"schedulerName": scheduler}}))
                .with(rejected.clone())
        };
        let listed = causes(&[objects![node("a")].into(), waiting("ReplicaSet", 1, model)]);
        assert!(
            listed[0]["fix"].as_str().unwrap().starts_with(fix),
            "{listed}"
        );
    }
}

#[test]
fn a_misspelt_label_gets_the_nodes_spelling_first() {
    let desk = Desk::new(&objects![
        node("a"),
        node("b").label("example.com/disktype", "nvme-fast")
    ]);
    let selector = |key: &str, value: &str| json!({"nodeSelector": {key: value}});
    let term = json!({"matchExpressions": [{"key": "example.com/disktype", "operator": "In", "values": ["nvme_fast"]}]});
    let affinity = json!({"affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}}}});
    for (spec, ending) in [
        (
            selector("example.com/disk-type", "nvme-fast"),
            "to example.com/disktype=nvme-fast, which nodes have",
        ),
        (
            selector("disktype", "NVMe-fast"),
            "to example.com/disktype=nvme-fast, which nodes have",
        ),
        (
            affinity,
            "to example.com/disktype In nvme-fast, which nodes have",
        ),
        (
            selector("example.com/disktype", "tape"),
            "drop the nodeSelector example.com/disktype=tape",
        ),
    ] {
        let fix = &desk.explain(pod("web").with(json!({"spec": spec})))["fixes"][0];
        assert!(
            fix["changes"][0].as_str().unwrap().ends_with(ending),
            "{fix}"
        );
    }
}

#[test]
fn a_missing_claim_template_is_named_for_a_pod_that_exists_too() {
    let cluster = [
        objects![node("a")].into(),
        waiting("ReplicaSet", 1, |_| pod("").with(claiming_from("gpus"))),
    ];
    let one = Desk::new(&cluster.concat())
        .run("explain web-0 --snapshot cluster.json")
        .stdout;
    for text in [causes(&cluster).to_string(), one] {
        assert!(
            text.contains("there is no ResourceClaimTemplate gpus"),
            "{text}"
        );
    }
}

#[test]
fn the_charts_values_as_a_config_get_the_remedy() {
    let desk = Desk::new(&objects![node("a")]);
    desk.write("values.yaml", "config:\n  mode: decide\n");
    desk.run("consolidate --snapshot cluster.json --config values.yaml")
        .assert_refused("only what stands under `config`");
}

#[test]
fn a_bundles_side_files_are_passed_over_but_not_its_pods() {
    let desk = Desk::new(&[]);
    for folder in ["configmaps", "pods"] {
        std::fs::create_dir_all(desk.path().join("bundle/cluster-resources").join(folder)).unwrap();
    }
    desk.write_list("bundle/cluster-resources/nodes.json", &objects![node("a")]);
    let cut_off = r#"{"apiVersion": "v1", "items": [{"metadata": {"na"#;
    desk.write("bundle/cluster-resources/configmaps/shop.json", cut_off);
    let run = || desk.run("explain -A --snapshot bundle");
    assert_eq!(run().status, 0, "{}", run().stderr);
    for pods in [
        cut_off,
        r#"{"items": [{"metadata": {"name": "p"}, "spec": {"containers": []}}]}"#,
    ] {
        desk.write("bundle/cluster-resources/pods/events.json", pods);
        run().assert_refused("pods/events.json");
    }
}

#[test]
fn no_request_is_suggested_that_a_limit_range_forbids() {
    let range = json!({"kind": "LimitRange", "metadata": {"name": "r"}, "spec": {"limits": [{"type": "Container", "min": {"cpu": "500m"}}]}});
    for (busy, fixes) in [("3400m", 1), ("3900m", 0)] {
        let desk = Desk::new(&objects![
            node("a"),
            pod("busy").request("cpu", busy).on("a"),
            range.clone()
        ]);
        assert_eq!(
            list(&desk.explain(pod("web").request("cpu", "1"))["fixes"]).len(),
            fixes
        );
    }
}

#[test]
fn a_misspelt_label_is_mended_together_with_what_else_is_in_the_way() {
    let desk = Desk::new(&objects![node("a").label("disktype", "ssd")]);
    let web = pod("web")
        .request("cpu", "5")
        .with(json!({"spec": {"nodeSelector": {"disk-type": "ssd"}}}));
    let changes = desk.explain(web)["fixes"][0]["changes"].to_string();
    assert!(
        changes.contains("to disktype=ssd") && changes.contains("from 5 to 4"),
        "{changes}"
    );
}
