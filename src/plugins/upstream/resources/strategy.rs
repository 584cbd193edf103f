//! NodeResourcesFit's three ways to score how full a node would be.

use schemars::JsonSchema;
use serde::Deserialize;

use super::{Wanted, WeightedResource, as_default, wanted, with_defaults};
use crate::cluster::{NodeId, Nodes};
use crate::framework::MAX_SCORE;
use crate::model::{FieldError, ResourceName, Resources};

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

#[derive(Clone, Copy, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct Point {
    #[schemars(range(min = 0, max = 100))]
    utilization: i64,
    #[schemars(range(min = 0, max = 10))]
    score: i64,
}

impl Strategy {
    pub fn checked(mut self) -> Result<Self, FieldError> {
        self.resources = with_defaults(self.resources);
        if let Some(index) = self
            .resources
            .iter()
            .position(|resource| !(1..=100).contains(&resource.weight))
        {
            return Err(FieldError::new(
                format!("resources[{index}].weight"),
                "must be from 1 to 100",
            ));
        }
        let shape = &self.requested_to_capacity_ratio.shape;
        let in_range = |point: &Point| {
            (0..=100).contains(&point.utilization) && (0..=10).contains(&point.score)
        };
        let problem = if shape.is_empty() && self.kind == Kind::RequestedToCapacityRatio {
            "needs at least one point"
        } else if !shape.iter().all(in_range) {
            "utilization must be from 0 to 100, and score from 0 to 10"
        } else if !shape.is_sorted_by(|a, b| a.utilization < b.utilization) {
            "utilization must rise from point to point"
        } else {
            return Ok(self);
        };
        Err(FieldError::new("requestedToCapacityRatio.shape", problem))
    }

    pub fn score(&self, nodes: &Nodes, requests: &Resources, ids: &[NodeId], scores: &mut [i64]) {
        let wanted = wanted(&self.resources, requests);
        match as_default(&wanted) {
            Some(default) => self.score_each(&default, nodes, ids, scores),
            None => self.score_each(&wanted, nodes, ids, scores),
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
                    name => (usage.requested.get(name), allocatable.get(name)),
                };
                if let Some(score) = self.score_resource(
                    used.saturating_add(resource.request).min(capacity),
                    capacity,
                ) {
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
                Some(self.shape_at(percent(used, capacity))).filter(|&score| score > 0)
            }
        }
    }

    fn shape_at(&self, utilization: i64) -> i64 {
        let shape = &self.requested_to_capacity_ratio.shape;
        let height = |point: &Point| point.score * MAX_SCORE / 10;
        match shape
            .iter()
            .position(|point| utilization <= point.utilization)
        {
            None => shape.last().map_or(0, height),
            Some(0) => height(&shape[0]),
            Some(index) => {
                let (left, right) = (&shape[index - 1], &shape[index]);
                let rise = (height(right) - height(left)) * (utilization - left.utilization);
                height(left) + rise / (right.utilization - left.utilization)
            }
        }
    }
}

#[inline]
fn percent(part: i64, whole: i64) -> i64 {
    match part.checked_mul(100) {
        Some(scaled) => scaled / whole,
        None => (i128::from(part) * 100 / i128::from(whole)) as i64,
    }
}
