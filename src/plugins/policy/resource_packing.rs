//! ResourcePacking: packs or spreads each resource, and saves scarce ones for pods that need them.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::Deserialize;

use super::common::{self, Policy, arguments};
use super::gauge::{self, Gauge, Term, check_resource};
use crate::cluster::{Column, Memo, NodeId, Nodes};
use crate::framework::{Args, Cycle, Filter, MAX_SCORE, NodeView, Rejection, Scored, sift};
use crate::framework::{Plugin, PreFilter};
use crate::model::LoadSource;
use crate::model::{Demand, FieldError, Pod, ResourceName};
use crate::plugins::Built;

const REASON: &str = "node(s) had a scarce resource that the pod does not need";

arguments! {
    #[serde(default)]
    resources: Vec<Resource>,
    #[serde(default)]
    scarce: Vec<ResourceName>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Resource {
    name: ResourceName,
    strategy: Strategy,
    #[schemars(range(min = 1, max = 100))]
    weight: Option<u8>,
    #[serde(skip)]
    gauges: Column<Gauge>,
}

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
enum Strategy {
    MostAllocated,
    LeastAllocated,
}

struct ResourcePacking {
    resources: Vec<Resource>,
    scarce: Vec<ResourceName>,
    has_scarce: Column<bool>,
    scores: Memo<Demand>,
}

pub fn build(args: &Args) -> Built {
    common::build::<ResourcePacking>(args)
}

impl Resource {
    /// `None` if the pod asks for none. For cpu and memory it always does, by the scheduler's defaults.
    fn term(&self, Cycle { cluster, pod, .. }: Cycle) -> Option<Term> {
        let (nodes, demand) = (cluster.nodes(), &pod.spec.demand);
        let amount = match &self.name {
            ResourceName::Cpu => demand.held_non_zero.0,
            ResourceName::Memory => demand.held_non_zero.1,
            name => Some(demand.to_fit.get(name)).filter(|&amount| amount > 0)?,
        };
        let weight = f32::from(self.weight.unwrap_or(1));
        Some(Term {
            gauges: self.gauges.read(nodes, |id| self.gauge(nodes, id)),
            amount,
            weight: match self.strategy {
                Strategy::LeastAllocated => weight,
                Strategy::MostAllocated => -weight,
            },
        })
    }

    fn gauge(&self, nodes: &Nodes, id: NodeId) -> Gauge {
        let used = match &self.name {
            ResourceName::Cpu => nodes.usage(id).non_zero_cpu,
            ResourceName::Memory => nodes.usage(id).non_zero_memory,
            name => nodes.usage(id).requested.get(name),
        };
        match nodes.allocatable(id).resources.get(&self.name) {
            // A node that has none must not look full.
            0 if self.strategy == Strategy::MostAllocated => Gauge::EMPTY,
            allocatable => Gauge::new(used, allocatable),
        }
    }
}

impl ResourcePacking {
    fn scarce_on(&self, nodes: &Nodes, id: NodeId) -> impl Iterator<Item = &ResourceName> {
        let allocatable = &nodes.allocatable(id).resources;
        self.scarce.iter().filter(|name| allocatable.get(name) > 0)
    }

    fn has_scarce(&self, nodes: &Nodes) -> Arc<Vec<bool>> {
        (self.has_scarce).read(nodes, |id| self.scarce_on(nodes, id).next().is_some())
    }
}

impl Policy for ResourcePacking {
    const NAME: &'static str = "ResourcePacking";
    type Arguments = Arguments;

    fn new(
        Arguments {
            resources, scarce, ..
        }: Arguments,
        _: &LoadSource,
    ) -> Result<Self, FieldError> {
        if resources.is_empty() && scarce.is_empty() {
            return Err(FieldError::new("", "give `resources`, `scarce` or both"));
        }
        for (index, resource) in resources.iter().enumerate() {
            let place = |field| format!("resources[{index}].{field}");
            check_resource(&resource.name).map_err(|error| error.under(place("name")))?;
            if resources[..index].iter().any(|it| it.name == resource.name) {
                return Err(FieldError::new(place("name"), "is listed twice"));
            }
            if resource
                .weight
                .is_some_and(|weight| !(1..=100).contains(&weight))
            {
                return Err(FieldError::new(place("weight"), "must be from 1 to 100"));
            }
        }
        for (index, name) in scarce.iter().enumerate() {
            if !matches!(name, ResourceName::Scalar(_)) {
                let problem =
                    "must be a resource that only some nodes have, such as example.com/gpu";
                return Err(FieldError::new(format!("scarce[{index}]"), problem));
            }
        }
        Ok(Self {
            resources,
            scarce,
            has_scarce: Column::default(),
            scores: Memo::default(),
        })
    }

    fn constrains(&self, pod: &Pod) -> bool {
        // An extended resource may be written as a limit alone.
        let is_unwanted = |name| pod.spec.demand.limits.get(name) == 0;
        !self.scarce.is_empty() && self.scarce.iter().all(is_unwanted)
    }
}

impl Plugin for ResourcePacking {
    fn pre_filter<'a>(&'a self, cycle: Cycle<'a>) -> PreFilter<'a> {
        PreFilter::filter(OffScarce {
            policy: self,
            has_scarce: self.has_scarce(cycle.cluster.nodes()),
        })
    }

    fn score(&self, cycle: Cycle, nodes: &[NodeId], scores: &mut [i64]) -> Scored {
        let terms: Vec<_> = self
            .resources
            .iter()
            .filter_map(|it| it.term(cycle))
            .collect();
        let shuns_scarce = self.constrains(cycle.pod);
        if terms.is_empty() && !shuns_scarce {
            return Scored::Skip;
        }
        let work_out = |ids: &[NodeId], scores: &mut [i64]| {
            if matches!(gauge::score(&terms, ids, scores), Scored::Skip) {
                scores.fill(MAX_SCORE);
            }
            if shuns_scarce {
                let has_scarce = self.has_scarce(cycle.cluster.nodes());
                for (id, score) in ids.iter().zip(scores) {
                    *score *= i64::from(!has_scarce[id.index()]);
                }
            }
        };
        let demand = &cycle.pod.spec.demand;
        self.scores
            .answer(cycle.cluster.nodes(), demand, nodes, scores, work_out);
        Scored::Done
    }
}

struct OffScarce<'a> {
    policy: &'a ResourcePacking,
    has_scarce: Arc<Vec<bool>>,
}

impl Filter for OffScarce<'_> {
    #[inline]
    fn passes(&self, node: &NodeView) -> bool {
        !self.has_scarce[node.id.index()]
    }

    fn retain(&self, _nodes: &Nodes, candidates: &mut Vec<NodeId>, rejected: &mut Vec<NodeId>) {
        let has_scarce = self.has_scarce.as_slice();
        sift(candidates, rejected, |id| !has_scarce[id.index()]);
    }

    fn rejection(&self, _node: &NodeView) -> Rejection {
        Rejection::unresolvable(REASON)
    }

    fn detail(&self, node: &NodeView, _reason: &str) -> String {
        let scarce = self.policy.scarce_on(node.nodes(), node.id);
        let names: Vec<_> = scarce.map(ResourceName::as_str).collect();
        format!("has {}", names.join(" and "))
    }
}
