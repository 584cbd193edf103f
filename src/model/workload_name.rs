//! Which workload a pod belongs to.

use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::json::{items, namespace, text};
use super::{Kind, Owner, Pod, Sym};

/// The labels that tell a pod's revision: of a Deployment, of an Argo Rollout, and of a StatefulSet or DaemonSet.
pub const TEMPLATE_HASH: &str = "pod-template-hash";
pub const ROLLOUT_HASH: &str = "rollouts-pod-template-hash";
pub const REVISION_HASH: &str = "controller-revision-hash";

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Deserialize, Serialize)]
pub struct WorkloadName {
    pub kind: Sym,
    pub namespace: Sym,
    pub name: Sym,
}

impl WorkloadName {
    pub fn new(kind: &str, namespace: &str, name: &str) -> Self {
        let [kind, namespace, name] = [kind, namespace, name].map(Sym::new);
        Self {
            kind,
            namespace,
            name,
        }
    }

    /// From an object's metadata, or from a reference to the object.
    pub fn from_metadata(kind: &str, metadata: &Value) -> Self {
        Self::new(kind, namespace(metadata), text(metadata, "/name"))
    }

    pub fn controller_of(pod: &Pod) -> Option<Self> {
        Some(Self::of_owner(pod, pod.controller.as_ref()?))
    }

    /// Judging by the pod alone. A pod without a controller is its own workload.
    pub fn of(pod: &Pod) -> Self {
        let Some(owner) = &pod.controller else {
            return Self::new("Pod", &pod.namespace, &pod.name);
        };
        // A Deployment or Rollout `web` names its ReplicaSet `web-HASH`, and labels the pods with HASH.
        let above = |kind: &str, label: &str| {
            let hash = pod.labels.get_str(label)?;
            let name = owner.name.strip_suffix(hash.as_str())?.strip_suffix('-')?;
            Some(Self::new(kind, &pod.namespace, name))
        };
        let is_replica_set = Kind::ReplicaSet.api().is(&owner.api_version, &owner.kind);
        above("Rollout", ROLLOUT_HASH)
            .or_else(|| is_replica_set.then(|| above("Deployment", TEMPLATE_HASH))?)
            .unwrap_or_else(|| Self::of_owner(pod, owner))
    }

    fn of_owner(pod: &Pod, owner: &Owner) -> Self {
        Self {
            kind: owner.kind.clone(),
            namespace: pod.namespace.clone(),
            name: owner.name.clone(),
        }
    }

    /// Those that an object's JSON names as its controller; the API server allows one.
    pub fn controllers_in(&self, object: &Value) -> impl Iterator<Item = Self> {
        let owners = items(object, "/metadata/ownerReferences").iter();
        let named = |owner| Self::new(text(owner, "/kind"), &self.namespace, text(owner, "/name"));
        owners.filter(|it| it["controller"] == true).map(named)
    }
}

impl fmt::Display for WorkloadName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}/{}", self.kind, self.namespace, self.name)
    }
}
