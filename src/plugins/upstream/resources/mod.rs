//! The plugins that compare a pod's requests with what a node has left.

pub mod balanced;
pub mod fit;
mod strategy;

use serde::Deserialize;

use crate::model::{ResourceName, Resources};

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
struct WeightedResource {
    name: ResourceName,
    #[serde(default)]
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

/// Each resource that is scored for a pod, with the pod's request. A GPU counts only for pods that want one.
fn scored<'a>(
    resources: &'a [WeightedResource],
    requests: &'a Resources,
) -> impl Iterator<Item = (&'a WeightedResource, i64)> {
    (resources
        .iter()
        .map(|resource| (resource, requests.get(&resource.name))))
    .filter(|(resource, request)| *request > 0 || !matches!(resource.name, ResourceName::Scalar(_)))
}
