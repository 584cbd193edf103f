//! A broken line from utilization to score, as NodeResourcesFit and VolumeBinding take it.

use schemars::JsonSchema;
use serde::Deserialize;

use crate::framework::MAX_SCORE;

#[derive(Clone, Copy, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Point {
    #[schemars(range(min = 0, max = 100))]
    pub utilization: i64,
    #[schemars(range(min = 0, max = 10))]
    pub score: i64,
}

pub fn check(shape: &[Point]) -> Result<(), &'static str> {
    let in_range =
        |point: &Point| (0..=100).contains(&point.utilization) && (0..=10).contains(&point.score);
    if !shape.iter().all(in_range) {
        Err("utilization must be from 0 to 100, and score from 0 to 10")
    } else if !shape.is_sorted_by(|a, b| a.utilization < b.utilization) {
        Err("utilization must rise from point to point")
    } else {
        Ok(())
    }
}

/// From 0 to 100.
pub fn score_at(shape: &[Point], utilization: i64) -> i64 {
    let height = |point: &Point| point.score * MAX_SCORE / 10;
    match (shape.iter()).position(|point| utilization <= point.utilization) {
        None => shape.last().map_or(0, height),
        Some(0) => height(&shape[0]),
        Some(index) => {
            let (left, right) = (&shape[index - 1], &shape[index]);
            let rise = (height(right) - height(left)) * (utilization - left.utilization);
            height(left) + rise / (right.utilization - left.utilization)
        }
    }
}

#[inline]
pub fn percent(part: i64, whole: i64) -> i64 {
    match part.checked_mul(100) {
        Some(scaled) => scaled / whole,
        None => (i128::from(part) * 100 / i128::from(whole)) as i64,
    }
}
