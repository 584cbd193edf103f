//! `consolidate` on snapshots.

use lab::{HalfFull, Node, Pod, ZONE, node, pod};
use serde_json::{Value, json};

use super::{BINARY, Desk, objects};

fn owned_by(kind: &str, pod: Pod) -> Pod {
    let owner = json!({"apiVersion": "apps/v1", "kind": kind, "name": "owner", "uid": "owner", "controller": true});
    pod.with(json!({"metadata": {"ownerReferences": [owner]}}))
}

fn replica(name: &str, cpu: &str) -> Pod {
    owned_by(
        "ReplicaSet",
        pod(name).label("app", name).request("cpu", cpu),
    )
}

fn annotation(key: &str, value: &str) -> Value {
    json!({"metadata": {"annotations": {key: value}}})
}

fn budget(name: &str, allowed: i32) -> Value {
    json!({
        "apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": {"name": name, "namespace": "default"},
        "spec": {"selector": {"matchLabels": {"app": "web"}}}, "status": {"disruptionsAllowed": allowed},
    })
}

#[track_caller]
fn plan(cluster: &[Value], flags: &str) -> Value {
    Desk::new(cluster)
        .run(&format!(
            "consolidate --snapshot cluster.json -o json {flags}"
        ))
        .json()
}

fn removed(plan: &Value) -> Vec<&str> {
    let mut names = Vec::from_iter(
        plan["remove"]
            .as_array()
            .unwrap()
            .iter()
            .flat_map(Value::as_str),
    );
    names.sort_unstable();
    names
}

/// Why node `a` must stay, beside an empty node that could take its pods.
fn reason_to_stay(a: Node, rest: &[Value]) -> Option<String> {
    let plan = plan(
        &[&objects![a, node("b")], rest].concat(),
        "--nodes a --allow-downtime",
    );
    let kept = plan["kept"]
        .as_array()
        .unwrap()
        .iter()
        .find(|it| it["node"] == "a");
    kept.map(|it| it["reason"].as_str().unwrap().to_owned())
}

#[test]
fn nothing_is_moved_that_the_other_tools_would_leave() {
    let web = || replica("web", "1").on("a");
    let volume =
        |kind: &str| json!({"spec": {"volumes": [{"name": "data", kind: {"path": "/data"}}]}});
    let annotated = |key, value| web().with(annotation(key, value));
    let evictable = "cluster-autoscaler.kubernetes.io/safe-to-evict";
    let cases: [(Pod, &[Value], &str); 13] = [
        (pod("web").on("a"), &[], "has no controller"),
        (
            pod("web").on("a").with(annotation(evictable, "true")),
            &[],
            "has no controller",
        ),
        (owned_by("Workflow", web()), &[], "belongs to a Workflow"),
        (web().with(volume("emptyDir")), &[], "emptyDir volume data"),
        (web().with(volume("hostPath")), &[], "hostPath volume data"),
        (annotated(evictable, "false"), &[], "safe-to-evict=false"),
        (annotated(evictable, "on-completion"), &[], "on-completion"),
        (
            annotated("karpenter.sh/do-not-disrupt", "true"),
            &[],
            "do-not-disrupt",
        ),
        (
            annotated("karpenter.sh/do-not-disrupt", "2h"),
            &[],
            "do-not-disrupt=2h",
        ),
        (
            annotated("descheduler.alpha.kubernetes.io/prefer-no-eviction", ""),
            &[],
            "prefer-no-eviction",
        ),
        (
            web().namespace("kube-system"),
            &[],
            "has no disruption budget",
        ),
        (
            web(),
            &[budget("tight", 0)],
            "budget tight, which allows no disruption",
        ),
        (
            web(),
            &[budget("one", 1), budget("two", 1)],
            "two disruption budgets",
        ),
    ];
    for (pod, budgets, cause) in cases {
        let reason = reason_to_stay(node("a"), &[&objects![pod], budgets].concat());
        assert!(
            reason.as_ref().is_some_and(|it| it.contains(cause)),
            "{cause}: {reason:?}"
        );
    }
    for kept in [
        node("a").with(annotation(
            "cluster-autoscaler.kubernetes.io/scale-down-disabled",
            "true",
        )),
        node("a").with(annotation("karpenter.sh/do-not-disrupt", "true")),
        node("a").label("node-role.kubernetes.io/control-plane", ""),
    ] {
        assert!(reason_to_stay(kept, &[]).is_some());
    }
    for movable in [
        web(),
        annotated(evictable, "true").with(volume("emptyDir")),
        owned_by("DaemonSet", web().with(volume("hostPath"))),
        annotated("karpenter.sh/do-not-disrupt", "2h")
            .with(json!({"status": {"startTime": "2020-01-01T00:00:00Z"}})),
    ] {
        assert_eq!(
            reason_to_stay(node("a"), &objects![movable, budget("loose", 1)]),
            None
        );
    }
}

#[test]
fn a_node_stays_for_a_pod_that_fits_nowhere_else_or_is_pending() {
    let pinned = replica("web", "1").with(json!({"spec": {"nodeSelector": {lab::HOSTNAME: "a"}}}));
    let reason = reason_to_stay(node("a"), &objects![pinned.clone().on("a")]).unwrap();
    assert!(
        reason.contains("didn't match Pod's node affinity"),
        "{reason}"
    );
    assert!(
        reason_to_stay(node("a"), &objects![pinned])
            .unwrap()
            .contains("Pending pod default/web")
    );
}

/// Four nodes in two zones, each a quarter full.
fn quarter_full() -> Vec<Value> {
    let layout = [
        ("a", "east", "9"),
        ("b", "east", "1"),
        ("c", "west", "2"),
        ("d", "west", "2"),
    ];
    let objects = layout.map(|(name, zone, price)| {
        objects![
            node(name).label(ZONE, zone).label("price", price),
            replica(&format!("on-{name}"), "1").on(name)
        ]
    });
    objects.concat()
}

#[test]
fn the_flags_narrow_the_plan() {
    let cluster = quarter_full();
    let all = plan(&cluster, "");
    assert_eq!(
        (removed(&all).len(), all["moves"].as_array().unwrap().len()),
        (3, 3)
    );
    assert_eq!(
        removed(&plan(&cluster, &format!("--nodes {ZONE}=west"))),
        ["c", "d"]
    );
    assert_eq!(removed(&plan(&cluster, "--headroom 50")).len(), 2);
    assert_eq!(removed(&plan(&cluster, "--headroom 51%")).len(), 1);
    let priced = plan(&cluster, "--price-label price");
    assert_eq!(
        (removed(&priced), &priced["price"]["saved"]),
        (vec!["a", "c", "d"], &json!(13.0))
    );
    let safe = plan(&cluster, "--survive-zone-loss");
    assert!(
        matches!(removed(&safe)[..], ["a" | "b", "c" | "d"]),
        "{safe}"
    );
}

#[test]
fn a_flag_that_cannot_be_followed_is_refused() {
    let desk = Desk::new(&objects![node("a").label("price", "cheap")]);
    for (flags, message) in [
        ("--nodes z", "--nodes"),
        ("--headroom 100", "from 0 to 99"),
        ("--price-label cost", "no node has the label cost"),
        ("--price-label price", "node a has price=cheap"),
        ("--survive-zone-loss", "fewer than two zones"),
    ] {
        desk.run(&format!("consolidate --snapshot cluster.json {flags}"))
            .assert_refused(message);
    }
}

#[test]
fn the_text_ends_with_commands_in_which_a_name_stays_a_name() {
    let desk = Desk::new(&objects![node("a; <b>")]);
    let text = desk.run("consolidate --snapshot cluster.json").stdout;
    let commands = "  kubectl cordon 'a; <b>'\n  kubectl drain 'a; <b>' --ignore-daemonsets\n";
    assert!(text.ends_with(commands), "{text}");
    let page = desk
        .run("consolidate --snapshot cluster.json -o html")
        .stdout;
    assert!(page.contains("a; &lt;b&gt;") && !page.contains("a; <b>"));
}

#[test]
fn a_half_full_cluster_shrinks_to_near_what_its_requests_need() {
    for seed in 0..3 {
        let cluster = HalfFull::new(60, seed);
        let plan = plan(cluster.snapshot(BINARY)["items"].as_array().unwrap(), "");
        let kept = plan["kept"].as_array().unwrap().len();
        assert_eq!(kept + removed(&plan).len(), 60);
        assert!(
            kept as f64 <= 1.1 * cluster.needed + 1.0,
            "seed {seed}: {kept} for {}",
            cluster.needed
        );
    }
}

#[test]
fn room_that_pods_cannot_use_is_no_headroom() {
    let busy = |name| objects![node(name), replica(&format!("on-{name}"), "1500m").on(name)];
    for taint in ["example.com/reserved", "node.kubernetes.io/unreachable"] {
        let idle = objects![
            node("idle")
                .allocatable("cpu", "64")
                .taint(taint, "", "NoSchedule")
        ];
        let cluster = [&busy("a")[..], &busy("b"), &idle].concat();
        assert_eq!(removed(&plan(&cluster, "--nodes a")), ["a"]);
        assert!(
            removed(&plan(&cluster, "--nodes a --headroom 50")).is_empty(),
            "{taint}"
        );
    }
}

#[test]
fn a_terminating_pod_of_a_stateful_set_keeps_its_node() {
    let leaving = json!({"metadata": {"deletionTimestamp": "2020-01-01T00:00:00Z"}});
    let reason = |kind| {
        reason_to_stay(
            node("a"),
            &objects![owned_by(kind, pod("db").on("a")).with(leaving.clone())],
        )
    };
    assert!(reason("StatefulSet").unwrap().contains("is terminating"));
    assert_eq!(reason("ReplicaSet"), None);
}

#[test]
fn a_pod_moves_after_the_partner_that_it_needs() {
    let large = replica("web", "2").affinity(lab::HOSTNAME, "cache");
    assert_eq!(
        reason_to_stay(
            node("a"),
            &objects![large.on("a"), replica("cache", "1").on("a")]
        ),
        None
    );
}

#[test]
fn a_gated_pod_keeps_no_node() {
    let gate = json!({"spec": {"schedulingGates": [{"name": "kueue.x-k8s.io/admission"}]}});
    let cluster = objects![
        node("a"),
        node("b"),
        replica("web", "2").on("a"),
        replica("queued", "4").with(gate)
    ];
    assert_eq!(removed(&plan(&cluster, "")).len(), 1);
}
