//! LeastFragmentation: the node on which the pod leaves the least capacity that the cluster's other
//! pods could not use. docs/reference/packing.md has the method.

mod dimension;
mod typical;

use std::time::Duration;

use jiff::Timestamp;

use self::dimension::{Meter, Shape, shape_of};
use self::typical::{Amounts, Typical};
use crate::cluster::{Cached, NodeId, Nodes};
use crate::framework::{Cycle, MAX_SCORE, Plugin, Scored};
use crate::model::REMOVAL_TAINTS;
use crate::plugins::DeviceSelectors;
use crate::text::joined;

/// What it costs to open an empty node, for each dimension that it has.
const OPENING_COST: f32 = 1.5;
/// Of nodes that fragment alike, the fuller one wins.
const LOOSENESS_COST: f32 = 0.01;
/// The shapes are learnt again after a twentieth as many decisions as there are pods, within these.
const DECISIONS_PER_LESSON: (usize, usize) = (8, 1000);
/// Also bounds how long a change to a node's devices goes unseen.
const LESSON_LIFE: Duration = Duration::from_secs(10);
/// A cost that is less than this above the lowest is a rounding error.
const LEAST_EXCESS: f32 = 5e-7;

#[derive(Default)]
pub struct LeastFragmentation {
    state: Cached<State>,
    selectors: DeviceSelectors,
}

#[derive(Default)]
struct State {
    typical: Typical,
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

/// All of a node that its cost depends on.
#[derive(Clone, Copy, Default, PartialEq)]
struct Vacancy {
    free: Amounts,
    /// The size of its unusable capacity.
    fragmentation: f32,
    /// For opening it if it is empty; infinite if it is about to be removed.
    surcharge: f32,
    has_one_slot_left: bool,
}

impl Vacancy {
    fn read(typical: &Typical, meters: &[Meter], nodes: &Nodes, id: NodeId) -> Self {
        let (mut free, mut importance) = (Amounts::default(), 0.0);
        for ((free, meter), axis) in free.iter_mut().zip(meters).zip(&typical.axes) {
            let (taken, total) = meter.read(id);
            *free = total.saturating_sub(taken).max(0) as f32;
            importance += if total > 0 { axis.importance } else { 0.0 };
        }
        let mut taints = nodes.get(id).into_iter().flat_map(|node| &node.taints);
        Self {
            free,
            fragmentation: typical.size(&typical.unusable(&free)),
            surcharge: match nodes.is_in_use(id) {
                _ if taints.any(|taint| REMOVAL_TAINTS.contains(&taint.key.as_str())) => {
                    f32::INFINITY
                }
                true => 0.0,
                false => OPENING_COST * importance,
            },
            has_one_slot_left: nodes.usage(id).pods + 1 >= nodes.allocatable(id).pods,
        }
    }

    /// What would be free with the pod there, and how much of that would be unusable.
    #[inline]
    fn after(&self, typical: &Typical, needs: &Amounts) -> (Amounts, Amounts) {
        let free = std::array::from_fn(|axis| (self.free[axis] - needs[axis]).max(0.0));
        match self.has_one_slot_left {
            true => (free, free),
            false => (free, typical.unusable(&free)),
        }
    }

    #[inline]
    fn cost(&self, typical: &Typical, needs: &Amounts) -> f32 {
        let (free, unusable) = self.after(typical, needs);
        let looseness = typical.size(needs) * typical.size(&free);
        typical.size(&unusable) - self.fragmentation + LOOSENESS_COST * looseness + self.surcharge
    }
}

impl State {
    fn prepare(&mut self, cycle: Cycle, shape: &Shape, selectors: &DeviceSelectors) {
        if self.decisions_left == 0 || cycle.now >= self.lapses || !self.typical.covers(shape) {
            self.typical = Typical::learn(cycle, selectors);
            self.decisions_left =
                (self.typical.pods / 20).clamp(DECISIONS_PER_LESSON.0, DECISIONS_PER_LESSON.1);
            self.lapses = cycle.now + LESSON_LIFE;
            self.rooms.clear();
        }
        self.rooms.resize(cycle.nodes().id_limit(), Room::default());
        let needs = self.typical.amounts(shape);
        if needs != self.needs.0 || self.needs.1 == 0 {
            self.needs = (needs, self.needs.1 + 1);
        }
    }

    /// Works out only what has changed since the last pod.
    fn costs(&mut self, cycle: Cycle, ids: &[NodeId], selectors: &DeviceSelectors) -> Vec<f32> {
        let (nodes, typical, (needs, serial)) = (cycle.nodes(), &self.typical, self.needs);
        let meters: Vec<_> = (typical.axes.iter())
            .map(|it| it.dimension.meter(cycle.cluster, selectors))
            .collect();
        let cost = |&id: &NodeId| {
            let room = &mut self.rooms[id.index()];
            if room.changed_at != nodes.changed_at(id) {
                let vacancy = Vacancy::read(typical, &meters, nodes, id);
                *room = Room {
                    changed_at: nodes.changed_at(id),
                    cost: (0.0, 0),
                    vacancy,
                };
            }
            if room.cost.1 != serial {
                room.cost = (room.vacancy.cost(typical, &needs), serial);
            }
            room.cost.0
        };
        ids.iter().map(cost).collect()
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
    let floor = i64::from(excess.is_finite());
    (MAX_SCORE - 1 - (quarters(excess) - quarters(LEAST_EXCESS))).max(floor)
}

impl Plugin for LeastFragmentation {
    fn score(&self, cycle: Cycle, nodes: &[NodeId], scores: &mut [i64]) -> Scored {
        let costs = self.state.with(cycle.nodes(), |state| {
            state.prepare(cycle, &shape_of(cycle.cluster, cycle.pod), &self.selectors);
            state.decisions_left -= 1;
            state.costs(cycle, nodes, &self.selectors)
        });
        let lowest = costs.iter().fold(
            f32::MAX,
            |lowest, cost| if *cost < lowest { *cost } else { lowest },
        );
        for (score, cost) in scores.iter_mut().zip(costs) {
            *score = points(cost - lowest);
        }
        Scored::Done
    }

    fn score_detail(&self, cycle: Cycle, node: NodeId) -> Option<String> {
        self.state.with(cycle.nodes(), |state| {
            state.prepare(cycle, &shape_of(cycle.cluster, cycle.pod), &self.selectors);
            state.costs(cycle, &[node], &self.selectors);
            let (typical, vacancy) = (&state.typical, state.rooms[node.index()].vacancy);
            let list = |amounts: Amounts| {
                let amounts = typical.axes.iter().zip(amounts);
                joined(
                    amounts.map(|(axis, it)| axis.dimension.show(it.max(0.0))),
                    ", ",
                )
            };
            let (free, unusable) = vacancy.after(typical, &state.needs.0);
            let standing = match vacancy.surcharge {
                f32::INFINITY => "an autoscaler means to remove it; ",
                0.0 => "",
                _ => "it is empty; ",
            };
            Some(format!(
                "{standing}would leave {} free; unusable for the cluster's pods: {} (now {})",
                list(free),
                list(unusable),
                list(typical.unusable(&vacancy.free))
            ))
        })
    }
}
