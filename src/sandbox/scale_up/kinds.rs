//! The kinds of node that a cluster has. No autoscaler tells which it could add, so these stand for them.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;

use super::label::label_value;
use crate::cluster::{Cluster, NodeId, Nodes};
use crate::model::{Node, Pod, Sym};
use crate::sandbox::new_nodes::daemon_on;
use crate::workload::disruption::{is_control_plane, pool_of, without_passing_taints};
use crate::workload::per_node_labels;

/// How many kinds are tried for one pod or domain. Labels that differ on each node make as many as there are nodes.
pub const MOST_TRIED: usize = 100;

pub struct NodeKind {
    /// The same in every process.
    pub id: String,
    /// The oldest node of the kind, healthy and open.
    pub model: Node,
    /// The keys of the labels that name the node itself.
    pub own_labels: Vec<Sym>,
    pub daemons: Vec<Arc<Pod>>,
}

impl NodeKind {
    /// Those without GPUs or other extended resources first, and then the commonest.
    pub fn all(nodes: &Nodes) -> Vec<Self> {
        let mut alike = BTreeMap::<_, Vec<_>>::new();
        for (id, node) in nodes.iter().filter(|(_, it)| !is_control_plane(it)) {
            let own = per_node_labels(node, &[]);
            let labels = (node.labels.iter()).filter(|(key, _)| !own.contains(key.as_str()));
            let (labels, size) = (Vec::from_iter(labels), &node.allocatable.resources);
            // Machines of one type differ by a little memory.
            let size = (size.cpu, size.memory >> 30, &size.scalars);
            let traits = (labels, pool_of(&without_passing_taints(node)), size);
            alike.entry(traits).or_default().push((id, node));
        }
        let mut kinds = Vec::from_iter(alike.into_iter().filter_map(|(traits, all)| {
            let (id, node) = all.iter().min_by_key(|(_, it)| (it.created, &it.name))?;
            let daemons = nodes.pods(*id).iter();
            let daemons = daemons.filter(|it| it.belongs_to_node() && !it.status.terminating);
            let kind = Self {
                id: label_value(&format!("{traits:?}")),
                model: Node {
                    unschedulable: false,
                    terminating: false,
                    ..without_passing_taints(node)
                },
                own_labels: Vec::from_iter(
                    per_node_labels(node, &[]).iter().map(|it| Sym::new(it)),
                ),
                daemons: daemons.cloned().collect(),
            };
            let is_special = !node.allocatable.resources.scalars.is_empty();
            Some(((is_special, Reverse(all.len())), kind))
        }));
        kinds.sort_by_key(|(order, _)| *order);
        kinds.into_iter().map(|(_, kind)| kind).collect()
    }

    /// By the pod's selectors, tolerations and requests alone.
    pub fn suits(&self, pod: &Pod) -> bool {
        let (spec, node) = (&pod.spec, &self.model);
        spec.selects_and_tolerates(node)
            && spec.demand.to_fit.is_within(&node.allocatable.resources)
    }

    /// Adds a node of this kind, with its daemons. No other new node may have this `number`.
    pub fn add(&self, cluster: &mut Cluster, number: usize, now: Timestamp) -> Option<NodeId> {
        let name = Sym::new(&format!("{}-new/{number}", self.model.name));
        let own = (self.own_labels.iter()).map(|key| (key.clone(), name.clone()));
        let node = Node {
            name: name.clone(),
            uid: name.as_str().into(),
            created: Some(now),
            labels: self.model.labels.iter().cloned().chain(own).collect(),
            addresses: Box::default(),
            images: Vec::new(),
            ..self.model.clone()
        };
        cluster.apply(Arc::new(node).into());
        for daemon in &self.daemons {
            cluster.apply(daemon_on(daemon, &name, now).into());
        }
        cluster.nodes().id(&name)
    }
}
