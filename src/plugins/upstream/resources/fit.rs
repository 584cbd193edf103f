//! NodeResourcesFit: a pod needs room, and nodes are scored by how full they would be.

use std::borrow::Cow;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::strategy::Strategy;
use crate::cluster::{Memo, NodeId, Nodes, Usage};
use crate::framework::Facts;
use crate::framework::change::{Bound, Change};
use crate::framework::{
    Args, Cycle, Filter, NodeView, Plugin, PreFilter, Rejection, RuleKind, Scored, sift,
};
use crate::model::{Allocatable, FieldError, ResourceName, Resources, is_extended_resource};
use crate::plugins::Built;

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct NodeResourcesFit {
    ignored_resources: Vec<String>,
    ignored_resource_groups: Vec<String>,
    scoring_strategy: Strategy,
    #[serde(skip)]
    verdicts: Memo<Resources>,
    #[serde(skip)]
    scores: Memo<Resources>,
}

pub fn build(args: &Args) -> Built {
    let mut plugin: NodeResourcesFit = args.parse()?;
    if let Some(index) = plugin
        .ignored_resource_groups
        .iter()
        .position(|group| group.contains('/'))
    {
        return Err(FieldError::new(
            format!("ignoredResourceGroups[{index}]"),
            "a group is the part before the /",
        ));
    }
    plugin.scoring_strategy = plugin
        .scoring_strategy
        .checked()
        .map_err(|error| error.under("scoringStrategy"))?;
    Ok(Arc::new(plugin))
}

impl NodeResourcesFit {
    fn ignores(&self, name: &str) -> bool {
        let group = name.split('/').next();
        is_extended_resource(name)
            && (self.ignored_resources.iter().any(|ignored| ignored == name)
                || self
                    .ignored_resource_groups
                    .iter()
                    .any(|ignored| Some(ignored.as_str()) == group))
    }
}

impl Plugin for NodeResourcesFit {
    fn facts(&self) -> Facts {
        Facts::checked_by_kubelet()
    }

    fn pre_filter<'a>(&'a self, cycle: Cycle<'a>) -> PreFilter<'a> {
        let mut requests = cycle.pod.spec.demand.to_fit.clone();
        // Where a DeviceClass can supply a resource, a node need not have it among its allocatable.
        let devices = cycle.cluster.devices();
        (requests.scalars).retain(|(name, _)| !self.ignores(name) && !devices.stand_in_for(name));
        PreFilter::filter(Room {
            requests,
            verdicts: &self.verdicts,
        })
    }

    fn score(&self, cycle: Cycle, ids: &[NodeId], scores: &mut [i64]) -> Scored {
        let (nodes, requests) = (cycle.cluster.nodes(), &cycle.pod.spec.demand.to_score);
        self.scores
            .answer(nodes, requests, ids, scores, |ids, scores| {
                self.scoring_strategy.score(nodes, requests, ids, scores);
            });
        Scored::Done
    }

    fn models(&self, cycle: Cycle) -> bool {
        let mut scalars = cycle.pod.spec.demand.to_fit.scalars.iter();
        !scalars.any(|(name, _)| cycle.cluster.devices().stand_in_for(name))
    }

    fn rule(&self, _cycle: Cycle) -> RuleKind {
        RuleKind::Capacity
    }
}

struct Room<'a> {
    /// Those that must fit.
    requests: Resources,
    verdicts: &'a Memo<Resources>,
}

struct Shortage {
    name: ResourceName,
    request: i64,
    used: i64,
    capacity: i64,
}

impl Shortage {
    fn free(&self) -> i64 {
        self.capacity.saturating_sub(self.used).max(0)
    }

    fn reason(&self) -> Cow<'static, str> {
        match self.name {
            ResourceName::Pods => "Too many pods".into(),
            ResourceName::Cpu => "Insufficient cpu".into(),
            ResourceName::Memory => "Insufficient memory".into(),
            _ => format!("Insufficient {}", self.name.as_str()).into(),
        }
    }
}

#[inline]
fn fits(request: i64, used: i64, capacity: i64) -> bool {
    request == 0 || request <= capacity - used
}

impl Room<'_> {
    #[inline(always)]
    fn fits_beside(&self, usage: &Usage, allocatable: &Allocatable) -> bool {
        let (wanted, used, capacity) = (&self.requests, &usage.requested, &allocatable.resources);
        usage.pods < allocatable.pods
            && fits(wanted.cpu, used.cpu, capacity.cpu)
            && fits(wanted.memory, used.memory, capacity.memory)
            && fits(wanted.storage, used.storage, capacity.storage)
            && wanted
                .scalars
                .iter()
                .all(|(name, request)| fits(*request, used.scalar(name), capacity.scalar(name)))
    }

    fn shortages(&self, node: &NodeView) -> impl Iterator<Item = Shortage> {
        let (usage, allocatable) = (node.usage(), node.allocatable());
        let pods = Shortage {
            name: ResourceName::Pods,
            request: 1,
            used: usage.pods,
            capacity: allocatable.pods,
        };
        let others = self.requests.iter().map(move |(name, request)| Shortage {
            used: usage.requested.get(&name),
            capacity: allocatable.resources.get(&name),
            name,
            request,
        });
        [pods]
            .into_iter()
            .chain(others)
            .filter(|need| !fits(need.request, need.used, need.capacity))
    }
}

impl Filter for Room<'_> {
    #[inline]
    fn passes(&self, node: &NodeView) -> bool {
        if node.is_altered() {
            self.fits_beside(&node.usage(), node.allocatable())
        } else {
            self.fits_beside(node.nodes().usage(node.id), node.allocatable())
        }
    }

    fn retain(&self, nodes: &Nodes, candidates: &mut Vec<NodeId>, rejected: &mut Vec<NodeId>) {
        let work_out = |ids: &[NodeId], verdicts: &mut [i64]| {
            for (&id, fits) in ids.iter().zip(verdicts) {
                *fits = self
                    .fits_beside(nodes.usage(id), nodes.allocatable(id))
                    .into();
            }
        };
        let mut verdicts = vec![0; candidates.len()];
        (self.verdicts).answer(nodes, &self.requests, candidates, &mut verdicts, work_out);
        let mut verdicts = verdicts.into_iter();
        sift(candidates, rejected, |_| verdicts.next() == Some(1));
    }

    fn rejection(&self, node: &NodeView) -> Rejection {
        let mut rejection = Rejection {
            reasons: smallvec::SmallVec::new(),
            resolvable: true,
        };
        for shortage in self.shortages(node) {
            rejection.resolvable &= shortage.request <= shortage.capacity;
            rejection.reasons.push(shortage.reason());
        }
        rejection
    }

    fn detail(&self, node: &NodeView, reason: &str) -> String {
        match self
            .shortages(node)
            .find(|shortage| shortage.reason() == reason)
        {
            None => String::new(),
            Some(Shortage {
                name: ResourceName::Pods,
                used,
                capacity,
                ..
            }) => format!("runs {used} of {capacity} pods"),
            Some(Shortage {
                name,
                request,
                used,
                capacity,
            }) => {
                let free = name.show((capacity - used).max(0));
                format!(
                    "needs {} {}, {free} free",
                    name.show(request),
                    name.as_str()
                )
            }
        }
    }

    fn suggestions(&self, node: &NodeView, _pod: &Value) -> Vec<Change> {
        let lowering = |short: Shortage| {
            Change::lowering(
                Bound::Request,
                short.name.clone(),
                short.request,
                short.free(),
            )
        };
        self.shortages(node).filter_map(lowering).collect()
    }

    fn shortfall(&self, node: &NodeView) -> f64 {
        let amounts = self
            .shortages(node)
            .filter(|short| short.name != ResourceName::Pods);
        amounts
            .map(|short| 1.0 - short.free() as f64 / short.request as f64)
            .sum()
    }
}
