//! Sharing nodes with another scheduler.
//!
//! Neither sees the other's choices until they are bound. If both take the last room of a node, its
//! kubelet fails the pod that comes second. So nodesift lets the other go first for a moment. It
//! rejects no node for this, since a rejection could cost the pod its turn or lead to an eviction.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

use super::ledger::Replicas;
use super::offer::Offer;
use super::settings::Settings;
use super::state::Engine;
use crate::cluster::NodeId;
use crate::framework::{Profile, Scope};
use crate::model::Pod;
use crate::planner::{Attempt, Ties, attempt};

/// kube-scheduler waits 900 ms for an ignorable extender.
const LONGEST_WAIT: Duration = Duration::from_millis(400);
/// Bounds what one call spends on a backlog of unlike pods.
const SPECS_AT_ONCE: usize = 8;
/// The kubelet's default limit.
const PODS_ON_A_NODE: usize = 110;

impl Engine {
    /// For each change of a pod, once the cluster has it. `new` is `None` for one that is gone.
    pub(super) fn follow_foreign(
        &mut self,
        old: Option<&Pod>,
        new: Option<&Arc<Pod>>,
        now: Timestamp,
    ) {
        let is_waiting = |pod: &Pod| pod.awaits_node() && !pod.status.gated;
        let waiting = new.filter(|it| is_waiting(it) && !self.is_own(&it.spec));
        if let Some(old) = old.filter(|it| is_waiting(it)) {
            if new.is_some_and(|it| it.node_name.is_some() && !self.is_own(&it.spec)) {
                self.foreign.note_bound(old, now);
            }
            if waiting.is_none_or(|it| it.spec != old.spec) {
                self.foreign.remove(old);
            }
        }
        if let Some(pod) = waiting.filter(|_| self.setup.is_watched) {
            let is_tried = old.is_some_and(|it| it.status.last_message != pod.status.last_message);
            self.foreign.insert(pod, is_tried, now);
        }
    }

    /// Whether a filter call that has waited this long is to wait on, for another scheduler's pods.
    pub fn lets_others_go_first(
        &mut self,
        pod: &Pod,
        names: &[impl AsRef<str>],
        waited: Duration,
        now: Timestamp,
    ) -> bool {
        if !self.has_foreign_pods_that_fit(now) {
            return false;
        }
        let choose = |attempt: Attempt| {
            let offer = Offer::new(attempt.nodes(), names);
            let feasible = attempt.feasible(offer.ids).ok()?;
            attempt.choose(&feasible, &mut Ties::First).ok()?
        };
        let profile = self.settings.profile_for(pod);
        let node = match self.reservations.get(&pod.uid) {
            Some(reserved) => self.cluster.nodes().id(reserved.node()),
            None => attempt(&mut self.cluster, profile, pod, now, choose),
        };
        let is_contested = node.is_some_and(|node| self.has_rivals_for(node, pod, now));
        if is_contested && waited >= LONGEST_WAIT {
            self.foreign.note_left_waiting(now - LONGEST_WAIT, now);
            return false;
        }
        is_contested
    }

    /// Whether the pod would take room on this node that another scheduler may be giving away.
    pub(super) fn is_contested(&mut self, node: NodeId, pod: &Pod, now: Timestamp) -> bool {
        self.has_foreign_pods_that_fit(now) && self.has_rivals_for(node, pod, now)
    }

    /// Most pods that stay Pending fit nowhere, which holds until some room is freed.
    fn has_foreign_pods_that_fit(&mut self, now: Timestamp) -> bool {
        let generation = self.cluster.generation();
        let mut outdated = Vec::from_iter(self.foreign.by_spec.values_mut().filter(|it| {
            it.is_expected()
                && (it.room_found_at).is_none_or(|(_, then)| generation.has_freed_since(then))
        }));
        outdated.sort_by_key(|it| it.room_found_at.map(|(time, _)| time));
        if !outdated.is_empty() {
            let stock = without_policies(&self.settings);
            for replicas in outdated.into_iter().take(SPECS_AT_ONCE) {
                let feasible = |it: Attempt| it.feasible(it.nodes().ids().collect()).ok();
                let room = (replicas.pods.values().next())
                    .and_then(|pod| attempt(&mut self.cluster, &stock, pod, now, feasible));
                replicas.room = room.unwrap_or_default();
                replicas.room_found_at = Some((now, generation));
            }
        }
        (self.foreign.by_spec.values()).any(|it| it.is_expected() && !it.room.is_empty())
    }

    /// Whether the pod would not fit beside the foreign pods that may go to this node.
    fn has_rivals_for(&mut self, node: NodeId, pod: &Pod, now: Timestamp) -> bool {
        let stock = without_policies(&self.settings);
        let mut arrivals = Vec::new();
        let candidates = (self.foreign.by_spec.values())
            .filter(|it| it.is_expected() && it.room.contains(&node));
        for Replicas { pods, room, .. } in candidates.take(SPECS_AT_ONCE) {
            let fits = |it: Attempt| it.feasible(vec![node]).is_ok_and(|it| !it.is_empty());
            let first = pods.values().next();
            if first.is_some_and(|it| attempt(&mut self.cluster, &stock, it, now, fits)) {
                // Twice an even share, since its scheduler prefers some nodes.
                let share = (2 * pods.len()).div_ceil(room.len()).min(PODS_ON_A_NODE);
                arrivals.extend(pods.values().take(share).cloned());
            }
        }
        let fits_beside = |it: Attempt| it.filters_in(Scope::Recheck).fits_beside(node, &arrivals);
        !arrivals.is_empty() && !attempt(&mut self.cluster, &stock, pod, now, fits_beside)
    }
}

/// Neither another scheduler nor a kubelet knows nodesift's policies.
fn without_policies(settings: &Settings) -> Profile {
    settings.profiles[0].keeping_filters(|it| it.is_in_tree)
}
