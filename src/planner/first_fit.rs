//! Finding some room for many pods quickly, to show that they have any.

use std::sync::Arc;

use foldhash::HashMap;

use super::Assignment;
use crate::cluster::{NodeId, Nodes};
use crate::framework::{Filters, Profile};
use crate::model::{Pod, TermKind};

const NODES_AT_ONCE: usize = 128;

/// Packs pods onto the emptiest nodes, in a list of its own: the cluster does not change.
pub struct FirstFit {
    order: Vec<NodeId>,
    taken: HashMap<NodeId, Vec<Arc<Pod>>>,
    /// About how many times it has held a pod against a node.
    pub work: usize,
}

impl FirstFit {
    /// The nodes in `avoid` come last.
    pub fn new(nodes: &Nodes, avoid: &[NodeId]) -> Self {
        let mut is_avoided = vec![false; nodes.id_limit()];
        avoid.iter().for_each(|id| is_avoided[id.index()] = true);
        let mut order = Vec::from_iter(nodes.ids());
        order.sort_by_cached_key(|id| (is_avoided[id.index()], nodes.pods(*id).len()));
        Self {
            order,
            taken: HashMap::default(),
            work: 0,
        }
    }

    /// For room that was found in another way.
    pub fn take(&mut self, nodes: &Nodes, room: Assignment) {
        if let Some(node) = nodes.id(&room.node) {
            self.taken.entry(node).or_default().push(room.pod);
        }
    }

    /// A node for each of the first of `pods`, which all have these filters, as far as there is
    /// room. `None` if such a pod fits nowhere even alone.
    pub fn place(&mut self, filters: &Filters, pods: &[Arc<Pod>]) -> Option<Vec<NodeId>> {
        let mut found = None;
        for nodes in self.order.chunks(NODES_AT_ONCE) {
            self.work += NODES_AT_ONCE;
            for node in filters.screen(nodes.to_vec()).ok()?.feasible {
                let found = found.get_or_insert_with(Vec::new);
                let taken = self.taken.entry(node).or_default();
                while found.len() < pods.len() && filters.fits_beside(node, taken) {
                    taken.push(pods[found.len()].clone());
                    found.push(node);
                }
                if found.len() == pods.len() {
                    return Some(std::mem::take(found));
                }
            }
        }
        found
    }
}

/// Whether placing one of these pods could keep the other off a different node, as when they share
/// a limit for each zone. It may say so of some that could not.
pub fn compete_across_nodes(profile: &Profile, one: &Pod, other: &Pod) -> bool {
    let counts = |pod: &Pod, counted: &Pod| {
        let terms = pod.spec.pod_affinity.iter();
        let repelling = terms.filter(|it| {
            matches!(
                it.kind,
                TermKind::AntiAffinity | TermKind::PossibleAntiAffinity
            )
        });
        let spread = pod.spec.spread.iter().filter(|it| it.hard);
        let mut selectors = repelling
            .map(|it| &it.selector)
            .chain(spread.map(|it| &it.selector));
        selectors.any(|it| it.matches(&counted.labels))
    };
    let mut limits = profile
        .filters
        .iter()
        .flat_map(|it| &it.facts.shared_limits);
    counts(one, other)
        || counts(other, one)
        || (one.namespace == other.namespace
            && limits.any(|it| it.matches(&one.labels) && it.matches(&other.labels)))
}
