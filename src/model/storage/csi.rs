//! StorageClasses, and the objects through which CSI drivers tell what they can do where.

use super::InTree;
use crate::model::node_selector::{NodeSelectorSpec, NodeTermSpec};
use crate::model::selector::RequirementSpec;
use crate::model::{FieldError, Meta, NodeSelection, Quantity, Selector, Sym, api_struct, decode};

api_struct! {
    struct ClassDocument {
        provisioner: Sym,
        volume_binding_mode: String,
        allowed_topologies: Vec<TopologyTerm>,
    }

    struct TopologyTerm {
        match_label_expressions: Vec<RequirementSpec>,
    }

    struct DriverDocument {
        spec: CsiDriver,
    }

    #[derive(Clone, Debug, PartialEq)]
    pub struct CsiDriver {
        /// Whether it publishes CSIStorageCapacity objects.
        storage_capacity: bool,
        prevent_pod_scheduling_if_missing: bool,
    }

    struct NodeDocument<'a> {
        metadata: Meta<'a>,
        spec: NodeSpec,
    }

    struct NodeSpec {
        drivers: Vec<NodeDriver>,
    }

    #[derive(Clone, Debug, PartialEq)]
    pub struct NodeDriver {
        name: Sym,
        topology_keys: Vec<Sym>,
        allocatable: Allocatable,
    }

    #[derive(Clone, Debug, PartialEq)]
    pub struct Allocatable {
        count: Option<i64>,
    }

    struct CapacityDocument<'a> {
        metadata: Meta<'a>,
        storage_class_name: Sym,
        node_topology: Option<Selector>,
        capacity: Option<Quantity>,
        maximum_volume_size: Option<Quantity>,
    }

    struct AttachmentDocument {
        spec: Attachment,
    }

    #[derive(Clone, Debug, PartialEq)]
    pub struct Attachment {
        attacher: Sym,
        node_name: Sym,
        source: AttachmentSource,
    }

    #[derive(Clone, Debug, PartialEq)]
    pub struct AttachmentSource {
        persistent_volume_name: Sym,
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct StorageClass {
    pub provisioner: Sym,
    pub waits_for_consumer: bool,
    pub allowed_nodes: NodeSelection,
}

impl StorageClass {
    pub(in crate::model) fn from_json(json: &str) -> Result<Self, FieldError> {
        let class: ClassDocument = decode(json)?;
        let as_node_term = |mut term: TopologyTerm| {
            for expression in &mut term.match_label_expressions {
                "In".clone_into(&mut expression.operator);
            }
            NodeTermSpec {
                match_expressions: term.match_label_expressions,
                ..NodeTermSpec::default()
            }
        };
        let allowed = NodeSelectorSpec {
            node_selector_terms: (class.allowed_topologies.into_iter().map(as_node_term)).collect(),
        };
        Ok(Self {
            provisioner: class.provisioner,
            waits_for_consumer: class.volume_binding_mode == "WaitForFirstConsumer",
            allowed_nodes: if allowed.node_selector_terms.is_empty() {
                NodeSelection::default()
            } else {
                NodeSelection::new(&allowed, &mut Vec::new())
            },
        })
    }

    /// Otherwise it has only the volumes that someone made beforehand.
    pub fn can_provision(&self) -> bool {
        !matches!(&*self.provisioner, "" | "kubernetes.io/no-provisioner")
    }
}

impl CsiDriver {
    pub(in crate::model) fn from_json(json: &str) -> Result<Self, FieldError> {
        Ok(decode::<DriverDocument>(json)?.spec)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct CsiNode {
    drivers: Vec<NodeDriver>,
    /// The in-tree types that the node says it hands to their CSI drivers.
    pub migrated: Vec<InTree>,
}

impl CsiNode {
    pub(in crate::model) fn from_json(json: &str) -> Result<Self, FieldError> {
        let NodeDocument { metadata, spec } = decode(json)?;
        let annotations = metadata.annotations()?;
        let listed = annotations.get_str("storage.alpha.kubernetes.io/migrated-plugins");
        let is_listed = |name| listed.is_some_and(|list| list.split(',').any(|item| item == name));
        Ok(Self {
            drivers: spec.drivers,
            migrated: InTree::migrations()
                .filter(|migration| is_listed(migration.plugin))
                .map(|migration| migration.kind)
                .collect(),
        })
    }

    pub fn driver(&self, name: &str) -> Option<&NodeDriver> {
        (self.drivers.iter()).find(|driver| driver.name.as_str() == name)
    }
}

/// A CSIStorageCapacity. Sizes are in bytes.
#[derive(Clone, Debug, PartialEq)]
pub struct CsiCapacity {
    pub namespace: Sym,
    pub name: Sym,
    pub class: Sym,
    pub nodes: NodeSelection,
    pub free: Option<i64>,
    pub largest_volume: Option<i64>,
}

impl CsiCapacity {
    pub(in crate::model) fn from_json(json: &str) -> Result<Self, FieldError> {
        let document: CapacityDocument = decode(json)?;
        Ok(Self {
            namespace: document.metadata.namespace(),
            name: Sym::new(&document.metadata.name),
            class: document.storage_class_name,
            nodes: NodeSelection {
                labels: document.node_topology.unwrap_or_else(Selector::nothing),
                terms: None,
            },
            free: document.capacity.map(Quantity::units),
            largest_volume: document.maximum_volume_size.map(Quantity::units),
        })
    }

    /// The size of the largest volume that it can give.
    pub fn limit(&self) -> Option<i64> {
        self.largest_volume.or(self.free)
    }
}

impl Attachment {
    pub(in crate::model) fn from_json(json: &str) -> Result<Self, FieldError> {
        Ok(decode::<AttachmentDocument>(json)?.spec)
    }
}
