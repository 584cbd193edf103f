//! Placing a pod: filter, score, choose, and take its room, volumes and devices. Every verb and
//! tool judges pods through an [`Attempt`].

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

use super::assignment::Assignment;
use crate::cluster::{Cluster, NodeId, Nodes};
use crate::framework::{
    ClaimBinder, Cycle, Failure, Filters, Profile, Scope, ScoreTable, Screened,
};
use crate::metrics::METRICS;
use crate::model::Pod;

/// What preparing a pod's filters costs, counted in nodes.
pub const ATTEMPT_WORK: usize = 200;

/// One pod against a cluster in which it holds no room, so that it is never in its own way.
#[derive(Clone, Copy)]
pub struct Attempt<'a> {
    profile: &'a Profile,
    cycle: Cycle<'a>,
}

/// Which of several best nodes a pod gets.
pub enum Ties<'a> {
    First,
    Random(&'a mut fastrand::Rng),
}

/// Why a node was chosen.
pub enum Grounds {
    Nominated,
    OnlyFit,
    Scores(ScoreTable),
}

/// Runs `look` with the pod taken off its node, if it is bound or reserved. Changes nothing.
pub fn attempt<T>(
    cluster: &mut Cluster,
    profile: &Profile,
    pod: &Pod,
    now: Timestamp,
    look: impl FnOnce(Attempt) -> T,
) -> T {
    let mut without_pod = cluster.transaction();
    without_pod.forget(&pod.uid);
    let cluster = &*without_pod;
    let reread = pod.under(cluster.features());
    let pod = reread.as_ref().unwrap_or(pod);
    let cycle = Cycle { cluster, pod, now };
    look(Attempt { profile, cycle })
}

impl<'a> Attempt<'a> {
    pub fn profile(self) -> &'a Profile {
        self.profile
    }

    pub fn cycle(self) -> Cycle<'a> {
        self.cycle
    }

    pub fn nodes(self) -> &'a Nodes {
        self.cycle.cluster.nodes()
    }

    pub fn under(self, profile: &'a Profile) -> Self {
        Self { profile, ..self }
    }

    pub fn filters(self) -> Filters<'a> {
        self.filters_in(Scope::Everything)
    }

    pub fn filters_in(self, scope: Scope) -> Filters<'a> {
        Filters::new(self.profile, self.cycle, scope)
    }

    /// Why the pod does not fit on this node.
    pub fn check(self, node: &str, scope: Scope) -> Result<(), String> {
        self.filters_in(scope).check_named(node)
    }

    /// Keeps the order of `candidates`.
    pub fn feasible(self, candidates: Vec<NodeId>) -> Result<Vec<NodeId>, Failure> {
        Ok(self.filters().screen(candidates)?.feasible)
    }

    /// Adds a real request's screening to the metrics.
    pub fn count_screening(self, filters: &Filters, screened: &Screened) {
        (filters.tally(screened))
            .for_each(|(plugin, count)| METRICS.count_rejections(plugin, count));
        filters.record(screened);
        for (scorer, _) in &self.profile.scorers {
            scorer.plugin.record_scores(self.cycle, &screened.feasible);
        }
    }

    /// The pod on this node with its claims, and how long kube-scheduler may spend on those.
    pub fn assignment(self, pod: &Arc<Pod>, node: NodeId) -> (Assignment, Duration) {
        match self.profile.claim_wait(self.cycle) {
            Some(wait) => (self.assignment_with_claims(pod, node), wait),
            None => (
                Assignment::new(pod, self.nodes().name(node)),
                Duration::ZERO,
            ),
        }
    }

    /// Whether a node that passes here would pass kube-scheduler's own filters too.
    pub fn judges_fully(self) -> bool {
        self.profile.judges_fully(self.cycle)
    }

    /// Whether nodesift can evict for the pod on a node that kube-scheduler has not vouched for.
    pub fn can_evict_unaided(self) -> bool {
        self.profile().preemption().is_some() && self.judges_fully()
    }

    /// The node that the pod is nominated to, else one with the highest total score. A node that
    /// is being emptied comes last.
    pub fn choose(self, feasible: &[NodeId], ties: &mut Ties) -> Result<Option<NodeId>, Failure> {
        Ok(self
            .choose_with_grounds(feasible, ties)?
            .map(|(node, _)| node))
    }

    pub fn choose_with_grounds(
        self,
        feasible: &[NodeId],
        ties: &mut Ties,
    ) -> Result<Option<(NodeId, Grounds)>, Failure> {
        let nominated = self.cycle.cluster.nomination(&self.cycle.pod.uid);
        let nominated = nominated.and_then(|name| self.nodes().id(name));
        if let Some(node) = nominated.filter(|node| feasible.contains(node)) {
            return Ok(Some((node, Grounds::Nominated)));
        }
        let feasible = &*self.nodes().sparing(feasible);
        if feasible.len() < 2 {
            return Ok(feasible.first().map(|node| (*node, Grounds::OnlyFit)));
        }
        let table = self.profile.score_table(self.cycle, feasible)?;
        let highest = table.totals.iter().copied().max().unwrap_or_default();
        let scored = feasible.iter().zip(&table.totals);
        let mut best = scored.filter(|(_, total)| **total == highest);
        let place = match ties {
            Ties::First => 0,
            Ties::Random(rng) => rng.usize(..best.clone().count()),
        };
        let chosen = best.nth(place).map(|(id, _)| *id);
        Ok(chosen.map(|node| (node, Grounds::Scores(table))))
    }

    fn binders(self) -> impl Iterator<Item = &'a dyn ClaimBinder> {
        (self.profile.filters.iter()).filter_map(|enabled| enabled.plugin.claim_binder())
    }

    /// The one node that the pod's volumes or devices already tie it to.
    pub fn node_of_claims(self) -> Option<NodeId> {
        self.binders()
            .find_map(|binder| binder.fixed_node(self.cycle))
    }

    /// Whether kube-scheduler has begun to tie the pod's volumes or devices to some node.
    pub fn has_begun_claims(self) -> bool {
        self.binders().any(|binder| binder.has_begun(self.cycle))
    }

    /// With the pod's claims, and what they draw on, as they would be once fixed to the node.
    pub fn assignment_with_claims(self, pod: &Arc<Pod>, node: NodeId) -> Assignment {
        Assignment {
            claims: self
                .binders()
                .flat_map(|it| it.take(self.cycle, node))
                .collect(),
            ..Assignment::new(pod, self.nodes().name(node))
        }
    }
}
