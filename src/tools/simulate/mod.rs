//! Placing workloads on a private copy of a cluster.

mod budgets;
mod claims;
mod input;
mod inventory;
mod losses;
mod new_nodes;
mod queue;
mod quota;
mod report;
mod rollout;
mod sandbox;
mod scheduler;
mod strategy;
mod what_if;
mod workload;

use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use jiff::Timestamp;

pub(super) use self::claims::released;
pub use self::input::{Input, Manifests};
pub use self::inventory::{Entry, Inventory};
pub use self::losses::{Loss, Losses};
use self::queue::Queue;
use self::quota::Quotas;
pub use self::report::{LeftOver, Outcome, Simulation};
pub use self::sandbox::Sandbox;
use self::scheduler::Scheduler;
pub use self::workload::{TEMPLATE_HASH, Workload, WorkloadKind};
use crate::engine::Settings;
use crate::model::{FieldError, Kind, Sym};
use crate::tools::usage::{node_uses, resources_in_use, totals};

pub const MAX_PODS: usize = 1_000_000;

pub struct WhatIf {
    /// Names of nodes, or label selectors.
    pub drain: Vec<String>,
    /// How many, and like which.
    pub add_nodes: Option<(usize, String)>,
    pub fill: bool,
    /// A node label.
    pub lose_each: Option<String>,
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
    #[error("--lose-each {0}: no node has that label{1}")]
    NoSuchLabel(String, String),
    #[error("the API server would refuse the input: {0}")]
    Quota(String),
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
    sandbox.fork.cluster.add_up_claims();
    let quotas = quotas_with_claims(&sandbox, input)?;
    let nodes = sandbox.fork.cluster.nodes();
    let before: HashMap<_, _> = (nodes.ids().map(|id| (id, nodes.usage(id).clone()))).collect();
    let mut drained = Vec::new();
    for given in &what_if.drain {
        drained.extend(sandbox.select("--drain", given)?);
    }
    drained.sort_unstable();
    drained.dedup();

    let existing = rollout::existing_pods(&input.workloads, sandbox.fork.cluster.pods());
    let redefined: HashSet<_> = existing
        .iter()
        .flatten()
        .map(|pod| pod.uid.clone())
        .collect();
    let pods = sandbox.fork.cluster.pods();
    let pending = pods
        .filter(|pod| pod.node_name.is_none() && !redefined.contains(&pod.uid))
        .count();
    if let Some((count, like)) = &what_if.add_nodes {
        sandbox.add_nodes(*count, like, &input.workloads)?;
    }
    let guards = sandbox.guards(input, &drained);
    let mut evicted = sandbox.drain(&drained)?;
    evicted.retain(|pod| !redefined.contains(&pod.uid));
    let unowned = evicted
        .iter()
        .filter(|pod| pod.controller.is_none())
        .count();

    let mut queue = Queue::new(Scheduler::new(&sandbox, &drained), quotas);
    queue.add_workloads(&mut sandbox, &input.workloads, existing)?;
    queue.add_homeless(sandbox.homeless(&evicted)?);
    queue.place_all(&mut sandbox, progress)?;
    let blocking_budgets = budgets::blocking(&guards, queue.unplaced());
    let losses = (what_if.lose_each.as_ref())
        .map(|label| {
            losses::lose_each(
                &mut sandbox,
                queue.scheduler(),
                label,
                &input.workloads,
                queue.created(),
                progress,
            )
        })
        .transpose()?;
    if what_if.fill {
        queue.fill(&mut sandbox, progress)?;
    }

    let mut notes: Vec<_> = input
        .notes
        .iter()
        .cloned()
        .chain(input.gate_notes())
        .collect();
    notes.extend(queue.notes(&mut sandbox));
    // The parts of one object have the same to say.
    let mut said = HashSet::default();
    notes.retain(|note| said.insert(note.clone()));
    for (count, what) in [
        (
            pending,
            "Pods that were already Pending, and are left out of this simulation",
        ),
        (
            unowned,
            "Drained pods that no controller would create again",
        ),
    ] {
        notes.extend((count > 0).then(|| format!("{what}: {count}.")));
    }
    if sandbox.claims.has_provisioned {
        let note = "New volumes with volumeBindingMode: Immediate are assumed to be reachable from every node that their StorageClass allows. The real provisioner may pick one zone.";
        notes.push(note.to_owned());
    }

    let nodes = sandbox.fork.cluster.nodes();
    let after = nodes.ids().map(|id| nodes.usage(id));
    let names = resources_in_use(after.chain(before.values()));
    let nodes = node_uses(
        &sandbox.fork.cluster,
        &names,
        |id| before.get(&id),
        &drained,
    );
    let (placements, workloads) = queue.finish(&mut sandbox);
    Ok(Simulation {
        placements,
        workloads,
        usage: totals(&nodes, &names),
        nodes,
        blocking_budgets,
        losses,
        notes,
    })
}

/// The quotas as they stand once the input's own claims are created.
fn quotas_with_claims(sandbox: &Sandbox, input: &Input) -> Result<Quotas, SimulateError> {
    const KIND: Kind = Kind::PersistentVolumeClaim;
    let mut quotas = Quotas::new(sandbox.inventory, input);
    let mut known: HashSet<_> = sandbox
        .inventory
        .of_kind(KIND)
        .map(|it| &it.object.key)
        .collect();
    let keys = input.entries.iter().map(|entry| &entry.object.key);
    for key in keys.filter(|key| key.kind == KIND && known.insert(key)) {
        if let Some(claim) = sandbox
            .fork
            .cluster
            .storage()
            .claim(&key.namespace, &Sym::new(&key.id))
        {
            quotas.admit_claim(claim).map_err(SimulateError::Quota)?;
        }
    }
    Ok(quotas)
}
