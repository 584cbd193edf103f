//! What a pending pod says of its own scheduling. It is seldom needed, so it is read on demand.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::Pod;
use super::document::Status;
use crate::model::{Version, api_struct, decode, version_of};

#[derive(Default)]
pub struct SchedulingState {
    pub gates: Vec<String>,
    pub condition: Option<PodScheduled>,
}

/// The pod's condition of that type, while it is false.
#[derive(Clone, Deserialize, Serialize)]
pub struct PodScheduled {
    pub reason: String,
    pub message: String,
    pub since: Option<Timestamp>,
}

api_struct! {
    struct Document {
        spec: Spec,
        status: Status,
    }

    struct Spec {
        scheduling_gates: Vec<Gate>,
    }

    struct Gate {
        name: String,
    }
}

impl SchedulingState {
    pub fn of(pod: &Pod) -> Self {
        let document = pod.document.as_deref().and_then(|json| decode(json).ok());
        let Document { spec, status } = document.unwrap_or_default();
        let unmet = (status.condition("PodScheduled")).filter(|it| it.status == "False");
        Self {
            gates: Vec::from_iter(spec.scheduling_gates.into_iter().map(|gate| gate.name)),
            condition: unmet.map(|it| PodScheduled {
                reason: it.reason.clone(),
                message: it.message.clone(),
                since: it.last_transition_time,
            }),
        }
    }
}

impl Pod {
    /// The version of a pod that has no node. A bound pod keeps none, so that news of its
    /// containers does not count as a change.
    pub fn version(&self) -> Version {
        self.document.as_deref().map_or(0, version_of)
    }
}
