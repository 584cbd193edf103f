//! A cluster's controllers, and the workloads above them where pods alone do not show those.

use std::sync::Arc;

use foldhash::HashMap;
use serde_json::Value;

use super::kinds::WorkloadKind;
use crate::model::{Pod, WorkloadName};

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

/// The JSON of the Deployments and StatefulSets, and of the other controllers that have pods.
#[derive(Default)]
pub struct ControllerObjects {
    objects: HashMap<WorkloadName, Value>,
    owners: Owners,
}

impl ControllerObjects {
    pub fn insert(&mut self, name: WorkloadName, object: Value) {
        if WorkloadKind::named(&name.kind) == Some(WorkloadKind::ReplicaSet) {
            self.owners.learn(&name, &object);
        }
        self.objects.insert(name, object);
    }

    pub fn named(&self, name: &WorkloadName) -> Option<&Value> {
        self.objects.get(name)
    }

    /// The pod's own controller, if it is of one of Kubernetes' kinds.
    pub fn of(&self, pod: &Pod) -> Option<&Value> {
        WorkloadKind::of_controller(pod)?;
        self.objects.get(&WorkloadName::controller_of(pod)?)
    }

    /// The pod's Deployment or Rollout, else its controller.
    pub fn workload_of(&self, pod: &Pod) -> WorkloadName {
        self.owners.of(pod)
    }

    pub fn deployment_of(&self, pod: &Pod) -> Option<&Value> {
        let workload = self.workload_of(pod);
        let is_deployment = WorkloadKind::named(&workload.kind) == Some(WorkloadKind::Deployment);
        let is_apps = WorkloadKind::of_controller(pod) == Some(WorkloadKind::ReplicaSet);
        (self.objects.get(&workload)).filter(|_| is_deployment && is_apps)
    }
}
