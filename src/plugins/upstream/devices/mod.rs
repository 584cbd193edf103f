//! DynamicResources' filter: the node must reach the devices of the pod's allocated claims, and
//! have free ones for the others.

mod allocator;
mod demand;
mod search;
mod selectors;

use std::borrow::Cow;
use std::cell::{Cell, RefCell};
use std::sync::Arc;
use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;

use self::allocator::{Allocator, Outcome};
use self::demand::ClaimRequests;
pub use self::demand::KINDS;
pub use self::selectors::DeviceSelectors;
use crate::cluster::NodeId;
use crate::framework::ClaimBinder;
use crate::framework::DurationText;
use crate::framework::Facts;
use crate::framework::{
    Args, Cycle, Filter, NodeView, Plugin, PreFilter, Rejection, deserialize_duration,
};
use crate::metrics::METRICS;
use crate::model::devices::{DeviceClaim, DeviceObject};
use crate::model::{Body, Kind, Node, NodeSelection, Object, ObjectKey, PodDeviceClaim};
use crate::plugins::Built;

const OUT_OF_REACH: &str = "resourceclaim not available on the node";
const NO_DEVICES: &str = "cannot allocate all claims";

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
}

impl Default for DynamicResources {
    fn default() -> Self {
        Self {
            _filter_timeout: Duration::ZERO,
            binding_timeout: Duration::from_mins(10),
            selectors: DeviceSelectors::default(),
        }
    }
}

pub fn build(args: &Args) -> Built {
    Ok(Arc::new(args.parse::<DynamicResources>()?))
}

/// `None` unless the pod has claims that still need devices.
pub fn allocator<'a>(cycle: Cycle<'a>, selectors: &DeviceSelectors) -> Option<Allocator<'a>> {
    if cycle.pod.spec.device_claims.is_empty() {
        return None;
    }
    let demand = ClaimRequests::new(cycle, selectors).ok()?;
    (!demand.pending.is_empty()).then(|| Allocator::new(cycle.cluster.devices(), demand))
}

impl Plugin for DynamicResources {
    fn pre_filter<'a>(&'a self, cycle: Cycle<'a>) -> PreFilter<'a> {
        if cycle.pod.spec.device_claims.is_empty() {
            return PreFilter::Skip;
        }
        let demand = match ClaimRequests::new(cycle, &self.selectors) {
            Ok(demand) => demand,
            Err(rejection) => return PreFilter::Reject(rejection),
        };
        let is_partial = demand.is_partial;
        let claims = DeviceFilter {
            allocated: demand.allocated.clone(),
            has_pending: !demand.pending.is_empty(),
            allocator: Allocator::new(cycle.cluster.devices(), demand).into(),
            has_devices: vec![Cell::new(None); cycle.cluster.nodes().id_limit()],
            failure: RefCell::default(),
            is_unmodelled: Cell::new(is_partial),
        };
        PreFilter::filter(claims)
    }

    fn facts(&self) -> Facts {
        Facts::needing(&KINDS)
    }

    fn models(&self, cycle: Cycle) -> bool {
        if cycle.pod.spec.device_claims.is_empty() {
            return true;
        }
        let Ok(demand) = ClaimRequests::new(cycle, &self.selectors) else {
            return true;
        };
        let mut allocator = Allocator::new(cycle.cluster.devices(), demand);
        let mut nodes = cycle.cluster.nodes().iter();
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
        let is_allocated = |entry: &PodDeviceClaim| match entry {
            PodDeviceClaim::Named(name) | PodDeviceClaim::Generated(name) => {
                let claim = cycle.cluster.devices().claim(&cycle.pod.namespace, name);
                claim.is_some_and(|claim| claim.allocation.is_some())
            }
            PodDeviceClaim::Awaited | PodDeviceClaim::Unmodelled => false,
        };
        (!cycle.pod.spec.device_claims.iter().all(is_allocated)).then_some(self.binding_timeout)
    }

    fn take(&self, cycle: Cycle, node: NodeId) -> Vec<Object> {
        let node = cycle.cluster.nodes().get(node);
        let Some((mut allocator, node)) = allocator(cycle, &self.selectors).zip(node) else {
            return Vec::new();
        };
        allocator.try_node(node);
        let object = |claim: Arc<DeviceClaim>| Object {
            key: ObjectKey::new(Kind::ResourceClaim, &cycle.pod.namespace, &claim.name, ""),
            body: Body::Device(DeviceObject::Claim(claim)),
        };
        allocator.allocated(node).map(object).collect()
    }
}

struct DeviceFilter<'a> {
    allocated: Vec<&'a DeviceClaim>,
    has_pending: bool,
    allocator: RefCell<Allocator<'a>>,
    /// By node. Evicting pods frees no device, and a second search might have less of a budget.
    has_devices: Vec<Cell<Option<bool>>>,
    failure: RefCell<Option<String>>,
    is_unmodelled: Cell<bool>,
}

impl DeviceFilter<'_> {
    fn has_devices(&self, view: &NodeView) -> bool {
        let Some(node) = view.node().filter(|_| self.has_pending) else {
            return true;
        };
        let known = &self.has_devices[view.id.index()];
        let answer = known.get().unwrap_or_else(|| self.search(node));
        known.set(Some(answer));
        answer
    }

    fn search(&self, node: &Node) -> bool {
        match self.allocator.borrow_mut().try_node(node) {
            Outcome::Fits => true,
            Outcome::DoesNotFit => false,
            Outcome::Unknown => {
                self.is_unmodelled.set(true);
                true
            }
            Outcome::Fails(message) => {
                self.failure.borrow_mut().get_or_insert(message);
                false
            }
        }
    }

    fn out_of_reach(&self, node: &NodeView) -> Option<(&DeviceClaim, &NodeSelection)> {
        let node = node.node()?;
        (self.allocated.iter())
            .filter_map(|&claim| Some((claim, &claim.allocation.as_ref()?.nodes)))
            .find(|(_, nodes)| !nodes.matches(node))
    }
}

impl Filter for DeviceFilter<'_> {
    fn passes(&self, node: &NodeView) -> bool {
        self.has_devices(node) && self.out_of_reach(node).is_none()
    }

    fn rejection(&self, node: &NodeView) -> Rejection {
        Rejection::unresolvable(if self.has_devices(node) {
            OUT_OF_REACH
        } else {
            NO_DEVICES
        })
    }

    fn further_reasons(&self, node: &NodeView) -> Vec<Cow<'static, str>> {
        Vec::from_iter(self.out_of_reach(node).map(|_| OUT_OF_REACH.into()))
    }

    fn detail(&self, view: &NodeView, reason: &str) -> String {
        let Some(node) = view.node().filter(|_| reason == NO_DEVICES) else {
            let describe = |(claim, nodes): (&DeviceClaim, _)| {
                format!("claim {} has devices that need {nodes}", claim.name)
            };
            return self.out_of_reach(view).map(describe).unwrap_or_default();
        };
        let mut allocator = self.allocator.borrow_mut();
        match allocator.try_node(node) {
            Outcome::Fails(message) => message,
            _ => allocator.shortage(),
        }
    }

    fn record(&self, _rejected: &[NodeId], _feasible: &[NodeId]) {
        if self.is_unmodelled.get() {
            METRICS.count_unmodelled_claims("DynamicResources");
        }
    }

    fn failure(&self) -> Option<String> {
        self.failure.borrow().clone()
    }
}
