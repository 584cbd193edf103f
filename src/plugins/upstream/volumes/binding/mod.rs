//! VolumeBinding: the node must reach the pod's bound volumes, and each claim that waits
//! for the pod must find a volume there, or get one made.

mod filter;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;
use smallvec::SmallVec;

use super::{claims_of, find_claim, is_judged, not_owner, provision};
use crate::cluster::{NodeId, Storage};
use crate::framework::{
    Args, ClaimBinder, Cycle, Facts, NodeView, Plugin, PreFilter, Rejection, Scored,
};
use crate::model::storage::{Backing, StorageClass, Volume, VolumeClaim};
use crate::model::{
    Feature, FieldError, Kind, Node, NodeSelection, Object, PodVolume, Sym, decode_strictly,
};
use crate::plugins::Built;
use crate::plugins::upstream::shape::{self, Point, percent};

const GIBIBYTE: i64 = 1 << 30;

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct VolumeBinding {
    bind_timeout_seconds: Option<u32>,
    /// For the score, where StorageCapacityScoring is on. Elsewhere it is not read.
    shape: Value,
    #[serde(skip)]
    points: Vec<Point>,
}

pub fn build(args: &Args) -> Built {
    let mut plugin: VolumeBinding = args.parse()?;
    if args.features.has(Feature::StorageCapacityScoring) {
        plugin.points = points(&plugin.shape).map_err(|error| error.under("shape"))?;
    }
    Ok(Arc::new(plugin))
}

/// By default the emptiest storage scores highest.
fn points(given: &Value) -> Result<Vec<Point>, FieldError> {
    let mut points = decode_strictly::<Option<Vec<Point>>>(given)?.unwrap_or_default();
    shape::check(&points).map_err(|problem| FieldError::new("", problem))?;
    if points.is_empty() {
        points.extend([(0, 10), (100, 0)].map(|(utilization, score)| Point { utilization, score }));
    }
    Ok(points)
}

impl Plugin for VolumeBinding {
    fn pre_filter<'a>(&'a self, cycle: Cycle<'a>) -> PreFilter<'a> {
        if !is_judged(cycle) {
            return PreFilter::Skip;
        }

        match PodVolumeClaims::new(cycle) {
            Err(rejection) => PreFilter::Reject(rejection),
            Ok(claims) if claims.bound.is_empty() && claims.waiting.is_empty() => PreFilter::Skip,
            Ok(claims) => PreFilter::filter(PodVolumeClaims {
                is_unmodelled: !self.models(cycle),
                ..claims
            }),
        }
    }

    fn score(&self, cycle: Cycle, ids: &[NodeId], scores: &mut [i64]) -> Scored {
        let claims =
            (!self.points.is_empty() && is_judged(cycle)).then(|| PodVolumeClaims::new(cycle));
        let claims = claims.and_then(Result::ok);
        let Some(claims) = claims.filter(|it| !it.waiting.is_empty()) else {
            return Scored::Skip;
        };
        for (id, score) in ids.iter().zip(scores) {
            let node = cycle.nodes().get(*id);
            let uses = node.map(|node| claims.uses_on(node)).unwrap_or_default();
            let of_class = |&(requested, capacity): &(i64, i64)| match capacity {
                1.. if requested <= capacity => {
                    shape::score_at(&self.points, percent(requested, capacity))
                }
                _ => shape::score_at(&self.points, 100),
            };
            let sum: i64 = uses.values().map(of_class).sum();
            *score = (sum as f64 / uses.len().max(1) as f64).round() as i64;
        }
        Scored::Done
    }

    fn facts(&self) -> Facts {
        Facts::needing(&[
            Kind::PersistentVolumeClaim,
            Kind::PersistentVolume,
            Kind::StorageClass,
            Kind::CSIDriver,
            Kind::CSINode,
            Kind::CSIStorageCapacity,
        ])
    }

    fn models(&self, cycle: Cycle) -> bool {
        let storage = cycle.cluster.storage();
        let is_modelled = |claim: &VolumeClaim| match &claim.volume_name {
            Some(name) => (storage.volume(name))
                .map_or(!storage.is_volume_on_its_way(claim), |it| it.is_modelled),
            None => !storage.has_unmodelled_volumes(),
        };
        cycle.pod.spec.volumes.is_empty() || (is_judged(cycle) && claims_of(cycle).all(is_modelled))
    }

    fn claim_binder(&self) -> Option<&dyn ClaimBinder> {
        Some(self)
    }
}

impl ClaimBinder for VolumeBinding {
    fn wait(&self, cycle: Cycle) -> Option<Duration> {
        let (storage, pod) = (cycle.cluster.storage(), cycle.pod);
        let mut names = (pod.spec.volumes.iter()).filter_map(|volume| volume.claim_name(pod));
        let is_bound = |name: Sym| {
            (storage.claim(&pod.namespace, &name)).is_some_and(|it| it.is_bound)
                && !(cycle.cluster).is_assumed(Kind::PersistentVolumeClaim, &pod.namespace, &name)
        };
        let timeout = Duration::from_secs(self.bind_timeout_seconds.unwrap_or(600).into());
        (!names.all(is_bound)).then_some(timeout)
    }

    fn fixed_node(&self, cycle: Cycle) -> Option<NodeId> {
        let (storage, nodes) = (cycle.cluster.storage(), cycle.nodes());
        claims_of(cycle).find_map(|claim| {
            let volume = match (&claim.volume_name, &claim.selected_node) {
                (Some(name), _) if let Some(volume) = storage.volume(name) => volume,
                (_, Some(node)) => return nodes.id(node),
                _ => storage.kept_for(claim).next()?,
            };
            nodes.only_match(&volume.affinity)
        })
    }

    fn has_begun(&self, cycle: Cycle) -> bool {
        let storage = cycle.cluster.storage();
        claims_of(cycle).any(|claim| !claim.is_bound && storage.kept_for(claim).next().is_some())
    }

    fn take(&self, cycle: Cycle, node: NodeId) -> Vec<Object> {
        let (Ok(claims), Some(node)) = (PodVolumeClaims::new(cycle), cycle.nodes().get(node))
        else {
            return Vec::new();
        };
        let plan = claims.plan(node).unwrap_or_default();
        let choices = claims.waiting.iter().zip(plan);
        let choices = choices.map(|(waiting, volume)| (waiting.claim, waiting.class, volume));
        provision::carry_out(claims.storage, node, choices)
    }
}

struct PodVolumeClaims<'a> {
    storage: &'a Storage,
    /// Each with its volume, unless that is gone.
    bound: Vec<(&'a VolumeClaim, Option<&'a Volume>)>,
    /// Those that are being provisioned first, then from the smallest up.
    waiting: Vec<Waiting<'a>>,
    is_unmodelled: bool,
}

/// A claim whose class binds only once a pod has a node.
struct Waiting<'a> {
    claim: &'a VolumeClaim,
    class: &'a StorageClass,
    /// The volume that is set aside for it.
    kept: Option<&'a Volume>,
    needs_room: bool,
}

/// For each waiting claim, its volume; `None` where one must be made.
type Plan<'a> = SmallVec<[Option<&'a Volume>; 4]>;

/// Why a claim rules a node out.
#[derive(Clone, Copy)]
enum Obstacle<'a> {
    VolumeGone,
    OutOfReach(&'a Volume, &'a NodeSelection),
    SelectedElsewhere(&'a Sym),
    NoProvisioner,
    NotAllowed(&'a NodeSelection),
    /// With the size of the largest volume that the node can be given.
    NoRoom(Option<i64>),
}

type Refusal<'a> = (&'a VolumeClaim, Obstacle<'a>);

fn usable_claim<'a>(
    cycle: Cycle<'a>,
    name: &Sym,
    is_ephemeral: bool,
) -> Result<&'a VolumeClaim, Rejection> {
    let reason = match find_claim(cycle, name) {
        Err(_) if is_ephemeral => format!(
            "waiting for ephemeral volume controller to create the persistentvolumeclaim {name:?}"
        ),
        Ok(claim) if claim.is_lost => format!(
            "persistentvolumeclaim {name:?} bound to non-existent persistentvolume {:?}",
            claim.volume_name.as_deref().unwrap_or_default()
        ),
        Ok(claim) if claim.terminating => {
            format!("persistentvolumeclaim {name:?} is being deleted")
        }
        Ok(claim) if is_ephemeral && !cycle.pod.is(claim.controller.as_ref()) => {
            not_owner(cycle, claim)
        }
        found => return found,
    };
    Err(Rejection::unresolvable(reason))
}

impl<'a> PodVolumeClaims<'a> {
    fn new(cycle: Cycle<'a>) -> Result<Self, Rejection> {
        let storage = cycle.cluster.storage();
        let (mut bound, mut waiting, mut has_immediate) = (Vec::new(), Vec::new(), false);
        for volume in &cycle.pod.spec.volumes {
            let Some(name) = volume.claim_name(cycle.pod) else {
                continue;
            };
            let claim = usable_claim(cycle, &name, matches!(volume, PodVolume::Ephemeral(_)))?;
            match (&claim.volume_name, storage.class(&claim.wants.class)) {
                (Some(_), _) if storage.is_volume_on_its_way(claim) => {}
                (Some(name), _) if claim.is_bound => bound.push((claim, storage.volume(name))),
                (None, Some(class)) if class.waits_for_consumer => {
                    let kept = storage.kept_for(claim).find(|kept| kept.can_hold(claim));
                    // Once its volume is made, the room that is reported no longer includes it.
                    let is_made = claim.selected_node.is_some() && kept.is_some();
                    waiting.push(Waiting {
                        claim,
                        class,
                        kept,
                        needs_room: !is_made
                            && storage.tracks_capacity(class)
                            && cycle.cluster.sees(Kind::CSIStorageCapacity),
                    });
                }
                _ => has_immediate = true,
            }
        }
        if has_immediate {
            let reason = "pod has unbound immediate PersistentVolumeClaims";
            return Err(Rejection::unresolvable(reason));
        }
        waiting.sort_by_key(|Waiting { claim, .. }| {
            claim.selected_node.is_none().then_some(claim.wants.size)
        });
        Ok(Self {
            storage,
            bound,
            waiting,
            is_unmodelled: false,
        })
    }

    fn check_bound(&self, node: &Node) -> Result<(), Refusal<'a>> {
        for &(claim, volume) in &self.bound {
            let volume = volume.ok_or((claim, Obstacle::VolumeGone))?;
            let is_migrated = |_: &&NodeSelection| {
                let csi_node = self.storage.csi_node(&node.name);
                matches!((&volume.backing, csi_node),
                    (Backing::InTree(disk), Some(node)) if node.migrated.contains(&disk.kind))
            };
            let migrated = volume.migrated_affinity.as_ref().filter(is_migrated);
            let affinity = migrated.unwrap_or(&volume.affinity);
            if !affinity.matches(node) {
                return Err((claim, Obstacle::OutOfReach(volume, affinity)));
            }
        }
        Ok(())
    }

    fn plan(&self, node: &Node) -> Result<Plan<'a>, Refusal<'a>> {
        for Waiting { claim, .. } in &self.waiting {
            if let Some(other) = (claim.selected_node.as_ref()).filter(|name| **name != node.name) {
                return Err((claim, Obstacle::SelectedElsewhere(other)));
            }
        }
        let mut plan = Plan::new();
        for waiting in &self.waiting {
            let volume = self.find_volume(waiting, node, &plan);
            if volume.is_none() {
                (self.check_provision(waiting, node))
                    .and_then(|()| self.check_total(waiting, node, &plan))
                    .map_err(|why| (waiting.claim, why))?;
            }
            plan.push(volume);
        }
        Ok(plan)
    }

    /// By class, the bytes asked for and those that they come out of: the volumes that the node
    /// matches, or if there are none, the room that is reported.
    fn uses_on(&self, node: &Node) -> BTreeMap<&Sym, (i64, i64)> {
        let (plan, mut uses) = (self.plan(node).unwrap_or_default(), BTreeMap::new());
        let has_volumes = plan.iter().any(Option::is_some);
        for (Waiting { claim, class, .. }, volume) in self.waiting.iter().zip(plan) {
            let (name, size) = (&claim.wants.class, claim.wants.size.units());
            let (requested, capacity): (i64, i64) = uses.get(name).copied().unwrap_or_default();
            let capacity = match volume {
                Some(volume) => Some(capacity.saturating_add(volume.offers.size.units())),
                None if has_volumes || !self.storage.tracks_capacity(class) => None,
                // Of several reports kube-scheduler takes any one.
                None => (self.storage.capacities(name, node))
                    .filter(|report| report.limit() >= Some(size))
                    .map(|report| report.free.unwrap_or_default())
                    .max(),
            };
            let requested = requested.saturating_add(size);
            uses.extend(capacity.map(|capacity| (name, (requested, capacity))));
        }
        uses
    }

    fn find_volume(&self, waiting: &Waiting<'a>, node: &Node, plan: &Plan) -> Option<&'a Volume> {
        let claim = waiting.claim;
        let is_free = |volume: &&Volume| plan.iter().flatten().all(|it| it.name != volume.name);
        if claim.selected_node.is_some() {
            return None;
        }
        if let Some(kept) = waiting.kept.filter(is_free) {
            return kept.affinity.matches(node).then_some(kept);
        }
        (self.storage.unclaimed(&claim.wants.class, node))
            .filter(|volume| volume.suits(claim) && is_free(volume))
            .min_by_key(|volume| (volume.offers.size, &volume.name))
    }

    fn check_provision(&self, waiting: &Waiting<'a>, node: &Node) -> Result<(), Obstacle<'a>> {
        let (class, wants) = (waiting.class, &waiting.claim.wants);
        if !class.can_provision() {
            return Err(Obstacle::NoProvisioner);
        }
        if !class.allowed_nodes.matches(node) {
            return Err(Obstacle::NotAllowed(&class.allowed_nodes));
        }
        if !waiting.needs_room {
            return Ok(());
        }
        let reports = self.storage.capacities(&wants.class, node);
        match reports.filter_map(|report| report.limit()).max() {
            Some(largest) if largest >= wants.size.units() => Ok(()),
            largest => Err(Obstacle::NoRoom(largest)),
        }
    }

    /// Whether the claim's room is still there once the pod's earlier claims have theirs.
    fn check_total(
        &self,
        waiting: &Waiting<'a>,
        node: &Node,
        earlier: &Plan,
    ) -> Result<(), Obstacle<'a>> {
        let wants = &waiting.claim.wants;
        if !self.storage.adds_up_claims || !waiting.needs_room {
            return Ok(());
        }
        let made = (self.waiting.iter().zip(earlier))
            .filter(|(it, volume)| volume.is_none() && it.claim.wants.class == wants.class);
        let taken = made.fold(0, |sum, (it, _)| {
            it.claim.wants.size.units().saturating_add(sum)
        });
        let reports = self.storage.capacities(&wants.class, node);
        let free = reports.filter_map(|it| it.free).reduce(i64::saturating_add);
        match (free.filter(|_| taken > 0)).map(|free| free.saturating_sub(taken)) {
            Some(left) if left < wants.size.units() => Err(Obstacle::NoRoom(Some(left.max(0)))),
            _ => Ok(()),
        }
    }

    /// In the order in which kube-scheduler lists their reasons.
    fn refusals(&self, view: &NodeView) -> impl Iterator<Item = Refusal<'a>> {
        let both = |node: &Arc<Node>| [self.check_bound(node).err(), self.plan(node).err()];
        let mut refusals = view.node().map(both).unwrap_or_default();
        if matches!(refusals[0], Some((_, Obstacle::VolumeGone))) {
            refusals.reverse();
        }
        refusals.into_iter().flatten()
    }
}
