//! StartupThrottle: lets only so many pods start on a node at a time.

use std::num::NonZeroU32;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use serde_json::Value;

use super::common::{Policy, arguments, some_duration};
use crate::cluster::{Column, NodeId, Nodes};
use crate::framework::{
    Change, Cycle, DurationText, Facts, Filter, NodeView, Plugin, PreFilter, Rejection, sift,
};
use crate::model::{FieldError, LoadSource, Pod};

const REASON: &str = "node(s) had too many starting pods";

arguments! {
    max_starting: NonZeroU32,
    #[serde(default, deserialize_with = "some_duration")]
    #[schemars(with = "DurationText")]
    startup_timeout: Option<Duration>,
}

pub struct StartupThrottle {
    max: i64,
    timeout: Duration,
    starting: Column<i32>,
}

impl StartupThrottle {
    /// When the pod stops counting, if it still does.
    fn starts_until(&self, pod: &Pod, now: Timestamp) -> Option<Timestamp> {
        if pod.status.has_been_ready || pod.status.terminating {
            return None;
        }
        // A nominated pod has yet to begin, and one written by hand may give no time.
        let deadline = (pod.placed_at()).and_then(|at| at.checked_add(self.timeout).ok());
        Some(deadline.unwrap_or(Timestamp::MAX)).filter(|&deadline| now < deadline)
    }
}

impl Policy for StartupThrottle {
    const NAME: &'static str = "StartupThrottle";
    type Arguments = Arguments;

    fn new(arguments: Arguments, _: &LoadSource) -> Result<Self, FieldError> {
        let timeout = arguments.startup_timeout.unwrap_or(Duration::from_mins(5));
        FieldError::ensure(!timeout.is_zero(), "startupTimeout", "must be above 0")?;
        Ok(Self {
            max: arguments.max_starting.get().into(),
            timeout,
            starting: Column::default(),
        })
    }
}

impl Plugin for StartupThrottle {
    fn facts(&self) -> Facts {
        Facts {
            changes_with_time: true,
            clears_by_itself: true,
            counts_starting_pods: true,
            ..Facts::default()
        }
    }

    fn pre_filter<'a>(&'a self, Cycle { cluster, now, .. }: Cycle<'a>) -> PreFilter<'a> {
        let nodes = cluster.nodes();
        let starting = self.starting.read_at(nodes, now, 0, |id| {
            let deadlines = (nodes.pods(id).iter()).filter_map(|pod| self.starts_until(pod, now));
            (deadlines.clone().count() as i32, deadlines.min())
        });
        PreFilter::filter(Throttle {
            policy: self,
            starting,
            now,
        })
    }
}

struct Throttle<'a> {
    policy: &'a StartupThrottle,
    starting: Arc<Vec<i32>>,
    now: Timestamp,
}

impl Throttle<'_> {
    fn is_starting(&self, pod: &Pod) -> bool {
        self.policy.starts_until(pod, self.now).is_some()
    }
}

impl Filter for Throttle<'_> {
    #[inline]
    fn passes(&self, node: &NodeView) -> bool {
        let change = node.change(|pod| self.is_starting(pod).into());
        i64::from(self.starting[node.id.index()]) + change < self.policy.max
    }

    fn retain(&self, _nodes: &Nodes, candidates: &mut Vec<NodeId>, rejected: &mut Vec<NodeId>) {
        let (starting, max) = (self.starting.as_slice(), self.policy.max);
        sift(candidates, rejected, |id| {
            i64::from(starting[id.index()]) < max
        });
    }

    fn suggestions(&self, node: &NodeView, _pod: &Value) -> Vec<Change> {
        let name = node.name();
        let advice = format!(
            "wait until the pods that are starting on {name} are Ready, or raise StartupThrottle's maxStarting"
        );
        vec![Change::satisfying(StartupThrottle::NAME, advice)]
    }

    fn rejection(&self, _node: &NodeView) -> Rejection {
        Rejection::resolvable(REASON)
    }

    fn detail(&self, node: &NodeView, _reason: &str) -> String {
        let mut starting = node.pods().filter(|pod| self.is_starting(pod));
        starting.next().map_or_else(String::new, |first| {
            let (count, max) = (1 + starting.count(), self.policy.max);
            format!("{count} pods are starting, such as {first}; the limit is {max}")
        })
    }

    fn waits_for_pods(&self) -> bool {
        true
    }
}
