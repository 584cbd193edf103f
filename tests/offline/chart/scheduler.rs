//! The kube-scheduler configuration that the chart writes, held to that of `scheduler-config`.

use fastrand::Rng;

use super::*;

fn args_of(plugin: &str, rng: &mut Rng) -> Value {
    let resource = ["memory", "example.com/gpu"][rng.usize(..2)];
    let strategy = ["MostAllocated", "LeastAllocated"][rng.usize(..2)];
    let terms = json!([{"matchExpressions": [{"key": "pool", "operator": "Exists"}]}]);
    match plugin {
        "NodeResourcesFit" => {
            json!({"ignoredResources": ["example.com/a"], "scoringStrategy": {"type": strategy}})
        }
        "NodeResourcesBalancedAllocation" => {
            json!({"resources": [{"name": "cpu"}, {"name": resource}]})
        }
        "NodeAffinity" => {
            json!({"addedAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}})
        }
        "PodTopologySpread" => json!({"kind": "PodTopologySpreadArgs", "defaultingType": "List"}),
        "InterPodAffinity" => json!({"hardPodAffinityWeight": 7}),
        "VolumeBinding" => json!({"bindTimeoutSeconds": 30}),
        "DynamicResources" => json!({"filterTimeout": "3s", "bindingTimeout": "5m"}),
        "DefaultPreemption" => json!({"minCandidateNodesAbsolute": 7}),
        "ResourcePacking" => json!({"resources": [{"name": "cpu", "strategy": strategy}]}),
        _ => arguments(plugin),
    }
}

/// Not always a valid one.
fn random_profile(name: String, rng: &mut Rng) -> Value {
    let mut profile = json!({"schedulerName": name});
    let mut configured = BTreeSet::new();
    for point in ["multiPoint", "score"] {
        for _ in 0..rng.usize(..4) {
            let name = REGISTRY[rng.usize(..REGISTRY.len())].name;
            let weight = (rng.bool()).then(|| rng.u32(..4));
            let (list, entry) = match rng.usize(..12) {
                0 => ("disabled", json!({"name": "*"})),
                1..5 => ("disabled", json!({"name": name})),
                _ => ("enabled", json!({"name": name, "weight": weight})),
            };
            lab::push(&mut profile["plugins"][point][list], entry);
            configured.extend([name, REGISTRY[rng.usize(..REGISTRY.len())].name]);
        }
    }
    for name in configured {
        let entry = json!({"name": name, "args": args_of(name, rng)});
        lab::push(&mut profile["pluginConfig"], entry);
    }
    if rng.usize(..5) == 0 {
        profile["percentageOfNodesToScore"] = [0, 30][rng.usize(..2)].into();
    }
    profile
}

/// Sorts every list, since kube-scheduler reads none of these in order.
fn sorted(value: &Value) -> Value {
    match value {
        Value::Array(items) => {
            let mut items = Vec::from_iter(items.iter().map(sorted));
            items.sort_by_key(Value::to_string);
            items.into()
        }
        Value::Object(fields) => {
            (fields.iter().map(|(name, it)| (name.clone(), sorted(it)))).collect()
        }
        other => other.clone(),
    }
}

#[track_caller]
fn assert_as_the_program_writes_it(config: &Value) {
    let objects = render(&json!({"config": config})).unwrap();
    let text = &pod_template(&objects)["metadata"]["annotations"]["nodesift/scheduler-config"];
    let mut written: Value = serde_saphyr::from_str(text.as_str().unwrap()).unwrap();
    lab::merge(
        &mut written,
        json!({"clientConnection": null, "leaderElection": null}),
    );
    let config = Config::from_value(config).unwrap();
    let expected = config.scheduler_configuration("http://127.0.0.1:8888");
    let profiles = |it: &Value| it["profiles"].as_array().unwrap().clone();
    for (written, expected) in profiles(&written).iter().zip(profiles(&expected)) {
        assert_eq!(sorted(written), sorted(&expected));
    }
    assert_eq!(sorted(&written), sorted(&expected));
}

#[test]
fn every_set_up_and_any_profile_give_what_scheduler_config_does() {
    let mut rng = Rng::with_seed(1);
    let is_valid = |profile: &Value| {
        Config::from_value(&json!({"profiles": [{"schedulerName": "plain"}, profile]})).is_ok()
    };
    for (mode, batch) in [("advise", false), ("decide", false), ("decide", true)] {
        for policy in ["Fail", "Ignore"] {
            let profiles = (0..).map(|index| random_profile(format!("p{index}"), &mut rng));
            let profiles = Vec::from_iter(profiles.filter(is_valid).take(100));
            let mut config = json!({"mode": mode, "failurePolicy": policy, "batch": batch, "profiles": profiles});
            assert_as_the_program_writes_it(&config);
            config["profiles"] = json!([{"schedulerName": "plain"}]);
            config["rebalance"] = json!(batch.then(|| json!({})));
            assert_as_the_program_writes_it(&config);
        }
    }
}

#[test]
fn kube_scheduler_gets_no_argument_that_its_release_lacks() {
    let args = args_of("DynamicResources", &mut Rng::new());
    let profile = json!({"pluginConfig": [{"name": "DynamicResources", "args": args}]});
    for (version, expected) in [
        ("1.33.1", [false, false]),
        ("1.35.1", [true, false]),
        ("1.36.1", [true, true]),
    ] {
        let config = json!({"kubernetesVersion": version, "profiles": [profile]});
        let objects = render_for(version, &json!({"config": config})).unwrap();
        let printed = Config::from_value(&config)
            .unwrap()
            .scheduler_configuration("http://a");
        for written in [&pod_template(&objects)["metadata"], &printed] {
            let has =
                ["filterTimeout", "bindingTimeout"].map(|it| written.to_string().contains(it));
            assert_eq!(has, expected, "{version}: {written}");
        }
    }
}

#[test]
fn the_chart_knows_each_policy_that_scores() {
    let table = include_str!("../../../charts/nodesift/files/plugins.yaml");
    let table: Value = serde_saphyr::from_str(table).unwrap();
    let scores = |name: &&str| {
        let plugins = json!({"score": {"enabled": [{"name": name}]}});
        let profile =
            json!({"plugins": plugins, "pluginConfig": [{"name": name, "args": arguments(name)}]});
        Config::from_value(&json!({"profiles": [profile]}))
            .is_ok_and(|it| it.settings.profiles[0].has_own_scores())
    };
    let expected = Vec::from_iter(REGISTRY.iter().map(|it| it.name).filter(scores));
    assert_eq!(sorted(&table["policyScores"]), sorted(&json!(expected)));
}
