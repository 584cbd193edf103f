//! A gang that has the members to start.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

use super::finding::{Assessment, Finding};
use crate::cluster::{Cluster, NodeId};
use crate::engine::queue::{Rank, Review};
use crate::engine::state::Engine;
use crate::model::Pod;
use crate::planner::gang::{Gang, GangPlanner, Obstacle, Way};
use crate::planner::victims::Victims;
use crate::planner::{Assignment, Plan};

/// Several times what a unit of the planner's work takes, so that no gang takes much of the time.
const REST_PER_WORK: Duration = Duration::from_nanos(400);

impl Engine {
    /// The members that have neither a node nor a reservation; `None` if there are none, or if
    /// running members are about to be evicted, and would wrongly count as present.
    pub(in crate::engine) fn count_gang(
        &self,
        rank: Rank,
        now: Timestamp,
    ) -> Option<Result<Gang, Obstacle>> {
        let id = &self.queue[rank].gang.as_ref()?.id;
        let is_doomed = |it: &Arc<Pod>| !it.status.terminating && self.victims.is_leaving(it);
        let is_being_evicted = self.cluster.gangs().placed.of(id).any(is_doomed);
        let waiting = Gang::unplaced(&self.cluster, id);
        if waiting.is_empty() || is_being_evicted {
            return None;
        }
        // nodesift's own gate hides a gang from autoscalers, and must not cost it its place in the queue.
        let counts_own_gates = self.settings.autoscalers.add_nodes
            && self.queue[rank].permit().is_none()
            && waiting.iter().any(|it| it.status.gated);
        let past_own_gates =
            counts_own_gates.then(|| waiting.iter().map(Pod::past_own_gate).collect());
        Some(
            match (Gang::count(&self.cluster, waiting, now), past_own_gates) {
                (Err(_), Some(all)) => Gang::count(&self.cluster, all, now),
                (counted, _) => counted,
            },
        )
    }

    /// The nodes that kube-scheduler has not declined for the gang.
    pub(in crate::engine) fn open_nodes(&self, rank: Rank) -> Vec<NodeId> {
        let (nodes, gang) = (self.cluster.nodes(), self.queue[rank].gang.as_ref());
        let is_declined =
            |node: &NodeId| gang.is_some_and(|it| it.declined.contains_key(nodes.name(*node)));
        nodes.ids().filter(|node| !is_declined(node)).collect()
    }

    /// `ahead` is room that the gang must leave to others.
    pub(in crate::engine) fn with_planner<T>(
        &mut self,
        (rank, gang): (Rank, &Gang),
        nodes: Vec<NodeId>,
        ahead: &[Assignment],
        now: Timestamp,
        look: impl FnOnce(&mut GangPlanner, &mut Cluster, &Victims) -> T,
    ) -> T {
        let mut cluster = self.queue.as_seen_by(rank, &mut self.cluster, ahead);
        let profile = self.settings.profile_for(&gang.waiting[0]);
        let mut planner = GangPlanner::new(&mut cluster, profile, gang, nodes, now);
        let found = look(&mut planner, &mut cluster, &self.victims);
        self.work += planner.work();
        found
    }

    /// Once kube-scheduler has declined a node, those that it has offered instead are tried first.
    pub(in crate::engine) fn plan_gang(
        &mut self,
        rank: Rank,
        gang: &Gang,
        ahead: &[Assignment],
        now: Timestamp,
    ) -> Result<Plan, Obstacle> {
        let (unit, all) = (&self.queue[rank], self.open_nodes(rank));
        let has_declined = unit.gang.as_ref().is_some_and(|it| !it.declined.is_empty());
        let offered = has_declined.then(|| self.offered_among(rank, all.clone()));
        let mut plan_on = |nodes| {
            self.with_planner((rank, gang), nodes, ahead, now, |planner, cluster, _| {
                planner.plan(cluster)
            })
        };
        let among_offered = offered.map(&mut plan_on).filter(Result::is_ok);
        among_offered.unwrap_or_else(|| plan_on(all)).map(Plan::new)
    }

    fn offered_among(&self, rank: Rank, mut nodes: Vec<NodeId>) -> Vec<NodeId> {
        let offers = &self.queue[rank].offers;
        nodes.retain(|node| offers.includes(self.cluster.nodes(), *node));
        nodes
    }

    /// A quick look. If it says no, the gang need not be planned until room is freed.
    pub(in crate::engine) fn may_fit(&mut self, rank: Rank, gang: &Gang, now: Timestamp) -> bool {
        let nodes = self.open_nodes(rank);
        self.with_planner((rank, gang), nodes, &[], now, |planner, cluster, _| {
            planner.may_fit(cluster)
        })
    }

    /// Whether the gang fits as the cluster stands. `wants_reason` has it planned even if it plainly does not.
    pub(in crate::engine) fn find_room(
        &mut self,
        rank: Rank,
        gang: &Gang,
        wants_reason: bool,
        now: Timestamp,
    ) -> Assessment {
        let (work, at) = (self.work, self.moment(now));
        let waits_for_pods = self.may_fit(rank, gang, now);
        let plan = (waits_for_pods || wants_reason).then(|| self.plan_gang(rank, gang, &[], now));
        let (finding, obstacle) = match plan {
            Some(Ok(plan)) => (self.give_way(rank, gang, plan, now), None),
            failed => (Finding::Nothing, failed.and_then(Result::err)),
        };
        let (rest, unit) = (self.rest_after(work), &mut self.queue[rank]);
        unit.reviews.no_room =
            matches!(finding, Finding::Nothing).then_some(Review { at, waits_for_pods });
        if let Some(waiting) = &mut unit.gang {
            let latest = obstacle.or(waiting.obstacle.take());
            waiting.obstacle = latest.filter(|_| unit.reviews.no_room.is_some());
            waiting.rests_until = match finding {
                Finding::Fits(_) => now,
                _ => now + rest,
            };
        }
        Assessment {
            finding,
            is_shared: false,
            waits_for_pods,
        }
    }

    /// How long a unit is left alone after what has been planned since the count stood at `work`.
    pub(in crate::engine) fn rest_after(&self, work: usize) -> Duration {
        REST_PER_WORK.saturating_mul((self.work - work).try_into().unwrap_or(u32::MAX))
    }

    /// Makes the plan anew if it would take the room of a unit that is ahead.
    fn give_way(&mut self, rank: Rank, gang: &Gang, plan: Plan, now: Timestamp) -> Finding {
        match self.room_at_stake(rank, &plan, now) {
            None => Finding::Later,
            Some(ahead) if ahead.is_empty() => Finding::Fits(plan),
            Some(ahead) => self
                .plan_gang(rank, gang, &ahead, now)
                .map_or(Finding::GiveWay, Finding::Fits),
        }
    }

    pub(in crate::engine) fn assess_gang(&mut self, rank: Rank, now: Timestamp) -> Assessment {
        if self.queue[rank].state().restarting().is_some() && self.awaits_successors(rank, now) {
            return Finding::Wait.into();
        }
        let Some(Ok(gang)) = self.count_gang(rank, now) else {
            return Assessment {
                waits_for_pods: false,
                ..Finding::Nothing.into()
            };
        };
        let mut found = self.find_room(rank, &gang, true, now);
        // While some members are being bound, the others wait with what costs more than free room.
        if matches!(found.finding, Finding::Nothing) && self.queue[rank].permit().is_none() {
            found.finding = self.make_room(rank, &gang, now);
        }
        found
    }

    /// By eviction, by a restart elsewhere, or else by keeping it as it frees up.
    fn make_room(&mut self, rank: Rank, gang: &Gang, now: Timestamp) -> Finding {
        let open = self.open_nodes(rank);
        // Silence is taken for a refusal, so a kube-scheduler that is away seems to decline nodes.
        let was_away = self.scheduler.is_silent(now) || self.scheduler.is_catching_up(now);
        let may_evict =
            self.may_plan_evictions() && !(was_away && open.len() < self.cluster.nodes().count());
        // kube-scheduler has left cleared nodes unused, so it knows a reason that nodesift does not.
        let usable = match self.queue[rank].offers.has_wasted_eviction() {
            true => self.offered_among(rank, open.clone()),
            false => open.clone(),
        };
        let cleared = self.with_planner((rank, gang), usable, &[], now, |it, cluster, victims| {
            if gang.is_gated() || !it.may_evict(cluster) {
                return None;
            }
            let retry = victims
                .has_lapsed_refusals()
                .then_some(Way::RetriedEviction);
            let mut ways = [Way::Eviction].into_iter().chain(retry);
            ways.find_map(|way| it.clear(cluster, victims, way))
        });
        match cleared.filter(|it| may_evict || it.victims.is_empty()) {
            Some(plan) => Finding::Evict(plan),
            None => (self.consider_restart(rank, gang, now))
                .unwrap_or_else(|| self.keep_room(rank, gang, open, now)),
        }
    }
}
