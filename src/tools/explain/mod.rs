//! Why a pod fits where it does, and what would make it fit where it does not.

pub mod daemon;
mod fixes;
mod gang;
mod report;
mod standing;
mod survey;
mod uncreated;
mod waiting;

use std::sync::Arc;

use jiff::Timestamp;
use serde_json::Value;

pub use self::report::{
    Cause, Disagreement, Explanation, Fix, GroupReport, NodeReport, Preemption, Reason,
};
pub use self::standing::WaitKind;
use self::standing::{Obstacle, Standing};
pub(super) use self::survey::summary;
pub use self::uncreated::{Uncreated, survey_controllers};
pub use self::waiting::{Backlog, WaitCause, WaitingWorkload, list_waiting};
use crate::engine::Fork;
use crate::model::json::{items, text};
use crate::model::{Pod, SchedulingState, decode};
use crate::planner::victims::Victims;
use crate::planner::victims::{VictimSearch, clearing_node};
use crate::planner::{Attempt, attempt};

/// Whom preemption would evict for a pod that fits nowhere, or whom it is waiting for.
fn foresee_preemption(attempt: Attempt, victims: &Victims) -> Option<Preemption> {
    let (nodes, pod) = (attempt.nodes(), attempt.cycle().pod);
    let limits = attempt
        .profile()
        .preemption()
        .filter(|_| pod.spec.may_preempt)?;
    let filters = attempt.filters().ok()?;
    if let Some(node) = clearing_node(attempt, &filters, victims) {
        let leaving = (nodes.pods(node).iter()).filter(|other| victims.is_preempted(other));
        return Some(Preemption {
            node: nodes.name(node).clone(),
            victims: leaving.map(ToString::to_string).collect(),
            budget_violations: 0,
            under_way: true,
            spans_nodes: false,
        });
    }
    // A fixed seed, so that asking twice gives one answer.
    let mut rng = fastrand::Rng::with_seed(0);
    let candidate = VictimSearch::new(attempt, &filters, victims)
        .search(nodes.ids().collect(), limits, &mut rng)
        .ok()??;
    Some(Preemption {
        node: nodes.name(candidate.node).clone(),
        victims: candidate.victims.iter().map(ToString::to_string).collect(),
        budget_violations: candidate.violations,
        under_way: false,
        spans_nodes: Preemption::spans_nodes(&candidate.victims),
    })
}

/// Reserves nothing and changes nothing. A pod that is bound is judged as if it were not.
pub fn explain(fork: &mut Fork, pod: &Pod, now: Timestamp) -> Explanation {
    let bound_to = (fork.cluster.pod(&pod.uid)).and_then(|known| known.node_name.clone());
    let mut pod = pod.clone();
    let mut document: Option<Value> = (pod.document.as_deref()).and_then(|json| decode(json).ok());
    let mut notes = Vec::new();
    if let Some(node) = &bound_to {
        notes.push(format!(
            "The pod is already on {node}. This is how it would be judged if it were not."
        ));
        pod.node_name = None;
        if let Some(document) = &mut document {
            crate::model::json::remove(document, "/spec", &["nodeName"]);
        }
    }
    notes.extend(document.as_ref().and_then(gates_note));
    notes.extend(fork.attempt(&pod, now, scheduler_note));
    let mut explanation = Explanation {
        pod: pod.to_string(),
        unmodelled: fork.attempt(&pod, now, unmodelled),
        notes,
        kubernetes_version: fork.settings.features.release.to_string(),
        rules: fork.settings.features.to_string(),
        ..Explanation::default()
    };
    let mut misses = Vec::new();
    match fork.attempt(&pod, now, |attempt| {
        survey::survey(attempt, document.as_ref())
    }) {
        Ok(survey) => {
            misses = survey.misses;
            explanation.summary = survey.summary;
            explanation.chosen = survey.chosen;
            explanation.causes = Cause::group(&survey.nodes);
            explanation.nodes = survey.nodes;
        }
        Err(failure) => explanation.summary = format!("the pod cannot be judged: {failure}"),
    }
    explanation.bound_to = bound_to;
    prefer_own_node(&mut explanation);
    let fits_alone = explanation.chosen.is_some();
    let is_member = gang::amend(fork, &pod, &mut explanation, now);
    compare_with_cluster(fork, &pod, &mut explanation, now);
    // Fixes are tried on the pod alone, and say nothing of its gang.
    if !fits_alone && !is_member {
        if let Some(document) = &document {
            explanation.fixes = fixes::find(fork, &pod, document, misses, now);
        }
        let profile = fork.settings.profile_for(&pod);
        explanation.preemption = attempt(&mut fork.cluster, profile, &pod, now, |attempt| {
            foresee_preemption(attempt, &fork.victims)
        });
    }
    explanation
}

/// Of equal totals, a bound pod's own node is the one to name.
fn prefer_own_node(explanation: &mut Explanation) {
    let nodes = &mut explanation.nodes;
    let is_own = |node: &NodeReport| node.fits && Some(&node.name) == explanation.bound_to.as_ref();
    if let Some(own) = nodes
        .iter()
        .position(is_own)
        .filter(|own| nodes[*own].total == nodes[0].total)
    {
        nodes[..=own].rotate_right(1);
        explanation.chosen.clone_from(&explanation.bound_to);
    }
}

/// For a pod that waits in the cluster: its condition, and why that differs from the verdict.
fn compare_with_cluster(fork: &Fork, pod: &Pod, explanation: &mut Explanation, now: Timestamp) {
    let waits = |known: &&Arc<Pod>| known.node_name.is_none() && known.created.is_some();
    let Some(pod) = fork.cluster.pod(&pod.uid).filter(waits) else {
        return;
    };
    let state = SchedulingState::of(pod);
    let standing = Standing {
        pod,
        state: &state,
        settings: &fork.settings,
        now,
    };
    let obstacle = standing
        .prior_obstacle()
        .or_else(|| match explanation.chosen {
            Some(_) => Some(standing.despite_fitting()).filter(|it| it.fix.is_some()),
            None if explanation.group.is_some() => None,
            None => standing.besides(&explanation.summary),
        });
    explanation.disagreement =
        obstacle.map(|Obstacle { summary, fix, .. }| Disagreement { summary, fix });
    explanation.condition = state.condition;
}

pub(super) fn gates_note(pod: &Value) -> Option<String> {
    let gates = items(pod, "/spec/schedulingGates").iter();
    let names: Vec<_> = gates.map(|gate| text(gate, "/name")).collect();
    (!names.is_empty()).then(|| {
        format!(
            "The pod stays Pending, wherever it fits, until these scheduling gates are removed: {}.",
            names.join(", ")
        )
    })
}

pub(super) fn scheduler_note(attempt: Attempt) -> Option<String> {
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

pub(super) fn unmodelled(attempt: Attempt) -> Vec<String> {
    let (profile, cycle) = (attempt.profile(), attempt.cycle());
    let plugins = (profile.filters.iter())
        .filter(|enabled| !enabled.plugin.models(cycle))
        .map(|enabled| format!("part of what the pod asks of {}", enabled.name));
    let fields = cycle.pod.spec.unmodelled.iter().cloned();
    fields.chain(plugins).collect()
}
