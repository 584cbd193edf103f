//! Scheduler profiles: which plugins run, in what order, with what weights and arguments.

use lab::push;
use serde_json::{Value, json};

use super::node_rules;
use super::resources::{FPGA, GPU, HUGE_PAGES, NATIVE, STORAGE};
use crate::dice::Dice;

/// Each plugin that the generator varies, and which of these extension points it has.
const PLUGINS: [(&str, &[&str]); 10] = [
    ("NodeUnschedulable", &["filter"]),
    ("NodeName", &["filter"]),
    ("TaintToleration", &["filter", "score"]),
    ("NodeAffinity", &["filter", "score"]),
    ("NodePorts", &["filter"]),
    ("NodeResourcesFit", &["filter", "score"]),
    ("PodTopologySpread", &["filter", "score"]),
    ("InterPodAffinity", &["filter", "score"]),
    ("NodeResourcesBalancedAllocation", &["score"]),
    ("ImageLocality", &["score"]),
];
const ALWAYS_ON: [&str; 9] = [
    "SchedulingGates",
    "PrioritySort",
    "VolumeRestrictions",
    "NodeVolumeLimits",
    "VolumeBinding",
    "VolumeZone",
    "DynamicResources",
    "DefaultPreemption",
    "DefaultBinder",
];
const SCORED: [&str; 6] = ["cpu", "memory", STORAGE, GPU, HUGE_PAGES, NATIVE];

pub fn draw(dice: &Dice, name: &str, nodes: usize) -> Value {
    let plugins = match dice.number(1..=10) {
        1..=3 => Value::Null,
        4 => listed_from_scratch(dice),
        _ => edited_defaults(dice),
    };
    let mut profile = json!({"schedulerName": name, "plugins": plugins});
    if dice.chance(70) {
        configure(&mut profile, "NodeResourcesFit", fit_args(dice));
    }
    if dice.chance(50) {
        let resources = dice.some(1..=4, &SCORED).into_iter();
        let resources: Value = resources
            .map(|name| json!({"name": name, "weight": dice.maybe(50, 1)}))
            .collect();
        configure(
            &mut profile,
            "NodeResourcesBalancedAllocation",
            json!({"resources": resources}),
        );
    }
    if dice.chance(25) {
        let affinity = node_rules::node_affinity(dice, nodes);
        configure(
            &mut profile,
            "NodeAffinity",
            json!({"addedAffinity": affinity}),
        );
    }
    profile
}

pub fn configure(profile: &mut Value, plugin: &str, args: Value) {
    push(
        &mut profile["pluginConfig"],
        json!({"name": plugin, "args": args}),
    );
}

fn weighted(dice: &Dice, name: &str) -> Value {
    json!({"name": name, "weight": dice.maybe(80, dice.number(0..=7))})
}

fn listed_from_scratch(dice: &Dice) -> Value {
    let varied = dice
        .some(6..=PLUGINS.len(), &PLUGINS)
        .into_iter()
        .map(|(name, _)| weighted(dice, name));
    let enabled: Value = varied
        .chain(ALWAYS_ON.map(|name| json!({"name": name})))
        .collect();
    json!({"multiPoint": {"disabled": [{"name": "*"}], "enabled": enabled}})
}

fn edited_defaults(dice: &Dice) -> Value {
    let mut plugins = json!({});
    for (name, points) in dice.some(1..=5, &PLUGINS) {
        let point = if dice.chance(40) {
            "multiPoint"
        } else {
            dice.pick(points)
        };
        // Disabling and enabling a plugin at once moves it to the end.
        let (disable, enable) =
            dice.pick(&[(true, false), (false, true), (false, true), (true, true)]);
        if disable {
            push(&mut plugins[point]["disabled"], json!({"name": name}));
        }
        if enable {
            push(&mut plugins[point]["enabled"], weighted(dice, name));
        }
    }
    if dice.chance(10) {
        plugins["score"]["disabled"] = json!([{"name": "*"}]);
    }
    plugins
}

fn fit_args(dice: &Dice) -> Value {
    let strategy = dice.pick(&[
        "LeastAllocated",
        "MostAllocated",
        "RequestedToCapacityRatio",
    ]);
    let resources: Value = dice
        .some(1..=4, &SCORED)
        .into_iter()
        .map(|name| weighted(dice, name))
        .collect();
    let mut utilizations = dice.some(1..=4, &[0, 10, 33, 50, 70, 95, 100]);
    utilizations.sort_unstable();
    let shape: Value = utilizations
        .iter()
        .map(|at| json!({"utilization": at, "score": dice.number(0..=10)}))
        .collect();
    json!({
        "scoringStrategy": {
            "type": strategy,
            "resources": dice.maybe(75, resources),
            "requestedToCapacityRatio": (strategy == "RequestedToCapacityRatio").then(|| json!({"shape": shape})),
        },
        "ignoredResources": dice.maybe(25, dice.some(1..=2, &[GPU, FPGA, NATIVE, HUGE_PAGES, "cpu"])),
        "ignoredResourceGroups": dice.maybe(25, dice.some(1..=2, &["vendor.example", "example.com", "example.kubernetes.io"])),
    })
}
