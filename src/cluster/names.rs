//! From a node's name to its id. Every request does this for each node that it offers.

use std::hash::BuildHasher;

use hashbrown::HashTable;
use smallvec::SmallVec;

use super::NodeId;

/// The table holds only ids, and the names lie side by side, so that both stay in the processor's
/// cache. In a map of strings each look-up missed it once the cluster was large.
#[derive(Default)]
pub(super) struct NameIndex {
    ids: HashTable<NodeId>,
    names: Vec<SmallVec<[u8; 56]>>,
    hasher: foldhash::fast::RandomState,
}

impl NameIndex {
    #[inline]
    pub(super) fn get(&self, name: &str) -> Option<NodeId> {
        let name = name.as_bytes();
        let is_named = |id: &NodeId| self.names[id.index()].as_slice() == name;
        self.ids.find(self.hasher.hash_one(name), is_named).copied()
    }

    /// For a name and an id that are both unused.
    pub(super) fn insert(&mut self, name: &str, id: NodeId) {
        if self.names.len() <= id.index() {
            self.names.resize(id.index() + 1, SmallVec::new());
        }
        self.names[id.index()] = name.as_bytes().into();
        let hash = |id: &NodeId| self.hasher.hash_one(self.names[id.index()].as_slice());
        self.ids.insert_unique(hash(&id), id, hash);
    }

    pub(super) fn remove(&mut self, id: NodeId) {
        let name = std::mem::take(&mut self.names[id.index()]);
        let hash = self.hasher.hash_one(name.as_slice());
        if let Ok(entry) = self.ids.find_entry(hash, |other| *other == id) {
            entry.remove();
        }
    }
}
