//! NodeResourcesFit: a pod needs room, and nodes are scored by how full they would be.

use std::borrow::Cow;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::strategy::Strategy;
use super::{depend_on_nodes_alone, wanted};
use crate::cluster::{Memo, NodeId, Nodes, Usage};
use crate::framework::change::{Bound, Change};
use crate::framework::{
    Args, Cycle, Facts, Filter, NodeView, Plugin, PreFilter, Rejection, RuleKind, Scored, sift,
};
use crate::model::{
    Allocatable, Feature, FieldError, ResourceName, Resources, Sym, is_extended_resource,
};
use crate::plugins::{Built, DeviceSelectors};

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct NodeResourcesFit {
    ignored_resources: Vec<String>,
    ignored_resource_groups: Vec<String>,
    scoring_strategy: Strategy,
    #[serde(skip)]
    verdicts: Memo<Needs>,
    #[serde(skip)]
    scores: Memo<Resources>,
    #[serde(skip)]
    selectors: DeviceSelectors,
}

pub fn build(args: &Args) -> Built {
    let mut plugin: NodeResourcesFit = args.parse()?;
    for (index, group) in plugin.ignored_resource_groups.iter().enumerate() {
        let path = format!("ignoredResourceGroups[{index}]");
        let problem = "a group has no /: for example.com/gpu, write example.com";
        FieldError::ensure(!group.contains('/'), path, problem)?;
    }
    let strategy = plugin.scoring_strategy.checked();
    plugin.scoring_strategy = strategy.map_err(|error| error.under("scoringStrategy"))?;
    Ok(Arc::new(plugin))
}

impl NodeResourcesFit {
    fn ignores(&self, name: &str) -> bool {
        let group = name.split('/').next();
        is_extended_resource(name)
            && (self.ignored_resources.iter().any(|ignored| ignored == name)
                || (self.ignored_resource_groups.iter()).any(|it| Some(it.as_str()) == group))
    }
}

impl Plugin for NodeResourcesFit {
    fn facts(&self) -> Facts {
        Facts::checked_by_kubelet()
    }

    fn pre_filter<'a>(&'a self, cycle: Cycle<'a>) -> PreFilter<'a> {
        let mut requests = cycle.pod.spec.demand.to_fit.clone();
        let devices = cycle.cluster.devices();
        let is_supplied = |name: &Sym| devices.class_supplying(name).is_some();
        // Without the feature here, kube-scheduler alone knows what a DeviceClass supplies.
        let is_judged = |name: &Sym| cycle.has(Feature::DRAExtendedResource) || !is_supplied(name);
        (requests.scalars).retain(|(name, _)| !self.ignores(name) && is_judged(name));
        let names = requests.scalars.iter().map(|(name, _)| name);
        let supplied = names.filter(|name| is_supplied(name)).cloned().collect();
        PreFilter::filter(Room {
            needs: Needs { requests, supplied },
            verdicts: &self.verdicts,
        })
    }

    fn score(&self, cycle: Cycle, ids: &[NodeId], scores: &mut [i64]) -> Scored {
        let (nodes, requests) = (cycle.nodes(), &cycle.pod.spec.demand.to_score);
        let strategy = &self.scoring_strategy;
        let wanted = wanted(cycle, strategy.resources(), requests, &self.selectors);
        let work_out =
            |ids: &[NodeId], scores: &mut [i64]| strategy.score(nodes, &wanted, ids, scores);
        if depend_on_nodes_alone(&wanted) {
            self.scores.answer(nodes, requests, ids, scores, work_out);
        } else {
            work_out(ids, scores);
        }
        Scored::Done
    }

    fn models(&self, cycle: Cycle) -> bool {
        let mut scalars = cycle.pod.spec.demand.to_fit.scalars.iter();
        cycle.has(Feature::DRAExtendedResource)
            || scalars.all(|(name, _)| cycle.cluster.devices().class_supplying(name).is_none())
    }

    fn rule(&self, _cycle: Cycle) -> RuleKind {
        RuleKind::Capacity
    }
}

#[derive(Clone, Default, PartialEq)]
struct Needs {
    /// Those that must fit.
    requests: Resources,
    /// Those that DynamicResources judges instead, on a node that has none of them.
    supplied: Vec<Sym>,
}

impl Needs {
    fn is_left_to_devices(&self, name: &Sym, capacity: i64) -> bool {
        capacity == 0 && self.supplied.contains(name)
    }
}

struct Room<'a> {
    needs: Needs,
    verdicts: &'a Memo<Needs>,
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
        let wanted = &self.needs.requests;
        let (used, capacity) = (&usage.requested, &allocatable.resources);
        usage.pods < allocatable.pods
            && fits(wanted.cpu, used.cpu, capacity.cpu)
            && fits(wanted.memory, used.memory, capacity.memory)
            && fits(wanted.storage, used.storage, capacity.storage)
            && wanted.scalars.iter().all(|(name, request)| {
                let capacity = capacity.scalar(name);
                fits(*request, used.scalar(name), capacity)
                    || self.needs.is_left_to_devices(name, capacity)
            })
    }

    fn shortages(&self, node: &NodeView) -> impl Iterator<Item = Shortage> {
        let (usage, allocatable) = (node.usage(), node.allocatable());
        let pods = Shortage {
            name: ResourceName::Pods,
            request: 1,
            used: usage.pods,
            capacity: allocatable.pods,
        };
        let requests = self.needs.requests.iter();
        let others = requests.map(move |(name, request)| Shortage {
            used: usage.requested.get(&name),
            capacity: allocatable.resources.get(&name),
            name,
            request,
        });
        [pods]
            .into_iter()
            .chain(others)
            .filter(|need| !fits(need.request, need.used, need.capacity))
            .filter(|need| match &need.name {
                ResourceName::Scalar(name) => !self.needs.is_left_to_devices(name, need.capacity),
                _ => true,
            })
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
                *fits = i64::from(self.fits_beside(nodes.usage(id), nodes.allocatable(id)));
            }
        };
        let mut verdicts = vec![0; candidates.len()];
        self.verdicts
            .answer(nodes, &self.needs, candidates, &mut verdicts, work_out);
        let mut verdicts = verdicts.into_iter();
        sift(candidates, rejected, |_| verdicts.next() == Some(1));
    }

    fn rejection(&self, node: &NodeView) -> Rejection {
        let shortages = self.shortages(node);
        Rejection::of_all(shortages.map(|it| (it.reason(), it.request <= it.capacity)))
    }

    fn detail(&self, node: &NodeView, reason: &str) -> String {
        let describe = |short: Shortage| match &short.name {
            ResourceName::Pods => format!("runs {} of {} pods", short.used, short.capacity),
            name => {
                let [request, free] = [short.request, short.free()].map(|it| name.show(it));
                format!("needs {request} {name}, {free} free")
            }
        };
        let found = self.shortages(node).find(|it| it.reason() == reason);
        found.map(describe).unwrap_or_default()
    }

    fn suggestions(&self, node: &NodeView, _pod: &Value) -> Vec<Change> {
        let lowering =
            |it: Shortage| Change::lowering(Bound::Request, it.name.clone(), it.request, it.free());
        self.shortages(node).filter_map(lowering).collect()
    }

    fn shortfall(&self, node: &NodeView) -> f64 {
        let amounts = (self.shortages(node)).filter(|it| it.name != ResourceName::Pods);
        let missing = amounts.map(|it| 1.0 - it.free() as f64 / it.request as f64);
        missing.sum()
    }
}
