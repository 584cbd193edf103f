//! The stand-in for kube-scheduler: one pod after another, each on the best of all nodes.

use std::borrow::Cow;
use std::cell::Cell;
use std::sync::Arc;

use super::Sandbox;
use crate::cluster::NodeId;
use crate::engine::Settings;
use crate::framework::{Failure, Profile, Rejection};
use crate::model::{Pod, Sym};
use crate::planner::Assignment;
use crate::planner::gang::{self, Obstacle};
use crate::planner::{Attempt, Placer, Ties, attempt};
use crate::tools::explain::summary;

/// How many nodes that fit make a sample: as many as kube-scheduler finds at least.
pub const SAMPLE: usize = 100;

pub struct Scheduler {
    /// The nodes that are not drained, by name, so that a tie goes to the first name.
    open: Vec<NodeId>,
    /// If it scores only a sample: where in `open` the next one begins.
    next_sample: Option<Cell<usize>>,
}

impl Scheduler {
    pub fn new(sandbox: &Sandbox, drained: &[NodeId]) -> Self {
        let nodes = sandbox.fork.cluster.nodes();
        let is_open = |id: &NodeId| drained.binary_search(id).is_err();
        let mut open: Vec<_> = nodes.ids().filter(is_open).collect();
        open.sort_by_key(|&id| nodes.name(id));
        Self {
            open,
            next_sample: None,
        }
    }

    /// `lost` is sorted.
    pub fn without(&self, lost: &[NodeId]) -> Self {
        let open = self
            .open
            .iter()
            .filter(|id| lost.binary_search(id).is_err());
        Self {
            open: open.copied().collect(),
            next_sample: None,
        }
    }

    /// From now on a pod costs about the same, however many nodes there are. False if there are
    /// too few to sample.
    pub fn start_sampling(&mut self) -> bool {
        self.next_sample = (self.open.len() > SAMPLE).then(Cell::default);
        self.next_sample.is_some()
    }

    /// Goes round the nodes from where it last stopped. Empty only if no node fits.
    fn sample(&self, attempt: Attempt, next: &Cell<usize>) -> Result<Vec<NodeId>, Failure> {
        let (filters, mut found) = (attempt.filters()?, Vec::new());
        let (passed, ahead) = self.open.split_at(next.get());
        for nodes in ahead.chunks(SAMPLE).chain(passed.chunks(SAMPLE)) {
            found.extend(filters.screen(nodes.to_vec())?.feasible);
            next.set((next.get() + nodes.len()) % self.open.len());
            if found.len() >= SAMPLE {
                break;
            }
        }
        Ok(found)
    }

    pub fn open(&self) -> &[NodeId] {
        &self.open
    }

    /// Takes the members of one gang that exist and have no node.
    pub fn place_gang(
        &self,
        Sandbox { fork, now, .. }: &mut Sandbox,
        members: Vec<Arc<Pod>>,
    ) -> Result<Vec<Assignment>, Obstacle> {
        let profile = members.first().map_or(&fork.settings.profiles[0], |it| {
            fork.settings.profile_for(it)
        });
        let seats = gang::plan(&mut fork.cluster, profile, members, self.open.clone(), *now)?;
        seats
            .iter()
            .for_each(|seat| seat.take(&mut fork.cluster, true, *now));
        Ok(seats)
    }

    pub fn place(&self, sandbox: &mut Sandbox, pod: &Arc<Pod>) -> Option<Sym> {
        if sandbox.gang_of(pod).is_some() {
            return Some(
                self.place_gang(sandbox, vec![pod.clone()])
                    .ok()?
                    .pop()?
                    .node,
            );
        }
        let Sandbox { fork, now, .. } = sandbox;
        let profile = judging(&fork.settings, pod);
        let sample = |next| {
            attempt(&mut fork.cluster, &profile, pod, *now, |it| {
                self.sample(it, next)
            })
        };
        let sample = self.next_sample.as_ref().map(sample).transpose().ok()?;
        let mut placer = Placer {
            candidates: sample.as_ref().unwrap_or(&self.open),
            ties: Ties::First,
            now: *now,
            // The result is the cluster once all has settled.
            skips_startup: true,
        };
        placer.place(&mut fork.cluster, &profile, pod).ok()?
    }

    /// kube-scheduler's message for a pod that was not placed.
    pub fn why_not(&self, Sandbox { fork, now, .. }: &mut Sandbox, pod: &Pod) -> String {
        let profile = judging(&fork.settings, pod);
        let message = attempt(&mut fork.cluster, &profile, pod, *now, |attempt| {
            let filters = attempt.filters()?;
            let screened = filters.screen(self.open.clone())?;
            attempt.choose(&screened.feasible, &mut Ties::First)?;
            let nodes = attempt.nodes().count();
            let rejections = filters.rejections(&screened).map(|(_, one)| one);
            let drained = std::iter::repeat_n(
                Rejection::unresolvable("node(s) were drained"),
                nodes - self.open.len(),
            );
            Ok(summary(
                nodes,
                filters.rejects_pod(),
                rejections.chain(drained),
            ))
        });
        message.unwrap_or_else(|failure: Failure| format!("the pod cannot be judged: {failure}"))
    }
}

/// A pod that names its node passes the scheduler by, and meets only the kubelet's checks.
fn judging<'a>(settings: &'a Settings, pod: &Pod) -> Cow<'a, Profile> {
    let profile = settings.profile_for(pod);
    match pod.node_name {
        None => Cow::Borrowed(profile),
        Some(_) => Cow::Owned(profile.keeping_filters(|one| one.facts.is_checked_by_kubelet)),
    }
}
