//! Running a profile's scorers, and the usual ways to bring scores into range.

use super::{Cycle, Failure, Profile, Scored, limits};
use crate::cluster::NodeId;

pub const MAX_SCORE: i64 = 100;

impl Profile {
    /// The weighted total for each of `nodes`.
    pub fn totals(&self, cycle: Cycle, nodes: &[NodeId]) -> Result<Vec<i64>, Failure> {
        let mut totals = vec![0; nodes.len()];
        self.each_score(cycle, nodes, |_, weight, scores| {
            for (total, score) in totals.iter_mut().zip(scores) {
                *total += weight * score;
            }
        })?;
        Ok(totals)
    }

    /// Hands `visit` the name, weight and scores of each plugin that does not skip the pod.
    pub fn each_score(
        &self,
        cycle: Cycle,
        nodes: &[NodeId],
        mut visit: impl FnMut(&'static str, i64, &[i64]),
    ) -> Result<(), Failure> {
        if let Some(reason) = limits::exceeded(cycle) {
            return Err(Failure {
                plugin: limits::NAME,
                message: reason.to_owned(),
            });
        }
        let mut scores = vec![0; nodes.len()];
        for (enabled, weight) in &self.scorers {
            match enabled.plugin.score(cycle, nodes, &mut scores) {
                Scored::Skip => {}
                Scored::Fail(message) => {
                    return Err(Failure {
                        plugin: enabled.name,
                        message,
                    });
                }
                Scored::Done => {
                    debug_assert!(
                        scores.iter().all(|score| (0..=MAX_SCORE).contains(score)),
                        "{}",
                        enabled.name
                    );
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
