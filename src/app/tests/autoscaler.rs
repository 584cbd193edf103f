//! An autoscaler that goes by kube-scheduler's rules, and the invariants of asking it for nodes.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use http::Method;
use lab::autoscaler::decide;
use lab::{Autoscaler, NodeGroup};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use super::objects::{Pod, node_json, zone};
use super::world::{Change, Sim, World};
use crate::model::ZONE;
use crate::model::json::text;
use crate::model::placeholder::{MARKER_LABEL, ORDER_LABEL};

pub const CHECKS: [&str; 6] = [
    "a placeholder",
    "a marker",
    "a gate",
    "a narrowed member",
    "an added node",
    "a removed node",
];
pub const NODE_TIMEOUT: &str = "15s";
const ZONES: [&str; 2] = ["a", "b"];
const UNNEEDED_FOR: Duration = Duration::from_secs(12);
/// Longer than it takes to ask for a node, get it, and lose it again.
const AT_REST_AFTER: Duration = Duration::from_secs(40);
/// Once the faults have stopped: how often one order may get a node, and then one workload lose pods to a removal.
const MOST_TURNS: usize = 2;

pub struct Scaling {
    /// Whether the webhook is installed.
    pub gives_gates: bool,
    pub placeholders: BTreeMap<String, Value>,
    /// For each of `ZONES`.
    most_nodes: [usize; 2],
    opt_out: usize,
    /// The zones of the nodes that are on their way, and when each arrives.
    coming: Vec<(&'static str, Instant)>,
    unneeded_since: BTreeMap<String, Instant>,
    leaving: Vec<String>,
    acted_at: Instant,
    /// By order: how many nodes have been bought for its placeholders.
    bought: BTreeMap<String, usize>,
    bought_at: Instant,
    /// By order and by owner: what that count was at each removal of a node with the owner's pods.
    turns: BTreeMap<(String, String), BTreeSet<usize>>,
}

impl Scaling {
    pub fn new(rng: &mut fastrand::Rng) -> Self {
        Self {
            gives_gates: rng.u8(..3) > 0,
            placeholders: BTreeMap::new(),
            most_nodes: ZONES.map(|_| rng.choice([2, 4, 12, 12]).unwrap()),
            opt_out: rng.usize(..2),
            coming: Vec::new(),
            unneeded_since: BTreeMap::new(),
            leaving: Vec::new(),
            acted_at: Instant::now(),
            bought: BTreeMap::new(),
            bought_at: Instant::now(),
            turns: BTreeMap::new(),
        }
    }
}

impl World {
    fn scaling(&mut self) -> &mut Scaling {
        self.scaling.as_mut().unwrap()
    }
}

pub async fn run(sim: Sim) {
    loop {
        sleep(sim.millis(500..4000)).await;
        let world = &mut *sim.lock();
        finish(world);
        scale(world);
    }
}

/// Nodes arrive, and those that have been emptied go.
fn finish(world: &mut World) {
    let arrived = world
        .scaling()
        .coming
        .extract_if(.., |(_, at)| Instant::now() >= *at);
    for (zone, _) in Vec::from_iter(arrived) {
        let name = format!("{zone}-{}-{}", world.now().as_second(), world.version());
        world.disturb(format!("node {name} is added"));
        world.count(CHECKS[4]);
        world.put_node(name, false);
        world.scaling().acted_at = Instant::now();
    }
    for name in std::mem::take(&mut world.scaling().leaving) {
        if world
            .pods
            .values()
            .any(|it| it.node.as_ref() == Some(&name))
        {
            // Its own taint stays, whoever uncordons the node.
            if !world.nodes[&name] {
                world.put_node(name.clone(), true);
            }
            world.scaling().leaving.push(name);
        } else {
            world.nodes.remove(&name);
            world.publish(Change::NodeGone(name));
        }
    }
    // With those that were bound while it was being drained.
    let leaving = world.scaling().leaving.clone();
    let is_lost = |node: &String| leaving.contains(node) || !world.nodes.contains_key(node);
    let evicted = world
        .pods
        .values()
        .filter(|it| it.is_running() && it.node.as_ref().is_some_and(is_lost));
    for pod in Vec::from_iter(evicted.cloned()) {
        world.disturb(format!("the autoscaler evicts {}", pod.name));
        world.record.note_change_of(pod.unit());
        world.delete(&pod.name);
    }
}

fn scale(world: &mut World) {
    let (scaling, now) = (world.scaling.as_ref().unwrap(), Instant::now());
    let coming = scaling
        .coming
        .iter()
        .enumerate()
        .map(|(index, (zone, _))| (format!("{zone}{index}-coming"), false));
    let nodes = world.nodes.clone().into_iter().chain(coming);
    let nodes = Vec::from_iter(nodes.map(|(name, is_cordoned)| node_json(&name, is_cordoned)));
    let pods = world
        .pods
        .values()
        .map(|it| serde_json::from_str(&it.json()).unwrap());
    let pods = Vec::from_iter(pods.chain(scaling.placeholders.values().cloned()));
    let group = |(zone, max)| NodeGroup {
        template: node_json(zone, false),
        max,
    };
    let groups = Vec::from_iter(ZONES.into_iter().zip(scaling.most_nodes).map(group));
    let mut decision = decide(
        &nodes,
        &pods,
        &groups,
        Autoscaler::OPT_OUTS[scaling.opt_out],
    );
    decision
        .unneeded
        .retain(|it| world.nodes.contains_key(it) && !scaling.leaving.contains(it));

    for (place, pod) in decision.add {
        let scaling = world.scaling();
        if let Some(placeholder) = scaling.placeholders.get(&pod) {
            let order = placeholder["metadata"]["labels"][ORDER_LABEL].to_string();
            *scaling.bought.entry(order).or_default() += 1;
            scaling.bought_at = now;
        }
        let arrives_at = now + Duration::from_millis(world.rng.u64(500..6000));
        world.note(format!(
            "the autoscaler orders a node for {pod} in {}",
            ZONES[place]
        ));
        world.scaling().coming.push((ZONES[place], arrives_at));
    }
    let since = &mut world.scaling().unneeded_since;
    since.retain(|name, _| decision.unneeded.contains(name));
    let mut due = Vec::from_iter(decision.unneeded);
    due.retain(|name| now >= *since.entry(name.clone()).or_insert(now) + UNNEEDED_FOR);
    let on_due = world
        .pods
        .values()
        .filter(|it| it.node.as_ref().is_some_and(|it| due.contains(it)));
    for owner in BTreeSet::from_iter(
        on_due
            .filter(|_| world.is_calm)
            .map(|it| it.spec.owner.clone()),
    ) {
        let Scaling { bought, turns, .. } = world.scaling();
        let is_a_turn_too_many = |(order, count): &(&String, &usize)| {
            let turns = turns.entry((order.to_string(), owner.clone())).or_default();
            turns.insert(**count) && turns.len() > 1 + MOST_TURNS
        };
        if bought.iter().filter(is_a_turn_too_many).count() > 0 {
            world.fault("adding and removing feed each other", owner);
        }
    }
    for name in due {
        world.disturb(format!("node {name} is removed"));
        world.count(CHECKS[5]);
        world.put_node(name.clone(), true);
        world.scaling().leaving.push(name);
        world.scaling().acted_at = now;
    }
}

#[derive(Clone, Copy, Debug)]
pub enum Write {
    Placeholder,
    Marker,
    Gate,
}

impl Write {
    /// `name` is the pod's, if the path has one.
    pub fn of(name: Option<&String>, body: &Value) -> Option<Self> {
        match name {
            _ if name.is_none_or(|it| it.starts_with("nodesift-")) => Some(Self::Placeholder),
            _ if body["metadata"]["labels"].get(MARKER_LABEL).is_some() => Some(Self::Marker),
            _ => body["spec"]["schedulingGates"]
                .is_array()
                .then_some(Self::Gate),
        }
    }
}

/// Returns the reply, or the code of a failure.
pub fn land(
    world: &mut World,
    write: Write,
    method: &Method,
    name: Option<&String>,
    body: &Value,
) -> Result<String, u16> {
    let name = name.map_or(text(body, "/metadata/name"), String::as_str);
    match write {
        Write::Placeholder => return change_placeholder(world, method, name, body),
        Write::Marker => {
            world.count(CHECKS[1]);
            let marker = body["metadata"]["labels"][MARKER_LABEL].as_str();
            world.edit(name, |pod| pod.marker = marker.map(str::to_owned));
        }
        Write::Gate => {
            let zone = body["spec"]["nodeSelector"][ZONE].as_str();
            world.count(CHECKS[if zone.is_some() { 3 } else { 2 }]);
            world.note(format!("{name} loses its gate, for the zone {zone:?}"));
            if world
                .pods
                .get(name)
                .is_some_and(|it| !it.is_gated && zone.is_some() && it.spec.zone.as_deref() != zone)
            {
                return Err(422);
            }
            world.edit(name, |pod| {
                pod.is_gated = false;
                if let Some(zone) = zone {
                    std::sync::Arc::make_mut(&mut pod.spec).zone = Some(zone.to_owned());
                }
            });
        }
    }
    world.pods.get(name).map(Pod::json).ok_or(404)
}

fn change_placeholder(
    world: &mut World,
    method: &Method,
    name: &str,
    body: &Value,
) -> Result<String, u16> {
    let (old, version) = (
        world.scaling().placeholders.get(name).cloned(),
        world.version(),
    );
    let uid = ["/metadata/uid", "/preconditions/uid"]
        .iter()
        .find_map(|it| body.pointer(it));
    let mut pod = match (old, method) {
        (None, &Method::POST) => {
            world.count(CHECKS[0]);
            let metadata =
                json!({"uid": format!("{name}-{version}"), "creationTimestamp": world.now()});
            lab::claims::with(body.clone(), json!({"metadata": metadata}))
        }
        (None, _) => return Err(404),
        (Some(old), _) if uid != Some(&old["metadata"]["uid"]) => return Err(409),
        (Some(old), &Method::DELETE) => {
            world.scaling().placeholders.remove(name);
            world.publish(Change::Placeholder(old.clone(), false));
            return Ok(old.to_string());
        }
        (Some(old), _) => old,
    };
    // The condition gives the time of the real clock.
    if !body["status"].is_null() {
        pod["status"] = json!({"conditions": [{"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}]});
    }
    world
        .scaling()
        .placeholders
        .insert(name.to_owned(), pod.clone());
    world.publish(Change::Placeholder(pod.clone(), true));
    Ok(pod.to_string())
}

/// The nodes that could still be added, in the zones that have one to go by.
pub fn nodes_to_be_had(world: &World) -> Vec<String> {
    let zones = (world.scaling.iter()).flat_map(|it| ZONES.into_iter().zip(it.most_nodes));
    let more = zones.flat_map(|(name, most)| {
        let count = world.nodes.keys().filter(|it| zone(it) == name).count();
        (count..most)
            .filter(move |_| count > 0)
            .map(move |it| format!("{name}{it}-more"))
    });
    more.collect()
}

/// What must not last once the faults have stopped.
pub fn unsettled(world: &World) -> Vec<(&'static str, String)> {
    let (Some(scaling), mut found) = (&world.scaling, Vec::new()) else {
        return Vec::new();
    };
    let is_needed = world
        .pods
        .values()
        .any(|it| it.node.is_none() && !it.spec.is_foreign);
    // For a pod that can never start, an autoscaler buys nodes by itself and drops them again.
    let is_at_rest = match is_needed {
        true => scaling.bought_at.elapsed() >= AT_REST_AFTER,
        false => scaling.acted_at.elapsed() >= AT_REST_AFTER && scaling.coming.is_empty(),
    };
    if !is_at_rest {
        found.push(("the autoscaler does not come to rest", String::new()));
    }
    if let Some(name) = scaling.placeholders.keys().next().filter(|_| !is_needed) {
        found.push(("a placeholder stays", name.clone()));
    }
    for pod in world.pods.values() {
        if pod.is_gated {
            found.push(("a gate stays", pod.name.clone()));
        }
        if pod.marker.is_some() && scaling.placeholders.is_empty() {
            found.push(("a marker stays", pod.name.clone()));
        }
    }
    found
}
