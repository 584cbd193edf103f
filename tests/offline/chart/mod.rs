//! What the Helm chart renders, held to the program.

mod monitoring;
mod platforms;
mod scheduler;
mod setup;

use std::collections::BTreeSet;
use std::process::Command;

use lab::programs;
use nodesift::internals::{Config, Defaults, Kind, LoadOrigin, REGISTRY, Related, config_schema};
use serde_json::{Value, json};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

fn render_for(version: &str, values: &Value) -> Result<Vec<Value>, String> {
    render_with(&["--kube-version", version], values)
}

fn render_with(flags: &[&str], values: &Value) -> Result<Vec<Value>, String> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, values.to_string()).unwrap();
    let mut helm = Command::new(programs::conda("helm", "kubernetes-helm"));
    helm.current_dir(ROOT)
        .args(["template", "nodesift", "charts/nodesift"])
        .args(flags);
    let output = helm.arg("--values").arg(file.path()).output().unwrap();
    if !output.status.success() {
        return Err(String::from_utf8(output.stderr).unwrap());
    }
    Ok(serde_saphyr::from_multiple(&String::from_utf8(output.stdout).unwrap()).unwrap())
}

fn render(values: &Value) -> Result<Vec<Value>, String> {
    render_for("v1.34.3", values)
}

fn all<'a>(objects: &'a [Value], kind: &'a str) -> impl Iterator<Item = &'a Value> {
    objects.iter().filter(move |object| object["kind"] == kind)
}

fn pod_template(objects: &[Value]) -> &Value {
    &all(objects, "Deployment").next().unwrap()["spec"]["template"]
}

/// Whether it is a sidecar or not.
fn nodesift_container(objects: &[Value]) -> &Value {
    let lists =
        ["initContainers", "containers"].map(|it| pod_template(objects)["spec"][it].as_array());
    let mut containers = lists.into_iter().flatten().flatten();
    containers.find(|it| it["name"] == "nodesift").unwrap()
}

/// In YAML a key whose entries are all commented out is null, which the program mostly takes for the default.
fn allow_null_fields(schema: &mut Value) {
    let fields = schema.get_mut("properties").and_then(Value::as_object_mut);
    for field in fields.into_iter().flat_map(|it| it.values_mut()) {
        if field["type"] == "object" || field["type"] == "array" {
            field["type"] = json!([field["type"], "null"]);
        }
    }
    match schema {
        Value::Object(parts) => parts.values_mut().for_each(allow_null_fields),
        Value::Array(parts) => parts.iter_mut().for_each(allow_null_fields),
        _ => {}
    }
}

/// Helm follows no reference to another file, so the config's schema is copied in.
#[test]
fn the_values_schema_holds_the_configs() {
    let file = format!("{ROOT}/charts/nodesift/values.schema.json");
    let written: Value = serde_json::from_slice(&std::fs::read(&file).unwrap()).unwrap();
    let mut config: Value = serde_json::from_str(&config_schema()).unwrap();
    allow_null_fields(&mut config);
    let mut expected = written.clone();
    expected["definitions"] = config["definitions"].take();
    lab::merge(&mut config, json!({"$schema": null, "definitions": null}));
    expected["properties"]["config"] = config;
    if std::env::var_os("UPDATE_SCHEMA").is_some() {
        return std::fs::write(file, format!("{expected:#}\n")).unwrap();
    }
    assert!(
        written == expected,
        "run: UPDATE_SCHEMA=1 cargo test --test offline schema"
    );
}

#[test]
fn the_scheduler_follows_the_clusters_version_and_nodesift_the_crates() {
    for (version, tag, bindings) in [
        ("v1.31.2-eks-7f9249a", "v1.31.2", 1),
        ("v1.36.0+k3s1", "v1.36.0", 3),
    ] {
        let objects = render_for(version, &json!({})).unwrap();
        let pod = &pod_template(&objects)["spec"];
        assert_eq!(
            pod["containers"][0]["image"],
            format!("registry.k8s.io/kube-scheduler:{tag}")
        );
        assert_eq!(
            nodesift_container(&objects)["image"],
            concat!("nodesift:", env!("CARGO_PKG_VERSION"))
        );
        assert_eq!(all(&objects, "ClusterRoleBinding").count(), bindings);
        assert_eq!(all(&objects, "PodDisruptionBudget").count(), 1);
    }
}

#[test]
fn values_that_cannot_work_are_refused() {
    let default = json!({"profiles": [{"schedulerName": "default-scheduler"}]});
    let mut alone = json!({"config": default, "scheduler": {"enabled": false}});
    for (values, reason) in [
        (json!({"config": default}), "would race"),
        (
            json!({"podSchedulerName": "nodesift", "allowLockout": true}),
            "lock itself out",
        ),
        (alone.clone(), "lock itself out"),
        (json!({"replica": 3}), "replica"),
        (json!({"config": {"profiles": [{}, {}]}}), "named nodesift"),
        (json!({"config": {"batch": true}}), "config.batch needs"),
        (
            json!({"config": {"failurPolicy": "Ignore"}}),
            "failurPolicy",
        ),
        (
            json!({"config": {"profiles": [{"plugins": {"score": {"enabled": [{"name": "LeastFragmented"}]}}}]}}),
            "LeastFragmentation",
        ),
        (json!({"image": {"repository": "/nodesift"}}), "$REGISTRY"),
        (
            json!({"scheduler": {"image": {"repository": "mirror//kube-scheduler"}}}),
            "scheduler.image.repository",
        ),
        (json!({"image": {"digest": "abc"}}), "digest"),
        (
            json!({"routing": {"namespaces": ["kube-system"]}}),
            "routing",
        ),
        (
            json!({"routing": {"namespaces": ["a"]}, "tls": {"secretName": "own"}}),
            "caBundle",
        ),
    ] {
        let error = render(&values).unwrap_err();
        assert!(error.contains(reason), "{values}: {error}");
    }
    alone["allowLockout"] = true.into();
    render(&alone).unwrap();
    let fit = json!({"name": "NodeResourcesFit", "args": {"ignoredResources": null, "scoringStrategy": null}});
    render(&json!({"podAnnotations": null, "config": {"profiles": [{"pluginConfig": [fit]}]}}))
        .unwrap();
}

/// The least that each plugin must be given.
fn arguments(plugin: &str) -> Value {
    let selector = json!({"matchLabels": {"a": "b"}});
    match plugin {
        "PodLimit" => json!({"rules": [{"selector": selector, "topologyKey": "zone", "max": 1}]}),
        "StartupThrottle" => json!({"maxStarting": 1}),
        "DaemonReady" => json!({"daemons": [{"namespace": "a", "selector": selector}]}),
        "ResourcePacking" => json!({"scarce": ["example.com/gpu"]}),
        "Rules" => {
            json!({"filters": [{"name": "a", "expression": "has(node.load.cpu)", "reason": "b"}]})
        }
        _ => json!({}),
    }
}

#[test]
fn the_extender_may_list_exactly_what_its_config_needs() {
    let alone = |name: &str, args: Value| {
        let plugins =
            json!({"multiPoint": {"disabled": [{"name": "*"}], "enabled": [{"name": name}]}});
        json!({"plugins": plugins, "pluginConfig": [{"name": name, "args": args}]})
    };
    let each = REGISTRY
        .iter()
        .map(|entry| alone(entry.name, arguments(entry.name)));
    let others = [
        json!({}),
        json!({"plugins": {"multiPoint": {"disabled": [{"name": "PodTopologySpread"}]}, "score": null}}),
        alone(
            "LoadAware",
            json!({"prometheus": {"url": "http://127.0.0.1:9090"}}),
        ),
    ];
    for profile in each.chain(others) {
        // The role must suit the newest release too, since a cluster is upgraded under it.
        let config = json!({"kubernetesVersion": "1.38", "profiles": [profile]});
        let settings = Config::from_value(&config)
            .unwrap_or_else(|e| panic!("{config}: {e}"))
            .settings;
        let kinds = settings.needs().into_iter().map(|kind| kind.api());
        let mut needed: BTreeSet<_> = kinds.map(|api| (api.group, api.plural)).collect();
        if (settings.profiles[0].load_sources())
            .any(|source| source.origin == LoadOrigin::MetricsApi)
        {
            needed.insert(("metrics.k8s.io", "nodes"));
        }

        let objects = render(&json!({"scheduler": {"enabled": false}, "config": config})).unwrap();
        let rules = all(&objects, "ClusterRole").next().unwrap()["rules"]
            .as_array()
            .unwrap();
        let with = |verb: &'static str| rules.iter().filter(move |rule| rule["verbs"][0] == verb);
        let granted = with("list").map(|rule| {
            (
                rule["apiGroups"][0].as_str().unwrap(),
                rule["resources"][0].as_str().unwrap(),
            )
        });
        assert_eq!(granted.collect::<BTreeSet<_>>(), needed, "{config}");
        let evicts = settings.profiles[0].preemption().is_some();
        assert_eq!(with("delete").count(), usize::from(evicts), "{config}");
    }
}

#[test]
fn with_failure_policy_ignore_kube_scheduler_neither_waits_for_nodesift_nor_ends_with_it() {
    for (policy, is_open) in [("Fail", false), ("Ignore", true)] {
        let objects = render(&json!({"config": {"failurePolicy": policy}})).unwrap();
        let pod = &pod_template(&objects)["spec"];
        for dependency in [
            &pod["initContainers"],
            &pod["containers"][0]["livenessProbe"],
            &pod["containers"][0]["startupProbe"],
        ] {
            assert_eq!(dependency.is_null(), is_open, "{policy}");
        }
        assert_eq!(pod["volumes"][0]["configMap"]["optional"], is_open);
        assert!(!pod.to_string().contains("emptyDir"));
    }
    let alone = render(&json!({"replicas": 1, "config": {"failurePolicy": "Fail"}})).unwrap();
    assert!(
        !pod_template(&alone)["spec"]["containers"]
            .to_string()
            .contains("Probe")
    );

    let config =
        json!({"failurePolicy": "Ignore", "profiles": [{"schedulerName": "default-scheduler"}]});
    render(&json!({"config": config, "scheduler": {"enabled": false}})).unwrap();
}

#[test]
fn only_rebalance_may_evict_and_change_pods_and_it_may_list_all_that_it_plans_by() {
    let grants = |config: Value| {
        let objects = render(&json!({"scheduler": {"enabled": false}, "config": config})).unwrap();
        let rules = all(&objects, "ClusterRole").next().unwrap()["rules"]
            .as_array()
            .unwrap();
        let first = |rule: &Value| {
            ["verbs", "apiGroups", "resources"]
                .map(|it| rule[it][0].as_str().unwrap().to_owned())
                .join(" ")
        };
        BTreeSet::from_iter(rules.iter().map(first))
    };
    let [off, dry, on] = [Value::Null, json!({"dryRun": true}), json!({})]
        .map(|it| grants(json!({"rebalance": it})));
    assert_eq!(off, grants(json!({})));
    assert_eq!(
        Vec::from_iter(on.difference(&dry)),
        ["create  pods/eviction", "patch  pods"]
    );
    let listed = (Kind::ALL.iter().map(|it| it.api()))
        .chain(Defaults::KINDS)
        .chain(Related::FOR_MOVES.map(|it| it.api));
    let needed =
        BTreeSet::from_iter(listed.map(|api| format!("list {} {}", api.group, api.plural)));
    assert_eq!(dry, &off | &needed);
}

#[test]
fn what_it_takes_to_ask_for_nodes_is_granted_only_where_it_is_used() {
    let grants = |autoscalers: Value, routed: &[&str]| {
        let profile = lab::profile_with(&json!({"Coscheduling": {}}));
        let config = json!({"autoscalers": autoscalers, "profiles": [profile]});
        let objects =
            render(&json!({"config": config, "routing": {"namespaces": routed}})).unwrap();
        let mut grants = BTreeSet::new();
        for role in all(&objects, "ClusterRole").chain(all(&objects, "Role")) {
            let place = role["metadata"]["namespace"].as_str().unwrap_or("all");
            for rule in role["rules"].as_array().unwrap() {
                let verbs = rule["verbs"].as_array().unwrap().iter();
                grants.extend(verbs.map(|it| {
                    format!("{it} {} in {place}", rule["resources"][0]).replace('"', "")
                }));
            }
        }
        grants
    };
    let usual = grants(Value::Null, &["shop"]);
    let further =
        |autoscalers, routed| Vec::from_iter(&grants(autoscalers, routed) - &usual).join(", ");
    let on = json!({"addNodes": true, "namespace": "spare"});
    let placeholders = "create pods in spare, delete pods in spare, get clusterroles in all";
    assert_eq!(further(on.clone(), &[]), placeholders);
    assert_eq!(
        further(on, &["shop"]),
        format!("{placeholders}, patch pods in all")
    );
    assert_eq!(
        further(json!({"addNodes": false}), &["shop"]),
        "patch pods in all"
    );
    assert_eq!(further(json!({"addNodes": false}), &[]), "");
}

#[test]
fn batches_may_record_their_events() {
    let without_preemption =
        json!({"plugins": {"multiPoint": {"disabled": [{"name": "DefaultPreemption"}]}}});
    for batch in [false, true] {
        let config = json!({"mode": "decide", "batch": batch, "profiles": [without_preemption]});
        let objects = render(&json!({"scheduler": {"enabled": false}, "config": config})).unwrap();
        let role = all(&objects, "ClusterRole").next().unwrap().to_string();
        assert_eq!(role.contains("events.k8s.io"), batch);
    }
}

#[test]
fn a_shadow_is_all_that_is_installed_and_can_only_read() {
    let values = json!({
        "shadow": {"enabled": true, "duration": "2h"}, "routing": {"namespaces": ["shop"]},
        "config": {"rebalance": {}},
    });
    let objects = render_with(&[], &values).unwrap();
    let kinds = BTreeSet::from_iter(objects.iter().map(|it| it["kind"].as_str().unwrap()));
    assert_eq!(
        Vec::from_iter(kinds),
        [
            "ClusterRole",
            "ClusterRoleBinding",
            "ConfigMap",
            "Job",
            "ServiceAccount"
        ]
    );
    let grants = |objects: &[Value]| {
        let mut grants = BTreeSet::new();
        for rule in all(objects, "ClusterRole").next().unwrap()["rules"]
            .as_array()
            .unwrap()
        {
            assert!([json!(["list"]), json!(["list", "watch"])].contains(&rule["verbs"]));
            let resources = rule["resources"].as_array().unwrap().iter();
            grants.extend(resources.map(|it| format!("{it} {}", rule["apiGroups"])));
        }
        grants
    };
    let by_hand: Vec<Value> =
        serde_saphyr::from_multiple(include_str!("../../../deploy/shadow.yaml")).unwrap();
    assert_eq!(grants(&objects), grants(&by_hand));
    // Or `explain` would take its config for the one in force.
    assert_eq!(
        all(&objects, "ConfigMap").next().unwrap()["metadata"]["labels"]["app.kubernetes.io/name"],
        "nodesift-shadow"
    );
}
