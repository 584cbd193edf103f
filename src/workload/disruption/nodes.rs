//! The nodes that must be left alone, whatever runs on them.

use crate::model::protection::OPT_OUTS;
use crate::model::{CONDITION_TAINTS, Effect, Node, REMOVAL_TAINTS, Sym};

const CONTROL_PLANE: [&str; 2] = [
    "node-role.kubernetes.io/control-plane",
    "node-role.kubernetes.io/master",
];
/// How the keys of taints begin on a machine that its cloud is about to take back.
const RECLAIM_TAINTS: [&str; 4] = [
    "aws-node-termination-handler/",
    "cloud.google.com/impending-node-termination",
    "node.cloudprovider.kubernetes.io/shutdown",
    "node.kubernetes.io/out-of-service",
];
/// The same, on a node that has joined and is not set up yet.
const STARTUP_TAINTS: [&str; 4] = [
    "ignore-taint.cluster-autoscaler.kubernetes.io/",
    "karpenter.sh/unregistered",
    "node.cloudprovider.kubernetes.io/uninitialized",
    "startup-taint.cluster-autoscaler.kubernetes.io/",
];
/// How Cilium's and the CSI drivers' start-up taints end.
const AGENT_TAINT: &str = "/agent-not-ready";
const DOWN_TAINTS: [&str; 2] = [
    "node.kubernetes.io/not-ready",
    "node.kubernetes.io/unreachable",
];

/// A node that is coming or going. It is neither room for other pods, nor idle.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Flux {
    Starting,
    Leaving,
    Down,
}

impl Flux {
    /// Whether its pods are about to need room elsewhere.
    pub fn loses_pods(self) -> bool {
        self != Self::Starting
    }

    pub fn reason(self) -> &'static str {
        match self {
            Self::Starting => "it is still starting",
            Self::Leaving => "it is being removed already, and room is kept for its pods",
            Self::Down => "it is not Ready, and room is kept for its pods",
        }
    }
}

pub fn flux(node: &Node) -> Option<Flux> {
    let has_taint = |starts: &[&str]| {
        (node.taints.iter()).any(|taint| starts.iter().any(|it| taint.key.starts_with(it)))
    };
    let is_set = |label| node.labels.text(label) == Some("true");
    let is_starting = has_taint(&STARTUP_TAINTS)
        || node.taints.iter().any(|it| it.key.ends_with(AGENT_TAINT))
        || (is_set("karpenter.sh/registered") && !is_set("karpenter.sh/initialized"));
    if node.terminating || has_taint(&REMOVAL_TAINTS) || has_taint(&RECLAIM_TAINTS) {
        Some(Flux::Leaving)
    } else if is_starting {
        Some(Flux::Starting)
    } else {
        has_taint(&DOWN_TAINTS).then_some(Flux::Down)
    }
}

/// What to do about the nodes with such a taint, in place of tolerating it. `None` for nodes that are being removed.
pub fn recovery_from(key: &str) -> Option<String> {
    let is_among = |starts: &[&str]| starts.iter().any(|it| key.starts_with(it));
    Some(match key {
        _ if is_among(&REMOVAL_TAINTS) || is_among(&RECLAIM_TAINTS) => return None,
        _ if is_among(&DOWN_TAINTS) => format!("bring back the nodes that are down ({key})"),
        _ if is_among(&[CONDITION_TAINTS]) => format!(
            "mend the nodes that report {}",
            &key[CONDITION_TAINTS.len()..]
        ),
        _ => format!("wait for the nodes that are still starting ({key})"),
    })
}

/// Whether a taint with this key tells of a node's state, and not of its kind.
pub fn is_passing_taint(key: &str) -> bool {
    let all = [
        &[CONDITION_TAINTS][..],
        &REMOVAL_TAINTS,
        &RECLAIM_TAINTS,
        &STARTUP_TAINTS,
    ];
    all.into_iter().flatten().any(|it| key.starts_with(it)) || key.ends_with(AGENT_TAINT)
}

pub fn without_passing_taints(node: &Node) -> Node {
    let mut node = node.clone();
    node.taints.retain(|it| !is_passing_taint(&it.key));
    node
}

pub fn is_control_plane(node: &Node) -> bool {
    let has_role = |role: &&str| node.labels.get_str(role).is_some();
    CONTROL_PLANE.iter().any(has_role)
}

/// What says that the node itself must stay.
pub fn opt_out(node: &Node) -> Option<String> {
    if is_control_plane(node) {
        return Some("it is a control plane node".to_owned());
    }
    let is_set = |key: &&str| node.annotations.text(key) == Some("true");
    let opt_outs = OPT_OUTS.map(|it| it.node_key);
    let opt_out = opt_outs.into_iter().find(is_set)?;
    Some(format!("it has the annotation {opt_out}=true"))
}

/// The keys and values of the taints that keep pods away for good.
pub fn pool_of(node: &Node) -> Vec<(Sym, Sym)> {
    let taints = (node.taints.iter()).filter(|it| {
        it.effect != Effect::PreferNoSchedule && !it.key.starts_with(CONDITION_TAINTS)
    });
    let mut pool = Vec::from_iter(taints.map(|it| (it.key.clone(), it.value.clone())));
    pool.sort();
    pool
}
