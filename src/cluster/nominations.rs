//! Room that is held on a node for a pod that has none yet, by its status or by nodesift itself.

use std::sync::Arc;

use super::{Cluster, NodeId};
use crate::model::{Pod, Sym};

impl Cluster {
    /// Holds room on `node` against pods of the same or lower priority.
    pub fn nominate(&mut self, pod: Arc<Pod>, node: Sym) {
        self.log_pod(&pod.uid);
        let before = self.nomination(&pod.uid);
        self.generation
            .count_if(before.is_some_and(|before| *before != node));
        self.nominated_here.insert(pod.uid.clone(), (pod, node));
    }

    /// Also ends any claims that were assumed with it.
    pub fn withdraw_nomination(&mut self, uid: &str) {
        self.log_pod(uid);
        if self.placed.get(uid).is_none() {
            self.set_claims(uid, None);
        }
        self.generation
            .count_if(self.nominated_here.remove(uid).is_some());
    }

    /// Also clears the one in the pod's status, so it belongs in a transaction.
    pub fn ignore_nomination(&mut self, uid: &str) {
        self.withdraw_nomination(uid);
        if let Some(known) = self
            .pod(uid)
            .filter(|it| it.status.nominated_node.is_some())
        {
            let mut known = Pod::clone(known);
            known.status.nominated_node = None;
            self.apply(Arc::new(known).into());
        }
    }

    /// Those that nodesift itself holds.
    pub fn withdraw_nominations(&mut self) {
        for uid in Vec::from_iter(self.nominated_here.keys().cloned()) {
            self.withdraw_nomination(&uid);
        }
    }

    /// The pods that wait for a node, with that node's name.
    pub fn nominations(&self) -> impl Iterator<Item = &(Arc<Pod>, Sym)> {
        let by_status = self.nominated_by_status.values();
        (by_status.filter(|(pod, _)| !self.nominated_here.contains_key(&pod.uid)))
            .chain(self.nominated_here.values())
            .filter(|(pod, _)| self.placed.get(&pod.uid).is_none())
    }

    /// The pods for which nodesift itself holds room against this one. kube-scheduler counts a
    /// nominated pod only on its node, so a rival could take its place in the same zone, be
    /// evicted in turn, and so on. Rules over whole domains therefore count these.
    pub fn held_against(&self, pod: &Pod) -> impl Iterator<Item = (&Pod, NodeId)> {
        let rivals = self.nominated_here.values().filter(|(other, _)| {
            other.spec.priority >= pod.spec.priority
                && other.uid != pod.uid
                && self.placed.get(&other.uid).is_none()
        });
        rivals.filter_map(|(other, node)| Some((&**other, self.nodes.id(node)?)))
    }

    pub fn nomination(&self, uid: &str) -> Option<&Sym> {
        self.nominated_here
            .get(uid)
            .or_else(|| self.nominated_by_status.get(uid))
            .map(|(_, node)| node)
    }
}
