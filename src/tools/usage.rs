//! How much of each node and zone is requested, before and after a change.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use crate::cluster::{Cluster, NodeId, Nodes, Usage};
use crate::model::{ResourceName, Sym};
use crate::plugins::{DeviceSelectors, Supply};

/// A node with this share of its cpu, memory or pod slots taken has no use for the rest.
pub const FULL: f64 = 0.95;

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
    pub resources: BTreeMap<String, Amounts>,
}

/// cpu in millicores, the rest in units.
#[derive(Clone, Copy, Default, Serialize)]
pub struct Amounts {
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
    pub amounts: Amounts,
}

impl Share {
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
    let always = [ResourceName::Cpu, ResourceName::Memory, ResourceName::Pods];
    Vec::from_iter(requested.chain(always).collect::<BTreeSet<_>>())
}

/// `before` gives `None` for a node that was added. `drained` is sorted.
pub fn node_uses<'a>(
    cluster: &Cluster,
    names: &[ResourceName],
    before: impl Fn(NodeId) -> Option<&'a Usage>,
    drained: &[NodeId],
) -> Vec<NodeUse> {
    let (nodes, selectors) = (cluster.nodes(), DeviceSelectors::default());
    let supply = |name| Some((name, Supply::new(cluster, name, &selectors)?));
    let supplies = names.iter().filter_map(supply).collect();
    let node_use = |id| {
        let is_drained = drained.binary_search(&id).is_ok();
        NodeUse::new(nodes, id, before(id), is_drained, names, &supplies)
    };
    nodes.ids().map(node_use).collect()
}

impl NodeUse {
    fn new(
        nodes: &Nodes,
        id: NodeId,
        before: Option<&Usage>,
        is_drained: bool,
        names: &[ResourceName],
        supplies: &BTreeMap<&ResourceName, Supply>,
    ) -> Self {
        let (allocatable, after) = (
            nodes.allocatable(id),
            (!is_drained).then(|| nodes.usage(id)),
        );
        let share = |usage: Option<&Usage>, name: &ResourceName| match (usage, name) {
            (None, _) => Share::default(),
            (Some(usage), ResourceName::Pods) => Share {
                requested: usage.pods,
                allocatable: allocatable.pods,
            },
            (Some(usage), name) => Share {
                requested: usage.requested.get(name),
                allocatable: match (allocatable.resources.get(name), supplies.get(name)) {
                    (0, Some(supply)) => supply.on(id).1,
                    (amount, _) => amount,
                },
            },
        };
        let amounts = |name: &ResourceName| {
            let is_full_otherwise = [ResourceName::Cpu, ResourceName::Memory, ResourceName::Pods]
                .iter()
                .any(|other| other != name && share(after, other).fraction() >= Some(FULL));
            let (before, after) = (share(before, name), share(after, name));
            let free = after.allocatable.saturating_sub(after.requested).max(0);
            let stranded = if is_full_otherwise && *name != ResourceName::Pods {
                free
            } else {
                0
            };
            (
                name.as_str().to_owned(),
                Amounts {
                    before,
                    after,
                    stranded,
                },
            )
        };

        Self {
            name: nodes.name(id).clone(),
            zone: nodes
                .get(id)
                .and_then(|node| node.zone())
                .cloned()
                .unwrap_or_default(),
            state: match (before, is_drained) {
                (None, _) => NodeState::Added,
                (_, true) => NodeState::Drained,
                _ => NodeState::Kept,
            },
            is_in_use: !is_drained && nodes.is_in_use(id),
            resources: names.iter().map(amounts).collect(),
        }
    }
}

pub fn totals(nodes: &[NodeUse], names: &[ResourceName]) -> Vec<Total> {
    let mut sums = BTreeMap::<_, Amounts>::new();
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
    let total = |((zone, name), amounts): ((Option<&Sym>, &ResourceName), Amounts)| Total {
        zone: zone.cloned(),
        resource: name.as_str().to_owned(),
        amounts,
    };
    sums.into_iter().map(total).collect()
}
