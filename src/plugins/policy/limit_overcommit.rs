//! LimitOvercommit: caps the sum of a node's limits against what it has.

use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::sync::Arc;

use serde_json::Value;

use super::common::{Policy, arguments};
use super::gauge::{self, Gauge, Term, percent_of};
use crate::cluster::{Column, Memo, NodeId, Nodes};
use crate::framework::change::{Bound, Change};
use crate::framework::{Cycle, Filter, NodeView, Plugin, PreFilter, Rejection, Scored, sift};
use crate::model::{FieldError, LoadSource, Pod, ResourceName, Resources};

arguments! {
    max_percent: Option<BTreeMap<ResourceName, NonZeroU32>>,
}

pub struct LimitOvercommit {
    caps: Vec<Cap>,
    scores: Memo<Resources>,
}

struct Cap {
    resource: ResourceName,
    percent: u32,
    reason: String,
    gauges: Column<Gauge>,
}

impl Cap {
    fn new(resource: ResourceName, percent: u32) -> Self {
        Self {
            reason: format!("node(s) would exceed the cap on {resource} limits"),
            gauges: Column::default(),
            resource,
            percent,
        }
    }

    fn of_pod(&self, pod: &Pod) -> i64 {
        pod.spec.demand.limits.get(&self.resource)
    }

    fn of_node(&self, nodes: &Nodes, id: NodeId) -> i64 {
        let allocatable = nodes.allocatable(id).resources.get(&self.resource);
        percent_of(allocatable, self.percent)
    }

    fn gauges(&self, nodes: &Nodes) -> Arc<Vec<Gauge>> {
        self.gauges.read(nodes, |id| {
            let used = nodes.limits(id).get(&self.resource);
            Gauge::new(used, self.of_node(nodes, id))
        })
    }
}

impl Policy for LimitOvercommit {
    const NAME: &'static str = "LimitOvercommit";
    type Arguments = Arguments;

    fn new(arguments: Arguments, _: &LoadSource) -> Result<Self, FieldError> {
        let defaults = [(ResourceName::Cpu, 200), (ResourceName::Memory, 125)];
        let percents = match arguments.max_percent {
            Some(given) => given
                .into_iter()
                .map(|(name, it)| (name, it.get()))
                .collect(),
            None => BTreeMap::from(defaults),
        };
        FieldError::ensure(!percents.is_empty(), "maxPercent", "names no resource")?;
        for resource in percents.keys() {
            gauge::check_resource(resource).map_err(|error| error.under("maxPercent"))?;
        }
        Ok(Self {
            caps: Vec::from_iter(percents.into_iter().map(|(name, it)| Cap::new(name, it))),
            scores: Memo::default(),
        })
    }

    fn constrains(&self, pod: &Pod) -> bool {
        self.caps.iter().any(|cap| cap.of_pod(pod) > 0)
    }
}

impl Plugin for LimitOvercommit {
    fn pre_filter<'a>(&'a self, cycle: Cycle<'a>) -> PreFilter<'a> {
        let wanted = self.caps.iter().filter(|cap| cap.of_pod(cycle.pod) > 0);
        let need = |cap: &'a Cap| Need {
            cap,
            amount: cap.of_pod(cycle.pod),
            gauges: cap.gauges(cycle.nodes()),
        };
        PreFilter::filter(Needs(wanted.map(need).collect()))
    }

    fn score(&self, cycle: Cycle, nodes: &[NodeId], scores: &mut [i64]) -> Scored {
        // A node's spare GPUs are no headroom for a pod that uses none.
        let counts = |cap: &&Cap| {
            cap.of_pod(cycle.pod) > 0 || !matches!(cap.resource, ResourceName::Scalar(_))
        };
        let term = |cap: &Cap| Term {
            gauges: cap.gauges(cycle.nodes()),
            amount: cap.of_pod(cycle.pod),
            weight: 1.0,
        };
        let terms: Vec<_> = self.caps.iter().filter(counts).map(term).collect();
        if terms.is_empty() {
            return Scored::Skip;
        }
        let limits = &cycle.pod.spec.demand.limits;
        let work_out = |ids: &[NodeId], scores: &mut [i64]| {
            gauge::score(&terms, ids, scores);
        };
        self.scores
            .answer(cycle.nodes(), limits, nodes, scores, work_out);
        Scored::Done
    }
}

struct Needs<'a>(Vec<Need<'a>>);

struct Need<'a> {
    cap: &'a Cap,
    amount: i64,
    gauges: Arc<Vec<Gauge>>,
}

impl Need<'_> {
    #[inline]
    fn room(&self, node: &NodeView) -> i64 {
        let change = node.change(|pod| self.cap.of_pod(pod));
        self.gauges[node.id.index()].room.saturating_sub(change)
    }
}

impl Filter for Needs<'_> {
    #[inline]
    fn passes(&self, node: &NodeView) -> bool {
        self.0.iter().all(|need| need.amount <= need.room(node))
    }

    fn retain(&self, _nodes: &Nodes, candidates: &mut Vec<NodeId>, rejected: &mut Vec<NodeId>) {
        for need in &self.0 {
            let (gauges, amount) = (need.gauges.as_slice(), need.amount);
            sift(candidates, rejected, |id| amount <= gauges[id.index()].room);
        }
    }

    fn rejection(&self, node: &NodeView) -> Rejection {
        let unmet = self.0.iter().filter(|need| need.amount > need.room(node));
        Rejection::of_all(unmet.map(|need| {
            let fits_alone = need.amount <= need.cap.of_node(node.nodes(), node.id);
            (need.cap.reason.clone(), fits_alone)
        }))
    }

    fn detail(&self, node: &NodeView, reason: &str) -> String {
        let need = self.0.iter().find(|need| need.cap.reason == reason);
        need.map_or_else(String::new, |need| {
            let (resource, percent) = (&need.cap.resource, need.cap.percent);
            let [limit, left] = [need.amount, need.room(node).max(0)].map(|it| resource.show(it));
            format!("the pod's limit is {limit} {resource}, but only {left} is left before the node's limits reach {percent}% of allocatable")
        })
    }

    fn suggestions(&self, node: &NodeView, _pod: &Value) -> Vec<Change> {
        let unmet = self.0.iter().filter(|need| need.amount > need.room(node));
        let lowering = |need: &Need| {
            let resource = need.cap.resource.clone();
            Change::lowering(Bound::Limit, resource, need.amount, need.room(node))
        };
        unmet.filter_map(lowering).collect()
    }
}
