//! What moves mean for the pods that arrive meanwhile: a replacement gets the place that is held
//! for it, and no other pod waits so that a node can be emptied.

use std::sync::Arc;

use jiff::Timestamp;

use crate::cluster::Cluster;
use crate::engine::ledger::{ActiveMove, RELEASED_FROM};
use crate::engine::state::Engine;
use crate::framework::Scope;
use crate::metrics::Stop;
use crate::model::{Pod, Sym};
use crate::planner::{Attempt, PlannedMove, attempt};

#[derive(PartialEq)]
pub(in crate::engine) enum Steering {
    Anywhere,
    To(Sym),
    /// Until the pod that it replaces has gone.
    Wait,
}

/// A place that is held for the sake of a waiting unit goes only to a more important pod.
pub(super) fn gives_way(planned: &PlannedMove, pod: &Pod) -> bool {
    (planned.room_for.as_ref()).is_none_or(|it| pod.spec.priority > it.spec.priority)
}

impl Engine {
    /// For each version of a pod, before the cluster has it.
    pub(in crate::engine) fn note_for_moves(&mut self, pod: &Pod) {
        if pod.labels.text(RELEASED_FROM).is_some() {
            self.moves.released.entry(pod.uid.clone()).or_default();
        } else {
            self.moves.released.remove(&pod.uid);
        }
        let old = self.cluster.pod(&pod.uid);
        let (is_new, is_newly_bound) = (self.is_new(pod), self.is_newly_bound(pod));
        let had_failed = old.is_some_and(|it| it.status.last_attempt.is_some());
        self.moves.first_failures += u64::from(pod.status.last_attempt.is_some() && !had_failed);
        if is_new {
            self.moves.note_new_pod(pod);
        }
        if pod.status.terminating || pod.status.finished {
            self.note_departure(&pod.uid);
        }
        match &pod.node_name {
            Some(node) if is_newly_bound && !pod.belongs_to_node() => {
                if self.hand_over(pod).is_none() {
                    self.moves.arrived.clear();
                }
                self.cluster.set_spared(node, false);
            }
            // A group would be reviewed only after single pods had taken the room that is left.
            None if is_new && self.settings.gang_of(pod).is_some() => self.empty_no_further_node(),
            _ => {}
        }
    }

    /// Before the cluster learns that the pod is ending or gone.
    pub(in crate::engine) fn note_departure(&mut self, uid: &str) {
        let was_running = |it: &Arc<Pod>| it.node_name.is_some() && !it.status.terminating;
        if !self.moves.arrived.is_empty()
            && self.cluster.pod(uid).is_some_and(was_running)
            && !self.moves.is_moving(uid)
        {
            self.moves.arrived.clear();
        }
    }

    /// For a filter call.
    pub(in crate::engine) fn steer(&mut self, pod: &Pod, now: Timestamp) -> Steering {
        self.moves.awaits_scheduler = false;
        if self.cluster.pod(&pod.uid).is_none() {
            self.moves.note_new_pod(pod);
        }
        let mut moves = self.moves.active.iter_mut();
        if let Some(own) = moves.find(|it| it.replacement.as_ref() == Some(&pod.uid)) {
            own.was_steered = true;
        }
        if self.waits_for_predecessor(pod, now) {
            return Steering::Wait;
        }
        self.hand_over(pod).map_or(Steering::Anywhere, Steering::To)
    }

    /// Whether only the terminating pod that it replaces keeps the pod from its place, as under a rule for their zone.
    pub(in crate::engine) fn waits_for_predecessor(&mut self, pod: &Pod, now: Timestamp) -> bool {
        let Some(own) = self
            .moves
            .of_replacement(pod)
            .filter(|it| !it.plan.starts_first)
        else {
            return false;
        };
        let (profile, mut cluster) = (self.settings.profile_for(pod), self.cluster.transaction());
        let fits = |cluster: &mut Cluster| {
            attempt(cluster, profile, pod, now, |it| {
                it.check(&own.plan.to, Scope::Everything).is_ok()
            })
        };
        own.plan.release_place(&mut cluster);
        if fits(&mut cluster) {
            return false;
        }
        cluster.remove(&own.plan.pod.key());
        fits(&mut cluster)
    }

    pub(in crate::engine) fn hand_over(&mut self, pod: &Pod) -> Option<Sym> {
        let own = self.moves.of_replacement(pod)?;
        own.plan.release_place(&mut self.cluster);
        Some(own.plan.to.clone())
    }

    fn holding_moves(&self) -> impl Iterator<Item = &ActiveMove> {
        let holds =
            |it: &PlannedMove| self.cluster.nomination(&it.placeholder_uid()) == Some(&it.to);
        self.moves.active.iter().filter(move |it| holds(&it.plan))
    }

    pub(super) fn held_places(&self) -> impl Iterator<Item = &PlannedMove> {
        self.holding_moves().map(|it| &it.plan)
    }

    #[cfg(test)]
    pub fn holds_place_against(&self, pod: &Pod) -> bool {
        self.held_places().any(|it| !gives_way(it, pod))
    }

    fn places_open_to(&self, pod: &Pod) -> impl Iterator<Item = &ActiveMove> {
        self.holding_moves().filter(|it| gives_way(&it.plan, pod))
    }

    /// Whether the replacement would fit where the old pod was, and take nothing from a unit that waits for that.
    fn could_return(&mut self, planned: &PlannedMove, now: Timestamp) -> bool {
        let pod = planned.out_of_turn();
        let fits = |it: Attempt| it.check(&planned.from, Scope::Planned).is_ok();
        planned.room_for.is_none()
            && attempt(
                &mut self.cluster,
                self.settings.profile_for(&pod),
                &pod,
                now,
                fits,
            )
    }

    /// Looks again at a pod that has no room, as if no place were held. If `look` finds something
    /// then, the places are given up. A pod that has been evicted must have one, so its place is
    /// given up only for its old one.
    pub(in crate::engine) fn without_held_places<T>(
        &mut self,
        pod: &Arc<Pod>,
        now: Timestamp,
        look: impl FnOnce(&mut Self) -> Option<T>,
    ) -> Option<T> {
        let is_evicted = |it: &ActiveMove| it.is_under_way() && !it.plan.starts_first;
        let mut held = Vec::from_iter(
            self.places_open_to(pod)
                .map(|it| (it.plan.clone(), is_evicted(it))),
        );
        held.retain(|(planned, is_evicted)| {
            let is_given_up = !is_evicted || self.could_return(planned, now);
            match (is_given_up, is_evicted) {
                (true, true) => {
                    (self.cluster).nominate(planned.placeholder().pod, planned.from.clone())
                }
                (true, false) => planned.release_place(&mut self.cluster),
                (false, _) => {}
            }
            is_given_up
        });
        if held.is_empty() {
            return None;
        }
        let found = look(self);
        if found.is_some() {
            let cause = "it needs a place that was held for a move";
            self.stop_moves(Stop::PodsWait, pod.clone(), cause, now);
        } else {
            (held.iter()).for_each(|(it, _)| it.hold_place(&mut self.cluster));
        }
        found
    }

    /// For a pod that fits on none of the offered nodes. Says whether it does now.
    pub(in crate::engine) fn give_way_to(
        &mut self,
        pod: &Arc<Pod>,
        offered: &[impl AsRef<str>],
        now: Timestamp,
    ) -> bool {
        let fits = |engine: &mut Self| {
            let profile = engine.settings.profile_for(pod);
            attempt(&mut engine.cluster, profile, pod, now, |attempt| {
                let ids = attempt.nodes().id_of_each(offered).flatten().collect();
                attempt.feasible(ids).ok()?.pop()
            })
        };
        self.without_held_places(pod, now, fits).is_some()
    }

    /// No further victim may go on these nodes for the sake of a held place.
    pub(in crate::engine) fn give_way_on(&mut self, nodes: &[&str], pod: &Pod, now: Timestamp) {
        if self
            .places_open_to(pod)
            .any(|it| nodes.contains(&it.plan.to.as_str()))
        {
            self.without_held_places(&Arc::new(pod.clone()), now, |_| Some(()));
        }
    }
}
