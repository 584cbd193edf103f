//! What became of the pods that the controllers wanted.

use std::sync::Arc;

use foldhash::HashSet;

use super::report::{LeftOver, NOT_CREATED, Placement, WorkloadResult};
use crate::model::{Pod, Sym};
use crate::sandbox::diagnosis::{
    FixSearch, PreemptionReport, Survey, gates_note, scheduler_note, unmodelled,
};
use crate::sandbox::{ControllerManager, Input, Origin, Sandbox, Unplaced, WantedPod};

/// Further workloads with pods left over get the summary alone.
const MAX_EXPLAINED: usize = 50;

/// Adds to `left_out` the workloads of which some part is not modelled.
pub fn notes(
    sandbox: &mut Sandbox,
    manager: &ControllerManager,
    input: &Input,
    left_out: &mut Vec<String>,
) -> Vec<String> {
    let (mut notes, mut seen) = (input.notes.clone(), HashSet::default());
    for workload in &input.workloads {
        notes.extend(gates_note(&workload.template).map(|note| format!("{workload}: {note}")));
    }
    for wanted in &manager.pods {
        if let Some(pod) = &wanted.pod
            && seen.insert(wanted.controller)
        {
            let name = &manager.controllers[wanted.controller].name;
            let parts = sandbox.fork.attempt(pod, sandbox.now, unmodelled);
            if !parts.is_empty() {
                notes.push(format!("{name}: not modelled: {}.", parts.join(", ")));
                left_out.push(format!("part of what {name} asks for"));
            }
            let other_scheduler = sandbox.fork.attempt(pod, sandbox.now, scheduler_note);
            let unheeded = sandbox.fork.unheeded_marks(&sandbox.cluster().grouped(pod));
            let all = other_scheduler.into_iter().chain(unheeded);
            notes.extend(all.map(|note| format!("{name}: {note}")));
        }
    }
    left_out.dedup();
    let changed =
        (manager.controllers.iter()).filter(|it| it.workload.is_some_and(|it| !it.is_unchanged));
    for controller in changed.filter(|it| it.rollout.kept > 0) {
        let (name, kept) = (&controller.name, controller.rollout.kept);
        notes.push(format!("{name} leaves {kept} of its pods as they are, so the new template is not tried in their place."));
    }
    // The parts of one object have the same to say.
    let mut said = HashSet::default();
    notes.retain(|note| said.insert(note.clone()));
    notes
}

fn is_extra(wanted: &WantedPod) -> bool {
    matches!(wanted.origin, Origin::Extra(_))
}

/// The pods that were asked for, and then the extra replicas that fitted.
pub fn placements(manager: &ControllerManager) -> Vec<Placement> {
    let mut order: Vec<_> = manager.pods.iter().enumerate().collect();
    order.retain(|(_, wanted)| wanted.node.is_some() || !is_extra(wanted));
    order.sort_by_cached_key(|(index, it)| match is_extra(it) {
        false => (false, Some(manager.position(*index))),
        true => (true, None),
    });
    let placement = |(_, wanted): (_, &WantedPod)| Placement {
        pod: manager.name_of(wanted),
        node: wanted.node.clone(),
        from: match &wanted.origin {
            Origin::Evicted(node) => Some(node.clone()),
            _ => None,
        },
    };
    order.into_iter().map(placement).collect()
}

pub fn workloads(sandbox: &mut Sandbox, manager: &ControllerManager) -> Vec<WorkloadResult> {
    let mut results = Vec::from_iter(manager.controllers.iter().map(|it| WorkloadResult {
        name: it.name.clone(),
        is_input: it.workload.is_some(),
        ..WorkloadResult::default()
    }));
    let mut unplaced = vec![None::<&WantedPod>; results.len()];
    for wanted in &manager.pods {
        let result = &mut results[wanted.controller];
        let first = &mut unplaced[wanted.controller];

        let placed = usize::from(wanted.node.is_some());
        if is_extra(wanted) {
            *result.more.get_or_insert(0) += placed;
        } else {
            result.wanted += 1;
            result.placed += placed;
        }
        // A pod that was tried says more than one that its controller never got to.
        let says_more =
            |it: &WantedPod| it.pod.is_none() && wanted.pod.is_some() && !is_extra(wanted);
        match &wanted.node {
            Some(node) => *result.nodes.entry(node.clone()).or_default() += 1,
            None if first.is_none_or(says_more) => *first = Some(wanted),
            None => {}
        }
    }
    for (count, wanted) in unplaced.into_iter().flatten().enumerate() {
        let report = left_over(sandbox, manager, wanted, count < MAX_EXPLAINED);
        results[wanted.controller].left_over = Some(report);
    }
    results.dedup_by(|part, whole| whole.absorb(part));
    results
}

fn left_over(
    sandbox: &mut Sandbox,
    manager: &ControllerManager,
    wanted: &WantedPod,
    is_explained: bool,
) -> LeftOver {
    let mut report = LeftOver {
        pod: manager.name_of(wanted),
        rollout: manager.controllers[wanted.controller].rollout.stall(),
        ..LeftOver::default()
    };
    report.summary = match (&wanted.refusal, wanted.pod.clone()) {
        (Some(refusal), _) => refusal.clone(),
        (None, None) => NOT_CREATED.to_owned(),
        (None, Some(pod)) => {
            let obstacle = pod.gang().and_then(|id| manager.obstacles.get(id)).cloned();
            // Fixes are tried on the pod alone, and say nothing of its gang.
            if is_explained && obstacle.is_none() {
                let own = (manager.pods.iter())
                    .filter(|it| it.controller == wanted.controller && it.node.is_none());
                let waiting = own
                    .filter(|it| it.is_created && !is_extra(it))
                    .filter_map(|it| it.pod.clone());
                add_advice(
                    sandbox,
                    manager,
                    &pod,
                    &Vec::from_iter(waiting),
                    &mut report,
                );
            }
            let drained = sandbox.nodes().count() - manager.scheduler.open.len();
            (manager.scheduler).why_not(&mut sandbox.fork, &Unplaced { pod, obstacle }, drained)
        }
    };
    report
}

/// The nearest node, the fixes and what preemption would do. Drained nodes are left out.
fn add_advice(
    sandbox: &mut Sandbox,
    manager: &ControllerManager,
    pod: &Pod,
    waiting: &[Arc<Pod>],
    report: &mut LeftOver,
) {
    let open = manager.scheduler.open.iter();
    let open = HashSet::from_iter(open.map(|&id| sandbox.nodes().name(id).clone()));
    let pod = &sandbox.inventory.with_document(pod.clone());
    let (fork, document, now) = (&mut sandbox.fork, FixSearch::document_of(pod), sandbox.now);
    let survey = fork.attempt(pod, now, |it| Survey::new(it, document.as_ref()));
    report.nearest = (survey.nodes.into_iter()).find(|node| open.contains(&node.name));
    let is_open = |node: &Sym| open.contains(node);
    if let Some(search) = FixSearch::new(fork, pod, waiting, now) {
        report.fixes = search
            .within(Some(&sandbox.inventory.defaults))
            .only_on(&is_open)
            .among(survey.misses);
    }
    if survey.chosen.is_none() {
        report.preemption = PreemptionReport::foresee(fork, pod, now);
    }
}
