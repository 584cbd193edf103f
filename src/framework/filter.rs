//! What judges each node for one pod and one plugin.

use std::borrow::Cow;
use std::sync::Arc;

use fixedbitset::FixedBitSet;
use serde_json::Value;

use super::{Change, NodeView, Rejection};
use crate::cluster::{NodeId, Nodes};
use crate::model::Pod;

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

    /// For explanations: whatever in the pod's JSON, or about the node, bears on a rejection.
    /// The caller tries these and keeps the few that are needed, so a guess does no harm.
    fn suggestions(&self, _node: &NodeView, _pod: &Value) -> Vec<Change> {
        Vec::new()
    }

    /// For explanations: the missing share of each amount that the pod needs, summed.
    fn shortfall(&self, _node: &NodeView) -> f64 {
        0.0
    }

    /// Set when judging a node went wrong in a way that must fail the whole attempt.
    fn failure(&self) -> Option<String> {
        None
    }

    /// Whether a node may come to pass because some pod arrives or starts. Else only departures
    /// and changes to other objects make nodesift look at a rejected pod again.
    fn waits_for_pods(&self) -> bool {
        false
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
pub struct SetFilter<D, S> {
    pub allowed: Arc<FixedBitSet>,
    pub reason: &'static str,
    pub detail: D,
    pub suggestions: S,
}

impl<D: Fn(&NodeView) -> String, S: Fn(&NodeView) -> Vec<Change>> Filter for SetFilter<D, S> {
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

    fn suggestions(&self, node: &NodeView, _pod: &Value) -> Vec<Change> {
        (self.suggestions)(node)
    }
}
