//! Pods.

mod claims;
mod demand;
pub mod dialect;
mod document;
pub mod membership;
pub mod placeholder;
pub mod protection;
mod resize;
mod scheduling;

use std::fmt;
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};

pub use self::claims::{PodDeviceClaim, PodVolume};
pub(super) use self::demand::works_at_pod_level;
pub use self::demand::{Demand, Stated};
use self::membership::{GangId, Membership};
use self::protection::Protection;
pub use self::scheduling::{PodScheduled, SchedulingState};
use super::defaults::SYSTEM_CLASSES;
use super::meta::Owner;
use super::{
    AffinityTerm, Features, FieldError, Kind, Labels, Node, NodeAffinity, NodeTerm, ObjectKey,
    SpreadConstraint, Sym, TermKind, Toleration, untolerated,
};

pub type Uid = Arc<str>;

pub const DEFAULT_SCHEDULER: &str = "default-scheduler";

/// Cheap to clone: replicas and reserved copies share the spec.
#[derive(Clone, Debug, PartialEq)]
pub struct Pod {
    pub uid: Uid,
    pub name: Arc<str>,
    pub namespace: Sym,
    pub labels: Labels,
    pub controller: Option<Owner>,
    pub created: Option<Timestamp>,
    pub node_name: Option<Sym>,
    pub spec: Arc<PodSpec>,
    pub status: PodStatus,
    /// The JSON that it came from, kept only while the pod has no node.
    pub document: Option<Arc<str>>,
    /// Set for the few pods whose spec reads differently from one release to another.
    pub reading: Option<Arc<Reading>>,
}

/// The JSON that a pod's spec was read from, and by which rules.
#[derive(Debug, PartialEq)]
pub struct Reading {
    json: Arc<str>,
    features: Features,
}

/// One of Kubernetes' own pod groups, in the pod's namespace.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct PodGroup {
    pub name: Sym,
    /// With `workloadRef`, members are placed one by one and wait for each other. With
    /// `schedulingGroup`, one trial places them all, and is undone if it fails.
    pub waits_at_permit: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct PodSpec {
    pub scheduler_name: Sym,
    pub priority: i32,
    pub priority_class: Option<Sym>,
    pub may_preempt: bool,
    pub active_deadline: Option<SignedDuration>,
    pub demand: Demand,
    /// The extended resources of each container that keeps running, if it has several containers.
    pub resources_by_container: Box<[(Sym, i64)]>,
    pub ports: Vec<HostPort>,
    /// One for each container, init containers included, with its tag spelled out.
    pub images: Vec<Sym>,
    /// The same, for its image volumes.
    pub volume_images: Box<[Sym]>,
    /// What its node must have among `status.declaredFeatures`.
    pub required_features: Box<[&'static str]>,
    pub group: Option<PodGroup>,
    /// Never set beside `group`, which is kube-scheduler's to place.
    pub membership: Option<Arc<Membership>>,
    /// The host that Kueue has written into its node selector.
    pub pinned_by_kueue: Option<Sym>,
    pub tolerations: Vec<Toleration>,
    pub node_affinity: NodeAffinity,
    pub pod_affinity: Vec<AffinityTerm>,
    pub spread: Vec<SpreadConstraint>,
    /// Only those that can tie the pod to some nodes.
    pub volumes: Box<[PodVolume]>,
    pub device_claims: Box<[PodDeviceClaim]>,
    /// Fields and operators from a newer Kubernetes.
    pub unmodelled: Vec<String>,
    /// Whether one of those is in a required term of pod affinity or anti-affinity.
    pub has_unknown_affinity: bool,
    /// Whether one is in a spread constraint that may be hard.
    pub has_unknown_spread: bool,
}

/// Ends the message of the DisruptionTarget condition on nodesift's own victims.
pub const OWN_MARK_SUFFIX: &str = " (by nodesift)";

#[derive(Clone, Debug, Default, PartialEq)]
pub struct PodStatus {
    pub finished: bool,
    pub succeeded: bool,
    pub terminating: bool,
    /// When its grace period is over, if it is terminating.
    pub ends_by: Option<Timestamp>,
    /// Has a scheduling gate.
    pub gated: bool,
    /// Marked as the victim of a preemption.
    pub preempted: bool,
    /// Whether that mark is for one of nodesift's own evictions.
    pub is_marked_by_nodesift: bool,
    /// Whether somebody else has given it the condition DisruptionTarget, for whatever reason.
    pub is_marked_by_another: bool,
    /// In the phase Pending: it has no node yet, or its containers have not all started.
    pub is_pending: bool,
    /// Whether its spec has been changed since it was created, as by a resize in place.
    pub is_edited: bool,
    pub ready: bool,
    /// Whether it has the condition Ready at all, true or not.
    pub has_readiness: bool,
    /// Ready now or earlier, as far as is known.
    pub has_been_ready: bool,
    pub started: Option<Timestamp>,
    pub scheduled: Option<Timestamp>,
    pub last_attempt: Option<FailedAttempt>,
    /// A hash of its message, which tells most failures from the one before.
    pub last_message: u64,
    /// Whether kube-scheduler found victims in that attempt, but its call of the preempt verb failed.
    pub has_failed_preempt_call: bool,
    pub nominated_node: Option<Sym>,
    /// How often its index has failed, in a Job with `backoffLimitPerIndex`.
    pub index_failures: u32,
    pub protection: Protection,
}

/// How kube-scheduler's last failed attempt ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FailedAttempt {
    Unschedulable,
    Error,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct HostPort {
    pub port: i32,
    pub protocol: Sym,
    /// `None` for every address.
    pub address: Option<Sym>,
}

impl PodSpec {
    /// Whether a claim may be this pod's alone, so that no replica is judged alike.
    pub fn has_own_claims(&self) -> bool {
        let is_own = |volume: &PodVolume| matches!(volume, PodVolume::Ephemeral(_));
        !self.device_claims.is_empty() || self.volumes.iter().any(is_own)
    }

    /// Whether it has a required pod affinity or anti-affinity, or a spread that must hold.
    pub fn has_hard_rules_between_pods(&self) -> bool {
        let is_hard = |term: &AffinityTerm| !matches!(term.kind, TermKind::Preference(_));
        self.pod_affinity.iter().any(is_hard) || self.spread.iter().any(|it| it.hard)
    }

    /// Whether its selectors and tolerations let it onto the node.
    pub fn selects_and_tolerates(&self, node: &Node) -> bool {
        self.node_affinity.required.matches(node)
            && untolerated(&node.taints, &self.tolerations)
                .next()
                .is_none()
    }

    /// What it costs to hold the pod against one node and one other pod. Each term, constraint
    /// and toleration counts as one requirement, beside those of its selectors.
    pub fn requirement_count(&self) -> usize {
        let required = &self.node_affinity.required;
        let preferred = self.node_affinity.preferred.iter().map(|(_, term)| term);
        let terms = required.terms.iter().flatten().chain(preferred);
        let of_nodes: usize = terms.map(NodeTerm::requirement_count).sum();
        of_nodes
            + required.labels.requirement_count()
            + self.tolerations.len()
            + self.pod_requirement_count()
    }

    /// The part of that which concerns other pods.
    pub fn pod_requirement_count(&self) -> usize {
        let of_terms = (self.pod_affinity.iter()).map(AffinityTerm::requirement_count);
        let of_spread = (self.spread.iter()).map(|one| 1 + one.selector.requirement_count());
        of_terms.chain(of_spread).sum()
    }
}

impl HostPort {
    pub fn conflicts_with(&self, other: &Self) -> bool {
        self.port == other.port
            && self.protocol == other.protocol
            && (self.address.is_none() || other.address.is_none() || self.address == other.address)
    }
}

impl Pod {
    pub fn from_json(json: &str) -> Result<Self, FieldError> {
        document::read(json, Features::default())
    }

    /// This pod by other rules; `None` if they change nothing.
    pub fn under(&self, features: Features) -> Option<Self> {
        let reading = self.reading.as_ref().filter(|it| it.features != features)?;
        let Self { spec, reading, .. } = document::read(&reading.json, features).ok()?;
        Some(Self {
            spec,
            reading,
            ..self.clone()
        })
    }

    /// A pod written by hand has no UID, and goes by its name.
    pub fn identify(namespace: &str, name: &str, uid: &str) -> Uid {
        if uid.is_empty() {
            format!("{namespace}/{name}").into()
        } else {
            uid.into()
        }
    }

    pub fn key(&self) -> ObjectKey {
        ObjectKey {
            kind: Kind::Pod,
            namespace: self.namespace.clone(),
            id: self.uid.clone(),
        }
    }

    pub fn gang(&self) -> Option<&GangId> {
        let membership = self.spec.membership.as_ref();
        membership.filter(|it| !it.is_single).map(|it| &it.gang)
    }

    pub fn is_in_gang_with(&self, other: &Self) -> bool {
        self.gang().is_some() && self.gang() == other.gang()
    }

    /// This pod as it will be once bound.
    pub fn placed_on(&self, node: Sym, now: Timestamp) -> Self {
        let status = PodStatus {
            scheduled: Some(now),
            ..PodStatus::default()
        };
        Self {
            node_name: Some(node),
            status,
            document: None,
            ..self.clone()
        }
    }

    /// The pod that a controller would make in this one's place.
    pub fn replacement(&self) -> Self {
        Self {
            node_name: None,
            created: None,
            status: PodStatus::default(),
            ..self.clone()
        }
    }

    /// Whether another version of this pod is in others' way just as much, readiness aside.
    pub fn holds_the_same_as(&self, other: &Self) -> bool {
        let is_leaving = |pod: &Self| (pod.status.terminating, pod.status.preempted);
        self.node_name == other.node_name
            && self.labels == other.labels
            && self.spec == other.spec
            && is_leaving(self) == is_leaving(other)
    }

    /// When it got its node. A pod that was created with one was never scheduled.
    pub fn placed_at(&self) -> Option<Timestamp> {
        self.node_name.as_ref()?;
        let status = &self.status;
        status.scheduled.or(status.started).or(self.created)
    }

    /// Whether it has no node, and is still to get one.
    pub fn awaits_node(&self) -> bool {
        self.node_name.is_none() && !self.status.terminating && !self.status.finished
    }

    /// Whether it counts as running. A pod written by hand has no status, and is taken to run.
    pub fn is_available(&self) -> bool {
        self.node_name.is_some() && (self.status.ready || self.status.started.is_none())
    }

    /// Whether it serves now. Unlike [`Pod::is_available`], a pod that is about to start does not.
    pub fn is_serving(&self) -> bool {
        let status = &self.status;
        let is_unreported = !status.has_readiness && !status.is_pending;
        self.is_available() && !status.terminating && (status.ready || is_unreported)
    }

    /// Whether it is terminating and worth waiting for: it has no long grace period left, and is not stuck.
    pub fn leaves_soon(&self, now: Timestamp) -> bool {
        const WITHIN: SignedDuration = SignedDuration::from_mins(2);
        (self.status.ends_by).is_some_and(|it| it.duration_since(now).abs() < WITHIN)
    }

    /// Whether its controller makes pods that stand in for each other.
    pub fn is_replica(&self) -> bool {
        let kinds = ["ReplicaSet", "ReplicationController", "StatefulSet"];
        (self.controller.as_ref()).is_some_and(|owner| kinds.contains(&owner.kind.as_str()))
    }

    /// A DaemonSet's pod or a static one, which is there only because its node is.
    pub fn belongs_to_node(&self) -> bool {
        (self.controller.as_ref())
            .is_some_and(|owner| matches!(owner.kind.as_str(), "DaemonSet" | "Node"))
    }

    /// For a pod that waits. One of negative priority is a placeholder, which waits so that a node is added.
    pub fn is_worth_moves(&self) -> bool {
        self.spec.priority >= 0 && self.spec.group.is_none() && self.status.nominated_node.is_none()
    }

    pub fn is_system_critical(&self) -> bool {
        let class = self.spec.priority_class.as_deref();
        (SYSTEM_CLASSES.iter())
            .any(|&(name, value)| self.spec.priority >= value || class == Some(name))
    }
}

impl fmt::Display for Pod {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.namespace, self.name)
    }
}
