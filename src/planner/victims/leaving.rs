//! The node on which a pod waits for victims that are on their way out.

use std::sync::Arc;

use super::Victims;
use crate::cluster::{Cluster, NodeId};
use crate::framework::{Cycle, Filters};
use crate::model::Pod;
use crate::planner::Attempt;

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
