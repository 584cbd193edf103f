//! Pods that would cost too much, and terms from a newer Kubernetes.

use super::*;

fn avoiding(selectors: impl Iterator<Item = Value>) -> lab::Pod {
    let term = |selector| json!({"labelSelector": selector, "namespaceSelector": {}, "topologyKey": HOSTNAME});
    let terms: Vec<_> = selectors.map(term).collect();
    let required = json!({"requiredDuringSchedulingIgnoredDuringExecution": terms});
    pod("p").with(json!({"spec": {"affinity": {"podAntiAffinity": required}}}))
}

fn requirement(operator: &str, values: Value) -> Value {
    json!({"matchExpressions": [{"key": "app", "operator": operator, "values": values}]})
}

impl World {
    fn reason(&mut self, pod: &lab::Pod, node: &str) -> String {
        match self.verdicts(pod, &[node]).unwrap().remove(0) {
            Verdict::Rejected(reason) => reason.into_owned(),
            other => format!("{other:?}"),
        }
    }
}

#[test]
fn broad_terms_are_served_and_a_pod_past_a_limit_is_told_which() {
    let mut world = World::deciding(&["n", "empty"]);
    for index in 0..4000 {
        let member = pod(&format!("m{index}")).label("app", "common");
        world.apply(member.on("n"));
    }
    let excluding =
        |count| avoiding((0..count).map(|own: u32| requirement("NotIn", json!([own.to_string()]))));
    assert_eq!(world.filter(&excluding(500), &["n", "empty"]), ["empty"]);
    assert!(
        world
            .reason(&excluding(1001), "empty")
            .contains("limit of 2000 terms")
    );

    let including =
        avoiding((0..500).map(|own| requirement("In", json!(["common", own.to_string()]))));
    assert!(
        world
            .reason(&including, "empty")
            .contains("limit of 1500000 pods")
    );
    let scored = (world.engine).prioritize(&parse(&including), &["n"], &[], world.now);
    assert!(scored.unwrap_err().message.contains("limit"));
    let explanation =
        crate::tools::explain::explain(&mut world.engine.fork(), &parse(&including), world.now);
    assert!(explanation.summary.contains("limit of 1500000 pods"));
}
