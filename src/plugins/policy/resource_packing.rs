//! ResourcePacking: packs or spreads each resource, and saves scarce ones for pods that need them.

use std::collections::BTreeSet;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::common::{Policy, arguments};
use super::gauge::{self, Gauge, Term, check_resource};
use crate::cluster::{Column, Memo, NodeId, Nodes};
use crate::framework::{
    Change, Cycle, Facts, Filter, MAX_SCORE, NodeView, Plugin, PreFilter, Rejection, Scored, sift,
};
use crate::model::{Demand, FieldError, LoadSource, Pod, ResourceName};
use crate::plugins::{DeviceSelectors, Supply};
use crate::text::joined;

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

pub struct ResourcePacking {
    resources: Vec<Resource>,
    scarce: Vec<ResourceName>,
    has_scarce: Column<bool>,
    scores: Memo<Demand>,
    selectors: DeviceSelectors,
}

impl Resource {
    /// `None` if the pod asks for none. For cpu and memory it always does, by the scheduler's defaults.
    fn term(
        &self,
        Cycle { cluster, pod, .. }: Cycle,
        supply: Option<Supply>,
        ids: &[NodeId],
    ) -> Option<Term> {
        let (nodes, demand) = (cluster.nodes(), &pod.spec.demand);
        let amount = match &self.name {
            ResourceName::Cpu => demand.held_non_zero.0,
            ResourceName::Memory => demand.held_non_zero.1,
            name => Some(demand.to_fit.get(name)).filter(|&amount| amount > 0)?,
        };
        let weight = f32::from(self.weight.unwrap_or(1));
        let mut gauges = self.gauges.read(nodes, |id| self.gauge(nodes, id));
        if let Some(supply) = supply {
            let gauges = Arc::make_mut(&mut gauges);
            let has_none = |id: &&NodeId| nodes.allocatable(**id).resources.get(&self.name) == 0;
            for &id in ids.iter().filter(has_none) {
                // A reserved pod has its request counted before it has a claim.
                let requested = nodes.usage(id).requested.get(&self.name);
                let (allocated, total) = supply.on(id);
                if total > 0 {
                    gauges[id.index()] = Gauge::new(allocated.max(requested), total);
                }
            }
        }
        Some(Term {
            gauges,
            amount,
            weight: match self.strategy {
                Strategy::LeastAllocated => weight,
                Strategy::MostAllocated => -weight,
            },
        })
    }

    fn gauge(&self, nodes: &Nodes, id: NodeId) -> Gauge {
        let used = nodes.usage(id).non_zero(&self.name);
        match nodes.allocatable(id).resources.get(&self.name) {
            // A node that has none must not look full.
            0 if self.strategy == Strategy::MostAllocated => Gauge::EMPTY,
            allocatable => Gauge::new(used, allocatable),
        }
    }
}

impl ResourcePacking {
    fn supply<'a>(&self, cycle: Cycle<'a>, name: &ResourceName) -> Option<Supply<'a>> {
        Supply::new(cycle.cluster, name, &self.selectors)
    }

    /// The scarce resources that a class supplies. A pod with claims may be after just those.
    fn scarce_supplies<'a>(&'a self, cycle: Cycle<'a>) -> Vec<(&'a ResourceName, Supply<'a>)> {
        let names = (self.scarce.iter()).filter(|_| cycle.pod.spec.device_claims.is_empty());
        Vec::from_iter(names.filter_map(|name| Some((name, self.supply(cycle, name)?))))
    }

    fn scarce_on(&self, nodes: &Nodes, id: NodeId) -> impl Iterator<Item = &ResourceName> {
        let allocatable = &nodes.allocatable(id).resources;
        self.scarce.iter().filter(|name| allocatable.get(name) > 0)
    }

    fn off_scarce<'a>(&'a self, cycle: Cycle<'a>) -> OffScarce<'a> {
        let nodes = cycle.nodes();
        OffScarce {
            policy: self,
            has_scarce: (self.has_scarce)
                .read(nodes, |id| self.scarce_on(nodes, id).next().is_some()),
            supplies: self.scarce_supplies(cycle),
        }
    }
}

impl Policy for ResourcePacking {
    const NAME: &'static str = "ResourcePacking";
    type Arguments = Arguments;

    fn new(arguments: Arguments, _: &LoadSource) -> Result<Self, FieldError> {
        let (resources, scarce) = (arguments.resources, arguments.scarce);
        let has_any = !resources.is_empty() || !scarce.is_empty();
        FieldError::ensure(has_any, "", "give `resources`, `scarce` or both")?;
        for (index, resource) in resources.iter().enumerate() {
            let place = |field| format!("resources[{index}].{field}");
            check_resource(&resource.name).map_err(|error| error.under(place("name")))?;
            let is_new = resources[..index].iter().all(|it| it.name != resource.name);
            FieldError::ensure(is_new, place("name"), "is listed twice")?;
            FieldError::check_range(&place("weight"), resource.weight.unwrap_or(1), 1..=100)?;
        }
        for (index, name) in scarce.iter().enumerate() {
            let is_scalar = matches!(name, ResourceName::Scalar(_));
            let problem = "must be a resource that only some nodes have, such as example.com/gpu";
            FieldError::ensure(is_scalar, format!("scarce[{index}]"), problem)?;
        }
        Ok(Self {
            resources,
            scarce,
            has_scarce: Column::default(),
            scores: Memo::default(),
            selectors: DeviceSelectors::default(),
        })
    }

    fn constrains(&self, pod: &Pod) -> bool {
        // An extended resource may be written as a limit alone.
        let is_unwanted = |name| pod.spec.demand.limits.get(name) == 0;
        !self.scarce.is_empty() && self.scarce.iter().all(is_unwanted)
    }
}

impl Plugin for ResourcePacking {
    fn facts(&self) -> Facts {
        Facts {
            only_scores: self.scarce.is_empty(),
            ..Facts::default()
        }
    }

    fn pre_filter<'a>(&'a self, cycle: Cycle<'a>) -> PreFilter<'a> {
        PreFilter::filter(self.off_scarce(cycle))
    }

    fn score(&self, cycle: Cycle, nodes: &[NodeId], scores: &mut [i64]) -> Scored {
        let term = |it: &Resource| it.term(cycle, self.supply(cycle, &it.name), nodes);
        let terms = Vec::from_iter(self.resources.iter().filter_map(term));
        let shuns_scarce = self.constrains(cycle.pod);
        if terms.is_empty() && !shuns_scarce {
            return Scored::Skip;
        }
        let work_out = |ids: &[NodeId], scores: &mut [i64]| {
            if matches!(gauge::score(&terms, ids, scores), Scored::Skip) {
                scores.fill(MAX_SCORE);
            }
            if shuns_scarce {
                let off_scarce = self.off_scarce(cycle);
                for (id, score) in ids.iter().zip(scores) {
                    *score *= i64::from(off_scarce.allows(*id));
                }
            }
        };
        let mut names = self.resources.iter().map(|it| &it.name).chain(&self.scarce);
        // A memo does not see the changes of devices.
        if names.any(|name| self.supply(cycle, name).is_some()) {
            work_out(nodes, scores);
        } else {
            let demand = &cycle.pod.spec.demand;
            self.scores
                .answer(cycle.nodes(), demand, nodes, scores, work_out);
        }
        Scored::Done
    }
}

struct OffScarce<'a> {
    policy: &'a ResourcePacking,
    has_scarce: Arc<Vec<bool>>,
    supplies: Vec<(&'a ResourceName, Supply<'a>)>,
}

impl OffScarce<'_> {
    fn supplied_on(&self, id: NodeId) -> impl Iterator<Item = &ResourceName> {
        let present = self.supplies.iter().filter(move |(_, it)| it.on(id).1 > 0);
        present.map(|(name, _)| *name)
    }

    #[inline]
    fn allows(&self, id: NodeId) -> bool {
        !self.has_scarce[id.index()] && self.supplied_on(id).next().is_none()
    }
}

impl Filter for OffScarce<'_> {
    #[inline]
    fn passes(&self, node: &NodeView) -> bool {
        self.allows(node.id)
    }

    fn retain(&self, _nodes: &Nodes, candidates: &mut Vec<NodeId>, rejected: &mut Vec<NodeId>) {
        sift(candidates, rejected, |id| self.allows(id));
    }

    fn suggestions(&self, node: &NodeView, _pod: &Value) -> Vec<Change> {
        let (name, why) = (node.name(), self.detail(node, REASON));
        let advice = format!(
            "exempt the pod from ResourcePacking with exemptNamespaces or podSelector, since {name} {why}"
        );
        vec![Change::satisfying(ResourcePacking::NAME, advice)]
    }

    fn rejection(&self, _node: &NodeView) -> Rejection {
        Rejection::unresolvable(REASON)
    }

    fn detail(&self, node: &NodeView, _reason: &str) -> String {
        let scarce = self.policy.scarce_on(node.nodes(), node.id);
        let names = scarce.chain(self.supplied_on(node.id));
        let names = BTreeSet::from_iter(names.map(ResourceName::as_str));
        format!("has {}", joined(names, " and "))
    }
}
