//! The parts of the rules for moving a pod that need a scheduler.

use std::sync::Arc;

use super::copy::Sandbox;
use super::diagnosis::unmodelled;
use super::scheduler::{Scheduler, Unplaced};
use crate::cluster::NodeId;
use crate::model::{Pod, PodSpec, PodVolume};
use crate::planner::{Assignment, Attempt};
use crate::workload::disruption::{Flux, MoveRules, flux, sharers};

impl Sandbox<'_> {
    /// For the cluster as it is now, so before any pod is evicted.
    pub fn move_rules(&self) -> MoveRules<'_> {
        let mut rules = MoveRules::new(self.cluster(), self.inventory.replacer(), self.now);
        let profiles = self.fork.settings.profiles.iter();
        rules.schedulers = profiles.map(|it| it.scheduler_name.as_str()).collect();
        rules
    }

    /// Takes the nodes that are coming or going out of use, and returns them.
    pub fn cordon_nodes_in_flux(&mut self) -> Vec<(NodeId, Flux)> {
        let nodes = self.nodes().iter();
        let found = Vec::from_iter(nodes.filter_map(|(id, node)| Some((id, flux(node)?))));
        found.iter().for_each(|(id, _)| self.cordon(*id));
        found
    }

    /// Whether nodesift knows every rule by which kube-scheduler would judge the pod's replacement.
    pub fn judges_replacement_fully(&mut self, pod: &Pod) -> bool {
        let new = self.replacement(pod);
        let spec = &new.spec;
        let is_plain =
            spec.unmodelled.is_empty() && spec.device_claims.is_empty() && spec.volumes.is_empty();
        is_plain || self.fork.attempt(&new, self.now, unmodelled).is_empty()
    }

    /// Places the pod's replacement while the pod still runs, and only then deletes the pod.
    pub fn surge(
        &mut self,
        scheduler: &mut Scheduler,
        pod: &Pod,
    ) -> Result<Vec<Assignment>, String> {
        // The replacement takes over the pod's UID and its own claims.
        let mut spec = PodSpec::clone(&pod.spec);
        let shared = spec
            .volumes
            .iter()
            .filter(|it| !matches!(it, PodVolume::Ephemeral(_)));
        (spec.volumes, spec.device_claims) = (shared.cloned().collect(), Box::default());
        let old = Arc::new(Pod {
            uid: format!("{}/old", pod.uid).into(),
            spec: Arc::new(spec),
            reading: None,
            ..pod.clone()
        });
        let replacement = self.evict(pod);
        self.fork.cluster.assume(old.clone());
        let placed = scheduler.schedule_all(&mut self.fork, vec![replacement]);
        let placed = placed.map_err(|it: Unplaced| scheduler.why_not(&mut self.fork, &it, 0));
        self.fork.cluster.forget(&old.uid);
        placed
    }

    /// For a replacement that has been placed: why it may be parted from a pod with which it shares
    /// a disk. They stay together only if all but one of them fit on no other `open` node.
    pub fn split_disk(&mut self, pod: &Pod, open: &[NodeId]) -> Option<String> {
        let shared = Vec::from_iter(
            sharers(self.cluster(), pod).map(|(claim, users)| (claim.clone(), users)),
        );
        shared.into_iter().find_map(|(claim, users)| {
            let mut has_choice = |user: &&Arc<Pod>| {
                let unbound = Pod { node_name: None, ..Pod::clone(user) };
                let unbound = self.inventory.with_document(unbound);
                let count = |it: Attempt| it.feasible(open.to_vec()).map_or(0, |all| all.len());
                self.fork.attempt(&unbound, self.now, count) > 1
            };
            let is_together = users.iter().all(|it| it.node_name == users[0].node_name)
                && users.iter().filter(&mut has_choice).nth(1).is_none();
            let other = users.iter().find(|it| it.uid != pod.uid).filter(|_| !is_together)?;
            Some(format!(
                "shares the ReadWriteOnce claim {claim} with pod {other}, and the two could go to different nodes"
            ))
        })
    }
}
