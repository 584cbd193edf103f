//! A pod on a node.

use std::sync::Arc;

use jiff::Timestamp;

use crate::cluster::Cluster;
use crate::model::{Object, Pod, Sym};

#[derive(Clone)]
pub struct Assignment {
    pub pod: Arc<Pod>,
    pub node: Sym,
    /// Its claims, and what they draw on, as they would be once fixed to the node.
    pub claims: Vec<Object>,
}

impl Assignment {
    pub fn on_same_nodes(one: &[Self], other: &[Self]) -> bool {
        (one.iter().map(|it| &it.node)).eq(other.iter().map(|it| &it.node))
    }

    /// Of the pod's room alone.
    pub fn new(pod: &Arc<Pod>, node: &Sym) -> Self {
        let (pod, node, claims) = (pod.clone(), node.clone(), Vec::new());
        Self { pod, node, claims }
    }

    /// Counts the pod and its claims on the node, until the cluster forgets that pod.
    pub fn assume(&self, cluster: &mut Cluster, now: Timestamp) {
        cluster.assume(Arc::new(self.pod.placed_on(self.node.clone(), now)));
        cluster.assume_claims(&self.pod.uid, &self.claims);
    }

    /// Holds the room against pods of the same or lower priority, and the claims against all.
    pub fn nominate(&self, cluster: &mut Cluster) {
        cluster.nominate(self.pod.clone(), self.node.clone());
        cluster.assume_claims(&self.pod.uid, &self.claims);
    }

    /// Gives the pod its room and its claims for good. `skips_startup` counts the pod as Ready at once.
    pub fn take(&self, cluster: &mut Cluster, skips_startup: bool, now: Timestamp) {
        self.claims.iter().for_each(|it| cluster.apply(it.clone()));
        let mut placed = self.pod.placed_on(self.node.clone(), now);
        (placed.status.ready, placed.status.has_been_ready) = (skips_startup, skips_startup);
        cluster.assume(Arc::new(placed));
    }
}
