//! The nodes that a request offers.

use std::sync::Arc;

use jiff::Timestamp;

use crate::cluster::{Cluster, NodeId, Nodes};
use crate::framework::Profile;
use crate::model::{Node, Pod};
use crate::planner::{Attempt, attempt};

/// kube-scheduler offers a sample only if more nodes than these fit.
pub const UNSAMPLED_NODES: usize = 100;

/// The offered names that the cache knows, once each.
pub struct Offer {
    pub ids: Vec<NodeId>,
    /// Where each node stands in the request, by its id.
    positions: Vec<u32>,
    pub unknown: Vec<usize>,
}

impl Offer {
    pub fn new(nodes: &Nodes, names: &[impl AsRef<str>]) -> Self {
        let mut offer = Self {
            ids: Vec::with_capacity(names.len()),
            positions: vec![u32::MAX; nodes.id_limit()],
            unknown: Vec::new(),
        };
        for (position, id) in nodes.id_of_each(names).enumerate() {
            match id {
                None => offer.unknown.push(position),
                Some(id) if offer.positions[id.index()] == u32::MAX => {
                    offer.positions[id.index()] = position as u32;
                    offer.ids.push(id);
                }
                Some(_) => {}
            }
        }
        offer
    }

    pub fn position(&self, id: NodeId) -> usize {
        self.positions[id.index()] as usize
    }
}

/// An attempt in which a request's own Node objects stand in for the cached ones.
pub fn attempt_among<T>(
    objects: &[Arc<Node>],
    cluster: &mut Cluster,
    profile: &Profile,
    pod: &Pod,
    now: Timestamp,
    look: impl FnOnce(Attempt) -> T,
) -> T {
    let mut cluster = cluster.transaction();
    objects
        .iter()
        .for_each(|node| cluster.apply(node.clone().into()));
    attempt(&mut cluster, profile, pod, now, look)
}
