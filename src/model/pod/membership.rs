//! A pod's place in a gang: a group that Coscheduling starts whole or not at all.

use std::fmt;

use serde_json::Value;

use super::dialect::{
    DIALECTS, Dialect, KUEUE_POD_SET, KUEUE_PREFERRED, KUEUE_REQUIRED, KUEUE_WORKLOAD, MIN_MEMBERS,
    Mark, Naming, YUNIKORN_GROUP, YUNIKORN_GROUPS,
};
use crate::model::group_spec::koordinator_wish;
use crate::model::kueue::{self, WorkloadRef};
use crate::model::{FieldError, HOSTNAME, Kind, Labels, Meta, Sym};

pub const LWS_NAME: &str = "leaderworkerset.sigs.k8s.io/name";
pub const LWS_GROUP_INDEX: &str = "leaderworkerset.sigs.k8s.io/group-index";
pub const LWS_WORKER_INDEX: &str = "leaderworkerset.sigs.k8s.io/worker-index";
pub const LWS_EXCLUSIVE: &str = "leaderworkerset.sigs.k8s.io/exclusive-topology";
pub const JOBSET_EXCLUSIVE: &str = "alpha.jobset.sigs.k8s.io/exclusive-topology";
pub const JOBSET_NAME: &str = "jobset.sigs.k8s.io/jobset-name";
const JOBSET_UID: &str = "jobset.sigs.k8s.io/jobset-uid";
pub const COMPLETION_INDEX: &str = "batch.kubernetes.io/job-completion-index";
pub(super) const INDEX_FAILURES: &str = "batch.kubernetes.io/job-index-failure-count";
pub const POD_INDEX: &str = "apps.kubernetes.io/pod-index";
pub const STATEFUL_POD_NAME: &str = "statefulset.kubernetes.io/pod-name";
const YUNIKORN_APPLICATION: [Mark; 4] = [
    Mark::Label("yunikorn.apache.org/app-id"),
    Mark::Annotation("yunikorn.apache.org/app-id"),
    Mark::Label("applicationId"),
    Mark::Label("spark-app-selector"),
];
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
    /// Tells apart gangs of one name.
    key: Sym,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Membership {
    pub gang: GangId,
    /// The label or annotation that names the gang.
    pub mark: &'static str,
    /// Whether nobody has asked for a gang in so many words.
    pub is_implied: bool,
    pub size: Size,
    pub pod_group: Option<PodGroupRef>,
    /// For YuniKorn, if there are several: the pod's own task group, and the minimum of each.
    pub task_groups: Option<(Sym, Vec<(Sym, usize)>)>,
    pub workload: Option<WorkloadRef>,
    pub required: Option<Sym>,
    /// Narrow to wide.
    pub preferred: Vec<Sym>,
    /// The annotations from which those two come.
    pub topology_marks: [&'static str; 2],
    /// An annotation that asks for what nodesift cannot do.
    pub unmet: Option<&'static str>,
    pub lead: Option<Lead>,
    /// Whether its controller may never have as many pods at once as Kueue counts.
    pub may_stay_short: bool,
    pub is_gated: bool,
    /// Whether it is a single pod if its PodGroup or Workload turns out to ask for no more.
    pub may_be_single: bool,
    /// Set by the cluster, which has those objects.
    pub is_single: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct PodGroupRef {
    pub kind: Kind,
    pub name: Sym,
    /// The label that gives a member's role in it.
    pub role: Option<&'static str>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Size {
    Given(usize),
    Unreadable {
        annotation: &'static str,
        text: Sym,
    },
    /// Left to the PodGroup, to Kueue's Workload, or to other members.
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

/// A pod's metadata, with its annotations decoded.
struct Marked<'a> {
    metadata: &'a Meta<'a>,
    annotations: Labels,
    node_selector: &'a Labels,
}

/// A row of the table, with the mark of it that a pod has, and that mark's value.
type Spoken<'a> = (&'static Dialect, Mark, &'a Sym);

impl Marked<'_> {
    fn get(&self, mark: Mark) -> Option<&Sym> {
        mark.value(&self.metadata.labels, &self.annotations)
    }

    fn label(&self, key: &'static str) -> Option<&Sym> {
        self.get(Mark::Label(key))
    }

    fn has(&self, annotation: &str) -> bool {
        self.annotations.get_str(annotation).is_some()
    }

    fn speaks(&self, dialect: &'static Dialect) -> Option<Spoken<'_>> {
        // Kueue admits a Deployment's pods one by one, and an elastic job in slices.
        let is_apart = || self.label(kueue::MANAGED).is_some() || self.has(kueue::SLICE_NAME);
        let mut set = (dialect.marks.iter()).filter_map(|it| Some((dialect, *it, self.get(*it)?)));
        set.find(|(.., value)| match dialect.naming {
            Naming::Controller => true,
            Naming::Workload => !is_apart() && self.workload().is_some(),
            _ => !value.is_empty(),
        })
    }

    /// The name and UID of the object that Kueue has admitted, as far as the pod shows.
    fn job(&self) -> Option<(&Sym, &Sym)> {
        let owner = self.metadata.controller().map(|it| (&it.name, &it.uid));
        self.label(JOBSET_NAME)
            .zip(self.label(JOBSET_UID))
            .or(owner)
    }

    fn workload(&self) -> Option<WorkloadRef> {
        let named = Sym::non_empty(self.annotations.get_str(KUEUE_WORKLOAD).cloned());
        let owned = || Some(WorkloadRef::OwnedBy(self.job()?.1.clone()));
        (named.map(WorkloadRef::Named)).or_else(|| self.label(KUEUE_POD_SET).and_then(|_| owned()))
    }

    fn gang(&self, (dialect, mark, value): Spoken) -> GangId {
        let scope = (dialect.pod_group).map_or(dialect.marks[0].key(), |it| it.api().group);
        let scoped = |name: &Sym| (shortened(name), Sym::new(scope));
        let of_controller = || match self.metadata.controller() {
            Some(owner) => {
                let key = format!("{}/{}", owner.kind, owner.uid);
                (owner.name.clone(), Sym::new(&key))
            }
            None => (Sym::new(&self.metadata.name), Sym::new(OF_ONE_POD)),
        };
        let (name, key) = match (dialect.naming, self.job()) {
            (Naming::Workload, Some((name, uid))) if mark.key() != KUEUE_WORKLOAD => {
                (name.clone(), uid.clone())
            }
            (Naming::Value | Naming::Workload, _) => scoped(value),
            (Naming::Replica, _) => {
                let part = |key| self.label(key).cloned().unwrap_or_default();
                let name = format!("{}-{}", part(LWS_NAME), part(LWS_GROUP_INDEX));
                (Sym::new(&name), value.clone())
            }
            (Naming::Application, _) => {
                let id = YUNIKORN_APPLICATION.into_iter().find_map(|it| self.get(it));
                id.map_or_else(of_controller, scoped)
            }
            (Naming::Controller, _) => of_controller(),
        };
        GangId {
            namespace: self.metadata.namespace(),
            name,
            key,
        }
    }

    fn size(&self, spoken: &[Spoken]) -> Size {
        let of_others = spoken.iter().filter_map(|(dialect, ..)| dialect.size);
        let mut marks = [Mark::Annotation(MIN_MEMBERS)].into_iter().chain(of_others);
        let Some((annotation, text)) = marks.find_map(|it| Some((it.key(), self.get(it)?))) else {
            return Size::Unstated;
        };
        let size = match annotation {
            YUNIKORN_GROUPS => task_groups(text).and_then(|all| {
                all.iter()
                    .try_fold(0, |sum: usize, it| sum.checked_add(it.1))
            }),
            _ => text.trim().parse().ok(),
        };
        match size {
            Some(size @ 1..=MAX_GANG_SIZE) => Size::Given(size),
            _ => Size::Unreadable {
                annotation,
                text: shortened(text),
            },
        }
    }

    /// Kueue meets a wish for a topology itself, by giving the pod a node selector.
    fn is_met_by_kueue(&self, label: &str) -> bool {
        [HOSTNAME, label.trim()]
            .iter()
            .any(|key| self.node_selector.get_str(key).is_some())
    }

    /// nodesift's own annotation goes before the others.
    fn topology(&self, of: fn(&Dialect) -> Option<&'static str>) -> (&'static str, &str) {
        let keys = DIALECTS.iter().rev().filter_map(of);
        let mut given = keys.filter_map(|key| Some((key, self.annotations.text(key)?)));
        let is_open = |(key, label): &(&str, &str)| {
            ![KUEUE_REQUIRED, KUEUE_PREFERRED].contains(key) || !self.is_met_by_kueue(label)
        };
        given.find(is_open).unwrap_or_default()
    }

    fn unmet(&self, gang: &GangId) -> Option<&'static str> {
        let slices = self.annotations.text(kueue::SLICE_TOPOLOGY);
        let slices = slices.filter(|label| !self.is_met_by_kueue(label));
        koordinator_wish(&self.annotations, &gang.to_string())
            .or(slices.map(|_| kueue::SLICE_TOPOLOGY))
    }

    fn lead(&self) -> Option<Lead> {
        let is_first = |index| self.label(index).is_some_and(|it| it.as_str() == "0");
        match (is_first(LWS_WORKER_INDEX), is_first(COMPLETION_INDEX)) {
            (true, _) if self.has(LWS_EXCLUSIVE) => Some(Lead::Always),
            (true, _) => Some(Lead::Perhaps),
            (_, true) if self.has(JOBSET_EXCLUSIVE) => Some(Lead::Always),
            _ => None,
        }
    }
}

fn task_groups(json: &str) -> Option<Vec<(Sym, usize)>> {
    let groups: Vec<Value> = serde_json::from_str(json).ok()?;
    let read = |group: &Value| {
        let name = shortened(group["name"].as_str().unwrap_or_default());
        Some((name, group["minMember"].as_u64()? as usize))
    };
    groups.iter().map(read).collect()
}

impl Membership {
    pub(super) fn read(
        metadata: &Meta,
        node_selector: &Labels,
        is_gated: bool,
    ) -> Result<Option<Self>, FieldError> {
        // Most pods are no members, and their annotations are not worth decoding.
        let text = metadata.annotations.map_or("", |json| json.get());
        if !Mark::all().any(|it| it.may_be_set(&metadata.labels, text)) {
            return Ok(None);
        }
        let pod = Marked {
            metadata,
            annotations: metadata.annotations()?,
            node_selector,
        };
        let spoken = Vec::from_iter(DIALECTS.iter().filter_map(|it| pod.speaks(it)));
        let Some(&first) = spoken.first() else {
            return Ok(None);
        };
        let (gang, size) = (pod.gang(first), pod.size(&spoken));
        let (required_mark, required) = pod.topology(|it| it.required);
        let (preferred_mark, preferred) = pod.topology(|it| it.preferred);
        let preferred = preferred.split(|letter: char| letter == ',' || letter.is_whitespace());
        let pod_group = spoken.iter().find_map(|(dialect, _, name)| {
            Some(PodGroupRef {
                kind: dialect.pod_group?,
                name: Sym::clone(name),
                role: dialect.role,
            })
        });
        let has_workload = spoken.iter().any(|it| it.0.naming == Naming::Workload);
        let (required, unmet) = (Sym::non_empty(Some(shortened(required))), pod.unmet(&gang));
        // An index that has failed for good gets no further pod, and a StatefulSet may wait for each.
        let is_uneven = pod.has(INDEX_FAILURES) || pod.label(STATEFUL_POD_NAME).is_some();
        Ok(Some(Self {
            mark: first.1.key(),
            is_implied: spoken.iter().all(|it| it.0.is_implied) && required.is_none(),
            may_be_single: spoken.iter().all(|it| it.0.marks_single_pods)
                && matches!(size, Size::Given(1) | Size::Unstated)
                && required.is_none()
                && unmet.is_none(),
            is_single: false,
            may_stay_short: pod.has(kueue::FAST_ADMISSION)
                || (first.0.naming == Naming::Workload && is_uneven),
            task_groups: (pod.annotations.get_str(YUNIKORN_GROUP).cloned())
                .zip(pod.annotations.text(YUNIKORN_GROUPS).and_then(task_groups))
                .filter(|(_, all)| all.len() > 1 && !pod.has(MIN_MEMBERS)),
            workload: pod.workload().filter(|_| has_workload),
            preferred: (preferred.filter(|key| !key.is_empty()).map(shortened))
                .take(MAX_TOPOLOGY_LEVELS + 1)
                .collect(),
            topology_marks: [required_mark, preferred_mark],
            lead: pod.lead(),
            gang,
            size,
            pod_group,
            required,
            unmet,
            is_gated,
        }))
    }

    /// For a pod that has not been converted.
    pub fn is_claimed_by(pod: &Value) -> bool {
        Mark::all().any(|mark| mark.is_on(pod))
    }

    /// The kinds of object from which the group of such a pod may get its size.
    pub fn kinds_named_by(pod: &Value) -> impl Iterator<Item = Kind> {
        let spoken = (DIALECTS.iter()).filter(|it| it.marks.iter().any(|mark| mark.is_on(pod)));
        spoken.filter_map(|it| {
            it.pod_group
                .or((it.naming == Naming::Workload).then_some(Kind::KueueWorkload))
        })
    }

    /// Its index among the pods of its controller.
    pub fn rank(labels: &Labels) -> Option<u32> {
        (RANK_LABELS.iter()).find_map(|key| labels.text(key)?.parse().ok())
    }
}
