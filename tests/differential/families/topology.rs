//! Labels, topology spread, pod affinity, and the owners that default constraints come from.

use lab::{HOSTNAME, ZONE, merge};
use serde_json::{Value, json};

use super::cluster::{NAMESPACES, REGION, namespace};
use super::profile::configure;
use crate::case::{Case, is_probe, uid_placeholder};
use crate::dice::Dice;

const APPS: [&str; 3] = ["web", "db", "cache"];
const TIERS: [&str; 2] = ["front", "back"];
const TEAMS: [&str; 2] = ["red", "gold"];
const KEYS: [&str; 7] = [HOSTNAME, HOSTNAME, ZONE, ZONE, ZONE, REGION, "disk"];
const OWNERS: [(&str, &str); 3] = [
    ("apps/v1", "ReplicaSet"),
    ("apps/v1", "StatefulSet"),
    ("v1", "ReplicationController"),
];

pub fn layer(dice: &Dice, case: &mut Case) {
    for namespace in case.of_kind("Namespace") {
        namespace["metadata"]["labels"] = json!({"team": dice.maybe(75, dice.pick(&TEAMS))});
    }
    for pod in case.of_kind("Pod") {
        add_to_pod(dice, pod);
    }
    // A node's first failing plugin hides the later ones, so many probes get past the early ones.
    for probe in case.probes().filter(|_| dice.chance(55)) {
        let anywhere = json!({"tolerations": [{"operator": "Exists"}], "nodeSelector": null, "affinity": {"nodeAffinity": null}});
        merge(&mut probe["spec"], anywhere);
    }
    for profile in &mut case.profiles {
        add_to_profile(dice, profile);
    }
    let mut owners: Vec<Value> = (0..dice.number(0..=4))
        .map(|index| service(dice, index))
        .collect();
    for (version, kind) in OWNERS {
        owners.extend(
            dice.some(1..=3, &APPS)
                .into_iter()
                .map(|app| owner(dice, version, kind, app)),
        );
    }
    case.objects
        .splice(NAMESPACES.len()..NAMESPACES.len(), owners);
}

fn add_to_pod(dice: &Dice, pod: &mut Value) {
    let (probe, app) = (is_probe(pod), dice.pick(&APPS));
    let (version, kind) = dice.pick(&OWNERS);
    let owner = json!({
        "apiVersion": version, "kind": kind, "name": app, "controller": dice.chance(90),
        "uid": uid_placeholder(kind, pod["metadata"]["namespace"].as_str().unwrap(), app),
    });
    let labels = json!({
        "app": app,
        "tier": dice.maybe(60, dice.pick(&TIERS)),
        "revision": dice.maybe(80, dice.pick(&["1", "2"])),
        "tenant": dice.maybe(60, dice.pick(&["one", "two"])),
    });
    // Many required anti-affinity terms on placed pods would leave no node to score.
    let required_anti = if probe { 22 } else { 7 };
    merge(
        pod,
        json!({
            "metadata": {"labels": dice.maybe(95, labels), "ownerReferences": dice.maybe(50, vec![owner])},
            "spec": {
                "topologySpreadConstraints": dice.maybe(50, constraints(dice, true)),
                "affinity": {
                    "podAffinity": affinity(dice, 18, probe),
                    "podAntiAffinity": affinity(dice, required_anti, probe),
                },
            },
        }),
    );
}

fn add_to_profile(dice: &Dice, profile: &mut Value) {
    let spread = match dice.number(1..=10) {
        1..=4 => json!({"defaultingType": "List", "defaultConstraints": constraints(dice, false)}),
        5 => json!({"defaultingType": "List"}),
        _ => json!({"defaultingType": dice.maybe(50, "System")}),
    };
    configure(profile, "PodTopologySpread", spread);
    configure(
        profile,
        "InterPodAffinity",
        json!({
            "hardPodAffinityWeight": dice.maybe(60, dice.pick(&[0, 1, 17, 100])),
            "ignorePreferredTermsOfExistingPods": dice.maybe(50, dice.chance(60)),
        }),
    );
}

fn constraints(dice: &Dice, with_selectors: bool) -> Value {
    let mut kinds: Vec<_> = (0..dice.number(1..=3))
        .map(|_| {
            (
                dice.pick(&KEYS),
                dice.pick(&["DoNotSchedule", "ScheduleAnyway"]),
            )
        })
        .collect();
    kinds.sort_unstable();
    kinds.dedup();
    let constraint = |(key, when): (&str, &str)| {
        let selector = if with_selectors {
            dice.maybe(95, pod_selector(dice))
        } else {
            Value::Null
        };
        let policy = || dice.maybe(45, dice.pick(&["Honor", "Ignore"]));
        json!({
            "topologyKey": key, "whenUnsatisfiable": when,
            "maxSkew": dice.pick(&[1, 1, 1, 2, 3]),
            "minDomains": dice.maybe(if when == "DoNotSchedule" { 30 } else { 0 }, dice.number(1..=5)),
            "nodeAffinityPolicy": policy(), "nodeTaintsPolicy": policy(),
            "matchLabelKeys": dice.maybe(if selector.is_null() { 0 } else { 25 }, vec!["revision"]),
            "labelSelector": selector,
        })
    };
    dice.shuffled(&kinds).into_iter().map(constraint).collect()
}

fn affinity(dice: &Dice, required_percent: usize, probe: bool) -> Value {
    let preferred =
        |_| json!({"weight": dice.number(1..=100), "podAffinityTerm": term(dice, probe)});
    json!({
        "requiredDuringSchedulingIgnoredDuringExecution": dice.maybe(required_percent, dice.list(1..=2, |_| term(dice, probe))),
        "preferredDuringSchedulingIgnoredDuringExecution": dice.maybe(25, dice.list(1..=3, preferred)),
    })
}

fn term(dice: &Dice, probe: bool) -> Value {
    let selector = dice.maybe(96, pod_selector(dice));
    let keys_percent = if selector.is_null() { 0 } else { 12 };
    json!({
        "topologyKey": dice.pick(&KEYS),
        "labelSelector": selector,
        "matchLabelKeys": dice.maybe(keys_percent, vec!["revision"]),
        "mismatchLabelKeys": dice.maybe(keys_percent, vec!["tenant"]),
        "namespaces": dice.maybe(25, dice.some(1..=2, &["default", "blue", "green", "absent"])),
        "namespaceSelector": dice.maybe(30, namespace_selector(dice, probe)),
    })
}

pub fn pod_selector(dice: &Dice) -> Value {
    let on_tier = || requirement(dice, "tier", &TIERS);
    match dice.number(1..=20) {
        1 => json!({}),
        2..=11 => json!({"matchLabels": {"app": dice.pick(&APPS)}}),
        12..=13 => {
            json!({"matchLabels": {"app": dice.pick(&APPS)}, "matchExpressions": [on_tier()]})
        }
        14..=15 => json!({"matchExpressions": [requirement(dice, "app", &APPS), on_tier()]}),
        _ => json!({"matchExpressions": [requirement(dice, "app", &APPS)]}),
    }
}

fn namespace_selector(dice: &Dice, probe: bool) -> Value {
    let mut requirements = vec![requirement(dice, "team", &TEAMS)];
    if probe {
        // Keeps clear of a known difference: a selector that no labels at all would satisfy.
        requirements.push(json!({"key": "kubernetes.io/metadata.name", "operator": "Exists"}));
    }
    match dice.number(1..=4) {
        1 => json!({}),
        2 => json!({"matchLabels": {"team": dice.pick(&TEAMS)}}),
        _ => json!({"matchExpressions": requirements}),
    }
}

fn requirement(dice: &Dice, key: &str, values: &[&str]) -> Value {
    let operator = dice.pick(&[
        "In",
        "In",
        "NotIn",
        "NotIn",
        "Exists",
        "Exists",
        "DoesNotExist",
    ]);
    let values = operator.ends_with("In").then(|| dice.some(1..=2, values));
    json!({"key": key, "operator": operator, "values": values})
}

fn service(dice: &Dice, index: usize) -> Value {
    let selector =
        json!({"app": dice.maybe(75, dice.pick(&APPS)), "tier": dice.maybe(35, dice.pick(&TIERS))});
    json!({
        "apiVersion": "v1", "kind": "Service",
        "metadata": {"name": format!("service-{index}"), "namespace": namespace(dice)},
        "spec": {"clusterIP": "None", "selector": selector},
    })
}

fn owner(dice: &Dice, version: &str, kind: &str, app: &str) -> Value {
    let labels = json!({"app": app, "tier": dice.maybe(25, dice.pick(&TIERS))});
    let selector = match kind {
        "ReplicationController" => labels.clone(),
        _ if dice.chance(60) => json!({"matchLabels": labels}),
        _ => {
            json!({"matchExpressions": [{"key": "app", "operator": "In", "values": [app, dice.pick(&APPS)]}]})
        }
    };
    let containers = json!([{"name": "main", "image": "registry.example/app"}]);
    json!({
        "apiVersion": version, "kind": kind,
        "metadata": {"name": app, "namespace": namespace(dice)},
        "spec": {"selector": selector, "template": {"metadata": {"labels": labels}, "spec": {"containers": containers}}},
    })
}
