//! The KubeSchedulerConfiguration that matches a config.

use serde_json::{Map, Value, json};

use super::Config;
use super::profile::ProfileSpec;
use crate::engine::{Mode, Role};
use crate::model::json::{items, items_mut, push};
use crate::model::{Feature, Features, Release};

pub const API_VERSION: &str = "kubescheduler.config.k8s.io/v1";
pub const KIND: &str = "KubeSchedulerConfiguration";

/// The filters that only nodesift runs in decide mode.
pub const MOVED_FILTERS: [&str; 2] = ["PodTopologySpread", "InterPodAffinity"];

/// Longer than any bind deadline that `serve` accepts, so that nodesift always answers first.
const HTTP_TIMEOUT: &str = "30s";

/// A pod meets at most two calls on its way to a node, so a hung nodesift costs it under 2 s.
const IGNORABLE_HTTP_TIMEOUT: &str = "900ms";

/// kube-scheduler retries a pod ahead of new ones once its backoff is over, and before that only
/// when idle. So the backoff must outlast one pass over a backlog, which its own 10 seconds do not.
/// The first backoff stays at a second, for a failed bind and for a preemptor.
pub const MAX_BACKOFF: (&str, u32) = ("podMaxBackoffSeconds", 60);

/// Arguments of plugins that kube-scheduler runs too. It must not refuse what nodesift allows, and
/// the two must agree on how long a claim may take. `None` passes all of a plugin's arguments.
const SHARED_ARGUMENTS: [(&str, Option<&[&str]>); 4] = [
    (
        "NodeResourcesFit",
        Some(&["ignoredResources", "ignoredResourceGroups"]),
    ),
    ("VolumeBinding", Some(&["bindTimeoutSeconds"])),
    ("DynamicResources", None),
    ("DefaultPreemption", None),
];

impl Config {
    /// `url` is where kube-scheduler reaches nodesift.
    pub fn scheduler_configuration(&self, url: &str) -> Value {
        let mut configuration = self.essential_scheduler_configuration(url);
        let defaults = ProfileSpec::default();
        for (spec, profile) in (self.specs.iter()).zip(items_mut(&mut configuration, "/profiles")) {
            self.align(spec, &defaults, profile, self.settings.features);
            if let Some(percentage) = self.sample_for(spec) {
                profile["percentageOfNodesToScore"] = percentage.into();
            }
        }
        configuration["extenders"][0]["weight"] = self.extender_weight().into();
        configuration
    }

    /// The part without which the two programs would not work together. The rest only makes
    /// kube-scheduler rank nodes as the config does.
    pub fn essential_scheduler_configuration(&self, url: &str) -> Value {
        let role = self.settings.role;
        let profiles = Vec::from_iter(
            self.specs
                .iter()
                .map(|it| scheduler_profile(it, role, self.settings.features)),
        );
        json!({
            "apiVersion": API_VERSION,
            "kind": KIND,
            MAX_BACKOFF.0: MAX_BACKOFF.1,
            "profiles": profiles,
            "extenders": [extender(url, role)],
        })
    }
}

pub fn extender(url: &str, role: Role) -> Value {
    let mut extender = json!({
        "urlPrefix": url.trim_end_matches('/'),
        "filterVerb": "filter",
        "preemptVerb": "preempt",
        "weight": 1,
        "nodeCacheCapable": true,
        "ignorable": role.is_ignorable(),
        "httpTimeout": IGNORABLE_HTTP_TIMEOUT,
    });
    // A refused or slow bind would fall through to the default binder, which would bind a second time.
    if !role.is_ignorable() {
        extender["bindVerb"] = "bind".into();
        extender["httpTimeout"] = HTTP_TIMEOUT.into();
    }
    // One chosen node needs no scores, and asking a hung nodesift for them would cost time. An
    // ignorable nodesift runs its batches in that call.
    if !role.is_ignorable() || role.mode == Mode::Advise || role.batches {
        extender["prioritizeVerb"] = "prioritize".into();
    }
    extender
}

fn scheduler_profile(spec: &ProfileSpec, role: Role, features: Features) -> Value {
    let mut profile = json!({"schedulerName": spec.scheduler_name()});
    if let Some(percentage) = spec.percentage_of_nodes_to_score {
        profile["percentageOfNodesToScore"] = percentage.into();
    }
    if role.takes_over() {
        hand_over(&mut profile);
    }
    for (name, args) in shared_arguments(spec, features) {
        let config = json!({"name": name, "args": args});
        push(&mut profile, &["pluginConfig"], config);
    }
    profile
}

/// Turns off in a kube-scheduler profile what decide mode does in its place.
pub fn hand_over(profile: &mut Value) {
    let plugins = &mut profile["plugins"];
    for point in ["preScore", "score"] {
        plugins[point] = json!({"disabled": [{"name": "*"}]});
    }
    let sets = (plugins.as_object_mut().into_iter()).flat_map(Map::values_mut);
    for enabled in sets.filter_map(|set| set.get_mut("enabled")?.as_array_mut()) {
        enabled.retain(|plugin| MOVED_FILTERS.iter().all(|&name| plugin["name"] != name));
    }
    let disabled = &mut plugins["multiPoint"]["disabled"];
    for name in MOVED_FILTERS {
        let covers = |plugin: &Value| plugin["name"] == name || plugin["name"] == "*";
        if !items(disabled, "").iter().any(covers) {
            push(disabled, &[], json!({"name": name}));
        }
    }
}

/// kube-scheduler does not start with an argument that its release lacks.
fn is_taken(argument: &str, features: Features) -> bool {
    match argument {
        "bindingTimeout" => features.has(Feature::DRADeviceBindingConditions),
        "filterTimeout" => features.release >= Release::WITH_DEVICE_ARGUMENTS,
        _ => true,
    }
}

/// Those that a profile gives, by plugin.
pub fn shared_arguments(
    spec: &ProfileSpec,
    features: Features,
) -> Vec<(&'static str, Map<String, Value>)> {
    let given = |(plugin, fields): (&'static str, Option<&[&str]>)| {
        let mut args = spec.args(plugin).fields().clone();
        args.retain(|name, _| fields.is_none_or(|fields| fields.contains(&name.as_str())));
        args.retain(|name, _| is_taken(name, features));
        (!args.is_empty()).then_some((plugin, args))
    };
    SHARED_ARGUMENTS.into_iter().filter_map(given).collect()
}

pub fn set_argument(plugin_config: &mut Value, plugin: &str, name: &str, value: Value) {
    let mut entries = plugin_config.as_array_mut().into_iter().flatten();
    match entries.find(|entry| entry["name"] == plugin) {
        Some(entry) => entry["args"][name] = value,
        None => {
            let entry = json!({"name": plugin, "args": {name: value}});
            push(plugin_config, &[], entry)
        }
    }
}
