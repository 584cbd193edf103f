//! NodeResourcesFit's three ways to score how full a node would be.

use schemars::JsonSchema;
use serde::Deserialize;

use super::{Wanted, WeightedResource, as_default, with_defaults};
use crate::cluster::{NodeId, Nodes};
use crate::model::{FieldError, ResourceName};
use crate::plugins::upstream::shape::{self, Point, percent};

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Strategy {
    #[serde(rename = "type")]
    kind: Kind,
    resources: Vec<WeightedResource>,
    requested_to_capacity_ratio: Ratio,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize, JsonSchema)]
enum Kind {
    #[default]
    LeastAllocated,
    MostAllocated,
    RequestedToCapacityRatio,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct Ratio {
    shape: Vec<Point>,
}

impl Strategy {
    pub fn checked(mut self) -> Result<Self, FieldError> {
        self.resources = with_defaults(self.resources);
        for (index, resource) in self.resources.iter().enumerate() {
            let path = format!("resources[{index}].weight");
            FieldError::check_range(&path, resource.weight, 1..=100)?;
        }
        let shape = &self.requested_to_capacity_ratio.shape;
        let checked = if shape.is_empty() && self.kind == Kind::RequestedToCapacityRatio {
            Err("needs at least one point")
        } else {
            shape::check(shape)
        };
        checked.map_err(|problem| FieldError::new("requestedToCapacityRatio.shape", problem))?;
        Ok(self)
    }

    pub(super) fn resources(&self) -> &[WeightedResource] {
        &self.resources
    }

    pub(super) fn score(
        &self,
        nodes: &Nodes,
        wanted: &[Wanted],
        ids: &[NodeId],
        scores: &mut [i64],
    ) {
        match as_default(wanted) {
            Some(default) => self.score_each(&default, nodes, ids, scores),
            None => self.score_each(wanted, nodes, ids, scores),
        }
    }

    #[inline(always)]
    fn score_each(&self, wanted: &[Wanted], nodes: &Nodes, ids: &[NodeId], scores: &mut [i64]) {
        for (&id, score) in ids.iter().zip(scores) {
            let (usage, allocatable) = (nodes.usage(id), &nodes.allocatable(id).resources);
            let (mut sum, mut weights) = (0, 0);
            for resource in wanted {
                let (used, capacity) = match resource.name {
                    ResourceName::Cpu => (usage.non_zero_cpu, allocatable.cpu),
                    ResourceName::Memory => (usage.non_zero_memory, allocatable.memory),
                    _ => resource.amounts_on(nodes, id),
                };
                let used = used.saturating_add(resource.request).min(capacity);
                if let Some(score) = self.score_resource(used, capacity) {
                    sum += score * resource.weight;
                    weights += resource.weight;
                }
            }
            *score = match (self.kind, weights) {
                (_, 0) => 0,
                (Kind::RequestedToCapacityRatio, _) => (sum as f64 / weights as f64).round() as i64,
                // The default profile's case; a shift is much cheaper than a division.
                (_, 2) => sum / 2,
                _ => sum / weights,
            };
        }
    }

    /// `None` leaves the resource out of the mean.
    #[inline(always)]
    fn score_resource(&self, used: i64, capacity: i64) -> Option<i64> {
        match self.kind {
            _ if capacity == 0 => None,
            Kind::LeastAllocated => Some(percent(capacity - used, capacity)),
            Kind::MostAllocated => Some(percent(used, capacity)),
            Kind::RequestedToCapacityRatio => {
                let shape = &self.requested_to_capacity_ratio.shape;
                Some(shape::score_at(shape, percent(used, capacity))).filter(|&score| score > 0)
            }
        }
    }
}
