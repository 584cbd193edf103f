//! Taking out of an object what scheduling does not read and what may be secret.

use serde_json::Value;

use crate::model::json::{items_mut, remove};

/// Commands hide in probes and hooks too.
const CONTAINER_FIELDS: [&str; 6] = [
    "command",
    "args",
    "lifecycle",
    "livenessProbe",
    "readinessProbe",
    "startupProbe",
];
/// Annotations in which tools keep a copy of the whole object.
const COPIES: [&str; 3] = [
    "last-applied",
    "kapp.k14s.io/original",
    "objectset.rio.cattle.io/applied",
];

pub fn redact(kind: &str, object: &mut Value) {
    remove(object, "/metadata", &["managedFields"]);
    if let Some(Value::Object(annotations)) = object.pointer_mut("/metadata/annotations") {
        annotations.retain(|key, _| !COPIES.iter().any(|copy| key.contains(copy)));
    }
    match kind {
        "Pod" => redact_pod(object),
        // Its template says which new nodes would run its pods.
        "DaemonSet" => {
            if let Some(template) = object.pointer_mut("/spec/template") {
                redact("Pod", template);
            }
        }
        "Job" | "ReplicaSet" | "ReplicationController" | "StatefulSet" => {
            remove(object, "/spec", &["template"]);
        }
        "PersistentVolume" => {
            remove(object, "/spec", &["mountOptions"]);
            object.get_mut("spec").into_iter().for_each(redact_volume);
        }
        "StorageClass" => remove(object, "", &["parameters", "mountOptions"]),
        "VolumeAttachment" => remove(object, "/status", &["attachmentMetadata"]),
        "DeviceClass" => remove(object, "/spec", &["config"]),
        "ResourceClaim" => {
            remove(object, "/spec/devices", &["config"]);
            for device in items_mut(object, "/status/devices") {
                remove(device, "", &["data", "networkData"]);
                for condition in items_mut(device, "/conditions") {
                    remove(condition, "", &["message"]);
                }
            }
            remove(object, "/status/allocation/devices", &["config"]);
        }
        "ResourceClaimTemplate" => remove(object, "/spec/spec/devices", &["config"]),
        _ => {}
    }
}

fn redact_pod(pod: &mut Value) {
    remove(pod, "/spec", &["ephemeralContainers"]);
    remove(pod, "/status", &["ephemeralContainerStatuses"]);
    for list in crate::model::CONTAINER_LISTS {
        for container in items_mut(pod, list) {
            remove(container, "", &CONTAINER_FIELDS);
            for variable in items_mut(container, "/env") {
                remove(variable, "", &["value"]);
            }
        }
    }
    // A container's last words can be the end of its log.
    for list in ["/status/containerStatuses", "/status/initContainerStatuses"] {
        for status in items_mut(pod, list) {
            remove(status, "/state/terminated", &["message"]);
            remove(status, "/state/waiting", &["message"]);
            remove(status, "/lastState/terminated", &["message"]);
        }
    }
    items_mut(pod, "/spec/volumes")
        .iter_mut()
        .for_each(redact_volume);
}

fn redact_volume(source: &mut Value) {
    remove(source, "/csi", &["volumeAttributes"]);
    remove(source, "/flexVolume", &["options"]);
    remove(source, "", &["gitRepo"]);
}
