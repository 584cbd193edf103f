//! Building storage and device objects. Those that have a namespace are in `default`.

use serde_json::{Value, json};

use crate::objects::{HOSTNAME, merge};

/// The CSI driver of every class and volume built here.
pub const DISK_DRIVER: &str = "disk.example";
/// The driver of every slice built here.
pub const GPU_DRIVER: &str = "gpu.example";
const STORAGE: &str = "storage.k8s.io/v1";
const RESOURCE: &str = "resource.k8s.io/v1";

/// The object with further fields merged in.
pub fn with(mut object: Value, patch: Value) -> Value {
    merge(&mut object, patch);
    object
}

fn global(api: &str, kind: &str, name: &str, fields: Value) -> Value {
    with(
        json!({"apiVersion": api, "kind": kind, "metadata": {"name": name}}),
        fields,
    )
}

fn namespaced(api: &str, kind: &str, name: &str, fields: Value) -> Value {
    with(
        global(api, kind, name, fields),
        json!({"metadata": {"namespace": "default"}}),
    )
}

/// A class that binds once a pod has a node.
pub fn storage_class(name: &str) -> Value {
    let fields = json!({"provisioner": DISK_DRIVER, "volumeBindingMode": "WaitForFirstConsumer"});
    global(STORAGE, "StorageClass", name, fields)
}

/// Makes kube-scheduler heed [`capacity`].
pub fn csi_driver() -> Value {
    global(
        STORAGE,
        "CSIDriver",
        DISK_DRIVER,
        json!({"spec": {"storageCapacity": true}}),
    )
}

/// A node's limit on the volumes of a driver.
pub fn csi_node(node: &str, driver: &str, limit: u32) -> Value {
    let driver = json!({"name": driver, "nodeID": node, "allocatable": {"count": limit}});
    global(
        STORAGE,
        "CSINode",
        node,
        json!({"spec": {"drivers": [driver]}}),
    )
}

pub fn capacity(node: &str, class: &str, free: &str) -> Value {
    let fields = json!({
        "storageClassName": class, "capacity": free, "nodeTopology": {"matchLabels": {HOSTNAME: node}},
    });
    namespaced(
        STORAGE,
        "CSIStorageCapacity",
        &format!("{class}-{node}"),
        fields,
    )
}

/// A volume of 10Gi that only one node can use.
pub fn volume(name: &str, class: &str, node: &str) -> Value {
    let here = json!({"key": HOSTNAME, "operator": "In", "values": [node]});
    let spec = json!({
        "storageClassName": class, "capacity": {"storage": "10Gi"}, "accessModes": ["ReadWriteOnce"],
        "csi": {"driver": DISK_DRIVER, "volumeHandle": name},
        "nodeAffinity": {"required": {"nodeSelectorTerms": [{"matchExpressions": [here]}]}},
    });
    global("v1", "PersistentVolume", name, json!({"spec": spec}))
}

/// A claim to 10Gi.
pub fn volume_claim(name: &str, class: &str) -> Value {
    let spec = json!({
        "storageClassName": class, "accessModes": ["ReadWriteOnce"],
        "resources": {"requests": {"storage": "10Gi"}},
    });
    namespaced("v1", "PersistentVolumeClaim", name, json!({"spec": spec}))
}

/// The patch that binds a claim to a volume.
pub fn bound_to(volume: &str) -> Value {
    json!({
        "metadata": {"annotations": {"pv.kubernetes.io/bind-completed": "yes"}},
        "spec": {"volumeName": volume},
    })
}

/// The patch that gives a pod a volume claim.
pub fn mounting(claim: &str) -> Value {
    json!({"spec": {"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": claim}}]}})
}

/// The class `gpu`, of all devices of [`GPU_DRIVER`].
pub fn gpu_class() -> Value {
    let selector = json!({"cel": {"expression": format!("device.driver == '{GPU_DRIVER}'")}});
    global(
        RESOURCE,
        "DeviceClass",
        "gpu",
        json!({"spec": {"selectors": [selector]}}),
    )
}

/// A node's devices `gpu-0`, `gpu-1` and so on, each with its number as the attribute `index`.
pub fn gpus(node: &str, count: usize) -> Value {
    let device =
        |index| json!({"name": format!("gpu-{index}"), "attributes": {"index": {"int": index}}});
    let spec = json!({
        "driver": GPU_DRIVER, "nodeName": node, "devices": Value::from_iter((0..count).map(device)),
        "pool": {"name": node, "generation": 1, "resourceSliceCount": 1},
    });
    global(RESOURCE, "ResourceSlice", node, json!({"spec": spec}))
}

/// A claim with one request for each of `wishes`, which are fields beside the class `gpu`.
pub fn gpu_claim(name: &str, wishes: &[Value]) -> Value {
    let request = |(index, wish): (usize, &Value)| {
        let exactly = with(json!({"deviceClassName": "gpu"}), wish.clone());
        json!({"name": format!("request-{index}"), "exactly": exactly})
    };
    let requests: Value = wishes.iter().enumerate().map(request).collect();
    namespaced(
        RESOURCE,
        "ResourceClaim",
        name,
        json!({"spec": {"devices": {"requests": requests}}}),
    )
}

/// A template for claims to this many devices.
pub fn gpu_template(name: &str, count: usize) -> Value {
    let spec = &gpu_claim(name, &[json!({"count": count})])["spec"];
    namespaced(
        RESOURCE,
        "ResourceClaimTemplate",
        name,
        json!({"spec": {"spec": spec}}),
    )
}

/// The status of a claim that holds a node's first `count` devices.
pub fn holding(node: &str, count: usize) -> Value {
    let result = |index| json!({"request": "request-0", "driver": GPU_DRIVER, "pool": node, "device": format!("gpu-{index}")});
    let here = json!({"key": "metadata.name", "operator": "In", "values": [node]});
    json!({"allocation": {
        "devices": {"results": Value::from_iter((0..count).map(result))},
        "nodeSelector": {"nodeSelectorTerms": [{"matchFields": [here]}]},
    }})
}

/// The patch that gives a pod a device claim.
pub fn claiming(claim: &str) -> Value {
    json!({"spec": {"resourceClaims": [{"name": "gpus", "resourceClaimName": claim}]}})
}

/// The patch that gives a pod a device claim of its own, from a template.
pub fn claiming_from(template: &str) -> Value {
    json!({"spec": {"resourceClaims": [{"name": "gpus", "resourceClaimTemplateName": template}]}})
}
