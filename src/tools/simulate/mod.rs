//! Placing workloads on a private copy of a cluster.

mod claims;
mod input;
mod inventory;
mod queue;
mod report;
mod sandbox;
mod scheduler;
mod what_if;
mod workload;

use std::sync::Arc;

use foldhash::HashMap;
use jiff::Timestamp;

pub(super) use self::claims::released;
pub use self::input::{Input, Manifests};
pub use self::inventory::{Entry, Inventory};
use self::queue::Queue;
pub use self::report::{
    Amounts, LeftOver, NodeState, NodeUse, Outcome, Share, Simulation, Total, node_uses,
    resources_in_use, totals,
};
pub use self::sandbox::Sandbox;
use self::scheduler::Scheduler;
pub use self::workload::{Workload, WorkloadKind};
use crate::engine::Settings;
use crate::model::FieldError;

pub const MAX_PODS: usize = 1_000_000;

#[derive(Default)]
pub struct WhatIf {
    /// Names of nodes, or label selectors.
    pub drain: Vec<String>,
    /// How many, and like which.
    pub add_nodes: Option<(usize, String)>,
    pub fill: bool,
}

#[derive(Debug, thiserror::Error)]
pub enum SimulateError {
    #[error(transparent)]
    Object(#[from] FieldError),
    #[error("{0}: {1}")]
    Workload(String, FieldError),
    #[error("{0} {1}: no node has that name, and as a selector: {2}")]
    Selector(&'static str, String, String),
    #[error("{flag} {given}: matches no node{hint}")]
    NoSuchNode {
        flag: &'static str,
        given: String,
        hint: String,
    },
    #[error("the simulation has more than the limit of {MAX_PODS} pods")]
    TooManyPods,
}

/// Is told how many pods have been tried, and of how many.
pub type Progress<'a> = &'a dyn Fn(usize, usize);

pub fn simulate(
    settings: Arc<Settings>,
    inventory: &Inventory,
    input: &Input,
    what_if: &WhatIf,
    now: Timestamp,
    progress: Progress,
) -> Result<Simulation, SimulateError> {
    let mut sandbox = Sandbox::new(settings, inventory, input, now)?;
    let nodes = sandbox.fork.cluster.nodes();
    let before: HashMap<_, _> = (nodes.ids().map(|id| (id, nodes.usage(id).clone()))).collect();
    let mut drained = Vec::new();
    for given in &what_if.drain {
        drained.extend(sandbox.select("--drain", given)?);
    }
    drained.sort_unstable();
    drained.dedup();

    let replaced = sandbox.replace_workloads(input)?;
    if let Some((count, like)) = &what_if.add_nodes {
        sandbox.add_nodes(*count, like)?;
    }
    let homeless = sandbox.drain(&drained)?;
    let pods = sandbox.fork.cluster.pods();
    let pending = pods.filter(|pod| pod.node_name.is_none()).count();
    let unowned = homeless
        .iter()
        .filter(|pod| pod.controller.is_none())
        .count();

    let mut queue = Queue::new(Scheduler::new(&sandbox, &drained));
    queue.add_workloads(&mut sandbox, &input.workloads)?;
    queue.add_homeless(homeless);
    queue.place_all(&mut sandbox, progress);
    if what_if.fill {
        queue.fill(&mut sandbox, &input.workloads, progress)?;
    }

    let mut notes: Vec<_> = input
        .notes
        .iter()
        .cloned()
        .chain(input.gate_notes())
        .collect();
    notes.extend(queue.unmodelled(&mut sandbox));
    for (count, what) in [
        (replaced, "Existing pods that the input replaces"),
        (
            pending,
            "Pending pods of the cluster, which are not placed here",
        ),
        (
            unowned,
            "Drained pods that no controller would create again",
        ),
    ] {
        notes.extend((count > 0).then(|| format!("{what}: {count}.")));
    }
    if sandbox.claims.has_provisioned {
        let note = "Volumes of a class that binds at once are taken to be within reach of any node that the class allows.";
        notes.push(note.to_owned());
    }

    let nodes = sandbox.fork.cluster.nodes();
    let after = nodes.ids().map(|id| nodes.usage(id));
    let names = report::resources_in_use(after.chain(before.values()));
    let nodes = node_uses(
        &sandbox.fork.cluster,
        &names,
        |id| before.get(&id),
        &drained,
    );
    let (placements, workloads) = queue.finish(sandbox);
    Ok(Simulation {
        placements,
        workloads,
        usage: report::totals(&nodes, &names),
        nodes,
        notes,
    })
}
