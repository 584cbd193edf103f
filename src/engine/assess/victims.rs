//! Whether a plan's victims are worth evicting, when it is made and again before they are deleted.

use std::sync::Arc;

use jiff::Timestamp;

use super::finding::Finding;
use crate::cluster::{Generation, NodeId};
use crate::engine::queue::{REQUEUE_LIFE, Rank, Unit};
use crate::engine::state::Engine;
use crate::model::{FailedAttempt, Pod};
use crate::planner::victims::{VictimSearch, leaves_gang_short};
use crate::planner::{Assignment, Attempt, Plan, attempt};

/// The nodes that kube-scheduler can be expected to give a single pod, if it fits there.
fn open_to(unit: &Unit) -> impl Fn(Attempt, NodeId) -> bool {
    |attempt, node| {
        unit.gang.is_none()
            && attempt.judges_fully()
            && !unit.offers.has_wasted_eviction()
            && unit.offers.may_suggest(attempt.nodes(), &unit.pod, node)
    }
}

impl Engine {
    pub(in crate::engine) fn may_plan_evictions(&self) -> bool {
        self.is_cache_current && self.trials.members(&self.reservations).next().is_none()
    }

    /// Whether kube-scheduler is at work, has failed to place the unit, and is not preempting for it.
    /// A node that it has refused may only have been taken by a pod in doubt.
    fn can_use_room(&self, rank: Rank, plan: &Plan, now: Timestamp) -> bool {
        let unit = &self.queue[rank];
        let has_failed = |pod: &Arc<Pod>| match unit.gang {
            Some(_) => pod.status.last_attempt.is_some(),
            None => {
                pod.status.last_attempt == Some(FailedAttempt::Unschedulable)
                    && (pod.status.nominated_node.is_none() || unit.is_quiet_for(REQUEUE_LIFE, now))
            }
        };
        let mut pods = (plan.assignments.iter()).filter_map(|it| self.cluster.pod(&it.pod.uid));
        !self.scheduler.owes_attempt
            && pods.any(has_failed)
            && self.pods_in_doubt(now).next().is_none()
    }

    /// Leaves out the victims that can stay, and puts the eviction off if the room could not be used.
    pub(in crate::engine) fn weigh_eviction(
        &mut self,
        rank: Rank,
        mut plan: Plan,
        now: Timestamp,
    ) -> Finding {
        let pod = self.queue[rank].pod.clone();
        let goes_anyway = |victim: &Pod| self.victims.is_settled_for(victim, &pod.uid);
        let mut leaving = Vec::from_iter(plan.victims.extract_if(.., |it| goes_anyway(it)));
        let mut others = self.victims.preempted(&self.cluster);
        others.retain(|it| goes_anyway(it));

        let mut cluster = self.queue.as_seen_by(rank, &mut self.cluster, &[]);
        cluster.forget_all(&leaving);
        cluster.forget_all(&others);
        let profile = self.settings.profile_for(&pod);
        plan.spare_needless_victims(&mut cluster, profile, open_to(&self.queue[rank]), now);
        let costs_victims = !plan.victims.is_empty();
        // Nobody is evicted for a plan that fails if another preemption does.
        let mut doubtful = others
            .iter()
            .filter(|it| self.victims.is_in_doubt(it))
            .peekable();
        if costs_victims && doubtful.peek().is_some() {
            doubtful.for_each(|it| cluster.assume(it.clone()));
            if !plan.holds(&mut cluster, profile, now) {
                return Finding::Later;
            }
        }
        drop(cluster);
        plan.victims.append(&mut leaving);
        let once_all_have_gone = Plan {
            victims: [others, plan.victims.clone()].concat(),
            ..plan.clone()
        };
        let needs_scheduler = costs_victims || self.queue[rank].gang.is_none();
        if needs_scheduler && !self.can_use_room(rank, &plan, now) {
            return Finding::Later;
        }
        match self.room_at_stake(rank, &once_all_have_gone, now) {
            None => Finding::Later,
            Some(ahead) if ahead.is_empty() => Finding::Evict(plan),
            Some(_) => Finding::GiveWay,
        }
    }

    /// Whether the victims, as they are now, may go, are enough, and are all needed.
    pub(in crate::engine) fn is_eviction_due(
        &mut self,
        rank: Rank,
        mut plan: Plan,
        planned_at: Generation,
        now: Timestamp,
    ) -> bool {
        let has_freed = self.cluster.generation().has_freed_since(planned_at);
        let pod = self.queue[rank].pod.clone();
        let mut others = self.victims.preempted(&self.cluster);
        others.retain(|other| plan.victims.iter().all(|it| it.uid != other.uid));
        let waits =
            |it: &Assignment| (self.cluster.pod(&it.pod.uid)).is_some_and(|it| it.awaits_node());
        // A victim may have gone, or have lost its reservation.
        let current = |it: &Arc<Pod>| Some(self.cluster.placed(&it.uid)?.0.clone());
        match plan.victims.iter().map(current).collect() {
            Some(victims) if plan.assignments.iter().all(waits) => plan.victims = victims,
            _ => return false,
        }
        // A gang may have lost the members that were to stay.
        if self.settings.has_gangs()
            && leaves_gang_short(&self.cluster, &plan.victims, |it| {
                self.victims.is_leaving(it)
            })
        {
            return false;
        }
        let savepoint = self.cluster.save();
        // Room that is reserved for a pod that was deleted first will soon be free.
        for uid in self.reservations.iter().map(|one| &one.pod().uid) {
            if self.cluster.pod(uid).is_none() {
                self.cluster.forget(uid);
            }
        }
        let is_needed = !self.needs_fewer_victims(rank, has_freed.then_some(&plan), &others, now);
        let profile = self.settings.profile_for(&pod);
        let mut cluster = self.queue.as_seen_by(rank, &mut self.cluster, &[]);
        let may_go = attempt(&mut cluster, profile, &pod, now, |attempt| {
            let filters = attempt.filters();
            let search = VictimSearch::new(attempt, &filters, &self.victims);
            plan.victims.iter().all(|it| search.may_still_evict(it))
        });
        cluster.forget_all(&others);
        let is_due = is_needed
            && may_go
            && plan.holds(&mut cluster, profile, now)
            && !plan.spare_needless_victims(&mut cluster, profile, open_to(&self.queue[rank]), now);
        drop(cluster);
        self.cluster.finish(savepoint, false);
        is_due
    }

    /// Whether the unit fits with no victim at all, or a gang with fewer than `plan` has.
    pub(in crate::engine) fn needs_fewer_victims(
        &mut self,
        rank: Rank,
        plan: Option<&Plan>,
        leaving: &[Arc<Pod>],
        now: Timestamp,
    ) -> bool {
        if self.queue[rank].gang.is_some() {
            let (Some(Ok(gang)), nodes) = (self.count_gang(rank, now), self.open_nodes(rank))
            else {
                return true;
            };
            return self.with_planner((rank, &gang), nodes, &[], now, |planner, cluster, _| {
                cluster.forget_all(leaving);
                planner.fits_without(cluster, [].iter()).is_some()
                    || plan.is_some_and(|it| planner.can_spare_any(cluster, it))
            });
        }
        let (pod, offers) = (&self.queue[rank].pod, &self.queue[rank].offers);
        let profile = self.settings.profile_for(pod);
        attempt(&mut self.cluster, profile, pod, now, |attempt| {
            let nodes = attempt.nodes();
            let is_open = |node: &_| {
                offers.may_suggest(nodes, pod, *node)
                    || offers.unanswered().any(|it| it == nodes.name(*node))
            };
            let feasible = attempt.feasible(nodes.ids().collect()).ok();
            feasible.is_none_or(|all| all.iter().any(is_open))
        })
    }
}
