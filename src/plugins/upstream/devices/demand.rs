//! A pod's device claims, looked up and laid out for the allocator.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

use super::extended;
use super::selectors::{DeviceSelector, DeviceSelectors};
use crate::framework::{Cycle, Rejection};
use crate::model::devices::{Alternative, DeviceClaim, TaintRule};
use crate::model::{Feature, Features, Kind, PodDeviceClaim, Sym, untolerated};

/// The search recurses for each. A pod with more is left to kube-scheduler.
const MAX_REQUESTS: usize = 64;
/// Bounds the compiling that one pod can cause. A selector counts as no less than the shortest.
const MAX_SELECTOR_BYTES: usize = 32 << 10;
const SHORTEST_SELECTOR: usize = 256;

const KINDS: [Kind; 4] = [
    Kind::ResourceClaim,
    Kind::ResourceSlice,
    Kind::DeviceClass,
    Kind::DeviceTaintRule,
];

/// Those that allocation reads.
pub fn kinds(features: Features) -> Vec<Kind> {
    Vec::from_iter(KINDS.into_iter().filter(|kind| kind.exists_under(features)))
}

#[derive(Default)]
pub struct ClaimRequests<'a> {
    pub allocated: Vec<&'a DeviceClaim>,
    pub pending: Vec<Cow<'a, DeviceClaim>>,
    /// Set for a pod with resources that a class supplies: those that no class does.
    pub unsupplied: Vec<&'a Sym>,
    /// The claim that an earlier attempt made for those, which kube-scheduler must delete first.
    pub left_behind: Option<&'a DeviceClaim>,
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
    /// Its request, in `requests`.
    pub request: usize,
    pub spec: Cow<'a, Alternative>,
    /// The extended resource that it stands in for. A node that has some needs no devices for it.
    pub resource: Option<Sym>,
    /// Those whose taints it does not tolerate.
    pub taint_rules: Vec<&'a TaintRule>,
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
        // A claim that the members of a group share belongs to the group.
        Some(claim)
            if must_own
                && pod.spec.group.is_some()
                && (claim.controller.iter()).any(|it| it.kind.as_str() == "PodGroup") =>
        {
            Ok(Some(claim))
        }
        Some(claim) if must_own && !pod.is(claim.controller.as_ref()) => Err(format!(
            "ResourceClaim {namespace}/{name} was not created for pod {pod} (pod is not owner)"
        )),
        found => Ok(found),
    }
}

/// Whether the pod has claims, or will be given one.
pub fn wants_devices(cycle: Cycle) -> bool {
    !cycle.pod.spec.device_claims.is_empty() || !extended::requests(cycle).is_empty()
}

impl<'a> ClaimRequests<'a> {
    pub fn new(cycle: Cycle<'a>, selectors: &DeviceSelectors) -> Result<Self, Rejection> {
        let mut demand = Self::default();
        let hidden =
            |kind: &Kind| kind.exists_under(cycle.cluster.features()) && !cycle.cluster.sees(*kind);
        // Without the rules devices can only look freer than they are, so a rejection still holds.
        demand.is_partial = KINDS.iter().any(hidden);
        if (KINDS.iter()).any(|kind| *kind != Kind::DeviceTaintRule && hidden(kind)) {
            return Ok(demand);
        }
        let entries = cycle.pod.spec.device_claims.iter();
        let claims: Result<Vec<_>, _> = entries.map(|entry| find_claim(cycle, entry)).collect();
        for claim in claims.map_err(Rejection::unresolvable)? {
            match claim.filter(|claim| claim.is_modelled) {
                None => demand.is_partial = true,
                Some(claim) if claim.allocation.is_some() => demand.allocated.push(claim),
                Some(claim) => {
                    let requests = claim.requests.iter();
                    let requests =
                        requests.map(|it| it.iter().map(|it| (None, Cow::Borrowed(it))).collect());
                    let claim = Cow::Borrowed(claim);
                    demand.add_pending(cycle, claim, requests.collect(), selectors)?;
                }
            }
        }
        demand.add_extended_resources(cycle, selectors)?;
        Ok(demand)
    }

    pub fn has_alternatives(&self) -> bool {
        let claims = (self.allocated.iter().copied()).chain(self.pending.iter().map(|it| &**it));
        (claims.flat_map(|claim| claim.requests.iter().flatten()))
            .any(Alternative::is_one_of_a_list)
    }

    fn add_extended_resources(
        &mut self,
        cycle: Cycle<'a>,
        selectors: &DeviceSelectors,
    ) -> Result<(), Rejection> {
        let requests = extended::requests(cycle);
        if requests.is_empty() {
            return Ok(());
        }
        match cycle.cluster.devices().extended_resource_claim(cycle.pod) {
            Some(claim) if cycle.pod.node_name.is_some() => self.allocated.push(claim),
            Some(claim) => self.left_behind = Some(claim),
            None => {
                self.unsupplied = extended::unsupplied(cycle).collect();
                let specs = requests.iter().map(|(_, spec)| spec.clone()).collect();
                let claim = Cow::Owned(DeviceClaim::on_behalf_of(cycle.pod, specs));
                let requests = requests.into_iter();
                let requests =
                    requests.map(|(resource, spec)| vec![(Some(resource), Cow::Owned(spec))]);
                self.add_pending(cycle, claim, requests.collect(), selectors)?;
            }
        }
        Ok(())
    }

    /// `requests` are the claim's alternatives, each with the resource that it stands in for.
    fn add_pending(
        &mut self,
        cycle: Cycle<'a>,
        claim: Cow<'a, DeviceClaim>,
        requests: Vec<Vec<(Option<Sym>, Cow<'a, Alternative>)>>,
        selectors: &DeviceSelectors,
    ) -> Result<(), Rejection> {
        let class_of = |Alternative { name, class, .. }: &Alternative| {
            cycle.cluster.devices().class(class).ok_or_else(|| {
                let reason = format!("request {name}: device class {class} does not exist");
                Rejection::unresolvable(reason)
            })
        };
        let mut is_modelled = self.requests.len() + requests.len() <= MAX_REQUESTS
            && (cycle.has(Feature::DRAConsumableCapacity) || !claim.uses_consumable_capacity());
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
        for alternatives in requests {
            let first = self.choices.len();
            for (resource, spec) in alternatives {
                let expressions = class_of(&spec)?.selectors.iter().chain(&spec.selectors);
                self.choices.push(Choice {
                    claim: self.pending.len(),
                    request: self.requests.len(),
                    selectors: Vec::from_iter(
                        expressions.map(|it| selectors.get(cycle.nodes(), it)),
                    ),
                    taint_rules: rules_against(cycle, &spec),
                    resource,
                    spec,
                });
            }
            self.requests.push(first..self.choices.len());
        }
        self.pending.push(claim);
        Ok(())
    }
}

fn rules_against<'a>(cycle: Cycle<'a>, spec: &Alternative) -> Vec<&'a TaintRule> {
    let is_against = |rule: &&TaintRule| {
        let taints = std::slice::from_ref(&rule.taint);
        cycle.has(Feature::DRADeviceTaintRules)
            && (rule.has_selector() || !cycle.has(Feature::TaintRulesNeedSelector))
            && untolerated(taints, &spec.tolerations).next().is_some()
    };
    Vec::from_iter(cycle.cluster.devices().taint_rules().filter(is_against))
}
