//! A fresh node of the same kind as one that exists.

use std::collections::BTreeSet;

use serde::Deserialize;
use serde_json::Value;

use super::disruption::is_passing_taint;
use crate::model::json::{fields, items, items_mut, remove, set, text};
use crate::model::storage::StorageObject;
use crate::model::{Body, FieldError, HOSTNAME, Kind, Node, Quantity, SavedObject, Selector, Sym};

/// How storage drivers end the key of a label that has another value on each node.
const PER_NODE_ENDINGS: [&str; 5] = ["node", "nodeid", "nodename", "host", "hostname"];

pub struct NodeTemplate {
    /// The Node, and what belongs to it alone: its CSINode, ResourceSlices and storage capacity.
    parts: Vec<(Kind, Value)>,
    per_node_labels: BTreeSet<String>,
}

impl NodeTemplate {
    /// `objects` are all of the cluster's.
    pub fn like(model: &Node, objects: &[SavedObject]) -> Self {
        let is_part = |saved: &&SavedObject| match saved.kind() {
            Kind::Node | Kind::CSINode => *saved.object.key.id == *model.name,
            Kind::ResourceSlice => saved.value()["spec"]["nodeName"] == *model.name,
            _ => false,
        };
        let parts = objects.iter().filter(is_part);
        let mut parts: Vec<_> = parts.map(|it| (it.kind(), it.value())).collect();
        let per_node_labels = per_node_labels(model, &parts);
        let is_report = |saved: &&SavedObject| saved.kind() == Kind::CSIStorageCapacity;
        for report in objects.iter().filter(is_report).map(SavedObject::value) {
            let topology = &report["nodeTopology"];
            let expressions = items(topology, "/matchExpressions").iter();
            let is_per_node = (fields(topology, "/matchLabels").map(|(key, _)| key.as_str()))
                .chain(expressions.map(|it| text(it, "/key")))
                .any(|key| per_node_labels.contains(key));
            let selector = Selector::deserialize(topology);
            if is_per_node && selector.is_ok_and(|it| it.matches(&model.labels)) {
                parts.push((Kind::CSIStorageCapacity, when_empty(report, model, objects)));
            }
        }
        Self {
            parts,
            per_node_labels,
        }
    }

    /// The objects of a new node with this name.
    pub fn objects(&self, node: &str) -> Result<Vec<SavedObject>, FieldError> {
        let copy = |(kind, part): &(Kind, Value)| self.copy(*kind, part.clone(), node);
        self.parts.iter().map(copy).collect()
    }

    fn copy(&self, kind: Kind, mut copy: Value, node: &str) -> Result<SavedObject, FieldError> {
        let name = match kind {
            Kind::Node | Kind::CSINode => node.to_owned(),
            _ => format!("{node}-{}", text(&copy, "/metadata/name")),
        };
        set(&mut copy, &["metadata", "name"], name);
        match kind {
            Kind::ResourceSlice => {
                let pool = format!("{node}/{}", text(&copy, "/spec/pool/name"));
                set(&mut copy, &["spec", "nodeName"], node);
                set(&mut copy, &["spec", "pool", "name"], pool);
            }
            Kind::CSIStorageCapacity => {
                for key in &self.per_node_labels {
                    if copy["nodeTopology"]["matchLabels"].get(key).is_some() {
                        set(&mut copy, &["nodeTopology", "matchLabels", key], node);
                    }
                }
                for requirement in items_mut(&mut copy, "/nodeTopology/matchExpressions") {
                    if requirement["operator"] == "In"
                        && self.per_node_labels.contains(text(requirement, "/key"))
                    {
                        set(requirement, &["values"], vec![node]);
                    }
                }
            }
            Kind::Node => {
                for key in &self.per_node_labels {
                    set(&mut copy, &["metadata", "labels", key], node);
                }
                // It is healthy and open, whatever the state of its model, and has pulled no image.
                remove(&mut copy, "/spec", &["unschedulable"]);
                remove(&mut copy, "/status", &["images"]);
                if let Some(Value::Array(taints)) = copy.pointer_mut("/spec/taints") {
                    taints.retain(|taint| !is_passing_taint(text(taint, "/key")));
                }
            }
            _ => {}
        }
        SavedObject::new(kind, &copy)
    }
}

/// A node's report of free storage, as it was before any volume was made there.
fn when_empty(mut report: Value, model: &Node, objects: &[SavedObject]) -> Value {
    let mut used = Quantity::default();
    for saved in objects {
        if let Body::Storage(StorageObject::Volume(volume)) = &saved.object.body
            && *volume.offers.class == report["storageClassName"]
            && volume.affinity.terms.is_some()
            && volume.affinity.matches(model)
        {
            used = used + volume.offers.size;
        }
    }
    let amount = |field: &str| Quantity::deserialize(report.get(field)?).ok();
    if let Some(free) = amount("capacity") {
        // A limit below the free room is the driver's own, and stays.
        if amount("maximumVolumeSize") >= Some(free) {
            remove(&mut report, "", &["maximumVolumeSize"]);
        }
        set(&mut report, &["capacity"], (free + used).units());
    }
    report
}

/// The keys of the labels that name the node, or its place in a driver's topology of single nodes.
pub fn per_node_labels(model: &Node, parts: &[(Kind, Value)]) -> BTreeSet<String> {
    let csi_nodes = parts.iter().filter(|(kind, _)| *kind == Kind::CSINode);
    let drivers = Vec::from_iter(csi_nodes.flat_map(|(_, it)| items(it, "/spec/drivers")));
    let is_per_node = |(key, value): &&(Sym, Sym)| {
        let has_ending = |ending: &&str| key.to_lowercase().ends_with(ending);
        let is_of_driver = |driver: &&Value| {
            items(driver, "/topologyKeys").contains(&key.as_str().into())
                && (driver["nodeID"] == value.as_str() || PER_NODE_ENDINGS.iter().any(has_ending))
        };

        let is_name = *value == model.name || model.labels.get_str(HOSTNAME) == Some(value);
        (is_name && !key.starts_with("topology.kubernetes.io/")) || drivers.iter().any(is_of_driver)
    };
    let labels = model.labels.iter().filter(is_per_node);
    let keys = labels.map(|(key, _)| key.to_string());
    keys.chain([HOSTNAME.to_owned()]).collect()
}
