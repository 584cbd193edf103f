//! How much of each node and zone is requested, before and after a change.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::Serialize;

use crate::cluster::{Cluster, NodeId, Usage};
use crate::model::{Allocatable, Node, ResourceName, Sym};
use crate::plugins::{DeviceSelectors, Supply};

/// A node with this share of its cpu, memory or pod slots taken has no use for the rest.
pub const FULL: f64 = 0.95;
/// The resources that every pod takes.
static ALWAYS: [ResourceName; 3] = [ResourceName::Cpu, ResourceName::Memory, ResourceName::Pods];

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum NodeState {
    Kept,
    Added,
    Drained,
}

#[derive(Serialize)]
pub struct NodeUse {
    pub name: Sym,
    /// Empty for a node without one.
    pub zone: Sym,
    pub state: NodeState,
    /// Whether it ends with a pod other than a DaemonSet's or a static one.
    #[serde(rename = "inUse")]
    pub is_in_use: bool,
    pub resources: BTreeMap<String, ResourceUse>,
}

/// cpu in millicores, the rest in units.
#[derive(Clone, Copy, Default, Serialize)]
pub struct ResourceUse {
    pub before: Share,
    pub after: Share,
    /// Free afterwards, but on a node that is full in another way.
    pub stranded: i64,
}

#[derive(Clone, Copy, Default, Serialize)]
pub struct Share {
    pub requested: i64,
    pub allocatable: i64,
}

#[derive(Serialize)]
pub struct Total {
    /// `None` for the whole cluster.
    pub zone: Option<Sym>,
    pub resource: String,
    #[serde(flatten)]
    pub amounts: ResourceUse,
}

impl Share {
    pub fn of(usage: &Usage, allocatable: &Allocatable, name: &ResourceName) -> Self {
        let (requested, allocatable) = match name {
            ResourceName::Pods => (usage.pods, allocatable.pods),
            name => (usage.requested.get(name), allocatable.resources.get(name)),
        };
        Self {
            requested,
            allocatable,
        }
    }

    pub fn fraction(self) -> Option<f64> {
        (self.allocatable > 0).then(|| self.requested as f64 / self.allocatable as f64)
    }

    fn add(&mut self, other: Self) {
        self.requested = self.requested.saturating_add(other.requested);
        self.allocatable = self.allocatable.saturating_add(other.allocatable);
    }
}

/// cpu, memory and pod slots, and whatever else a pod requests.
pub fn resources_in_use<'a>(usages: impl Iterator<Item = &'a Usage>) -> Vec<ResourceName> {
    let requested = usages.flat_map(|usage| usage.requested.iter().map(|(name, _)| name));
    Vec::from_iter(BTreeSet::from_iter(requested.chain(ALWAYS.clone())))
}

/// The use of each node, and its totals. `before` gives `None` for a node that was added, and
/// `drained` is sorted.
pub fn node_uses<'a>(
    cluster: &Cluster,
    names: &[ResourceName],
    before: impl Fn(NodeId) -> Option<&'a Usage>,
    drained: &[NodeId],
) -> (Vec<NodeUse>, Vec<Total>) {
    let (nodes, selectors) = (cluster.nodes(), DeviceSelectors::default());
    let supply = |name| Some((name, Supply::new(cluster, name, &selectors)?));
    let supplies: BTreeMap<_, _> = names.iter().filter_map(supply).collect();
    let share = |id, usage: Option<&Usage>, name: &ResourceName| {
        let share = usage.map(|usage| Share::of(usage, nodes.allocatable(id), name));
        match (share, supplies.get(name)) {
            // A resource that the node does not list may come from its devices.
            (Some(share), Some(supply)) if share.allocatable == 0 => Share {
                allocatable: supply.on(id).1,
                ..share
            },
            (share, _) => share.unwrap_or_default(),
        }
    };
    let node_use = |(id, node): (NodeId, &Arc<Node>)| {
        let after = drained.binary_search(&id).is_err().then(|| nodes.usage(id));
        let is_full = |name| share(id, after, name).fraction() >= Some(FULL);
        let resource_use = |name: &ResourceName| {
            let is_stranded = *name != ResourceName::Pods
                && ALWAYS.iter().any(|other| other != name && is_full(other));
            let (before, after) = (share(id, before(id), name), share(id, after, name));
            let free = after.allocatable.saturating_sub(after.requested).max(0);
            let stranded = if is_stranded { free } else { 0 };
            (
                name.as_str().to_owned(),
                ResourceUse {
                    before,
                    after,
                    stranded,
                },
            )
        };
        NodeUse {
            name: node.name.clone(),
            zone: node.zone().cloned().unwrap_or_default(),
            state: match (before(id), after) {
                (None, _) => NodeState::Added,
                (_, None) => NodeState::Drained,
                _ => NodeState::Kept,
            },
            is_in_use: after.is_some() && nodes.is_in_use(id),
            resources: names.iter().map(resource_use).collect(),
        }
    };
    let uses: Vec<_> = nodes.iter().map(node_use).collect();
    let totals = totals(&uses, names);
    (uses, totals)
}

/// For the whole cluster, then for each zone.
fn totals(nodes: &[NodeUse], names: &[ResourceName]) -> Vec<Total> {
    let mut sums = BTreeMap::<_, ResourceUse>::new();
    for node in nodes {
        for name in names {
            let own = node.resources[name.as_str()];
            for zone in [None, Some(&node.zone)] {
                let sum = sums.entry((zone, name)).or_default();
                sum.before.add(own.before);
                sum.after.add(own.after);
                sum.stranded = sum.stranded.saturating_add(own.stranded);
            }
        }
    }
    let total = |((zone, name), amounts): ((Option<&Sym>, &ResourceName), ResourceUse)| Total {
        zone: zone.cloned(),
        resource: name.as_str().to_owned(),
        amounts,
    };
    sums.into_iter().map(total).collect()
}
