//! Which placed pods use which volumes.

use std::sync::Arc;

use foldhash::HashMap;

use super::NodeId;
use super::shrink::shrink;
use crate::model::{Pod, Sym, Uid};

#[derive(Clone, Default)]
pub struct Mounts {
    /// By namespace and claim.
    users: HashMap<(Sym, Sym), HashMap<Uid, Arc<Pod>>>,
    counts: HashMap<NodeId, usize>,
}

impl Mounts {
    pub(super) fn add(&mut self, node: NodeId, pod: &Arc<Pod>) {
        if pod.spec.volumes.is_empty() {
            return;
        }
        *self.counts.entry(node).or_default() += pod.spec.volumes.len();
        for claim in pod.named_volume_claims() {
            let users = self.users.entry((pod.namespace.clone(), claim.clone()));
            users.or_default().insert(pod.uid.clone(), pod.clone());
        }
    }

    pub(super) fn remove(&mut self, node: NodeId, pod: &Pod) {
        if pod.spec.volumes.is_empty() {
            return;
        }
        (self.counts.entry(node)).and_modify(|count| *count -= pod.spec.volumes.len());
        for claim in pod.named_volume_claims() {
            let key = (pod.namespace.clone(), claim.clone());
            shrink(&mut self.users, &key, |users| {
                users.remove(&pod.uid);
                users.is_empty()
            });
        }
    }

    /// The pods, on any node, that name this claim.
    pub fn users(&self, namespace: &Sym, claim: &Sym) -> impl Iterator<Item = &Arc<Pod>> + use<'_> {
        let users = self.users.get(&(namespace.clone(), claim.clone()));
        users.into_iter().flat_map(HashMap::values)
    }

    /// How many volumes the node's pods list; a shared one counts for each pod.
    pub fn count(&self, node: NodeId) -> usize {
        self.counts.get(&node).copied().unwrap_or(0)
    }
}
