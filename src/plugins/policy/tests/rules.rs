use lab::{node, pod};

use super::*;

fn nodes() -> [lab::Node; 2] {
    let metadata = json!({"metadata": {"annotations": {"rack": "7"}, "creationTimestamp": START}});
    let first =
        node("a")
            .label("tier", "gold")
            .with(metadata)
            .taint("spot", "", "PreferNoSchedule");
    [
        first,
        node("b")
            .allocatable("cpu", "2500m")
            .allocatable("example.com/gpu", "1"),
    ]
}

fn filtering(expression: &str) -> World {
    World::new(
        json!({"Rules": {"filters": [{"name": "mine", "expression": expression}]}}),
        nodes(),
    )
}

#[test]
fn a_rule_sees_the_pod_and_the_node_in_their_api_shape() {
    let applicant = pod("web").label("tier", "gold").request("cpu", "1");
    for (expression, passing) in [
        (
            "node.metadata.labels[?'tier'] == pod.metadata.labels[?'tier']",
            "a",
        ),
        (
            "pod.metadata.labels.all(key, key in node.metadata.labels)",
            "a",
        ),
        (
            "!('rack' in node.metadata.annotations) && pod.metadata.annotations.size() == 0",
            "b",
        ),
        (
            "has(node.metadata.creationTimestamp) && pod.metadata.namespace == 'default'",
            "a",
        ),
        (
            "has(node.spec.taints) && node.spec.taints.exists(taint, taint.key == 'spot')",
            "a",
        ),
        (
            "node.status.allocatable.cpu == '2500m' && node.status.allocatable.memory == '16Gi'",
            "b",
        ),
        (
            "quantity(node.status.allocatable.cpu).isGreaterThan(quantity(pod.spec.containers[0].resources.requests.cpu).add(2))",
            "a",
        ),
        (
            "quantity(node.requested.cpu) == quantity('0.5') && node.podCount == 1",
            "a",
        ),
        (
            "node.requested[?'example.com/gpu'] == optional.of('0')",
            "b",
        ),
        (
            "has(node.load.cpu) && node.load.cpu > 49.9 && !has(node.load.memory)",
            "b",
        ),
        (
            "cel.bind(it, node, it.metadata.name == 'b' && it.podCount == 0)",
            "b",
        ),
    ] {
        let mut world = filtering(expression);
        world.put(pod("running").request("cpu", "500m").on("a"));
        world.sample(Measure::Cpu, &[("b", 0.5)]);
        assert_eq!(world.passing(&applicant), passing, "{expression}");
    }
}

#[test]
fn an_error_rejects_with_a_constant_reason_and_explains_itself() {
    let mut world = filtering("node.metadata.labels.tier == 'silver'");
    let reasons = [
        "node(s) didn't satisfy rule mine",
        "rule mine could not be evaluated",
    ];
    assert_eq!(
        world.verdicts(&pod("web")),
        reasons.map(|reason| Verdict::Rejected(reason.into()))
    );
    assert!(
        world
            .why(&pod("web"), "a")
            .ends_with(r#"false for node {"metadata":{"labels":{"tier":"gold"}}}"#)
    );
    assert!(
        world
            .why(&pod("web"), "b")
            .ends_with("rule mine: No such key: tier")
    );
}

#[test]
fn scores_are_clamped_and_weighted_and_an_error_is_zero() {
    let scores = json!([
        {"name": "gold", "expression": "node.metadata.labels.tier == 'gold' ? 250 : 0", "weight": 3},
        {"name": "size", "expression": "quantity(node.status.allocatable.cpu).asApproximateFloat() * -40.0 + 140.0"},
    ]);
    let mut world = World::new(json!({"Rules": {"scores": scores}}), nodes());
    assert_eq!(world.scores(&pod("web")), [75, 10]);
    assert_eq!(world.passing(&pod("web")), "a b");
}

#[test]
fn a_rule_over_a_nodes_pods_holds_at_bind_and_evicts() {
    let mut world = filtering("node.metadata.name == 'a' && node.podCount < 2");
    world.put(pod("low").on("a"));
    assert!(world.bind(&ranked(pod("middle"), 5), "a"));
    assert!(!world.bind(&pod("third"), "a"));
    assert_eq!(world.victims(&ranked(pod("urgent"), 10)), "low");
}

#[test]
fn one_attempt_has_a_budget_for_all_nodes() {
    let costly = "'x'.replace(node.metadata.annotations.long, node.metadata.name) != ''";
    let mut world = filtering(costly);
    for index in 0..20 {
        let annotations = json!({"metadata": {"annotations": {"long": "a".repeat(7000)}}});
        world.put_node(node(&format!("n{index}")).with(annotations));
    }
    assert_eq!(world.passing(&pod("web")).split(' ').count(), 11);
    assert_eq!(world.passing(&pod("web")).split(' ').count(), 20);
}
