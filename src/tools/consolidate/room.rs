//! Moving a few pods so that a waiting pod or gang can start. docs/reference/rebalance.md has the method.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use foldhash::{HashMap, HashSet};

use super::draft::Draft;
use super::moves::Movable;
use super::report::Room;
use super::sizes::Totals;
use crate::cluster::{NodeId, Nodes};
use crate::engine::Fork;
use crate::model::{Pod, Uid};
use crate::planner::gang::{Gang, GangPlanner, Way};
use crate::planner::victims::VictimSearch;
use crate::planner::{Assignment, Attempt, MovesSoFar, Plan, attempt};
use crate::sandbox::usage::{Share, resources_in_use};
use crate::sandbox::{Sandbox, Scheduler, Unplaced};
use crate::workload::disruption::is_moved_by_drain;

/// For each pod that waits, and for a whole gang.
const MOST_MOVES: (usize, usize) = (16, 100);
/// A terminating pod counts as gone if it is due to end no further than this from now, either way.
const ENDS_WITHIN: Duration = Duration::from_mins(1);
const MOST_ROOMS: usize = 16;
/// How many sets of pods are tried for one pod or gang.
const MOST_TRIES: usize = 32;
/// Each try looks at every pod. All of them together look at about this many, within these numbers of tries.
const SEARCH_BUDGET: (usize, usize, usize) = (10_000_000, 2 * MOST_TRIES, 2000);

/// `stuck` are the Pending pods that fit nowhere, in the order of the queue. Leaves the sandbox as
/// it will be once the moves have been made and those pods have started.
pub fn make_room(
    sandbox: &mut Sandbox,
    draft: &mut Draft,
    movable: &Movable,
    so_far: &MovesSoFar,
    stuck: &[Unplaced],
) -> Vec<Room> {
    if stuck.is_empty() {
        return Vec::new();
    }
    let (budget, least, most) = SEARCH_BUDGET;
    let pods = sandbox.cluster().pods().len();
    let mut search = RoomSearch {
        tries_left: (budget / pods.max(1)).clamp(least, most),
        ending: ending_soon(sandbox),
        candidates: candidates(sandbox.nodes(), movable, so_far),
        movable,
        draft,
    };
    let (mut rooms, mut failed) = (Vec::new(), Vec::<&Pod>::new());
    let is_one_gang =
        |a: &Unplaced, b: &Unplaced| a.obstacle.is_some() && a.pod.gang() == b.pod.gang();
    for unit in stuck.chunk_by(is_one_gang) {
        if search.tries_left == 0 || rooms.len() == MOST_ROOMS {
            break;
        }
        let (first, is_single) = (&*unit[0].pod, unit[0].obstacle.is_none());
        let is_like = |it: &&Pod| {
            (&it.namespace, &it.spec, &it.labels) == (&first.namespace, &first.spec, &first.labels)
        };
        if (is_single && failed.iter().any(is_like))
            || !unit.iter().all(|it| is_worth_moves(sandbox, it))
        {
            continue;
        }
        let pods = Vec::from_iter(unit.iter().map(|it| it.pod.clone()));
        match search.room_for(sandbox, &pods) {
            Some(room) => rooms.push(room),
            None => failed.push(first),
        }
    }
    rooms
}

/// Not those with a long grace period, nor those that are stuck.
fn ending_soon(sandbox: &Sandbox) -> Vec<Arc<Pod>> {
    let is_soon = |due| sandbox.now.duration_since(due).unsigned_abs() < ENDS_WITHIN;
    (sandbox.inventory.pods())
        .filter(|(pod, _)| pod.status.ends_by.is_some_and(is_soon))
        .map(|(pod, _)| pod.clone())
        .collect()
}

fn is_worth_moves(sandbox: &mut Sandbox, Unplaced { pod, obstacle }: &Unplaced) -> bool {
    let settings = &sandbox.fork.settings;
    // Its gang may start without it.
    let is_spare_member = obstacle.is_none() && settings.gang_of(pod).is_some();
    settings.serves(&pod.spec.scheduler_name)
        && !is_spare_member
        && pod.is_worth_moves()
        && sandbox
            .fork
            .attempt(pod, sandbox.now, |it| it.judges_fully())
}

/// The pods that may be moved, without those that ask for more of something than any node has free.
fn candidates(nodes: &Nodes, movable: &Movable, so_far: &MovesSoFar) -> HashSet<Uid> {
    let names = resources_in_use(nodes.ids().map(|id| nodes.usage(id)));
    let most_free = Vec::from_iter(names.iter().map(|name| {
        let shares =
            (nodes.ids()).map(|id| Share::of(nodes.usage(id), nodes.allocatable(id), name));
        (
            name,
            shares
                .map(|it| it.allocatable - it.requested)
                .max()
                .unwrap_or(0)
                .max(0),
        )
    }));
    let may_move = |pod: &&Arc<Pod>| {
        is_moved_by_drain(pod)
            && movable.terms(pod).is_some()
            && !so_far.under_way.contains(&pod.uid)
            && (most_free.iter()).all(|(name, free)| pod.spec.demand.to_fit.get(name) <= *free)
    };
    let pods = nodes.ids().flat_map(|id| nodes.pods(id));
    pods.filter(may_move).map(|it| it.uid.clone()).collect()
}

/// Those of `open` that share no domain with a waiting pod's node, by the label of any hard spread of that pod's.
fn outside_own_domains(nodes: &Nodes, room: &[Assignment], mut open: Vec<NodeId>) -> Vec<NodeId> {
    for Assignment { pod, node, .. } in room {
        for spread in pod.spec.spread.iter().filter(|it| it.hard) {
            let topology = nodes.topology(&spread.topology_key);
            let own = nodes.id(node).and_then(|id| topology.domain(id));
            open.retain(|id| topology.domain(*id) != own);
        }
    }
    open
}

struct RoomSearch<'a> {
    movable: &'a Movable,
    draft: &'a mut Draft,
    candidates: HashSet<Uid>,
    /// The room of these is a waiting pod's without a move, but is no place for a move yet.
    ending: Vec<Arc<Pod>>,
    tries_left: usize,
}

impl RoomSearch<'_> {
    /// If one of the pods that are in the way has no place, it tries others.
    fn room_for(&mut self, sandbox: &mut Sandbox, pods: &[Arc<Pod>]) -> Option<Room> {
        let (mut candidates, mut stuck_before) = (self.candidates.clone(), HashSet::default());
        for _ in 0..MOST_TRIES {
            self.tries_left = self.tries_left.checked_sub(1)?;
            let plan = self.pods_in_the_way(sandbox, pods, &candidates)?;
            let most = (MOST_MOVES.0 * plan.assignments.len()).min(MOST_MOVES.1);
            if !(1..=most).contains(&plan.victims.len()) {
                return None;
            }
            let stuck = match sandbox.trying(|it| self.move_them(it, plan), Result::is_ok) {
                Ok(room) => return Some(room),
                Err(stuck) => stuck,
            };
            candidates.remove(&stuck.uid);
            // If two replicas have no place, the others are unlikely to.
            if !stuck_before.insert(stuck.controller.clone()) {
                let all = sandbox.cluster().pods();
                for sibling in all.filter(|it| it.controller == stuck.controller) {
                    candidates.remove(&sibling.uid);
                }
            }
        }
        None
    }

    fn pods_in_the_way(
        &self,
        sandbox: &mut Sandbox,
        pods: &[Arc<Pod>],
        candidates: &HashSet<Uid>,
    ) -> Option<Plan> {
        let Fork {
            settings,
            cluster,
            victims,
        } = &mut sandbox.fork;
        let (first, now, cluster) = (&pods[0], sandbox.now, &mut *cluster.transaction());
        cluster.forget_all(&self.ending);
        let (profile, nodes) = (settings.profile_for(first), cluster.nodes().ids().collect());
        if settings.gang_of(first).is_some() {
            let gang = Gang::count(cluster, pods.to_vec(), now).ok()?;
            let mut planner = GangPlanner::new(cluster, profile, &gang, nodes, now);
            return planner.clear(cluster, victims, Way::Moving(candidates));
        }
        attempt(cluster, profile, first, now, |attempt: Attempt| {
            let filters = attempt.filters();
            let screened = (filters.screen(nodes).ok()).filter(|it| it.feasible.is_empty())?;
            let search = VictimSearch::new(attempt, &filters, victims).among(candidates);
            let hopeful = filters
                .rejections(&screened)
                .filter(|(_, it)| it.resolvable);
            let best = (hopeful.filter_map(|(id, _)| search.on_node(id, &[])))
                .min_by_key(|it| it.victims.len())?;
            let assignment = Assignment::new(first, attempt.nodes().name(best.node));
            Some(Plan {
                victims: best.victims,
                ..Plan::new(vec![assignment])
            })
        })
    }

    /// A replacement may be in the way of the waiting pods as much as the old pod was, as under a spread over zones.
    fn move_to(
        &self,
        sandbox: &mut Sandbox,
        plan: &Plan,
        open: Vec<NodeId>,
    ) -> Result<Vec<Assignment>, Arc<Pod>> {
        let mut scheduler = Scheduler::new(open, sandbox.now);
        let moved = (self.movable).move_pods(sandbox, &mut scheduler, &plan.victims);
        let moved = moved.map_err(|(pod, _)| pod)?;
        let waiting = Vec::from_iter(plan.assignments.iter().map(|it| it.pod.clone()));
        let start = |it: &mut Sandbox| {
            it.fork.cluster.forget_all(&self.ending);
            it.fork.cluster.forget_all(&waiting);
            let planned = plan
                .assignments
                .iter()
                .filter_map(|own| it.nodes().id(&own.node));
            let planned = Vec::from_iter(BTreeSet::from_iter(planned));
            (Scheduler::new(planned, it.now).schedule(&mut it.fork, waiting.clone(), |_, _| ()))
                .is_empty()
        };
        match sandbox.trying(start, |_| false) {
            true => Ok(moved),
            false => Err(plan.victims[0].clone()),
        }
    }

    /// The error is a pod that cannot be moved.
    fn move_them(&mut self, sandbox: &mut Sandbox, mut plan: Plan) -> Result<Room, Arc<Pod>> {
        let draws = self.movable.draws(&plan.victims);
        if let Some((pod, _)) = self.draft.spent.excess(draws.iter().cloned()) {
            return Err(pod);
        }
        for assignment in &plan.assignments {
            assignment.assume(&mut sandbox.fork.cluster, sandbox.now);
        }
        let source = |pod: &Arc<Pod>| Some((pod.uid.clone(), pod.node_name.clone()?));
        let sources = HashMap::from_iter(plan.victims.iter().filter_map(source));
        // Every place is held from the start, so none may count on another move.
        let nodes = sandbox.nodes();
        let left = HashSet::from_iter(sources.values().filter_map(|it| nodes.id(it)));
        let open = Vec::from_iter(nodes.ids().filter(|id| !left.contains(id)));
        let far = outside_own_domains(nodes, &plan.assignments, open.clone());
        Totals::new(nodes).sort_largest_first(&mut plan.victims);
        let mut move_to = |open| sandbox.trying(|it| self.move_to(it, &plan, open), Result::is_ok);
        let has_other_choice = far.len() < open.len();
        let moved = match move_to(open) {
            Err(_) if has_other_choice => move_to(far),
            moved => moved,
        }?;

        let waiting = &plan.assignments[0].pod;
        let used = plan.assignments.iter().chain(&moved);
        for id in used.filter_map(|it| sandbox.nodes().id(&it.node)) {
            let reason = format!("it is needed to make room for the Pending pod {waiting}");
            self.draft.keep(id, reason);
        }
        self.draft
            .spent
            .add(draws.into_iter().map(|(_, draw)| draw));
        self.candidates.retain(|uid| !sources.contains_key(uid));
        let describe = |it: Assignment| {
            let from = sources.get(&it.pod.uid)?;
            Some(self.movable.describe(it, from))
        };
        Ok(Room {
            pods: plan
                .assignments
                .iter()
                .map(|it| it.pod.to_string())
                .collect(),
            moves: moved.into_iter().filter_map(describe).collect(),
            assignments: plan.assignments,
        })
    }
}
