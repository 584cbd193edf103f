use super::*;

#[test]
fn a_bad_argument_is_named() {
    let filter =
        |expression: &str| json!({"filters": [{"name": "mine", "expression": expression}]});
    let packed =
        |name, weight| json!({"name": name, "strategy": "MostAllocated", "weight": weight});
    let twice = json!({"name": "mine", "expression": "1"});
    for (policy, args, expected) in [
        (
            "LoadAware",
            json!({"dryrun": true}),
            "did you mean `dryRun`?",
        ),
        (
            "LoadAware",
            json!({"giveUpAfter": 10}),
            "giveUpAfter: 10 is not a duration",
        ),
        (
            "LoadAware",
            json!({"podSelector": {"app": "web"}}),
            "podSelector",
        ),
        (
            "LoadAware",
            json!({"thresholds": {"cpu": 650}}),
            "thresholds.cpu: must be from 0 to 100",
        ),
        (
            "LoadAware",
            json!({"thresholds": {"gpu": 5}}),
            "unknown field `gpu`",
        ),
        (
            "LoadAware",
            json!({"interval": "0s"}),
            "interval: must be at least",
        ),
        (
            "LoadAware",
            json!({"prometheus": {"url": "prometheus:9090"}}),
            "prometheus.url: must be like",
        ),
        (
            "LoadAware",
            json!({"prometheus": {"url": "http://me:secret@127.0.0.1"}}),
            "with no password",
        ),
        (
            "LoadAware",
            json!({"prometheus": {"url": "http://127.0.0.1", "nodeLabel": "a) or (b"}}),
            "prometheus.nodeLabel",
        ),
        (
            "ResourcePacking",
            json!({}),
            "give `resources`, `scarce` or both",
        ),
        (
            "ResourcePacking",
            json!({"resources": [packed("gpu", 1)]}),
            "resources[0].name: `gpu` is not a resource",
        ),
        (
            "ResourcePacking",
            json!({"resources": [packed("cpu", 0)]}),
            "resources[0].weight",
        ),
        (
            "ResourcePacking",
            json!({"resources": [packed("cpu", 1), packed("cpu", 1)]}),
            "is listed twice",
        ),
        (
            "ResourcePacking",
            json!({"scarce": ["cpu"]}),
            "scarce[0]: must be",
        ),
        ("PodLimit", json!({"rules": [{"max": 0}]}), "rules[0].max"),
        (
            "PodLimit",
            json!({"rules": [{"max": 1, "reason": "x"}]}),
            "unknown field `reason`",
        ),
        ("PodLimit", json!({"rules": null}), "missing field `rules`"),
        ("StartupThrottle", json!({}), "missing field `maxStarting`"),
        (
            "StartupThrottle",
            json!({"maxStarting": -1}),
            "maxStarting: invalid value",
        ),
        (
            "DaemonReady",
            json!({"daemons": [{"namespace": "net"}]}),
            "daemons[0]: missing field `selector`",
        ),
        (
            "LimitOvercommit",
            json!({"maxPercent": {"cpus": 200}}),
            "maxPercent: `cpus` is not a resource",
        ),
        (
            "LimitOvercommit",
            json!({"maxPercent": {"cpu": 0}}),
            "maxPercent.cpu",
        ),
        (
            "Rules",
            filter("node.podCount < < 3"),
            "filters[0].expression: line 1, column 17",
        ),
        (
            "Rules",
            filter("true &&\n nod.podCount < 3"),
            "line 2, column 2: unknown variable \"nod\"",
        ),
        (
            "Rules",
            filter("node.metadata.name.shout()"),
            "unknown function \"shout\"",
        ),
        (
            "Rules",
            filter("node.metadata.lables.a == ''"),
            "did you mean `labels`? (rule `mine`)",
        ),
        ("Rules", filter("'yes'"), "not a bool"),
        (
            "Rules",
            filter(&"true && ".repeat(2000)),
            "the limit is 10240",
        ),
        (
            "Rules",
            json!({"scores": [twice, twice]}),
            "scores[1].name: `mine` names two rules",
        ),
    ] {
        let error = Config::from_value(&config(&json!({policy: args}))).err();
        let message = error.map(|error| error.to_string()).unwrap_or_default();
        assert!(message.contains(expected), "{expected}: {message}");
    }
}
