//! Moves: plans drawn at random, which the service carries out, and the invariants of that.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::objects::{Kind, NODE_CPUS, Pod, parse};
use super::replica::Replica;
use super::rules::{Occupancy, Rules};
use super::world::{Sim, World};
use crate::app::App;
use crate::model::{self, Sym};
use crate::planner::{Assignment, DeletionCost, Evacuation, MovePlan, PlannedMove, RoomPlan};

pub const CHECKS: [&str; 5] = [
    "a move",
    "a move that starts first",
    "a move that makes room",
    "a deletion cost",
    "a released pod's return",
];
/// How old the read of a pod that keeps the service up may be.
const READ_AGE: Duration = Duration::from_secs(2);
/// A watch may be this far behind.
const WATCH_LAG: Duration = Duration::from_secs(13);

#[derive(Default)]
pub struct Moves {
    /// How many evictions and releases have been sent.
    pub writes: usize,
    evicted: BTreeSet<String>,
    /// By owner: when it last lost a pod to anything but a move.
    lost_at: BTreeMap<String, Instant>,
}

impl Moves {
    pub fn note_deletion(&mut self, pod: &Pod) {
        if !self.evicted.contains(&pod.name) {
            self.lost_at.insert(pod.spec.owner.clone(), Instant::now());
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Write {
    Evict,
    Release,
    Restore,
    Cost,
}

/// Stands in for the planner, whose plans are as old as its list of the cluster.
pub async fn plan(sim: Sim, app: Arc<App>) {
    while !sim.lock().is_calm {
        let (listed_at, plan) = (app.now(), draw_plan(&mut sim.lock()));
        let costs = draw_cost(&mut sim.lock());
        sleep(sim.millis(100..2000)).await;
        if app.may_act() {
            app.engine().plan_moves(plan, listed_at, app.now());
            app.set_deletion_costs(Vec::from_iter(costs)).await;
        }
    }
}

fn draw_cost(world: &mut World) -> Option<DeletionCost> {
    let serving = Vec::from_iter(world.pods.values().filter(|it| it.is_serving()));
    let pod = world
        .rng
        .choice(serving)
        .filter(|_| world.rng.u8(..4) == 0)?;
    Some(DeletionCost {
        pod: parse(pod),
        version: pod.version,
        cost: Some(-1),
    })
}

fn replicas(world: &World, pod: &Pod) -> usize {
    let own = world
        .workloads
        .iter()
        .find(|(spec, _)| spec.owner == pod.spec.owner);
    own.map_or(0, |(_, replicas)| *replicas)
}

/// Each node is planned by itself, so two may count on the same room.
fn draw_plan(world: &mut World) -> MovePlan {
    let mut nodes = Vec::from_iter(world.open_nodes().into_iter().map(str::to_owned));
    world.rng.shuffle(&mut nodes);
    let (sources, targets) = nodes.split_at(nodes.len() / 2);
    let evacuations = |world: &World| {
        Vec::from_iter(
            sources
                .iter()
                .filter_map(|it| evacuation(world, it, targets)),
        )
    };
    let waiting = world.pods.values().filter(|it| it.node.is_none());
    let units = BTreeSet::from_iter(waiting.map(Pod::unit));
    MovePlan {
        rooms: Vec::from_iter(
            units
                .iter()
                .filter_map(|it| room(world, it, evacuations(world))),
        ),
        nodes: evacuations(world),
    }
}

/// Gives the unit as many of the emptied nodes as its requests fill, whatever its other rules are.
fn room(world: &World, unit: &str, emptied: Vec<Evacuation>) -> Option<RoomPlan> {
    let (mut emptied, mut node, mut free) = (emptied.into_iter(), Sym::default(), 0);
    let (mut assignments, mut moves) = (Vec::new(), Vec::new());
    for pod in (world.pods.values()).filter(|it| it.node.is_none() && it.unit() == unit) {
        if pod.spec.cpus > free {
            let next = emptied.next()?;
            moves.extend(next.moves);
            (node, free) = (next.node, NODE_CPUS);
        }
        free = free.checked_sub(pod.spec.cpus)?;
        assignments.push(Assignment::new(&parse(pod), &node));
    }
    (moves.iter_mut()).for_each(|it| it.room_for = Some(assignments[0].pod.clone()));
    (!moves.is_empty()).then_some(RoomPlan { assignments, moves })
}

fn evacuation(world: &World, from: &str, targets: &[String]) -> Option<Evacuation> {
    let (mut taken, mut moves) = (Occupancy::of_bound(world.pods.values()), Vec::new());
    for pod in world.pods.values() {
        if pod.node.as_deref() != Some(from) || !pod.is_running() {
            continue;
        }
        let to = (targets.iter()).find(|it| taken.admits(&pod.spec, it, Rules::ALL));
        let to = to.filter(|_| pod.is_serving() && !pod.is_released)?;
        taken.0.push((pod, to));
        let unborn = Pod {
            name: pod.name.clone(),
            spec: pod.spec.clone(),
            ..Pod::default()
        };
        moves.push(PlannedMove {
            pod: parse(pod),
            version: pod.version,
            replacement: parse(&unborn),
            from: Sym::new(from),
            to: Sym::new(to),
            room_for: None,
            starts_first: replicas(world, pod) == 1,
            ready_pods: replicas(world, pod),
            min_ready: Duration::ZERO,
            premises: Vec::new(),
        });
    }
    Some(Evacuation {
        node: Sym::new(from),
        moves,
    })
}

/// Returns words for the trace.
pub fn write_sent(world: &mut World, write: Write) -> String {
    world.moves.as_mut().unwrap().writes +=
        usize::from(matches!(write, Write::Evict | Write::Release));
    format!("{write:?}")
}

/// The write reaches the API server. An `Err` has the code with which that refuses it.
pub fn land(world: &mut World, pod: &Pod, write: Write, sent_at: Instant) -> Result<(), u16> {
    if write == Write::Cost {
        world.count("a deletion cost");
        world.edit(&pod.name, |pod| pod.deletion_costs += 1);
        return Ok(());
    }
    if write != Write::Evict {
        if write == Write::Restore {
            world.count("a released pod's return");
        }
        world.note(format!("{}: {write:?}", pod.name));
        world.edit(&pod.name, |pod| pod.is_released = write == Write::Release);
        return Ok(());
    }
    if pod.spec.is_undeletable {
        return Err(403);
    }
    if pod.spec.kind == Kind::Budgeted && pod.is_running() {
        if world.budget.allowed == 0 {
            return Err(429);
        }
        world.put_budget(0, world.budget.healthy - 1);
    }
    if pod.is_running() {
        judge_eviction(world, pod, sent_at);
    }
    world
        .moves
        .as_mut()
        .unwrap()
        .evicted
        .insert(pod.name.clone());
    world.delete(&pod.name);
    Ok(())
}

fn judge_eviction(world: &mut World, pod: &Pod, sent_at: Instant) {
    world.note(format!("{} is moved", pod.name));
    world.count(CHECKS[usize::from(pod.is_released)]);
    let is_cover =
        |it: &&Pod| it.spec.owner == pod.spec.owner && it.name != pod.name && it.is_serving();
    let (others, replicas) = (
        world.pods.values().filter(is_cover).count(),
        replicas(world, pod),
    );
    let lost_at = world
        .moves
        .as_ref()
        .unwrap()
        .lost_at
        .get(&pod.spec.owner)
        .copied();
    if replicas > 0 && others == 0 && lost_at < Some(sent_at - READ_AGE) {
        world.fault("a move stops a service", pod.name.clone());
    }
    if others + 1 < replicas && lost_at < Some(sent_at - WATCH_LAG) {
        world.fault("two pods of a workload are on their way", pod.name.clone());
    }
}

/// What must not last once the faults have stopped.
pub fn unsettled(world: &World, leader: &Replica) -> Vec<(&'static str, String)> {
    let released = world.pods.values().filter(|it| it.is_released);
    let mut found = Vec::from_iter(released.map(|it| ("a pod stays released", it.name.clone())));
    let engine = leader.app.engine();
    let held = engine
        .cluster()
        .nominations()
        .filter(|(pod, _)| is_placeholder(pod));
    found.extend(held.map(|(pod, _)| ("a place stays held", pod.name.to_string())));
    found
}

/// Every other pod has its name as its UID.
pub fn is_placeholder(pod: &model::Pod) -> bool {
    pod.uid.to_string() != pod.name.to_string()
}
