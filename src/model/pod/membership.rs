//! A pod's place in a gang: a group that Coscheduling starts whole or not at all.

use std::fmt;

use serde_json::Value;

use crate::model::{FieldError, Labels, Meta, Sym};

pub const GROUP_LABEL: &str = "scheduling.x-k8s.io/pod-group";
pub const MIN_MEMBERS: &str = "nodesift/min-members";
pub const REQUIRED_TOPOLOGY: &str = "nodesift/required-topology";
pub const PREFERRED_TOPOLOGY: &str = "nodesift/preferred-topology";
/// Any one of these makes a pod a member.
const ANNOTATIONS: [&str; 3] = [MIN_MEMBERS, REQUIRED_TOPOLOGY, PREFERRED_TOPOLOGY];
pub const LWS_KEY: &str = "leaderworkerset.sigs.k8s.io/group-key";
pub const LWS_NAME: &str = "leaderworkerset.sigs.k8s.io/name";
pub const LWS_GROUP_INDEX: &str = "leaderworkerset.sigs.k8s.io/group-index";
pub const LWS_WORKER_INDEX: &str = "leaderworkerset.sigs.k8s.io/worker-index";
pub const LWS_SIZE: &str = "leaderworkerset.sigs.k8s.io/size";
pub const LWS_EXCLUSIVE: &str = "leaderworkerset.sigs.k8s.io/exclusive-topology";
pub const JOBSET_EXCLUSIVE: &str = "alpha.jobset.sigs.k8s.io/exclusive-topology";
pub const COMPLETION_INDEX: &str = "batch.kubernetes.io/job-completion-index";
pub const POD_INDEX: &str = "apps.kubernetes.io/pod-index";
pub const STATEFUL_POD_NAME: &str = "statefulset.kubernetes.io/pod-name";
const RANK_LABELS: [&str; 4] = [
    COMPLETION_INDEX,
    LWS_WORKER_INDEX,
    "training.kubeflow.org/replica-index",
    POD_INDEX,
];
const OF_ONE_POD: &str = "Pod";
/// As much of an annotation as any label key needs. The rest would only swell messages.
const LONGEST_TEXT: usize = 320;
pub const MAX_TOPOLOGY_LEVELS: usize = 8;
pub const MAX_GANG_SIZE: usize = 10_000;

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct GangId {
    pub namespace: Sym,
    pub name: Sym,
    /// Tells apart gangs of one name. Empty for one that the label names.
    key: Sym,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Membership {
    pub gang: GangId,
    pub size: Size,
    pub required: Option<Sym>,
    /// Narrow to wide.
    pub preferred: Vec<Sym>,
    pub lead: Option<Lead>,
    pub is_gated: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Size {
    Given(usize),
    Unreadable {
        annotation: &'static str,
        text: Sym,
    },
    /// Left to the PodGroup, or to other members.
    Unstated,
}

/// A member without which its controller creates no others.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Lead {
    Always,
    /// The pod does not show whether its LeaderWorkerSet has `startupPolicy: LeaderReady`.
    Perhaps,
}

impl GangId {
    pub fn is_named_by_label(&self) -> bool {
        self.key.is_empty()
    }

    /// For a pod that has the annotations, but neither the label nor a controller.
    pub fn is_of_one_pod(&self) -> bool {
        self.key.as_str() == OF_ONE_POD
    }
}

impl fmt::Display for GangId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.namespace, self.name)
    }
}

fn shortened(text: &str) -> Sym {
    let text = text.trim();
    Sym::new(&text[..text.floor_char_boundary(LONGEST_TEXT)])
}

impl Membership {
    pub(super) fn read(metadata: &Meta, is_gated: bool) -> Result<Option<Self>, FieldError> {
        let label = |key| Sym::non_empty(metadata.labels.get_str(key).cloned());
        let (named, set_key) = (label(GROUP_LABEL), label(LWS_KEY));
        // Most pods are no members, and their annotations are not worth decoding.
        let text = metadata.annotations.map_or("", |json| json.get());
        if named.is_none()
            && set_key.is_none()
            && !text.contains("min-members")
            && !text.contains("ed-topology")
        {
            return Ok(None);
        }
        let annotations = metadata.annotations()?;
        let has = |key| annotations.get_str(key).is_some();
        let (name, key) = match (named, set_key, metadata.controller()) {
            (Some(name), ..) => (name, Sym::default()),
            (None, Some(key), _) => {
                let [name, index] =
                    [LWS_NAME, LWS_GROUP_INDEX].map(|it| label(it).unwrap_or_default());
                (Sym::new(&format!("{name}-{index}")), key)
            }
            _ if !ANNOTATIONS.into_iter().any(has) => return Ok(None),
            (None, None, Some(owner)) => {
                let key = format!("{}/{}", owner.kind, owner.uid);
                (owner.name.clone(), Sym::new(&key))
            }
            (None, None, None) => (Sym::new(&metadata.name), Sym::new(OF_ONE_POD)),
        };
        let is_first = |index| label(index).is_some_and(|it| it.as_str() == "0");
        let lead = match (is_first(LWS_WORKER_INDEX), is_first(COMPLETION_INDEX)) {
            (true, _) if has(LWS_EXCLUSIVE) => Some(Lead::Always),
            (true, _) => Some(Lead::Perhaps),
            (_, true) if has(JOBSET_EXCLUSIVE) => Some(Lead::Always),
            _ => None,
        };
        let preferred = annotations.text(PREFERRED_TOPOLOGY).unwrap_or_default();
        let preferred = preferred.split(|letter: char| letter == ',' || letter.is_whitespace());
        let namespace = metadata.namespace();
        Ok(Some(Self {
            gang: GangId {
                namespace,
                name,
                key,
            },
            size: Size::read(&annotations),
            required: Sym::non_empty(annotations.text(REQUIRED_TOPOLOGY).map(shortened)),
            preferred: (preferred.filter(|key| !key.is_empty()).map(shortened))
                .take(MAX_TOPOLOGY_LEVELS + 1)
                .collect(),
            lead,
            is_gated,
        }))
    }

    /// For a pod that has not been converted.
    pub fn is_claimed_by(pod: &Value) -> bool {
        let has = |map: &str, key: &str| !pod["metadata"][map][key].is_null();
        has("labels", GROUP_LABEL)
            || has("labels", LWS_KEY)
            || ANNOTATIONS.iter().any(|key| has("annotations", key))
    }

    /// Its index among the pods of its controller.
    pub fn rank(labels: &Labels) -> Option<u32> {
        (RANK_LABELS.iter()).find_map(|key| labels.text(key)?.parse().ok())
    }
}

impl Size {
    fn read(annotations: &Labels) -> Self {
        let given = |key| Some((key, annotations.text(key)?));
        let Some((annotation, text)) = given(MIN_MEMBERS).or_else(|| given(LWS_SIZE)) else {
            return Self::Unstated;
        };
        match text.trim().parse() {
            Ok(size @ 1..=MAX_GANG_SIZE) => Self::Given(size),
            _ => Self::Unreadable {
                annotation,
                text: shortened(text),
            },
        }
    }
}
