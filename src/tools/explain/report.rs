//! An explanation, in the shape of its JSON.

use std::borrow::Cow;
use std::collections::BTreeMap;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use super::more_nodes::MoreNodes;
use crate::engine::history::Decision;
use crate::model::{PodScheduled, Sym};
use crate::sandbox::diagnosis::{Fix, NodeReport, PreemptionReport};

#[derive(Default, Deserialize, Serialize)]
pub struct Explanation {
    pub pod: String,
    pub summary: String,
    pub chosen: Option<Sym>,
    /// The node that the pod has. `chosen` is then where it would go if it had none.
    #[serde(rename = "boundTo")]
    pub bound_to: Option<Sym>,
    pub condition: Option<PodScheduled>,
    /// Why the cluster treats the pod otherwise than this verdict does.
    pub disagreement: Option<Disagreement>,
    /// From a server alone.
    pub history: Vec<Decision>,
    /// Whether the history is all that is left of the pod.
    #[serde(rename = "gone")]
    pub is_gone: bool,
    /// Whether `pod` names a workload whose pods cannot be created.
    #[serde(rename = "notCreated")]
    pub is_uncreated: bool,
    pub causes: Vec<RejectedNodes>,
    pub fixes: Vec<Fix>,
    /// Those that would let the pod start, and the others that wait with it.
    #[serde(rename = "addNodes", skip_serializing_if = "Option::is_none")]
    pub add_nodes: Option<MoreNodes>,
    pub preemption: Option<PreemptionReport>,
    /// For a pod that is placed with its group, of which `summary` and `chosen` then speak.
    pub group: Option<GroupReport>,
    /// For a DaemonSet in a file. `nodes` then has those that it selects, and `chosen` is set only
    /// if it fits on all.
    #[serde(rename = "daemonSet", skip_serializing_if = "Option::is_none")]
    pub daemon_set: Option<DaemonReport>,
    pub unmodelled: Vec<String>,
    pub notes: Vec<String>,
    /// Such as `1.36`.
    #[serde(rename = "kubernetesVersion")]
    pub kubernetes_version: String,
    /// Whose rules were used, and why.
    pub rules: String,
    /// Those that fit, best first, then the others, nearest miss first.
    pub nodes: Vec<NodeReport>,
}

impl Explanation {
    /// Whether the pod waits, and nothing that exists would make room for it.
    pub fn lacks_node(&self) -> bool {
        self.bound_to.is_none() && self.chosen.is_none() && self.preemption.is_none()
    }
}

#[derive(Deserialize, Serialize)]
pub struct GroupReport {
    pub name: String,
    /// Where each waiting member would go; empty if the group cannot start.
    pub members: BTreeMap<String, Sym>,
    pub fix: Option<String>,
}

#[derive(Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct DaemonReport {
    pub selected: usize,
    pub does_not_fit: Vec<Sym>,
}

#[derive(Deserialize, Serialize)]
pub struct Disagreement {
    pub summary: String,
    pub fix: Option<String>,
}

/// The nodes that fail for the same reasons, nearest miss first.
#[derive(Deserialize, Serialize)]
pub struct RejectedNodes {
    pub reasons: Vec<Cow<'static, str>>,
    pub nodes: Vec<Sym>,
}

impl RejectedNodes {
    /// Keeps the order of `nodes`.
    pub(super) fn group(nodes: &[NodeReport]) -> Vec<Self> {
        let (mut causes, mut places) = (Vec::<Self>::new(), HashMap::default());
        for node in nodes.iter().filter(|node| !node.fits) {
            let reasons: Vec<_> = node.reasons.iter().map(|one| one.reason.clone()).collect();
            let place = *places.entry(reasons).or_insert_with_key(|reasons| {
                causes.push(Self {
                    reasons: reasons.clone(),
                    nodes: Vec::new(),
                });
                causes.len() - 1
            });
            causes[place].nodes.push(node.name.clone());
        }
        causes
    }
}
