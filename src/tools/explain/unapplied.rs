//! Explaining a workload that is not applied yet.

use super::pod::explain_in_sandbox;
use super::report::{DaemonReport, Explanation, RejectedNodes};
use crate::model::FieldError;
use crate::sandbox::diagnosis::NodeReport;
use crate::sandbox::{Input, Sandbox, existing_pods};
use crate::workload::{Workload, WorkloadKind};

/// A DaemonSet's controller makes no pod for a node that one of these rejects.
const CHOOSING_PLUGINS: [&str; 3] = ["NodeAffinity", "NodeName", "TaintToleration"];

/// Explains the workload's first pod. A DaemonSet needs room on every node that it selects, and
/// its fixes are those for the first node that has none.
pub fn explain_workload(
    sandbox: &mut Sandbox,
    input: &Input,
    workload: &Workload,
) -> Result<Explanation, FieldError> {
    let is_daemon_set = workload.kind == WorkloadKind::DaemonSet;
    if is_daemon_set {
        delete_existing_pods(sandbox, std::slice::from_ref(workload));
    } else if sandbox.fork.settings.gang_of(&workload.model).is_some() {
        delete_existing_pods(sandbox, &input.workloads);
        add_other_members(sandbox, input, workload)?;
    }
    let pod = sandbox.prepare(workload.replica(0))?;
    // It takes the place of a pod that has its name, unless it is that pod.
    let namesake = sandbox.cluster().pod_named(&pod.namespace, &pod.name);
    if let Some(old) = namesake.filter(|old| old.uid != pod.uid) {
        sandbox.fork.cluster.remove(&old.key());
    }
    let mut explanation = explain_in_sandbox(sandbox, &pod);
    if is_daemon_set {
        explanation.add_nodes = None;
        sum_up_daemon_set(&mut explanation);
    }
    let (missed, mut daemons) = (
        explanation
            .daemon_set
            .iter()
            .flat_map(|it| &it.does_not_fit),
        Vec::new(),
    );
    for name in missed {
        if let Some(daemon) = sandbox.nodes().named(name).map(|it| workload.daemon(it)) {
            daemons.push(sandbox.prepare(daemon)?);
        }
    }
    (daemons.iter()).for_each(|it| sandbox.fork.cluster.apply(it.clone().into()));
    if let Some(first) = daemons.first() {
        let there = explain_in_sandbox(sandbox, first);
        (explanation.fixes, explanation.preemption) = (there.fixes, there.preemption);
    }
    if let Some(refusal) = &workload.refusal {
        (explanation.chosen, explanation.is_uncreated) = (None, true);
        explanation.summary.clone_from(refusal);
    }
    Ok(explanation)
}

fn delete_existing_pods(sandbox: &mut Sandbox, workloads: &[Workload]) {
    for pod in existing_pods(workloads, sandbox.cluster().pods()).concat() {
        sandbox.delete(&pod);
    }
}

/// Adds the rest of the gang of the workload's first pod, as far as controllers create it at once.
fn add_other_members(
    sandbox: &mut Sandbox,
    input: &Input,
    workload: &Workload,
) -> Result<(), FieldError> {
    let all = input.workloads.iter();
    let comes_later = |it: &Workload| !it.after.is_empty() && workload.after.is_empty();
    for other in all.filter(|it| it.model.gang() == workload.model.gang() && !comes_later(it)) {
        let at_once = match other.starts_in_order {
            true => 1,
            false => other.replicas,
        };
        for index in usize::from(std::ptr::eq(other, workload))..at_once {
            let pod = sandbox.prepare(other.replica(index))?;
            sandbox.fork.cluster.apply(pod.into());
        }
    }
    Ok(())
}

/// Turns the explanation of a DaemonSet's template into that of all its pods.
pub fn sum_up_daemon_set(explanation: &mut Explanation) {
    let is_selected = |node: &NodeReport| {
        !(node.reasons.iter()).any(|it| CHOOSING_PLUGINS.contains(&&*it.plugin))
    };
    // Then the reasons why it selects no node are the answer.
    if !explanation.nodes.iter().any(is_selected) {
        return;
    }
    let all = explanation.nodes.len();
    explanation.nodes.retain(is_selected);
    explanation.causes = RejectedNodes::group(&explanation.nodes);
    let selected = explanation.nodes.len();
    let missed = explanation.nodes.iter().filter(|node| !node.fits);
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
