//! The nodes that kube-scheduler has lately offered for any pod of a profile. Such a node passes the
//! rules that only kube-scheduler's own configuration has, like an `addedAffinity`.

use std::time::Duration;

use foldhash::HashMap;
use jiff::Timestamp;

use crate::cluster::{NodeId, Nodes};
use crate::model::Sym;

/// kube-scheduler may be restarted with another configuration.
const OFFER_LIFE: Duration = Duration::from_mins(10);

/// By scheduler name, and then by the node's id: when it was last offered.
#[derive(Default)]
pub struct OfferedNodes(HashMap<Sym, Vec<Timestamp>>);

impl OfferedNodes {
    pub fn note(
        &mut self,
        scheduler: &Sym,
        nodes: &Nodes,
        names: &[impl AsRef<str>],
        now: Timestamp,
    ) {
        let times = self.0.entry(scheduler.clone()).or_default();
        times.resize(times.len().max(nodes.id_limit()), Timestamp::MIN);
        (nodes.id_of_each(names).flatten()).for_each(|id| times[id.index()] = now);
    }

    /// For a node that is new or has changed.
    pub fn forget(&mut self, node: NodeId) {
        let times = self
            .0
            .values_mut()
            .filter_map(|it| it.get_mut(node.index()));
        times.for_each(|time| *time = Timestamp::MIN);
    }

    pub fn of(&self, scheduler: &Sym, nodes: &Nodes, now: Timestamp) -> Vec<NodeId> {
        let times = self.0.get(scheduler).map_or(&[][..], Vec::as_slice);
        let since = now - OFFER_LIFE;
        let is_recent = |id: &NodeId| times.get(id.index()).is_some_and(|at| *at > since);
        nodes.ids().filter(is_recent).collect()
    }
}
