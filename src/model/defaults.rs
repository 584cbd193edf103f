//! What the API server adds to a pod when it is created, as far as scheduling reads it.

use std::collections::BTreeMap;

use serde::de::IgnoredAny;
use serde_json::{Value, json};

use super::json::{
    CONTAINER_LISTS, entry, fields, items, items_mut, namespace, push, set, set_default, text,
};
use super::object::Api;
use super::pod::works_at_pod_level;
use super::resources::ResourceList;
use super::{
    Feature, Features, FieldError, Labels, Meta, PriorityClass, Stated, api_struct, decode,
};

/// No class of a user's reaches these values.
pub(super) const SYSTEM_CLASSES: [(&str, i32); 2] = [
    ("system-cluster-critical", 2_000_000_000),
    ("system-node-critical", 2_000_001_000),
];

api_struct! {
    struct Stamped<'a> {
        metadata: Meta<'a>,
        spec: StampedSpec,
    }

    struct StampedSpec {
        priority: Option<IgnoredAny>,
    }

    // The rest only check the types of what is later read as plain JSON.
    struct Policy<'a> {
        metadata: Meta<'a>,
        spec: Ranges,
        overhead: Overhead,
        scheduling: Scheduling,
    }

    struct Ranges {
        limits: Vec<Range>,
    }

    struct Range {
        default: ResourceList,
        default_request: ResourceList,
        max: ResourceList,
        min: ResourceList,
    }

    struct Overhead {
        pod_fixed: ResourceList,
    }

    struct Scheduling {
        node_selector: Labels,
    }
}

/// The objects from which pods take defaults.
#[derive(Clone, Default)]
pub struct Defaults {
    pub features: Features,
    priority_classes: BTreeMap<String, PriorityClass>,
    /// By namespace and name.
    pub(super) limit_ranges: BTreeMap<(String, String), Value>,
    runtime_classes: BTreeMap<String, Value>,
}

impl Defaults {
    pub const LIMIT_RANGES: Api = Api::namespaced("LimitRange", "", "limitranges");

    /// The kinds that matter only here: no plugin reads them.
    pub const KINDS: [Api; 2] = [
        Self::LIMIT_RANGES,
        Api {
            kind: "RuntimeClass",
            name: "RuntimeClass",
            group: "node.k8s.io",
            version: "v1",
            plural: "runtimeclasses",
            namespaced: false,
        },
    ];

    pub fn reads(kind: &str) -> bool {
        Self::KINDS.iter().any(|api| api.kind == kind)
    }

    /// Takes in an object of one of [`Defaults::KINDS`].
    pub fn learn(&mut self, kind: &str, json: &str) -> Result<(), FieldError> {
        let Policy { metadata, .. } = decode(json)?;
        if kind == "LimitRange" {
            let key = (metadata.namespace().to_string(), metadata.name);
            self.limit_ranges.insert(key, decode(json)?);
        } else {
            self.runtime_classes.insert(metadata.name, decode(json)?);
        }
        Ok(())
    }

    pub fn learn_priority_class(&mut self, name: &str, class: &PriorityClass) {
        self.priority_classes.insert(name.to_owned(), class.clone());
    }

    /// Whether a pod has been through an API server, which gives each a time and a priority.
    pub fn are_applied(pod: &str) -> bool {
        decode::<Stamped>(pod).is_ok_and(|pod| {
            pod.metadata.creation_timestamp.is_some() && pod.spec.priority.is_some()
        })
    }

    /// The PriorityClass that a pod names and that does not exist, once defaults are applied.
    pub fn missing_priority_class(pod: &Value) -> Option<&str> {
        let class = text(pod, "/spec/priorityClassName");
        (pod["spec"]["priority"].is_null() && !class.is_empty()).then_some(class)
    }

    pub fn missing_runtime_class<'a>(&self, pod: &'a Value) -> Option<&'a str> {
        Some(text(pod, "/spec/runtimeClassName"))
            .filter(|name| !name.is_empty() && !self.runtime_classes.contains_key(*name))
    }

    pub fn apply(&self, pod: &mut Value) {
        // Keys in another letter case are read, but cannot be edited.
        if pod["spec"].is_null() {
            return;
        }
        self.apply_resources(pod);
        self.apply_priority(pod);
        self.apply_runtime_class(pod);
        merge_label_keys(pod);
        for key in ["not-ready", "unreachable"] {
            tolerate(pod, &format!("node.kubernetes.io/{key}"), "NoExecute");
        }
    }

    /// The requests and limits that LimitRanges give, and the requests that limits imply.
    pub fn apply_resources(&self, pod: &mut Value) {
        let namespace = namespace(&pod["metadata"]).to_owned();
        let ranges = self.ranges(&namespace, "Container");
        let ranges = Vec::from_iter(ranges.map(|(_, range)| range));
        edit_containers(pod, |it| fill(it, "requests", &it["limits"].clone()));
        if !self.features.has(Feature::PodLevelResourcesFixDefaulting) {
            fill_pod_level_requests(pod);
        }
        edit_containers(pod, |resources| {
            for range in &ranges {
                for source in ["default", "max"] {
                    fill(resources, "limits", &range[source]);
                }
                for source in ["defaultRequest", "default", "max", "min"] {
                    fill(resources, "requests", &range[source]);
                }
            }
        });
        if self.features.has(Feature::PodLevelResourcesFixDefaulting) {
            fill_pod_level_requests(pod);
        }
    }

    fn apply_priority(&self, pod: &mut Value) {
        if !pod["spec"]["priority"].is_null() {
            return;
        }
        let name = text(pod, "/spec/priorityClassName");
        let class = if name.is_empty() {
            (self.priority_classes.iter())
                .filter(|(_, class)| class.global_default)
                .min_by_key(|(_, class)| class.value)
        } else {
            self.priority_classes.get_key_value(name)
        };
        if let Some((name, class)) = class {
            set(pod, &["spec", "priorityClassName"], name.as_str());
            set(pod, &["spec", "priority"], class.value);
            if !class.may_preempt {
                set_default(pod, &["spec", "preemptionPolicy"], "Never");
            }
        } else if name.is_empty() {
            set(pod, &["spec", "priority"], 0);
        } else if let Some((_, value)) = SYSTEM_CLASSES.iter().find(|(own, _)| *own == name) {
            set(pod, &["spec", "priority"], *value);
        }
    }

    fn apply_runtime_class(&self, pod: &mut Value) {
        let name = text(pod, "/spec/runtimeClassName");
        let Some(class) = self.runtime_classes.get(name) else {
            return;
        };
        let spec = entry(pod, &["spec"]);
        fill(spec, "overhead", &class["overhead"]["podFixed"]);
        fill(spec, "nodeSelector", &class["scheduling"]["nodeSelector"]);
        for toleration in items(class, "/scheduling/tolerations") {
            push(spec, &["tolerations"], toleration.clone());
        }
    }
}

/// `edit` is given the `resources` of each.
fn edit_containers(pod: &mut Value, mut edit: impl FnMut(&mut Value)) {
    for list in CONTAINER_LISTS {
        (items_mut(pod, list).iter_mut()).for_each(|it| edit(entry(it, &["resources"])));
    }
}

/// A pod with limits of its own requests what its containers do, or else those limits.
fn fill_pod_level_requests(pod: &mut Value) {
    if fields(pod, "/spec/resources/limits").next().is_none() {
        return;
    }
    let [requests, _] = Stated::requests_and_limits(pod);
    let resources = entry(pod, &["spec", "resources"]);
    let sums = requests.containers.iter();
    for (name, sum) in sums.filter(|(name, _)| works_at_pod_level(name)) {
        let sum = format!("{}m", sum.millis());
        set_default(resources, &["requests", name.as_str()], sum);
    }
    fill(resources, "requests", &resources["limits"].clone());
}

/// Adds to the map at `key` the entries of `defaults` that it lacks.
fn fill(parent: &mut Value, key: &str, defaults: &Value) {
    for (name, value) in fields(defaults, "") {
        set_default(parent, &[key, name], value.clone());
    }
}

/// Adds a toleration of a taint with any value, unless the pod has its own for that taint.
pub fn tolerate(pod: &mut Value, key: &str, effect: &str) {
    let covers = |toleration: &Value| {
        [key, ""].contains(&text(toleration, "/key"))
            && [effect, ""].contains(&text(toleration, "/effect"))
    };
    if !items(pod, "/spec/tolerations").iter().any(covers) {
        let toleration = json!({"key": key, "operator": "Exists", "effect": effect});
        push(pod, &["spec", "tolerations"], toleration);
    }
}

/// Turns the `matchLabelKeys` and `mismatchLabelKeys` of affinity terms into requirements.
fn merge_label_keys(pod: &mut Value) {
    let labels = pod["metadata"]["labels"].clone();
    let merge = |term: &mut Value| {
        for (list, operator) in [("/matchLabelKeys", "In"), ("/mismatchLabelKeys", "NotIn")] {
            for key in items(term, list).to_vec() {
                let value = key.as_str().and_then(|key| labels.get(key));
                if let Some(value) = value.filter(|_| term["labelSelector"].is_object()) {
                    let requirement = json!({"key": key, "operator": operator, "values": [value]});
                    push(term, &["labelSelector", "matchExpressions"], requirement);
                }
            }
        }
    };
    for side in ["podAffinity", "podAntiAffinity"] {
        let list = |strength: &str| {
            format!("/spec/affinity/{side}/{strength}DuringSchedulingIgnoredDuringExecution")
        };
        items_mut(pod, &list("required")).iter_mut().for_each(merge);
        let preferred = items_mut(pod, &list("preferred")).iter_mut();
        preferred
            .filter_map(|weighted| weighted.get_mut("podAffinityTerm"))
            .for_each(merge);
    }
}
