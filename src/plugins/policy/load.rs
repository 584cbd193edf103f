//! The load of a node: its last sample, plus an estimate for the pods that the sample missed.

use jiff::Timestamp;

use super::gauge::percent_of;
use crate::cluster::Readings;
use crate::framework::{Cycle, NodeView};
use crate::model::{LoadSource, Measure, Pod, Used};

/// For a pod with neither a request nor a limit.
const DEFAULT_ESTIMATES: [i64; 2] = [250, 200 << 20];

/// One measure, as it stands during one cycle.
#[derive(Clone, Copy)]
pub struct Meter<'a> {
    source: &'a LoadSource,
    pub measure: Measure,
    readings: Option<&'a Readings>,
    now: Timestamp,
}

pub struct Load {
    pub measured: i64,
    /// With the estimates.
    pub total: i64,
    pub allocatable: i64,
    sampled_at: Timestamp,
    pub stale_at: Timestamp,
}

impl<'a> Meter<'a> {
    pub fn new(source: &'a LoadSource, measure: Measure, cycle: Cycle<'a>) -> Self {
        Self {
            source,
            measure,
            readings: cycle.cluster.loads().get(&source.origin, measure),
            now: cycle.now,
        }
    }

    /// Grows with each answer from the source.
    pub fn stamp(&self) -> u64 {
        self.readings.map_or(0, |readings| readings.stamp)
    }

    /// Whether any node has a fresh sample.
    pub fn is_fed(&self) -> bool {
        let newest = self.readings.and_then(|readings| readings.newest);
        newest.and_then(|at| self.fresh_until(at)).is_some()
    }

    fn fresh_until(&self, sampled: Timestamp) -> Option<Timestamp> {
        let until = sampled.checked_add(self.source.max_age).ok();
        until.filter(|&until| self.now < until)
    }

    pub fn estimate(&self, pod: &Pod) -> i64 {
        let (demand, resource) = (&pod.spec.demand, self.measure.resource());
        let percent = self.source.estimate_percent[self.measure as usize];
        match demand.limits.get(resource).max(demand.held.get(resource)) {
            0 => DEFAULT_ESTIMATES[self.measure as usize],
            most => percent_of(most, percent.into()),
        }
    }

    /// The load as it was sampled. `None` without a fresh sample.
    pub fn sampled(&self, node: &NodeView) -> Option<Load> {
        let machine = node.node()?;
        let sample = self.readings?.of(machine)?;
        let allocatable = node.allocatable().resources.get(self.measure.resource());
        let measured = match sample.used {
            Used::Amount(amount) => amount,
            Used::Fraction(fraction) => (fraction * allocatable as f64).round() as i64,
            Used::FractionOfCapacity(fraction) => {
                let capacity = machine.capacity[self.measure as usize].max(allocatable);
                (fraction * capacity as f64).round() as i64
            }
        };
        Some(Load {
            measured,
            total: measured,
            allocatable: (allocatable > 0).then_some(allocatable)?,
            sampled_at: sample.at,
            stale_at: self.fresh_until(sample.at)?,
        })
    }

    /// As [`Meter::sampled`], with the estimates for pods that are new or nominated.
    pub fn load(&self, node: &NodeView) -> Option<Load> {
        let mut load = self.sampled(node)?;
        let shown_until = load.sampled_at.checked_sub(self.source.warm_up).ok();
        for pod in node.pods() {
            if pod.node_name.is_none() || pod.placed_at() > shown_until {
                load.total = load.total.saturating_add(self.estimate(pod));
            }
        }
        Some(load)
    }
}

impl Load {
    pub fn percent(&self, amount: i64) -> f64 {
        100.0 * amount as f64 / self.allocatable as f64
    }
}
