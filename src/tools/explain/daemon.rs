//! A DaemonSet that is not applied yet, which needs room on every node that it selects.

use jiff::Timestamp;

use super::report::{Cause, DaemonReport};
use super::{Explanation, NodeReport, explain};
use crate::model::FieldError;
use crate::tools::simulate::{Sandbox, Workload};

/// Its controller makes no pod for a node that one of these rejects.
const CHOOSING_PLUGINS: [&str; 3] = ["NodeAffinity", "NodeName", "TaintToleration"];

/// The fixes are those for the first node on which it does not fit.
pub fn explain_on_every_node(
    sandbox: &mut Sandbox,
    workload: &Workload,
    now: Timestamp,
) -> Result<Explanation, FieldError> {
    sandbox.replace_workloads(std::slice::from_ref(workload))?;
    let pod = sandbox.prepare_first(workload)?;
    let mut explanation = explain(&mut sandbox.fork, &pod, now);
    amend(&mut explanation);
    let nodes = sandbox.fork.cluster.nodes();
    let missed = explanation
        .daemon_set
        .as_ref()
        .and_then(|it| it.does_not_fit.first());
    if let Some(node) = missed.and_then(|name| nodes.get(nodes.id(name)?)).cloned() {
        let pod = sandbox.prepare_daemon(workload, &node)?;
        let there = explain(&mut sandbox.fork, &pod, now);
        (explanation.fixes, explanation.preemption) = (there.fixes, there.preemption);
    }
    Ok(explanation)
}

/// Turns the explanation of a DaemonSet's template into that of all its pods.
pub fn amend(explanation: &mut Explanation) {
    let is_selected = |node: &NodeReport| {
        node.reasons
            .iter()
            .all(|it| !CHOOSING_PLUGINS.contains(&&*it.plugin))
    };
    // Then the reasons why it selects no node are the answer.
    if !explanation.nodes.iter().any(is_selected) {
        return;
    }
    let all = explanation.nodes.len();
    explanation.nodes.retain(is_selected);
    explanation.causes = Cause::group(&explanation.nodes);
    let (selected, missed) = (
        explanation.nodes.len(),
        explanation.nodes.iter().filter(|node| !node.fits),
    );
    let does_not_fit: Vec<_> = missed.map(|node| node.name.clone()).collect();
    explanation.summary = format!(
        "The DaemonSet selects {selected} of {all} nodes, and its pod fits on {} of those.",
        selected - does_not_fit.len()
    );
    explanation.chosen.take_if(|_| !does_not_fit.is_empty());
    explanation.daemon_set = Some(DaemonReport {
        selected,
        does_not_fit,
    });
}
