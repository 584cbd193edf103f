//! `restartAfter`: evicting the rest of a gang that has stayed below its minimum, so that it starts whole elsewhere.

use std::sync::Arc;

use jiff::Timestamp;

use crate::cluster::Cluster;
use crate::engine::action::{Action, Eviction};
use crate::engine::assess::Finding;
use crate::engine::queue::{Event, Held, Rank};
use crate::engine::state::Engine;
use crate::model::{GangId, Pod, PodVolume, REVISION_HASH, TEMPLATE_HASH, WorkloadName};
use crate::planner::gang::{Gang, GangPlanner, about};
use crate::planner::victims::{Evictor, VictimSearch, fails_a_job};
use crate::planner::{Assignment, Plan, attempt};
use crate::workload::WorkloadKind;
use crate::workload::disruption::{Flux, flux};

/// The pod that the member's controller will create. `waiting` has the JSON of one like it.
fn successor(member: &Pod, waiting: &Pod) -> Arc<Pod> {
    let mut pod = Pod {
        uid: format!("{}/next", member.uid).into(),
        document: waiting.document.clone(),
        ..member.replacement()
    };
    let spec = Arc::make_mut(&mut pod.spec);
    let is_lasting = |it: &&PodVolume| !matches!(it, PodVolume::Ephemeral(_));
    spec.volumes = spec.volumes.iter().filter(is_lasting).cloned().collect();
    pod.into()
}

/// A pod on a node that is down never ends, so a controller that waits for that never replaces it.
fn cannot_be_replaced(cluster: &Cluster, member: &Pod) -> bool {
    let node = (cluster.placed(&member.uid)).and_then(|(_, id)| cluster.nodes().get(id));
    node.is_some_and(|it| flux(it) == Some(Flux::Down))
        && match WorkloadKind::of_controller(member) {
            Some(WorkloadKind::ReplicaSet | WorkloadKind::ReplicationController) => false,
            Some(WorkloadKind::Job) => cluster.job_of(member).is_none_or(|it| it.waits_for_end),
            _ => true,
        }
}

impl Engine {
    /// No pod of its gang waits, so nothing else would tell of it.
    pub(in crate::engine) fn warn_of_stuck_member(&mut self, member: &Pod) {
        let is_own = self.settings.serves(&member.spec.scheduler_name);
        let gang = self
            .settings
            .gang_of(member)
            .filter(|_| is_own && cannot_be_replaced(&self.cluster, member));
        if let Some((id, (pod, _))) = gang.zip(self.cluster.placed(&member.uid)) {
            let note = "has lost this member: its node is down, so the pod cannot terminate, and it is not replaced until it has. \
                Delete the Node, or give it the taint node.kubernetes.io/out-of-service";
            self.outbox.push(Action::Warn(
                pod.clone(),
                "PodGroupPartlyBound",
                about(Some(id), note),
            ));
        }
    }

    pub(in crate::engine) fn restarts_from(&self, rank: Rank) -> Option<Timestamp> {
        let unit = &self.queue[rank];
        let restart_after = self.settings.gang_rules(&unit.pod)?.restart_after?;
        Some(unit.gang.as_ref()?.partly_bound_since()? + restart_after)
    }

    fn running_members(&self, gang: &GangId) -> Vec<Arc<Pod>> {
        let members = self.cluster.gangs().placed.of(gang);
        Vec::from_iter(members.filter(|it| !it.status.terminating).cloned())
    }

    /// For a gang whose waiting members find no room.
    pub(in crate::engine) fn consider_restart(
        &mut self,
        rank: Rank,
        gang: &Gang,
        now: Timestamp,
    ) -> Option<Finding> {
        let is_due = gang.is_partly_bound()
            && self.restarts_from(rank).is_some_and(|at| now >= at)
            && gang
                .waiting
                .iter()
                .any(|it| it.status.last_attempt.is_some());
        if !is_due {
            return None;
        }
        let running = self.running_members(&gang.id);
        if let Some(why) = self.objection_to_restart(&gang.waiting[0], &running, now) {
            let waiting = self.queue[rank].gang.as_mut()?;
            if waiting.restart_refusal.replace(why) != Some(why) {
                let note = about(Some(&gang.id), &format!("is not restarted, since {why}"));
                self.outbox.push(Action::Warn(
                    gang.waiting[0].clone(),
                    "PodGroupNotRestarted",
                    note,
                ));
            }
            return None;
        }
        let plan = self.plan_restart(rank, gang, running, now)?;
        let may_act = self.may_plan_evictions()
            && !self.scheduler.owes_attempt
            && self.pods_in_doubt(now).next().is_none()
            && self
                .room_at_stake(rank, &plan, now)
                .is_some_and(|it| it.is_empty());
        Some(match may_act {
            true => Finding::Restart(plan),
            false => Finding::Later,
        })
    }

    /// Why the running members might not come back, or may not go.
    fn objection_to_restart(
        &mut self,
        waiting: &Pod,
        running: &[Arc<Pod>],
        now: Timestamp,
    ) -> Option<&'static str> {
        let cluster = &self.cluster;
        let is_of_unknown_job = |pod: &Arc<Pod>| {
            WorkloadKind::of_controller(pod) == Some(WorkloadKind::Job)
                && cluster.job_of(pod).is_none()
        };
        let (gangs, id) = (cluster.gangs(), waiting.gang()?);
        let is_of_other_revision = |pod: &Arc<Pod>| {
            let differs = |label| pod.labels.text(label) != waiting.labels.text(label);
            match pod.controller == waiting.controller {
                true => differs(REVISION_HASH),
                false => {
                    differs(TEMPLATE_HASH) && WorkloadName::of(pod) == WorkloadName::of(waiting)
                }
            }
        };
        let is_tied = (waiting.spec.membership.as_ref()).is_some_and(|it| it.required.is_some())
            || cluster
                .pod_group_of(waiting)
                .is_some_and(|it| it.required.is_some());
        if gangs
            .placed
            .of(id)
            .any(|it| cannot_be_replaced(cluster, it))
        {
            return Some(
                "a member is on a node that is down, and is not replaced until that Node is deleted or tainted out-of-service",
            );
        } else if running.iter().any(is_of_other_revision) {
            return Some(
                "it is being updated, so its members would come back with another template",
            );
        } else if is_tied
            && gangs
                .succeeded
                .of(id)
                .any(|it| it.controller == waiting.controller)
        {
            return Some("a member has succeeded, which ties the others to its domain");
        } else if running.iter().any(|it| it.controller.is_none()) {
            return Some("a member has no controller that would create it again");
        } else if running.iter().any(is_of_unknown_job) {
            return Some("nodesift cannot read its Job, which the evictions might fail");
        } else if fails_a_job(cluster, running) {
            return Some(
                "the evictions would fail its Job: give that a podFailurePolicy that ignores DisruptionTarget",
            );
        } else if running.iter().any(|it| !it.spec.device_claims.is_empty()) {
            return Some("nodesift cannot hold devices for ResourceClaims that do not exist yet");
        }
        let profile = self.settings.profile_for(waiting);
        let may_go = attempt(&mut self.cluster, profile, waiting, now, |attempt| {
            let filters = attempt.filters();
            VictimSearch::new(attempt, &filters, &self.victims).may_restart(running)
        });
        (!may_go).then_some("a member is guarded, may not be deleted, or has a PodDisruptionBudget that allows no such eviction")
    }

    /// A place for the whole gang, with the running members as its victims.
    fn plan_restart(
        &mut self,
        rank: Rank,
        gang: &Gang,
        running: Vec<Arc<Pod>>,
        now: Timestamp,
    ) -> Option<Plan> {
        let (nodes, first) = (self.open_nodes(rank), &gang.waiting[0]);
        let mut cluster = self.queue.as_seen_by(rank, &mut self.cluster, &[]);
        cluster.forget_all(&running);
        let successors = running.iter().map(|it| successor(it, first));
        let members = gang.waiting.iter().cloned().chain(successors).collect();
        let whole = Gang::count(&cluster, members, now).ok()?;
        let mut planner = GangPlanner::new(
            &mut cluster,
            self.settings.profile_for(first),
            &whole,
            nodes,
            now,
        );
        let assignments = planner.fits_without(&mut cluster, [].iter());
        self.work += planner.work();
        Some(Plan {
            victims: running,
            ..Plan::new(assignments?)
        })
    }

    pub(super) fn begin_restart(&mut self, rank: Rank, plan: Plan, now: Timestamp) {
        let Some(Ok(gang)) = self.count_gang(rank, now) else {
            return;
        };
        let preemptor = gang.waiting[0].clone();
        let mut nodes = Vec::from_iter(plan.assignments.iter().map(|it| it.node.clone()));
        nodes.dedup();
        (self.victims).record(
            &self.cluster,
            &preemptor.uid,
            Evictor::Nodesift,
            &plan.victims,
            now,
        );
        self.tell(rank, Event::RestartBegun(plan.assignments.into()), now);
        self.outbox.push(Action::Evict(Eviction {
            preemptor,
            victims: plan.victims,
            nodes,
            planned_at: self.cluster.generation(),
        }));
    }

    /// Between marking the members and deleting them: whether the gang is as it was, and its place still free.
    pub(super) fn confirm_restart(
        &mut self,
        rank: Rank,
        held: &Held,
        eviction: &Eviction,
        now: Timestamp,
    ) -> bool {
        let (waiting, Some(id)) = (&eviction.preemptor, eviction.preemptor.gang()) else {
            return false;
        };
        let running = self.running_members(id);
        let is_unchanged = self
            .cluster
            .pod(&waiting.uid)
            .is_some_and(|it| it.awaits_node())
            && running
                .iter()
                .map(|it| &it.uid)
                .eq(eviction.victims.iter().map(|it| &it.uid));
        if !is_unchanged || self.objection_to_restart(waiting, &running, now).is_some() {
            return false;
        }
        let places = held.iter().map(|it| Assignment::new(&it.pod, &it.node));
        let plan = Plan {
            victims: running,
            ..Plan::new(places.collect())
        };
        let mut cluster = self.queue.as_seen_by(rank, &mut self.cluster, &[]);
        let holds = plan.holds(&mut cluster, self.settings.profile_for(waiting), now);
        let note = "has been below its minimum for restartAfter; the rest is evicted, and a place is held for all of it";
        let event = Action::Warn(waiting.clone(), "PodGroupRestarting", about(Some(id), note));
        self.outbox.extend(holds.then_some(event));
        holds
    }

    /// Whether members of a gang that is being restarted have still to end, or to be created again.
    pub(in crate::engine) fn awaits_successors(&self, rank: Rank, now: Timestamp) -> bool {
        let ends = |it: &Arc<Pod>| self.victims.is_preempted(it);
        match self.count_gang(rank, now) {
            Some(Ok(gang)) => self.cluster.gangs().placed.of(&gang.id).any(ends),
            _ => true,
        }
    }
}
