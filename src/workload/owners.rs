//! Which workload a pod belongs to.

use std::fmt;
use std::sync::Arc;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::kinds::WorkloadKind;
use crate::model::json::{items, namespace, text};
use crate::model::{Pod, Sym};

pub const TEMPLATE_HASH: &str = "pod-template-hash";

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
        let owner = pod.controller.as_ref()?;
        Some(Self::new(&owner.kind, &pod.namespace, &owner.name))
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
        let is_replica_set =
            WorkloadKind::find(&owner.api_version, &owner.kind) == Some(WorkloadKind::ReplicaSet);
        above("Rollout", "rollouts-pod-template-hash")
            .or_else(|| is_replica_set.then(|| above("Deployment", TEMPLATE_HASH))?)
            .unwrap_or_else(|| Self::new(&owner.kind, &pod.namespace, &owner.name))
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

/// The controllers of controllers, such as a Job's CronJob.
#[derive(Default)]
pub struct Owners(HashMap<WorkloadName, WorkloadName>);

impl Owners {
    pub fn learn(&mut self, controller: &WorkloadName, object: &Value) {
        if let Some(owner) = controller.controllers_in(object).next() {
            self.0.insert(controller.clone(), owner);
        }
    }

    /// The owner of this controller if it has one, else the controller itself.
    pub fn above(&self, workload: WorkloadName) -> WorkloadName {
        self.0.get(&workload).cloned().unwrap_or(workload)
    }

    pub fn of(&self, pod: &Pod) -> WorkloadName {
        let above = WorkloadName::controller_of(pod).and_then(|own| self.0.get(&own));
        above.cloned().unwrap_or_else(|| WorkloadName::of(pod))
    }

    /// The workload's pod that most needs explaining: the one that has waited longest, else the
    /// newest. Comes with a note that says so.
    pub fn representative<'a>(
        &self,
        pods: impl Iterator<Item = &'a Arc<Pod>>,
        workload: &WorkloadName,
    ) -> Option<(Arc<Pod>, String)> {
        let own = pods.filter(|pod| !pod.status.terminating && self.has(workload, pod));
        let (waiting, placed): (Vec<_>, Vec<_>) = own.partition(|pod| pod.node_name.is_none());
        let age = |pod: &&&Arc<Pod>| (pod.created, pod.name.clone());
        let (pod, which) = match waiting.iter().min_by_key(age) {
            Some(pod) => (pod, "one that has waited longest"),
            None => (placed.iter().max_by_key(age)?, "newest"),
        };
        let (waiting, placed) = (waiting.len(), placed.len());
        let note = format!(
            "Pods of {workload} with a node: {placed}; without: {waiting}. This is the {which}."
        );
        Some((Arc::clone(pod), note))
    }

    fn has(&self, workload: &WorkloadName, pod: &Pod) -> bool {
        pod.namespace == workload.namespace
            && (WorkloadName::controller_of(pod).as_ref() == Some(workload)
                || self.of(pod) == *workload)
    }
}
