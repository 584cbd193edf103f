//! A pod's device claims, looked up and laid out for the allocator.

use std::ops::Range;
use std::sync::Arc;

use super::selectors::{DeviceSelector, DeviceSelectors};
use crate::framework::{Cycle, Rejection};
use crate::model::devices::{Alternative, DeviceClaim};
use crate::model::{Kind, PodDeviceClaim};

/// The search recurses for each. A pod with more is left to kube-scheduler.
const MAX_REQUESTS: usize = 64;
/// Bounds the compiling that one pod can cause. A selector counts as no less than the shortest.
const MAX_SELECTOR_BYTES: usize = 32 << 10;
const SHORTEST_SELECTOR: usize = 256;

pub const KINDS: [Kind; 3] = [Kind::ResourceClaim, Kind::ResourceSlice, Kind::DeviceClass];

#[derive(Default)]
pub struct ClaimRequests<'a> {
    pub allocated: Vec<&'a DeviceClaim>,
    pub pending: Vec<&'a DeviceClaim>,
    /// The requests of all pending claims, each as its part of `choices`.
    pub requests: Vec<Range<usize>>,
    pub choices: Vec<Choice<'a>>,
    /// Whether a claim is left out because nodesift cannot judge it.
    pub is_partial: bool,
    selector_bytes: usize,
}

/// One alternative of one request.
pub struct Choice<'a> {
    /// Its claim, in `pending`.
    pub claim: usize,
    pub spec: &'a Alternative,
    /// The class's, then its own.
    pub selectors: Vec<Arc<DeviceSelector>>,
}

/// `None` for an entry that nodesift cannot follow.
fn find_claim<'a>(
    cycle: Cycle<'a>,
    entry: &PodDeviceClaim,
) -> Result<Option<&'a DeviceClaim>, String> {
    let (pod, namespace) = (cycle.pod, &cycle.pod.namespace);
    let (name, must_own) = match entry {
        PodDeviceClaim::Named(name) => (name, false),
        PodDeviceClaim::Generated(name) => (name, true),
        PodDeviceClaim::Awaited => {
            return Err(format!("pod \"{pod}\": ResourceClaim not created yet"));
        }
        PodDeviceClaim::Unmodelled => return Ok(None),
    };
    match cycle.cluster.devices().claim(namespace, name) {
        None => Err(format!(
            "could not find ResourceClaim \"{namespace}/{name}\""
        )),
        Some(claim) if claim.terminating => Err(format!("resourceclaim {name:?} is being deleted")),
        Some(claim) if must_own && !pod.is(claim.controller.as_ref()) => Err(format!(
            "ResourceClaim {namespace}/{name} was not created for pod {pod} (pod is not owner)"
        )),
        found => Ok(found),
    }
}

impl<'a> ClaimRequests<'a> {
    pub fn new(cycle: Cycle<'a>, selectors: &DeviceSelectors) -> Result<Self, Rejection> {
        let mut demand = Self::default();
        if !KINDS.iter().all(|kind| cycle.cluster.sees(*kind)) {
            demand.is_partial = true;
            return Ok(demand);
        }
        let entries = cycle.pod.spec.device_claims.iter();
        let claims: Result<Vec<_>, _> = entries.map(|entry| find_claim(cycle, entry)).collect();
        for claim in claims.map_err(Rejection::unresolvable)? {
            match claim.filter(|claim| claim.is_modelled) {
                None => demand.is_partial = true,
                Some(claim) if claim.allocation.is_some() => demand.allocated.push(claim),
                Some(claim) => demand.add_pending(cycle, claim, selectors)?,
            }
        }
        Ok(demand)
    }

    fn add_pending(
        &mut self,
        cycle: Cycle<'a>,
        claim: &'a DeviceClaim,
        selectors: &DeviceSelectors,
    ) -> Result<(), Rejection> {
        let class_of = |Alternative { name, class, .. }: &Alternative| {
            cycle.cluster.devices().class(class).ok_or_else(|| {
                let reason = format!("request {name}: device class {class} does not exist");
                Rejection::unresolvable(reason)
            })
        };
        let mut is_modelled = self.requests.len() + claim.requests.len() <= MAX_REQUESTS;
        for spec in claim.requests.iter().flatten() {
            let class = class_of(spec)?;
            is_modelled &= class.is_modelled;
            for expression in class.selectors.iter().chain(&spec.selectors) {
                self.selector_bytes += expression.len().max(SHORTEST_SELECTOR);
            }
        }
        if !is_modelled || self.selector_bytes > MAX_SELECTOR_BYTES {
            self.is_partial = true;
            return Ok(());
        }
        for alternatives in &claim.requests {
            let first = self.choices.len();
            for spec in alternatives {
                let expressions = class_of(spec)?.selectors.iter().chain(&spec.selectors);
                self.choices.push(Choice {
                    claim: self.pending.len(),
                    spec,
                    selectors: expressions
                        .map(|text| selectors.get(cycle.cluster.nodes(), text))
                        .collect(),
                });
            }
            self.requests.push(first..self.choices.len());
        }
        self.pending.push(claim);
        Ok(())
    }
}
