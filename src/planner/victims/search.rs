//! Choosing victims: the fewest and least important pods whose leaving lets another fit.

use std::cell::Cell;
use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::sync::Arc;

use foldhash::HashSet;
use jiff::Timestamp;

use super::Victims;
use super::kueue_queues::is_of_other_queue;
use crate::cluster::{Cluster, NodeId};
use crate::framework::{Cycle, Failure, Filters, Guard, PreemptionLimits};
use crate::model::{GangId, Pod, Uid};
use crate::planner::Attempt;

/// A search ends once it has held the pod's requirements against other pods this many times.
const MAX_COMPARISONS: usize = 20_000_000;

/// The offset makes every victim count, also one of negative priority.
pub fn victim_weight(pod: &Pod) -> i64 {
    i64::from(pod.spec.priority) + (1 << 31)
}

pub struct Candidate {
    pub node: NodeId,
    /// Most important first. Those of a gang may be on other nodes too.
    pub victims: Vec<Arc<Pod>>,
    /// How many of them a PodDisruptionBudget would rather keep.
    pub violations: usize,
}

/// Whether anybody has to go, the budgets broken, the top priority, the sum of priorities, the
/// number of victims, and how lately they started.
pub type Cost = (
    bool,
    usize,
    Option<i32>,
    i64,
    usize,
    Reverse<Option<Timestamp>>,
);

pub struct VictimSearch<'a> {
    pub(super) cycle: Cycle<'a>,
    filters: &'a Filters<'a>,
    guard: Option<&'a dyn Guard>,
    pub(super) chosen: &'a Victims,
    comparisons_left: Cell<usize>,
    retries_refused: bool,
    /// Whether the pods are only waited for, and not evicted.
    is_patient: bool,
    /// If set, no other pod can leave.
    movable: Option<&'a HashSet<Uid>>,
    evicts_gangs_whole: bool,
}

/// The node to which the pod is nominated, while victims there are still on their way out.
pub fn node_with_leaving_victims(cluster: &Cluster, pod: &Pod, chosen: &Victims) -> Option<NodeId> {
    let nominated = cluster.nomination(&pod.uid);
    let node = cluster
        .nodes()
        .id(nominated.or(pod.status.nominated_node.as_ref())?)?;
    let is_victim = |other: &Arc<Pod>| {
        other.spec.priority < pod.spec.priority
            && chosen.is_preempted(other)
            && !chosen.was_named_for(other, &pod.uid)
    };
    cluster
        .nodes()
        .pods(node)
        .iter()
        .any(is_victim)
        .then_some(node)
}

/// The same node, unless the pod will not fit there whoever leaves.
pub fn clearing_node(attempt: Attempt, filters: &Filters, chosen: &Victims) -> Option<NodeId> {
    let Cycle { cluster, pod, .. } = attempt.cycle();
    let is_worth_the_wait = |node: &NodeId| {
        filters
            .check(*node)
            .is_none_or(|rejection| rejection.resolvable)
    };
    node_with_leaving_victims(cluster, pod, chosen).filter(is_worth_the_wait)
}

impl<'a> VictimSearch<'a> {
    pub fn new(attempt: Attempt<'a>, filters: &'a Filters<'a>, chosen: &'a Victims) -> Self {
        let (profile, cycle) = (attempt.profile(), attempt.cycle());
        Self {
            cycle,
            filters,
            guard: profile.guard_against(cycle.pod),
            chosen,
            comparisons_left: Cell::new(MAX_COMPARISONS),
            retries_refused: false,
            is_patient: false,
            movable: None,
            evicts_gangs_whole: profile.evicts_gangs_whole,
        }
    }

    /// Also considers the pods that the API server refused to delete a while ago.
    pub fn retrying_refused(self) -> Self {
        Self {
            retries_refused: true,
            ..self
        }
    }

    /// Looks for the pods that would have to end by themselves. Any may, but for a node's own.
    pub fn patient(self) -> Self {
        Self {
            is_patient: true,
            guard: None,
            ..self
        }
    }

    /// Looks for the fewest of these pods, whatever their priority.
    pub fn among(self, movable: &'a HashSet<Uid>) -> Self {
        Self {
            movable: Some(movable),
            ..self.patient()
        }
    }

    /// As [`Filters::fits`], and false once the search has cost too much.
    pub fn fits(&self, node: NodeId, removed: &[Arc<Pod>]) -> bool {
        let cost = removed.len() * (1 + self.cycle.pod.spec.pod_requirement_count());
        self.comparisons_left
            .update(|left| left.saturating_sub(cost));
        !self.is_spent() && self.filters.fits(node, removed)
    }

    fn is_spent(&self) -> bool {
        self.comparisons_left.get() == 0
    }

    pub fn is_guarded(&self) -> bool {
        self.guard.is_some()
    }

    pub fn keeps_budgets(&self) -> bool {
        self.guard.is_some_and(Guard::keeps_budgets)
    }

    /// The best of `nodes`. It starts at a random one, and stops when it has seen enough. A member
    /// of a group gets none, since the other members may not fit.
    pub fn search(
        &self,
        nodes: Vec<NodeId>,
        limits: PreemptionLimits,
        rng: &mut fastrand::Rng,
    ) -> Result<Option<Candidate>, Failure> {
        if !self.cycle.cluster.has_pods_below(self.cycle.pod) || self.cycle.pod.spec.group.is_some()
        {
            return Ok(None);
        }
        let screened = self.filters.screen(nodes)?;
        let rejections = self.filters.rejections(&screened);
        let mut hopeful: Vec<_> = rejections
            .filter(|(_, rejection)| rejection.resolvable)
            .map(|(id, _)| id)
            .collect();
        let start = rng.usize(..hopeful.len().max(1));
        hopeful.rotate_left(start);
        let enough = (hopeful.len() * limits.percentage / 100).max(limits.absolute);
        let (mut candidates, mut has_clean) = (Vec::new(), false);
        for candidate in hopeful
            .into_iter()
            .take_while(|_| !self.is_spent())
            .filter_map(|node| self.on_node(node, &[]))
        {
            has_clean |= candidate.violations == 0;
            candidates.push(candidate);
            if has_clean && candidates.len() >= enough {
                break;
            }
        }
        Ok(candidates
            .into_iter()
            .min_by_key(|candidate| self.cost(candidate)))
    }

    /// Whether other preemptions already free the room, so that nobody else has to go.
    pub fn is_free(&self, candidate: &Candidate) -> bool {
        !candidate.victims.is_empty()
            && candidate
                .victims
                .iter()
                .all(|victim| self.chosen.is_preempted(victim))
    }

    /// Lower is better: kube-scheduler's order of tie-breaks, after a preference for free room.
    pub fn cost(&self, candidate: &Candidate) -> Cost {
        let victims = &candidate.victims;
        if self.is_patient {
            return (true, 0, None, 0, victims.len(), Reverse(None));
        }
        let (top_priority, earliest_start) = victims
            .iter()
            .map(|victim| self.importance(victim))
            .min()
            .unzip();
        let priorities: i64 = victims.iter().map(|victim| victim_weight(victim)).sum();
        let top_priority = top_priority.map(|Reverse(priority)| priority);
        (
            !self.is_free(candidate),
            candidate.violations,
            top_priority,
            priorities,
            victims.len(),
            Reverse(earliest_start),
        )
    }

    /// Sorts the most important pod first.
    fn importance(&self, pod: &Pod) -> (Reverse<i32>, Timestamp) {
        (
            Reverse(pod.spec.priority),
            pod.status.started.unwrap_or(self.cycle.now),
        )
    }

    /// Whether the guard lets all of these go together, and they leave no gang in part.
    pub fn may_evict(&self, victims: &[Arc<Pod>]) -> bool {
        let may_go = |victim: &Arc<Pod>| {
            !self.is_spared(victim)
                && (self.gang_of(victim).is_none() || self.is_evictable_member(victim))
        };
        victims.iter().all(may_go)
            && !self.breaks_hard_budget(victims)
            && self.other_members(victims).is_empty()
    }

    /// The gang that would have to go with the pod.
    fn gang_of<'p>(&self, pod: &'p Pod) -> Option<&'p GangId> {
        pod.gang()
            .filter(|_| self.evicts_gangs_whole && !self.is_patient && !self.is_settled(pod))
    }

    fn members(&self, gang: &GangId) -> impl Iterator<Item = &'a Arc<Pod>> {
        let placed = self.cycle.cluster.gangs().placed.of(gang);
        placed.filter(|member| !self.is_settled(member))
    }

    /// The members of the victims' gangs that are not among them.
    fn other_members(&self, victims: &[Arc<Pod>]) -> Vec<Arc<Pod>> {
        let gangs: BTreeSet<_> = victims.iter().filter_map(|pod| self.gang_of(pod)).collect();
        if gangs.is_empty() {
            return Vec::new();
        }
        let named: HashSet<_> = victims.iter().map(|pod| &pod.uid).collect();
        let members = gangs.into_iter().flat_map(|gang| self.members(gang));
        members
            .filter(|it| !named.contains(&it.uid))
            .cloned()
            .collect()
    }

    fn is_evictable(&self, pod: &Pod) -> bool {
        if self.is_patient {
            return !pod.belongs_to_node()
                && !self.is_own_member(pod)
                && self.movable.is_none_or(|it| it.contains(&pod.uid));
        }
        // Its group may be of no use without it.
        let is_needed = pod.spec.group.is_some() && !self.chosen.is_leaving(pod);
        pod.spec.priority < self.cycle.pod.spec.priority && !self.is_spared(pod) && !is_needed
    }

    fn is_own_member(&self, pod: &Pod) -> bool {
        pod.gang().is_some() && pod.gang() == self.cycle.pod.gang() && !pod.status.terminating
    }

    /// A gang that is still being bound is left to finish that.
    fn is_evictable_member(&self, pod: &Pod) -> bool {
        let is_bound = (self.cycle.cluster.pod(&pod.uid)).is_none_or(|it| it.node_name.is_some());
        is_bound && self.is_evictable(pod) && !self.is_own_member(pod)
    }

    fn is_settled(&self, pod: &Pod) -> bool {
        self.chosen.is_settled_for(pod, &self.cycle.pod.uid)
    }

    /// A reserved pod is placed as kube-scheduler sent it, and may have been labelled since.
    pub(super) fn is_spared_by_guard(&self, pod: &Pod) -> bool {
        self.guard.is_some_and(|guard| {
            let known = self
                .cycle
                .cluster
                .pod(&pod.uid)
                .filter(|known| known.labels != pod.labels);
            guard.spares(self.cycle, pod)
                || known.is_some_and(|known| guard.spares(self.cycle, known))
        })
    }

    fn is_spared(&self, pod: &Pod) -> bool {
        let is_refused = match self.retries_refused {
            true => self.chosen.was_refused_lately(pod),
            false => self.chosen.was_refused(pod),
        };
        let is_kueues = || is_of_other_queue(self.cycle.cluster, self.cycle.pod, pod);
        !self.is_settled(pod) && (is_refused || self.is_spared_by_guard(pod) || is_kueues())
    }

    fn breaks_hard_budget(&self, victims: &[Arc<Pod>]) -> bool {
        self.keeps_budgets() && self.over_budget(victims).contains(&true)
    }

    fn evictable_on(&self, node: NodeId) -> impl Iterator<Item = &Arc<Pod>> {
        let is_evictable = |pod: &&Arc<Pod>| {
            self.is_evictable(pod)
                && self
                    .gang_of(pod)
                    .is_none_or(|gang| self.members(gang).all(|it| self.is_evictable_member(it)))
                && !self.filters.relies_on(pod)
        };
        self.cycle
            .cluster
            .nodes()
            .pods(node)
            .iter()
            .filter(is_evictable)
    }

    /// All who could go from these nodes, with the rest of their gangs.
    pub fn all_on(&self, nodes: &[NodeId]) -> Vec<Arc<Pod>> {
        let on_nodes = nodes.iter().flat_map(|node| self.evictable_on(*node));
        let mut victims: Vec<_> = on_nodes.cloned().collect();
        victims.extend(self.other_members(&victims));
        victims
    }

    /// The victims on one node, `forced` among them; `None` if no eviction there would do.
    pub fn on_node(&self, node: NodeId, forced: &[Arc<Pod>]) -> Option<Candidate> {
        let is_open = |pod: &&Arc<Pod>| !forced.iter().any(|other| Arc::ptr_eq(other, pod));
        let mut pool: Vec<_> = self.evictable_on(node).filter(is_open).cloned().collect();
        // A pod that another preemption has claimed is the last to be reprieved.
        pool.sort_by_cached_key(|pod| {
            let (priority, started) = self.importance(pod);
            (
                self.chosen.is_preempted(pod),
                priority,
                self.gang_of(pod).is_none(),
                started,
            )
        });
        if self.movable.is_some() {
            // Most pods can stay if the smallest are reprieved first.
            pool.sort_by(|a, b| self.size_of(a).total_cmp(&self.size_of(b)));
        }
        let mut candidate = self.choose(node, forced, &pool)?;
        while self.breaks_hard_budget(&candidate.victims) {
            // Keep one covered victim after another, for as long as others can go in its place.
            let covered = candidate
                .victims
                .iter()
                .filter(|victim| pool.iter().any(|pod| Arc::ptr_eq(pod, victim)))
                .filter(|victim| self.budgets_of(victim).next().is_some());
            (candidate, pool) = covered.into_iter().find_map(|kept| {
                let rest: Vec<_> = pool
                    .iter()
                    .filter(|pod| !Arc::ptr_eq(pod, kept))
                    .cloned()
                    .collect();
                Some((self.choose(node, forced, &rest)?, rest))
            })?;
        }
        if self.keeps_budgets() {
            candidate.violations = 0;
        }
        Some(candidate)
    }

    /// The sum of its shares of what the waiting pod asks for.
    fn size_of(&self, pod: &Pod) -> f64 {
        let wanted = self.cycle.pod.spec.demand.to_fit.iter();
        (wanted.filter(|(_, amount)| *amount > 0))
            .map(|(name, amount)| pod.spec.demand.held.get(&name) as f64 / amount as f64)
            .sum()
    }

    /// The victims that the node needs, and the rest of their gangs.
    fn choose(&self, node: NodeId, forced: &[Arc<Pod>], pool: &[Arc<Pod>]) -> Option<Candidate> {
        let mut candidate = self.reprieve(node, forced, pool)?;
        let mut others = self.other_members(&candidate.victims);
        if others.is_empty() {
            return Some(candidate);
        }
        // Members on the same node free more of it, so that other pods may stay.
        let name = Some(self.cycle.cluster.nodes().name(node));
        let mut going: Vec<_> = others
            .extract_if(.., |pod| pod.node_name.as_ref() == name)
            .collect();
        let is_going = |pod: &mut Arc<Pod>| {
            self.gang_of(pod).is_some() || forced.iter().any(|it| Arc::ptr_eq(it, pod))
        };
        going.extend(candidate.victims.extract_if(.., is_going));
        let mut victims = self.reprieve(node, &going, &candidate.victims)?.victims;
        victims.append(&mut others);
        victims.sort_by_key(|victim| self.importance(victim));
        let violations = self.violations(&victims);
        Some(Candidate {
            node,
            victims,
            violations,
        })
    }

    /// Takes all of `pool` off the node, then puts back each pod that can stay, those that a
    /// budget protects first and those that are leaving anyway last.
    fn reprieve(&self, node: NodeId, forced: &[Arc<Pod>], pool: &[Arc<Pod>]) -> Option<Candidate> {
        let mut victims = [forced, pool].concat();
        if victims.is_empty() || !self.fits(node, &victims) {
            return None;
        }
        let over_budget = self.over_budget(&victims);
        let (forced_over, pool_over) = over_budget.split_at(forced.len());
        let mut violations = forced_over.iter().filter(|over| **over).count();
        let mut order: Vec<_> = pool.iter().zip(pool_over).collect();
        order.sort_by_key(|(pod, is_over)| (self.chosen.is_preempted(pod), !**is_over));
        for (pod, &is_over) in order {
            let place = victims.iter().position(|victim| Arc::ptr_eq(victim, pod))?;
            let last = victims.len() - 1;
            victims.swap(place, last);
            if self.fits(node, &victims[..last]) {
                victims.pop();
            } else {
                violations += usize::from(is_over);
            }
        }
        victims.sort_by_key(|victim| self.importance(victim));
        // A search that was cut short has not reprieved all who could stay.
        (!victims.is_empty() && !self.is_spent()).then_some(Candidate {
            node,
            victims,
            violations,
        })
    }
}
