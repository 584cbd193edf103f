//! InterPodAffinity: keeps pods near to, or away from, other pods.

mod filter;
mod score;

use std::sync::Arc;

use schemars::JsonSchema;
use serde::Deserialize;

use crate::cluster::{Cluster, NodeCounts, NodeId, Topology};
use crate::framework::{Args, Cycle, Facts, Plugin, PreFilter, Rejection, Scored};
use crate::model::{FieldError, Kind, Sym, TermKind};
use crate::plugins::Built;

const UNKNOWN_TERM: &str =
    "pod has a required pod affinity term that this nodesift does not understand";

#[derive(Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct InterPodAffinity {
    #[schemars(range(min = 0, max = 100))]
    hard_pod_affinity_weight: i64,
    ignore_preferred_terms_of_existing_pods: bool,
    #[serde(skip)]
    is_sole_judge: bool,
}

impl Default for InterPodAffinity {
    fn default() -> Self {
        Self {
            hard_pod_affinity_weight: 1,
            ignore_preferred_terms_of_existing_pods: false,
            is_sole_judge: false,
        }
    }
}

pub fn build(args: &Args) -> Built {
    let plugin = InterPodAffinity {
        is_sole_judge: args.is_sole_judge,
        ..args.parse()?
    };
    let weight = plugin.hard_pod_affinity_weight;
    FieldError::check_range("hardPodAffinityWeight", weight, 0..=100)?;
    Ok(Arc::new(plugin))
}

impl Plugin for InterPodAffinity {
    fn pre_filter<'a>(&'a self, cycle: Cycle<'a>) -> PreFilter<'a> {
        if self.is_sole_judge && cycle.pod.spec.has_unknown_affinity {
            return PreFilter::Reject(Rejection::unresolvable(UNKNOWN_TERM));
        }
        filter::Terms::new(cycle, self.is_sole_judge).map_or(PreFilter::Skip, PreFilter::filter)
    }

    fn score(&self, cycle: Cycle, nodes: &[NodeId], scores: &mut [i64]) -> Scored {
        let mut terms = cycle.pod.spec.pod_affinity.iter();
        let has_preference = terms.any(|term| matches!(term.kind, TermKind::Preference(_)));
        if self.ignore_preferred_terms_of_existing_pods && !has_preference {
            return Scored::Skip;
        }
        score::score(cycle, self.hard_pod_affinity_weight, nodes, scores)
    }

    fn facts(&self) -> Facts {
        Facts::needing(&[Kind::Namespace])
    }
}

/// A sum for each domain of one topology key.
struct DomainSums {
    key: Sym,
    topology: Arc<Topology>,
    sums: Vec<i64>,
    /// Whether any pod was on a node that has the key.
    touched: bool,
}

impl DomainSums {
    /// The entry for `key`, added if it is new.
    fn of<'a>(all: &'a mut Vec<Self>, cluster: &Cluster, key: &Sym) -> &'a mut Self {
        let known = all.iter().position(|sums| sums.key == *key);
        let index = known.unwrap_or_else(|| {
            let topology = cluster.nodes().topology(key);
            all.push(Self {
                key: key.clone(),
                sums: vec![0; topology.values().len()],
                topology,
                touched: false,
            });
            all.len() - 1
        });
        &mut all[index]
    }

    fn add(&mut self, pods: &NodeCounts, weight: i64) {
        for (node, count) in pods.iter() {
            self.add_on(node, weight * i64::from(count));
        }
    }

    #[inline]
    fn add_on(&mut self, node: NodeId, amount: i64) {
        if let Some(domain) = self.topology.domain(node) {
            self.sums[domain] += amount;
            self.touched = true;
        }
    }

    /// `None` if the node lacks the key.
    #[inline]
    fn at(&self, node: NodeId) -> Option<i64> {
        self.topology.domain(node).map(|domain| self.sums[domain])
    }
}
