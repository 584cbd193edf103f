//! The steps of making a plan.

use std::cmp::Reverse;
use std::sync::Arc;

use anyhow::ensure;
use jiff::Timestamp;

use super::concentration::{concentrated, has_several_zones};
use super::draft::Draft;
use super::moves::{Movable, moving_pods};
use super::pending::place_pending;
use super::replay::Replay;
use super::report::{Consolidation, KeptNode, Load, Price};
use super::room::make_room;
use super::scenarios::Baseline;
use super::sizes::{Prices, Totals};
use super::{reserve, search, steered};
use crate::cluster::NodeId;
use crate::engine::{Rebalance, Settings};
use crate::model::Kind;
use crate::planner::{MovePlan, MovesSoFar};
use crate::sandbox::usage::{node_uses, resources_in_use};
use crate::sandbox::{Input, Inventory, OnProgress, Sandbox, Scheduler};
use crate::workload::disruption::Flux;

/// A plan must come through this many replays in a row.
const REPLAYS: usize = 40;
/// On a large cluster there are fewer, but at least two: together they judge about this many pairs
/// of a pod and a node.
const REPLAY_BUDGET: usize = 50_000_000;

#[derive(Clone, Default)]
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
    /// Whether to work out what other loads than today's would need.
    pub with_scenarios: bool,
    /// Saves the time that it takes to say why a pod fits on no node.
    pub skips_reasons: bool,
    pub so_far: MovesSoFar,
}

impl Options {
    fn keeps_a_reserve(&self) -> bool {
        self.headroom > 0 || self.survives_zone_loss || self.survives_peak
    }

    fn leave_it_to_serve(&self) -> bool {
        self.nodes.is_empty()
            && self.price_label.is_none()
            && !self.allows_downtime
            && !self.keeps_a_reserve()
    }
}

/// With `rebalance` in the settings and no options, it is the plan that `serve` would carry out.
pub fn consolidate(
    settings: Arc<Settings>,
    inventory: &Inventory,
    options: &Options,
    now: Timestamp,
    progress: OnProgress,
) -> anyhow::Result<Consolidation> {
    let rebalance = (settings.rebalance.as_ref()).filter(|_| options.leave_it_to_serve());
    let run = |options: &Options| plan(&settings, rebalance, inventory, options, now, progress);
    if !options.keeps_a_reserve() {
        return run(options);
    }
    // What each load needs does not depend on the reserve that this plan keeps.
    let mut whole = run(&Options {
        with_scenarios: false,
        ..options.clone()
    })?;
    let bare = Options {
        headroom: 0,
        survives_zone_loss: false,
        survives_peak: false,
        ..options.clone()
    };
    whole.scenarios = run(&bare)?.scenarios;
    for scenario in &mut whole.scenarios {
        let is_planned = match scenario.load {
            Load::Today => true,
            Load::AutoscalersMaximum => options.survives_peak,
            Load::ZoneLoss => options.survives_zone_loss,
        };
        scenario.covered |= is_planned && scenario.left_over == 0;
    }
    Ok(whole)
}

/// Empty if the settings have no `rebalance`.
pub fn plan_for_serve(
    settings: Arc<Settings>,
    inventory: &Inventory,
    so_far: MovesSoFar,
    now: Timestamp,
) -> anyhow::Result<MovePlan> {
    let options = Options {
        skips_reasons: true,
        so_far,
        ..Options::default()
    };
    let whole = consolidate(settings, inventory, &options, now, &|_, _| ())?;
    Ok(whole.for_serve.unwrap_or_default())
}

fn plan(
    settings: &Arc<Settings>,
    rebalance: Option<&Rebalance>,
    inventory: &Inventory,
    options: &Options,
    now: Timestamp,
    progress: OnProgress,
) -> anyhow::Result<Consolidation> {
    let settings = rebalance.map_or(settings.clone(), |it| steered::packing(settings, it));
    let headroom = rebalance.map_or(options.headroom, |it| it.headroom);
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
    let so_far = &options.so_far;
    let steering = rebalance.map(|it| (it, so_far));
    let movable = Movable::find(sandbox, &mut draft, options.allows_downtime, steering);
    let growth = match options.with_scenarios || options.survives_peak {
        true => reserve::growth(sandbox),
        false => Vec::new(),
    };
    steered::keep_held_room(sandbox, &mut draft, so_far);
    let (stuck, without_room) = place_pending(sandbox, &mut draft, &in_flux);
    let rooms = match movable.is_steered {
        true => make_room(sandbox, &mut draft, &movable, so_far, &stuck),
        false => Vec::new(),
    };
    let mut notes = Vec::new();
    let helped = rooms.iter().flat_map(|it| &it.assignments);
    if let left @ 1.. = without_room - helped.filter(|it| !it.pod.belongs_to_node()).count() {
        notes.push(format!(
            "Pending pods that fit on no node, and for which no room is kept: {left}."
        ));
    }

    let mut scheduler = Scheduler::new(before.ids().collect(), now);
    scheduler.skips_reasons = options.skips_reasons;
    let search = |it: &mut Sandbox| {
        search::first_plan(
            it, &mut draft, &movable, scheduler, &prices, headroom, progress,
        )
    };
    let targets = sandbox.trying(search, |_| false);
    let (replays, scheduler) = match movable.is_steered {
        // Each pod goes straight to where the search has left it.
        true => {
            let mut scheduler = Scheduler::new(Vec::new(), now);
            scheduler.targets = targets;
            (1, scheduler)
        }
        false => {
            let moving = sort_for_draining(sandbox, &mut draft);
            let affordable = REPLAY_BUDGET / (moving * draft.kept.len()).max(1);
            (affordable.clamp(2, REPLAYS), Scheduler::by_chance(now))
        }
    };
    let mut replay = Replay {
        draft: &mut draft,
        movable: &movable,
        nodes: &before,
        survives_zone_loss: options.survives_zone_loss,
        growth: if options.survives_peak { &growth } else { &[] },
        scheduler,
    };
    let (moves, stranded) = replay.until_it_passes(sandbox, replays, progress);
    let leaving = in_flux.iter().filter(|(_, flux)| *flux == Flux::Leaving);
    let leaving = Vec::from_iter(leaving.map(|(id, _)| *id));
    let baseline = Baseline {
        plan: &draft,
        nodes: &before,
        growth: &growth,
        leaving: &leaving,
    };
    let price = |ids| options.price_label.as_ref().map(|_| prices.sum(ids));
    let loads = [Load::Today, Load::AutoscalersMaximum, Load::ZoneLoss].into_iter();
    let loads = loads.filter(|it| {
        options.with_scenarios && (*it != Load::ZoneLoss || has_several_zones(&before))
    });
    let scenarios = loads
        .map(|load| baseline.scenario(sandbox, load, price))
        .collect();

    notes.extend(stranded.into_iter().chain(sandbox.claims.note()));
    if let unlabelled @ 1.. = prices.unlabelled {
        notes.push(format!(
            "Nodes without the price label, which count with the mean price: {unlabelled}."
        ));
    }
    if !sandbox.cluster().sees(Kind::PersistentVolume) {
        notes.push("Without the PersistentVolumes, nodesift cannot tell which nodes hold local data. Check that before you delete a node.".to_owned());
    }
    let mut going = [&draft.remove[..], &leaving].concat();
    going.sort_unstable();
    let names = resources_in_use(before.ids().map(|id| before.usage(id)));
    let usage_before = |id| Some(before.usage(id));
    let (nodes, usage) = node_uses(sandbox.cluster(), &names, usage_before, &going);
    let kept = |(id, reason)| KeptNode {
        node: before.name(id).clone(),
        reason,
    };
    let steps = Vec::from_iter(draft.remove.iter().map(|id| movable.step(&before, *id)));
    let with_empty_dirs = steps.iter().filter(|it| it.has_empty_dirs);
    Ok(Consolidation {
        remove: steps.iter().map(|it| it.node.clone()).collect(),
        for_serve: (movable.is_steered).then(|| steered::move_plan(sandbox, &rooms, &moves)),
        moves,
        rooms,
        kept: std::mem::take(&mut draft.kept)
            .into_iter()
            .map(kept)
            .collect(),
        with_empty_dirs: with_empty_dirs.map(|it| it.node.clone()).collect(),
        price: options.price_label.clone().map(|label| Price {
            label,
            before: prices.sum(before.ids().filter(|id| !leaving.contains(id))),
            saved: prices.sum(draft.remove.iter().copied()),
        }),
        scenarios,
        leaving: leaving.iter().map(|id| before.name(*id).clone()).collect(),
        concentrated: concentrated(&before, sandbox.nodes(), &inventory.replacer().controllers),
        replays,
        usage,
        notes,
        kubernetes_version: sandbox.fork.settings.features.release.to_string(),
        nodes,
        steps,
    })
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
