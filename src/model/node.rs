//! Nodes.

use jiff::Timestamp;
use serde_json::value::RawValue;

use super::resources::ResourceList;
use super::storage::ZONE_LABELS;
use super::taint::TaintSpec;
use super::{
    FieldError, Labels, Measure, Meta, Quantity, Release, ResourceName, Resources, Sym, Taint,
    api_struct, decode,
};

api_struct! {
    struct NodeDocument<'a> {
        metadata: Meta<'a>,
        spec: Option<&'a RawValue>,
        status: NodeStatus,
    }

    struct NodeSpec {
        unschedulable: bool,
        taints: Vec<TaintSpec>,
    }

    struct NodeStatus {
        allocatable: Option<ResourceList>,
        capacity: ResourceList,
        images: Vec<Image>,
        addresses: Vec<Address>,
        declared_features: Vec<Sym>,
        node_info: NodeInfo,
    }

    struct NodeInfo {
        kubelet_version: String,
    }

    struct Address {
        address: Sym,
    }

    struct Image {
        names: Vec<Sym>,
        size_bytes: i64,
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Allocatable {
    pub resources: Resources,
    pub pods: i64,
}

/// Leaves out conditions, so that a heartbeat changes nothing.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Node {
    pub name: Sym,
    pub uid: Box<str>,
    pub created: Option<Timestamp>,
    pub labels: Labels,
    pub annotations: Labels,
    /// The spec as JSON, for rules that users write.
    pub spec: Box<str>,
    pub unschedulable: bool,
    pub terminating: bool,
    pub taints: Vec<Taint>,
    pub allocatable: Allocatable,
    /// The whole machine's cpu and memory, in the order of [`Measure::ALL`].
    pub capacity: [i64; 2],
    /// Its IP addresses and host names.
    pub addresses: Box<[Sym]>,
    /// The resources that it lists as allocatable with an amount of zero.
    pub exhausted_resources: Box<[Sym]>,
    pub declared_features: Box<[Sym]>,
    pub kubelet: Option<Release>,
    /// The `attachable-volumes-*` among the allocatable, where zero is a limit too.
    pub attach_limits: Box<[(Sym, i64)]>,
    /// Each image name with its size in bytes.
    pub images: Vec<(Sym, i64)>,
}

pub const HOSTNAME: &str = "kubernetes.io/hostname";
pub const ZONE: &str = "topology.kubernetes.io/zone";

impl Node {
    pub fn zone(&self) -> Option<&Sym> {
        ZONE_LABELS.iter().find_map(|key| self.labels.get_str(key))
    }

    /// As `kubectl cordon` and the node controller leave it.
    pub fn cordoned(&self) -> Self {
        let mut node = Self {
            unschedulable: true,
            ..self.clone()
        };
        node.taints.push(Taint::cordon());
        node
    }

    pub fn from_json(json: &str) -> Result<Self, FieldError> {
        let node: NodeDocument = decode(json)?;
        let (metadata, status) = (node.metadata, node.status);
        FieldError::ensure(!metadata.name.is_empty(), "metadata.name", "is missing")?;
        let spec_json = node.spec.map_or("{}", RawValue::get);
        let spec: NodeSpec = decode(spec_json).map_err(|error| error.under("spec"))?;
        // The API server's default, which a file written by hand has not been given.
        let allocatable = status.allocatable.as_ref().unwrap_or(&status.capacity);
        let capacity = status.capacity.rounded();
        let sized_names = |Image { names, size_bytes }| {
            names.into_iter().map(move |name| (name, size_bytes.max(0)))
        };
        let mut images: Vec<_> = status.images.into_iter().flat_map(sized_names).collect();
        images.shrink_to_fit();
        Ok(Self {
            name: Sym::new(&metadata.name),
            uid: metadata.uid.as_str().into(),
            created: metadata.creation_timestamp,
            annotations: metadata.annotations()?,
            labels: metadata.labels,
            spec: spec_json.into(),
            unschedulable: spec.unschedulable,
            terminating: metadata.deletion_timestamp.is_some(),
            taints: spec.taints.into_iter().map(Taint::from).collect(),
            allocatable: Allocatable {
                resources: allocatable.rounded(),
                pods: (allocatable.get(&ResourceName::Pods)).map_or(0, Quantity::units),
            },
            capacity: Measure::ALL.map(|measure| capacity.get(measure.resource())),
            addresses: Box::from_iter(status.addresses.into_iter().map(|it| it.address)),
            exhausted_resources: (allocatable.iter())
                .filter(|(_, amount)| amount.units() == 0)
                .map(|(name, _)| Sym::new(name.as_str()))
                .collect(),
            declared_features: status.declared_features.into(),
            kubelet: status.node_info.kubelet_version.parse().ok(),
            attach_limits: (allocatable.iter())
                .filter(|(name, _)| name.as_str().starts_with("attachable-volumes-"))
                .map(|(name, limit)| (Sym::new(name.as_str()), limit.units()))
                .collect(),
            images,
        })
    }
}
