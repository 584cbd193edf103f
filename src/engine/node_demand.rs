//! Who waits and might need a new node, and what nodesift has put on pods to ask for one.

use std::sync::Arc;

use jiff::Timestamp;

use super::queue::{State, Unit};
use super::state::Engine;
use crate::model::placeholder::{MARKER_LABEL, PLACEHOLDER_LABEL};
use crate::model::{Pod, Sym};
use crate::planner::Assignment;
use crate::planner::gang::Gang;

#[derive(Clone, Default, PartialEq)]
pub struct NodeDemand {
    /// In the order of the queue.
    pub waiting: Vec<Arc<Pod>>,
    pub placeholders: Vec<Arc<Pod>>,
    pub markers: Vec<Arc<Pod>>,
    pub gated: Vec<Arc<Pod>>,
    /// When the cluster was listed for the last plan of moves, if moves may make room.
    pub planned_at: Option<Timestamp>,
}

impl NodeDemand {
    pub fn is_empty(&self) -> bool {
        [
            &self.waiting,
            &self.placeholders,
            &self.markers,
            &self.gated,
        ]
        .iter()
        .all(|it| it.is_empty())
    }
}

impl Engine {
    /// For each version of a pod.
    pub(super) fn note_for_orders(&mut self, pod: &Pod) {
        let has_trace =
            pod.is_placeholder() || pod.labels.text(MARKER_LABEL).is_some() || pod.has_own_gate();
        if has_trace && !pod.status.finished {
            self.ordering.insert(pod.uid.clone());
        } else {
            self.ordering.remove(&pod.uid);
        }
    }

    /// `id` is the value of this installation's labels.
    pub fn node_demand(&self, installation: &Sym, id: &str, now: Timestamp) -> NodeDemand {
        let is_own = self.looks_after(installation);
        let traces = |is_meant: &dyn Fn(&Pod) -> bool| {
            let pods = self.ordering.iter().filter_map(|uid| self.cluster.pod(uid));
            Vec::from_iter(pods.filter(|it| is_meant(it)).cloned())
        };
        let has_label = |pod: &Pod, key| pod.labels.text(key) == Some(id);
        let units = self.queue.iter().map(|(_, unit)| unit);
        let moves = self.settings.rebalance.as_ref();
        let may_move = moves.is_some_and(|it| !it.is_dry_run) && self.may_move(now);
        NodeDemand {
            waiting: match self.settings.autoscalers.add_nodes {
                true => units
                    .flat_map(|it| self.pods_without_prospect(it))
                    .collect(),
                false => Vec::new(),
            },
            placeholders: traces(&|it| it.is_placeholder() && has_label(it, PLACEHOLDER_LABEL)),
            markers: traces(&|it| has_label(it, MARKER_LABEL)),
            gated: traces(&|it| it.status.gated && is_own(it) && it.has_own_gate()),
            planned_at: may_move.then_some(self.moves.listed_at),
        }
    }

    /// None if kube-scheduler has yet to try the unit, or room is being made for it.
    fn pods_without_prospect(&self, unit: &Unit) -> Vec<Arc<Pod>> {
        let has_prospect = match unit.state() {
            State::KeepingRoom(_) => false,
            State::SchedulerPreempts(..) | State::Starting(_) => true,
            state => state.held().is_some(),
        };
        let mut pods = match &unit.gang {
            _ if has_prospect || !unit.is_in_cache => return Vec::new(),
            Some(gang) => Gang::unplaced(&self.cluster, &gang.id),
            None => vec![unit.pod.clone()],
        };
        pods.retain(|it| {
            it.status.nominated_node.is_none() && self.cluster.placed(&it.uid).is_none()
        });
        match (pods.iter()).any(|it| it.status.gated || it.status.last_attempt.is_some()) {
            true => pods,
            false => Vec::new(),
        }
    }

    /// Scores that spread pods would fill a gang's first new nodes while it waits for its last.
    pub fn spare_for_gangs(&mut self, nodes: Vec<Sym>) {
        for node in std::mem::replace(&mut self.awaited_nodes, nodes) {
            self.cluster.set_spared(&node, false);
        }
        (self.awaited_nodes.iter()).for_each(|node| self.cluster.set_spared(node, true));
    }

    /// For the gangs that have waited long.
    pub fn kept_room(&self) -> Vec<Assignment> {
        self.queue.kept_room()
    }
}
