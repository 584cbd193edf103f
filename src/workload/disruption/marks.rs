//! What a pod says of itself to descheduler, cluster-autoscaler, Karpenter and gang schedulers.

use jiff::{SignedDuration, Timestamp};
use serde::de::IgnoredAny;

use crate::model::membership::JOBSET_NAME;
use crate::model::protection::{DO_NOT_DISRUPT, OPT_OUTS, SAFE_TO_EVICT};
use crate::model::{Labels, Pod, api_struct, decode};

const SAFE_VOLUMES: &str = "cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes";
const PREFER_NO_EVICTION: &str = "descheduler.alpha.kubernetes.io/prefer-no-eviction";
const EVICT: &str = "descheduler.alpha.kubernetes.io/evict";
const MIRROR: &str = "kubernetes.io/config.mirror";
/// These make no gang, having no size. But they are on the pods of a job that fails with any one of them.
const JOB_MARKS: [&str; 3] = [
    "godel.bytedance.com/pod-group-name",
    JOBSET_NAME,
    "training.kubeflow.org/job-name",
];

api_struct! {
    /// The parts of a pod's JSON that only the rules of disruption read.
    pub(super) struct Marks {
        metadata: Annotated,
        spec: VolumeList,
    }

    pub(super) struct Annotated {
        annotations: Labels,
    }

    pub(super) struct VolumeList {
        volumes: Vec<VolumeSource>,
    }

    pub(super) struct VolumeSource {
        name: String,
        empty_dir: Option<IgnoredAny>,
        host_path: Option<IgnoredAny>,
    }
}

impl Marks {
    pub fn read(json: &str) -> Self {
        decode(json).unwrap_or_default()
    }

    /// Without nodesift's own marks, which are meant for those who cannot tell where a replacement would go.
    pub fn annotation(&self, key: &str) -> Option<&str> {
        let all = &self.metadata.annotations;
        let is_own = (OPT_OUTS.iter()).any(|it| it.key == key && it.is_nodesifts(all));
        all.text(key).filter(|_| !is_own)
    }

    pub fn is_mirror(&self) -> bool {
        self.annotation(MIRROR).is_some()
    }

    pub fn is_safe_to_evict(&self) -> bool {
        self.annotation(SAFE_TO_EVICT) == Some("true") || self.annotation(EVICT).is_some()
    }

    /// Karpenter's, which holds for a DaemonSet's pod too. Its value is `true`, or how long after
    /// its start the pod must be left alone.
    pub fn forbids_disruption(&self, pod: &Pod, now: Timestamp) -> Option<String> {
        let value = self.annotation(DO_NOT_DISRUPT)?;
        let age = now.duration_since(pod.status.started.unwrap_or(now));
        (value == "true" || value.parse::<SignedDuration>().is_ok_and(|time| age < time))
            .then(|| format!("has the annotation {DO_NOT_DISRUPT}={value}"))
    }

    pub fn forbids_eviction(&self) -> Option<String> {
        if let Some(value @ ("false" | "on-completion")) = self.annotation(SAFE_TO_EVICT) {
            return Some(format!("has the annotation {SAFE_TO_EVICT}={value}"));
        }
        self.annotation(PREFER_NO_EVICTION)?;
        Some(format!("has the annotation {PREFER_NO_EVICTION}"))
    }

    pub fn membership(&self, pod: &Pod) -> Option<String> {
        if pod.spec.group.is_some() {
            return Some("is a member of a pod group".to_owned());
        }
        let is_set = |key: &&str| pod.labels.text(key).or(self.annotation(key)).is_some();
        let of_gang = pod
            .gang()
            .and(pod.spec.membership.as_ref())
            .map(|it| it.mark);
        let mark = of_gang.or_else(|| JOB_MARKS.into_iter().find(is_set))?;
        Some(format!("is a member of a pod group, by its {mark}"))
    }

    pub fn has_empty_dir(&self) -> bool {
        self.spec.volumes.iter().any(|it| it.empty_dir.is_some())
    }

    /// The first volume on the node's own disk that the pod does not list as expendable.
    pub fn local_data(&self) -> Option<String> {
        let listed = self.annotation(SAFE_VOLUMES).unwrap_or_default();
        self.spec.volumes.iter().find_map(|volume| {
            let kind =
                (volume.host_path.map(|_| "hostPath")).or(volume.empty_dir.map(|_| "emptyDir"))?;
            let name = &volume.name;
            let is_expendable = listed.split(',').any(|it| it.trim() == name);
            (!is_expendable).then(|| format!("local data in the {kind} volume {name}"))
        })
    }
}
