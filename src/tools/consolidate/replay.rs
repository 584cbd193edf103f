//! Checking a plan by playing it as an operator would: cordon all, then drain one by one. Nothing
//! steers the replacements, so it is played in many orders, and a node stays where one of them fails.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::draft::Draft;
use super::moves::{Movable, moving_pods};
use super::report::Move;
use super::reserve::{LostNodes, Reserve};
use super::sizes::Totals;
use crate::cluster::Nodes;
use crate::model::Pod;
use crate::sandbox::{OnProgress, Sandbox, Scheduler};

pub struct Replay<'a> {
    pub draft: &'a mut Draft,
    pub movable: &'a Movable,
    /// As they were before the plan cordoned any.
    pub nodes: &'a Nodes,
    pub survives_zone_loss: bool,
    /// The further pods that must have room afterwards.
    pub growth: &'a [(Arc<Pod>, u64)],
    /// Its `rng` also orders the evictions, as chance does in a cluster.
    pub scheduler: Scheduler,
}

fn note(pods: &BTreeSet<String>, fate: &str) -> Option<String> {
    let (count, pod) = (pods.len(), pods.first()?);
    Some(format!(
        "Pods that {fate} even if every node stayed: {count}, such as {pod}."
    ))
}

impl Replay<'_> {
    /// Replays the plan until it has passed so many times in a row, and leaves the sandbox drained.
    /// Returns the last replay's moves, and notes on the pods that the loss of a zone would strand.
    pub fn until_it_passes(
        &mut self,
        sandbox: &mut Sandbox,
        replays: usize,
        progress: OnProgress,
    ) -> (Vec<Move>, Vec<String>) {
        let mut passed = 0;
        loop {
            progress(passed, replays);
            let is_last = passed + 1 == replays;
            let once = |it: &mut Sandbox| self.once(it, passed % 2 == 1, is_last);
            match sandbox.trying(once, |it| it.is_some() && is_last) {
                Some(result) if is_last => return result,
                Some(_) => passed += 1,
                None => passed = 0,
            }
        }
    }

    fn reserve(&mut self) -> Reserve<'_> {
        Reserve {
            draft: self.draft,
            nodes: self.nodes,
            scheduler: &mut self.scheduler,
            is_estimate: false,
        }
    }

    /// `None` if a node had to stay, which the draft now says.
    fn once(
        &mut self,
        sandbox: &mut Sandbox,
        jobs_are_late: bool,
        is_last: bool,
    ) -> Option<(Vec<Move>, Vec<String>)> {
        let (planned, growth) = (self.draft.remove.len(), self.growth);
        let moves = self.drain(sandbox, jobs_are_late);
        if !growth.is_empty() && self.draft.remove.len() == planned {
            self.reserve().for_growth(sandbox, growth);
        }
        let (mut stranded, mut held_up) = Default::default();
        if self.survives_zone_loss && self.draft.remove.len() == planned {
            stranded = self.reserve().for_each_zone(sandbox, LostNodes::Deleted);
            // The moves that are reported must also pass the check that `simulate` makes.
            if is_last {
                let rng = self.scheduler.rng.take();
                held_up = self.reserve().for_each_zone(sandbox, LostNodes::Cordoned);
                self.scheduler.rng = rng;
            }
        }
        let notes = [
            note(&stranded, "would not survive the loss of their zone"),
            note(
                &(&held_up - &stranded),
                "would find no node while a lost zone's Node objects still exist, as in `simulate --lose-each`,",
            ),
        ];
        let notes = notes.into_iter().flatten().collect();
        (self.draft.remove.len() == planned).then_some((moves, notes))
    }

    /// Keeps each node of which a pod finds no place. A Job replaces a pod after 10 s or more, and
    /// the commands cannot wait for that, so with `jobs_are_late` its pods come after all others.
    fn drain(&mut self, sandbox: &mut Sandbox, jobs_are_late: bool) -> Vec<Move> {
        let (mut turns, mut late_turns, mut moves) = (Vec::new(), Vec::new(), Vec::new());
        let is_late = |pod: &Arc<Pod>| {
            jobs_are_late && self.movable.terms(pod).is_some_and(|it| it.comes_late)
        };
        let whole = Totals::new(self.nodes);
        for &id in &self.draft.remove {
            sandbox.cordon(id);
            let (late, prompt): (Vec<_>, _) = moving_pods(sandbox.nodes(), id)
                .into_iter()
                .partition(is_late);
            turns.push((id, prompt));
            late_turns.push((id, late));
        }
        self.draft
            .divide(self.draft.kept.keys().copied(), &mut self.scheduler);
        for (id, mut pods) in turns.into_iter().chain(late_turns) {
            if self.draft.kept.contains_key(&id) {
                continue;
            }
            whole.sort_largest_first(&mut pods);
            self.scheduler.shuffle(&mut pods);
            let move_them =
                |it: &mut Sandbox| self.movable.move_pods(it, &mut self.scheduler, &pods);
            match sandbox.trying(move_them, Result::is_ok) {
                Ok(assignments) => {
                    let describe = |it| self.movable.describe(it, self.nodes.name(id));
                    moves.extend(assignments.into_iter().map(describe));
                }
                Err((pod, why)) => {
                    if let Some(node) = self.nodes.get(id) {
                        sandbox.fork.cluster.apply(node.clone().into());
                    }
                    self.scheduler.open.push(id);
                    (self.draft).keep(
                        id,
                        format!("in a replay of the drains, its pod {pod} {why}"),
                    );
                }
            }
        }
        moves
    }
}
