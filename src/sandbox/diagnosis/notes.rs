//! Why a pod may stay Pending in the cluster although it fits here.

use serde_json::Value;

use crate::cluster::Nodes;
use crate::model::json::{items, text};
use crate::planner::Attempt;
use crate::workload::disruption::{Flux, flux};

pub fn gates_note(pod: &Value) -> Option<String> {
    let gates = items(pod, "/spec/schedulingGates").iter();
    let names: Vec<_> = gates.map(|gate| text(gate, "/name")).collect();
    (!names.is_empty()).then(|| {
        format!(
            "The pod stays Pending, wherever it fits, until these scheduling gates are removed: {}.",
            names.join(", ")
        )
    })
}

pub fn down_nodes_note(nodes: &Nodes) -> Option<String> {
    let down = nodes.iter().filter(|(_, it)| flux(it) == Some(Flux::Down));
    let names = Vec::from_iter(down.map(|(_, it)| &it.name));
    let (first, all) = (names.iter().min()?, nodes.count());
    Some(match names.len() {
        1 => format!("The node {first} is down: it is not Ready, or cannot be reached."),
        count => format!(
            "{count} of the {all} nodes are down, such as {first}: they are not Ready, or cannot be reached."
        ),
    })
}

pub fn scheduler_note(attempt: Attempt) -> Option<String> {
    let (profile, cycle) = (attempt.profile(), attempt.cycle());
    let wanted = &cycle.pod.spec.scheduler_name;
    (profile.scheduler_name != wanted.as_str()).then(|| {
        format!(
            "The pod asks for the scheduler {wanted}, and stays Pending unless that one runs. \
             It is judged here by the profile {}.",
            profile.scheduler_name
        )
    })
}

/// What the pod asks for that nodesift cannot judge.
pub fn unmodelled(attempt: Attempt) -> Vec<String> {
    let (profile, cycle) = (attempt.profile(), attempt.cycle());
    let plugins = (profile.unmodelled_filters(cycle))
        .map(|name| format!("part of what the pod asks of {name}"));
    let fields = cycle.pod.spec.unmodelled.iter().cloned();
    fields.chain(plugins).collect()
}
