//! The namespaces, nodes, placed pods and probes that every family starts from.

use std::ops::Range;

use lab::{HOSTNAME, ZONE, merge};
use serde_json::{Value, json};

use super::{node_rules, profile, resources};
use crate::answer::Question;
use crate::case::{Case, make_probe};
use crate::dice::Dice;

pub const NAMESPACES: [&str; 3] = ["default", "blue", "green"];
pub const REGION: &str = "topology.kubernetes.io/region";
const PROFILES: [&str; 3] = ["default-scheduler", "second", "third"];
const PROBES: usize = 40;

/// The names under which nodes list an image, and its size in MiB. A size never varies between
/// nodes, because kube-scheduler would use the one that it happened to see first.
const IMAGES: [(&[&str], u64); 5] = [
    (&["registry.example/small:latest"], 15),
    (
        &[
            "registry.example/app:v1",
            "registry.example/app@sha256:0123",
        ],
        310,
    ),
    (&["registry.example/app:latest"], 900),
    (&["registry.example:5000/model:latest"], 4100),
    (&["untagged"], 500),
];
pub const IMAGE_REFERENCES: [&str; 8] = [
    "registry.example/small",
    "registry.example/app",
    "registry.example/app:v1",
    "registry.example/app:latest",
    "registry.example/app@sha256:0123",
    "registry.example:5000/model",
    "registry.example/absent:v9",
    "untagged",
];

pub fn draw(dice: &Dice, question: Question, minor: u32) -> Case {
    let nodes = dice.number(4..=16);
    let profiles: Vec<Value> = PROFILES
        .iter()
        .map(|name| profile::draw(dice, name, nodes))
        .collect();
    let mut objects: Vec<Value> = NAMESPACES.iter().map(|name| lab::namespace(name)).collect();
    objects.extend((0..nodes).map(|index| node(dice, index)));
    for index in 0..dice.number(nodes..=3 * nodes) {
        objects.push(placed_pod(dice, index, nodes));
    }
    for index in 0..PROBES {
        let mut probe = pod(dice, &format!("probe-{index}"), nodes);
        let profile = dice.number(0..=PROFILES.len() - 1);
        probe["spec"]["schedulerName"] = PROFILES[profile].into();
        offset_ports(&mut probe, profile..profile + 1);
        make_probe(&mut probe);
        objects.push(probe);
    }
    Case {
        question,
        minor,
        gates: Vec::new(),
        profiles,
        objects,
    }
}

pub fn node_name(index: usize) -> String {
    format!("node-{index}")
}

pub fn namespace(dice: &Dice) -> &'static str {
    if dice.chance(50) {
        "default"
    } else {
        dice.pick(&NAMESPACES)
    }
}

/// Lets most pods past the early filters, so that the later ones have nodes to judge.
pub fn make_easy_to_place(dice: &Dice, pod: &mut Value) {
    if dice.chance(75) {
        let container = json!({"name": "main", "image": dice.pick(&IMAGE_REFERENCES)});
        let spec = json!({
            "containers": [container], "initContainers": null, "resources": null,
            "nodeSelector": null, "affinity": null, "tolerations": [{"operator": "Exists"}],
        });
        let status = json!({"containerStatuses": null, "initContainerStatuses": null});
        merge(pod, json!({"spec": spec, "status": status}));
    }
}

fn node(dice: &Dice, index: usize) -> Value {
    let hostname = if dice.chance(8) {
        "shared".into()
    } else {
        node_name(index)
    };
    let images = dice.some(0..=3, &IMAGES).into_iter();
    let images: Value = images
        .map(|(names, size)| json!({"names": names, "sizeBytes": size << 20}))
        .collect();
    let room = resources::allocatable(dice);
    json!({
        "apiVersion": "v1", "kind": "Node",
        "metadata": {"name": node_name(index), "labels": {
            HOSTNAME: dice.maybe(94, hostname),
            ZONE: dice.maybe(88, dice.pick(&["a", "a", "b", "b", "c", "c", ""])),
            REGION: dice.maybe(80, dice.pick(&["east", "west"])),
            "disk": dice.maybe(75, dice.pick(&["ssd", "hdd"])),
            "rank": dice.maybe(85, dice.pick(&["1", "3", "5", "07", "12", "high"])),
        }},
        "spec": {"unschedulable": dice.chance(7), "taints": node_rules::taints(dice)},
        "status": {"capacity": room, "allocatable": room, "images": images},
    })
}

fn placed_pod(dice: &Dice, index: usize, nodes: usize) -> Value {
    let mut pod = pod(dice, &format!("placed-{index}"), nodes);
    offset_ports(&mut pod, 0..PROFILES.len());
    // A few are on a node that has gone.
    let node = if dice.chance(3) {
        nodes
    } else {
        dice.number(0..=nodes - 1)
    };
    let phase = dice.pick(&[&["Running"; 12][..], &["Pending", "Succeeded", "Failed"]].concat());
    merge(
        &mut pod,
        json!({
            "metadata": {"deletionTimestamp": dice.maybe(10, "soon")},
            "spec": {"nodeName": node_name(node)},
            "status": {"phase": phase},
        }),
    );
    pod
}

fn pod(dice: &Dice, name: &str, nodes: usize) -> Value {
    let container = |name: String, with_ports: bool| {
        let ports = if with_ports {
            dice.maybe(20, ports(dice))
        } else {
            Value::Null
        };
        json!({"name": name, "image": dice.pick(&IMAGE_REFERENCES), "ports": ports})
    };
    let init_containers = dice.list(1..=3, |index| {
        let mut init = container(format!("init-{index}"), true);
        init["restartPolicy"] = dice.maybe(50, "Always");
        init
    });
    let mut pod = json!({
        "apiVersion": "v1", "kind": "Pod",
        "metadata": {"name": name, "namespace": namespace(dice)},
        "spec": {
            "containers": dice.list(1..=3, |index| container(format!("main-{index}"), index == 0)),
            "initContainers": dice.maybe(30, init_containers),
            "hostNetwork": dice.chance(8),
            "tolerations": node_rules::tolerations(dice),
            "nodeSelector": dice.maybe(12, node_rules::node_selector(dice)),
            "affinity": {"nodeAffinity": dice.maybe(45, node_rules::node_affinity(dice, nodes))},
        },
    });
    let required = "/spec/affinity/nodeAffinity/requiredDuringSchedulingIgnoredDuringExecution/nodeSelectorTerms";
    if let Some(terms) = pod.pointer_mut(required).filter(|_| dice.chance(10)) {
        terms[0] = node_rules::unparsable_term();
    }
    resources::add_to(dice, &mut pod);
    pod
}

fn ports(dice: &Dice) -> Value {
    let port = |number: u16| {
        json!({
            "containerPort": number,
            "hostPort": dice.maybe(85, number),
            "protocol": dice.maybe(40, dice.pick(&["TCP", "UDP", "SCTP"])),
            "hostIP": dice.maybe(50, dice.pick(&["0.0.0.0", "127.0.0.1", "127.0.0.2", "::"])),
        })
    };
    dice.some(1..=2, &[80, 443]).into_iter().map(port).collect()
}

/// Gives each profile port numbers of its own. A profile without NodePorts may put a probe beside
/// a pod with the same port, and when the probe leaves kube-scheduler forgets that pod's port too.
fn offset_ports(pod: &mut Value, profiles: Range<usize>) {
    let shifted = |port: &Value, offset: usize| {
        let mut port = port.clone();
        for field in ["containerPort", "hostPort"] {
            port[field] = json!(port[field].as_u64().map(|number| number + offset as u64));
        }
        port
    };
    for list in ["containers", "initContainers"] {
        for container in pod["spec"][list].as_array_mut().into_iter().flatten() {
            if let Value::Array(ports) = &mut container["ports"] {
                let copies = |port| profiles.clone().map(move |offset| shifted(port, offset));
                *ports = ports.iter().flat_map(copies).collect();
            }
        }
    }
}
