//! The pods that are about to leave their nodes: a node is not worth filling for their sake.

use std::time::Duration;

use foldhash::HashSet;

use crate::cluster::NodeId;
use crate::framework::Cycle;
use crate::model::{Pod, Sym};

/// A rollout that has created no pod for this long has stalled, and its old pods stay. It is a
/// Deployment's default `progressDeadlineSeconds`.
const STALLED_AFTER: Duration = Duration::from_mins(10);

#[derive(Default)]
pub struct Outgoing {
    /// The namespaces and names of the ReplicaSets that a rollout is replacing.
    controllers: HashSet<(Sym, Sym)>,
    rollout_changes: Option<u64>,
}

impl Outgoing {
    /// Catches up with the cluster's rollouts. `changed` is told of each node whose pods have
    /// become outgoing. A rollout that stalls or is undone is noticed with the next lesson.
    pub fn follow(&mut self, Cycle { cluster, now, .. }: Cycle, mut changed: impl FnMut(NodeId)) {
        let replicas = cluster.replicas();
        if self.rollout_changes == Some(replicas.rollout_changes()) {
            return;
        }
        let before = std::mem::take(&mut self.controllers);
        for (namespace, old, latest) in replicas.superseded() {
            if latest.last_created > now - STALLED_AFTER {
                let key = (namespace.clone(), old.controller.clone());
                if !before.contains(&key) {
                    old.running.iter().for_each(|(node, _)| changed(node));
                }
                self.controllers.insert(key);
            }
        }
        self.rollout_changes = Some(replicas.rollout_changes());
    }

    pub fn has(&self, pod: &Pod) -> bool {
        let is_superseded = || {
            let owner = pod.controller.as_ref();
            owner.is_some_and(|it| {
                (self.controllers).contains(&(pod.namespace.clone(), it.name.clone()))
            })
        };
        pod.status.terminating || (!self.controllers.is_empty() && is_superseded())
    }
}
