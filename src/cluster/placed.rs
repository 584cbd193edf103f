//! The pods that take room, indexed by label, with running counts for selectors and terms.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::collections::btree_map::{BTreeMap, Entry};
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use slab::Slab;

use super::label_index::LabelIndex;
use super::selector_index::SelectorIndex;
use super::{NodeCounts, NodeId, PodQuery, Replicas};
use crate::model::{AffinityTerm, Labels, Pod, Sym, Uid};

pub(super) const MAX_TRACKED_QUERIES: usize = 4096;
/// How many sweeps a query that still has pods survives without being asked.
const IDLE_SWEEPS: u64 = 10;

#[derive(Clone)]
struct Tracked {
    counts: Arc<NodeCounts>,
    asked_at_sweep: u64,
}

#[derive(Clone, Default)]
pub(super) struct PlacedPods {
    positions: HashMap<Uid, u32>,
    pods: Slab<(Arc<Pod>, NodeId)>,
    labels: LabelIndex,
    pub replicas: Replicas,
    pub preempted: BTreeSet<Uid>,
    /// How many pods have each priority.
    priorities: BTreeMap<i32, usize>,
    queries: RefCell<SelectorIndex<PodQuery, Tracked>>,
    /// Each distinct affinity term, with where the pods that carry it are.
    terms: SelectorIndex<AffinityTerm, NodeCounts>,
    sweeps: u64,
}

impl PlacedPods {
    pub(super) fn insert(&mut self, pod: Arc<Pod>, node: NodeId) {
        let position = self.pods.vacant_key() as u32;
        self.labels.add(&pod, position);
        *self.priorities.entry(pod.spec.priority).or_default() += 1;
        self.recount(&pod, node, 1);
        if pod.status.terminating && pod.status.preempted {
            self.preempted.insert(pod.uid.clone());
        }
        self.positions.insert(pod.uid.clone(), position);
        self.pods.insert((pod, node));
    }

    pub(super) fn remove(&mut self, uid: &str) -> Option<(Arc<Pod>, NodeId)> {
        let position = self.positions.remove(uid)?;
        let (pod, node) = self.pods.remove(position as usize);
        self.labels.remove(&pod, position);
        self.preempted.remove(uid);
        if let Entry::Occupied(mut pods) = self.priorities.entry(pod.spec.priority) {
            *pods.get_mut() -= 1;
            if *pods.get() == 0 {
                pods.remove();
            }
        }
        self.recount(&pod, node, -1);
        Some((pod, node))
    }

    fn recount(&mut self, pod: &Pod, node: NodeId, change: i32) {
        self.replicas.count(pod, node, change);
        self.queries
            .get_mut()
            .update_candidates(pod, |query, tracked| {
                if query.matches(pod) {
                    Arc::make_mut(&mut tracked.counts).add(node, change);
                }
            });
        for term in &pod.spec.pod_affinity {
            let Some(owners) = self.terms.get_mut(term) else {
                let namespaces = (term.namespace_selector.is_none()).then_some(&*term.namespaces);
                self.terms.insert(
                    term,
                    &term.selector,
                    namespaces,
                    NodeCounts::from_iter([node]),
                );
                continue;
            };
            owners.add(node, change);
            if owners.is_empty() {
                self.terms.remove(term);
            }
        }
    }

    pub(super) fn get(&self, uid: &str) -> Option<(&Arc<Pod>, NodeId)> {
        let (pod, node) = &self.pods[*self.positions.get(uid)? as usize];
        Some((pod, *node))
    }

    pub(super) fn pods(&self) -> impl Iterator<Item = &Arc<Pod>> {
        self.pods.iter().map(|(_, (pod, _))| pod)
    }

    pub(super) fn namespaces(&self) -> impl Iterator<Item = &Sym> {
        self.labels.namespaces()
    }

    pub(super) fn lowest_priority(&self) -> Option<i32> {
        self.priorities.keys().next().copied()
    }

    /// A selector that excludes labels matches most pods, so keeping its own count current would
    /// make every pod event update thousands of counts.
    pub(super) fn count(&self, query: &PodQuery) -> Arc<NodeCounts> {
        let Some((whole, parts)) = query.as_difference() else {
            return self.tracked_count(query);
        };
        let mut counts = self.tracked_count(&whole);
        for part in parts
            .iter()
            .map(|part| self.tracked_count(part))
            .filter(|part| !part.is_empty())
        {
            Arc::make_mut(&mut counts).subtract(&part);
        }
        counts
    }

    /// What counting would cost if none of the counts were kept: the pods to look at, each once
    /// for every eight requirements.
    pub(super) fn pods_to_examine(&self, queries: impl Iterator<Item = PodQuery>) -> usize {
        let tracked = queries.flat_map(|query| match query.as_difference() {
            Some((whole, parts)) => [vec![whole], parts].concat(),
            None => vec![query],
        });
        let cost = |query: &PodQuery| {
            self.labels.candidates(query).len() * (1 + query.selector.requirement_count() / 8)
        };
        tracked.collect::<HashSet<_>>().iter().map(cost).sum()
    }

    fn tracked_count(&self, query: &PodQuery) -> Arc<NodeCounts> {
        let mut queries = self.queries.borrow_mut();
        if let Some(tracked) = queries.get_mut(query) {
            tracked.asked_at_sweep = self.sweeps;
            return tracked.counts.clone();
        }
        if queries.len() >= MAX_TRACKED_QUERIES {
            drop_stalest(&mut queries);
        }
        let counts = Arc::new(self.count_afresh(query));
        queries.insert(
            query,
            &query.selector,
            query.namespaces.as_deref(),
            Tracked {
                counts: counts.clone(),
                asked_at_sweep: self.sweeps,
            },
        );
        counts
    }

    fn count_afresh(&self, query: &PodQuery) -> NodeCounts {
        let positions = self.labels.candidates(query).positions();
        let pods = positions.map(|position| &self.pods[position as usize]);
        pods.filter(|(pod, _)| query.matches(pod))
            .map(|(_, node)| *node)
            .collect()
    }

    pub(super) fn terms_matching(
        &self,
        pod: &Pod,
        namespace_labels: &Labels,
    ) -> Vec<(&AffinityTerm, &NodeCounts)> {
        self.terms
            .candidates(pod)
            .filter(|(term, _)| term.matches(pod, namespace_labels))
            .collect()
    }

    #[cfg(test)]
    pub(super) fn counts_touched_by(&self, pod: &Pod) -> usize {
        self.queries.borrow().candidates(pod).count()
    }

    pub(super) fn tracked_selectors(&self) -> usize {
        self.queries.borrow().len() + self.terms.len()
    }

    pub(super) fn sweep(&mut self) {
        let queries = self.queries.get_mut();
        let is_idle = |tracked: &Tracked| {
            let patience = if tracked.counts.is_empty() {
                1
            } else {
                IDLE_SWEEPS
            };
            self.sweeps - tracked.asked_at_sweep >= patience
        };
        let idle = queries.iter().filter(|(_, tracked)| is_idle(tracked));
        for query in idle.map(|(query, _)| query.clone()).collect::<Vec<_>>() {
            queries.remove(&query);
        }
        self.sweeps += 1;
    }
}

/// Frees a quarter at a time, so that a stream of new selectors does not scan the rest for each.
fn drop_stalest(queries: &mut SelectorIndex<PodQuery, Tracked>) {
    let mut by_age: Vec<_> = queries.iter().collect();
    by_age.sort_by_key(|(_, tracked)| (tracked.asked_at_sweep, !tracked.counts.is_empty()));
    let stalest = by_age.iter().take(MAX_TRACKED_QUERIES / 4);
    for query in stalest
        .map(|(query, _)| (*query).clone())
        .collect::<Vec<_>>()
    {
        queries.remove(&query);
    }
}
