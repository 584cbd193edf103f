//! Keeping placeholders off the nodes that exist, since an autoscaler adds no node for a pod that fits on one.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashSet;

use super::placeholder::Placeholder;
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
        refusing: &HashSet<NodeId>,
    ) -> Blockade {
        self.fork.cluster.withdraw_nominations();
        self.fork.settings = self.rules.stock.clone();
        let (mut seen, mut open) = (HashSet::default(), BTreeMap::new());
        for it in wanted.iter().filter(|it| seen.insert(&it.pod.spec)) {
            let nodes = self
                .existing
                .iter()
                .copied()
                .filter(|it| !refusing.contains(it));
            let fitting = (self.fork).attempt(&it.pod, self.now, |it| it.feasible(nodes.collect()));
            for node in fitting.unwrap_or_default() {
                open.entry(node).or_insert(&it.placeholder);
            }
        }
        let (cluster, mut blockade) = (&self.fork.cluster, Blockade::default());
        for pod in markers {
            let node = cluster.placed(&pod.uid).map(|(_, node)| node);
            if node.and_then(|it| open.remove(&it)).is_none() {
                blockade.to_unmark.push(pod.clone());
            }
        }
        for (id, placeholder) in open {
            let pods = cluster
                .nodes()
                .pods(id)
                .iter()
                .filter_map(|it| cluster.pod(&it.uid));
            // cluster-autoscaler copies a node's daemons to the nodes that it imagines.
            let pods = pods.filter(|it| !it.belongs_to_node() && !it.status.terminating);
            let (bound, reserved): (Vec<_>, Vec<_>) = pods.partition(|it| it.node_name.is_some());
            let unmarked = bound
                .into_iter()
                .filter(|it| it.labels.text(MARKER_LABEL).is_none());
            let is_taken = !reserved.is_empty()
                || self.filling.contains(&id)
                || wanted.iter().any(|it| it.purpose == Purpose::Keep(id));
            match (
                unmarked.min_by_key(|it| (it.created, &it.uid)),
                cluster.nodes().get(id),
            ) {
                (Some(oldest), _) => blockade.to_mark.push(oldest.clone()),
                (None, Some(node)) if !is_taken => {
                    blockade.occupiers.push(self.occupier(placeholder, node))
                }
                (None, _) => {}
            }
        }
        blockade
    }
}
