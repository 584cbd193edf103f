//! The traits that a plugin implements.

use std::borrow::Cow;
use std::sync::Arc;
use std::time::Duration;

use fixedbitset::FixedBitSet;
use jiff::Timestamp;

use super::{NodeView, Profile, Rejection};
use crate::cluster::{Cluster, NodeId, Nodes};
use crate::model::{Kind, LoadSource, Object, Pod, Sym};

/// One attempt to place one pod. The cluster does not change while it lasts.
#[derive(Clone, Copy)]
pub struct Cycle<'a> {
    pub cluster: &'a Cluster,
    pub pod: &'a Pod,
    pub now: Timestamp,
}

/// A plugin overrides the parts that it has.
pub trait Plugin: Send + Sync {
    /// Does the work that depends on the pod alone, and returns what judges each node.
    fn pre_filter<'a>(&'a self, _cycle: Cycle<'a>) -> PreFilter<'a> {
        PreFilter::Skip
    }

    /// Writes a score from 0 to 100 for each of `nodes` into `scores`, which starts as zeros.
    fn score(&self, _cycle: Cycle, _nodes: &[NodeId], _scores: &mut [i64]) -> Scored {
        Scored::Skip
    }

    /// As [`Filter::record`], for the scores of the nodes that passed every filter.
    fn record_scores(&self, _cycle: Cycle, _nodes: &[NodeId]) {}

    /// Whether a node's score depends on nothing but that node with its pods, the Node objects,
    /// and the pod's requests and images. A simulation then keeps scores between replicas.
    fn scores_each_node_alone(&self) -> bool {
        false
    }

    /// What kind of rule the filter is for this pod.
    fn rule(&self, _cycle: Cycle) -> RuleKind {
        RuleKind::Placement
    }

    /// The kinds that it reads besides nodes and pods.
    fn needs(&self) -> Vec<Kind> {
        Vec::new()
    }

    /// Where the load of nodes must be read for it.
    fn load_source(&self) -> Option<&LoadSource> {
        None
    }

    /// Called once its profile is complete, and once for each list that it is in.
    fn join(&self, _profile: &Profile) {}

    /// Whether its verdicts can change while the cluster does not.
    fn changes_with_time(&self) -> bool {
        false
    }

    /// Whether it understands all that the pod asks of it.
    fn models(&self, _cycle: Cycle) -> bool {
        true
    }

    /// How long kube-scheduler may spend fixing this pod's claims to a node before it binds.
    fn claim_wait(&self, _cycle: Cycle) -> Option<Duration> {
        None
    }

    /// The pod's claims, and what they draw on, as they would be once bound or allocated for
    /// this node. For callers that stand in for kube-scheduler, and apply them.
    fn take(&self, _cycle: Cycle, _node: NodeId) -> Vec<Object> {
        Vec::new()
    }

    /// Turns preemption on for the profile.
    fn preemption(&self) -> Option<PreemptionLimits> {
        None
    }

    fn guard(&self) -> Option<&dyn Guard> {
        None
    }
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
    Fail(String),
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

pub trait Filter {
    /// Runs for every node of every request, so it allocates nothing.
    fn passes(&self, node: &NodeView) -> bool;

    /// Why a node that does not pass is rejected.
    fn rejection(&self, node: &NodeView) -> Rejection;

    /// For explanations: the reasons that hold as well, where `rejection` stops at the first.
    /// It may repeat that one.
    fn further_reasons(&self, _node: &NodeView) -> Vec<Cow<'static, str>> {
        Vec::new()
    }

    /// The figures and culprits behind one of the rejection's reasons.
    fn detail(&self, _node: &NodeView, _reason: &str) -> String {
        String::new()
    }

    /// Set when judging a node went wrong in a way that must fail the whole attempt.
    fn failure(&self) -> Option<String> {
        None
    }

    /// Whether no node passes without this pod of its own, which is then never a victim.
    fn relies_on(&self, _pod: &Pod) -> bool {
        false
    }

    /// The place to count and log: only the filter verb calls it, not explanations or reviews.
    /// `rejected` failed this filter, and `feasible` passed them all.
    fn record(&self, _rejected: &[NodeId], _feasible: &[NodeId]) {}

    /// Moves the nodes that do not pass to `rejected`. One virtual call serves them all.
    fn retain(&self, nodes: &Nodes, candidates: &mut Vec<NodeId>, rejected: &mut Vec<NodeId>) {
        sift(candidates, rejected, |id| {
            self.passes(&NodeView::new(nodes, id))
        });
    }
}

/// For [`Filter::retain`]. A test on one plain slice is faster than [`Filter::passes`].
#[inline]
pub fn sift(
    candidates: &mut Vec<NodeId>,
    rejected: &mut Vec<NodeId>,
    mut passes: impl FnMut(NodeId) -> bool,
) {
    let ids = candidates.as_mut_slice();
    // Often all pass, and then nothing is written.
    let Some(mut kept) = ids.iter().position(|&id| !passes(id)) else {
        return;
    };
    rejected.push(ids[kept]);
    for index in kept + 1..ids.len() {
        let id = ids[index];
        if passes(id) {
            ids[kept] = id;
            kept += 1;
        } else {
            rejected.push(id);
        }
    }
    candidates.truncate(kept);
}

/// Passes the members of a set of nodes, whatever pods are on them.
pub struct SetFilter<D> {
    pub allowed: Arc<FixedBitSet>,
    pub reason: &'static str,
    pub detail: D,
}

impl<D: Fn(&NodeView) -> String> Filter for SetFilter<D> {
    #[inline]
    fn passes(&self, node: &NodeView) -> bool {
        self.allowed.contains(node.id.index())
    }

    fn rejection(&self, _node: &NodeView) -> Rejection {
        Rejection::unresolvable(self.reason)
    }

    fn detail(&self, node: &NodeView, _reason: &str) -> String {
        (self.detail)(node)
    }
}

/// A search for victims stops at the larger of these many candidate nodes.
#[derive(Clone, Copy, Debug)]
pub struct PreemptionLimits {
    pub percentage: usize,
    pub absolute: usize,
}

/// Keeps pods from being preempted.
pub trait Guard {
    /// Whether `victim` is safe from the cycle's pod.
    fn spares(&self, cycle: Cycle, victim: &Pod) -> bool;

    /// Whether a PodDisruptionBudget is a rule, and not only a preference.
    fn keeps_budgets(&self) -> bool;
}
