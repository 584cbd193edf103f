//! Choosing victims: the fewest and least important pods whose leaving lets another fit.

use std::cell::{Cell, RefCell};
use std::cmp::Reverse;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use jiff::Timestamp;

use super::Victims;
use super::jobs::fails_a_job;
use crate::cluster::NodeId;
use crate::framework::{Cycle, Failure, Filters, Guard, PreemptionLimits};
use crate::model::{GangId, Pod, Resources, Uid};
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

/// Lower is better, field by field. Without Coscheduling, these are kube-scheduler's tie-breaks.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Cost {
    evicts_anybody: bool,
    violations: usize,
    top_priority: Option<i32>,
    pub fails_a_job: bool,
    sum_of_priorities: i64,
    victims: usize,
    last_in_order: Reverse<Option<VictimOrder>>,
    earliest_start: Reverse<Option<Timestamp>>,
}

/// The pods that are not expected to end by themselves, besides a node's own.
#[derive(PartialEq, Eq)]
pub struct Staying {
    pub pods: HashSet<Uid>,
    pub has_replicas: bool,
}

/// Of victims that are otherwise equal, the greatest goes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum VictimOrder {
    WithItsGang,
    /// Above the minimum, but it has index 0 or a role of its own, so the others may depend on it.
    Leader,
    Single,
    /// With its index.
    AboveMinimum(Option<u32>),
}

/// What a search has found out about one running gang.
pub(super) struct RunningGang {
    /// How many members it has above its minimum.
    pub surplus: usize,
    pub may_go_whole: bool,
    /// What most of its members ask for.
    pub usual_requests: Resources,
}

pub struct VictimSearch<'a> {
    pub(super) cycle: Cycle<'a>,
    filters: &'a Filters<'a>,
    pub(super) guard: Option<&'a dyn Guard>,
    pub(super) chosen: &'a Victims,
    comparisons_left: Cell<usize>,
    pub(super) retries_refused: bool,
    /// Set if the pods are only waited for, and not evicted.
    pub(super) staying: Option<&'a Staying>,
    /// If set, no other pod can leave.
    pub(super) movable: Option<&'a HashSet<Uid>>,
    pub(super) evicts_gangs_whole: bool,
    pub(super) gangs: RefCell<HashMap<GangId, RunningGang>>,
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
            staying: None,
            gangs: RefCell::default(),
            movable: None,
            evicts_gangs_whole: profile.evicts_gangs_whole,
        }
    }

    /// Also considers the pods that the API server refused to delete a while ago.
    pub fn retrying_refused(self) -> Self {
        Self {
            retries_refused: true,
            gangs: RefCell::default(),
            ..self
        }
    }

    /// Looks for the pods that would have to end by themselves.
    pub fn patient(self, staying: &'a Staying) -> Self {
        Self {
            staying: Some(staying),
            guard: None,
            ..self
        }
    }

    /// Looks for the fewest of these pods, whatever their priority.
    pub fn among(self, movable: &'a HashSet<Uid>) -> Self {
        Self {
            movable: Some(movable),
            guard: None,
            ..self
        }
    }

    pub(super) fn is_patient(&self) -> bool {
        self.staying.is_some() || self.movable.is_some()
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

    pub fn cost(&self, candidate: &Candidate) -> Cost {
        let victims = &candidate.victims;
        if self.is_patient() {
            return Cost {
                victims: victims.len(),
                ..Cost::default()
            };
        }
        let most_important = victims.iter().map(|it| self.importance(it)).min();
        let (top_priority, earliest_start) = most_important.unzip();
        Cost {
            evicts_anybody: !self.is_free(candidate),
            violations: candidate.violations,
            top_priority: top_priority.map(|Reverse(priority)| priority),
            fails_a_job: self.fails_a_job(victims),
            sum_of_priorities: victims.iter().map(|it| victim_weight(it)).sum(),
            victims: victims.len(),
            last_in_order: Reverse(victims.iter().map(|it| self.order_of(it)).min()),
            earliest_start: Reverse(earliest_start),
        }
    }

    /// The server watches Jobs only where there are gangs.
    fn fails_a_job(&self, victims: &[Arc<Pod>]) -> bool {
        let own = victims.iter().filter(|it| !self.is_settled(it));
        self.evicts_gangs_whole && !self.is_patient() && fails_a_job(self.cycle.cluster, own)
    }

    /// Sorts the most important pod first.
    fn importance(&self, pod: &Pod) -> (Reverse<i32>, Timestamp) {
        (
            Reverse(pod.spec.priority),
            pod.status.started.unwrap_or(self.cycle.now),
        )
    }

    /// Those that should rather stay come first.
    fn evictable_on(&self, nodes: &[NodeId]) -> Vec<Arc<Pod>> {
        let is_evictable = |pod: &&Arc<Pod>| {
            self.is_evictable(pod)
                && (self.gang_of(pod).is_none() || self.is_evictable_member(pod))
                && !self.filters.relies_on(pod)
        };
        let all = nodes
            .iter()
            .flat_map(|it| self.cycle.cluster.nodes().pods(*it));
        let mut pool = Vec::from_iter(all.filter(is_evictable).cloned());
        pool.sort_by_cached_key(|pod| {
            let (priority, started) = self.importance(pod);
            let is_retried = !self.fails_a_job(std::slice::from_ref(pod));
            // A pod that another preemption has claimed is the last to be reprieved.
            (
                self.chosen.is_preempted(pod),
                priority,
                is_retried,
                self.order_of(pod),
                started,
            )
        });
        self.within_surplus(&pool, false)
    }

    /// All who could go from these nodes, with the rest of their gangs.
    pub fn all_on(&self, nodes: &[NodeId]) -> Vec<Arc<Pod>> {
        let mut victims = self.evictable_on(nodes);
        victims.extend(self.other_members(&victims));
        victims
    }

    /// The victims on one node, `forced` among them; `None` if no eviction there would do.
    pub fn on_node(&self, node: NodeId, forced: &[Arc<Pod>]) -> Option<Candidate> {
        let mut pool = self.evictable_on(&[node]);
        pool.retain(|pod| !forced.iter().any(|other| Arc::ptr_eq(other, pod)));
        let sparing_gangs = self
            .evicts_gangs_whole
            .then(|| self.within_surplus(&pool, true));
        let sparing_gangs = sparing_gangs.filter(|it| it.len() < pool.len());
        let Some(sparing_gangs) = sparing_gangs else {
            return self.among_pool(node, forced, pool);
        };
        let candidates = [sparing_gangs, pool].map(|it| self.among_pool(node, forced, it));
        candidates
            .into_iter()
            .flatten()
            .min_by_key(|it| self.cost(it))
    }

    fn among_pool(
        &self,
        node: NodeId,
        forced: &[Arc<Pod>],
        mut pool: Vec<Arc<Pod>>,
    ) -> Option<Candidate> {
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
        let whole = Vec::from_iter(
            self.gangs_going_whole(&candidate.victims)
                .into_iter()
                .cloned(),
        );
        let is_going = |pod: &mut Arc<Pod>| {
            self.gang_of(pod).is_some_and(|it| whole.contains(it))
                || forced.iter().any(|it| Arc::ptr_eq(it, pod))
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
