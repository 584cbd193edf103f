//! Kubernetes' own kinds of workload. Whatever needs a list of them asks here.

use crate::model::{FieldError, Pod, group_of};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum WorkloadKind {
    Pod,
    ReplicationController,
    Deployment,
    ReplicaSet,
    StatefulSet,
    DaemonSet,
    Job,
    CronJob,
}

use WorkloadKind::{
    CronJob, DaemonSet, Deployment, Job, ReplicaSet, ReplicationController, StatefulSet,
};

/// In the enum's order: each kind, its name, the version that serves it, and kubectl's short name.
const KINDS: [(WorkloadKind, &str, &str, &str); 8] = [
    (WorkloadKind::Pod, "Pod", "v1", "po"),
    (ReplicationController, "ReplicationController", "v1", "rc"),
    (Deployment, "Deployment", "apps/v1", "deploy"),
    (ReplicaSet, "ReplicaSet", "apps/v1", "rs"),
    (StatefulSet, "StatefulSet", "apps/v1", "sts"),
    (DaemonSet, "DaemonSet", "apps/v1", "ds"),
    (Job, "Job", "batch/v1", "job"),
    (CronJob, "CronJob", "batch/v1", "cj"),
];

impl WorkloadKind {
    pub fn all() -> impl Iterator<Item = Self> {
        KINDS.iter().map(|(kind, ..)| *kind)
    }

    pub fn name(self) -> &'static str {
        KINDS[self as usize].1
    }

    pub fn api_version(self) -> &'static str {
        KINDS[self as usize].2
    }

    pub fn named(name: &str) -> Option<Self> {
        Self::all().find(|kind| kind.name() == name)
    }

    /// The API group tells a Job from another project's kind of that name. A file may omit it.
    pub fn find(api_version: &str, name: &str) -> Option<Self> {
        let group = group_of(api_version);
        Self::named(name).filter(|it| group.is_empty() || group == group_of(it.api_version()))
    }

    /// As kubectl takes it, such as `deploy` or `deployments.apps`.
    pub fn typed(text: &str) -> Option<Self> {
        let typed = text.split('.').next()?.to_lowercase();
        let singular = typed.strip_suffix('s').unwrap_or(&typed);
        let mut kinds = KINDS.iter();
        let found = kinds
            .find(|(_, name, _, short)| *short == typed || name.eq_ignore_ascii_case(singular));
        found.map(|(kind, ..)| *kind)
    }

    /// `None` for another project's kind, even if it has the name of one of these.
    pub fn of_controller(pod: &Pod) -> Option<Self> {
        let owner = pod.controller.as_ref()?;
        Self::find(&owner.api_version, &owner.kind)
    }

    /// Whether, as a pod's controller, it makes another when that pod is evicted.
    pub fn replaces_its_pods(self) -> bool {
        matches!(self, ReplicaSet | ReplicationController | StatefulSet | Job)
    }

    /// Turns an error in a pod into one in the workload that has the pod as its template.
    pub fn in_template(self, error: FieldError) -> FieldError {
        match self {
            Self::Pod => error,
            _ => error.under("spec.template"),
        }
    }

    /// Whether it has `spec.replicas`, which an autoscaler may set.
    pub fn is_scalable(self) -> bool {
        matches!(
            self,
            Deployment | ReplicaSet | ReplicationController | StatefulSet
        )
    }
}
