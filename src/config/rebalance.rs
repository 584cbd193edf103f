//! The `rebalance` section.

use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;

use super::profile::ProfileSpec;
use crate::engine::{Rebalance, Role};
use crate::framework::{DurationText, deserialize_duration};
use crate::model::{Features, FieldError};

#[derive(Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct RebalanceSpec {
    /// How many pods may be on their way at once.
    #[schemars(range(min = 1, max = 100))]
    max_concurrent_moves: u16,
    /// How long a pod, and a node, are left alone after they start.
    #[serde(deserialize_with = "deserialize_duration")]
    #[schemars(with = "DurationText")]
    settle_time: Duration,
    /// How long a replacement may take to get Ready.
    #[serde(deserialize_with = "deserialize_duration")]
    #[schemars(with = "DurationText")]
    ready_timeout: Duration,
    /// The percentage of each requested resource that must stay free on the nodes in use.
    #[schemars(range(min = 0, max = 99))]
    headroom: u8,
    /// Plan, log and count, but move nothing.
    dry_run: bool,
}

impl Default for RebalanceSpec {
    fn default() -> Self {
        Self {
            max_concurrent_moves: 5,
            settle_time: Duration::from_mins(10),
            ready_timeout: Duration::from_mins(10),
            headroom: 0,
            dry_run: false,
        }
    }
}

impl RebalanceSpec {
    /// For profiles that are known to be valid.
    pub fn build(
        &self,
        specs: &[ProfileSpec],
        role: Role,
        features: Features,
    ) -> Result<Rebalance, FieldError> {
        FieldError::check_range(
            "rebalance.maxConcurrentMoves",
            self.max_concurrent_moves,
            1..=100,
        )?;
        FieldError::check_range("rebalance.headroom", self.headroom, 0..=99)?;
        let is_long_enough = self.ready_timeout >= Duration::from_secs(1);
        FieldError::ensure(
            is_long_enough,
            "rebalance.readyTimeout",
            "must be at least 1s",
        )?;
        let packing = |spec: &ProfileSpec| {
            spec.with_least_fragmentation(features)
                .build(role, features)
        };
        Ok(Rebalance {
            max_concurrent_moves: self.max_concurrent_moves.into(),
            settle_time: self.settle_time,
            ready_timeout: self.ready_timeout,
            headroom: self.headroom,
            is_dry_run: self.dry_run,
            packing_profiles: specs.iter().map(packing).collect::<Result<_, _>>()?,
        })
    }
}
