//! Adding nodes that are like fresh ones of another's kind.

use std::collections::BTreeSet;
use std::sync::Arc;

use foldhash::HashSet;
use serde::Deserialize;
use serde_json::Value;

use super::workload::{Part, Workload, WorkloadKind};
use super::{Entry, Sandbox, SimulateError};
use crate::model::json::{fields, items, items_mut, remove, set, text};
use crate::model::storage::StorageObject;
use crate::model::{
    Body, CONDITION_TAINTS, FieldError, HOSTNAME, Kind, Node, Pod, Quantity, REMOVAL_TAINTS,
    Selector, Sym,
};
use crate::tools::owners::WorkloadName;

/// How storage drivers end the key of a label that has another value on each node.
const PER_NODE_ENDINGS: [&str; 5] = ["node", "nodeid", "nodename", "host", "hostname"];

/// What a node has to itself, in the state in which a new one would have it.
struct Blueprint {
    parts: Vec<(Kind, Value)>,
    per_node_labels: BTreeSet<String>,
    /// The DaemonSets whose templates are known.
    daemon_sets: Vec<Workload>,
    /// The node's static pods, and those of other DaemonSets.
    other_daemons: Vec<Arc<Pod>>,
}

impl Sandbox<'_> {
    /// The input's own DaemonSets are left to make their pods themselves.
    pub(super) fn add_nodes(
        &mut self,
        count: usize,
        like: &str,
        input: &[Workload],
    ) -> Result<(), SimulateError> {
        let nodes = self.fork.cluster.nodes();
        let model = nodes
            .id(like)
            .and_then(|id| nodes.get(id))
            .ok_or_else(|| self.no_such_node("--like", like))?;
        let blueprint = self.blueprint(model, input);
        let names = (1..).map(|number| Sym::new(&format!("{like}-new-{number}")));
        let names: Vec<_> = names
            .filter(|name| nodes.id(name).is_none())
            .take(count)
            .collect();
        for name in &names {
            for (kind, part) in &blueprint.parts {
                self.add(&blueprint.copy(*kind, part.clone(), name)?);
            }
            let nodes = self.fork.cluster.nodes();
            let Some(node) = nodes.id(name).and_then(|id| nodes.get(id)).cloned() else {
                continue;
            };
            let templates = blueprint
                .daemon_sets
                .iter()
                .filter(|it| it.runs_on(&node))
                .map(Workload::model);
            for daemon in templates.chain(&blueprint.other_daemons) {
                let mut copy = daemon.placed_on(name.clone(), self.now);
                copy.uid = format!("{}/{name}", daemon.uid).into();
                copy.name = format!("{}-{name}", daemon.name).into();
                (copy.status.ready, copy.status.has_been_ready) = (true, true);
                self.apply([Arc::new(copy).into()]);
            }
        }
        Ok(())
    }

    fn blueprint(&self, model: &Node, input: &[Workload]) -> Blueprint {
        let is_part = |entry: &&Entry| match entry.kind() {
            Kind::Node | Kind::CSINode => *entry.object.key.id == *model.name,
            Kind::ResourceSlice => entry.value()["spec"]["nodeName"] == *model.name,
            _ => false,
        };
        let mut parts: Vec<_> = self
            .inventory
            .entries
            .iter()
            .filter(is_part)
            .map(|it| (it.kind(), it.value()))
            .collect();
        let per_node_labels = per_node_labels(model, &parts);
        for report in self
            .inventory
            .of_kind(Kind::CSIStorageCapacity)
            .map(Entry::value)
        {
            let topology = &report["nodeTopology"];
            let keys = (fields(topology, "/matchLabels").map(|(key, _)| key.as_str())).chain(
                items(topology, "/matchExpressions")
                    .iter()
                    .map(|it| text(it, "/key")),
            );
            let is_own = keys.into_iter().any(|key| per_node_labels.contains(key))
                && Selector::deserialize(topology).is_ok_and(|it| it.matches(&model.labels));
            if is_own {
                parts.push((Kind::CSIStorageCapacity, self.when_empty(report, model)));
            }
        }

        let mut settled: HashSet<_> = input.iter().map(|it| it.source.clone()).collect();
        let known = |object: &Value| {
            let namespace = object["metadata"]["namespace"]
                .as_str()
                .unwrap_or("default");
            let name = WorkloadName::new("DaemonSet", namespace, text(object, "/metadata/name"));
            Workload::check(WorkloadKind::DaemonSet, &object.to_string()).ok()?;
            let workload = Workload::new(
                name,
                Part::whole(WorkloadKind::DaemonSet, object.clone()),
                &self.inventory.defaults,
            )
            .ok()?;
            settled.insert(workload.source.clone()).then_some(workload)
        };
        let daemon_sets = self
            .inventory
            .related_of("DaemonSet")
            .filter_map(known)
            .collect();
        let is_for_model = |pod: &&Arc<Pod>| match &pod.node_name {
            Some(name) => *name == model.name,
            None => pod.spec.node_affinity.required.matches(model),
        };
        let daemons = self
            .inventory
            .pods()
            .map(|(pod, _)| pod)
            .filter(|pod| pod.belongs_to_node())
            .filter(is_for_model);
        let is_first = |pod: &&Arc<Pod>| {
            let owner = WorkloadName::of(pod);
            owner.kind.as_str() == "Node" || settled.insert(owner)
        };
        let other_daemons = daemons.filter(is_first).cloned().collect();
        Blueprint {
            parts,
            per_node_labels,
            daemon_sets,
            other_daemons,
        }
    }

    /// A node's report of free storage, as it was before any volume was made there.
    fn when_empty(&self, mut report: Value, model: &Node) -> Value {
        let size = |entry: &Entry| match &entry.object.body {
            Body::Storage(StorageObject::Volume(volume)) => {
                let is_local = *volume.offers.class == report["storageClassName"]
                    && volume.affinity.terms.is_some()
                    && volume.affinity.matches(model);
                is_local.then_some(volume.offers.size)
            }
            _ => None,
        };
        let used = (self
            .inventory
            .of_kind(Kind::PersistentVolume)
            .filter_map(size))
        .fold(Quantity::default(), |a, b| a + b);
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
}

/// The keys of the labels that name the node, or its place in a driver's topology of single nodes.
fn per_node_labels(model: &Node, parts: &[(Kind, Value)]) -> BTreeSet<String> {
    let csi_nodes = parts.iter().filter(|(kind, _)| *kind == Kind::CSINode);
    let drivers: Vec<_> = csi_nodes
        .flat_map(|(_, it)| items(it, "/spec/drivers"))
        .collect();
    let is_per_node = |(key, value): &&(Sym, Sym)| {
        let is_of_driver = |driver: &&Value| {
            items(driver, "/topologyKeys")
                .iter()
                .any(|it| it == key.as_str())
                && (driver["nodeID"] == value.as_str()
                    || PER_NODE_ENDINGS
                        .iter()
                        .any(|it| key.to_lowercase().ends_with(it)))
        };
        let is_name = *value == model.name || model.labels.get_str(HOSTNAME) == Some(value);
        (is_name && !key.starts_with("topology.kubernetes.io/")) || drivers.iter().any(is_of_driver)
    };
    let keys = model
        .labels
        .iter()
        .filter(is_per_node)
        .map(|(key, _)| key.to_string());
    keys.chain([HOSTNAME.to_owned()]).collect()
}

impl Blueprint {
    fn copy(&self, kind: Kind, mut copy: Value, node: &str) -> Result<Entry, FieldError> {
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
                    let is_passing = |key: &str| {
                        key.starts_with(CONDITION_TAINTS) || REMOVAL_TAINTS.contains(&key)
                    };
                    taints.retain(|taint| !is_passing(text(taint, "/key")));
                }
            }
            _ => {}
        }
        Entry::new(kind, &copy)
    }
}
