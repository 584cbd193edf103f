//! Which nodes can be removed, and where their pods would go. docs/reference/consolidate.md has the method.

mod mover;
mod protection;
mod replay;
mod search;
mod sizes;

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::Timestamp;
use serde::Serialize;

use self::mover::Mover;
use self::protection::Fate;
use self::replay::Replay;
use self::sizes::{Prices, Totals};
use super::simulate::{Input, Inventory, Progress, Sandbox, SimulateError};
use crate::cluster::{Cluster, NodeId};
use crate::engine::Settings;
use crate::model::{FieldError, Sym};
use crate::planner::Ties;
use crate::tools::usage::{NodeUse, Total, node_uses, resources_in_use, totals};

/// A plan must come through this many replays in a row,
const REPLAYS: usize = 40;
/// or on a large cluster through as many as weigh this many pods against nodes, but at least two.
const REPLAY_BUDGET: usize = 50_000_000;

pub struct Options {
    /// Names of nodes, or label selectors; none for all.
    pub nodes: Vec<String>,
    /// The percentage of each resource that must stay free.
    pub headroom: u8,
    pub survives_zone_loss: bool,
    pub price_label: Option<String>,
}

#[derive(Debug, thiserror::Error)]
pub enum ConsolidateError {
    #[error(transparent)]
    Object(#[from] FieldError),
    #[error(transparent)]
    Selection(#[from] SimulateError),
    #[error("--price-label: no node has the label {0}")]
    NoSuchLabel(String),
    #[error("--price-label: node {node} has {label}={value}, which is not a price such as 0.38")]
    NoPrice {
        node: Sym,
        label: String,
        value: Sym,
    },
    #[error(
        "--survive-zone-loss: the nodes are in fewer than two zones, by the label topology.kubernetes.io/zone"
    )]
    OneZone,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Plan {
    /// In the order in which to drain them.
    pub remove: Vec<Sym>,
    /// As in the last replay.
    pub moves: Vec<Move>,
    pub kept: Vec<Kept>,
    /// Those of `remove` whose drain needs `--delete-emptydir-data`.
    pub with_empty_dirs: BTreeSet<Sym>,
    /// The sum of all nodes' prices, and of those that go.
    pub price: Option<Price>,
    pub replays: usize,
    pub usage: Vec<Total>,
    pub notes: Vec<String>,
    pub kubernetes_version: String,
    #[serde(skip)]
    pub nodes: Vec<NodeUse>,
}

#[derive(Serialize)]
pub struct Move {
    pub pod: String,
    pub from: Sym,
    pub to: Sym,
}

#[derive(Serialize)]
pub struct Kept {
    pub node: Sym,
    pub reason: String,
}

#[derive(Serialize)]
pub struct Price {
    pub before: f64,
    pub saved: f64,
}

/// A plan under way.
#[derive(Default)]
struct Draft {
    remove: Vec<NodeId>,
    kept: BTreeMap<NodeId, String>,
}

impl Draft {
    fn keep(&mut self, node: NodeId, reason: String) {
        self.remove.retain(|other| *other != node);
        self.kept.entry(node).or_insert(reason);
    }
}

pub fn consolidate(
    settings: Arc<Settings>,
    inventory: &Inventory,
    options: &Options,
    now: Timestamp,
    progress: Progress,
) -> Result<Plan, ConsolidateError> {
    let sandbox = Sandbox::new(settings.clone(), inventory, &Input::default(), now)?;
    let mut draft = keep_unselected(&sandbox, &options.nodes)?;
    let mut cluster = sandbox.fork.cluster;
    let prices = Prices::new(cluster.nodes(), options.price_label.as_deref())?;
    let zones: BTreeSet<_> = cluster
        .nodes()
        .iter()
        .filter_map(|(_, node)| node.zone())
        .collect();
    if options.survives_zone_loss && zones.len() < 2 {
        return Err(ConsolidateError::OneZone);
    }
    let mut mover = Mover::new(settings.clone(), inventory, now)?;
    let before = cluster.clone();
    let with_empty_dirs = keep_protected(&mut cluster, inventory, &mut mover, &mut draft, now);
    let mut notes = Vec::from_iter(place_pending(&mut cluster, &mover, &mut draft));

    search::first_plan(
        &mut cluster,
        &mover,
        &mut draft,
        &prices,
        options.headroom,
        progress,
    );
    let moving = sort_for_draining(&cluster, &mover, &mut draft);
    let replays = (REPLAY_BUDGET / (moving * draft.kept.len()).max(1)).clamp(2, REPLAYS);
    let mut replay = Replay {
        mover: &mover,
        draft: &mut draft,
        rng: fastrand::Rng::with_seed(0),
    };
    let mut passed = 0;
    let (moves, stranded) = loop {
        progress(passed, replays);
        let (planned, mut trial) = (replay.draft.remove.len(), cluster.transaction());
        let moves = replay.drain(&mut trial);
        let tries_zones = moves.is_some() && options.survives_zone_loss;
        let stranded = tries_zones.then(|| replay.lose_each_zone(&mut trial, &before));
        passed = if replay.draft.remove.len() == planned {
            passed + 1
        } else {
            0
        };
        if passed == replays {
            trial.commit();
            break (moves.unwrap_or_default(), stranded.unwrap_or_default());
        }
    };

    notes.extend(stranded.first().map(|pod| {
        format!("Pods that would not survive the loss of their zone even if every node stayed: {}, such as {pod}.", stranded.len())
    }));
    notes.extend((prices.unlabelled > 0).then(|| {
        format!(
            "Nodes without the price label, which count with the mean price: {}.",
            prices.unlabelled
        )
    }));
    let (nodes, mut drained) = (before.nodes(), draft.remove.clone());
    drained.sort_unstable();
    let names = resources_in_use(nodes.ids().map(|id| nodes.usage(id)));
    let uses = node_uses(&cluster, &names, |id| Some(nodes.usage(id)), &drained);
    let price = |ids: &[NodeId]| ids.iter().fold(0.0, |sum, id| sum + prices.of[id.index()]);
    Ok(Plan {
        remove: draft
            .remove
            .iter()
            .map(|id| nodes.name(*id).clone())
            .collect(),
        moves,
        kept: (draft.kept.into_iter())
            .map(|(id, reason)| Kept {
                node: nodes.name(id).clone(),
                reason,
            })
            .collect(),
        with_empty_dirs: drained
            .iter()
            .filter(|id| with_empty_dirs.contains(id))
            .map(|id| nodes.name(*id).clone())
            .collect(),
        price: (options.price_label.as_ref()).map(|_| Price {
            before: price(&Vec::from_iter(nodes.ids())),
            saved: price(&drained),
        }),
        replays,
        usage: totals(&uses, &names),
        notes,
        kubernetes_version: settings.features.release.to_string(),
        nodes: uses,
    })
}

fn keep_unselected(sandbox: &Sandbox, selectors: &[String]) -> Result<Draft, SimulateError> {
    let (mut draft, mut selected) = (Draft::default(), BTreeSet::new());
    for given in selectors {
        selected.extend(sandbox.select("--nodes", given)?);
    }
    for (id, node) in sandbox.fork.cluster.nodes().iter() {
        let is_left_out = !selectors.is_empty() && !selected.contains(&id);
        let reason = is_left_out.then(|| "it is not among --nodes".to_owned());
        draft.kept.extend(
            reason
                .or_else(|| protection::of_node(node))
                .map(|reason| (id, reason)),
        );
    }
    Ok(draft)
}

/// Keeps each node that has a pod which must not move. Returns the nodes with emptyDirs that may be lost.
fn keep_protected(
    cluster: &mut Cluster,
    inventory: &Inventory,
    mover: &mut Mover,
    draft: &mut Draft,
    now: Timestamp,
) -> BTreeSet<NodeId> {
    let mut with_empty_dirs = BTreeSet::new();
    for (pod, json) in inventory.pods() {
        let Some((_, node)) = cluster
            .placed(&pod.uid)
            .filter(|(_, node)| cluster.nodes().get(*node).is_some())
        else {
            continue;
        };
        let json = &json.unpack();
        let reason = match protection::of_pod(cluster, pod, json, now) {
            Fate::Ends => continue,
            Fate::Stays(reason) => Some(reason),
            Fate::Moves { has_empty_dir } => {
                with_empty_dirs.extend(has_empty_dir.then_some(node));
                (!mover.judges_fully(cluster, pod))
                    .then(|| "asks for something that nodesift cannot judge; `nodesift explain` on that pod names it".to_owned())
            }
        };
        if let Some(reason) = reason {
            draft
                .kept
                .entry(node)
                .or_insert_with(|| format!("pod {pod} {reason}"));
        }
        if pod.controller.is_some() && !pod.belongs_to_node() {
            mover.learn(pod, json);
        }
    }
    with_empty_dirs
}

/// A Pending pod that fits is about to take its room, wherever that is.
fn place_pending(cluster: &mut Cluster, mover: &Mover, draft: &mut Draft) -> Option<String> {
    let pending = cluster
        .pods()
        .filter(|pod| pod.node_name.is_none() && !pod.status.terminating && !pod.status.gated);
    let mut pending: Vec<_> = pending.cloned().collect();
    pending.sort_by_key(|pod| (Reverse(pod.spec.priority), pod.created, pod.to_string()));
    let (all, mut left_over) = (Vec::from_iter(cluster.nodes().ids()), 0);
    for pod in pending.iter().filter(|pod| !pod.belongs_to_node()) {
        let kept: Vec<_> = draft.kept.keys().copied().collect();
        let node = (mover.place(cluster, pod, &kept, Ties::First))
            .or_else(|| mover.place(cluster, pod, &all, Ties::First));
        match node.and_then(|name| cluster.nodes().id(&name)) {
            Some(id) => draft.keep(id, format!("the Pending pod {pod} needs its room")),
            None => left_over += 1,
        }
    }
    (left_over > 0).then(|| {
        format!("Pending pods that fit on no node, and for which no room is kept: {left_over}.")
    })
}

/// The largest pods go first, while there is still room for them. Returns how many pods move.
fn sort_for_draining(cluster: &Cluster, mover: &Mover, draft: &mut Draft) -> usize {
    let (whole, mut moving) = (Totals::new(cluster.nodes()), 0);
    draft.remove.sort_by_cached_key(|id| {
        let pods = mover.movers_on(cluster, *id);
        moving += pods.len();
        // The bits of a float that is not negative sort as the float does.
        Reverse(
            pods.iter()
                .map(|pod| whole.size_of_pod(pod).to_bits())
                .max(),
        )
    });
    moving
}
