//! The KubeSchedulerConfiguration that matches a config.

use serde_json::{Map, Value, json};

use super::Config;
use super::profile::ProfileSpec;
use crate::engine::Mode;

/// Longer than any bind deadline that `serve` accepts, so that nodesift always answers first.
const HTTP_TIMEOUT: &str = "30s";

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
        let profiles: Vec<_> = self
            .specs
            .iter()
            .map(|spec| scheduler_profile(spec, self.settings.mode))
            .collect();
        json!({
            "apiVersion": "kubescheduler.config.k8s.io/v1",
            "kind": "KubeSchedulerConfiguration",
            "profiles": profiles,
            "extenders": [extender(url)],
        })
    }
}

fn extender(url: &str) -> Value {
    json!({
        "urlPrefix": url.trim_end_matches('/'),
        "filterVerb": "filter",
        "prioritizeVerb": "prioritize",
        "preemptVerb": "preempt",
        "bindVerb": "bind",
        "weight": 1,
        "nodeCacheCapable": true,
        "ignorable": false,
        "httpTimeout": HTTP_TIMEOUT,
    })
}

fn scheduler_profile(spec: &ProfileSpec, mode: Mode) -> Value {
    let mut profile = json!({"schedulerName": spec.scheduler_name()});
    if let Some(percentage) = spec.percentage_of_nodes_to_score {
        profile["percentageOfNodesToScore"] = percentage.into();
    }
    if mode == Mode::Decide {
        profile["plugins"] = json!({
            "multiPoint": {"disabled": [{"name": "PodTopologySpread"}, {"name": "InterPodAffinity"}]},
            "preScore": {"disabled": [{"name": "*"}]},
            "score": {"disabled": [{"name": "*"}]},
        });
    }
    let shared = |(plugin, fields): (&str, Option<&[&str]>)| {
        let mut args: Map<_, _> = spec.args(plugin).fields().clone();
        args.retain(|name, _| fields.is_none_or(|fields| fields.contains(&name.as_str())));
        (!args.is_empty()).then(|| json!({"name": plugin, "args": args}))
    };
    let plugin_config: Vec<_> = SHARED_ARGUMENTS.into_iter().filter_map(shared).collect();
    if !plugin_config.is_empty() {
        profile["pluginConfig"] = plugin_config.into();
    }
    profile
}
