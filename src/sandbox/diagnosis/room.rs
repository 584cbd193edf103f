//! How many of the pods that wait together would start.

use std::sync::Arc;

use jiff::Timestamp;

use crate::cluster::{Cluster, NodeId};
use crate::framework::Profile;
use crate::model::Pod;
use crate::planner::{Attempt, attempt};

/// Each failure costs a look at every node.
const MAX_FAILURES: usize = 8;

/// Gives each pod the next node on which it fits, without scores. Returns those that find none.
pub fn place_in_turn(
    cluster: &mut Cluster,
    profile: &Profile,
    pods: Vec<Arc<Pod>>,
    nodes: &[NodeId],
    now: Timestamp,
) -> Vec<Arc<Pod>> {
    let (mut next, mut failures, mut left) = (0, 0, Vec::<Arc<Pod>>::new());
    for pod in pods {
        // A DaemonSet's pods each have a node of their own.
        let named = pod.spec.node_affinity.required.named_nodes();
        let is_like_last = left.last().is_some_and(|it| it.spec == pod.spec);
        let find = |attempt: Attempt| {
            let filters = attempt.filters();
            let fits = |id: &NodeId| filters.fits(*id, &[]);
            let node = match &named {
                Some(names) => names
                    .iter()
                    .filter_map(|it| attempt.nodes().id(it))
                    .find(fits)?,
                None => {
                    next = (next..nodes.len())
                        .chain(0..next)
                        .find(|it| fits(&nodes[*it]))?;
                    nodes[next]
                }
            };
            Some(attempt.assignment_with_claims(&pod, node))
        };
        let is_tried = named.is_some() || (!is_like_last && failures < MAX_FAILURES);
        match is_tried
            .then(|| attempt(cluster, profile, &pod, now, find))
            .flatten()
        {
            Some(assignment) => assignment.take(cluster, true, now),
            None => {
                failures += usize::from(is_tried);
                left.push(pod);
            }
        }
    }
    left
}
