//! What the Helm chart renders, held to the program.

use std::collections::BTreeSet;
use std::process::Command;

use lab::{Nodesift, programs};
use nodesift::internals::{Config, LoadOrigin, REGISTRY};
use serde_json::{Value, json};

use crate::support::{BINARY, data};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

fn render_for(version: &str, values: &Value) -> Result<Vec<Value>, String> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, values.to_string()).unwrap();
    let mut helm = Command::new(programs::conda("helm", "kubernetes-helm"));
    helm.current_dir(ROOT).args([
        "template",
        "nodesift",
        "charts/nodesift",
        "--kube-version",
        version,
    ]);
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

#[test]
fn the_scheduler_follows_the_clusters_version_and_nodesift_the_crates() {
    for (version, tag, bindings) in [
        ("v1.31.2-eks-7f9249a", "v1.31.2", 1),
        ("v1.36.0+k3s1", "v1.36.0", 3),
    ] {
        let objects = render_for(version, &json!({})).unwrap();
        let pod = &all(&objects, "Deployment").next().unwrap()["spec"]["template"]["spec"];
        assert_eq!(
            pod["containers"][0]["image"],
            format!("registry.k8s.io/kube-scheduler:{tag}")
        );
        assert_eq!(
            pod["initContainers"][1]["image"],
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
fn alerts_and_dashboard_pass_promtool_and_name_real_metrics() {
    let promtool = || Command::new(programs::promtool());
    lab::run(
        promtool()
            .args(["test", "rules"])
            .arg(data("alerts/test.yaml")),
    );

    let values = json!({"monitoring": {"serviceMonitor": true, "alerts": true, "dashboard": true}});
    let objects = render(&values).unwrap();
    assert_eq!(
        all(&objects, "ServiceMonitor").next().unwrap()["spec"]["endpoints"][0]["port"],
        "admin"
    );
    let mut rules = all(&objects, "PrometheusRule").next().unwrap()["spec"].clone();
    let dashboard =
        all(&objects, "ConfigMap").find_map(|map| map["data"]["nodesift.json"].as_str());
    let dashboard: Value = serde_json::from_str(dashboard.unwrap()).unwrap();
    let panels = dashboard["panels"].as_array().unwrap().iter();
    for (index, target) in panels
        .flat_map(|panel| panel["targets"].as_array().unwrap())
        .enumerate()
    {
        let rule = json!({"record": format!("panel{index}"), "expr": target["expr"]});
        lab::push(&mut rules["groups"][0]["rules"], rule);
    }
    let (file, rules) = (tempfile::NamedTempFile::new().unwrap(), rules.to_string());
    std::fs::write(&file, &rules).unwrap();
    lab::run(
        promtool()
            .args(["check", "rules", "--lint-fatal"])
            .arg(file.path()),
    );

    let source = std::fs::read_to_string(format!("{ROOT}/docs/operations.md")).unwrap();
    let words = rules.split(|letter: char| !letter.is_ascii_lowercase() && letter != '_');
    for name in words.filter(|word| word.starts_with("nodesift_")) {
        assert!(
            source.contains(&format!("`{}`", name.trim_end_matches("_bucket"))),
            "{name}"
        );
    }
}

#[test]
fn the_manual_lists_exactly_the_metrics_that_exist() {
    let manual = std::fs::read_to_string(format!("{ROOT}/docs/operations.md")).unwrap();
    let rows = manual
        .lines()
        .filter_map(|line| line.strip_prefix("| `nodesift_")?.split('`').next());
    let documented: BTreeSet<_> = rows.map(|name| name.trim_end_matches("_total")).collect();

    // A family is left out of the page until it has a series.
    let source = std::fs::read_to_string(format!("{ROOT}/src/metrics.rs")).unwrap();
    let source: String = source.split_whitespace().collect();
    let calls = ["add(all,\"", "register(\""]
        .into_iter()
        .flat_map(|call| source.split(call).skip(1));
    let registered: BTreeSet<_> = calls.map(|rest| rest.split('"').next().unwrap()).collect();
    assert_eq!(documented, registered);

    let page = Nodesift::start(BINARY, &json!({}), &[] as &[&str])
        .metrics()
        .0;
    for line in page
        .lines()
        .filter_map(|line| line.strip_prefix("# TYPE nodesift_"))
    {
        assert!(
            documented.contains(line.split(' ').next().unwrap()),
            "{line}"
        );
    }
}

#[test]
fn with_failure_policy_ignore_kube_scheduler_neither_waits_for_nodesift_nor_ends_with_it() {
    let probes = |policy: &str| {
        let objects = render(&json!({"config": {"failurePolicy": policy}})).unwrap();
        let pod = &all(&objects, "Deployment").next().unwrap()["spec"]["template"]["spec"];
        [
            &pod["initContainers"][1]["startupProbe"],
            &pod["containers"][0]["livenessProbe"],
        ]
        .map(Value::is_object)
    };
    assert_eq!((probes("Fail"), probes("Ignore")), ([true; 2], [false; 2]));

    let config =
        json!({"failurePolicy": "Ignore", "profiles": [{"schedulerName": "default-scheduler"}]});
    render(&json!({"config": config, "scheduler": {"enabled": false}})).unwrap();
}

#[test]
fn every_alert_has_a_runbook() {
    let alerts = include_str!("../../charts/nodesift/files/alerts.yaml").lines();
    let names: Vec<_> = alerts
        .filter_map(|line| line.trim().strip_prefix("- alert: "))
        .collect();
    assert!(names.len() > 5);
    for name in names {
        assert!(
            include_str!("../../docs/operations.md").contains(&format!("| `{name}` |")),
            "{name}"
        );
    }
}
