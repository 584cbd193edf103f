//! Whom preemption would evict for a pod that fits nowhere, or whom the pod is waiting for.

use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::engine::Fork;
use crate::model::{Pod, Sym};
use crate::planner::attempt;
use crate::planner::victims::{VictimSearch, clearing_node};

#[derive(Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct PreemptionReport {
    pub node: Sym,
    pub victims: Vec<String>,
    pub budget_violations: usize,
    /// Whether the victims are already leaving.
    pub under_way: bool,
    /// Whether some are on other nodes than `node`, as a group's may be.
    pub spans_nodes: bool,
}

impl PreemptionReport {
    pub fn new(node: &Sym, victims: &[Arc<Pod>], violations: usize, under_way: bool) -> Self {
        Self {
            node: node.clone(),
            victims: victims.iter().map(ToString::to_string).collect(),
            budget_violations: violations,
            under_way,
            spans_nodes: (victims.iter()).any(|it| it.node_name != victims[0].node_name),
        }
    }

    /// For a pod that is placed alone.
    pub fn foresee(fork: &mut Fork, pod: &Pod, now: Timestamp) -> Option<Self> {
        let (profile, victims) = (fork.settings.profile_for(pod), &fork.victims);
        let limits = profile.preemption().filter(|_| pod.spec.may_preempt)?;
        attempt(&mut fork.cluster, profile, pod, now, |attempt| {
            let (nodes, filters) = (attempt.nodes(), attempt.filters());
            if let Some(node) = clearing_node(attempt, &filters, victims) {
                let mut leaving = nodes.pods(node).to_vec();
                leaving.retain(|other| victims.is_preempted(other));
                return Some(Self::new(nodes.name(node), &leaving, 0, true));
            }
            // A fixed seed, so that asking twice gives one answer.
            let mut rng = fastrand::Rng::with_seed(0);
            let search = VictimSearch::new(attempt, &filters, victims);
            let all = nodes.ids().collect();
            let best = search.search(all, limits, &mut rng).ok()??;
            let node = nodes.name(best.node);
            Some(Self::new(node, &best.victims, best.violations, false))
        })
    }
}
