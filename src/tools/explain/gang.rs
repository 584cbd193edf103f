//! Explaining a member of a gang, which gets a node only together with the others.

use std::sync::Arc;

use jiff::Timestamp;

use super::report::{Explanation, GroupReport};
use crate::engine::Fork;
use crate::model::Pod;
use crate::planner::Assignment;
use crate::planner::gang::{Gang, GangPlanner, Obstacle, Way, about};
use crate::sandbox::diagnosis::PreemptionReport;

/// The members that would be planned with this one, if it waits for a gang.
fn members(fork: &Fork, pod: &Pod) -> Option<Vec<Arc<Pod>>> {
    let id = fork.settings.gang_of(pod);
    let id = id.filter(|_| fork.cluster.placed(&pod.uid).is_none())?;
    let mut members = Gang::unplaced(&fork.cluster, id);
    members.retain(|member| member.uid != pod.uid);
    members.push(Arc::new(pod.clone()));
    Some(members.iter().map(Pod::past_own_gate).collect())
}

/// `None` for a pod that is judged alone.
pub(super) fn plan(
    fork: &mut Fork,
    pod: &Pod,
    now: Timestamp,
) -> Option<Result<Vec<Assignment>, Obstacle>> {
    let (members, nodes) = (members(fork, pod)?, fork.cluster.nodes().ids().collect());
    let profile = fork.settings.profile_for(pod);
    let (gang, cluster) = (Gang::count(&fork.cluster, members, now), &mut fork.cluster);
    Some(gang.and_then(|it| GangPlanner::new(cluster, profile, &it, nodes, now).plan(cluster)))
}

/// For a member of a gang, replaces the verdict on the pod alone by that on the gang.
pub(super) fn amend(fork: &mut Fork, pod: &Pod, explanation: &mut Explanation, now: Timestamp) {
    let (Some(plan), Some(id)) = (plan(fork, pod, now), pod.gang()) else {
        return;
    };
    let assignments = plan.as_deref().unwrap_or_default();
    let own = assignments.iter().find(|it| it.pod.uid == pod.uid);
    explanation.chosen = own.map(|it| it.node.clone());
    let members = (assignments.iter()).map(|it| (it.pod.to_string(), it.node.clone()));
    explanation.group = Some(GroupReport {
        name: id.to_string(),
        fix: plan.as_ref().err().map(|it| it.fix().to_owned()),
        members: members.collect(),
    });
    if let Err(obstacle) = &plan {
        explanation.summary = obstacle.detail();
        explanation.preemption = foresee_preemption(fork, pod, now);
    } else {
        let mut what = format!("has room for {} of its waiting members", assignments.len());
        what += own.map_or(", but not for this one", |_| "");
        explanation.summary = about(Some(id), &what);
    }
}

fn foresee_preemption(fork: &mut Fork, pod: &Pod, now: Timestamp) -> Option<PreemptionReport> {
    let gang = Gang::count(&fork.cluster, members(fork, pod)?, now).ok()?;
    let (cluster, profile) = (&mut fork.cluster, fork.settings.profile_for(pod));
    let nodes = cluster.nodes().ids().collect();
    let mut planner = GangPlanner::new(cluster, profile, &gang, nodes, now);
    let mut plan = (planner.may_evict(cluster))
        .then(|| planner.clear(cluster, &fork.victims, Way::Eviction))??;
    let under_way = plan.victims.is_empty();
    if under_way {
        let nodes = Vec::from_iter(plan.assignments.iter().map(|it| Some(it.node.clone())));
        plan.victims = fork.victims.preempted(cluster);
        plan.victims.retain(|it| nodes.contains(&it.node_name));
    }
    let node = plan.victims.first()?.node_name.as_ref()?;
    let report = PreemptionReport::new(node, &plan.victims, plan.budget_violations, under_way);
    Some(report)
}
