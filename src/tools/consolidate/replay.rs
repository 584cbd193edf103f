//! Checking a plan by playing it as an operator would: cordon all, then drain one by one. Nothing
//! steers the replacements, so it is played in many orders, and a node stays where one of them fails.

use std::collections::BTreeSet;

use jiff::Timestamp;

use super::draft::{Draft, move_pods, moving_pods};
use super::report::Move;
use crate::cluster::{NodeId, Nodes};
use crate::model::{Kind, ObjectKey, Sym};
use crate::sandbox::{OnProgress, Sandbox, Scheduler};

pub struct Replay<'a> {
    draft: &'a mut Draft,
    /// As they were before any was cordoned.
    nodes: &'a Nodes,
    survives_zone_loss: bool,
    /// Its `rng` also orders the evictions, as chance does in a cluster.
    scheduler: Scheduler,
}

/// What becomes of the Node objects of a lost zone.
#[derive(Clone, Copy, PartialEq)]
enum LostNodes {
    Deleted,
    /// As in `simulate --lose-each`. A hard spread then still counts the zone.
    Cordoned,
}

fn note(pods: &BTreeSet<String>, fate: &str) -> Option<String> {
    let (count, pod) = (pods.len(), pods.first()?);
    Some(format!(
        "Pods that {fate} even if every node stayed: {count}, such as {pod}."
    ))
}

impl<'a> Replay<'a> {
    pub fn new(
        draft: &'a mut Draft,
        nodes: &'a Nodes,
        survives_zone_loss: bool,
        now: Timestamp,
    ) -> Self {
        let mut scheduler = Scheduler::new(Vec::new(), now);
        scheduler.rng = Some(fastrand::Rng::with_seed(0));
        Self {
            draft,
            nodes,
            survives_zone_loss,
            scheduler,
        }
    }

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
            match sandbox.trying(|it| self.once(it, is_last), |it| it.is_some() && is_last) {
                Some(result) if is_last => return result,
                Some(_) => passed += 1,
                None => passed = 0,
            }
        }
    }

    /// `None` if a node had to stay, which the draft now says.
    fn once(&mut self, sandbox: &mut Sandbox, is_last: bool) -> Option<(Vec<Move>, Vec<String>)> {
        let planned = self.draft.remove.len();
        let moves = self.drain(sandbox);
        let (mut stranded, mut held_up) = Default::default();
        if self.survives_zone_loss && self.draft.remove.len() == planned {
            stranded = self.lose_each_zone(sandbox, LostNodes::Deleted);
            // The moves that are reported must also pass the check that `simulate` makes.
            if is_last {
                let rng = self.scheduler.rng.take();
                held_up = self.lose_each_zone(sandbox, LostNodes::Cordoned);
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

    fn shuffle<T>(&mut self, pods: &mut [T]) {
        if let Some(rng) = &mut self.scheduler.rng {
            rng.shuffle(pods);
        }
    }

    fn uncordon(&self, sandbox: &mut Sandbox, id: NodeId) {
        if let Some(node) = self.nodes.get(id) {
            sandbox.fork.cluster.apply(node.clone().into());
        }
    }

    /// Keeps each node of which a pod finds no place.
    fn drain(&mut self, sandbox: &mut Sandbox) -> Vec<Move> {
        let (planned, mut moves) = (self.draft.remove.clone(), Vec::new());
        planned.iter().for_each(|&id| sandbox.cordon(id));
        self.draft
            .divide(self.draft.kept.keys().copied(), &mut self.scheduler);
        for id in planned {
            let mut pods = moving_pods(sandbox.nodes(), id);
            self.shuffle(&mut pods);
            let move_them = |it: &mut Sandbox| move_pods(it, &mut self.scheduler, &pods);
            match sandbox.trying(move_them, Result::is_ok) {
                Ok(assignments) => moves.extend(assignments.into_iter().map(|it| Move {
                    pod: it.pod.to_string(),
                    from: self.nodes.name(id).clone(),
                    to: it.node,
                })),
                Err((pod, why)) => {
                    self.uncordon(sandbox, id);
                    self.scheduler.open.push(id);
                    let reason =
                        format!("in a replay of the drains, its pod {pod} found no node: {why}");
                    self.draft.keep(id, reason);
                }
            }
        }
        moves
    }

    /// On a drained cluster, tries the loss of each zone, and keeps nodes until the rest could take
    /// its pods. Returns the pods that no node could take, whichever stayed.
    fn lose_each_zone(&mut self, sandbox: &mut Sandbox, how: LostNodes) -> BTreeSet<String> {
        let kept = self.draft.kept.keys();
        let zones = BTreeSet::from_iter(kept.filter_map(|id| self.nodes.get(*id)?.zone()));
        let lose = |zone| sandbox.trying(|it| self.lose(it, zone, how), |_| false);
        zones.into_iter().flat_map(lose).collect()
    }

    /// Returns the pods that found no node.
    fn lose(&mut self, sandbox: &mut Sandbox, zone: &Sym, how: LostNodes) -> Vec<String> {
        let is_lost = |id: &NodeId| self.nodes.get(*id).and_then(|it| it.zone()) == Some(zone);
        let (lost, surviving): (Vec<_>, Vec<_>) = self.nodes.ids().partition(is_lost);
        let mut pods = Vec::from_iter(sandbox.drain(&lost).into_iter().map(|it| it.replacement));
        self.shuffle(&mut pods);
        for &id in lost.iter().filter(|_| how == LostNodes::Deleted) {
            let key = ObjectKey::new(Kind::Node, "", self.nodes.name(id), "");
            sandbox.fork.cluster.remove(&key);
        }
        surviving.iter().for_each(|&id| self.uncordon(sandbox, id));
        self.draft
            .divide(surviving.into_iter(), &mut self.scheduler);
        let left = self.scheduler.schedule(&mut sandbox.fork, pods, |_, it| {
            if let Some(id) =
                (self.nodes.id(&it.node)).filter(|id| !self.draft.kept.contains_key(id))
            {
                let reason = format!("it is needed for pod {} if the zone {zone} is lost", it.pod);
                self.draft.keep(id, reason);
            }
        });
        left.iter().map(|it| it.pod.to_string()).collect()
    }
}
