//! Choosing nodes, and taking their pods away.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use serde_json::{Value, json};

use super::{Sandbox, SimulateError};
use crate::cluster::NodeId;
use crate::model::json::{remove, set};
use crate::model::{FieldError, Node, Pod, Selector, Sym, decode, nearest};

/// Whether a drain evicts the pod, so that it needs another node.
pub(super) fn is_moved_by_drain(pod: &Pod) -> bool {
    !pod.belongs_to_node() && !pod.status.terminating
}

impl Sandbox<'_> {
    /// The nodes that a name or a label selector stands for.
    pub fn select(&self, flag: &'static str, given: &str) -> Result<Vec<NodeId>, SimulateError> {
        let nodes = self.fork.cluster.nodes();
        if let Some(id) = nodes.id(given) {
            return Ok(vec![id]);
        }
        let selector: Selector = (given.parse())
            .map_err(|problem| SimulateError::Selector(flag, given.to_owned(), problem))?;
        let matching = nodes
            .iter()
            .filter(|(_, node)| selector.matches(&node.labels));
        let ids: Vec<_> = matching.map(|(id, _)| id).collect();
        if ids.is_empty() {
            return Err(self.no_such_node(flag, given));
        }
        Ok(ids)
    }

    pub(super) fn no_such_node(&self, flag: &'static str, given: &str) -> SimulateError {
        let names = self
            .fork
            .cluster
            .nodes()
            .iter()
            .map(|(_, node)| node.name.as_str());
        let hint = nearest(given, names).filter(|_| !given.contains(['=', ' ', '!']));
        SimulateError::NoSuchNode {
            flag,
            given: given.to_owned(),
            hint: hint.map_or_else(String::new, |name| format!("; did you mean {name}?")),
        }
    }

    /// Cordons nodes and deletes their pods. Returns those that need another node, by name.
    pub(super) fn drain(&mut self, drained: &[NodeId]) -> Result<Vec<Arc<Pod>>, FieldError> {
        let nodes = self.fork.cluster.nodes();
        let mut evicted: Vec<_> = drained
            .iter()
            .flat_map(|&id| nodes.pods(id))
            .cloned()
            .collect();
        let cordoned = |node: &Arc<Node>| Arc::new(node.cordoned()).into();
        self.apply(Vec::from_iter(
            drained.iter().filter_map(|&id| nodes.get(id).map(cordoned)),
        ));
        self.delete(&evicted)?;
        evicted.retain(|pod| is_moved_by_drain(pod));
        evicted.sort_by_cached_key(ToString::to_string);
        Ok(evicted)
    }

    /// The replacements of drained pods, each with the node that it has left. They are read from
    /// their JSON, which fixes are then tried on.
    pub(super) fn homeless(
        &self,
        evicted: &[Arc<Pod>],
    ) -> Result<Vec<(Arc<Pod>, Sym)>, FieldError> {
        let moving: HashSet<_> = evicted.iter().map(|pod| &pod.uid).collect();
        // Of two entries for one object, the later counts.
        let saved: HashMap<_, _> = (self
            .inventory
            .pods()
            .filter(|(pod, _)| moving.contains(&pod.uid)))
        .map(|(pod, json)| (&pod.uid, json))
        .collect();
        let homeless = |old: &Arc<Pod>| {
            let Some(json) = saved.get(&old.uid) else {
                return Ok(old.replacement());
            };
            let mut pod: Value = decode(&json.unpack())?;
            let claims = pod["status"]["resourceClaimStatuses"].clone();
            set(
                &mut pod,
                &["status"],
                json!({"resourceClaimStatuses": claims}),
            );
            remove(&mut pod, "/spec", &["nodeName"]);
            remove(&mut pod, "/metadata", &["creationTimestamp"]);
            Pod::from_json(&pod.to_string())
        };
        (evicted.iter().map(|old| {
            Ok((
                Arc::new(homeless(old)?),
                old.node_name.clone().unwrap_or_default(),
            ))
        }))
        .collect()
    }
}
