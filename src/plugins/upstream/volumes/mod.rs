//! The plugins that judge a node by a pod's volumes.

pub mod binding;
pub mod limits;
mod provision;
pub mod restrictions;
pub mod zone;

use crate::framework::{Cycle, Rejection};
use crate::model::storage::VolumeClaim;
use crate::model::{Kind, Sym};

/// Whether the pod has volumes, and the cache can tell what they are.
fn is_judged(cycle: Cycle) -> bool {
    !cycle.pod.spec.volumes.is_empty() && cycle.cluster.sees(Kind::PersistentVolumeClaim)
}

pub fn claims_of(cycle: Cycle<'_>) -> impl Iterator<Item = &VolumeClaim> {
    cycle.cluster.storage().claims_of(cycle.pod)
}

fn find_claim<'a>(cycle: Cycle<'a>, name: &Sym) -> Result<&'a VolumeClaim, Rejection> {
    let found = cycle.cluster.storage().claim(&cycle.pod.namespace, name);
    found
        .ok_or_else(|| Rejection::unresolvable(format!("persistentvolumeclaim {name:?} not found")))
}

fn not_owner(cycle: Cycle, claim: &VolumeClaim) -> String {
    let (pod, name) = (cycle.pod, &claim.id.name);
    let namespace = &pod.namespace;
    format!("PVC {namespace}/{name} was not created for pod {pod} (pod is not owner)")
}
