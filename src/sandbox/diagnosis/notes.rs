//! Why a pod may stay Pending in the cluster although it fits here.

use serde_json::Value;

use crate::model::json::{items, text};
use crate::planner::Attempt;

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
    let plugins = (profile.filters.iter())
        .filter(|enabled| !enabled.plugin.models(cycle))
        .map(|enabled| format!("part of what the pod asks of {}", enabled.name));
    let fields = cycle.pod.spec.unmodelled.iter().cloned();
    fields.chain(plugins).collect()
}
