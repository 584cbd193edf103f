//! What a controller adds to its template before it creates a pod.

use std::hash::{DefaultHasher, Hash, Hasher};

use serde_json::{Value, json};

use super::kinds::WorkloadKind;
use crate::model::json::{push, remove, set, set_default, set_name, text};
use crate::model::{
    FieldError, Kind, REVISION_HASH, ROLLOUT_HASH, SavedObject, TEMPLATE_HASH, WorkloadName,
    tolerate,
};

/// What the DaemonSet controller lets its pods tolerate, besides what every pod does.
const DAEMON_TAINTS: [&str; 4] = [
    "disk-pressure",
    "memory-pressure",
    "pid-pressure",
    "unschedulable",
];

pub(super) fn uid(source: &WorkloadName, name: &str) -> String {
    format!("{}/{}/{name}", source.kind, source.namespace)
}

/// The label that tells the pods of one template from those of the next.
pub fn revision_label(workload: &WorkloadName) -> &'static str {
    match workload.kind.as_str() {
        "Rollout" => ROLLOUT_HASH,
        "StatefulSet" | "DaemonSet" => REVISION_HASH,
        _ => TEMPLATE_HASH,
    }
}

pub(super) fn set_label(pod: &mut Value, key: &str, value: &str) {
    set(pod, &["metadata", "labels", key], value);
}

pub(super) fn set_controller(
    pod: &mut Value,
    source: &WorkloadName,
    api_version: &str,
    kind: &str,
    name: &str,
) {
    let reference = json!({
        "apiVersion": api_version, "kind": kind, "name": name,
        "uid": uid(source, name), "controller": true,
    });
    set(pod, &["metadata", "ownerReferences"], vec![reference]);
}

/// The template as its controller fills it in. Also returns that controller, if it is of a kind
/// whose selector gives pods their default spread. `revision` is for a template that has pods already.
pub(super) fn adopt(
    source: &WorkloadName,
    kind: WorkloadKind,
    object: &Value,
    revision: Option<String>,
) -> Result<(Value, Option<SavedObject>), FieldError> {
    let (mut pod, mut owner) = (object["spec"]["template"].clone(), object.clone());
    let name = text(object, "/metadata/name");
    let mut hasher = DefaultHasher::new();
    (name, pod.to_string()).hash(&mut hasher);
    let hash = revision.unwrap_or_else(|| format!("{:08x}", hasher.finish() >> 32));
    let selector = match kind {
        WorkloadKind::ReplicationController => pod["metadata"]["labels"].clone(),
        _ => json!({"matchLabels": pod["metadata"]["labels"]}),
    };
    set_default(&mut owner, &["spec", "selector"], selector);
    let mut owner_kind = kind;
    match kind {
        WorkloadKind::Deployment => {
            owner_kind = WorkloadKind::ReplicaSet;
            let label = revision_label(source);
            set_label(&mut pod, label, &hash);
            set(&mut owner, &["metadata", "name"], format!("{name}-{hash}"));
            let selected = ["spec", "selector", "matchLabels", label];
            set(&mut owner, &selected, hash);
        }
        WorkloadKind::StatefulSet => set_label(&mut pod, REVISION_HASH, &hash),
        WorkloadKind::DaemonSet => {
            set_label(&mut pod, REVISION_HASH, &hash);
            let on_host_network = pod["spec"]["hostNetwork"] == true;
            let network = on_host_network.then_some("network-unavailable");
            for key in DAEMON_TAINTS.into_iter().chain(network) {
                tolerate(&mut pod, &format!("node.kubernetes.io/{key}"), "NoSchedule");
            }
        }
        WorkloadKind::Job => {
            for prefix in ["", "batch.kubernetes.io/"] {
                set_label(&mut pod, &format!("{prefix}job-name"), name);
                set_label(&mut pod, &format!("{prefix}controller-uid"), &hash);
            }
        }
        _ => {}
    }
    let (api_version, owner_kind) = (owner_kind.api_version(), owner_kind.name());
    let owner_name = text(&owner, "/metadata/name");
    remove(&mut pod, "/metadata", &["uid", "creationTimestamp"]);
    set_controller(&mut pod, source, api_version, owner_kind, owner_name);
    set_name(&mut pod, &source.namespace, name);
    let controller = Kind::find(api_version, owner_kind).map(|kind| SavedObject::new(kind, &owner));
    Ok((pod, controller.transpose()?))
}

/// Gives a StatefulSet's pod the volume for a claim template, and returns the claim.
pub(super) fn mount(pod: &mut Value, template: &Value) -> Value {
    let volume = text(template, "/metadata/name");
    let name = format!("{volume}-{}", text(pod, "/metadata/name"));
    if let Some(Value::Array(volumes)) = pod.pointer_mut("/spec/volumes") {
        volumes.retain(|other| other["name"] != volume);
    }
    let source = json!({"name": volume, "persistentVolumeClaim": {"claimName": name}});
    push(pod, &["spec", "volumes"], source);
    let mut claim = template.clone();
    set_name(&mut claim, text(pod, "/metadata/namespace"), &name);
    claim
}
