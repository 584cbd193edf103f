//! Other systems' objects for gangs, with only the fields that nodesift reads.

use serde_json::{Value, json};

use crate::api::Api;
use crate::objects::Pod;
use crate::wait::wait_for;

pub const SCHEDULER_PLUGINS: &str = "scheduling.x-k8s.io/v1alpha1";
pub const VOLCANO: &str = "scheduling.volcano.sh/v1beta1";
pub const KAI: &str = "scheduling.run.ai/v2alpha2";
pub const KUEUE: &str = "kueue.x-k8s.io/v1beta2";

/// Installs a namespaced kind that may have any fields, and waits until it is served.
pub fn install_kind(api: &Api, api_version: &str, kind: &str) {
    let (group, version) = api_version.split_once('/').expect("a group and a version");
    let plural = format!("{}s", kind.to_lowercase());
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    api.create(json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{plural}.{group}")},
        "spec": {
            "group": group, "scope": "Namespaced", "names": {"kind": kind, "plural": plural},
            "versions": [{"name": version, "served": true, "storage": true, "schema": schema}],
        },
    }));
    wait_for("the kind to be served", || {
        api.find(&format!("/apis/{api_version}/{plural}"))
    });
}

pub fn pod_group(api_version: &str, name: &str, spec: Value) -> Value {
    json!({"apiVersion": api_version, "kind": "PodGroup", "metadata": {"name": name, "namespace": "default"}, "spec": spec})
}

/// Kueue's. Each pod set is its name, the pods that it asks for and those that are admitted.
pub fn admitted(name: &str, cluster_queue: &str, pod_sets: &[(&str, usize, usize)]) -> Value {
    let sets = || pod_sets.iter();
    let asked =
        Vec::from_iter(sets().map(|(name, count, _)| json!({"name": name, "count": count})));
    let given =
        Vec::from_iter(sets().map(|(name, _, count)| json!({"name": name, "count": count})));
    json!({
        "apiVersion": KUEUE, "kind": "Workload", "metadata": {"name": name, "namespace": "default"},
        "spec": {"podSets": asked},
        "status": {"admission": {"clusterQueue": cluster_queue, "podSetAssignments": given}},
    })
}

impl Pod {
    pub fn in_volcano_group(self, name: &str) -> Pod {
        self.annotation("scheduling.k8s.io/group-name", name)
    }

    /// As Kueue marks a job's pods.
    pub fn in_workload(self, name: &str, pod_set: &str) -> Pod {
        self.annotation("kueue.x-k8s.io/workload", name)
            .label("kueue.x-k8s.io/podset", pod_set)
    }

    /// As Kueue's topology-aware scheduling leaves one of those.
    pub fn pinned_to(self, host: &str) -> Pod {
        self.annotation("kueue.x-k8s.io/podset-unconstrained-topology", "true")
            .with(json!({"spec": {"nodeSelector": {crate::HOSTNAME: host}}}))
    }
}
