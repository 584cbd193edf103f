//! What a replica knew when it acted.

use std::collections::{BTreeMap, BTreeSet};

use tokio::time::Instant;

use super::Decision;
use crate::app::tests::moves;
use crate::app::tests::objects::Pod;
use crate::app::tests::replica::Replica;
use crate::app::tests::rules::Occupancy;
use crate::app::tests::world::{Change, World};

/// Who takes or holds room, in truth or in a replica's cache.
pub struct View {
    pub placed: BTreeMap<String, String>,
    pub nominated: BTreeMap<String, String>,
    pub bound: BTreeSet<String>,
    pub known: BTreeSet<String>,
    open_nodes: BTreeSet<String>,
    /// With those whose cordon the cache has yet to see.
    pub open_in_cache: BTreeSet<String>,
    /// The last version of each pod that there has been.
    pods: BTreeMap<String, Pod>,
}

impl View {
    pub fn new(world: &World, replica: &Replica) -> Self {
        let engine = replica.app.engine();
        let (cluster, nodes) = (engine.cluster(), engine.cluster().nodes());
        let placed = nodes.ids().flat_map(|id| {
            nodes
                .pods(id)
                .iter()
                .map(move |pod| (pod.name.to_string(), nodes.name(id).to_string()))
        });
        let open = nodes.iter().filter(|(_, node)| {
            !node.unschedulable && world.nodes.get(node.name.as_str()) == Some(&false)
        });
        let mut view = Self {
            placed: placed.collect(),
            nominated: cluster
                .nominations()
                // No pod may wait or be evicted for a place that is held for a move.
                .filter(|(pod, _)| !moves::is_placeholder(pod))
                .map(|(pod, node)| (pod.name.to_string(), node.to_string()))
                .collect(),
            bound: cluster
                .pods()
                .filter(|pod| {
                    pod.node_name
                        .as_ref()
                        .is_some_and(|it| nodes.id(it).is_some())
                })
                .map(|pod| pod.name.to_string())
                .collect(),
            known: cluster.pods().map(|pod| pod.name.to_string()).collect(),
            open_nodes: open.map(|(_, node)| node.name.to_string()).collect(),
            open_in_cache: (nodes.iter().filter(|(_, it)| !it.unschedulable))
                .map(|(_, it)| it.name.to_string())
                .collect(),
            pods: world.pods.clone(),
        };
        for (_, change) in &world.log {
            if let Change::PodGone(pod) = change
                && (view.placed.contains_key(&pod.name) || view.nominated.contains_key(&pod.name))
            {
                view.pods.insert(pod.name.clone(), pod.clone());
            }
        }
        view
    }

    pub fn nodes(&self) -> Vec<&str> {
        self.open_nodes.iter().map(String::as_str).collect()
    }

    pub fn holds_room(&self, pod: &Pod) -> bool {
        self.placed.contains_key(&pod.name) || self.nominated.contains_key(&pod.name)
    }

    pub fn against(&self, pod: &Pod) -> Occupancy<'_> {
        let node = |other: &Pod| {
            let is_rival = other.spec.priority >= pod.spec.priority && other.unit() != pod.unit();
            self.placed
                .get(&other.name)
                .or(self.nominated.get(&other.name).filter(|_| is_rival))
        };
        Occupancy(
            self.pods
                .values()
                .filter_map(|other| Some((other, other.node.as_ref().or(node(other))?.as_str())))
                .collect(),
        )
    }

    pub fn decision(&self) -> Decision {
        Decision {
            at: Instant::now(),
            bound: self.bound.clone(),
            preemptor: None,
            members: Vec::new(),
        }
    }
}
