//! Volumes and devices in a simulation.

use lab::{HOSTNAME, ZONE, node, pod};
use serde_json::{Value, json};

use super::{Desk, assert_notes, objects, placements, workload};

fn class(provisioner: &str, mode: &str) -> Value {
    json!({
        "apiVersion": "storage.k8s.io/v1", "kind": "StorageClass",
        "metadata": {"name": "disks", "annotations": {"storageclass.kubernetes.io/is-default-class": "true"}},
        "provisioner": provisioner, "volumeBindingMode": mode,
    })
}

fn local_volume(node: &str) -> Value {
    let term = json!({"matchExpressions": [{"key": HOSTNAME, "operator": "In", "values": [node]}]});
    json!({
        "apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": format!("disk-{node}")},
        "spec": {
            "storageClassName": "disks", "capacity": {"storage": "5Gi"}, "accessModes": ["ReadWriteOnce"],
            "local": {"path": "/disk"}, "nodeAffinity": {"required": {"nodeSelectorTerms": [term]}},
        },
        "status": {"phase": "Available"},
    })
}

fn claim_spec() -> Value {
    json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}})
}

fn stateful_set(replicas: usize) -> Value {
    let mut set = workload("StatefulSet", replicas, pod("db"));
    set["spec"]["volumeClaimTemplates"] =
        json!([{"metadata": {"name": "data"}, "spec": claim_spec()}]);
    set
}

#[test]
fn each_replica_takes_a_volume_of_its_own() {
    let scratch =
        json!({"name": "scratch", "ephemeral": {"volumeClaimTemplate": {"spec": claim_spec()}}});
    let deployment = workload(
        "Deployment",
        3,
        pod("db").with(json!({"spec": {"volumes": [scratch]}})),
    );
    for mode in ["WaitForFirstConsumer", "Immediate"] {
        let class = class("kubernetes.io/no-provisioner", mode);
        let desk = Desk::new(&objects![
            node("a"),
            node("b"),
            node("c"),
            class,
            local_volume("b"),
            local_volume("c")
        ]);
        for input in [stateful_set(3), deployment.clone()] {
            assert_eq!(
                placements(&desk.simulate("", &[input])),
                "db-0:b db-1:c db-2:-",
                "{mode}"
            );
        }
    }
}

#[test]
fn a_class_that_binds_at_once_provisions_within_its_topologies() {
    let mut class = class("disks.example.com", "Immediate");
    class["allowedTopologies"] =
        json!([{"matchLabelExpressions": [{"key": ZONE, "values": ["west"]}]}]);
    let desk = Desk::new(&objects![
        node("a").label(ZONE, "east"),
        node("b").label(ZONE, "west"),
        class
    ]);
    let claim = json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": "own"}, "spec": claim_spec()});
    let user = pod("user").with(json!({"spec": {"volumes": [{"name": "v", "persistentVolumeClaim": {"claimName": "own"}}]}}));
    let result = desk.simulate("", &objects![stateful_set(1), user, claim]);
    assert_eq!(placements(&result), "db-0:b user:b");
    assert_notes(&result, "volumeBindingMode: Immediate");
}

#[test]
fn a_stateful_set_keeps_the_claims_that_it_has() {
    let (mut volume, mut spec) = (local_volume("b"), claim_spec());
    volume["status"]["phase"] = "Bound".into();
    spec["volumeName"] = "disk-b".into();
    let metadata =
        json!({"name": "data-db-0", "annotations": {"pv.kubernetes.io/bind-completed": "yes"}});
    let claim = json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": metadata, "spec": spec});
    let desk = Desk::new(&objects![node("a"), node("b"), volume, claim]);
    assert_eq!(placements(&desk.simulate("", &[stateful_set(1)])), "db-0:b");
    assert_eq!(
        placements(&desk.simulate("--drain b", &[stateful_set(1)])),
        "db-0:-"
    );
}

fn device_object(kind: &str, name: &str, spec: Value) -> Value {
    json!({"apiVersion": "resource.k8s.io/v1", "kind": kind, "metadata": {"name": name}, "spec": spec})
}

fn gpu_node(name: &str) -> [Value; 2] {
    let spec = json!({
        "driver": "gpu.example.com", "nodeName": name, "devices": [{"name": "gpu-0"}, {"name": "gpu-1"}],
        "pool": {"name": name, "generation": 1, "resourceSliceCount": 1},
    });
    objects![node(name), device_object("ResourceSlice", name, spec)]
}

fn one_gpu() -> Value {
    json!({"devices": {"requests": [{"name": "gpu", "exactly": {"deviceClassName": "gpu"}}]}})
}

#[test]
fn each_replica_takes_devices_of_its_own_and_added_nodes_bring_more() {
    let desk = Desk::new(
        &[
            &gpu_node("a")[..],
            &[device_object("DeviceClass", "gpu", json!({}))],
        ]
        .concat(),
    );
    let claims =
        json!({"spec": {"resourceClaims": [{"name": "gpu", "resourceClaimTemplateName": "one"}]}});
    let input = [
        workload("Job", 3, pod("train").with(claims)),
        device_object("ResourceClaimTemplate", "one", json!({"spec": one_gpu()})),
    ];
    assert_eq!(
        placements(&desk.simulate("", &input)),
        "train-0:a train-1:a train-2:-"
    );
    let grown = desk.simulate("--add-nodes 1 --like a --fill", &input);
    assert_eq!(
        grown["workloads"][0]["nodes"],
        json!({"a": 2, "a-new-1": 2})
    );
}

#[test]
fn a_drained_pod_gives_up_its_devices() {
    let mut claim = device_object("ResourceClaim", "gpu", one_gpu());
    let on_a = json!({"nodeSelectorTerms": [{"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["a"]}]}]});
    let device =
        json!({"request": "gpu", "driver": "gpu.example.com", "pool": "a", "device": "gpu-0"});
    claim["status"] = json!({
        "allocation": {"devices": {"results": [device]}, "nodeSelector": on_a},
        "reservedFor": [{"resource": "pods", "name": "train", "uid": "1"}],
    });
    let user = pod("train").on("a").with(json!({"metadata": {"uid": "1"}, "spec": {"resourceClaims": [{"name": "gpu", "resourceClaimName": "gpu"}]}}));
    let rest = objects![device_object("DeviceClass", "gpu", json!({})), claim, user];
    let desk = Desk::new(&[&gpu_node("a")[..], &gpu_node("b"), &rest].concat());
    assert_eq!(
        placements(
            &desk
                .run("simulate --snapshot cluster.json -o json --drain a")
                .json()
        ),
        "train:b"
    );
}
