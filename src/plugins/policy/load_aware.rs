//! LoadAware: keeps pods off nodes that are really busy, and prefers the least busy.

use std::sync::Arc;
use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::common::{Policy, arguments, some_duration};
use super::gauge::{self, Gauge, Term, percent_of};
use super::load::{Load, Meter};
use crate::cluster::{Column, NodeId, Nodes};
use crate::framework::{
    Change, Cycle, DurationText, Facts, Filter, NodeView, Plugin, PreFilter, Rejection, Scored,
    sift,
};
use crate::model::{FieldError, LoadOrigin, LoadSource, Measure, Pod, Prometheus};

const DEFAULT_THRESHOLDS: [u8; 2] = [65, 95];
const SHORTEST_INTERVAL: Duration = Duration::from_millis(100);
const REASONS: [&str; 2] = [
    "node(s) would be past the cpu load threshold",
    "node(s) would be past the memory load threshold",
];

arguments! {
    #[serde(default)]
    thresholds: Percents,
    #[serde(default)]
    estimate_percent: Percents,
    #[serde(default, deserialize_with = "some_duration")]
    #[schemars(with = "DurationText")]
    max_age: Option<Duration>,
    #[serde(default, deserialize_with = "some_duration")]
    #[schemars(with = "DurationText")]
    interval: Option<Duration>,
    #[serde(default, deserialize_with = "some_duration")]
    #[schemars(with = "DurationText")]
    warm_up: Option<Duration>,
    prometheus: Option<Box<Prometheus>>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Percents {
    #[schemars(range(min = 0, max = 100))]
    cpu: Option<u32>,
    #[schemars(range(min = 0, max = 100))]
    memory: Option<u32>,
}

impl Percents {
    fn or(&self, [cpu, memory]: [u8; 2], field: &str) -> Result<[u8; 2], FieldError> {
        let checked = |given: Option<u32>, default: u8, name| {
            let percent = given.unwrap_or(default.into());
            FieldError::check_range(&format!("{field}.{name}"), percent, 0..=100)
                .map(|()| percent as u8)
        };
        Ok([
            checked(self.cpu, cpu, "cpu")?,
            checked(self.memory, memory, "memory")?,
        ])
    }
}

pub struct LoadAware {
    source: LoadSource,
    thresholds: [u8; 2],
    gauges: [Column<Gauge>; 2],
}

impl LoadAware {
    fn dial<'a>(&'a self, measure: Measure, cycle: Cycle<'a>) -> Dial<'a> {
        let nodes = cycle.nodes();
        let meter = Meter::new(&self.source, measure, cycle);
        let threshold = self.thresholds[measure as usize];
        let column = &self.gauges[measure as usize];
        let gauges = column.read_at(nodes, cycle.now, meter.stamp(), |id| {
            let Some(load) = meter.load(&NodeView::new(nodes, id)) else {
                return (Gauge::UNKNOWN, None);
            };
            let room = ceiling(&load, threshold).saturating_sub(load.total);
            let gauge = Gauge::new(load.total, load.allocatable).with_room(room);
            (gauge, Some(load.stale_at))
        });
        Dial {
            estimate: meter.estimate(cycle.pod),
            meter,
            threshold,
            gauges,
        }
    }
}

fn ceiling(load: &Load, threshold: u8) -> i64 {
    match threshold {
        0 => i64::MAX,
        _ => percent_of(load.allocatable, threshold.into()),
    }
}

impl Policy for LoadAware {
    const NAME: &'static str = "LoadAware";
    type Arguments = Arguments;

    fn new(given: Arguments, _: &LoadSource) -> Result<Self, FieldError> {
        if let Some(prometheus) = &given.prometheus {
            prometheus.check().map_err(|it| it.under("prometheus"))?;
        }
        let default = LoadSource::default();
        let estimates = given.estimate_percent;
        let source = LoadSource {
            origin: (given.prometheus).map_or(default.origin, LoadOrigin::Prometheus),
            interval: given.interval.unwrap_or(default.interval),
            max_age: given.max_age.unwrap_or(default.max_age),
            warm_up: given.warm_up.unwrap_or(default.warm_up),
            estimate_percent: estimates.or(default.estimate_percent, "estimatePercent")?,
        };
        let is_long_enough = source.interval >= SHORTEST_INTERVAL;
        FieldError::ensure(is_long_enough, "interval", "must be at least 100ms")?;
        FieldError::ensure(!source.max_age.is_zero(), "maxAge", "must be above 0")?;
        Ok(Self {
            source,
            thresholds: given.thresholds.or(DEFAULT_THRESHOLDS, "thresholds")?,
            gauges: Default::default(),
        })
    }

    fn constrains(&self, _pod: &Pod) -> bool {
        self.thresholds != [0, 0]
    }
}

impl Plugin for LoadAware {
    fn facts(&self) -> Facts {
        Facts {
            changes_with_time: true,
            load_source: Some(self.source.clone()),
            ..Facts::default()
        }
    }

    fn pre_filter<'a>(&'a self, cycle: Cycle<'a>) -> PreFilter<'a> {
        PreFilter::filter(Dials(Measure::ALL.map(|measure| self.dial(measure, cycle))))
    }

    fn score(&self, cycle: Cycle, nodes: &[NodeId], scores: &mut [i64]) -> Scored {
        let dials = Measure::ALL.map(|measure| self.dial(measure, cycle));
        let fed = dials.into_iter().filter(|dial| dial.meter.is_fed());
        let term = |dial: Dial| Term {
            gauges: dial.gauges,
            amount: dial.estimate,
            weight: 1.0,
        };
        gauge::score(&fed.map(term).collect::<Vec<_>>(), nodes, scores)
    }
}

struct Dials<'a>([Dial<'a>; 2]);

/// One measure, for one pod.
struct Dial<'a> {
    meter: Meter<'a>,
    threshold: u8,
    estimate: i64,
    gauges: Arc<Vec<Gauge>>,
}

impl Dial<'_> {
    #[inline]
    fn passes(&self, node: &NodeView) -> bool {
        if node.is_altered() {
            self.excess(node).is_none()
        } else {
            self.estimate <= self.gauges[node.id.index()].room
        }
    }

    /// The node's load, if the pod would take it past the threshold.
    fn excess(&self, node: &NodeView) -> Option<Load> {
        let load = self.meter.load(node);
        load.filter(|load| !self.fits_on(load))
    }

    fn fits_on(&self, load: &Load) -> bool {
        load.total.saturating_add(self.estimate) <= ceiling(load, self.threshold)
    }

    fn reason(&self) -> &'static str {
        REASONS[self.meter.measure as usize]
    }
}

impl Filter for Dials<'_> {
    #[inline]
    fn passes(&self, node: &NodeView) -> bool {
        self.0.iter().all(|dial| dial.passes(node))
    }

    fn retain(&self, _nodes: &Nodes, candidates: &mut Vec<NodeId>, rejected: &mut Vec<NodeId>) {
        let [cpu, memory] = (self.0.each_ref()).map(|dial| (dial.estimate, dial.gauges.as_slice()));
        sift(candidates, rejected, |id| {
            cpu.0 <= cpu.1[id.index()].room && memory.0 <= memory.1[id.index()].room
        });
    }

    fn suggestions(&self, node: &NodeView, _pod: &Value) -> Vec<Change> {
        let name = node.name();
        let advice = format!("lower the load on {name}, or raise LoadAware's thresholds");
        vec![Change::satisfying(LoadAware::NAME, advice)]
    }

    fn rejection(&self, node: &NodeView) -> Rejection {
        let exceeded = self.0.iter().filter(|dial| !dial.passes(node));
        Rejection::of_all(exceeded.map(|dial| {
            // An eviction takes away an estimate, but nobody knows whose the measured load is.
            let sampled = dial.meter.sampled(node);
            (dial.reason(), sampled.is_some_and(|it| dial.fits_on(&it)))
        }))
    }

    fn detail(&self, node: &NodeView, reason: &str) -> String {
        let describe = |dial: &Dial| {
            let load = dial.excess(node).filter(|_| dial.reason() == reason)?;
            Some(format!(
                "{:.0}% measured, {:.0}% for new pods and {:.0}% for this one; the threshold is {}%",
                load.percent(load.measured),
                load.percent(load.total - load.measured),
                load.percent(dial.estimate),
                dial.threshold,
            ))
        };
        self.0.iter().find_map(describe).unwrap_or_default()
    }
}
