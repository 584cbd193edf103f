//! LeastFragmentation: the fullest node on which the pod leaves no capacity that the cluster's
//! other pods could not use. docs/reference/packing.md has the method.

mod apart;
mod dimension;
mod domains;
mod outgoing;
mod typical;
mod vacancy;

use std::time::Duration;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::Deserialize;

use self::apart::{Crowding, Siblings};
use self::dimension::shape_of;
use self::domains::{Candidate, RackLabels, even_out_zones};
use self::outgoing::Outgoing;
use self::typical::{Amounts, Typical};
use self::vacancy::{Reader, Vacancy};
use crate::cluster::{Cached, NodeId};
use crate::framework::{Cycle, MAX_SCORE, Plugin, Scored};
use crate::plugins::DeviceSelectors;
use crate::text::joined;

/// The shapes are learnt again after a twentieth as many decisions as there are pods, within these.
const DECISIONS_PER_LESSON: (usize, usize) = (8, 1000);
/// Also bounds how long a change to a node's devices goes unseen.
const LESSON_LIFE: Duration = Duration::from_secs(10);
/// A cost that is less than this above the lowest is a rounding error.
const LEAST_EXCESS: f32 = 5e-7;

#[derive(Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct LeastFragmentation {
    /// Give no node more than half of a workload's replicas, and no zone all of them, wherever another will take the pod.
    keep_replicas_apart: bool,
    #[serde(skip)]
    state: Cached<State>,
    #[serde(skip)]
    selectors: DeviceSelectors,
}

impl Default for LeastFragmentation {
    fn default() -> Self {
        Self {
            keep_replicas_apart: true,
            state: Cached::default(),
            selectors: DeviceSelectors::default(),
        }
    }
}

#[derive(Default)]
struct State {
    typical: Typical,
    outgoing: Outgoing,
    rack_labels: RackLabels,
    decisions_left: usize,
    lapses: Timestamp,
    /// By node id.
    rooms: Vec<Room>,
    /// The last pod's, and a number that changes whenever that does.
    needs: (Amounts, u64),
}

#[derive(Clone, Copy, Default)]
struct Room {
    changed_at: u64,
    /// The cost for the pods with that number.
    cost: (f32, u64),
    vacancy: Vacancy,
}

impl State {
    fn prepare(&mut self, cycle: Cycle, selectors: &DeviceSelectors) {
        let shape = shape_of(cycle.cluster, cycle.pod);
        if self.decisions_left == 0 || cycle.now >= self.lapses || !self.typical.covers(&shape) {
            self.typical = Typical::learn(cycle, selectors);
            self.decisions_left =
                (self.typical.pods / 20).clamp(DECISIONS_PER_LESSON.0, DECISIONS_PER_LESSON.1);
            self.lapses = cycle.now + LESSON_LIFE;
            self.rack_labels.learn(cycle.cluster);
            self.outgoing = Outgoing::default();
            self.rooms.clear();
        }
        self.rooms.resize(cycle.nodes().id_limit(), Room::default());
        (self.outgoing).follow(cycle, |id| self.rooms[id.index()] = Room::default());
        let needs = self.typical.amounts(&shape);
        if needs != self.needs.0 || self.needs.1 == 0 {
            self.needs = (needs, self.needs.1 + 1);
        }
    }

    /// Works out only what has changed since the last pod.
    fn refresh(&mut self, cycle: Cycle, ids: &[NodeId], selectors: &DeviceSelectors) {
        self.prepare(cycle, selectors);
        let (cluster, typical, (needs, serial)) = (cycle.cluster, &self.typical, self.needs);
        let axes = typical.axes.iter();
        let reader = Reader {
            cluster,
            typical,
            meters: Vec::from_iter(axes.map(|it| it.dimension.meter(cluster, selectors))),
            outgoing: &self.outgoing,
        };
        for &id in ids {
            let (room, changed_at) = (&mut self.rooms[id.index()], cycle.nodes().changed_at(id));
            if room.changed_at != changed_at {
                *room = Room {
                    changed_at,
                    cost: (0.0, 0),
                    vacancy: reader.read(id),
                };
            }
            if room.cost.1 != serial {
                room.cost = (room.vacancy.cost(typical, &needs), serial);
            }
        }
    }

    fn candidates(&self, cycle: Cycle, ids: &[NodeId]) -> Vec<Candidate<'_>> {
        let candidate = |&id: &NodeId| {
            let Room { vacancy, cost, .. } = &self.rooms[id.index()];
            let cost = cost.0;
            Candidate { id, vacancy, cost }
        };
        let mut all = Vec::from_iter(ids.iter().map(candidate));
        let pull = self.typical.pull(&self.needs.0);
        even_out_zones(cycle.nodes(), &mut all, pull);
        (self.rack_labels).keep_racks_free(cycle.nodes(), &mut all, pull);
        all
    }
}

/// 100 for the lowest cost alone, and four points less for each doubling of the excess over it.
#[inline]
fn points(excess: f32) -> i64 {
    if excess < LEAST_EXCESS {
        return MAX_SCORE;
    }
    // A float's bits grow with its logarithm, by four in this part for each doubling.
    let quarters = |number: f32| i64::from(number.to_bits() >> 21);
    (MAX_SCORE - 1 - (quarters(excess) - quarters(LEAST_EXCESS))).max(1)
}

impl LeastFragmentation {
    fn siblings(&self, cycle: Cycle) -> Option<Siblings> {
        self.keep_replicas_apart.then(|| Siblings::of(cycle))?
    }
}

impl Plugin for LeastFragmentation {
    /// Only the nodes that keep the replicas furthest apart get points, and no node that is being removed.
    fn score(&self, cycle: Cycle, nodes: &[NodeId], scores: &mut [i64]) -> Scored {
        let siblings = self.siblings(cycle);
        let crowding = |id| {
            siblings
                .as_ref()
                .map_or(Crowding::default(), |it| it.crowding(id))
        };
        self.state.with(cycle.nodes(), |state| {
            state.refresh(cycle, nodes, &self.selectors);
            state.decisions_left -= 1;
            let candidates = state.candidates(cycle, nodes);
            let lasting = candidates.iter().filter(|it| !it.vacancy.is_being_removed);
            let ranks = lasting.map(|it| (crowding(it.id), it.cost));
            let Some((least, lowest)) = ranks.reduce(|a, b| if b < a { b } else { a }) else {
                return;
            };
            for (score, it) in scores.iter_mut().zip(candidates) {
                if !it.vacancy.is_being_removed && crowding(it.id) == least {
                    *score = points(it.cost - lowest);
                }
            }
        });
        Scored::Done
    }

    fn score_detail(&self, cycle: Cycle, node: NodeId) -> Option<String> {
        let crowding = (self.siblings(cycle)).and_then(|it| it.crowding(node).describe());
        self.state.with(cycle.nodes(), |state| {
            state.refresh(cycle, &[node], &self.selectors);
            let (typical, vacancy) = (&state.typical, state.rooms[node.index()].vacancy);
            let list = |amounts: Amounts| {
                let amounts = typical.axes.iter().zip(amounts);
                joined(
                    amounts.map(|(axis, it)| axis.dimension.show(it.max(0.0))),
                    ", ",
                )
            };
            let (free, unusable) = vacancy.after(typical, &state.needs.0);
            let standing = match (vacancy.is_empty, cycle.nodes().is_in_use(node)) {
                _ if vacancy.is_being_removed => "an autoscaler means to remove it".to_owned(),
                (true, true) => "all of its pods are being replaced".to_owned(),
                (true, false) => "it is empty".to_owned(),
                _ => format!("pods that stay take {:.0}% of it", 100.0 * vacancy.fullness),
            };
            Some(format!(
                "{}; would leave {} free; unusable for the cluster's pods: {} (now {})",
                joined(crowding.into_iter().chain([standing.as_str()]), "; "),
                list(free),
                list(unusable),
                list(typical.unusable(&vacancy.free))
            ))
        })
    }
}
