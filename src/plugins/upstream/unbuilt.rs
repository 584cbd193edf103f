//! The storage and device plugins, which nodesift leaves to kube-scheduler.

use std::sync::Arc;
use std::time::Duration;

use crate::framework::{Args, Cycle, Plugin};
use crate::plugins::Built;

pub const NAMES: &[&str] = &[
    "VolumeRestrictions",
    "NodeVolumeLimits",
    "VolumeBinding",
    "VolumeZone",
    "DynamicResources",
    "EBSLimits",
    "GCEPDLimits",
    "AzureDiskLimits",
    "CinderLimits",
];

struct Unbuilt {
    bind_timeout: Duration,
}

pub fn build(args: &Args) -> Built {
    let seconds = args
        .fields()
        .get("bindTimeoutSeconds")
        .and_then(serde_json::Value::as_u64);
    Ok(Arc::new(Unbuilt {
        bind_timeout: Duration::from_secs(seconds.unwrap_or(600)),
    }))
}

impl Plugin for Unbuilt {
    fn models(&self, cycle: Cycle) -> bool {
        cycle.pod.spec.volumes.is_empty() && cycle.pod.spec.device_claims.is_empty()
    }

    fn claim_wait(&self, cycle: Cycle) -> Option<Duration> {
        (!self.models(cycle)).then_some(self.bind_timeout)
    }
}
