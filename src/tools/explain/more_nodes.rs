//! How many more nodes would let the pods of one workload start.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::cluster::NodeId;
use crate::model::{Pod, Sym};
use crate::planner::Attempt;
use crate::sandbox::diagnosis::place_in_turn;
use crate::sandbox::{MOST_NEW_NODES, Sandbox};

const MAX_KINDS_TRIED: usize = 3;
const MAX_ROUNDS: usize = 4;

#[derive(Deserialize, Serialize)]
pub struct MoreNodes {
    pub count: usize,
    pub like: Sym,
}

/// `None` unless adding nodes of one kind was seen to place all of `waiting`. Leaves the sandbox as it is.
pub fn more_nodes(sandbox: &mut Sandbox, waiting: &[Arc<Pod>]) -> Option<MoreNodes> {
    let pod = waiting.first().filter(|it| !it.belongs_to_node())?;
    let models = sandbox.fork.attempt(pod, sandbox.now, full_nodes);
    models.into_iter().find_map(|like| {
        let count = sandbox.trying(
            |it| add_until_placed(it, &like, waiting.to_vec()),
            |_| false,
        )?;
        Some(MoreNodes { count, like })
    })
}

/// Of those that only their own pods keep from taking this one: one of each size, the largest first.
fn full_nodes(attempt: Attempt) -> Vec<Sym> {
    let (nodes, filters) = (attempt.nodes(), attempt.filters());
    let is_full = |id: &NodeId| filters.check(*id).is_some_and(|it| it.resolvable);
    let size = |id: &NodeId| &nodes.allocatable(*id).resources;
    let mut full = Vec::from_iter(nodes.ids().filter(is_full));
    full.sort_by_key(|id| (-size(id).cpu, -size(id).memory, nodes.name(*id)));
    full.dedup_by_key(|id| size(id));
    Vec::from_iter(
        full.iter()
            .take(MAX_KINDS_TRIED)
            .map(|id| nodes.name(*id).clone()),
    )
}

/// The first node shows how many pods each one takes.
fn add_until_placed(sandbox: &mut Sandbox, like: &str, mut left: Vec<Arc<Pod>>) -> Option<usize> {
    let (settings, now, all) = (sandbox.fork.settings.clone(), sandbox.now, left.len());
    let (profile, mut added, mut step) = (settings.profile_for(&left[0]), 0, 1);
    for _ in 0..MAX_ROUNDS {
        let before = left.len();
        let nodes = sandbox.add_nodes(step, like, &[]).ok()?;
        left = place_in_turn(&mut sandbox.fork.cluster, profile, left, &nodes, now);
        added += step;
        if left.is_empty() || left.len() == before {
            break;
        }
        step = (left.len() * added).div_ceil(all - left.len());
        if added + step > MOST_NEW_NODES {
            break;
        }
    }
    left.is_empty().then_some(added)
}
