//! What a pod's gang makes of a verdict on the pod alone.

use std::sync::Arc;

use jiff::Timestamp;

use super::{Explanation, GroupReport, Preemption};
use crate::engine::Fork;
use crate::model::Pod;
use crate::planner::Assignment;
use crate::planner::gang::{self, Gang, GangPlanner, Obstacle, Way};

/// The members that would be planned with this one, if it waits for a gang.
fn members(fork: &Fork, pod: &Pod) -> Option<Vec<Arc<Pod>>> {
    let id = fork
        .settings
        .gang_of(pod)
        .filter(|_| fork.cluster.placed(&pod.uid).is_none())?;
    let mut members = Gang::unplaced(&fork.cluster, id);
    members.retain(|member| member.uid != pod.uid);
    members.push(Arc::new(pod.clone()));
    Some(members)
}

/// `None` for a pod that is judged alone.
pub(super) fn plan(
    fork: &mut Fork,
    pod: &Pod,
    now: Timestamp,
) -> Option<Result<Vec<Assignment>, Obstacle>> {
    let (members, nodes) = (members(fork, pod)?, fork.cluster.nodes().ids().collect());
    Some(gang::plan(
        &mut fork.cluster,
        fork.settings.profile_for(pod),
        members,
        nodes,
        now,
    ))
}

/// Says whether the pod is judged with a gang.
pub(super) fn amend(
    fork: &mut Fork,
    pod: &Pod,
    explanation: &mut Explanation,
    now: Timestamp,
) -> bool {
    let (Some(plan), Some(id)) = (plan(fork, pod, now), pod.gang()) else {
        return false;
    };
    let own = plan
        .iter()
        .flatten()
        .find(|assignment| assignment.pod.uid == pod.uid);
    explanation.chosen = own.map(|assignment| assignment.node.clone());
    let mut report = GroupReport {
        name: id.to_string(),
        fix: None,
        members: Default::default(),
    };
    explanation.summary = match plan {
        Ok(assignments) => {
            report.members.extend(
                assignments
                    .iter()
                    .map(|assignment| (assignment.pod.to_string(), assignment.node.clone())),
            );
            let what = match explanation.chosen {
                Some(_) => format!("has room for {} of its waiting members", assignments.len()),
                None => format!(
                    "has room for {} of its waiting members, but not for this one",
                    assignments.len()
                ),
            };
            gang::about(Some(id), &what)
        }
        Err(obstacle) => {
            report.fix = Some(obstacle.fix().to_owned());
            explanation.preemption = foresee_preemption(fork, pod, now);
            obstacle.detail()
        }
    };
    explanation.group = Some(report);
    true
}

fn foresee_preemption(fork: &mut Fork, pod: &Pod, now: Timestamp) -> Option<Preemption> {
    let gang = Gang::count(&fork.cluster, members(fork, pod)?, now).ok()?;
    let (cluster, profile) = (&mut fork.cluster, fork.settings.profile_for(pod));
    let nodes = cluster.nodes().ids().collect();
    let mut planner = GangPlanner::new(cluster, profile, &gang, nodes, now);
    let mut found = (planner.may_evict(cluster))
        .then(|| planner.clear(cluster, &fork.victims, Way::Eviction))??;
    let under_way = found.victims.is_empty();
    if under_way {
        found.victims = fork.victims.preempted(cluster);
        found.victims.retain(|it| {
            found
                .assignments
                .iter()
                .any(|assignment| it.node_name.as_ref() == Some(&assignment.node))
        });
    }
    Some(Preemption {
        node: found.victims.first()?.node_name.clone()?,
        victims: found.victims.iter().map(ToString::to_string).collect(),
        budget_violations: found.budget_violations,
        under_way,
        spans_nodes: Preemption::spans_nodes(&found.victims),
    })
}
