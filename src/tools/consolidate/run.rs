//! The steps of making a plan.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::ensure;
use jiff::Timestamp;

use super::concentration::concentrated;
use super::draft::Draft;
use super::moves::{Movable, moving_pods};
use super::replay::Replay;
use super::report::{Consolidation, KeptNode, Price, Scenario};
use super::reserve::{self, Load, LostNodes, Reserve};
use super::search;
use super::sizes::{Prices, Totals};
use crate::cluster::{Cluster, NodeId, Nodes};
use crate::engine::Settings;
use crate::model::{Kind, Pod};
use crate::planner::Assignment;
use crate::sandbox::usage::{node_uses, resources_in_use};
use crate::sandbox::{Input, Inventory, OnProgress, Sandbox, Scheduler, Unplaced};
use crate::workload::disruption::{Flux, is_moved_by_drain};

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
    /// Whether to keep room for the most pods that HorizontalPodAutoscalers may ask for.
    pub survives_peak: bool,
    pub allows_downtime: bool,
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
    let in_flux = sandbox.cordon_nodes_in_flux();
    let before = sandbox.nodes().clone();
    let mut draft = keep_unselected(sandbox, &options.nodes, &in_flux)?;
    let prices = Prices::new(&before, options.price_label.as_deref())?;
    ensure!(
        !options.survives_zone_loss || has_several_zones(&before),
        "--survive-zone-loss: the nodes are in fewer than two zones, by the label topology.kubernetes.io/zone"
    );
    let movable = Movable::find(sandbox, &mut draft, options.allows_downtime);
    let growth = reserve::growth(sandbox);
    let mut notes = Vec::from_iter(place_pending(sandbox, &mut draft, &in_flux));

    let search = |it: &mut Sandbox| {
        search::first_plan(
            it,
            &mut draft,
            &movable,
            &prices,
            options.headroom,
            progress,
        )
    };
    sandbox.trying(search, |()| false);
    let moving = sort_for_draining(sandbox, &mut draft);
    let replays = (REPLAY_BUDGET / (moving * draft.kept.len()).max(1)).clamp(2, REPLAYS);
    let mut replay = Replay {
        draft: &mut draft,
        movable: &movable,
        nodes: &before,
        survives_zone_loss: options.survives_zone_loss,
        growth: if options.survives_peak { &growth } else { &[] },
        scheduler: by_chance(now),
    };
    let (moves, stranded) = replay.until_it_passes(sandbox, replays, progress);
    let scenarios = scenarios(sandbox, &draft, &before, &growth, &prices, options);

    notes.extend(stranded.into_iter().chain(sandbox.claims.note()));
    if let unlabelled @ 1.. = prices.unlabelled {
        notes.push(format!(
            "Nodes without the price label, which count with the mean price: {unlabelled}."
        ));
    }
    if !sandbox.cluster().sees(Kind::PersistentVolume) {
        notes.push("Without the PersistentVolumes, nodesift cannot tell which nodes hold local data. Check that before you delete a node.".to_owned());
    }
    let mut drained = draft.remove.clone();
    drained.sort_unstable();
    let names = resources_in_use(before.ids().map(|id| before.usage(id)));
    let usage_before = |id| Some(before.usage(id));
    let (nodes, usage) = node_uses(sandbox.cluster(), &names, usage_before, &drained);
    let kept = |(id, reason)| KeptNode {
        node: before.name(id).clone(),
        reason,
    };
    let steps = Vec::from_iter(draft.remove.iter().map(|id| movable.step(&before, *id)));
    let with_empty_dirs = steps.iter().filter(|it| it.has_empty_dirs);
    Ok(Consolidation {
        remove: steps.iter().map(|it| it.node.clone()).collect(),
        moves,
        kept: draft.kept.into_iter().map(kept).collect(),
        with_empty_dirs: with_empty_dirs.map(|it| it.node.clone()).collect(),
        price: options.price_label.clone().map(|label| Price {
            label,
            before: prices.sum(before.ids()),
            saved: prices.sum(drained),
        }),
        scenarios,
        concentrated: concentrated(&before, sandbox.nodes(), &inventory.replacer().controllers),
        replays,
        usage,
        notes,
        kubernetes_version: sandbox.fork.settings.features.release.to_string(),
        nodes,
        steps,
    })
}

fn by_chance(now: Timestamp) -> Scheduler {
    let mut scheduler = Scheduler::new(Vec::new(), now);
    scheduler.rng = Some(fastrand::Rng::with_seed(0));
    scheduler
}

fn has_several_zones(nodes: &Nodes) -> bool {
    BTreeSet::from_iter(nodes.iter().filter_map(|(_, node)| node.zone())).len() > 1
}

fn keep_unselected(
    sandbox: &Sandbox,
    selectors: &[String],
    in_flux: &[(NodeId, Flux)],
) -> anyhow::Result<Draft> {
    let (mut draft, selected) = (Draft::default(), sandbox.select("--nodes", selectors)?);
    for (id, flux) in in_flux {
        draft.keep(*id, flux.reason().to_owned());
    }
    for id in sandbox.nodes().ids() {
        if !selectors.is_empty() && selected.binary_search(&id).is_err() {
            draft.keep(id, "it is not among --nodes".to_owned());
        }
    }
    Ok(draft)
}

/// What each load needs, beside the plan that has been played on the sandbox. `nodes` are as they were before.
fn scenarios(
    sandbox: &mut Sandbox,
    plan: &Draft,
    nodes: &Nodes,
    growth: &[(Arc<Pod>, u64)],
    prices: &Prices,
    options: &Options,
) -> Vec<Scenario> {
    let mut loads = vec![
        (Load::Today, true),
        (Load::AutoscalersMaximum, options.survives_peak),
    ];
    loads.extend(has_several_zones(nodes).then_some((Load::ZoneLoss, options.survives_zone_loss)));
    let scenario = |(load, is_planned): (Load, bool)| {
        let mut draft = plan.clone();
        let mut reserve = Reserve {
            draft: &mut draft,
            nodes,
            scheduler: &mut by_chance(sandbox.now),
            is_estimate: true,
        };
        let left_over = match load {
            Load::Today => 0,
            Load::AutoscalersMaximum => reserve.for_growth(sandbox, growth),
            Load::ZoneLoss => reserve.for_each_zone(sandbox, LostNodes::Deleted).len() as u64,
        };
        // The replays have settled the nodes for a load that the plan was made for.
        let mut needed =
            Vec::from_iter(if is_planned { plan } else { &draft }.kept.keys().copied());
        let is_today =
            load == Load::Today || (load == Load::AutoscalersMaximum && growth.is_empty());
        needed.retain(|id| !is_today || !plan.reserve.contains(id));
        Scenario {
            load,
            nodes: needed.len(),
            covered: needed.len() <= plan.kept.len(),
            price: options.price_label.as_ref().map(|_| prices.sum(needed)),
            left_over,
        }
    };
    loads.into_iter().map(scenario).collect()
}

/// A Pending pod that fits is about to take its room, wherever that is. So is the replacement of a
/// pod on a node that is leaving.
fn place_pending(
    sandbox: &mut Sandbox,
    draft: &mut Draft,
    in_flux: &[(NodeId, Flux)],
) -> Option<String> {
    let waits =
        |pod: &&Arc<Pod>| pod.node_name.is_none() && !pod.status.gated && is_moved_by_drain(pod);
    let mut pending = Vec::from_iter(sandbox.cluster().pods().filter(waits).cloned());
    let leaving = in_flux.iter().filter(|(_, flux)| flux.loses_pods());
    let displaced = Vec::from_iter(leaving.flat_map(|(id, _)| moving_pods(sandbox.nodes(), *id)));
    pending.extend(displaced.iter().map(|pod| sandbox.evict(pod)));
    pending.sort_by_cached_key(ToString::to_string);
    let mut scheduler = Scheduler::new(Vec::new(), sandbox.now);
    draft.divide(sandbox.nodes().ids(), &mut scheduler);
    let mut keep = |cluster: &mut Cluster, it: Assignment| {
        if let Some(id) = (cluster.nodes().id(&it.node)).filter(|id| !draft.kept.contains_key(id)) {
            let reason = match displaced.iter().any(|pod| pod.uid == it.pod.uid) {
                true => format!("pod {} needs its room, as its own node is going", it.pod),
                false => format!("the Pending pod {} needs its room", it.pod),
            };
            draft.keep(id, reason);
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
