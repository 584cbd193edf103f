//! Kueue decides which of its queues gives way to which. An eviction that it does not know of fails
//! the victim's pods, and frees none of their quota.

use crate::cluster::{Cluster, NodeId};
use crate::model::kueue::{CLUSTER_QUEUE, LOCAL_QUEUE, QUEUE_NAME};
use crate::model::{Pod, Sym};

pub const OTHER_QUEUES: &str = "nodesift evicts no pod of another Kueue queue, and leaves that to the ClusterQueue's preemption policy";

/// A pod's queue in Kueue, as far as is known.
struct KueueQueue<'a> {
    cluster_queue: Option<&'a Sym>,
    /// With its namespace.
    local_queue: Option<(&'a Sym, &'a Sym)>,
}

impl<'a> KueueQueue<'a> {
    /// `None` for a pod that Kueue has not admitted.
    fn of(cluster: &'a Cluster, pod: &'a Pod) -> Option<Self> {
        let label = |key| pod.labels.get_str(key);
        let admitted_by = || cluster.kueue_workload_of(pod)?.cluster_queue.as_ref();
        let cluster_queue = label(CLUSTER_QUEUE)
            .or_else(admitted_by)
            .filter(|it| !it.is_empty());
        let local_queue = label(LOCAL_QUEUE).or_else(|| label(QUEUE_NAME));
        cluster_queue.or(local_queue).map(|_| Self {
            cluster_queue,
            local_queue: local_queue.map(|name| (&pod.namespace, name)),
        })
    }

    /// Whether the pod is in a queue that is not known to be this one.
    fn is_rival_of(&self, cluster: &Cluster, pod: &Pod) -> bool {
        KueueQueue::of(cluster, pod).is_some_and(|other| {
            match self.cluster_queue.zip(other.cluster_queue) {
                Some((own, other)) => own != other,
                None => self.local_queue != other.local_queue,
            }
        })
    }
}

pub(super) fn is_of_other_queue(cluster: &Cluster, preemptor: &Pod, victim: &Pod) -> bool {
    KueueQueue::of(cluster, preemptor).is_some_and(|it| it.is_rival_of(cluster, victim))
}

/// Whether a pod on these nodes is safe from this one for its queue, although it has a lower priority.
pub fn spares_other_queue(
    cluster: &Cluster,
    pod: &Pod,
    nodes: impl Iterator<Item = NodeId>,
) -> bool {
    let queue = KueueQueue::of(cluster, pod)
        .filter(|_| pod.spec.may_preempt && cluster.has_pods_below(pod));
    queue.is_some_and(|queue| {
        let mut others = nodes.flat_map(|node| cluster.nodes().pods(node));
        others.any(|it| it.spec.priority < pod.spec.priority && queue.is_rival_of(cluster, it))
    })
}
