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
    let term = |own| json!({"labelSelector": {"matchExpressions": [{"key": format!("k{own}"), "operator": "DoesNotExist"}]}, "topologyKey": HOSTNAME});
    let required = json!({"requiredDuringSchedulingIgnoredDuringExecution": Vec::from_iter((0..900).map(term))});
    let near_all = parse(&pod("p").with(json!({"spec": {"affinity": {"podAffinity": required}}})));
    let partners = world.engine.cluster().partners_of(&near_all).into_iter();
    assert_eq!(
        world.engine.cluster().pods_to_examine(partners),
        4000 * (1 + 900 / 8),
        "the terms are matched as one"
    );
    let scored = (world.engine).prioritize(&parse(&including), &["n"], &[], world.now);
    assert!(scored.unwrap_err().message.contains("limit"));
    let explanation =
        crate::tools::explain::explain(&mut world.engine.fork(), &parse(&including), world.now);
    assert!(explanation.summary.contains("limit of 1500000 pods"));
}

#[test]
fn only_decide_mode_rejects_a_hard_term_that_it_does_not_understand() {
    let unknown = requirement("Matches", json!(["a.*"]));
    let spread = |patch: Value| {
        let mut constraint = json!({"maxSkew": 1, "topologyKey": HOSTNAME, "whenUnsatisfiable": "DoNotSchedule", "labelSelector": {}});
        lab::merge(&mut constraint, patch);
        pod("p").with(json!({"spec": {"topologySpreadConstraints": [constraint]}}))
    };
    let affinity =
        |side: Value| pod("p").with(json!({"spec": {"affinity": {"podAffinity": side}}}));
    let term = json!({"labelSelector": unknown, "topologyKey": HOSTNAME});
    let hard = [
        avoiding([unknown.clone()].into_iter()),
        affinity(json!({"requiredDuringSchedulingIgnoredDuringExecution": [term]})),
        affinity(json!({"requiredDuringSchedulingRequiredDuringExecution": [{}]})),
        spread(json!({"labelSelector": unknown})),
        spread(json!({"whenUnsatisfiable": "Wait"})),
        spread(json!({"nodeTaintsPolicy": "Weigh"})),
        spread(json!({"maxDomains": 2})),
    ];
    let (mut deciding, mut advising) = (World::deciding(&["n"]), World::new(json!({}), &["n"]));
    for pod in hard {
        let reason = deciding.reason(&pod, "n");
        assert!(reason.ends_with("does not understand"), "{reason}");
        assert_eq!(advising.filter(&pod, &["n"]), ["n"]);
    }
    let preferred = json!([{"weight": 1, "podAffinityTerm": term}]);
    for soft in [
        affinity(json!({"preferredDuringSchedulingIgnoredDuringExecution": preferred})),
        spread(json!({"whenUnsatisfiable": "ScheduleAnyway", "labelSelector": unknown})),
    ] {
        assert_eq!(deciding.filter(&soft, &["n"]), ["n"]);
    }
}

#[test]
fn decide_mode_keeps_away_from_a_running_pod_whose_anti_affinity_might_match() {
    let mut selector = requirement("Matches", json!(["a.*"]));
    selector["matchLabels"] = json!({"team": "red"});
    for (mode, open) in [("decide", &NOTHING[..]), ("advise", &["n"])] {
        let mut world = World::new(json!({"mode": mode}), &["n"]);
        world.apply(avoiding([selector.clone()].into_iter()).on("n"));
        assert_eq!(world.filter(&pod("a").label("team", "red"), &["n"]), open);
        assert_eq!(world.filter(&pod("b").label("team", "blue"), &["n"]), ["n"]);
    }
}
