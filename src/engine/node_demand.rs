//! Who waits and might need a new node, and what nodesift has put on pods to ask for one.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

use super::queue::{State, Unit};
use super::state::Engine;
use crate::model::placeholder::{MARKER_LABEL, PLACEHOLDER_LABEL};
use crate::model::{Pod, Sym};
use crate::planner::Assignment;

const BOUND_WITHIN: Duration = Duration::from_secs(2);

#[derive(Clone, Default, PartialEq)]
pub struct NodeDemand {
    /// In the order of the queue.
    pub waiting: Vec<Arc<Pod>>,
    /// Members that have had their nodes reserved for some seconds, as during kube-scheduler's backoff.
    pub slow_to_start: Vec<Arc<Pod>>,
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
            &self.slow_to_start,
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
        let is_on = self.settings.autoscalers.add_nodes;
        let units = || self.queue.iter().take_while(|_| is_on).map(|(_, it)| it);
        let is_slow = |pod: &&Arc<Pod>| {
            let reserved_at = self
                .cluster
                .placed(&pod.uid)
                .and_then(|(it, _)| it.placed_at());
            reserved_at.is_some_and(|it| now >= it + BOUND_WITHIN)
        };
        let gangs = units().filter_map(|it| it.gang.as_ref().filter(|_| it.permit().is_some()));
        let members = gangs.flat_map(|it| self.cluster.gangs().unbound.of(&it.id));
        let may_move = self.settings.moves_pods() && self.may_move(now);
        NodeDemand {
            waiting: units()
                .flat_map(|it| self.pods_without_prospect(it))
                .collect(),
            slow_to_start: members.filter(is_slow).cloned().collect(),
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
        if has_prospect || !unit.is_in_cache {
            return Vec::new();
        }
        let mut pods = unit.pending_pods(&self.cluster);
        pods.retain(|it| {
            it.status.nominated_node.is_none() && self.cluster.placed(&it.uid).is_none()
        });
        match (pods.iter()).any(|it| it.status.gated || it.status.last_attempt.is_some()) {
            true => pods,
            false => Vec::new(),
        }
    }

    /// Scores that spread pods would fill a gang's first new nodes while it waits for its last.
    pub fn spare_for_gangs(&mut self, nodes: &[Sym]) {
        self.cluster.set_awaited(nodes);
    }

    /// For the gangs that have waited long.
    pub fn kept_room(&self) -> Vec<Assignment> {
        self.queue.kept_room()
    }
}
