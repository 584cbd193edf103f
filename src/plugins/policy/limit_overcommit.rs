//! LimitOvercommit: caps the sum of a node's limits against what it has.

use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::sync::Arc;

use serde_json::Value;

use super::common::{Policy, arguments};
use super::gauge::{self, Gauge, Term, percent_of};
use crate::cluster::{Column, Memo, NodeId, Nodes};
use crate::framework::change::{Bound, Change};
use crate::framework::{Cycle, Filter, NodeView, Rejection, Scored, sift};
use crate::framework::{Plugin, PreFilter};
use crate::model::LoadSource;
use crate::model::{FieldError, Pod, ResourceName, Resources};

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
            reason: format!(
                "node(s) would exceed the cap on {} limits",
                resource.as_str()
            ),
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
            Gauge::new(
                nodes.limits(id).get(&self.resource),
                self.of_node(nodes, id),
            )
        })
    }
}

impl Policy for LimitOvercommit {
    const NAME: &'static str = "LimitOvercommit";
    type Arguments = Arguments;

    fn new(arguments: Arguments, _: &LoadSource) -> Result<Self, FieldError> {
        let with_caps = |caps| Self {
            caps,
            scores: Memo::default(),
        };
        let Some(given) = arguments.max_percent else {
            return Ok(with_caps(vec![
                Cap::new(ResourceName::Cpu, 200),
                Cap::new(ResourceName::Memory, 125),
            ]));
        };
        if given.is_empty() {
            return Err(FieldError::new("maxPercent", "names no resource"));
        }
        for resource in given.keys() {
            gauge::check_resource(resource).map_err(|error| error.under("maxPercent"))?;
        }
        let cap = |(resource, percent): (_, NonZeroU32)| Cap::new(resource, percent.get());
        Ok(with_caps(given.into_iter().map(cap).collect()))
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
            gauges: cap.gauges(cycle.cluster.nodes()),
        };
        PreFilter::filter(Needs(wanted.map(need).collect()))
    }

    fn score(&self, cycle: Cycle, nodes: &[NodeId], scores: &mut [i64]) -> Scored {
        // A node's spare GPUs are no headroom for a pod that uses none.
        let counts = |cap: &&Cap| {
            cap.of_pod(cycle.pod) > 0 || !matches!(cap.resource, ResourceName::Scalar(_))
        };
        let term = |cap: &Cap| Term {
            gauges: cap.gauges(cycle.cluster.nodes()),
            amount: cap.of_pod(cycle.pod),
            weight: 1.0,
        };
        let terms: Vec<_> = self.caps.iter().filter(counts).map(term).collect();
        if terms.is_empty() {
            return Scored::Skip;
        }
        let limits = &cycle.pod.spec.demand.limits;
        self.scores.answer(
            cycle.cluster.nodes(),
            limits,
            nodes,
            scores,
            |ids, scores| {
                gauge::score(&terms, ids, scores);
            },
        );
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
        Rejection {
            resolvable: (unmet.clone())
                .all(|need| need.amount <= need.cap.of_node(node.nodes(), node.id)),
            reasons: unmet.map(|need| need.cap.reason.clone().into()).collect(),
        }
    }

    fn detail(&self, node: &NodeView, reason: &str) -> String {
        let need = self.0.iter().find(|need| need.cap.reason == reason);
        need.map_or_else(String::new, |need| {
            let Cap {
                resource, percent, ..
            } = need.cap;
            format!(
                "the pod's limit is {} {}, but only {} is left before the node's limits reach {percent}% of allocatable",
                resource.show(need.amount),
                resource.as_str(),
                resource.show(need.room(node).max(0)),
            )
        })
    }

    fn suggestions(&self, node: &NodeView, _pod: &Value) -> Vec<Change> {
        let unmet = self.0.iter().filter(|need| need.amount > need.room(node));
        let lowering = |need: &Need| {
            Change::lowering(
                Bound::Limit,
                need.cap.resource.clone(),
                need.amount,
                need.room(node),
            )
        };
        unmet.filter_map(lowering).collect()
    }
}
