//! Keeping room for the pods that are about to need some.

use std::sync::Arc;

use super::draft::Draft;
use super::moves::moving_pods;
use crate::cluster::{Cluster, NodeId};
use crate::model::Pod;
use crate::planner::Assignment;
use crate::sandbox::{Sandbox, Scheduler, Unplaced};
use crate::workload::disruption::Flux;

fn is_waiting(sandbox: &Sandbox, pod: &Pod) -> bool {
    let has_room = pod.node_name.is_some() || sandbox.cluster().placed(&pod.uid).is_some();
    !has_room && !pod.has_other_gate() && !pod.status.terminating
}

/// A Pending pod that fits is about to take its room, wherever that is. So is the replacement of a
/// pod on a node that is leaving. Returns the Pending pods that have got no room, and how many pods fit nowhere.
pub fn place_pending(
    sandbox: &mut Sandbox,
    draft: &mut Draft,
    in_flux: &[(NodeId, Flux)],
) -> (Vec<Unplaced>, usize) {
    let waits = |pod: &&Arc<Pod>| is_waiting(sandbox, pod) && !pod.belongs_to_node();
    let mut pending = Vec::from_iter(sandbox.cluster().pods().filter(waits).cloned());
    let leaving = in_flux.iter().filter(|(_, flux)| flux.loses_pods());
    let displaced = Vec::from_iter(leaving.flat_map(|(id, _)| moving_pods(sandbox.nodes(), *id)));
    pending.extend(displaced.iter().map(|pod| sandbox.evict(pod)));
    pending.sort_by_cached_key(ToString::to_string);
    let mut scheduler = Scheduler::new(Vec::new(), sandbox.now);
    draft.divide(sandbox.nodes().ids(), &mut scheduler);
    let mut keep = |cluster: &mut Cluster, it: Assignment| {
        if let Some(id) = (cluster.nodes().id(&it.node)).filter(|id| !draft.kept.contains_key(id)) {
            let reason = match displaced.iter().any(|pod| pod.uid == it.pod.uid) {
                true => format!("pod {} needs its room, as its own node is going", it.pod),
                false => format!("the Pending pod {} needs its room", it.pod),
            };
            draft.keep(id, reason);
        }
    };
    let mut left = scheduler.schedule(&mut sandbox.fork, pending, &mut keep);
    // A gang that lacks members will need room for at least those that it has.
    let is_incomplete = |it: &mut Unplaced| it.obstacle.as_ref().is_some_and(|it| !it.is_of_plan());
    let alone = |mut it: Unplaced| {
        Arc::make_mut(&mut Arc::make_mut(&mut it.pod).spec).membership = None;
        it.pod
    };
    let members = left.extract_if(.., is_incomplete).map(alone).collect();
    let count = left.len() + scheduler.schedule(&mut sandbox.fork, members, keep).len();
    left.retain(|it| displaced.iter().all(|pod| pod.uid != it.pod.uid));
    // No room is kept for a DaemonSet's pod, which would end with its node.
    let daemons = sandbox
        .cluster()
        .pods()
        .filter(|it| is_waiting(sandbox, it) && it.belongs_to_node());
    let mut daemons = Vec::from_iter(daemons.cloned());
    daemons.sort_by_cached_key(ToString::to_string);
    left.extend(daemons.into_iter().map(|pod| Unplaced {
        pod,
        obstacle: None,
    }));
    (left, count)
}
