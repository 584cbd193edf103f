//! One entry of a description, and the workloads that it makes of an object.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Value, json};

use super::field::{Field, Parts};
use super::table::split;
use crate::model::json::{entry, fields, items, items_mut, push, set, set_default, text, unquoted};
use crate::model::{FieldError, Quantity, WorkloadName};
use crate::workload::{Part, WorkloadKind};

/// The fields of a pod's spec that operators take over under the same names.
#[rustfmt::skip]
const SCHEDULING_FIELDS: &[&str] = &[
    "affinity", "containers", "hostNetwork", "hostUsers", "initContainers", "nodeSelector", "priorityClassName",
    "resourceClaims", "runtimeClassName", "schedulerName", "tolerations", "topologySpreadConstraints", "volumes",
];

/// One set of like pods. Its paths are keys that are joined with dots, from the top of the object.
#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct DescribedPods {
    pub kind: String,
    when: Option<String>,
    pub each: Option<String>,
    workload: Option<String>,
    name: Option<String>,
    replicas: Option<String>,
    shards: Option<String>,
    resources: Option<String>,
    scheduling: Option<String>,
    template: Option<String>,
    fields: BTreeMap<String, String>,
    sidecars: BTreeMap<String, String>,
    claims: BTreeMap<String, DescribedClaim>,
    pub base: Value,
    pub defaults: BTreeMap<String, Value>,
    pub no_effect: Option<Vec<String>>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct DescribedClaim {
    template: Option<String>,
    size: Option<String>,
    class: Option<String>,
    unless: Option<String>,
}

pub fn keys(path: &str) -> Vec<&str> {
    path.split('.').collect()
}

impl DescribedPods {
    pub fn checked(self) -> Result<Self, FieldError> {
        let has_group = (self.kind.split_once('.'))
            .is_some_and(|(kind, group)| !kind.is_empty() && group.contains('.'));
        FieldError::ensure(
            has_group,
            "kind",
            "must be KIND.GROUP, such as Widget.example.com",
        )?;
        let kind = self.workload_kind();
        FieldError::ensure(
            kind.is_some(),
            "workload",
            "must be Deployment, StatefulSet or DaemonSet",
        )?;
        let is_stateful = kind == Some(WorkloadKind::StatefulSet);
        FieldError::ensure(
            self.claims.is_empty() || is_stateful,
            "claims",
            "needs `workload: StatefulSet`",
        )?;
        let has_value = self.when.iter().all(|it| it.contains('='));
        FieldError::ensure(has_value, "when", "must be PATH=VALUE")?;
        let others =
            (self.each.iter().chain(self.defaults.keys())).chain(self.no_effect.iter().flatten());
        for path in self.paths().iter().chain(others) {
            let keys = keys(split(path).0);
            let is_valid =
                (2..=16).contains(&keys.len()) && keys[0] == "spec" && !keys.contains(&"");
            let problem = "is no path: write keys that are joined with dots and begin with `spec.`";
            FieldError::ensure(is_valid, format_args!("{path:?}"), problem)?;
        }
        let is_shallow = self.fields.keys().all(|it| keys(it).len() <= 16);
        FieldError::ensure(is_shallow, "fields", "has a path of more than 16 keys")?;
        Ok(self)
    }

    fn workload_kind(&self) -> Option<WorkloadKind> {
        use WorkloadKind::{DaemonSet, Deployment, StatefulSet};
        let kind = self
            .workload
            .as_deref()
            .map_or(Some(Deployment), WorkloadKind::named);
        kind.filter(|it| [DaemonSet, Deployment, StatefulSet].contains(it))
    }

    /// Every field of the object that it reads.
    pub fn paths(&self) -> Vec<String> {
        let single = [
            &self.when,
            &self.replicas,
            &self.shards,
            &self.resources,
            &self.template,
        ];
        let of_claims =
            (self.claims.values()).flat_map(|it| [&it.template, &it.size, &it.class, &it.unless]);
        let whole = single.into_iter().chain(of_claims).flatten();
        let mut all = Vec::from_iter(whole.chain(self.fields.values()).cloned());
        all.extend(self.sidecars.values().map(|it| format!("{it}.resources")));
        all.extend(self.each.iter().map(|it| format!("{it}.name")));
        for place in self.scheduling.iter() {
            all.extend(SCHEDULING_FIELDS.iter().map(|it| format!("{place}.{it}")));
        }
        all
    }

    pub fn parts(&self, root: &Field, item: &str) -> Parts {
        let is_due = self
            .when
            .as_deref()
            .map(split)
            .is_none_or(|(path, wanted)| {
                unquoted(root.at(path).value) == wanted.unwrap_or_default()
            });
        let (Some(kind), true) = (self.workload_kind(), is_due) else {
            return Ok(Vec::new());
        };
        self.check_paths(root)?;
        let count = |path: &Option<String>| path.as_ref().map_or(Ok(1), |it| root.at(it).number(1));
        let (mut replicas, shards) = (count(&self.replicas)?, count(&self.shards)?.max(1));
        root.at(self.shards.as_deref().unwrap_or("spec"))
            .check_parts(shards)?;
        if self.each.is_none() {
            let own =
                WorkloadName::from_metadata(text(root.object, "/kind"), &root.object["metadata"]);
            replicas = replicas.max(root.surroundings.counts.autoscalers_minimum(&own));
        }
        let part = |shard: u64| {
            let named = |pattern: &str| {
                (pattern
                    .replace("{name}", root.object_name())
                    .replace("{namespace}", root.namespace()))
                .replace("{item}", item)
                .replace("{shard}", &shard.to_string())
            };
            let template = self.pod_template(root, &named);
            let is_mounted = |claim: &Value| {
                items(&template, "/spec/volumes")
                    .iter()
                    .any(|it| it["name"] == claim["metadata"]["name"])
            };
            let claims =
                (self.claims.iter()).flat_map(|(name, claim)| claim.templates(root, &named(name)));
            let spec = json!({
                "replicas": replicas, "podManagementPolicy": "Parallel", "template": template,
                "volumeClaimTemplates": Value::from_iter(claims.filter(|it| !is_mounted(it))),
            });
            let mut part = root
                .at(self.template.as_deref().unwrap_or("its pod"))
                .part(kind, "", spec);
            let usual = if self.each.is_some() {
                "{name}-{item}"
            } else {
                "{name}"
            };
            let suffix = if shard > 0 { "-shard-{shard}" } else { "" };
            let name = named(&[self.name.as_deref().unwrap_or(usual), suffix].concat());
            set(&mut part.object, &["metadata", "name"], name);
            Part {
                exists_in_cluster: true,
                ..part
            }
        };
        Ok((0..shards).map(part).collect())
    }

    /// A path that runs into a list would find nothing, and the pods would seem to ask for less than they do.
    fn check_paths(&self, root: &Field) -> Result<(), FieldError> {
        for path in self.paths() {
            let mut above = split(&path)
                .0
                .match_indices('.')
                .map(|(end, _)| root.at(&path[..end]));
            if let Some(list) = above.find(|it| it.value.is_array()) {
                return Err(
                    list.error("is a list, so its description needs `each` to read below it")
                );
            }
        }
        Ok(())
    }

    fn pod_template(&self, root: &Field, named: &dyn Fn(&str) -> String) -> Value {
        let mut template = self.base.clone();
        let usual_resources = template
            .pointer_mut("/spec/containers/0/resources")
            .map(Value::take);
        let mut add = |path: &str, value: &Value| {
            let mut patch = Value::Null;
            set(&mut patch, &keys(path), value.clone());
            merge(&mut template, &patch);
        };
        // Without a base, the resources are those of the template's first container.
        let given = self.template.as_ref().map(|it| root.at(it).value);
        let first = [Some(&self.base), given]
            .into_iter()
            .flatten()
            .find_map(|it| it.pointer("/spec/containers/0/name"));
        let resources = self.resources.as_ref().map(|it| root.at(it).value);
        let main = json!({"name": first.unwrap_or(&json!("main")), "resources": resources});
        add("spec.containers", &json!([main]));
        for (name, path) in &self.sidecars {
            let sidecar = root.at(path).value;
            if sidecar.is_object() {
                add(
                    "spec.containers",
                    &json!([{"name": name, "resources": sidecar["resources"]}]),
                );
            }
        }
        for place in self.scheduling.iter().map(|it| root.at(it).value) {
            (SCHEDULING_FIELDS.iter()).for_each(|it| add(&format!("spec.{it}"), &place[it]));
        }
        for (own, path) in &self.fields {
            add(own, root.at(path).value);
        }
        given.into_iter().for_each(|it| merge(&mut template, it));
        if let (Some(usual), [main, ..]) = (
            usual_resources,
            items_mut(&mut template, "/spec/containers"),
        ) {
            set_default(main, &["resources"], usual);
        }
        for (key, value) in fields(&self.base, "/metadata/labels") {
            set(
                &mut template,
                &["metadata", "labels", key],
                named(text(value, "")),
            );
        }
        template
    }
}

impl DescribedClaim {
    /// None if the object asks for no such claim.
    fn templates(&self, root: &Field, name: &str) -> Vec<Value> {
        let at = |path: &Option<String>| path.as_ref().map_or(&Value::Null, |it| root.at(it).value);
        let is_zero = |size: &Value| {
            !size.is_null() && Quantity::deserialize(size).is_ok_and(|it| it.units() == 0)
        };
        let mut all = match at(&self.template) {
            _ if !at(&self.unless).is_null() || is_zero(at(&self.size)) => Vec::new(),
            Value::Array(all) => all.clone(),
            Value::Null if at(&self.size).is_null() => Vec::new(),
            single => vec![single.clone()],
        };
        for claim in &mut all {
            set_default(claim, &["metadata", "name"], name);
            let spec = entry(claim, &["spec"]);
            set_default(spec, &["accessModes"], vec!["ReadWriteOnce"]);
            set_default(spec, &["storageClassName"], at(&self.class).clone());
            set_default(
                spec,
                &["resources", "requests", "storage"],
                at(&self.size).clone(),
            );
        }
        all
    }
}

/// As operators lay a user's fields over their own: containers are matched by name.
fn merge(own: &mut Value, patch: &Value) {
    for (key, value) in fields(patch, "").filter(|(_, it)| !it.is_null()) {
        match (key.as_str(), value) {
            ("containers" | "initContainers", Value::Array(_)) => {
                for container in items(value, "") {
                    let mut all = items_mut(own, &format!("/{key}")).iter_mut();
                    match all.find(|it| it["name"] == container["name"]) {
                        Some(known) => merge(known, container),
                        None => push(own, &[key], container.clone()),
                    }
                }
            }
            (_, Value::Object(_)) => merge(entry(own, &[key]), value),
            _ => set(own, &[key], value.clone()),
        }
    }
}
