//! DefaultPreemption: turns on the search for victims in `planner`, and bounds it.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::Deserialize;

use crate::framework::{Args, Facts, Plugin, PreemptionLimits};
use crate::model::{FieldError, Kind};
use crate::plugins::Built;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Arguments {
    #[schemars(range(min = 0, max = 100))]
    min_candidate_nodes_percentage: Option<usize>,
    min_candidate_nodes_absolute: Option<usize>,
}

struct DefaultPreemption(PreemptionLimits);

pub fn build(args: &Args) -> Built {
    let given: Arguments = args.parse()?;
    let mut limits = PreemptionLimits::DEFAULT;
    limits.percentage = (given.min_candidate_nodes_percentage).unwrap_or(limits.percentage);
    limits.absolute = (given.min_candidate_nodes_absolute).unwrap_or(limits.absolute);
    FieldError::check_range("minCandidateNodesPercentage", limits.percentage, 0..=100)?;
    let has_candidates = limits.percentage > 0 || limits.absolute > 0;
    let problem = "must be above 0 when minCandidateNodesPercentage is 0";
    FieldError::ensure(has_candidates, "minCandidateNodesAbsolute", problem)?;
    Ok(Arc::new(DefaultPreemption(limits)))
}

impl Plugin for DefaultPreemption {
    fn facts(&self) -> Facts {
        Facts {
            preemption: Some(self.0),
            ..Facts::needing(&[Kind::PodDisruptionBudget])
        }
    }
}
