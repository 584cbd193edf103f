//! DynamicResources: the node must reach the devices of the pod's allocated claims, and have free
//! ones for the others. Those that can give a request its first choice score best.

mod allocator;
mod demand;
mod extended;
mod filter;
mod fixes;
mod search;
mod selectors;
mod shortage;
mod stock;
mod supply;

use std::hash::{DefaultHasher, Hash};
use std::sync::Arc;
use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;

use self::allocator::{Allocator, Outcome};
pub use self::demand::kinds;
use self::demand::{ClaimRequests, wants_devices};
use self::filter::DeviceFilter;
pub use self::selectors::DeviceSelectors;
pub use self::supply::Supply;
use crate::cluster::NodeId;
use crate::framework::{
    Args, ClaimBinder, Cycle, DurationText, Facts, Plugin, PreFilter, Scored, deserialize_duration,
    normalize,
};
use crate::model::devices::{DeviceClaim, DeviceObject, Readiness};
use crate::model::{Body, Feature, Kind, Object, ObjectKey, Sym};
use crate::plugins::Built;

#[derive(Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct DynamicResources {
    /// kube-scheduler's own; the search here is bounded by its steps.
    #[serde(rename = "filterTimeout", deserialize_with = "deserialize_duration")]
    #[schemars(with = "DurationText")]
    _filter_timeout: Duration,
    /// How long kube-scheduler waits for devices that must be made ready before the bind.
    #[serde(deserialize_with = "deserialize_duration")]
    #[schemars(with = "DurationText")]
    binding_timeout: Duration,
    #[serde(skip)]
    selectors: DeviceSelectors,
    #[serde(skip)]
    kinds: Vec<Kind>,
}

impl Default for DynamicResources {
    fn default() -> Self {
        Self {
            _filter_timeout: Duration::ZERO,
            binding_timeout: Duration::from_mins(10),
            selectors: DeviceSelectors::default(),
            kinds: Vec::new(),
        }
    }
}

pub fn build(args: &Args) -> Built {
    Ok(Arc::new(DynamicResources {
        kinds: kinds(args.features),
        ..args.parse()?
    }))
}

/// `None` unless the pod has claims that still need devices.
pub fn allocator<'a>(cycle: Cycle<'a>, selectors: &DeviceSelectors) -> Option<Allocator<'a>> {
    if !wants_devices(cycle) {
        return None;
    }
    let demand = ClaimRequests::new(cycle, selectors).ok()?;
    (!demand.pending.is_empty()).then(|| Allocator::new(cycle, demand))
}

impl Plugin for DynamicResources {
    fn pre_filter<'a>(&'a self, cycle: Cycle<'a>) -> PreFilter<'a> {
        if !wants_devices(cycle) {
            return PreFilter::Skip;
        }
        let demand = match ClaimRequests::new(cycle, &self.selectors) {
            Ok(demand) => demand,
            Err(rejection) => return PreFilter::Reject(rejection),
        };
        PreFilter::filter(DeviceFilter::new(cycle, demand, self.binding_timeout))
    }

    fn score(&self, cycle: Cycle, nodes: &[NodeId], scores: &mut [i64]) -> Scored {
        let is_scored =
            cycle.has(Feature::AlternativesScored) && cycle.has(Feature::DRAPrioritizedList);
        let allocator = is_scored.then(|| allocator(cycle, &self.selectors));
        let allocator = allocator.flatten();
        let Some(mut allocator) = allocator.filter(|it| it.demand.has_alternatives()) else {
            return Scored::Skip;
        };
        for (&id, score) in nodes.iter().zip(&mut *scores) {
            if let Some(node) = cycle.nodes().get(id) {
                allocator.try_node(node);
                *score = allocator.preference();
            }
        }
        normalize(scores);
        Scored::Done
    }

    fn facts(&self) -> Facts {
        Facts::needing(&self.kinds)
    }

    fn hash_further_inputs(&self, cycle: Cycle, hasher: &mut DefaultHasher) {
        if wants_devices(cycle) {
            let own = cycle.cluster.devices().extended_resource_claim(cycle.pod);
            own.map(|claim| &claim.name).hash(hasher);
        }
    }

    fn models(&self, cycle: Cycle) -> bool {
        if !wants_devices(cycle) {
            return true;
        }
        let Ok(demand) = ClaimRequests::new(cycle, &self.selectors) else {
            return true;
        };
        let mut allocator = Allocator::new(cycle, demand);
        let mut nodes = cycle.nodes().iter();
        !allocator.demand.is_partial
            && (allocator.demand.pending.is_empty()
                || nodes.all(|(_, node)| allocator.try_node(node) != Outcome::Unknown))
    }

    fn claim_binder(&self) -> Option<&dyn ClaimBinder> {
        Some(self)
    }
}

impl ClaimBinder for DynamicResources {
    fn wait(&self, cycle: Cycle) -> Option<Duration> {
        let is_ready = |name: &Sym| {
            let claim = cycle.cluster.devices().claim(&cycle.pod.namespace, name);
            let allocation = claim.and_then(|claim| claim.allocation.as_ref());
            allocation.is_some_and(|it| it.readiness == Readiness::Ready)
                && !(cycle.cluster).is_assumed(Kind::ResourceClaim, &cycle.pod.namespace, name)
        };
        let mut entries = cycle.pod.spec.device_claims.iter();
        let is_done = entries.all(|entry| entry.name().is_some_and(is_ready))
            && extended::requests(cycle).is_empty();
        (!is_done).then_some(self.binding_timeout)
    }

    fn fixed_node(&self, cycle: Cycle) -> Option<NodeId> {
        if !wants_devices(cycle) {
            return None;
        }
        let demand = ClaimRequests::new(cycle, &self.selectors).ok()?;
        let claims = demand.allocated.into_iter().chain(demand.left_behind);
        let mut allocations = claims.filter_map(|claim| claim.allocation.as_ref());
        allocations.find_map(|it| cycle.nodes().only_match(&it.nodes))
    }

    fn has_begun(&self, cycle: Cycle) -> bool {
        let names = cycle
            .pod
            .spec
            .device_claims
            .iter()
            .filter_map(|it| it.name());
        names
            .filter_map(|name| cycle.cluster.devices().claim(&cycle.pod.namespace, name))
            .filter_map(|claim| claim.allocation.as_ref())
            .any(|it| it.readiness != Readiness::Ready)
    }

    fn take(&self, cycle: Cycle, node: NodeId) -> Vec<Object> {
        let node = cycle.nodes().get(node);
        let Some((mut allocator, node)) = allocator(cycle, &self.selectors).zip(node) else {
            return Vec::new();
        };
        allocator.try_node(node);
        let object = |claim: Arc<DeviceClaim>| {
            // Pods of a simulation may share a name.
            let id = match claim.is_for_extended_resources {
                true => format!("{}-{}", claim.name, cycle.pod.uid),
                false => claim.name.to_string(),
            };
            Object {
                key: ObjectKey::new(Kind::ResourceClaim, &cycle.pod.namespace, &id, ""),
                body: Body::Device(DeviceObject::Claim(claim)),
            }
        };
        allocator.allocated(node).map(object).collect()
    }
}
