//! ResourceSlices: the devices that drivers publish.

use std::collections::BTreeMap;
use std::fmt;

use super::capacity::CapacitySpec;
use super::{Amounts, Capacity};
use crate::model::node_selector::NodeSelectorSpec;
use crate::model::taint::TaintSpec;
use crate::model::{
    Feature, FieldError, Node, NodeSelection, Quantity, Sym, Taint, api_struct, decode,
};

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
        per_device_node_selection: bool,
        shared_counters: Vec<CounterSetSpec>,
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
        capacity: BTreeMap<Sym, CapacitySpec>,
        allow_multiple_allocations: bool,
        consumes_counters: Vec<ConsumptionSpec>,
        node_name: Option<Sym>,
        node_selector: Option<NodeSelectorSpec>,
        all_nodes: bool,
        taints: Vec<TaintSpec>,
        binds_to_node: bool,
        binding_conditions: Vec<String>,
        binding_failure_conditions: Vec<String>,
        ..unknown
    }

    struct AttributeSpec {
        int: Option<i64>,
        bool: Option<bool>,
        string: Option<Sym>,
        version: Option<Sym>,
    }

    struct CounterSetSpec {
        name: Sym,
        counters: BTreeMap<Sym, CounterSpec>,
    }

    struct ConsumptionSpec {
        counter_set: Sym,
        counters: BTreeMap<Sym, CounterSpec>,
        ..unknown
    }

    struct CounterSpec {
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

/// An amount that the devices of a pool draw on together, such as the memory of one GPU.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct CounterId {
    pub set: Sym,
    pub name: Sym,
}

fn counters(set: &Sym, specs: &BTreeMap<Sym, CounterSpec>) -> Vec<(CounterId, Quantity)> {
    let id = |name: &Sym| CounterId {
        set: set.clone(),
        name: name.clone(),
    };
    Vec::from_iter(specs.iter().map(|(name, it)| (id(name), it.value)))
}

#[derive(Clone, Debug, PartialEq)]
pub struct Device {
    pub name: Sym,
    pub attributes: Box<[(QualifiedName, Attribute)]>,
    pub capacity: Box<[Capacity]>,
    /// Whether several claims may each have a share of its capacity.
    pub is_shareable: bool,
    pub consumes: Box<[(CounterId, Quantity)]>,
    /// Set if its slice leaves the choice of nodes to each device.
    pub reach: Option<Box<Reach>>,
    pub taints: Box<[Taint]>,
    /// Whether a claim that has it can be used only on the node that it was allocated for.
    pub binds_to_node: bool,
    pub has_binding_conditions: bool,
    /// False if it has anything that nodesift does not know.
    pub is_modelled: bool,
}

impl Device {
    fn new(mut spec: DeviceSpec, driver: &str, in_modelled_slice: bool) -> Self {
        let published = spec.attributes.len();
        let attribute = |(name, value): (String, AttributeSpec)| {
            let value = (value.int.map(Attribute::Int))
                .or(value.bool.map(Attribute::Bool))
                .or(value.string.map(Attribute::Text))
                .or(value.version.map(Attribute::Version))?;
            Some((QualifiedName::new(&name, driver), value))
        };
        let attributes: Box<[_]> = spec.attributes.into_iter().filter_map(attribute).collect();
        let capacity: Box<[_]> = (spec.capacity.into_iter())
            .map(|(key, capacity)| Capacity::new(key, capacity, driver))
            .collect();
        let unknown = &mut spec.unknown;
        let reach = Reach::new(spec.node_name, spec.node_selector, spec.all_nodes, unknown);
        Self {
            name: spec.name,
            is_modelled: in_modelled_slice
                && spec.unknown.is_empty()
                && attributes.len() == published
                && capacity.iter().all(Capacity::is_modelled)
                && (spec.consumes_counters.iter()).all(|it| it.unknown.is_empty()),
            attributes,
            capacity,
            is_shareable: spec.allow_multiple_allocations,
            consumes: (spec.consumes_counters.iter())
                .flat_map(|it| counters(&it.counter_set, &it.counters))
                .collect(),
            reach: reach.map(Box::new),
            taints: spec.taints.into_iter().map(Taint::from).collect(),
            binds_to_node: spec.binds_to_node,
            has_binding_conditions: !spec.binding_conditions.is_empty()
                || !spec.binding_failure_conditions.is_empty(),
        }
    }

    /// Whether it has fields that mean something only with this feature.
    pub fn relies_on(&self, feature: Feature) -> bool {
        match feature {
            Feature::DRAConsumableCapacity => self.is_shareable,
            Feature::DRAPartitionableDevices => !self.consumes.is_empty() || self.reach.is_some(),
            Feature::DRADeviceTaints => !self.taints.is_empty(),
            Feature::DRADeviceBindingConditions => {
                self.has_binding_conditions || self.binds_to_node
            }
            _ => false,
        }
    }

    /// How much of each capacity a request gets; `None` if the device has no such share.
    pub fn share_for(&self, wanted: &Amounts) -> Option<Amounts> {
        let grant = |it: &Capacity| Some((it.key.clone(), it.grant(wanted.get(&it.key).copied())?));
        let share: Amounts = self.capacity.iter().map(grant).collect::<Option<_>>()?;
        let has_all = wanted.keys().all(|key| share.contains_key(key));
        has_all.then_some(share)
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

impl Reach {
    fn new(
        node: Option<Sym>,
        selector: Option<NodeSelectorSpec>,
        all_nodes: bool,
        unmodelled: &mut Vec<String>,
    ) -> Option<Self> {
        let selection = selector.map(|selector| NodeSelection::new(&selector, unmodelled));
        let selection = selection.or_else(|| all_nodes.then(NodeSelection::default));
        (Sym::non_empty(node).map(Self::Node)).or(selection.map(Self::Selection))
    }

    pub fn includes(&self, node: &Node) -> bool {
        match self {
            Self::Node(name) => *name == node.name,
            Self::Selection(selection) => selection.matches(node),
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct ResourceSliceSpec {
    pub pool: PoolId,
    pub generation: i64,
    /// How many slices this generation of the pool has.
    pub pool_slices: usize,
    /// `None` if each device has its own.
    pub reach: Option<Reach>,
    pub counter_sets: Box<[Sym]>,
    pub counters: Box<[(CounterId, Quantity)]>,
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
        let unknown = &mut spec.unknown;
        let mut reach = Reach::new(spec.node_name, spec.node_selector, spec.all_nodes, unknown);
        if reach.is_none() && !spec.per_device_node_selection {
            let problem =
                "needs one of nodeName, nodeSelector, allNodes and perDeviceNodeSelection";
            FieldError::ensure(!unknown.is_empty(), "spec", problem)?;
            // A field from a newer Kubernetes may name any node.
            reach = Some(Reach::Selection(NodeSelection::default()));
        }
        let sets = spec.shared_counters.iter();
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
            counter_sets: sets.clone().map(|set| set.name.clone()).collect(),
            counters: Box::from_iter(sets.flat_map(|set| counters(&set.name, &set.counters))),
        })
    }

    /// Together, the nodes that can use some of its devices.
    pub fn reaches(&self) -> impl Iterator<Item = &Reach> {
        let of_devices = self.devices.iter().take_while(|_| self.reach.is_none());
        (self.reach.iter()).chain(of_devices.filter_map(|device| device.reach.as_deref()))
    }

    /// Such a slice belongs to its pool on every node.
    pub fn has_only_counters(&self) -> bool {
        !self.counter_sets.is_empty() && self.devices.is_empty()
    }
}

impl fmt::Display for PoolId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.driver, self.name)
    }
}
