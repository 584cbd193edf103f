//! The words in which each system asks for a gang. docs/reference/job-systems.md has this table too.

use serde_json::Value;

use crate::model::{Kind, Labels, Sym};

pub const GROUP_LABEL: &str = "scheduling.x-k8s.io/pod-group";
pub const MIN_MEMBERS: &str = "nodesift/min-members";
pub const REQUIRED_TOPOLOGY: &str = "nodesift/required-topology";
pub const PREFERRED_TOPOLOGY: &str = "nodesift/preferred-topology";
const OWN_ANNOTATIONS: [&str; 3] = [MIN_MEMBERS, REQUIRED_TOPOLOGY, PREFERRED_TOPOLOGY];
pub const LWS_KEY: &str = "leaderworkerset.sigs.k8s.io/group-key";
pub const LWS_SIZE: &str = "leaderworkerset.sigs.k8s.io/size";
pub const VOLCANO_GROUP: &str = "scheduling.k8s.io/group-name";
pub const VOLCANO_TASK: &str = "volcano.sh/task-spec";
pub const KOORDINATOR_GROUPS: &str = "gang.scheduling.koordinator.sh/groups";
pub const KOORDINATOR_TOPOLOGY: &str = "gang.scheduling.koordinator.sh/network-topology-spec";
pub const YUNIKORN_GROUP: &str = "yunikorn.apache.org/task-group-name";
pub const YUNIKORN_GROUPS: &str = "yunikorn.apache.org/task-groups";
pub const KUEUE_GROUP: &str = "kueue.x-k8s.io/pod-group-name";
pub const KUEUE_TOTAL: &str = "kueue.x-k8s.io/pod-group-total-count";
pub const KUEUE_WORKLOAD: &str = "kueue.x-k8s.io/workload";
pub const KUEUE_POD_SET: &str = "kueue.x-k8s.io/podset";
pub const KUEUE_REQUIRED: &str = "kueue.x-k8s.io/podset-required-topology";
pub const KUEUE_PREFERRED: &str = "kueue.x-k8s.io/podset-preferred-topology";

#[derive(Clone, Copy)]
pub enum Mark {
    Label(&'static str),
    Annotation(&'static str),
}

use Mark::{Annotation, Label};

/// How a group gets its name.
#[derive(Clone, Copy, PartialEq)]
pub enum Naming {
    /// The mark's value. Systems that read the same kind of PodGroup share their names.
    Value,
    /// One replica of a LeaderWorkerSet.
    Replica,
    /// YuniKorn's application, with all its task groups.
    Application,
    Controller,
    /// Kueue's Workload, or else the job that owns it.
    Workload,
}

pub struct Dialect {
    /// Any one of these makes a pod a member.
    pub marks: &'static [Mark],
    pub naming: Naming,
    pub size: Option<Mark>,
    /// The kind of PodGroup that the mark names.
    pub pod_group: Option<Kind>,
    /// The label by which that PodGroup tells the roles of its members.
    pub role: Option<&'static str>,
    /// The annotations that name node labels. They count on a member of any group.
    pub required: Option<&'static str>,
    pub preferred: Option<&'static str>,
    /// Whether the system marks pods that belong with no others too.
    pub marks_single_pods: bool,
    /// Whether its pods get the mark although nobody has asked for a gang.
    pub is_implied: bool,
}

const PLAIN: Dialect = Dialect {
    marks: &[],
    naming: Naming::Value,
    size: None,
    pod_group: None,
    role: None,
    required: None,
    preferred: None,
    marks_single_pods: false,
    is_implied: false,
};

/// Of the rows whose marks a pod has, the first names its group.
pub static DIALECTS: [Dialect; 11] = [
    // scheduler-plugins, for which Kubeflow and KubeRay write too
    Dialect {
        marks: &[Label(GROUP_LABEL)],
        pod_group: Some(Kind::PodGroup),
        ..PLAIN
    },
    // Its earlier labels
    Dialect {
        marks: &[
            Label("pod-group.scheduling.sigs.k8s.io/name"),
            Label("pod-group.scheduling.sigs.k8s.io"),
        ],
        size: Some(Label("pod-group.scheduling.sigs.k8s.io/min-available")),
        pod_group: Some(Kind::PodGroup),
        ..PLAIN
    },
    // Koordinator
    Dialect {
        marks: &[Annotation("gang.scheduling.koordinator.sh/name")],
        size: Some(Annotation("gang.scheduling.koordinator.sh/min-available")),
        pod_group: Some(Kind::PodGroup),
        ..PLAIN
    },
    // LeaderWorkerSet
    Dialect {
        marks: &[Label(LWS_KEY)],
        naming: Naming::Replica,
        size: Some(Annotation(LWS_SIZE)),
        is_implied: true,
        ..PLAIN
    },
    // Volcano
    Dialect {
        marks: &[
            Annotation(VOLCANO_GROUP),
            Annotation("scheduling.volcano.sh/group-name"),
        ],
        pod_group: Some(Kind::VolcanoPodGroup),
        role: Some(VOLCANO_TASK),
        marks_single_pods: true,
        ..PLAIN
    },
    // KAI
    Dialect {
        marks: &[Annotation("pod-group-name")],
        pod_group: Some(Kind::KaiPodGroup),
        role: Some("kai.scheduler/subgroup-name"),
        required: Some("kai.scheduler/topology-required-placement"),
        preferred: Some("kai.scheduler/topology-preferred-placement"),
        marks_single_pods: true,
        ..PLAIN
    },
    // Kueue's groups of plain pods
    Dialect {
        marks: &[Label(KUEUE_GROUP), Annotation(KUEUE_GROUP)],
        size: Some(Annotation(KUEUE_TOTAL)),
        marks_single_pods: true,
        ..PLAIN
    },
    // YuniKorn
    Dialect {
        marks: &[Annotation(YUNIKORN_GROUP)],
        naming: Naming::Application,
        size: Some(Annotation(YUNIKORN_GROUPS)),
        ..PLAIN
    },
    // nodesift's size
    Dialect {
        marks: &[Annotation(MIN_MEMBERS)],
        naming: Naming::Controller,
        ..PLAIN
    },
    // Kueue's Workloads
    Dialect {
        marks: &[Annotation(KUEUE_WORKLOAD), Label(KUEUE_POD_SET)],
        naming: Naming::Workload,
        required: Some(KUEUE_REQUIRED),
        preferred: Some(KUEUE_PREFERRED),
        marks_single_pods: true,
        is_implied: true,
        ..PLAIN
    },
    // nodesift's topology, which lacks a size if no row above gives one
    Dialect {
        marks: &[
            Annotation(REQUIRED_TOPOLOGY),
            Annotation(PREFERRED_TOPOLOGY),
        ],
        naming: Naming::Controller,
        required: Some(REQUIRED_TOPOLOGY),
        preferred: Some(PREFERRED_TOPOLOGY),
        ..PLAIN
    },
];

impl Mark {
    pub fn all() -> impl Iterator<Item = Self> {
        DIALECTS.iter().flat_map(|it| it.marks).copied()
    }

    pub fn key(self) -> &'static str {
        let (Label(key) | Annotation(key)) = self;
        key
    }

    /// An empty label names nothing, but an empty annotation may be a mistake to point out.
    pub fn value<'a>(self, labels: &'a Labels, annotations: &'a Labels) -> Option<&'a Sym> {
        match self {
            Label(key) => labels.get_str(key).filter(|it| !it.is_empty()),
            Annotation(key) => annotations.get_str(key),
        }
    }

    pub fn is_on(self, pod: &Value) -> bool {
        match self {
            Label(key) => !pod["metadata"]["labels"][key].is_null(),
            Annotation(key) => !pod["metadata"]["annotations"][key].is_null(),
        }
    }

    /// Without decoding the annotations, in whose JSON a slash may be escaped.
    pub(super) fn may_be_set(self, labels: &Labels, annotations: &str) -> bool {
        match self {
            Label(key) => labels.get_str(key).is_some(),
            Annotation(key) => key.split('/').all(|part| annotations.contains(part)),
        }
    }
}

/// The first of nodesift's annotations that a workload has on itself and not on its pod template.
pub fn misplaced(metadata: &Value, template: &Value) -> Option<&'static str> {
    let has = |metadata: &Value, key: &str| !metadata["annotations"][key].is_null();
    (OWN_ANNOTATIONS.into_iter()).find(|key| has(metadata, key) && !has(&template["metadata"], key))
}

pub fn misplaced_note(annotation: &str, kind: &str) -> String {
    format!(
        "The annotation {annotation} is on the {kind} itself, where it has no effect. Move it to the pod template."
    )
}

#[cfg(test)]
#[test]
fn a_snapshot_keeps_every_annotation_of_the_table() {
    let kept = include_str!("../kept.yaml");
    let marks = Mark::all().chain(DIALECTS.iter().filter_map(|it| it.size));
    let annotations = marks.filter(|it| matches!(it, Annotation(_)));
    let topology = DIALECTS.iter().flat_map(|it| [it.required, it.preferred]);
    for key in annotations.map(Mark::key).chain(topology.flatten()) {
        assert!(kept.contains(&format!(" {key}:\n")), "{key}");
    }
}
