//! From a node's name to its id. Every request does this for each node that it offers.

use std::hash::BuildHasher;

use hashbrown::HashTable;
use smallvec::SmallVec;

use super::NodeId;

/// The table holds only ids, and the names lie side by side, so that both stay in the processor's
/// cache. In a map of strings each look-up missed it once the cluster was large.
#[derive(Clone, Default)]
pub(super) struct NameIndex {
    ids: HashTable<NodeId>,
    names: Vec<SmallVec<[u8; 56]>>,
    hasher: foldhash::fast::RandomState,
}

impl NameIndex {
    #[inline]
    pub(super) fn get(&self, name: &str) -> Option<NodeId> {
        let hash = self.hasher.hash_one(name.as_bytes());
        self.ids.find(hash, |id| self.is_named(*id, name)).copied()
    }

    /// As `get` for each name. It first takes the likely id of them all and then compares the names,
    /// so that the processor waits for many reads of memory at once.
    pub(super) fn get_all(&self, names: &[impl AsRef<str>]) -> Vec<Option<NodeId>> {
        let likely = |name: &str| {
            let hash = self.hasher.hash_one(name.as_bytes());
            self.ids.find(hash, |_| true).copied()
        };
        let mut ids: Vec<_> = names.iter().map(|name| likely(name.as_ref())).collect();
        for (id, name) in ids.iter_mut().zip(names) {
            if id.is_some_and(|id| !self.is_named(id, name.as_ref())) {
                *id = self.get(name.as_ref());
            }
        }
        ids
    }

    #[inline]
    fn is_named(&self, id: NodeId, name: &str) -> bool {
        self.names[id.index()].as_slice() == name.as_bytes()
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
