//! The pods that take room, indexed by label, with running counts for selectors and terms.

use std::cell::RefCell;
use std::hash::Hash;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use slab::Slab;

use super::selector_index::SelectorIndex;
use super::{NodeCounts, NodeId, PodQuery};
use crate::model::{AffinityTerm, Labels, Pod, Sym, Uid};

pub(super) const MAX_TRACKED_QUERIES: usize = 4096;
/// How many sweeps a query that still has pods survives without being asked.
const IDLE_SWEEPS: u64 = 10;

#[derive(Clone)]
struct Tracked {
    counts: Arc<NodeCounts>,
    asked_at_sweep: u64,
}

/// Positions in `PlacedPods::pods`.
type Members = HashSet<u32>;

#[derive(Clone, Default)]
pub(super) struct PlacedPods {
    positions: HashMap<Uid, u32>,
    pods: Slab<(Arc<Pod>, NodeId)>,
    by_label: HashMap<(Sym, Sym), Members>,
    by_namespace: HashMap<Sym, Members>,
    queries: RefCell<SelectorIndex<PodQuery, Tracked>>,
    /// Each distinct affinity term, with where the pods that carry it are.
    terms: SelectorIndex<AffinityTerm, NodeCounts>,
    sweeps: u64,
}

impl PlacedPods {
    pub(super) fn insert(&mut self, pod: Arc<Pod>, node: NodeId) {
        let position = self.pods.vacant_key() as u32;
        for label in pod.labels.iter() {
            self.by_label
                .entry(label.clone())
                .or_default()
                .insert(position);
        }
        self.by_namespace
            .entry(pod.namespace.clone())
            .or_default()
            .insert(position);
        self.recount(&pod, node, 1);
        self.positions.insert(pod.uid.clone(), position);
        self.pods.insert((pod, node));
    }

    pub(super) fn remove(&mut self, uid: &str) -> Option<(Arc<Pod>, NodeId)> {
        let position = self.positions.remove(uid)?;
        let (pod, node) = self.pods.remove(position as usize);
        for label in pod.labels.iter() {
            leave(&mut self.by_label, label, position);
        }
        leave(&mut self.by_namespace, &pod.namespace, position);
        self.recount(&pod, node, -1);
        Some((pod, node))
    }

    fn recount(&mut self, pod: &Pod, node: NodeId, change: i32) {
        self.queries
            .get_mut()
            .update_candidates(&pod.labels, |query, tracked| {
                if query.matches(pod) {
                    Arc::make_mut(&mut tracked.counts).add(node, change);
                }
            });
        for term in &pod.spec.pod_affinity {
            let Some(owners) = self.terms.get_mut(term) else {
                self.terms
                    .insert(term, &term.selector, NodeCounts::from_iter([node]));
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

    pub(super) fn namespaces(&self) -> impl Iterator<Item = &Sym> {
        self.by_namespace.keys()
    }

    pub(super) fn count(&self, query: &PodQuery) -> Arc<NodeCounts> {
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
            Tracked {
                counts: counts.clone(),
                asked_at_sweep: self.sweeps,
            },
        );
        counts
    }

    /// Looks only at the pods that carry the rarest label, or are in the namespaces, that it demands.
    fn count_afresh(&self, query: &PodQuery) -> NodeCounts {
        let by_label = query.selector.anchors().map(|(key, values)| {
            values
                .iter()
                .filter_map(|value| self.by_label.get(&(key.clone(), value.clone())))
                .collect()
        });
        let by_namespace: Vec<&Members> = match &query.namespaces {
            Some(names) => names
                .iter()
                .filter_map(|name| self.by_namespace.get(name))
                .collect(),
            None => self.by_namespace.values().collect(),
        };
        let size = |groups: &Vec<&Members>| groups.iter().map(|group| group.len()).sum::<usize>();
        let narrowest = by_label
            .chain([by_namespace])
            .min_by_key(size)
            .unwrap_or_default();
        let pods = narrowest
            .into_iter()
            .flatten()
            .map(|position| &self.pods[*position as usize]);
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
            .candidates(&pod.labels)
            .filter(|(term, _)| term.matches(pod, namespace_labels))
            .collect()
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

fn leave<K: Eq + Hash>(index: &mut HashMap<K, Members>, key: &K, position: u32) {
    if let Some(members) = index.get_mut(key) {
        members.remove(&position);
        if members.is_empty() {
            index.remove(key);
        }
    }
}
