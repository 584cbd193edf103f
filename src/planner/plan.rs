//! What the planner returns.

use std::sync::Arc;

use jiff::Timestamp;

use super::attempt::occupy;
use crate::cluster::Cluster;
use crate::model::{Object, Pod, Sym};

/// A pod's node.
#[derive(Clone)]
pub struct Assignment {
    pub pod: Arc<Pod>,
    pub node: Sym,
    /// Its claims, and what they draw on, as they would be once fixed to the node.
    pub claims: Vec<Object>,
}

/// Where a unit's pods go, once the victims have gone.
#[derive(Clone, Default)]
pub struct Plan {
    pub assignments: Vec<Assignment>,
    /// Empty if the pods fit now, or the victims of earlier preemptions free enough.
    pub victims: Vec<Arc<Pod>>,
    /// How many victims a PodDisruptionBudget would rather keep.
    pub budget_violations: usize,
}

impl Assignment {
    /// `skips_startup` counts the pod as Ready at once.
    pub fn take(&self, cluster: &mut Cluster, skips_startup: bool, now: Timestamp) {
        let placed = self.pod.placed_on(self.node.clone(), now);
        occupy(cluster, placed, self.claims.iter().cloned(), skips_startup);
    }
}
