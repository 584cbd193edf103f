//! What moves mean for the pods that arrive meanwhile: a replacement gets the place that is held
//! for it, and no other pod waits for the sake of a move.

use std::collections::BTreeSet;
use std::sync::Arc;

use jiff::Timestamp;

use crate::cluster::Cluster;
use crate::engine::ledger::RELEASED_FROM;
use crate::engine::state::Engine;
use crate::framework::Scope;
use crate::metrics::Stop;
use crate::model::{Pod, Sym};
use crate::planner::{PlannedMove, attempt};

#[derive(PartialEq)]
pub(in crate::engine) enum Steering {
    Anywhere,
    To(Sym),
    /// Until the pod that it replaces has gone.
    Wait,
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
        let (is_new, was_bound) = (old.is_none(), old.is_some_and(|it| it.node_name.is_some()));
        if is_new {
            self.moves.note_new_pod(pod);
        }
        match &pod.node_name {
            Some(node) if !was_bound && !pod.belongs_to_node() => {
                self.hand_over(pod);
                self.cluster.set_spared(node, false);
            }
            // A group would be reviewed only after single pods had taken the room that is left.
            None if is_new && self.settings.gang_of(pod).is_some() => self.drop_plan(),
            _ => {}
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

    fn held_places(&self) -> impl Iterator<Item = &PlannedMove> {
        let plans = self.moves.active.iter().map(|it| &it.plan);
        plans.filter(|it| self.cluster.nomination(&it.placeholder_uid()).is_some())
    }

    /// Looks again at a pod that has no room, as if no place were held. If `look` finds something
    /// then, the places are given up.
    pub(in crate::engine) fn without_held_places<T>(
        &mut self,
        pod: &Arc<Pod>,
        now: Timestamp,
        look: impl FnOnce(&mut Self) -> Option<T>,
    ) -> Option<T> {
        let held = Vec::from_iter(self.held_places().cloned());
        if held.is_empty() {
            return None;
        }
        held.iter()
            .for_each(|it| it.release_place(&mut self.cluster));
        let found = look(self);
        if found.is_some() {
            let cause = "it needs a place that was held for a move";
            self.stop_moves(Stop::PodsWait, pod.clone(), cause, now);
        } else {
            held.iter().for_each(|it| it.hold_place(&mut self.cluster));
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
        if self.held_places().any(|it| nodes.contains(&it.to.as_str())) {
            self.without_held_places(&Arc::new(pod.clone()), now, |_| Some(()));
        }
    }

    /// For `explain`: the pod's own move, the nodes that are being emptied, and the places that are held on the nodes that reject it.
    pub fn notes_on_moves(&self, pod: &Pod, rejects: impl Fn(&Sym) -> bool) -> Vec<String> {
        let mut notes = Vec::new();
        for own in &self.moves.active {
            let PlannedMove {
                pod: old, from, to, ..
            } = &own.plan;
            if old.uid == pod.uid {
                notes.push(format!("The pod is being moved to {to}, to empty {from}."));
            } else if own.replacement.as_ref() == Some(&pod.uid) {
                notes.push(format!(
                    "The pod replaces {old}, which is being moved to {to}, to empty {from}."
                ));
            }
        }
        let in_the_way = self
            .held_places()
            .filter(|it| it.pod.uid != pod.uid && rejects(&it.to));
        notes.extend(in_the_way.map(|PlannedMove { pod, from, to, .. }| {
            format!("A place on {to} is held for pod {pod}, which is being moved from {from}. A pod that fits nowhere else gets that place.")
        }));
        let emptied = BTreeSet::from_iter(self.moves.active.iter().map(|it| &it.plan.from));
        notes.extend(
            emptied
                .into_iter()
                .filter(|it| !rejects(it) && pod.node_name.is_none())
                .map(|node| {
                    format!(
                        "{node} is being emptied, so it takes only a pod that fits nowhere else."
                    )
                }),
        );
        notes
    }
}
