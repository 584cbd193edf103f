//! The members of each gang.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashMap;

use super::shrink::shrink;
use crate::model::{GangId, Pod, Uid};

#[derive(Clone, Default)]
pub struct Gangs {
    /// As the source last told of them, so a reserved one is here and in `placed`.
    pub unbound: Members,
    pub placed: Members,
    pub succeeded: Members,
}

#[derive(Clone, Default)]
pub struct Members {
    by_gang: HashMap<GangId, BTreeMap<Uid, Arc<Pod>>>,
    gang_of: HashMap<Uid, GangId>,
}

impl Members {
    /// Passes over a pod that is in no gang.
    pub(super) fn insert(&mut self, pod: &Arc<Pod>) {
        if let Some(gang) = pod.gang() {
            self.gang_of.insert(pod.uid.clone(), gang.clone());
            self.by_gang
                .entry(gang.clone())
                .or_default()
                .insert(pod.uid.clone(), pod.clone());
        }
    }

    pub(super) fn remove(&mut self, uid: &str) {
        if let Some(gang) = self.gang_of.remove(uid) {
            shrink(&mut self.by_gang, &gang, |members| {
                members.remove(uid);
                members.is_empty()
            });
        }
    }

    pub fn of(&self, gang: &GangId) -> impl Iterator<Item = &Arc<Pod>> + Clone + use<'_> {
        self.by_gang
            .get(gang)
            .into_iter()
            .flat_map(BTreeMap::values)
    }

    /// One member of each gang.
    pub fn samples(&self) -> impl Iterator<Item = &Arc<Pod>> {
        self.by_gang.values().filter_map(|all| all.values().next())
    }

    pub fn gangs(&self) -> impl Iterator<Item = &GangId> {
        self.by_gang.keys()
    }
}
