//! DaemonReady: a node takes pods only while its daemons are Ready.

use std::fmt;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::common::{Policy, arguments};
use crate::cluster::{Column, NodeId, Nodes};
use crate::framework::{
    Change, Cycle, Facts, Filter, NodeView, Plugin, PreFilter, Rejection, sift,
};
use crate::model::{FieldError, LoadSource, Pod, Selector, Sym};

const REASON: &str = "node(s) had a required daemon that was not Ready";

arguments! {
    daemons: Vec<Daemon>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Daemon {
    namespace: Sym,
    selector: Selector,
}

impl Daemon {
    fn owns(&self, pod: &Pod) -> bool {
        pod.namespace == self.namespace && self.selector.matches(&pod.labels)
    }

    fn is_served_by(&self, pod: &Pod) -> bool {
        self.owns(pod) && pod.status.ready && !pod.status.terminating
    }
}

impl fmt::Display for Daemon {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} in namespace {}", self.selector, self.namespace)
    }
}

pub struct DaemonReady {
    daemons: Vec<Daemon>,
    ready: Column<bool>,
}

impl DaemonReady {
    fn missing(&self, node: &NodeView) -> Option<&Daemon> {
        let mut daemons = self.daemons.iter();
        daemons.find(|daemon| !node.pods().any(|pod| daemon.is_served_by(pod)))
    }
}

impl Policy for DaemonReady {
    const NAME: &'static str = "DaemonReady";
    type Arguments = Arguments;

    fn new(Arguments { daemons, .. }: Arguments, _: &LoadSource) -> Result<Self, FieldError> {
        FieldError::ensure(!daemons.is_empty(), "daemons", "is empty")?;
        for (index, daemon) in daemons.iter().enumerate() {
            let path = format!("daemons[{index}].namespace");
            FieldError::ensure(!daemon.namespace.is_empty(), path, "is empty")?;
        }
        Ok(Self {
            daemons,
            ready: Column::default(),
        })
    }

    /// A daemon cannot wait for itself, whatever controls it.
    fn constrains(&self, pod: &Pod) -> bool {
        !self.daemons.iter().any(|daemon| daemon.owns(pod))
    }
}

impl Plugin for DaemonReady {
    fn facts(&self) -> Facts {
        Facts {
            clears_by_itself: true,
            ..Facts::default()
        }
    }

    fn pre_filter<'a>(&'a self, cycle: Cycle<'a>) -> PreFilter<'a> {
        let nodes = cycle.nodes();
        let is_ready = |id| self.missing(&NodeView::new(nodes, id)).is_none();
        PreFilter::filter(Served {
            policy: self,
            ready: self.ready.read(nodes, is_ready),
        })
    }
}

struct Served<'a> {
    policy: &'a DaemonReady,
    ready: Arc<Vec<bool>>,
}

impl Filter for Served<'_> {
    #[inline]
    fn passes(&self, node: &NodeView) -> bool {
        self.ready[node.id.index()]
            && (node.removed.is_empty() || self.policy.missing(node).is_none())
    }

    fn retain(&self, _nodes: &Nodes, candidates: &mut Vec<NodeId>, rejected: &mut Vec<NodeId>) {
        let ready = self.ready.as_slice();
        sift(candidates, rejected, |id| ready[id.index()]);
    }

    fn suggestions(&self, node: &NodeView, _pod: &Value) -> Vec<Change> {
        let name = node.name();
        let start = |daemon| {
            let advice = format!("get the daemons on {name} Ready, first the one with {daemon}");
            Change::satisfying(DaemonReady::NAME, advice)
        };
        Vec::from_iter(self.policy.missing(node).map(start))
    }

    fn rejection(&self, _node: &NodeView) -> Rejection {
        Rejection::unresolvable(REASON)
    }

    fn detail(&self, node: &NodeView, _reason: &str) -> String {
        let missing = self.policy.missing(node);
        missing.map_or_else(String::new, |daemon| format!("no Ready pod with {daemon}"))
    }

    fn relies_on(&self, pod: &Pod) -> bool {
        (self.policy.daemons.iter()).any(|daemon| daemon.is_served_by(pod))
    }

    fn waits_for_pods(&self) -> bool {
        true
    }
}
