//! The table of nodes: one dense id each, with the figures that every request reads in columns.

use std::borrow::Cow;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use fixedbitset::FixedBitSet;

use super::cached::Caches;
use super::column::Journal;
use super::images::{ImageHolders, Images};
use super::mounts::Mounts;
use super::names::NameIndex;
use super::node_sets::NodeSets;
use super::{NodeQuery, Topology, Usage};
use crate::model::{Allocatable, HostPort, Node, Pod, Resources, Sym};

/// Valid while the node exists or a pod names it; then another node may get it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct NodeId(u32);

impl NodeId {
    #[inline]
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

#[derive(Clone, Default)]
struct Slot {
    name: Sym,
    /// Pods may arrive before their node, and outlive it.
    node: Option<Arc<Node>>,
    pods: Vec<Arc<Pod>>,
    ports: Vec<HostPort>,
    opened_at: u64,
    changed_at: u64,
    last_real_change: u64,
}

#[derive(Clone, Default)]
pub struct Nodes {
    pub(super) is_in_transaction: bool,
    ids: NameIndex,
    slots: Vec<Slot>,
    free: Vec<NodeId>,
    present: FixedBitSet,
    unschedulable: FixedBitSet,
    /// Those that are being emptied, and those that waiting gangs could use.
    spared: FixedBitSet,
    awaited: FixedBitSet,
    allocatable: Vec<Allocatable>,
    usage: Vec<Usage>,
    limits: Vec<Resources>,
    mounts: Mounts,
    images: Images,
    sets: NodeSets,
    journal: Journal,
    caches: Caches,
    version: u64,
}

/// One sequence for the whole process, so that stamps of two clusters never look alike.
pub(super) fn next_stamp() -> u64 {
    static CLOCK: AtomicU64 = AtomicU64::new(1);
    CLOCK.fetch_add(1, Ordering::Relaxed)
}

impl Nodes {
    /// Returns the node that had this name.
    pub(super) fn insert(&mut self, node: Arc<Node>) -> Option<Arc<Node>> {
        let id = self.open(&node.name);
        if self.slots[id.index()].node.as_ref() == Some(&node) {
            return Some(node);
        }
        self.replace(id, Some(node))
    }

    pub(super) fn remove(&mut self, name: &str) {
        if let Some(id) = self.id(name) {
            self.replace(id, None);
            self.spared.remove(id.index());
            self.awaited.remove(id.index());
            self.close_if_unused(id);
        }
    }

    fn replace(&mut self, id: NodeId, new: Option<Arc<Node>>) -> Option<Arc<Node>> {
        let old = std::mem::replace(&mut self.slots[id.index()].node, new.clone());
        let alike = |same: fn(&Node, &Node) -> bool| matches!((&old, &new), (Some(old), Some(new)) if same(old, new));
        if !alike(|old, new| old.labels == new.labels && old.taints == new.taints) {
            self.sets.clear();
        }
        if !alike(|old, new| old.images == new.images) {
            old.iter()
                .for_each(|node| self.images.remove(id, &node.images));
            new.iter()
                .for_each(|node| self.images.add(id, &node.images));
        }
        self.present.set(id.index(), new.is_some());
        self.unschedulable.set(
            id.index(),
            new.as_ref().is_some_and(|node| node.unschedulable),
        );
        self.allocatable[id.index()] = new.map(|node| node.allocatable.clone()).unwrap_or_default();
        self.version = next_stamp();
        self.note_change(id, self.version);
        old
    }

    pub(super) fn add_pod(&mut self, name: &Sym, pod: Arc<Pod>) -> NodeId {
        let id = self.open(name);
        self.mounts.add(id, &pod);
        self.usage[id.index()].add(&pod, 1);
        self.limits[id.index()].add(&pod.spec.demand.limits, 1);
        let slot = &mut self.slots[id.index()];
        slot.ports.extend_from_slice(&pod.spec.ports);
        slot.pods.push(pod);
        self.note_change(id, next_stamp());
        id
    }

    fn note_change(&mut self, id: NodeId, stamp: u64) {
        self.journal.note(stamp, id);
        self.slots[id.index()].changed_at = stamp;
        if !self.is_in_transaction {
            self.slots[id.index()].last_real_change = stamp;
        }
    }

    pub(super) fn remove_pod(&mut self, id: NodeId, pod: &Arc<Pod>) {
        self.mounts.remove(id, pod);
        self.note_change(id, next_stamp());
        let slot = &mut self.slots[id.index()];
        slot.pods.retain(|other| !Arc::ptr_eq(other, pod));
        // Summed afresh, since a sum that saturated cannot be undone.
        let (mut usage, mut limits) = (Usage::default(), Resources::default());
        slot.ports.clear();
        for pod in &slot.pods {
            usage.add(pod, 1);
            limits.add(&pod.spec.demand.limits, 1);
            slot.ports.extend_from_slice(&pod.spec.ports);
        }
        (self.usage[id.index()], self.limits[id.index()]) = (usage, limits);
        self.close_if_unused(id);
    }

    fn open(&mut self, name: &Sym) -> NodeId {
        if let Some(id) = self.ids.get(name) {
            return id;
        }
        let id = self.free.pop().unwrap_or_else(|| {
            let id = NodeId(self.slots.len() as u32);
            self.slots.push(Slot::default());
            self.allocatable.push(Allocatable::default());
            self.usage.push(Usage::default());
            self.limits.push(Resources::default());
            self.present.grow(self.slots.len());
            self.unschedulable.grow(self.slots.len());
            self.spared.grow(self.slots.len());
            self.awaited.grow(self.slots.len());
            self.sets.clear();
            id
        });
        self.slots[id.index()] = Slot {
            name: name.clone(),
            opened_at: next_stamp(),
            ..Slot::default()
        };
        self.ids.insert(name, id);
        id
    }

    fn close_if_unused(&mut self, id: NodeId) {
        let slot = &mut self.slots[id.index()];
        if slot.node.is_none() && slot.pods.is_empty() {
            *slot = Slot::default();
            self.ids.remove(id);
            self.free.push(id);
        }
    }

    pub(super) fn set_spared(&mut self, name: &str, is_spared: bool) {
        if let Some(id) = self.id(name) {
            self.spared.set(id.index(), is_spared);
        }
    }

    pub(super) fn spare_none(&mut self) {
        self.spared.clear();
    }

    pub(super) fn set_awaited(&mut self, names: &[Sym]) {
        let ids = Vec::from_iter(names.iter().filter_map(|it| self.id(it)));
        self.awaited.clear();
        self.awaited.extend(ids.into_iter().map(NodeId::index));
    }

    pub(super) fn sweep(&mut self) {
        self.caches.sweep();
        self.sets.clear();
    }
}

impl Nodes {
    /// The id of a node that exists.
    #[inline]
    pub fn id(&self, name: &str) -> Option<NodeId> {
        self.ids
            .get(name)
            .filter(|id| self.present.contains(id.index()))
    }

    /// As [`Nodes::id`] for each name, and faster.
    pub fn id_of_each(&self, names: &[impl AsRef<str>]) -> impl Iterator<Item = Option<NodeId>> {
        let ids = self.ids.get_all(names).into_iter();
        ids.map(|id| id.filter(|id| self.present.contains(id.index())))
    }

    /// The nodes that exist.
    pub fn ids(&self) -> impl Iterator<Item = NodeId> {
        self.present.ones().map(|index| NodeId(index as u32))
    }

    pub fn iter(&self) -> impl Iterator<Item = (NodeId, &Arc<Node>)> {
        self.ids().filter_map(|id| Some((id, self.get(id)?)))
    }

    pub fn count(&self) -> usize {
        self.present.count_ones(..)
    }

    /// Every id is below this: the length of a bitset or vector over nodes.
    pub fn id_limit(&self) -> usize {
        self.slots.len()
    }

    pub fn get(&self, id: NodeId) -> Option<&Arc<Node>> {
        self.slots[id.index()].node.as_ref()
    }

    pub fn named(&self, name: &str) -> Option<&Arc<Node>> {
        self.get(self.id(name)?)
    }

    pub fn name(&self, id: NodeId) -> &Sym {
        &self.slots[id.index()].name
    }

    /// The pods that are bound to the node or assumed to be.
    pub fn pods(&self, id: NodeId) -> &[Arc<Pod>] {
        &self.slots[id.index()].pods
    }

    /// Whether it has a pod that would have to move if the node went.
    pub fn is_in_use(&self, id: NodeId) -> bool {
        self.pods(id).iter().any(|pod| !pod.belongs_to_node())
    }

    pub fn mounts(&self) -> &Mounts {
        &self.mounts
    }

    pub fn ports(&self, id: NodeId) -> &[HostPort] {
        &self.slots[id.index()].ports
    }

    #[inline]
    pub fn allocatable(&self, id: NodeId) -> &Allocatable {
        &self.allocatable[id.index()]
    }

    #[inline]
    pub fn usage(&self, id: NodeId) -> &Usage {
        &self.usage[id.index()]
    }

    #[inline]
    pub fn limits(&self, id: NodeId) -> &Resources {
        &self.limits[id.index()]
    }

    pub fn unschedulable(&self) -> &FixedBitSet {
        &self.unschedulable
    }

    /// Leaves out the nodes that are being emptied or await a gang, unless there is no other.
    pub fn sparing<'a>(&self, ids: &'a [NodeId]) -> Cow<'a, [NodeId]> {
        let others = ids
            .iter()
            .copied()
            .filter(|id| !self.spared.contains(id.index()) && !self.awaited.contains(id.index()));
        match (self.spared.is_clear() && self.awaited.is_clear()) || others.clone().next().is_none()
        {
            true => Cow::Borrowed(ids),
            false => others.collect(),
        }
    }

    pub fn holders_of(&self, image: &Sym) -> Option<&ImageHolders> {
        self.images.holders(image)
    }

    pub fn matching(&self, query: &NodeQuery) -> Arc<FixedBitSet> {
        self.sets.matching(self, query)
    }

    pub fn any_has_label(&self, key: &Sym) -> bool {
        self.sets.any_has_label(self, key)
    }

    pub fn topology(&self, key: &Sym) -> Arc<Topology> {
        self.sets.topology(self, key)
    }

    /// Changes whenever any Node object does: a key for caching what depends on them alone.
    pub fn version(&self) -> u64 {
        self.version
    }

    /// Changes whenever this node or a pod on it does, so caches go by it.
    pub fn changed_at(&self, id: NodeId) -> u64 {
        self.slots[id.index()].changed_at
    }

    /// The same, but what is only tried in a transaction does not count.
    pub fn last_real_change(&self, id: NodeId) -> u64 {
        self.slots[id.index()].last_real_change
    }

    pub(super) fn caches(&self) -> &Caches {
        &self.caches
    }

    pub(super) fn journal(&self) -> &Journal {
        &self.journal
    }

    /// Whether this id already stood for the same node at `version`.
    pub fn existed_at(&self, id: NodeId, version: u64) -> bool {
        self.slots[id.index()].opened_at <= version
    }
}
