//! The plugins that compare a pod's requests with what a node has left.

pub mod balanced;
pub mod fit;
mod strategy;

use schemars::JsonSchema;
use serde::Deserialize;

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
        resources.extend(
            [ResourceName::Cpu, ResourceName::Memory]
                .map(|name| WeightedResource { name, weight: 1 }),
        );
    }
    resources
        .iter_mut()
        .filter(|resource| resource.weight == 0)
        .for_each(|resource| resource.weight = 1);
    resources
}

/// A resource that is scored for a pod.
struct Wanted<'a> {
    name: &'a ResourceName,
    weight: i64,
    request: i64,
}

/// A GPU counts only for pods that want one.
fn wanted<'a>(resources: &'a [WeightedResource], requests: &Resources) -> Vec<Wanted<'a>> {
    let all = resources.iter().map(|resource| Wanted {
        name: &resource.name,
        weight: resource.weight,
        request: requests.get(&resource.name),
    });
    all.filter(|one| one.request > 0 || !matches!(one.name, ResourceName::Scalar(_)))
        .collect()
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
        })
    };
    Some([
        as_constant(first, &ResourceName::Cpu)?,
        as_constant(second, &ResourceName::Memory)?,
    ])
}
