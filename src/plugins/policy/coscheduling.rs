//! Coscheduling: starts a gang whole or not at all. A filter sees one pod at a time, so the work
//! is the engine's, and this plugin only turns it on.

use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;

use super::common::some_duration;
use crate::framework::{DurationText, Facts, GangRules, Plugin, deserialize_duration};
use crate::model::Kind;

/// kube-scheduler may need this long to come back to a member.
const LEAST_PATIENCE: u32 = 10;

#[derive(Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Coscheduling {
    /// How long a group waits before room is kept for it as it frees up.
    #[serde(deserialize_with = "deserialize_duration")]
    #[schemars(with = "DurationText")]
    keep_room_after: Duration,
    /// How long a group may stay below its minimum before the rest is evicted, so that it starts whole elsewhere. By default never.
    #[serde(deserialize_with = "some_duration")]
    #[schemars(with = "Option<DurationText>")]
    restart_after: Option<Duration>,
    /// How long a planned group holds its room while kube-scheduler accepts no further member.
    permit_waiting_time_seconds: u32,
    /// How long it then waits before it is planned again.
    pod_group_backoff_seconds: u32,
    /// scheduler-plugins' own, and without effect here.
    #[serde(rename = "podGroupRejectPercentage")]
    _pod_group_reject_percentage: u8,
}

impl Default for Coscheduling {
    fn default() -> Self {
        Self {
            keep_room_after: Duration::from_mins(5),
            restart_after: None,
            permit_waiting_time_seconds: 60,
            pod_group_backoff_seconds: 30,
            _pod_group_reject_percentage: 0,
        }
    }
}

impl Plugin for Coscheduling {
    fn facts(&self) -> Facts {
        let seconds = |count: u32| Duration::from_secs(count.into());
        Facts {
            gangs: Some(GangRules {
                patience: seconds(self.permit_waiting_time_seconds.max(LEAST_PATIENCE)),
                backoff: seconds(self.pod_group_backoff_seconds),
                keep_room_after: self.keep_room_after,
                restart_after: self.restart_after,
            }),
            ..Facts::needing(&[&Kind::OF_GROUPS[..], &[Kind::Job, Kind::ResourceQuota]].concat())
        }
    }
}
