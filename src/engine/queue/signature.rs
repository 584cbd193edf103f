//! Which pods kube-scheduler cannot tell apart.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use crate::model::{Pod, PodSpec, Sym};

/// All that kube-scheduler's filters read of a pod in decide mode, where spread, pod affinity and
/// scoring are nodesift's. It would offer the same nodes for any two pods with equal signatures.
#[derive(Clone)]
pub struct Signature {
    spec: Arc<PodSpec>,
    /// Set if the pod has volumes, whose claims are looked up there.
    namespace: Option<Sym>,
}

impl Signature {
    /// `None` for a pod that kube-scheduler must handle itself, or may know more of than nodesift.
    pub fn of(pod: &Pod) -> Option<Self> {
        let spec = &pod.spec;
        let is_plain = spec.group.is_none() && spec.unmodelled.is_empty() && !spec.has_own_claims();
        is_plain.then(|| Self {
            spec: spec.clone(),
            namespace: (!spec.volumes.is_empty()).then(|| pod.namespace.clone()),
        })
    }

    fn inputs(&self) -> impl Eq + Hash + '_ {
        // No `..`, so that a new field has to be put on one side or the other.
        let PodSpec {
            scheduler_name,
            priority,
            demand,
            ports,
            required_features,
            tolerations,
            node_affinity,
            volumes,
            priority_class: _,
            may_preempt: _,
            resources_by_container: _,
            images: _,
            volume_images: _,
            group: _,
            membership: _,
            pinned_by_kueue: _,
            pod_affinity: _,
            spread: _,
            device_claims: _,
            unmodelled: _,
            has_unknown_affinity: _,
            has_unknown_spread: _,
            active_deadline: _,
        } = &*self.spec;
        (
            (scheduler_name, priority),
            (&demand.to_fit, ports, volumes, &self.namespace),
            (required_features, tolerations, &node_affinity.required),
        )
    }
}

impl PartialEq for Signature {
    fn eq(&self, other: &Self) -> bool {
        self.inputs() == other.inputs()
    }
}

impl Eq for Signature {}

impl Hash for Signature {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        self.inputs().hash(hasher);
    }
}
