//! What differs in a plan that `serve` carries out. docs/reference/rebalance.md has the method.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

use super::draft::Draft;
use super::report::{Move, Room};
use crate::cluster::NodeId;
use crate::engine::{Rebalance, Settings};
use crate::model::{Pod, TEMPLATE_HASH, version_of};
use crate::planner::{Evacuation, MovePlan, MovesSoFar, PlannedMove, RoomPlan};
use crate::sandbox::Sandbox;
use crate::workload::WorkloadKind;
use crate::workload::disruption::Terms;

/// The settings by which the moves get their destinations.
pub fn packing(settings: &Settings, rebalance: &Rebalance) -> Arc<Settings> {
    let mut settings = settings.clone();
    for profile in &mut settings.profiles {
        let mut all = rebalance.packing_profiles.iter();
        if let Some(packing) = all.find(|it| it.scheduler_name == profile.scheduler_name) {
            profile.scorers.clone_from(&packing.scorers);
        }
    }
    Arc::new(settings)
}

/// Why `serve` would leave the node alone, for the sake of a pod that a drain could move.
pub fn objection(
    sandbox: &Sandbox,
    rebalance: &Rebalance,
    pod: &Pod,
    node: NodeId,
    terms: &Terms,
) -> Option<String> {
    let is_new = |since: Option<Timestamp>| {
        let age =
            since.map(|it| Duration::try_from(sandbox.now.duration_since(it)).unwrap_or_default());
        age.is_some_and(|age| age < rebalance.settle_time)
    };
    let mut profiles = rebalance.packing_profiles.iter();
    let scheduler = &pod.spec.scheduler_name;
    Some(
        if !profiles.any(|it| it.scheduler_name == scheduler.as_str()) {
            format!(
                "pod {pod} is placed by {scheduler}, and rebalance moves only pods whose schedulerName has a profile in the config"
            )
        } else if pod.spec.has_own_claims() {
            format!("pod {pod} has devices or an ephemeral volume, for which no place can be held")
        } else if WorkloadKind::of_controller(pod) == Some(WorkloadKind::Job) && !terms.may_stop {
            format!(
                "pod {pod} belongs to a Job, whose work would start over, and is not marked safe to evict"
            )
        } else if terms.surge.is_some() && pod.labels.text(TEMPLATE_HASH).is_none() {
            format!("pod {pod} lacks the label {TEMPLATE_HASH}, so it cannot be replaced first")
        } else if sandbox.nodes().get(node)?.unschedulable {
            "somebody has cordoned it".to_owned()
        } else if is_new(sandbox.nodes().get(node)?.created) {
            "it joined less than rebalance.settleTime ago".to_owned()
        } else if is_new(pod.placed_at()) {
            format!("pod {pod} started less than rebalance.settleTime ago")
        } else {
            return None;
        },
    )
}

pub fn keep_held_room(sandbox: &mut Sandbox, draft: &mut Draft, so_far: &MovesSoFar) {
    (so_far.kept.iter()).for_each(|it| it.nominate(&mut sandbox.fork.cluster));
    for held in &so_far.held {
        if let Some(id) = sandbox.nodes().id(&held.node) {
            held.assume(&mut sandbox.fork.cluster, sandbox.now);
            draft.keep(id, format!("room on it is held for pod {}", held.pod));
        }
    }
    for id in sandbox.nodes().ids().filter(|_| so_far.only_makes_room) {
        draft.keep(
            id,
            "this plan only makes room for Pending pods, and empties no node".to_owned(),
        );
    }
}

/// `moves` are in the order of their nodes.
pub fn move_plan(sandbox: &Sandbox, rooms: &[Room], moves: &[Move]) -> MovePlan {
    let old = foldhash::HashMap::from_iter(sandbox.inventory.pods().map(|it| (&it.0.uid, it)));
    let planned = |moves: &[Move], room_for: Option<&Arc<Pod>>| {
        Vec::from_iter(moves.iter().filter_map(|it| {
            let (pod, json) = old.get(&it.replacement.uid)?;
            Some(PlannedMove {
                pod: Arc::clone(pod),
                version: version_of(&json.unpack()),
                replacement: it.replacement.clone(),
                from: it.from.clone(),
                to: it.to.clone(),
                room_for: room_for.cloned(),
                starts_first: it.starts_first,
                ready_pods: it.ready_pods,
                min_ready: Duration::ZERO,
                premises: Vec::new(),
            })
        }))
    };
    let room = |room: &Room| RoomPlan {
        assignments: room.assignments.clone(),
        moves: planned(&room.moves, room.assignments.first().map(|it| &it.pod)),
    };
    let evacuation = |moves: &[Move]| Evacuation {
        node: moves[0].from.clone(),
        moves: planned(moves, None),
    };
    let by_node = moves.chunk_by(|a, b| a.from == b.from);
    MovePlan {
        rooms: rooms.iter().map(room).collect(),
        nodes: by_node.map(evacuation).collect(),
    }
}
