//! ResourceSlices: the devices that drivers publish.

use std::collections::BTreeMap;

use crate::model::node_selector::NodeSelectorSpec;
use crate::model::{FieldError, NodeSelection, Quantity, Sym, api_struct, decode};

api_struct! {
    struct SliceDocument {
        spec: SliceSpec,
    }

    struct SliceSpec {
        driver: Sym,
        pool: PoolSpec,
        node_name: Option<Sym>,
        node_selector: Option<NodeSelectorSpec>,
        all_nodes: bool,
        devices: Vec<DeviceSpec>,
        ..unknown
    }

    struct PoolSpec {
        name: Sym,
        generation: i64,
        resource_slice_count: Option<usize>,
    }

    struct DeviceSpec {
        name: Sym,
        attributes: BTreeMap<String, AttributeSpec>,
        capacity: BTreeMap<String, CapacitySpec>,
        ..unknown
    }

    struct AttributeSpec {
        int: Option<i64>,
        bool: Option<bool>,
        string: Option<Sym>,
        version: Option<Sym>,
    }

    struct CapacitySpec {
        value: Quantity,
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct PoolId {
    pub driver: Sym,
    pub name: Sym,
}

/// The name of an attribute or a capacity.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct QualifiedName {
    pub domain: Sym,
    pub name: Sym,
}

impl QualifiedName {
    /// A name without a domain belongs to the `driver`.
    pub(super) fn new(text: &str, driver: &str) -> Self {
        let (domain, name) = text.split_once('/').unwrap_or((driver, text));
        Self {
            domain: Sym::new(domain),
            name: Sym::new(name),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Attribute {
    Int(i64),
    Bool(bool),
    Text(Sym),
    Version(Sym),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Device {
    pub name: Sym,
    pub attributes: Box<[(QualifiedName, Attribute)]>,
    pub capacity: Box<[(QualifiedName, Quantity)]>,
    /// False if it has taints, counters, shares or anything else that nodesift does not know.
    pub is_modelled: bool,
}

impl Device {
    fn new(spec: DeviceSpec, driver: &str, in_modelled_slice: bool) -> Self {
        let published = spec.attributes.len();
        let attribute = |(name, value): (String, AttributeSpec)| {
            let value = (value.int.map(Attribute::Int))
                .or(value.bool.map(Attribute::Bool))
                .or(value.string.map(Attribute::Text))
                .or(value.version.map(Attribute::Version))?;
            Some((QualifiedName::new(&name, driver), value))
        };
        let attributes: Box<[_]> = spec.attributes.into_iter().filter_map(attribute).collect();
        Self {
            name: spec.name,
            is_modelled: in_modelled_slice
                && spec.unknown.is_empty()
                && attributes.len() == published,
            attributes,
            capacity: (spec.capacity.iter())
                .map(|(name, capacity)| (QualifiedName::new(name, driver), capacity.value))
                .collect(),
        }
    }

    pub fn attribute(&self, name: &QualifiedName) -> Option<&Attribute> {
        let found = self.attributes.iter().find(|(known, _)| known == name);
        found.map(|(_, value)| value)
    }
}

/// The nodes that can use a slice's devices.
#[derive(Clone, Debug, PartialEq)]
pub enum Reach {
    Node(Sym),
    Selection(NodeSelection),
}

#[derive(Clone, Debug, PartialEq)]
pub struct ResourceSliceSpec {
    pub pool: PoolId,
    pub generation: i64,
    /// How many slices this generation of the pool has.
    pub pool_slices: usize,
    pub reach: Reach,
    pub devices: Box<[Device]>,
}

impl ResourceSliceSpec {
    /// The API's own limit, which lets a `u128` stand for a set of a slice's devices.
    pub const MAX_DEVICES: usize = 128;

    pub(in crate::model) fn from_json(json: &str) -> Result<Self, FieldError> {
        let SliceDocument { mut spec } = decode(json)?;
        if spec.devices.len() > Self::MAX_DEVICES {
            let problem = format!("has more than {} devices", Self::MAX_DEVICES);
            return Err(FieldError::new("spec.devices", problem));
        }
        let reach = match (Sym::non_empty(spec.node_name), &spec.node_selector) {
            (Some(node), _) => Reach::Node(node),
            (None, Some(selector)) => {
                Reach::Selection(NodeSelection::new(selector, &mut spec.unknown))
            }
            // A slice that leaves the choice of nodes to its devices may reach any.
            (None, None) if spec.all_nodes || !spec.unknown.is_empty() => {
                Reach::Selection(NodeSelection::default())
            }
            (None, None) => {
                let problem = "needs one of nodeName, nodeSelector and allNodes";
                return Err(FieldError::new("spec", problem));
            }
        };
        let device = |device| Device::new(device, &spec.driver, spec.unknown.is_empty());
        Ok(Self {
            devices: spec.devices.into_iter().map(device).collect(),
            pool: PoolId {
                driver: spec.driver,
                name: spec.pool.name,
            },
            generation: spec.pool.generation,
            pool_slices: spec.pool.resource_slice_count.unwrap_or(1),
            reach,
        })
    }
}
