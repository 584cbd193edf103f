//! Pods as their last filter call gave them. A bind request holds only a name, and the cache may lag.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use crate::model::{Pod, Uid};

const GENERATION_BYTES: usize = 16 << 20;
const BYTES_BESIDE_DOCUMENT: usize = 1024;
const GENERATION_SWEEPS: u32 = 15;

/// Two generations: when the young one is full or old, the other is dropped.
#[derive(Default)]
pub struct RecentPods {
    young: HashMap<Uid, Filtered>,
    old: HashMap<Uid, Filtered>,
    bytes: usize,
    sweeps: u32,
}

struct Filtered {
    pod: Arc<Pod>,
    was_rejected: bool,
}

impl RecentPods {
    pub fn insert(&mut self, pod: Arc<Pod>, was_rejected: bool) {
        self.bytes += pod.document.as_deref().map_or(0, str::len) + BYTES_BESIDE_DOCUMENT;
        if self.bytes > GENERATION_BYTES {
            self.age();
        }
        self.young
            .insert(pod.uid.clone(), Filtered { pod, was_rejected });
    }

    pub fn remove(&mut self, uid: &str) {
        self.young.remove(uid);
        self.old.remove(uid);
    }

    pub fn get(&self, uid: &str) -> Option<&Arc<Pod>> {
        self.find(uid).map(|one| &one.pod)
    }

    /// Whether its last call found it no node.
    pub fn was_rejected(&self, uid: &str) -> bool {
        self.find(uid).is_some_and(|one| one.was_rejected)
    }

    fn find(&self, uid: &str) -> Option<&Filtered> {
        self.young.get(uid).or_else(|| self.old.get(uid))
    }

    pub fn iter(&self) -> impl Iterator<Item = &Arc<Pod>> {
        self.young
            .values()
            .chain(self.old.values())
            .map(|one| &one.pod)
    }

    pub fn sweep(&mut self) {
        self.sweeps += 1;
        if self.sweeps >= GENERATION_SWEEPS {
            self.age();
        }
    }

    fn age(&mut self) {
        *self = Self {
            old: std::mem::take(&mut self.young),
            ..Self::default()
        };
    }
}

/// The pods whose deletion the watch has shown, each for one or two sweeps. A kube-scheduler that
/// lags still asks about them, and no later event would end what was kept for one.
#[derive(Default)]
pub struct DeletedPods([HashSet<Uid>; 2]);

impl DeletedPods {
    pub fn insert(&mut self, uid: Uid) {
        self.0[0].insert(uid);
    }

    pub fn contains(&self, uid: &str) -> bool {
        self.0.iter().any(|it| it.contains(uid))
    }

    pub fn sweep(&mut self) {
        self.0 = [HashSet::default(), std::mem::take(&mut self.0[0])];
    }
}
