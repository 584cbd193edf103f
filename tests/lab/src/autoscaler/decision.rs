//! What an autoscaler would do, by cpu requests, node selectors, taints and anti-affinity between the pods of a node.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::objects::{condition, name_of, node_of};

pub const NOT_READY: &str = "node.kubernetes.io/not-ready";
const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";

/// Nodes that can be added.
#[derive(Clone)]
pub struct NodeGroup {
    /// The names of its nodes begin with this one's.
    pub template: Value,
    pub max: usize,
}

#[derive(Default)]
pub struct Decision {
    /// For each node to add, its place among the groups, and the first pod that needs it.
    pub add: Vec<(usize, String)>,
    /// These could all go together.
    pub unneeded: BTreeSet<String>,
}

#[derive(Clone)]
struct Room<'a> {
    node: &'a Value,
    pods: Vec<&'a Value>,
}

fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

fn millicores(quantity: &Value) -> i64 {
    let text = quantity.as_str().unwrap_or("0");
    let (digits, factor) = text.strip_suffix('m').map_or((text, 1000), |it| (it, 1));
    factor * digits.parse::<i64>().expect("whole CPUs or millicores")
}

fn request(pod: &Value) -> i64 {
    millicores(&pod["spec"]["containers"][0]["resources"]["requests"]["cpu"])
}

fn has_labels(object: &Value, wanted: &Value) -> bool {
    let mut wanted = wanted.as_object().into_iter().flatten();
    wanted.all(|(key, value)| object["metadata"]["labels"][key] == *value)
}

fn selects(pod: &Value, node: &Value) -> bool {
    let holds = |test: &Value| {
        let value = &node["metadata"]["labels"][test["key"].as_str().expect("a key")];
        match test["operator"].as_str() {
            Some("In") => items(&test["values"]).contains(value),
            Some("NotIn") => !items(&test["values"]).contains(value),
            Some("Exists") => !value.is_null(),
            _ => panic!("the stand-in cannot judge {test}"),
        }
    };
    let terms = items(&pod["spec"]["affinity"]["nodeAffinity"][REQUIRED]["nodeSelectorTerms"]);
    let is_tolerated = |taint: &Value| {
        let mut tolerations = items(&pod["spec"]["tolerations"]).iter();
        taint["key"] == NOT_READY || tolerations.any(|it| it["key"] == taint["key"])
    };
    has_labels(node, &pod["spec"]["nodeSelector"])
        && (terms.is_empty()
            || terms
                .iter()
                .any(|it| items(&it["matchExpressions"]).iter().all(holds)))
        && items(&node["spec"]["taints"]).iter().all(is_tolerated)
        && node["spec"]["unschedulable"] != true
}

fn avoids(pod: &Value, other: &Value) -> bool {
    let is_near = pod["metadata"]["namespace"] == other["metadata"]["namespace"];
    (items(&pod["spec"]["affinity"]["podAntiAffinity"][REQUIRED]).iter()).any(|term| {
        (is_near || term["namespaceSelector"].is_object())
            && has_labels(other, &term["labelSelector"]["matchLabels"])
    })
}

impl<'a> Room<'a> {
    fn free(&self) -> i64 {
        let requested: i64 = self.pods.iter().map(|it| request(it)).sum();
        millicores(&self.node["status"]["allocatable"]["cpu"]) - requested
    }

    fn take(&mut self, pod: &'a Value) -> bool {
        let fits = request(pod) <= self.free()
            && selects(pod, self.node)
            && !(self.pods.iter()).any(|other| avoids(pod, other) || avoids(other, pod));
        self.pods.extend(fits.then_some(pod));
        fits
    }
}

/// `opt_out` is the annotation of a pod that must not be evicted.
pub fn decide(
    nodes: &[Value],
    pods: &[Value],
    groups: &[NodeGroup],
    opt_out: (&str, &str),
) -> Decision {
    let room = |node| {
        let pods = pods.iter().filter(|it| node_of(it) == Some(name_of(node)));
        Room {
            node,
            pods: pods.collect(),
        }
    };
    let mut rooms = Vec::from_iter(nodes.iter().map(room));
    let mut waiting = Vec::from_iter(pods.iter().filter(|pod| {
        condition(pod, "PodScheduled").is_some_and(|it| it["reason"] == "Unschedulable")
            && node_of(pod).is_none()
            && pod["status"]["nominatedNodeName"].is_null()
    }));
    waiting.sort_by_key(|it| (-request(it), it["metadata"]["creationTimestamp"].as_str()));
    let size = |group: &NodeGroup| {
        (nodes
            .iter()
            .filter(|it| name_of(it).starts_with(name_of(&group.template))))
        .count()
    };
    let (mut sizes, mut add) = (Vec::from_iter(groups.iter().map(size)), Vec::new());
    for pod in waiting {
        if rooms.iter_mut().any(|it| it.take(pod)) {
            continue;
        }
        // The smallest group first, as when they balance zones.
        let mut order = Vec::from_iter((0..groups.len()).filter(|it| sizes[*it] < groups[*it].max));
        order.sort_by_key(|it| sizes[*it]);
        let fresh = order.into_iter().find_map(|place| {
            let mut room = Room {
                node: &groups[place].template,
                pods: Vec::new(),
            };
            room.take(pod).then_some((place, room))
        });
        if let Some((place, room)) = fresh {
            sizes[place] += 1;
            add.push((place, name_of(pod).to_owned()));
            rooms.push(room);
        }
    }
    rooms.truncate(nodes.len());
    let unneeded = unneeded(rooms, opt_out, groups.is_empty().into());
    Decision { add, unneeded }
}

/// The emptiest first. Waiting pods count as if they ran where they fit.
fn unneeded(mut rooms: Vec<Room>, (key, value): (&str, &str), least: usize) -> BTreeSet<String> {
    let may_go = |room: &&Room| {
        let is_pinned =
            |pod: &&Value| node_of(pod).is_some() && pod["metadata"]["annotations"][key] == value;
        let is_starting = items(&room.node["spec"]["taints"])
            .iter()
            .any(|it| it["key"] == NOT_READY);
        !is_starting && !room.pods.iter().any(is_pinned)
    };
    let mut order = Vec::from_iter(
        rooms
            .iter()
            .filter(may_go)
            .map(|it| (-it.free(), name_of(it.node))),
    );
    order.sort();
    order.retain(|(_, name)| {
        let (gone, mut rest): (Vec<_>, Vec<_>) = rooms
            .iter()
            .cloned()
            .partition(|it| name_of(it.node) == *name);
        let fits = rest.len() >= least
            && (gone[0].pods.iter()).all(|pod| rest.iter_mut().any(|it| it.take(pod)));
        if fits {
            rooms = rest;
        }
        fits
    });
    order.into_iter().map(|(_, name)| name.to_owned()).collect()
}
