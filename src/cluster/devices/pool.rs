//! What depends on all the slices of a pool.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use slab::Slab;

use super::ResourceSlice;
use crate::model::devices::{Amounts, CounterId};
use crate::model::{Quantity, Sym};

/// Each claim's share of each device, or `None` for the whole of it. A claim may hold a device
/// before or after any slice lists it.
pub(super) type Holders = HashMap<Sym, Vec<Option<Amounts>>>;

#[derive(Clone, Default)]
pub(super) struct Pool {
    pub slots: Vec<usize>,
    pub holders: Holders,
}

/// Why no device of a pool can be allocated.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum PoolFault {
    /// Its driver has not yet published every slice of this generation.
    Incomplete,
    /// It names a device or a counter set twice, or a counter that it lacks.
    Invalid,
}

/// One generation of a pool.
#[derive(Clone, Copy, Default)]
pub(super) struct PoolShape {
    /// How many slices it should have, how many it has, and how many of those hold only counters.
    expected: usize,
    slices: usize,
    counter_slices: usize,
    has_successor: bool,
    has_later_counters: bool,
    has_duplicates: bool,
    has_bad_counters: bool,
}

/// What allocated devices have left of a pool's counters.
pub struct Counters {
    pub left: HashMap<CounterId, Quantity>,
    /// Then kube-scheduler allocates no device that draws on any of them.
    pub is_overdrawn: bool,
}

fn repeats<'a>(mut names: impl Iterator<Item = &'a Sym>) -> bool {
    let mut seen = HashSet::default();
    names.any(|name| !seen.insert(name))
}

fn repeats_a_device(slices: &[&ResourceSlice]) -> bool {
    let devices = slices.iter().flat_map(|slice| &slice.spec.devices);
    repeats(devices.map(|device| &device.name))
}

impl PoolShape {
    /// Whether a node that reaches so many of its slices must overlook them for later ones.
    pub fn is_obsolete(self, reached: usize) -> bool {
        self.has_later_counters || (self.has_successor && !self.is_whole_with(reached))
    }

    fn is_whole_with(self, reached: usize) -> bool {
        reached + self.counter_slices == self.expected
    }

    /// As a node sees it that reaches these of its slices.
    pub fn fault(self, reached: &[&ResourceSlice]) -> Option<PoolFault> {
        if !self.is_whole_with(reached.len()) && self.slices != self.expected {
            return Some(PoolFault::Incomplete);
        }
        (self.has_bad_counters || (self.has_duplicates && repeats_a_device(reached)))
            .then_some(PoolFault::Invalid)
    }
}

impl ResourceSlice {
    /// Whether the cache has every slice of this generation of its pool.
    pub fn is_complete(&self) -> bool {
        self.pool_shape.slices == self.spec.pool_slices
    }

    /// Whether this generation of its pool names some device twice.
    pub fn has_duplicates(&self) -> bool {
        self.pool_shape.has_duplicates
    }
}

impl Pool {
    pub fn is_empty(&self) -> bool {
        self.slots.is_empty() && self.holders.is_empty()
    }

    /// Its slots by generation, the latest first.
    fn generations(&self, slices: &Slab<ResourceSlice>) -> Vec<Vec<usize>> {
        let mut all = BTreeMap::<_, Vec<_>>::new();
        for &slot in &self.slots {
            all.entry(slices[slot].spec.generation)
                .or_default()
                .push(slot);
        }
        all.into_values().rev().collect()
    }

    /// After a change of its slices. Returns the fault that every node sees through its counters.
    pub fn review(&self, slices: &mut Slab<ResourceSlice>) -> Option<PoolFault> {
        let (mut has_later_counters, mut fault) = (false, None);
        for (age, slots) in self.generations(slices).iter().enumerate() {
            let peers: Vec<_> = slots.iter().map(|slot| &slices[*slot]).collect();
            let specs = || peers.iter().map(|slice| &slice.spec);
            let known: HashSet<_> = specs()
                .flat_map(|it| &it.counters)
                .map(|it| &it.0)
                .collect();
            let mut drawn_on = specs()
                .flat_map(|it| &it.devices)
                .flat_map(|it| &it.consumes);
            let shape = PoolShape {
                expected: specs().map(|it| it.pool_slices).max().unwrap_or(0),
                slices: slots.len(),
                counter_slices: specs().filter(|it| it.has_only_counters()).count(),
                has_successor: age > 0,
                has_later_counters,
                has_duplicates: repeats_a_device(&peers),
                has_bad_counters: repeats(specs().flat_map(|it| &it.counter_sets))
                    || drawn_on.any(|(id, _)| !known.contains(id)),
            };
            if shape.counter_slices > 0 && !shape.is_obsolete(0) {
                fault = shape.fault(&[]);
            }
            has_later_counters |= shape.counter_slices > 0;
            for &slot in slots {
                (slices[slot].pool_shape, slices[slot].counters) = (shape, None);
            }
        }
        self.count_what_is_left(slices);
        fault
    }

    /// After a change of its holders.
    pub fn note_holders(&self, slices: &mut Slab<ResourceSlice>) {
        for &slot in &self.slots {
            slices[slot].note_holders(&self.holders);
        }
        self.count_what_is_left(slices);
    }

    fn count_what_is_left(&self, slices: &mut Slab<ResourceSlice>) {
        if self
            .slots
            .iter()
            .all(|slot| slices[*slot].spec.counters.is_empty())
        {
            return;
        }
        for slots in self.generations(slices) {
            let specs = || slots.iter().map(|slot| &slices[*slot].spec);
            let mut left: HashMap<_, _> = specs().flat_map(|it| &it.counters).cloned().collect();
            let held = (specs().flat_map(|it| &it.devices))
                .filter(|it| self.holders.contains_key(&it.name));
            for (id, amount) in held.flat_map(|device| &device.consumes) {
                left.entry(id.clone())
                    .and_modify(|left| *left = *left + -*amount);
            }
            let is_overdrawn = left.values().any(|left| left.is_negative());
            let counters = Arc::new(Counters { left, is_overdrawn });
            for slot in slots {
                slices[slot].counters = Some(counters.clone());
            }
        }
    }
}
