//! Pods that make kube-scheduler use its permissions on volumes and devices.

use lab::{Api, pod};
use serde_json::{Value, json};

use crate::support::serves_devices;

fn object(api_version: &str, kind: &str, name: &str, mut fields: Value) -> Value {
    lab::merge(
        &mut fields,
        json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}}),
    );
    fields
}

fn in_default(spec: Value) -> Value {
    json!({"metadata": {"namespace": "default"}, "spec": spec})
}

pub fn create_pods_with_claims(api: &Api, node: &str) {
    let (size, modes) = (json!({"storage": "1Gi"}), json!(["ReadWriteOnce"]));
    let volume = json!({"capacity": size, "accessModes": modes, "storageClassName": "static", "hostPath": {"path": "/data"}});
    let volume = api.create(object(
        "v1",
        "PersistentVolume",
        "volume",
        json!({"spec": volume}),
    ));
    api.patch_status(&volume, json!({"phase": "Available"}));
    for name in ["static", "dynamic"] {
        let class =
            json!({"provisioner": "disk.example", "volumeBindingMode": "WaitForFirstConsumer"});
        api.create(object("storage.k8s.io/v1", "StorageClass", name, class));
        let claim = json!({"accessModes": modes, "storageClassName": name, "resources": {"requests": size}});
        api.create(object(
            "v1",
            "PersistentVolumeClaim",
            name,
            in_default(claim),
        ));
        let volumes = json!([{"name": "data", "persistentVolumeClaim": {"claimName": name}}]);
        api.create(
            pod(name).with(json!({"spec": {"schedulerName": "nodesift", "volumes": volumes}})),
        );
    }

    // A refused bind makes kube-scheduler give the device back, and repeat its event.
    let admission = "admissionregistration.k8s.io/v1";
    let rule = json!({"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods/binding"]});
    let policy = json!({"matchConstraints": {"resourceRules": [rule]}, "validations": [{"expression": "request.name != 'refused'"}]});
    api.create(object(
        admission,
        "ValidatingAdmissionPolicy",
        "refuse",
        json!({"spec": policy}),
    ));
    let binding = json!({"policyName": "refuse", "validationActions": ["Deny"]});
    api.create(object(
        admission,
        "ValidatingAdmissionPolicyBinding",
        "refuse",
        json!({"spec": binding}),
    ));
    let trial = object(
        "v1",
        "Binding",
        "refused",
        json!({"target": {"name": node}}),
    );
    lab::wait_for("admission to see the policy", || {
        api.client()
            .post("/api/v1/namespaces/default/pods/refused/binding", &trial)
            .status
            == 422
    });

    let refused = pod("refused").with(json!({"spec": {"schedulerName": "nodesift"}}));
    if !serves_devices(api) {
        api.create(refused);
        return;
    }
    let devices = "resource.k8s.io/v1";
    api.create(object(devices, "DeviceClass", "gpu", json!({"spec": {}})));
    let pool = json!({"name": node, "generation": 1, "resourceSliceCount": 1});
    let slice = json!({"driver": "gpu.example", "nodeName": node, "pool": pool, "devices": [{"name": "gpu"}]});
    api.create(object(
        devices,
        "ResourceSlice",
        node,
        json!({"spec": slice}),
    ));
    let claim =
        json!({"devices": {"requests": [{"name": "gpu", "exactly": {"deviceClassName": "gpu"}}]}});
    api.create(object(devices, "ResourceClaim", "gpu", in_default(claim)));
    let claims = json!([{"name": "gpu", "resourceClaimName": "gpu"}]);
    api.create(refused.with(json!({"spec": {"resourceClaims": claims}})));
}
