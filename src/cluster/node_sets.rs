//! Answers that depend only on the labels and taints of nodes, kept until one of those changes.

use std::cell::{OnceCell, RefCell};
use std::hash::Hash;
use std::sync::Arc;

use fixedbitset::FixedBitSet;
use foldhash::{HashMap, HashSet};

use super::{NodeCounts, NodeId, Nodes};
use crate::model::{Effect, Node, NodeSelection, NodeTerm, Sym, Toleration, untolerated};

const MAX_SETS: usize = 4096;
const MAX_TOPOLOGIES: usize = 256;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum NodeQuery {
    Selection(NodeSelection),
    Term(NodeTerm),
    /// No taint keeps out a pod with these tolerations.
    Admitting(Vec<Toleration>),
    /// Has a `PreferNoSchedule` taint.
    Discouraging,
}

impl NodeQuery {
    fn matches(&self, node: &Node) -> bool {
        match self {
            Self::Selection(selection) => selection.matches(node),
            Self::Term(term) => term.matches(node),
            Self::Admitting(tolerations) => untolerated(&node.taints, tolerations).next().is_none(),
            Self::Discouraging => node
                .taints
                .iter()
                .any(|taint| taint.effect == Effect::PreferNoSchedule),
        }
    }
}

/// The nodes grouped by the value of one label. Each value is a domain, with a dense index.
pub struct Topology {
    domain_of: Vec<u32>,
    values: Vec<Sym>,
    sizes: Vec<usize>,
    labelled: FixedBitSet,
}

impl Topology {
    const UNLABELLED: u32 = u32::MAX;

    fn new(nodes: &Nodes, key: &Sym) -> Self {
        let mut topology = Self {
            domain_of: vec![Self::UNLABELLED; nodes.id_limit()],
            values: Vec::new(),
            sizes: Vec::new(),
            labelled: FixedBitSet::with_capacity(nodes.id_limit()),
        };
        let mut domains = HashMap::default();
        for (id, value) in nodes
            .iter()
            .filter_map(|(id, node)| Some((id, node.labels.get(key)?)))
        {
            let domain = *domains.entry(value).or_insert_with(|| {
                topology.values.push(value.clone());
                topology.sizes.push(0);
                topology.values.len() - 1
            });
            topology.domain_of[id.index()] = domain as u32;
            topology.sizes[domain] += 1;
            topology.labelled.insert(id.index());
        }
        topology
    }

    #[inline]
    pub fn domain(&self, node: NodeId) -> Option<usize> {
        self.domain_at(node.index())
    }

    /// For a member of a bitset of nodes.
    #[inline]
    pub fn domain_at(&self, index: usize) -> Option<usize> {
        self.domain_of
            .get(index)
            .filter(|&&domain| domain != Self::UNLABELLED)
            .map(|&domain| domain as usize)
    }

    /// The label value of each domain.
    pub fn values(&self) -> &[Sym] {
        &self.values
    }

    /// How many nodes each domain has.
    pub fn sizes(&self) -> &[usize] {
        &self.sizes
    }

    /// The nodes that have the label.
    pub fn labelled(&self) -> &FixedBitSet {
        &self.labelled
    }

    /// The pods in each domain, counting those on nodes that `counts_on` accepts.
    pub fn totals(&self, counts: &NodeCounts, counts_on: impl Fn(NodeId) -> bool) -> Vec<i32> {
        let mut totals = vec![0; self.values.len()];
        for (node, count) in counts.iter().filter(|(node, _)| counts_on(*node)) {
            if let Some(domain) = self.domain(node) {
                totals[domain] += count;
            }
        }
        totals
    }
}

#[derive(Clone, Default)]
pub(super) struct NodeSets {
    matching: RefCell<HashMap<NodeQuery, Arc<FixedBitSet>>>,
    topologies: RefCell<HashMap<Sym, Arc<Topology>>>,
    label_keys: OnceCell<HashSet<Sym>>,
}

impl NodeSets {
    pub(super) fn matching(&self, nodes: &Nodes, query: &NodeQuery) -> Arc<FixedBitSet> {
        cached(&self.matching, query, MAX_SETS, || {
            let mut set = FixedBitSet::with_capacity(nodes.id_limit());
            set.extend(
                nodes
                    .iter()
                    .filter(|(_, node)| query.matches(node))
                    .map(|(id, _)| id.index()),
            );
            set
        })
    }

    pub(super) fn topology(&self, nodes: &Nodes, key: &Sym) -> Arc<Topology> {
        cached(&self.topologies, key, MAX_TOPOLOGIES, || {
            Topology::new(nodes, key)
        })
    }

    pub(super) fn any_has_label(&self, nodes: &Nodes, key: &Sym) -> bool {
        let labels = nodes.iter().flat_map(|(_, node)| node.labels.iter());
        let keys = self
            .label_keys
            .get_or_init(|| labels.map(|(key, _)| key.clone()).collect());
        keys.contains(key)
    }

    pub(super) fn clear(&mut self) {
        self.label_keys.take();
        self.matching.get_mut().clear();
        self.topologies.get_mut().clear();
    }
}

/// A full cache starts over: an entry costs only one pass over the nodes.
fn cached<K: Clone + Eq + Hash, V>(
    cache: &RefCell<HashMap<K, Arc<V>>>,
    key: &K,
    limit: usize,
    build: impl FnOnce() -> V,
) -> Arc<V> {
    let mut cache = cache.borrow_mut();
    if let Some(known) = cache.get(key) {
        return known.clone();
    }
    if cache.len() >= limit {
        cache.clear();
    }
    cache
        .entry(key.clone())
        .or_insert(Arc::new(build()))
        .clone()
}

impl Nodes {
    /// `None` if no node matches, or several do.
    pub fn only_match(&self, selection: &NodeSelection) -> Option<NodeId> {
        let mut matching = self.iter().filter(|(_, node)| selection.matches(node));
        let (only, _) = matching.next()?;
        matching.next().is_none().then_some(only)
    }
}
