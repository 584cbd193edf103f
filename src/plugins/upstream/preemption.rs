//! DefaultPreemption: turns on the search for victims in `planner`, and bounds it.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::Deserialize;

use crate::framework::Facts;
use crate::framework::{Args, Plugin, PreemptionLimits};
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
    let percentage = given
        .min_candidate_nodes_percentage
        .unwrap_or(PreemptionLimits::DEFAULT.percentage);
    let absolute = given
        .min_candidate_nodes_absolute
        .unwrap_or(PreemptionLimits::DEFAULT.absolute);
    FieldError::check_range("minCandidateNodesPercentage", percentage, 0..=100)?;
    if percentage == 0 && absolute == 0 {
        return Err(FieldError::new(
            "minCandidateNodesAbsolute",
            "must be above 0 when minCandidateNodesPercentage is 0",
        ));
    }
    Ok(Arc::new(DefaultPreemption(PreemptionLimits {
        percentage,
        absolute,
    })))
}

impl Plugin for DefaultPreemption {
    fn facts(&self) -> Facts {
        Facts {
            preemption: Some(self.0),
            ..Facts::needing(&[Kind::PodDisruptionBudget])
        }
    }
}
