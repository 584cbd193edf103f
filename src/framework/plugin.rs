//! The traits that a plugin implements.

use std::hash::DefaultHasher;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

use super::{Filter, Rejection};
use crate::cluster::{Cluster, NodeId, Nodes, TeamRules};
use crate::model::{Feature, Kind, LoadSource, NeededField, Object, Pod, Selector, Sym};

/// One attempt to place one pod. The cluster does not change while it lasts.
#[derive(Clone, Copy)]
pub struct Cycle<'a> {
    pub cluster: &'a Cluster,
    pub pod: &'a Pod,
    pub now: Timestamp,
}

impl<'a> Cycle<'a> {
    pub fn nodes(self) -> &'a Nodes {
        self.cluster.nodes()
    }

    pub fn has(self, feature: Feature) -> bool {
        self.cluster.features().has(feature)
    }
}

/// What holds of a plugin for every pod and cluster.
#[derive(Clone, Default)]
pub struct Facts {
    /// The kinds that it reads besides nodes and pods.
    pub needs: Vec<Kind>,
    /// The fields that its arguments make it read, which a snapshot may lack.
    pub needed_fields: Vec<NeededField>,
    /// Where the load of nodes must be read for it.
    pub load_source: Option<LoadSource>,
    /// Whether its verdicts can change while the cluster does not.
    pub changes_with_time: bool,
    /// Whether a node that it rejects will pass before long, with nobody's help.
    pub clears_by_itself: bool,
    /// Whether that is because it counts the pods that are starting, which a gang's members do all at once.
    pub counts_starting_pods: bool,
    /// Turns preemption on for the profile.
    pub preemption: Option<PreemptionLimits>,
    /// Has the engine place the profile's gangs as wholes.
    pub gangs: Option<GangRules>,
    /// Has the engine order waiting units by their teams' shares.
    pub teams: Option<Arc<TeamRules>>,
    /// Whether the kubelet makes the same check, so that it holds for a pod that names its node.
    pub is_checked_by_kubelet: bool,
    /// Whether pods that it passed one after another may fail it once all of them are placed.
    pub depends_on_order: bool,
    /// Whether its arguments leave its filter nothing to reject.
    pub only_scores: bool,
    /// The pods that share a limit although they are on different nodes.
    pub shared_limits: Vec<Selector>,
}

impl Facts {
    pub fn needing(kinds: &[Kind]) -> Self {
        Self {
            needs: kinds.into(),
            ..Self::default()
        }
    }

    pub fn checked_by_kubelet() -> Self {
        Self {
            is_checked_by_kubelet: true,
            ..Self::default()
        }
    }
}

/// A plugin overrides the parts that it has.
pub trait Plugin: Send + Sync {
    /// Asked once, when the profile is built.
    fn facts(&self) -> Facts {
        Facts::default()
    }

    /// Does the work that depends on the pod alone, and returns what judges each node.
    fn pre_filter<'a>(&'a self, _cycle: Cycle<'a>) -> PreFilter<'a> {
        PreFilter::Skip
    }

    /// What kind of rule the filter is for this pod.
    fn rule(&self, _cycle: Cycle) -> RuleKind {
        RuleKind::Placement
    }

    /// Pods are taken to get one verdict if they agree in namespace, labels, controller and spec.
    /// A filter that reads more of a pod feeds that to `hasher`.
    fn hash_further_inputs(&self, _cycle: Cycle, _hasher: &mut DefaultHasher) {}

    /// Whether it understands all that the pod asks of it.
    fn models(&self, _cycle: Cycle) -> bool {
        true
    }

    /// Writes a score from 0 to 100 for each of `nodes` into `scores`, which starts as zeros.
    fn score(&self, _cycle: Cycle, _nodes: &[NodeId], _scores: &mut [i64]) -> Scored {
        Scored::Skip
    }

    /// For explanations: the figures behind a node's score.
    fn score_detail(&self, _cycle: Cycle, _node: NodeId) -> Option<String> {
        None
    }

    /// As [`Filter::record`], for the scores of the nodes that passed every filter.
    fn record_scores(&self, _cycle: Cycle, _nodes: &[NodeId]) {}

    fn claim_binder(&self) -> Option<&dyn ClaimBinder> {
        None
    }

    fn guard(&self) -> Option<&dyn Guard> {
        None
    }
}

/// The part of a plugin that ties a pod's volumes or devices to its node.
pub trait ClaimBinder {
    /// How long kube-scheduler may spend on that before it binds; `None` if it is done already.
    fn wait(&self, cycle: Cycle) -> Option<Duration>;

    /// The only node that one of the pod's claims leaves it, once that is bound, allocated or being
    /// provisioned.
    fn fixed_node(&self, cycle: Cycle) -> Option<NodeId>;

    /// Whether one of the pod's claims has been given a volume or devices, and is not ready yet.
    fn has_begun(&self, cycle: Cycle) -> bool;

    /// The pod's claims, and what they draw on, as they would be once bound or allocated for
    /// this node.
    fn take(&self, cycle: Cycle, node: NodeId) -> Vec<Object>;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RuleKind {
    /// Left out of the recheck at bind: it depends on the order of placements, as spread does,
    /// or on claims that are bound by then.
    Placement,
    /// Holds in any order, so bind checks it again.
    Capacity,
    /// As `Capacity`, and unknown to kube-scheduler: a pod with unbound claims is given one
    /// reserved node, since a refusal at bind would come too late.
    Policy,
}

pub enum PreFilter<'a> {
    /// Every node passes.
    Skip,
    Filter(Box<dyn Filter + 'a>),
    /// Only the named nodes can pass, and those if the filter agrees.
    Narrow(Vec<Sym>, Box<dyn Filter + 'a>),
    /// No node passes.
    Reject(Rejection),
}

impl<'a> PreFilter<'a> {
    pub fn filter(filter: impl Filter + 'a) -> Self {
        Self::Filter(Box::new(filter))
    }
}

pub enum Scored {
    Skip,
    Done,
    Fail(String),
}

/// A search for victims stops at the larger of these many candidate nodes.
#[derive(Clone, Copy, Debug)]
pub struct PreemptionLimits {
    pub percentage: usize,
    pub absolute: usize,
}

impl PreemptionLimits {
    pub const DEFAULT: Self = Self {
        percentage: 10,
        absolute: 100,
    };
}

#[derive(Clone, Copy, Debug)]
pub struct GangRules {
    /// How long a planned gang holds its room while no member gets any further.
    pub patience: Duration,
    /// How long it then waits before it is planned again.
    pub backoff: Duration,
    pub keep_room_after: Duration,
    pub restart_after: Option<Duration>,
}

/// Keeps pods from being preempted.
pub trait Guard {
    /// Whether `victim` is safe from the cycle's pod.
    fn spares(&self, cycle: Cycle, victim: &Pod) -> bool;

    /// Whether a PodDisruptionBudget is a rule, and not only a preference.
    fn keeps_budgets(&self) -> bool;
}
