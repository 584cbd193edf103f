//! Nodes and pods with the bulk that they have in a real cluster.

use lab::{Pod, ZONE, now};
use serde_json::{Value, json};

pub const ZONES: usize = 3;
pub const NODE_MILLICORES: u32 = 8000;
pub const DISK: &str = "example.com/disk";
pub const SSD_EVERY: usize = 4;
const IMAGES_ON_A_NODE: usize = 15;
const IMAGES: usize = 200;

pub fn node_name(index: usize) -> String {
    format!("worker-{index:05}")
}

pub fn node_index(name: &str) -> usize {
    let number = name.trim_start_matches("worker-");
    number.parse().expect("a generated node")
}

pub fn zone_of(node: usize) -> usize {
    node % ZONES
}

pub fn has_ssd(node: usize) -> bool {
    node.is_multiple_of(SSD_EVERY)
}

fn image(number: usize) -> String {
    format!("registry.example/shop/service-{:03}", number % IMAGES)
}

pub fn node(index: usize) -> Value {
    let name = node_name(index);
    let condition = |(kind, status, reason)| {
        json!({
            "type": kind, "status": status, "reason": reason,
            "message": "reported by the kubelet",
            "lastHeartbeatTime": now(), "lastTransitionTime": now(),
        })
    };
    let conditions = [
        ("MemoryPressure", "False", "KubeletHasSufficientMemory"),
        ("DiskPressure", "False", "KubeletHasNoDiskPressure"),
        ("PIDPressure", "False", "KubeletHasSufficientPID"),
        ("Ready", "True", "KubeletReady"),
    ];
    let images = (0..IMAGES_ON_A_NODE).map(|slot| {
        let number = (index + 13 * slot) % IMAGES;
        let image = image(number);
        json!({
            "names": [format!("{image}@sha256:{number:064x}"), format!("{image}:1.4.2")],
            "sizeBytes": (40 + number) << 20,
        })
    });
    lab::node(&name)
        .label(ZONE, &format!("region-1-{}", zone_of(index)))
        .label("topology.kubernetes.io/region", "region-1")
        .label("kubernetes.io/os", "linux")
        .label("kubernetes.io/arch", "amd64")
        .label("node.kubernetes.io/instance-type", "general-8")
        .label(DISK, if has_ssd(index) { "ssd" } else { "hdd" })
        .allocatable("cpu", &format!("{NODE_MILLICORES}m"))
        .allocatable("memory", "32Gi")
        .allocatable("ephemeral-storage", "100Gi")
        .with(json!({
            "spec": {"providerID": format!("example://region-1/{name}")},
            "status": {
                "conditions": conditions.map(condition),
                "images": images.collect::<Value>(),
                "addresses": [{"type": "Hostname", "address": name}],
                "nodeInfo": {
                    "machineID": format!("{index:032x}"), "kernelVersion": "6.8.0",
                    "osImage": "Linux", "operatingSystem": "linux", "architecture": "amd64",
                    "containerRuntimeVersion": "containerd://2.1.4", "kubeletVersion": "v1.34.3",
                },
            },
        }))
        .into()
}

/// Gives a pod what a web service has: a sidecar, probes, settings and volumes.
pub fn as_service(pod: Pod, number: usize) -> Pod {
    let container = |name: &str, image: String, port: u16, settings: usize| {
        let probe = json!({"httpGet": {"path": "/healthz", "port": port}});
        let setting = |n| json!({"name": format!("SETTING_{n}"), "value": format!("value-{n}-of-service-{number}")});
        json!({
            "name": name, "image": format!("{image}:1.4.2"),
            "args": ["--config=/etc/service/config.yaml", "--log-format=json"],
            "ports": [{"name": name, "containerPort": port}],
            "env": (0..settings).map(setting).collect::<Value>(),
            "readinessProbe": probe, "livenessProbe": probe,
            "securityContext": {"runAsNonRoot": true, "allowPrivilegeEscalation": false},
            "volumeMounts": [
                {"name": "config", "mountPath": "/etc/service"},
                {"name": "token", "mountPath": "/var/run/secrets/service", "readOnly": true},
            ],
        })
    };
    pod.with(json!({
        "metadata": {
            "labels": {"pod-template-hash": format!("{:010x}", number * 7919), "version": "1.4.2"},
            "annotations": {"prometheus.io/scrape": "true", "checksum/config": format!("{number:064x}")},
        },
        "spec": {
            "containers": [
                container("main", image(number), 8080, 10),
                container("proxy", "registry.example/mesh/proxy".into(), 15000, 3),
            ],
            "volumes": [
                {"name": "config", "configMap": {"name": format!("service-{number}")}},
                {"name": "token", "projected": {"sources": [{"configMap": {"name": "kube-root-ca.crt"}}]}},
            ],
        },
    }))
}

/// What a kubelet reports for a pod that runs.
pub fn running_status(pod: &Value) -> Value {
    let condition = |kind| json!({"type": kind, "status": "True", "lastTransitionTime": now()});
    let conditions = [
        "PodReadyToStartContainers",
        "Initialized",
        "Ready",
        "ContainersReady",
        "PodScheduled",
    ];
    let status = |container: &Value| {
        json!({
            "name": container["name"], "image": container["image"],
            "imageID": format!("registry.example/image@sha256:{:064x}", 1),
            "containerID": format!("containerd://{:064x}", 2),
            "ready": true, "started": true, "restartCount": 0,
            "state": {"running": {"startedAt": now()}},
            "resources": container["resources"],
            "allocatedResources": container["resources"]["requests"],
        })
    };
    let containers = pod["spec"]["containers"].as_array().expect("containers");
    json!({
        "phase": "Running", "startTime": now(), "hostIP": "192.0.2.1", "podIP": "198.51.100.1",
        "conditions": conditions.map(condition),
        "containerStatuses": containers.iter().map(status).collect::<Value>(),
    })
}
