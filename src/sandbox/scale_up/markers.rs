//! Keeping placeholders off the nodes that exist, since an autoscaler adds no node for a pod that fits on one.

use std::sync::Arc;

use foldhash::HashSet;

use super::placeholder::{Placeholder, Sender};
use super::search::ScaleUp;
use super::wanted::{Purpose, Wanted};
use crate::cluster::NodeId;
use crate::model::Pod;
use crate::model::placeholder::MARKER_LABEL;

#[derive(Default)]
pub struct Blockade {
    pub to_mark: Vec<Arc<Pod>>,
    pub to_unmark: Vec<Arc<Pod>>,
    /// A further placeholder for each node that has no pod to mark.
    pub occupiers: Vec<Placeholder>,
}

impl ScaleUp {
    /// The `refusing` nodes have come and do not help. Each is left to take up a placeholder, so that no more are bought.
    pub(super) fn block_nodes(
        &mut self,
        wanted: &[Wanted],
        markers: &[Arc<Pod>],
        sender: &Sender,
        refusing: &HashSet<NodeId>,
    ) -> Blockade {
        self.fork.cluster.withdraw_nominations();
        self.fork.settings = self.rules.stock.clone();
        let marked = HashSet::from_iter(markers.iter().filter_map(|it| self.node_of(it)));
        let (mut blockade, mut blocked, mut seen) =
            (Blockade::default(), refusing.clone(), HashSet::default());
        // An occupier may be smaller than the others, and so fit on further nodes.
        let mut all = Vec::from_iter(wanted.iter().rev().map(|it| it.placeholder.clone()));
        while let Some(placeholder) = all.pop() {
            let Some(pod) = placeholder
                .as_pod(sender)
                .filter(|it| seen.insert(it.spec.clone()))
            else {
                continue;
            };
            let nodes = self
                .existing
                .iter()
                .copied()
                .filter(|it| !blocked.contains(it));
            let open = self
                .fork
                .attempt(&pod, self.now, |it| it.feasible(nodes.collect()));
            for id in open
                .unwrap_or_default()
                .into_iter()
                .filter(|it| blocked.insert(*it) && !marked.contains(it))
            {
                let is_kept = || wanted.iter().any(|it| it.purpose == Purpose::Keep(id));
                if let Some(pod) = self.pod_to_mark(id) {
                    blockade.to_mark.push(pod);
                } else if !self.is_about_to_fill(id)
                    && !is_kept()
                    && let Some(occupier) = self.occupier(&placeholder, id)
                {
                    all.insert(0, occupier.clone());
                    blockade.occupiers.push(occupier);
                }
            }
        }
        let is_needed = |node| blocked.contains(&node) && !refusing.contains(&node);
        let is_needless = |pod: &&Arc<Pod>| !self.node_of(pod).is_some_and(is_needed);
        blockade.to_unmark = markers.iter().filter(is_needless).cloned().collect();
        blockade
    }

    fn node_of(&self, pod: &Pod) -> Option<NodeId> {
        self.fork.cluster.placed(&pod.uid).map(|(_, node)| node)
    }

    /// As the API server has them, so one that is only reserved there has no node.
    fn pods_on(&self, id: NodeId) -> impl Iterator<Item = &Arc<Pod>> {
        let cluster = &self.fork.cluster;
        (cluster.nodes().pods(id).iter()).filter_map(|it| cluster.pod(&it.uid))
    }

    /// No daemon, since cluster-autoscaler copies those to the nodes that it imagines.
    fn pod_to_mark(&self, id: NodeId) -> Option<Arc<Pod>> {
        let pods = self.pods_on(id).filter(|it| {
            it.node_name.is_some()
                && !it.belongs_to_node()
                && !it.status.terminating
                && it.labels.text(MARKER_LABEL).is_none()
        });
        pods.min_by_key(|it| (it.created, &it.uid)).cloned()
    }

    fn is_about_to_fill(&self, id: NodeId) -> bool {
        self.filling.contains(&id) || self.pods_on(id).any(|it| it.node_name.is_none())
    }
}
