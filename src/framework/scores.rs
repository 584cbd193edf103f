//! Running a profile's scorers, and the usual ways to bring scores into range.

use super::{Cycle, Failure, Profile, Scored, limits};
use crate::cluster::NodeId;

pub const MAX_SCORE: i64 = 100;

/// Each plugin's score for some nodes.
pub struct ScoreTable {
    pub nodes: Vec<NodeId>,
    /// Weighted, for each of `nodes`.
    pub totals: Vec<i64>,
    /// A plugin's name, its weight, and its score for each of `nodes`.
    rows: Vec<(&'static str, i64, Vec<u8>)>,
}

impl ScoreTable {
    /// The weighted scores of the node at this place in `nodes`.
    pub fn column(&self, place: usize) -> impl Iterator<Item = (&'static str, i64)> {
        (self.rows.iter())
            .map(move |(plugin, weight, scores)| (*plugin, weight * i64::from(scores[place])))
    }
}

impl Profile {
    pub fn score_table(&self, cycle: Cycle, nodes: &[NodeId]) -> Result<ScoreTable, Failure> {
        let (mut totals, mut rows) = (vec![0; nodes.len()], Vec::new());
        self.each_score(cycle, nodes, |plugin, weight, scores| {
            for (total, score) in totals.iter_mut().zip(scores) {
                *total += weight * score;
            }
            let row = scores.iter().map(|score| *score as u8).collect();
            rows.push((plugin, weight, row));
        })?;
        Ok(ScoreTable {
            nodes: nodes.to_vec(),
            totals,
            rows,
        })
    }

    /// Hands `visit` the name, weight and scores of each plugin that does not skip the pod.
    pub fn each_score(
        &self,
        cycle: Cycle,
        nodes: &[NodeId],
        mut visit: impl FnMut(&'static str, i64, &[i64]),
    ) -> Result<(), Failure> {
        if let Some(reason) = limits::exceeded(cycle) {
            return Err(Failure::new(limits::NAME, reason.to_owned()));
        }
        let mut scores = vec![0; nodes.len()];
        for (enabled, weight) in &self.scorers {
            match enabled.plugin.score(cycle, nodes, &mut scores) {
                Scored::Skip => {}
                Scored::Fail(message) => return Err(Failure::new(enabled.name, message)),
                Scored::Done => {
                    let is_in_range = |score| (0..=MAX_SCORE).contains(score);
                    debug_assert!(scores.iter().all(is_in_range), "{}", enabled.name);
                    visit(enabled.name, *weight, &scores);
                }
            }
            scores.fill(0);
        }
        Ok(())
    }
}

/// Scales so that the highest score is 100.
pub fn normalize(scores: &mut [i64]) {
    if let Some(highest) = scores.iter().copied().max().filter(|&highest| highest > 0) {
        scores
            .iter_mut()
            .for_each(|score| *score = MAX_SCORE * *score / highest);
    }
}

/// As [`normalize`], where lower is better.
pub fn normalize_reversed(scores: &mut [i64]) {
    normalize(scores);
    scores
        .iter_mut()
        .for_each(|score| *score = MAX_SCORE - *score);
}
