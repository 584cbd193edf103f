//! The steps of making a plan.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::ensure;
use jiff::Timestamp;

use super::draft::{Draft, moving_pods};
use super::replay::Replay;
use super::report::{Consolidation, KeptNode, Price};
use super::search;
use super::sizes::{Prices, Totals};
use crate::cluster::{Cluster, NodeId};
use crate::engine::Settings;
use crate::model::Pod;
use crate::planner::Assignment;
use crate::sandbox::diagnosis::unmodelled;
use crate::sandbox::usage::{node_uses, resources_in_use};
use crate::sandbox::{Input, Inventory, OnProgress, Sandbox, Scheduler, Unplaced};
use crate::workload::disruption::{self, Disruption, is_moved_by_drain};

/// A plan must come through this many replays in a row.
const REPLAYS: usize = 40;
/// On a large cluster there are fewer, but at least two: together they judge about this many pairs
/// of a pod and a node.
const REPLAY_BUDGET: usize = 50_000_000;

pub struct Options {
    /// Names of nodes, or label selectors; none for all.
    pub nodes: Vec<String>,
    /// The percentage of each resource that must stay free.
    pub headroom: u8,
    pub survives_zone_loss: bool,
    pub price_label: Option<String>,
}

pub fn consolidate(
    settings: Arc<Settings>,
    inventory: &Inventory,
    options: &Options,
    now: Timestamp,
    progress: OnProgress,
) -> anyhow::Result<Consolidation> {
    let sandbox = &mut Sandbox::new(settings, inventory, &Input::default(), now)?;
    sandbox.fork.cluster.add_up_claims();
    let before = sandbox.nodes().clone();
    let mut draft = keep_unselected(sandbox, &options.nodes)?;
    let prices = Prices::new(&before, options.price_label.as_deref())?;
    let zones = BTreeSet::from_iter(before.iter().filter_map(|(_, node)| node.zone()));
    ensure!(
        !options.survives_zone_loss || zones.len() > 1,
        "--survive-zone-loss: the nodes are in fewer than two zones, by the label topology.kubernetes.io/zone"
    );
    let with_empty_dirs = keep_protected(sandbox, &mut draft);
    let mut notes = Vec::from_iter(place_pending(sandbox, &mut draft));

    let search =
        |it: &mut Sandbox| search::first_plan(it, &mut draft, &prices, options.headroom, progress);
    sandbox.trying(search, |()| false);
    let moving = sort_for_draining(sandbox, &mut draft);
    let replays = (REPLAY_BUDGET / (moving * draft.kept.len()).max(1)).clamp(2, REPLAYS);
    let mut replay = Replay::new(&mut draft, &before, options.survives_zone_loss, now);
    let (moves, stranded) = replay.until_it_passes(sandbox, replays, progress);

    notes.extend(stranded.into_iter().chain(sandbox.claims.note()));
    if let unlabelled @ 1.. = prices.unlabelled {
        notes.push(format!(
            "Nodes without the price label, which count with the mean price: {unlabelled}."
        ));
    }
    let mut drained = draft.remove.clone();
    drained.sort_unstable();
    let names = resources_in_use(before.ids().map(|id| before.usage(id)));
    let usage_before = |id| Some(before.usage(id));
    let (nodes, usage) = node_uses(sandbox.cluster(), &names, usage_before, &drained);
    let price = |ids: &[NodeId]| ids.iter().fold(0.0, |sum, id| sum + prices.of[id.index()]);
    let name = |id: &NodeId| before.name(*id).clone();
    let kept = |(id, reason)| KeptNode {
        node: name(&id),
        reason,
    };
    let with_empty_dirs = drained.iter().filter(|id| with_empty_dirs.contains(id));
    Ok(Consolidation {
        remove: draft.remove.iter().map(name).collect(),
        moves,
        kept: draft.kept.into_iter().map(kept).collect(),
        with_empty_dirs: with_empty_dirs.map(name).collect(),
        price: (options.price_label.as_ref()).map(|_| Price {
            before: price(&Vec::from_iter(before.ids())),
            saved: price(&drained),
        }),
        replays,
        usage,
        notes,
        kubernetes_version: sandbox.fork.settings.features.release.to_string(),
        nodes,
    })
}

fn keep_unselected(sandbox: &Sandbox, selectors: &[String]) -> anyhow::Result<Draft> {
    let (mut draft, selected) = (Draft::default(), sandbox.select("--nodes", selectors)?);
    for (id, node) in sandbox.nodes().iter() {
        if !selectors.is_empty() && selected.binary_search(&id).is_err() {
            draft.keep(id, "it is not among --nodes".to_owned());
        } else if let Some(reason) = disruption::of_node(node) {
            draft.keep(id, reason);
        }
    }
    Ok(draft)
}

/// Keeps each node that has a pod which must not move. Returns the nodes with emptyDirs that may be lost.
fn keep_protected(sandbox: &mut Sandbox, draft: &mut Draft) -> BTreeSet<NodeId> {
    let mut with_empty_dirs = BTreeSet::new();
    for (pod, json) in sandbox.inventory.pods() {
        let node = sandbox.cluster().placed(&pod.uid).map(|(_, node)| node);
        let Some(node) = node.filter(|node| sandbox.nodes().get(*node).is_some()) else {
            continue;
        };
        let reason = match disruption::of_pod(sandbox.cluster(), pod, &json.unpack(), sandbox.now) {
            Disruption::Ends => continue,
            Disruption::Stays(reason) => reason,
            Disruption::Moves { has_empty_dir } if is_judged_fully(sandbox, pod) => {
                with_empty_dirs.extend(has_empty_dir.then_some(node));
                continue;
            }
            Disruption::Moves { .. } => "asks for something that nodesift cannot judge; `nodesift explain` on that pod names it".to_owned(),
        };
        draft.keep(node, format!("pod {pod} {reason}"));
    }
    with_empty_dirs
}

/// Whether nodesift knows every rule by which kube-scheduler would judge the pod.
fn is_judged_fully(sandbox: &mut Sandbox, pod: &Pod) -> bool {
    let spec = &pod.spec;
    let is_plain =
        spec.unmodelled.is_empty() && spec.device_claims.is_empty() && spec.volumes.is_empty();
    is_plain || (sandbox.fork.attempt(pod, sandbox.now, unmodelled)).is_empty()
}

/// A Pending pod that fits is about to take its room, wherever that is.
fn place_pending(sandbox: &mut Sandbox, draft: &mut Draft) -> Option<String> {
    let waits =
        |pod: &&Arc<Pod>| pod.node_name.is_none() && !pod.status.gated && is_moved_by_drain(pod);
    let mut pending = Vec::from_iter(sandbox.cluster().pods().filter(waits).cloned());
    pending.sort_by_cached_key(ToString::to_string);
    let mut scheduler = Scheduler::new(Vec::new(), sandbox.now);
    draft.divide(sandbox.nodes().ids(), &mut scheduler);
    let mut keep = |cluster: &mut Cluster, it: Assignment| {
        if let Some(id) = cluster.nodes().id(&it.node) {
            draft.keep(id, format!("the Pending pod {} needs its room", it.pod));
        }
    };
    let mut left = scheduler.schedule(&mut sandbox.fork, pending, &mut keep);
    // A gang that lacks members will need room for at least those that it has.
    let is_incomplete = |it: &mut Unplaced| it.obstacle.as_ref().is_some_and(|it| !it.is_of_plan());
    let alone = |mut it: Unplaced| {
        Arc::make_mut(&mut Arc::make_mut(&mut it.pod).spec).membership = None;
        it.pod
    };
    let members = left.extract_if(.., is_incomplete).map(alone).collect();
    left.extend(scheduler.schedule(&mut sandbox.fork, members, keep));
    let note = "Pending pods that fit on no node, and for which no room is kept";
    (!left.is_empty()).then(|| format!("{note}: {}.", left.len()))
}

/// The largest pods go first, while there is still room for them. Returns how many pods move.
fn sort_for_draining(sandbox: &Sandbox, draft: &mut Draft) -> usize {
    let (whole, mut moving) = (Totals::new(sandbox.nodes()), 0);
    draft.remove.sort_by_cached_key(|id| {
        let pods = moving_pods(sandbox.nodes(), *id);
        moving += pods.len();
        // The bits of a float that is not negative sort as the float does.
        let sizes = pods.iter().map(|pod| whole.size_of_pod(pod).to_bits());
        Reverse(sizes.max())
    });
    moving
}
