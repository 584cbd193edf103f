//! How long each pod has been left to an autoscaler.

use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use jiff::Timestamp;

use crate::cluster::Cluster;
use crate::model::{Pod, Uid};

/// In units of `nodeTimeout`. By default that is as long as cluster-autoscaler waits for a node,
/// so that slow ones are not bought twice.
const OVERDUE_AFTER_TIMEOUTS: u32 = 3;

/// No field of a pod tells when it lost its scheduling gates, so a new process starts each wait anew.
#[derive(Clone, Default)]
pub struct Waits(HashMap<Uid, Wait>);

#[derive(Clone, Copy, PartialEq)]
enum Wait {
    Since(Timestamp),
    /// It stays so, or the first of the nodes that were asked for would end the asking.
    Overdue,
}

impl Waits {
    /// For a look at the cluster that has no earlier one to go by.
    pub fn since_creation(pods: &[Arc<Pod>]) -> Self {
        let wait = |pod: &Arc<Pod>| Some((pod.uid.clone(), Wait::Since(pod.created?)));
        Self(pods.iter().filter_map(wait).collect())
    }

    /// Starts a wait for each of `pods` that has none. A new node that a pod could use starts it again.
    pub fn overdue<'a>(
        &mut self,
        cluster: &Cluster,
        pods: &'a [Arc<Pod>],
        node_timeout: Duration,
        now: Timestamp,
    ) -> Vec<&'a Arc<Pod>> {
        (self.0).retain(|uid, _| cluster.pod(uid).is_some_and(|it| it.awaits_node()));
        let is_long_ago = |at: Timestamp| now >= at + OVERDUE_AFTER_TIMEOUTS * node_timeout;
        let nodes = cluster.nodes().iter().map(|(_, node)| node);
        let new = Vec::from_iter(nodes.filter(|it| it.created.is_some_and(|at| !is_long_ago(at))));
        let mut has_new_node = HashMap::default();
        let is_overdue = |pod: &&'a Arc<Pod>| {
            let wait = self.0.entry(pod.uid.clone()).or_insert(Wait::Since(now));
            if matches!(*wait, Wait::Since(at) if is_long_ago(at))
                && !*(has_new_node.entry(&pod.spec))
                    .or_insert_with(|| new.iter().any(|it| pod.spec.selects_and_tolerates(it)))
            {
                *wait = Wait::Overdue;
            }
            *wait == Wait::Overdue
        };
        pods.iter().filter(is_overdue).collect()
    }
}
