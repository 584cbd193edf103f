//! Explaining one pod.

use std::sync::Arc;

use jiff::Timestamp;

use super::gang;
use super::more_nodes::more_nodes;
use super::pending::pending_pods;
use super::report::{Disagreement, Explanation, RejectedNodes};
use super::standing::Standing;
use crate::cluster::Cluster;
use crate::engine::Fork;
use crate::model::{Defaults, Pod};
use crate::planner::victims::{OTHER_QUEUES, spares_other_queue};
use crate::sandbox::Sandbox;
use crate::sandbox::diagnosis::{
    FixSearch, PreemptionReport, Survey, down_nodes_note, gates_note, scheduler_note, unmodelled,
};

/// The pod, and the others of its controller that have no node.
fn waiting_with(cluster: &Cluster, pod: &Pod) -> Vec<Arc<Pod>> {
    let others = pending_pods(cluster, |it| {
        it.uid != pod.uid
            && pod.controller.is_some()
            && (&it.namespace, &it.controller) == (&pod.namespace, &pod.controller)
    });
    [vec![Arc::new(pod.clone())], others].concat()
}

/// As [`explain`], with what only a whole copy of the cluster tells.
pub fn explain_in_sandbox(sandbox: &mut Sandbox, pod: &Pod) -> Explanation {
    let mut explanation = explain_within(
        &mut sandbox.fork,
        pod,
        Some(&sandbox.inventory.defaults),
        sandbox.now,
    );
    if explanation.lacks_node() && explanation.group.is_none() {
        let waiting = waiting_with(sandbox.cluster(), pod);
        explanation.add_nodes = more_nodes(sandbox, &waiting);
    }
    let missing = FixSearch::document_of(pod).and_then(|it| sandbox.claims.missing_template(&it));
    explanation.notes.extend(missing);
    explanation
}

/// Reserves nothing and changes nothing. A pod that is bound is judged as if it were not.
pub fn explain(fork: &mut Fork, pod: &Pod, now: Timestamp) -> Explanation {
    explain_within(fork, pod, None, now)
}

fn explain_within(
    fork: &mut Fork,
    pod: &Pod,
    defaults: Option<&Defaults>,
    now: Timestamp,
) -> Explanation {
    let bound_to = (fork.cluster.pod(&pod.uid)).and_then(|known| known.node_name.clone());
    let mut pod = fork.cluster.regrouped(pod).unwrap_or_else(|| pod.clone());
    let mut notes = Vec::from_iter(fork.unheeded_marks(&pod));
    if let Some(node) = &bound_to {
        notes.push(format!(
            "The pod is already on {node}. This is how it would be judged if it were not."
        ));
        pod.node_name = None;
    }
    let (pod, document) = (&pod, FixSearch::document_of(&pod));
    notes.extend(document.as_ref().and_then(gates_note));
    notes.extend(fork.attempt(pod, now, scheduler_note));
    let survey = fork.attempt(pod, now, |it| Survey::new(it, document.as_ref()));
    let fits_alone = survey.chosen.is_some();
    let mut explanation = Explanation {
        pod: pod.to_string(),
        summary: survey.summary,
        chosen: survey.chosen,
        bound_to,
        causes: RejectedNodes::group(&survey.nodes),
        nodes: survey.nodes,
        unmodelled: fork.attempt(pod, now, unmodelled),
        notes,
        kubernetes_version: fork.settings.features.release.to_string(),
        rules: fork.settings.features.to_string(),
        ..Explanation::default()
    };
    prefer_own_node(&mut explanation);
    gang::amend(fork, pod, &mut explanation, now);
    compare_with_cluster(fork, pod, &mut explanation, now);
    // Fixes are tried on the pod alone, and say nothing of its gang.
    if !fits_alone && explanation.group.is_none() {
        explanation
            .notes
            .extend(down_nodes_note(fork.cluster.nodes()));
        let waiting = waiting_with(&fork.cluster, pod);
        if let Some(search) = FixSearch::new(fork, pod, &waiting, now) {
            explanation.fixes = search.within(defaults).among(survey.misses);
        }
        explanation.preemption = PreemptionReport::foresee(fork, pod, now);
    }
    let is_stuck = explanation.chosen.is_none()
        && explanation.preemption.is_none()
        && explanation.group.is_none();
    if is_stuck && spares_other_queue(&fork.cluster, pod, fork.cluster.nodes().ids()) {
        explanation.notes.push(format!("{OTHER_QUEUES}."));
    }
    explanation
}

/// Of equal totals, a bound pod's own node is the one to name.
fn prefer_own_node(explanation: &mut Explanation) {
    let nodes = &mut explanation.nodes;
    let bound_to = explanation.bound_to.as_ref();
    let own = (nodes.iter()).position(|node| node.fits && Some(&node.name) == bound_to);
    if let Some(own) = own.filter(|own| nodes[*own].total == nodes[0].total) {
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
    let standing = Standing::new(pod, fork, now);
    let hindrance = standing
        .before_any_node()
        .or_else(|| match explanation.chosen {
            Some(_) => Some(standing.despite_fitting()).filter(|it| it.fix.is_some()),
            None if explanation.group.is_some() => None,
            None => (standing.unprovisioned()).or_else(|| standing.besides(&explanation.summary)),
        });
    explanation.disagreement = hindrance.map(|it| Disagreement {
        summary: it.summary,
        fix: it.fix,
    });
    explanation.condition = standing.state.condition;
}
