//! PodLimit: at most so many pods of a kind in each node, zone or other domain.

use std::borrow::Cow;
use std::num::NonZeroU32;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::common::{Policy, arguments};
use crate::cluster::{Cluster, NodeId, Nodes, PodQuery, PodState, Topology};
use crate::framework::{
    Change, Cycle, Facts, Filter, NodeView, Plugin, PreFilter, Rejection, sift,
};
use crate::model::{FieldError, HOSTNAME, LoadSource, Pod, Selector, Sym, WorkloadName};

arguments! {
    rules: Vec<Limit>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct Limit {
    #[serde(default)]
    selector: Selector,
    #[serde(default = "hostname")]
    topology_key: Sym,
    max: NonZeroU32,
    /// Count the pods of each Deployment, StatefulSet or other workload by themselves.
    #[serde(default)]
    per_workload: bool,
    #[serde(skip)]
    reason: String,
}

impl Limit {
    /// Selects at least the pods that count towards it.
    fn sharers(&self) -> Selector {
        match self.per_workload {
            true => Selector::default(),
            false => self.selector.clone(),
        }
    }
}

fn hostname() -> Sym {
    Sym::new(HOSTNAME)
}

pub struct PodLimit(Vec<Limit>);

impl Policy for PodLimit {
    const NAME: &'static str = "PodLimit";
    type Arguments = Arguments;

    fn new(Arguments { mut rules, .. }: Arguments, _: &LoadSource) -> Result<Self, FieldError> {
        FieldError::ensure(!rules.is_empty(), "rules", "is empty")?;
        for (index, limit) in rules.iter_mut().enumerate() {
            let key = &limit.topology_key;
            let path = format!("rules[{index}].topologyKey");
            FieldError::ensure(!key.is_empty(), path, "is empty")?;
            limit.reason = format!("node(s) had reached the pod limit for their {key}");
        }
        Ok(Self(rules))
    }

    fn constrains(&self, pod: &Pod) -> bool {
        self.0.iter().any(|it| it.selector.matches(&pod.labels))
    }
}

impl Plugin for PodLimit {
    fn facts(&self) -> Facts {
        Facts {
            shared_limits: self.0.iter().map(Limit::sharers).collect(),
            ..Facts::default()
        }
    }

    fn pre_filter<'a>(&'a self, cycle: Cycle<'a>) -> PreFilter<'a> {
        let applying = (self.0.iter()).filter(|it| it.selector.matches(&cycle.pod.labels));
        let tallies = applying.map(|limit| Tally::new(limit, cycle));
        PreFilter::filter(Tallies(tallies.collect()))
    }
}

struct Tallies<'a>(Vec<Tally<'a>>);

/// The pods that share a limit with the pod at hand.
enum Counted {
    Matching(PodQuery),
    Replicas(WorkloadName),
}

impl Counted {
    fn includes(&self, pod: &Pod) -> bool {
        match self {
            Self::Matching(query) => query.matches(pod),
            Self::Replicas(workload) => {
                pod.namespace == workload.namespace && WorkloadName::of(pod) == *workload
            }
        }
    }

    fn totals(&self, cluster: &Cluster, topology: &Topology) -> Vec<i32> {
        match self {
            Self::Matching(query) => topology.totals(&cluster.count(query), |_| true),
            Self::Replicas(workload) => {
                let revisions = cluster.replicas().of(workload).iter();
                let counts =
                    revisions.flat_map(|it| it.running.iter().chain(it.terminating.iter()));
                let mut totals = vec![0; topology.values().len()];
                for (node, count) in counts {
                    topology.domain(node).inspect(|it| totals[*it] += count);
                }
                totals
            }
        }
    }
}

struct Tally<'a> {
    limit: &'a Limit,
    counted: Counted,
    topology: Arc<Topology>,
    /// For each domain, with the pods that are nominated to any of its nodes.
    totals: Vec<i32>,
}

impl<'a> Tally<'a> {
    fn new(limit: &'a Limit, Cycle { cluster, pod, .. }: Cycle) -> Self {
        let counted = match limit.per_workload {
            true => Counted::Replicas(WorkloadName::of(pod)),
            false => Counted::Matching(PodQuery {
                namespaces: Some(vec![pod.namespace.clone()]),
                selector: limit.selector.clone(),
                state: PodState::Any,
            }),
        };
        let topology = cluster.nodes().topology(&limit.topology_key);
        let mut totals = counted.totals(cluster, &topology);
        // Else a victim's replacement would take the place back, on another node of the domain.
        for (other, node) in cluster.nominations() {
            if other.spec.priority >= pod.spec.priority
                && other.uid != pod.uid
                && counted.includes(other)
                && let Some(domain) = cluster.nodes().id(node).and_then(|id| topology.domain(id))
            {
                totals[domain] += 1;
            }
        }
        Self {
            limit,
            counted,
            topology,
            totals,
        }
    }

    /// The node's domain and the count there, if that leaves no room.
    #[inline]
    fn full(&self, node: &NodeView) -> Option<(usize, i64)> {
        let domain = self.topology.domain(node.id)?;
        let leaving = node.removed.iter().filter(|pod| self.counted.includes(pod));
        let count = i64::from(self.totals[domain]) - leaving.count() as i64;
        (count >= self.limit.max.get().into()).then_some((domain, count))
    }
}

impl Filter for Tallies<'_> {
    #[inline]
    fn passes(&self, node: &NodeView) -> bool {
        self.0.iter().all(|tally| tally.full(node).is_none())
    }

    fn retain(&self, _nodes: &Nodes, candidates: &mut Vec<NodeId>, rejected: &mut Vec<NodeId>) {
        for tally in &self.0 {
            let (topology, totals) = (&*tally.topology, tally.totals.as_slice());
            let most = i64::from(tally.limit.max.get());
            let has_room = |domain: usize| i64::from(totals[domain]) < most;
            if !(0..totals.len()).all(has_room) {
                sift(candidates, rejected, |id| {
                    topology.domain(id).is_none_or(has_room)
                });
            }
        }
    }

    fn rejection(&self, node: &NodeView) -> Rejection {
        let first = self.0.iter().find(|tally| tally.full(node).is_some());
        Rejection::resolvable(first.map_or_else(String::new, |tally| tally.limit.reason.clone()))
    }

    fn further_reasons(&self, node: &NodeView) -> Vec<Cow<'static, str>> {
        let full = self.0.iter().filter(|tally| tally.full(node).is_some());
        full.map(|tally| tally.limit.reason.clone().into())
            .collect()
    }

    fn detail(&self, node: &NodeView, reason: &str) -> String {
        let describe = |tally: &Tally| {
            let (domain, count) = tally.full(node)?;
            let Limit { selector, max, .. } = tally.limit;
            let place = &tally.topology.values()[domain];
            let kind = match (&tally.counted, selector.to_string().as_str()) {
                (Counted::Replicas(workload), _) => format!("of {workload}"),
                (_, "") => "of the namespace".into(),
                (_, labels) => format!("with {labels}"),
            };
            let key = &tally.limit.topology_key;
            Some(format!(
                "{key}={place} already has {count} pods {kind}; the limit is {max}"
            ))
        };
        let own = self.0.iter().filter(|tally| tally.limit.reason == reason);
        Vec::from_iter(own.filter_map(describe)).join("; ")
    }

    fn suggestions(&self, _node: &NodeView, pod: &Value) -> Vec<Change> {
        Change::dropping_each_label(pod)
    }
}
