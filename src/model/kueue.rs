//! Kueue's Workloads, and what Kueue writes on the pods that it admits.

use super::dialect::{KUEUE_POD_SET, KUEUE_PREFERRED, KUEUE_REQUIRED};
use super::{FieldError, HOSTNAME, Labels, Meta, Sym, api_struct, decode};

pub const QUEUE_NAME: &str = "kueue.x-k8s.io/queue-name";
pub const LOCAL_QUEUE: &str = "kueue.x-k8s.io/local-queue-name";
pub const CLUSTER_QUEUE: &str = "kueue.x-k8s.io/cluster-queue-name";
/// On a pod that Kueue admits as itself or in a group of plain pods, and not as part of a job.
pub const MANAGED: &str = "kueue.x-k8s.io/managed";
/// Such a group is admitted before all its pods exist, as a StatefulSet's is.
pub const FAST_ADMISSION: &str = "kueue.x-k8s.io/pod-group-fast-admission";
pub const SLICE_NAME: &str = "kueue.x-k8s.io/workload-slice-name";
pub const SLICE_TOPOLOGY: &str = "kueue.x-k8s.io/podset-slice-required-topology";
const UNCONSTRAINED: &str = "kueue.x-k8s.io/podset-unconstrained-topology";

/// What to do about a pin that a rule of nodesift's refuses.
pub const UNPIN: &str = "take kubernetes.io/hostname out of the levels of Kueue's Topology";

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum WorkloadRef {
    Named(Sym),
    /// The UID of the pod's job. Kueue names the Workload only while its TopologyAwareScheduling gate is on.
    OwnedBy(Sym),
}

#[derive(Clone, Debug, PartialEq)]
pub struct KueueWorkload {
    /// `None` unless it is admitted.
    pub cluster_queue: Option<Sym>,
    /// The UID of its job, until it has finished.
    pub owner: Option<Sym>,
    pub pod_sets: Vec<PodSet>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct PodSet {
    pub name: Sym,
    pub asked: usize,
    /// What it asks for, while it is not admitted.
    pub admitted: usize,
    /// Pods that have succeeded and get no successor.
    pub reclaimable: usize,
}

api_struct! {
    struct Document<'a> {
        metadata: Meta<'a>,
        spec: Spec,
        status: Status,
    }

    struct Spec {
        pod_sets: Vec<Counted>,
    }

    struct Status {
        admission: Option<Admission>,
        reclaimable_pods: Vec<Counted>,
        conditions: Vec<Condition>,
    }

    struct Admission {
        cluster_queue: Sym,
        pod_set_assignments: Vec<Counted>,
    }

    struct Counted {
        name: Sym,
        count: Option<u32>,
    }

    struct Condition {
        type_: String,
        status: String,
    }
}

impl KueueWorkload {
    pub fn from_json(json: &str) -> Result<Self, FieldError> {
        let Document {
            metadata,
            spec,
            status,
        } = decode(json)?;
        let assignments = (status.admission.as_ref()).map_or(&[][..], |it| &it.pod_set_assignments);
        let pod_set = |set: &Counted| {
            let count_in = |list: &[Counted]| list.iter().find(|it| it.name == set.name)?.count;
            let asked = set.count.unwrap_or(1);
            PodSet {
                name: set.name.clone(),
                asked: asked as usize,
                admitted: count_in(assignments).unwrap_or(asked) as usize,
                reclaimable: count_in(&status.reclaimable_pods).unwrap_or(0) as usize,
            }
        };
        let has_finished =
            (status.conditions.iter()).any(|it| it.type_ == "Finished" && it.status == "True");
        let owner = metadata.controller().filter(|_| !has_finished);
        Ok(Self {
            pod_sets: spec.pod_sets.iter().map(pod_set).collect(),
            cluster_queue: status.admission.map(|it| it.cluster_queue),
            owner: owner.map(|it| it.uid.clone()),
        })
    }

    pub fn admitted(&self) -> usize {
        self.pod_sets.iter().map(|it| it.admitted).sum()
    }

    pub fn is_admitted_in_part(&self) -> bool {
        (self.pod_sets.iter()).any(|it| it.admitted + it.reclaimable < it.asked)
    }
}

impl PodSet {
    /// How many pods it has yet to run at once. A new admission leaves out the reclaimable ones already.
    pub fn left(&self) -> usize {
        (self.admitted).min(self.asked.saturating_sub(self.reclaimable))
    }

    /// A pod without the label could be in any.
    pub fn has(&self, labels: &Labels) -> bool {
        (labels.get_str(KUEUE_POD_SET)).is_none_or(|name| *name == self.name)
    }
}

/// The host that Kueue's topology-aware scheduling has chosen for a pod.
pub(super) fn pinned_host(metadata: &Meta, node_selector: &Labels) -> Option<Sym> {
    let host = node_selector.get_str(HOSTNAME)?;
    metadata.labels.get_str(KUEUE_POD_SET)?;
    let annotations = metadata.annotations().ok()?;
    let wishes = [KUEUE_REQUIRED, KUEUE_PREFERRED, UNCONSTRAINED];
    (wishes.iter().any(|key| annotations.get_str(key).is_some())).then(|| host.clone())
}
