//! The workloads above a cluster's controllers, where pods alone do not show them.

use std::sync::Arc;

use foldhash::HashMap;
use serde_json::Value;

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
