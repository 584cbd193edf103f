//! Allowances that several moves draw on together: a Job's retries, the room in a quota, and the
//! Ready pods of a workload that cannot be counted on to replace them.

use foldhash::HashMap;

use super::verdict::{Draw, Veto};

/// What the moves so far have taken of each allowance.
#[derive(Clone, Default)]
pub struct Spent(HashMap<String, i64>);

impl Spent {
    /// The first of these draws that would exceed its allowance, with the pod that it is for.
    pub fn excess<'a, P>(
        &self,
        draws: impl IntoIterator<Item = (P, &'a Draw)>,
    ) -> Option<(P, &'a Veto)> {
        let mut sums = HashMap::default();
        let mut exceeds = |draw: &'a Draw| {
            let before = self.0.get(&draw.of).copied().unwrap_or(0);
            let sum = sums.entry(&draw.of).or_insert(before);
            *sum = sum.saturating_add(draw.amount);
            *sum > draw.allowed
        };
        let (pod, draw) = draws.into_iter().find(|(_, draw)| exceeds(draw))?;
        Some((pod, &draw.if_exceeded))
    }

    pub fn add<'a>(&mut self, draws: impl IntoIterator<Item = &'a Draw>) {
        for draw in draws {
            let sum = self.0.entry(draw.of.clone()).or_default();
            *sum = sum.saturating_add(draw.amount);
        }
    }
}
