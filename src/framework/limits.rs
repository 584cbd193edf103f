//! Bounds on the work that one pod may cause, since every other pod waits meanwhile.
//! docs/reference/protocol.md states them.

use super::Cycle;
use crate::cluster::PodQuery;
use crate::model::TermKind;

/// Stands where a plugin's name would.
pub const NAME: &str = "Limits";
const MAX_REQUIREMENTS: usize = 2_000;
const MAX_PODS_EXAMINED: usize = 1_500_000;
/// So few requirements stay far below the second limit in any cluster that Kubernetes supports.
const FEW_REQUIREMENTS: usize = 8;

/// The reason for refusing the pod, if it is past a limit.
pub fn exceeded(Cycle { cluster, pod, .. }: Cycle) -> Option<&'static str> {
    if pod.spec.requirement_count() > MAX_REQUIREMENTS {
        return Some("pod has more than nodesift's limit of 2000 terms and selector requirements");
    }
    if pod.spec.pod_requirement_count() <= FEW_REQUIREMENTS {
        return None;
    }
    let of_terms = (pod.spec.pod_affinity.iter())
        .filter(|term| term.kind != TermKind::Affinity)
        .map(|term| cluster.query_of(term))
        .chain(cluster.partners_of(pod));
    let of_spread = (pod.spec.spread.iter()).map(|constraint| PodQuery::of_spread(pod, constraint));
    (cluster.pods_to_examine(of_terms.chain(of_spread)) > MAX_PODS_EXAMINED)
        .then_some("pod's selectors would examine more than nodesift's limit of 1500000 pods")
}
