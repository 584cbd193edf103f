//! Checking a plan by playing it as an operator would: cordon all, then drain one by one. Nothing
//! steers the replacements, so it is played in many orders, and a node stays where one of them fails.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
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
            let once = |it: &mut Sandbox| self.once(it, passed, is_last);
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
        replay: usize,
        is_last: bool,
    ) -> Option<(Vec<Move>, Vec<String>)> {
        let (planned, growth) = (self.draft.remove.len(), self.growth);
        let moves = self.drain(sandbox, replay);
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

    /// In which of the `turns` a pod of a Job is replaced. A Job waits for 10 s or more, longer
    /// after each failure, and the commands cannot wait for that.
    fn late_turn(&mut self, turns: Range<usize>, replay: usize) -> usize {
        let Some(rng) = self.scheduler.rng.as_mut().filter(|_| replay > 0) else {
            return turns.start;
        };
        match replay {
            1 => turns.end,
            _ => [turns.start, rng.usize(turns.clone()), turns.end][rng.usize(..3)],
        }
    }

    /// Keeps each node of which a pod finds no place.
    fn drain(&mut self, sandbox: &mut Sandbox, replay: usize) -> Vec<Move> {
        let (mut turns, mut moves) = (BTreeMap::<_, Vec<_>>::new(), Vec::new());
        let (whole, drained) = (Totals::new(self.nodes), self.draft.remove.clone());
        for (own, &id) in drained.iter().enumerate() {
            sandbox.cordon(id);
            for pod in moving_pods(sandbox.nodes(), id) {
                let turn = match self.movable.terms(&pod).is_some_and(|it| it.comes_late) {
                    true => self.late_turn(own..drained.len(), replay),
                    false => own,
                };
                turns.entry((turn, own)).or_default().push(pod);
            }
        }
        self.draft
            .divide(self.draft.kept.keys().copied(), &mut self.scheduler);
        for ((_, own), mut pods) in turns {
            let id = drained[own];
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
