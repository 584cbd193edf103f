//! What became of a pod, in the shape of its JSON.

use std::borrow::Cow;
use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::model::Sym;

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Decision {
    pub at: Timestamp,
    pub reason: String,
    /// Whether it concerns a pod that had the same name before this one.
    pub of_earlier_pod: bool,
    #[serde(flatten)]
    pub outcome: Outcome,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(
    tag = "event",
    rename_all = "camelCase",
    rename_all_fields = "camelCase"
)]
pub enum Outcome {
    Waited {
        rejected_by: Judge,
        last_at: Timestamp,
    },
    Placed {
        node: Sym,
        scores: Option<NodeScores>,
        runner_up: Option<NodeScores>,
    },
    Evicted {
        node: Sym,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Judge {
    Nodesift,
    KubeScheduler,
}

impl Judge {
    pub fn name(self) -> &'static str {
        match self {
            Self::Nodesift => "nodesift",
            Self::KubeScheduler => "kube-scheduler",
        }
    }
}

#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct NodeScores {
    pub name: Sym,
    /// Weighted.
    pub scores: BTreeMap<Cow<'static, str>, i64>,
    pub total: i64,
}
