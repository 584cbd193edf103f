//! How much of one resource each node has left, in a form that is quick to check and to score.

use std::sync::Arc;

use crate::cluster::NodeId;
use crate::framework::Scored;
use crate::model::{FieldError, ResourceName};

#[derive(Clone, Copy, Default)]
pub struct Gauge {
    /// How much more the hard rule allows.
    pub room: i64,
    percent_free: f32,
    percent_per_unit: f32,
}

impl Gauge {
    /// Rejects nothing, and makes the node's whole score 0.
    pub const UNKNOWN: Self = Self {
        room: i64::MAX,
        percent_free: f32::NAN,
        percent_per_unit: 0.0,
    };

    /// Stays wholly free, whatever is added.
    pub const EMPTY: Self = Self {
        percent_free: 100.0,
        ..Self::UNKNOWN
    };

    pub fn new(used: i64, capacity: i64) -> Self {
        let room = capacity.saturating_sub(used);
        let percent_per_unit = match capacity {
            1.. => 100.0 / capacity as f32,
            _ => 0.0,
        };
        Self {
            room,
            percent_free: room as f32 * percent_per_unit,
            percent_per_unit,
        }
    }

    pub fn with_room(self, room: i64) -> Self {
        Self { room, ..self }
    }
}

/// One resource's part in a score.
pub struct Term {
    pub gauges: Arc<Vec<Gauge>>,
    /// What the pod would add.
    pub amount: i64,
    /// Above 0 to prefer the nodes with the most left, below 0 those with the least.
    pub weight: f32,
}

impl Term {
    /// What it adds to a node's mean.
    fn share(&self, weights: f32) -> impl Fn(NodeId) -> f32 {
        let (gauges, amount) = (self.gauges.as_slice(), self.amount as f32);
        let share = self.weight / weights;
        move |id: NodeId| {
            let gauge = &gauges[id.index()];
            let left = gauge.percent_free - amount * gauge.percent_per_unit;
            share * if left < 0.0 { 0.0 } else { left }
        }
    }
}

#[inline]
fn fill(nodes: &[NodeId], scores: &mut [i64], mean: impl Fn(NodeId) -> f32) {
    for (&id, score) in nodes.iter().zip(scores) {
        *score = i64::from(mean(id) as u8);
    }
}

/// The weighted mean of the percentages that would be left, or taken, with the pod added.
pub fn score(terms: &[Term], nodes: &[NodeId], scores: &mut [i64]) -> Scored {
    if terms.is_empty() {
        return Scored::Skip;
    }
    let weights: f32 = terms.iter().map(|term| term.weight.abs()).sum();
    let reversed: f32 = terms.iter().map(|term| -term.weight.min(0.0)).sum();
    // The half makes the cast to an integer round to the nearest.
    let base = 100.0 * reversed / weights + 0.5;
    // One pass, and for the usual numbers of terms no loop within it.
    match terms {
        [only] => {
            let only = only.share(weights);
            fill(nodes, scores, |id| base + only(id));
        }
        [first, second] => {
            let (first, second) = (first.share(weights), second.share(weights));
            fill(nodes, scores, |id| base + first(id) + second(id));
        }
        _ => {
            let all: Vec<_> = terms.iter().map(|term| term.share(weights)).collect();
            fill(nodes, scores, |id| {
                all.iter().fold(base, |sum, share| sum + share(id))
            });
        }
    }
    Scored::Done
}

pub fn percent_of(whole: i64, percent: u32) -> i64 {
    i64::try_from(i128::from(whole) * i128::from(percent) / 100).unwrap_or(i64::MAX)
}

/// Refuses a name of which no container can ask for an amount.
pub fn check_resource(resource: &ResourceName) -> Result<(), FieldError> {
    if !matches!(resource, ResourceName::Pods | ResourceName::Other(_)) {
        return Ok(());
    }
    let problem = "is not a resource such as cpu, memory or example.com/gpu";
    Err(FieldError::new("", format!("`{resource}` {problem}")))
}
