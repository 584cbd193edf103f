//! The config's objections to the placements seen, in the shape of their JSON. The lists are bounded.

use std::collections::{BTreeMap, VecDeque};

use jiff::Timestamp;
use serde::Serialize;

use crate::model::Sym;

const MAX_LISTED: usize = 10_000;
const MAX_WORKLOADS: usize = 1000;
/// Takes the counts of the workloads beyond that.
const OTHERS: &str = "other workloads";

#[derive(Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Objection {
    pub at: Timestamp,
    pub pod: String,
    pub workload: String,
    pub node: Sym,
    pub plugin: &'static str,
    pub reason: String,
    pub detail: String,
    /// Whether no other node would have taken the pod either.
    pub would_wait: bool,
}

#[derive(Clone, Copy, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct RejectionCounts {
    pub rejected: usize,
    /// How many of the rejected pods no other node would have taken either.
    pub would_wait: usize,
}

impl RejectionCounts {
    fn add(&mut self, objection: &Objection) {
        self.rejected += 1;
        self.would_wait += usize::from(objection.would_wait);
    }
}

#[derive(Clone, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Findings {
    pub placements: usize,
    /// Counts a pod once, however many plugins reject it.
    pub totals: RejectionCounts,
    /// By plugin, and then by workload.
    pub by_plugin: BTreeMap<&'static str, BTreeMap<String, RejectionCounts>>,
    /// The latest, each with the first plugin that rejects it.
    pub would_reject: VecDeque<Objection>,
}

impl Findings {
    /// Takes all the objections to one placement, and returns the first.
    pub(super) fn note_placement(&mut self, objections: Vec<Objection>) -> Option<Objection> {
        self.placements += 1;
        for objection in &objections {
            let workloads = self.by_plugin.entry(objection.plugin).or_default();
            let name = match objection.workload.as_str() {
                name if workloads.len() < MAX_WORKLOADS || workloads.contains_key(name) => name,
                _ => OTHERS,
            };
            workloads.entry(name.to_owned()).or_default().add(objection);
        }
        let first = objections.into_iter().next()?;
        self.totals.add(&first);
        if self.would_reject.len() == MAX_LISTED {
            self.would_reject.pop_front();
        }
        self.would_reject.push_back(first.clone());
        Some(first)
    }

    pub(super) fn notes(&self) -> impl Iterator<Item = String> {
        let is_cut = self.totals.rejected > self.would_reject.len();
        let note =
            format!("Only the latest {MAX_LISTED} rejections are listed; the counts are of all.");
        is_cut.then_some(note).into_iter()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_lists_are_bounded_and_the_counts_are_whole() {
        let (mut findings, seen) = (Findings::default(), 3 * MAX_LISTED);
        for number in 0..seen {
            findings.note_placement(vec![Objection {
                at: Timestamp::UNIX_EPOCH,
                pod: format!("pod-{number}"),
                workload: format!("Job {number}"),
                node: Sym::new("node"),
                plugin: "PodLimit",
                reason: String::new(),
                detail: String::new(),
                would_wait: number % 2 == 0,
            }]);
        }
        let workloads = &findings.by_plugin["PodLimit"];
        assert_eq!(
            (findings.would_reject.len(), workloads.len()),
            (MAX_LISTED, MAX_WORKLOADS + 1)
        );
        assert_eq!(
            workloads.values().map(|it| it.rejected).sum::<usize>(),
            seen
        );
        assert_eq!(
            (findings.totals.rejected, findings.totals.would_wait),
            (seen, seen / 2)
        );
        assert_eq!(findings.notes().count(), 1);
    }
}
