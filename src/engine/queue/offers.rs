//! What kube-scheduler's calls have shown of the nodes that it would give a unit.

use fixedbitset::FixedBitSet;
use foldhash::{HashMap, HashSet};

use crate::cluster::{NodeId, Nodes};
use crate::model::{Pod, Sym};

#[derive(Default)]
pub struct Offers {
    /// The nodes of the last offer or proposal.
    offered: FixedBitSet,
    /// Of the node table at that time, since an id may pass to another node.
    version: u64,
    reached_filter: bool,
    /// The nodes that kube-scheduler was pointed to, each as it was then.
    tried: HashMap<Sym, u64>,
    open_nomination: Option<Sym>,
    /// The nominations that another replaced before any attempt had followed.
    superseded: HashSet<Sym>,
    /// The node that the last call offered alone, since the pod was nominated to it.
    retried: Option<NodeId>,
    has_wasted_eviction: bool,
    /// A node of the last offer that the cache lacked.
    pub unknown_node: Option<Sym>,
}

impl Offers {
    pub fn includes(&self, nodes: &Nodes, node: NodeId) -> bool {
        self.offered.contains(node.index()) && nodes.existed_at(node, self.version)
    }

    /// Whether the last attempt got as far as the filter verb. Only then does a wake-up work.
    pub fn reached_filter(&self) -> bool {
        self.reached_filter
    }

    /// Whether kube-scheduler has been pointed to the node since it last changed.
    pub fn has_tried(&self, nodes: &Nodes, node: NodeId) -> bool {
        self.tried.get(nodes.name(node)) == Some(&nodes.last_real_change(node))
    }

    /// Whether a node that fits is worth pointing kube-scheduler to. Only it can vouch for a
    /// node when the pod asks for something that is not modelled here.
    pub fn may_suggest(&self, nodes: &Nodes, pod: &Pod, node: NodeId) -> bool {
        (pod.spec.unmodelled.is_empty() || self.includes(nodes, node))
            && !self.has_tried(nodes, node)
    }

    /// The node of a nomination that no attempt has followed yet.
    pub fn open_nomination(&self) -> Option<&Sym> {
        self.open_nomination.as_ref()
    }

    /// The nodes that the pod was nominated to, and that kube-scheduler may never have looked at.
    pub fn unanswered(&self) -> impl Iterator<Item = &Sym> {
        self.open_nomination.iter().chain(&self.superseded)
    }

    /// Whether kube-scheduler left unused a node that was cleared for the pod.
    pub fn has_wasted_eviction(&self) -> bool {
        self.has_wasted_eviction
    }

    /// `nominated` is the node in the status of the pod as the call gave it.
    pub fn note_rejection(&mut self, nodes: &Nodes, offered: &[NodeId], nominated: Option<NodeId>) {
        // A nomination is declined only if this attempt knew of it, and did not offer the node.
        for name in self.superseded.drain().chain(self.open_nomination.take()) {
            self.tried.remove(&name);
        }
        let is_retry = is_nominated_retry(offered, nominated);
        let retried = std::mem::replace(&mut self.retried, nominated.filter(|_| is_retry));
        if let Some(node) = nominated.filter(|node| !offered.contains(node) && retried != nominated)
        {
            self.note_tried(nodes, node);
        }
        if !is_retry {
            self.offered.clear();
        }
        self.add(nodes, offered);
        self.reached_filter = true;
    }

    pub fn note_proposal(&mut self, nodes: &Nodes, proposed: &[NodeId], follows_filter: bool) {
        if !follows_filter {
            self.offered.clear();
            self.reached_filter = false;
        }
        self.add(nodes, proposed);
    }

    pub fn note_nomination(&mut self, nodes: &Nodes, name: &Sym) {
        nodes
            .id(name)
            .into_iter()
            .for_each(|node| self.note_tried(nodes, node));
        self.superseded
            .extend(self.open_nomination.replace(name.clone()));
    }

    pub fn note_failed_nomination(&mut self, name: &Sym) {
        self.tried.remove(name);
        self.open_nomination.take_if(|open| open == name);
    }

    /// A node that no attempt has declined may be nominated again once it has room.
    pub fn note_withdrawal(&mut self) {
        if let Some(name) = self.open_nomination.take() {
            self.tried.remove(&name);
        }
    }

    /// Only a later offer can vouch for another eviction.
    pub fn note_wasted_eviction(&mut self) {
        self.offered.clear();
        self.has_wasted_eviction = true;
    }

    /// For a pod that has changed, or that kube-scheduler has found a node for.
    pub fn forget_refusals(&mut self) {
        self.tried.clear();
        self.open_nomination = None;
        self.superseded.clear();
        self.has_wasted_eviction = false;
    }

    fn note_tried(&mut self, nodes: &Nodes, node: NodeId) {
        self.tried.retain(|name, at| {
            nodes
                .id(name)
                .is_some_and(|id| nodes.last_real_change(id) == *at)
        });
        self.tried
            .insert(nodes.name(node).clone(), nodes.last_real_change(node));
    }

    fn add(&mut self, nodes: &Nodes, ids: &[NodeId]) {
        self.offered.extend(ids.iter().map(|id| id.index()));
        self.version = nodes.version();
    }
}

/// kube-scheduler tries a nominated node alone, and then searches as usual.
pub fn is_nominated_retry(offered: &[NodeId], nominated: Option<NodeId>) -> bool {
    matches!(offered, [only] if Some(*only) == nominated)
}
