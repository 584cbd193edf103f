//! Changes to the cluster that come before any pod is placed.

use std::sync::Arc;

use foldhash::HashSet;
use serde_json::json;

use super::workload::WorkloadKind;
use super::{Entry, Input, Sandbox, SimulateError};
use crate::cluster::NodeId;
use crate::model::json::{push, remove, set, text};
use crate::model::{Body, CORDON, FieldError, Kind, Pod, Selector, Sym, nearest};

const HOSTNAME: &str = "kubernetes.io/hostname";

impl Sandbox<'_> {
    /// Deletes the pods of workloads that the input defines anew, and says how many.
    pub(super) fn replace_workloads(&mut self, input: &Input) -> Result<usize, FieldError> {
        let redefined: HashSet<_> = (input.workloads.iter())
            .map(|one| (&one.model().namespace, one.kind, one.name.as_str()))
            .collect();
        let is_redefined = |pod: &&Arc<Pod>| {
            let as_itself = (WorkloadKind::Pod, &*pod.name);
            let mut names = WorkloadKind::owner_of(pod).into_iter().chain([as_itself]);
            names.any(|(kind, name)| redefined.contains(&(&pod.namespace, kind, name)))
        };
        let old: Vec<_> = self
            .fork
            .cluster
            .pods()
            .filter(is_redefined)
            .cloned()
            .collect();
        self.delete(&old)?;
        Ok(old.len())
    }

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

    fn no_such_node(&self, flag: &'static str, given: &str) -> SimulateError {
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

    /// Cordons nodes and deletes their pods. Returns the pods that need another node.
    pub(super) fn drain(&mut self, drained: &[NodeId]) -> Result<Vec<Arc<Pod>>, FieldError> {
        let nodes = self.fork.cluster.nodes();
        let names: HashSet<_> = drained.iter().map(|&id| nodes.name(id).clone()).collect();
        let evicted: Vec<_> = drained
            .iter()
            .flat_map(|&id| nodes.pods(id))
            .cloned()
            .collect();
        let mut moving: HashSet<_> = (evicted.iter())
            .filter(|pod| !pod.belongs_to_node() && !pod.status.terminating)
            .map(|pod| &pod.uid)
            .collect();
        self.delete(&evicted)?;
        let mut homeless = Vec::new();
        // Of two entries for one object, the later counts.
        for entry in &self.inventory.entries {
            if matches!(&entry.object.body, Body::Node(node) if names.contains(&node.name)) {
                let mut node = entry.value();
                let cordon = json!({"key": CORDON, "effect": "NoSchedule"});
                set(&mut node, &["spec", "unschedulable"], true);
                push(&mut node, &["spec", "taints"], cordon);
                self.add(&Entry::new(Kind::Node, &node)?);
            }
        }
        for entry in self.inventory.entries.iter().rev() {
            if matches!(&entry.object.body, Body::Pod(pod) if moving.remove(&pod.uid)) {
                let mut pod = entry.value();
                let claims = pod["status"]["resourceClaimStatuses"].clone();
                set(
                    &mut pod,
                    &["status"],
                    json!({"resourceClaimStatuses": claims}),
                );
                remove(&mut pod, "/spec", &["nodeName"]);
                remove(&mut pod, "/metadata", &["creationTimestamp"]);
                homeless.push(Arc::new(Pod::from_json(&pod.to_string())?));
            }
        }
        homeless.sort_by_cached_key(ToString::to_string);
        Ok(homeless)
    }

    /// Adds copies of a node, each with its daemons, volume limits and devices.
    pub(super) fn add_nodes(&mut self, count: usize, like: &str) -> Result<(), SimulateError> {
        let nodes = self.fork.cluster.nodes();
        let id = nodes
            .id(like)
            .ok_or_else(|| self.no_such_node("--like", like))?;
        let daemons = nodes.pods(id).iter().filter(|pod| pod.belongs_to_node());
        let daemons: Vec<_> = daemons
            .filter(|pod| !pod.status.terminating)
            .cloned()
            .collect();
        let is_part = |entry: &&Entry| match entry.kind() {
            Kind::Node | Kind::CSINode => *entry.object.key.id == *like,
            Kind::ResourceSlice => entry.value()["spec"]["nodeName"] == like,
            _ => false,
        };
        let parts: Vec<_> = self.inventory.entries.iter().filter(is_part).collect();
        let names = (1..).map(|number| Sym::new(&format!("{like}-new-{number}")));
        let names: Vec<_> = names
            .filter(|name| nodes.id(name).is_none())
            .take(count)
            .collect();
        for name in &names {
            for part in &parts {
                self.add(&copy_for(part, name)?);
            }
            for daemon in &daemons {
                let mut copy = Pod::clone(daemon);
                copy.uid = format!("{}/{name}", daemon.uid).into();
                copy.name = format!("{}-{name}", daemon.name).into();
                copy.node_name = Some(name.clone());
                self.apply([Arc::new(copy).into()]);
            }
        }
        Ok(())
    }
}

/// A Node, CSINode or ResourceSlice as a new node would have it.
fn copy_for(entry: &Entry, node: &str) -> Result<Entry, FieldError> {
    let mut copy = entry.value();
    if entry.kind() == Kind::ResourceSlice {
        let pool = format!("{node}/{}", text(&copy, "/spec/pool/name"));
        set(
            &mut copy,
            &["metadata", "name"],
            format!("{node}-{}", entry.object.key.id),
        );
        set(&mut copy, &["spec", "nodeName"], node);
        set(&mut copy, &["spec", "pool", "name"], pool);
        return Entry::new(entry.kind(), &copy);
    }
    set(&mut copy, &["metadata", "name"], node);
    set(&mut copy, &["metadata", "labels", HOSTNAME], node);
    // It is healthy and open, whatever the state of its model, and has pulled no image.
    remove(&mut copy, "/spec", &["unschedulable"]);
    remove(&mut copy, "/status", &["images"]);
    if let Some(serde_json::Value::Array(taints)) = copy.pointer_mut("/spec/taints") {
        taints.retain(|taint| !text(taint, "/key").starts_with("node.kubernetes.io/"));
    }
    Entry::new(entry.kind(), &copy)
}
