//! What `explain` says of the moves that bear on a pod.

use std::collections::BTreeSet;

use jiff::Timestamp;

use super::moves::PLAN_COMES_WITHIN;
use super::steering::gives_way;
use crate::engine::state::Engine;
use crate::model::{Pod, Sym};
use crate::planner::PlannedMove;
use crate::text::joined;

impl Engine {
    /// `rejects` says whether a node rejects the pod.
    pub fn notes_on_moves(
        &self,
        pod: &Pod,
        rejects: impl Fn(&Sym) -> bool,
        now: Timestamp,
    ) -> Vec<String> {
        let mut notes = Vec::new();
        for own in &self.moves.active {
            let (old, to, reason) = (&own.plan.pod, &own.plan.to, own.plan.reason());
            if old.uid == pod.uid {
                notes.push(format!("The pod is being moved to {to}, {reason}."));
            } else if own.replacement.as_ref() == Some(&pod.uid) {
                notes.push(format!(
                    "The pod replaces {old}, which is being moved to {to}, {reason}."
                ));
            }
        }
        notes.extend(self.notes_on_rooms(pod, &rejects, now));
        let unit = self.queue.unit_of(pod);
        let is_for_it = |it: &PlannedMove| {
            (it.room_for.as_ref())
                .is_some_and(|it| unit.is_some() && self.queue.unit_of(it) == unit)
        };
        for it in self.held_places() {
            if it.pod.uid != pod.uid && rejects(&it.to) && !is_for_it(it) {
                let (to, old, reason) = (&it.to, &it.pod, it.reason());
                let relief = match gives_way(it, pod) {
                    true => " A pod that fits nowhere else gets that place.",
                    false => "",
                };
                notes.push(format!(
                    "A place on {to} is held for pod {old}, which is being moved {reason}.{relief}"
                ));
            }
        }
        for node in BTreeSet::from_iter(self.moves.emptied_nodes()) {
            if !rejects(node) && pod.node_name.is_none() {
                notes.push(format!(
                    "{node} is being emptied, so it takes only a pod that fits nowhere else."
                ));
            }
        }
        notes
    }

    pub fn makes_room_for(&self, pod: &Pod) -> bool {
        let unit = self.queue.unit_of(pod);
        (self.moves.rooms.iter().filter_map(|it| self.awaiting(it)))
            .any(|(rank, _)| Some(rank) == unit)
    }

    fn notes_on_rooms(
        &self,
        pod: &Pod,
        rejects: impl Fn(&Sym) -> bool,
        now: Timestamp,
    ) -> Vec<String> {
        let (unit, mut notes) = (self.queue.unit_of(pod), Vec::new());
        for room in &self.moves.rooms {
            let Some((rank, held)) = self.awaiting(room) else {
                continue;
            };
            let mut nodes = BTreeSet::from_iter(held.iter().map(|it| &it.node));
            nodes.retain(|it| rejects(it));
            if Some(rank) == unit {
                let running = room.leaving.iter().filter(|it| self.is_running(it));
                let lists = [
                    ("Yet to be moved", joined(running, ", ")),
                    ("Terminating", joined(self.ending_on(held), ", ")),
                ];
                let lists = lists.into_iter().filter(|(_, pods)| !pods.is_empty());
                let lists = joined(lists.map(|(what, pods)| format!(" {what}: {pods}.")), "");
                notes.push(format!(
                    "nodesift is making room for the pod, by moving others.{lists}"
                ));
            } else if !nodes.is_empty() && pod.spec.priority <= room.pod.spec.priority {
                notes.push(format!(
                    "Pods are being moved to make room for pod {}. Until it starts, that room is held on {}.",
                    room.pod,
                    joined(nodes, ", ")
                ));
            }
        }
        if notes.is_empty()
            && unit.is_some_and(|it| self.may_move(now) && self.awaits_plan(it, now))
        {
            notes.push(format!(
                "Before any pod is evicted for it, nodesift looks for pods to move instead. That takes at most {PLAN_COMES_WITHIN:?}."
            ));
        }
        notes
    }
}
