//! Which nodes one autoscaler can be expected to keep, and which a mark could make it keep.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use crate::cluster::{NodeId, Nodes};
use crate::model::Pod;
use crate::model::protection::OPT_OUTS;
use crate::sandbox::usage::{Share, resources_in_use};
use crate::workload::disruption::{Flux, flux, is_control_plane, is_moved_by_drain, pool_of};

/// Some pods of each of some nodes.
pub type Kept = BTreeMap<NodeId, Vec<Arc<Pod>>>;

pub fn is_marked(pod: &Pod) -> bool {
    pod.status.protection.signed_by.is_some()
}

#[derive(PartialEq)]
pub struct Prospects {
    /// It removes none of these, whatever the search finds.
    pub pinned: BTreeSet<NodeId>,
    /// The pods under a policy that can be given its mark, where nobody else keeps their node.
    pub markable: Kept,
    /// The nodes that stay, or can be made to.
    pub lasting: BTreeSet<NodeId>,
    /// Those that are taken to go, although nothing shows that yet.
    pub dropped: Vec<NodeId>,
}

impl Prospects {
    /// `autoscaler` is a place in [`OPT_OUTS`]. `ruled` are the pods under a policy, and `hostile`
    /// the nodes that are known to refuse some of them.
    pub fn new(
        nodes: &Nodes,
        autoscaler: usize,
        ruled: &Kept,
        hostile: &BTreeSet<NodeId>,
        is_member: impl Fn(&Pod) -> bool,
    ) -> Self {
        let opted_out = |pod: &Pod| pod.status.protection.opted_out_by_others(autoscaler);
        let has = |id, is_wanted: &dyn Fn(&Pod) -> bool| {
            (nodes.pods(id).iter()).any(|it| is_moved_by_drain(it) && is_wanted(it))
        };
        let held_by_others = nodes.iter().filter(|(id, node)| {
            is_control_plane(node)
                || node.annotations.text(OPT_OUTS[autoscaler].node_key) == Some("true")
                || has(*id, &|it| opted_out(it) == Some(true))
        });
        let mut pinned = BTreeSet::from_iter(held_by_others.map(|(id, _)| id));
        let mut markable = ruled.clone();
        markable.retain(|id, pods| {
            pods.retain(|it| opted_out(it).is_none());
            !pods.is_empty() && !pinned.contains(id)
        });
        pinned.extend(
            nodes
                .ids()
                .filter(|id| has(*id, &|it| is_member(it) && opted_out(it).is_none())),
        );

        let open = (nodes.iter())
            .filter(|(_, it)| !it.unschedulable && !flux(it).is_some_and(Flux::loses_pods));
        let mut lasting = BTreeSet::from_iter(open.map(|(id, _)| id));
        let may_go = |id: &NodeId| !pinned.contains(id) && !markable.contains_key(id);
        let mut dropped = surplus(nodes, &lasting, hostile, |id| {
            may_go(id) && !ruled.contains_key(id)
        });
        dropped.extend(ruled.keys().filter(|id| may_go(id) && lasting.contains(id)));
        for id in &dropped {
            lasting.remove(id);
        }
        Self {
            pinned,
            markable,
            lasting,
            dropped,
        }
    }

    /// The pods to mark on a node that must stay for the sake of those `refused`, if any are.
    /// They may have come to it only in the search, or have somebody else's annotation.
    pub fn keepers(
        &self,
        node: NodeId,
        mut refused: Vec<Arc<Pod>>,
    ) -> Option<(NodeId, Vec<Arc<Pod>>)> {
        let markable = self.markable.get(&node).filter(|_| !refused.is_empty())?;
        refused.retain(|it| markable.iter().any(|own| own.uid == it.uid));
        let stand_in = markable.iter().max_by_key(|it| (is_marked(it), &it.uid));
        refused.extend(stand_in.filter(|_| refused.is_empty()).cloned());
        Some((node, refused))
    }
}

/// The empty nodes, and then as many as leave each pool room for its requests. At worst the `hostile`
/// ones stay, and of the others the emptiest go first.
fn surplus(
    nodes: &Nodes,
    open: &BTreeSet<NodeId>,
    hostile: &BTreeSet<NodeId>,
    may_go: impl Fn(&NodeId) -> bool,
) -> Vec<NodeId> {
    let names = resources_in_use(nodes.ids().map(|id| nodes.usage(id)));
    let shares =
        |id| (names.iter()).map(move |it| Share::of(nodes.usage(id), nodes.allocatable(id), it));
    let pool = |id| nodes.get(id).map(|it| pool_of(it));
    let mut spare = BTreeMap::new();
    for &id in open {
        let sums = spare
            .entry(pool(id))
            .or_insert_with(|| vec![0.0; names.len()]);
        (sums.iter_mut().zip(shares(id)))
            .for_each(|(sum, it)| *sum += it.allocatable as f64 - it.requested as f64);
    }
    let fullness = |id| {
        let each = shares(id).map(|it| it.requested as f64 / it.allocatable.max(1) as f64);
        // The bits of a float that is not negative sort as the float does.
        each.fold(0.0, f64::max).to_bits()
    };
    let mut surplus = Vec::from_iter(open.iter().copied().filter(may_go));
    surplus.sort_by_cached_key(|id| (hostile.contains(id), fullness(*id)));
    surplus.retain(|&id| {
        let sums = spare.entry(pool(id)).or_default();
        let goes = !nodes.is_in_use(id)
            || (sums.iter().zip(shares(id))).all(|(sum, it)| *sum >= it.allocatable as f64);
        for (sum, it) in sums.iter_mut().zip(shares(id)).filter(|_| goes) {
            *sum = (*sum - it.allocatable as f64).max(0.0);
        }
        goes
    });
    surplus
}
