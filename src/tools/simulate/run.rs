//! The steps of a simulation.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use jiff::Timestamp;

use super::losses::lose_each;
use super::objections::Objections;
use super::report::Simulation;
use super::results;
use crate::cluster::NodeId;
use crate::engine::Settings;
use crate::sandbox::usage::{node_uses, resources_in_use};
use crate::sandbox::{
    ControllerManager, Input, Inventory, OnProgress, Sandbox, Scheduler, existing_pods,
};

#[derive(Clone)]
pub struct WhatIf {
    /// Names of nodes, or label selectors.
    pub drain: Vec<String>,
    /// How many, and like which.
    pub add_nodes: Option<(usize, String)>,
    pub fill: bool,
    /// A node label.
    pub lose_each: Option<String>,
}

pub fn simulate(
    settings: Arc<Settings>,
    inventory: &Inventory,
    input: &Input,
    what_if: &WhatIf,
    now: Timestamp,
    progress: OnProgress,
) -> anyhow::Result<Simulation> {
    let sandbox = &mut Sandbox::new(settings, inventory, input, now)?;
    sandbox.fork.cluster.add_up_claims();
    let nodes = sandbox.nodes();
    let before: HashMap<_, _> = (nodes.ids().map(|id| (id, nodes.usage(id).clone()))).collect();
    let mut drained = sandbox.select("--drain", &what_if.drain)?;

    // The input's controllers decide what becomes of the pods that its workloads have now.
    let existing = existing_pods(&input.workloads, sandbox.cluster().pods());
    let redefined = HashSet::from_iter(existing.iter().flatten().map(|pod| pod.uid.clone()));
    let pending = (sandbox.cluster().pods()).filter(|pod| pod.node_name.is_none());
    let pending = pending.filter(|pod| !redefined.contains(&pod.uid)).count();
    if let Some((count, like)) = &what_if.add_nodes {
        sandbox.add_nodes(*count, like, &input.workloads)?;
    }
    let mut objections = Objections::to_draining(sandbox, &drained, &redefined);
    let loses_nodes = !drained.is_empty() || what_if.lose_each.is_some();
    let flux_note = loses_nodes.then(|| add_nodes_in_flux(sandbox, &mut drained));
    let evicted = sandbox.drain(&drained);
    let others = evicted.iter().filter(|it| !redefined.contains(&it.pod.uid));

    // By name, so that a tie goes to the first name.
    let mut open = Vec::from_iter(sandbox.nodes().ids());
    open.retain(|id| drained.binary_search(id).is_err());
    open.sort_by_key(|&id| sandbox.nodes().name(id));
    let mut manager = ControllerManager::new(sandbox, Scheduler::new(open, now), input)?;
    manager.add_workloads(sandbox, &input.workloads, existing)?;
    manager.add_evicted(others.clone(), &objections.lost);
    manager.run(sandbox, progress)?;
    objections.add_split_disks(sandbox, &evicted, &manager.scheduler.open);
    let blocking_budgets = sandbox.blocking_budgets(&evicted, manager.unplaced());
    let lose_each = |label| lose_each(sandbox, &manager, label, &input.workloads, progress);
    let losses = what_if.lose_each.as_deref().map(lose_each).transpose()?;
    if what_if.fill {
        manager.fill(sandbox, progress)?;
    }

    let mut left_out = input.left_out.clone();
    let mut notes = results::notes(sandbox, &manager, input, &mut left_out);
    let replaced = manager.controllers.iter().map(|it| it.rollout.replaced);
    let unowned = others.filter(|it| it.pod.controller.is_none()).count();
    let mut count = |pods, what| notes.extend((pods > 0).then(|| format!("{what}: {pods}.")));
    count(replaced.sum(), "Existing pods that the input replaces");
    let unchanged = input.workloads.iter().filter(|it| it.is_unchanged);
    count(
        unchanged.count(),
        "Workloads whose pods have the input's template already, and stay",
    );
    count(
        pending,
        "Pods that were already Pending, and are left out of this simulation",
    );
    count(
        unowned,
        "Drained pods that no controller would create again",
    );
    notes.extend(flux_note.flatten().into_iter().chain(sandbox.claims.note()));

    let after = sandbox.nodes().ids().map(|id| sandbox.nodes().usage(id));
    let names = resources_in_use(after.chain(before.values()));
    let (nodes, usage) = node_uses(sandbox.cluster(), &names, |id| before.get(&id), &drained);
    Ok(Simulation {
        placements: results::placements(&manager),
        workloads: results::workloads(sandbox, &manager),
        usage,
        nodes,
        blocking_budgets,
        objections: objections.all,
        losses,
        left_out,
        notes,
    })
}

/// Those that are leaving count as drained too, and those that are starting take no pod. Returns a note.
fn add_nodes_in_flux(sandbox: &mut Sandbox, drained: &mut Vec<NodeId>) -> Option<String> {
    let mut found = sandbox.cordon_nodes_in_flux();
    found.retain(|(id, _)| drained.binary_search(id).is_err());
    let leaving = found.iter().filter(|(_, flux)| flux.loses_pods());
    drained.extend(leaving.map(|(id, _)| *id));
    drained.sort_unstable();
    let (count, example) = (found.len(), sandbox.nodes().name(found.first()?.0));
    Some(format!(
        "Other nodes that are starting, being removed or not Ready: {count}, such as {example}. They count as cordoned, and the pods of all but the starting ones need room too."
    ))
}
