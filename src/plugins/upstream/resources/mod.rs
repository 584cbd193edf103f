//! The plugins that compare a pod's requests with what a node has left.

pub mod balanced;
pub mod fit;
mod strategy;

use schemars::JsonSchema;
use serde::Deserialize;

use super::devices::{DeviceSelectors, Supply};
use crate::cluster::{NodeId, Nodes};
use crate::framework::Cycle;
use crate::model::{ResourceName, Resources};

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct WeightedResource {
    name: ResourceName,
    #[serde(default)]
    #[schemars(range(min = 0, max = 100))]
    weight: i64,
}

/// The given list, or cpu and memory, with a weight of 0 read as 1.
fn with_defaults(mut resources: Vec<WeightedResource>) -> Vec<WeightedResource> {
    if resources.is_empty() {
        let names = [ResourceName::Cpu, ResourceName::Memory];
        resources.extend(names.map(|name| WeightedResource { name, weight: 1 }));
    }
    for resource in resources.iter_mut().filter(|it| it.weight == 0) {
        resource.weight = 1;
    }
    resources
}

/// A resource that is scored for a pod.
struct Wanted<'a> {
    name: &'a ResourceName,
    weight: i64,
    request: i64,
    /// Set if devices stand in for it on nodes that have none of it.
    supply: Option<Supply<'a>>,
}

impl Wanted<'_> {
    /// How much of it is in use on a node, and how much is there.
    #[inline(always)]
    fn amounts_on(&self, nodes: &Nodes, id: NodeId) -> (i64, i64) {
        match (nodes.allocatable(id).resources.get(self.name), &self.supply) {
            (0, Some(supply)) => supply.on(id),
            (capacity, _) => (nodes.usage(id).requested.get(self.name), capacity),
        }
    }
}

/// A GPU counts only for pods that want one.
fn wanted<'a>(
    cycle: Cycle<'a>,
    resources: &'a [WeightedResource],
    requests: &Resources,
    selectors: &DeviceSelectors,
) -> Vec<Wanted<'a>> {
    let counts = |one: &&WeightedResource| {
        requests.get(&one.name) > 0 || !matches!(one.name, ResourceName::Scalar(_))
    };
    let describe = |resource: &'a WeightedResource| Wanted {
        name: &resource.name,
        weight: resource.weight,
        request: requests.get(&resource.name),
        supply: Supply::new(cycle.cluster, &resource.name, selectors),
    };
    resources.iter().filter(counts).map(describe).collect()
}

/// Whether scores can be remembered. A memo does not see the changes of devices.
fn depend_on_nodes_alone(wanted: &[Wanted]) -> bool {
    wanted.iter().all(|one| one.supply.is_none())
}

/// The same list in constants, if it is the default one. A loop over nodes that is compiled for
/// that runs about twice as fast.
#[inline(always)]
fn as_default(wanted: &[Wanted]) -> Option<[Wanted<'static>; 2]> {
    let [first, second] = wanted else {
        return None;
    };
    let as_constant = |one: &Wanted, name: &'static ResourceName| {
        (one.name == name && one.weight == 1).then_some(Wanted {
            name,
            weight: 1,
            request: one.request,
            supply: None,
        })
    };
    Some([
        as_constant(first, &ResourceName::Cpu)?,
        as_constant(second, &ResourceName::Memory)?,
    ])
}
