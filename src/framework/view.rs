//! One node as a filter sees it.

use std::borrow::Cow;
use std::sync::Arc;

use crate::cluster::{NodeId, Nodes, Usage};
use crate::model::{Allocatable, Node, Pod, Sym};

/// A node as it is, or as it would be with nominated pods added and victims removed.
#[derive(Clone, Copy)]
pub struct NodeView<'a> {
    pub id: NodeId,
    pub added: &'a [Arc<Pod>],
    pub removed: &'a [Arc<Pod>],
    nodes: &'a Nodes,
}

impl<'a> NodeView<'a> {
    #[inline]
    pub fn new(nodes: &'a Nodes, id: NodeId) -> Self {
        Self {
            id,
            added: &[],
            removed: &[],
            nodes,
        }
    }

    pub fn with(self, added: &'a [Arc<Pod>]) -> Self {
        Self { added, ..self }
    }

    pub fn without(self, removed: &'a [Arc<Pod>]) -> Self {
        Self { removed, ..self }
    }

    #[inline]
    pub fn is_altered(&self) -> bool {
        !self.added.is_empty() || !self.removed.is_empty()
    }

    /// The whole table, for its indexes.
    #[inline]
    pub fn nodes(&self) -> &'a Nodes {
        self.nodes
    }

    pub fn node(&self) -> Option<&'a Arc<Node>> {
        self.nodes.get(self.id)
    }

    pub fn name(&self) -> &'a Sym {
        self.nodes.name(self.id)
    }

    #[inline]
    pub fn allocatable(&self) -> &'a Allocatable {
        self.nodes.allocatable(self.id)
    }

    #[inline]
    pub fn usage(&self) -> Cow<'a, Usage> {
        if self.is_altered() {
            Cow::Owned(self.altered_usage())
        } else {
            Cow::Borrowed(self.nodes.usage(self.id))
        }
    }

    fn altered_usage(&self) -> Usage {
        let mut usage = self.nodes.usage(self.id).clone();
        self.removed.iter().for_each(|pod| usage.add(pod, -1));
        self.added.iter().for_each(|pod| usage.add(pod, 1));
        usage
    }

    pub fn pods(&self) -> impl Iterator<Item = &'a Arc<Pod>> + use<'a> {
        let removed = self.removed;
        let stays = move |pod: &&Arc<Pod>| !removed.iter().any(|gone| Arc::ptr_eq(gone, pod));
        let staying = self.nodes.pods(self.id).iter().filter(stays);
        staying.chain(self.added)
    }

    /// By how much the alterations move a sum over the node's pods.
    #[inline]
    pub fn change(&self, amount: impl Fn(&Pod) -> i64) -> i64 {
        let add = |sum: i64, pod: &Arc<Pod>| sum.saturating_add(amount(pod));
        let sum = |pods: &[Arc<Pod>]| pods.iter().fold(0, add);
        sum(self.added).saturating_sub(sum(self.removed))
    }
}
