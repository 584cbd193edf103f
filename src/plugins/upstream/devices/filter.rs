//! DynamicResources' verdict on each node.

use std::borrow::Cow;
use std::cell::{Cell, OnceCell, RefCell};
use std::time::Duration;

use serde_json::Value;

use super::allocator::{Allocator, Outcome};
use super::demand::ClaimRequests;
use super::{extended, fixes};
use crate::cluster::NodeId;
use crate::framework::{Change, Cycle, Filter, NodeView, Rejection};
use crate::metrics::METRICS;
use crate::model::devices::{DeviceClaim, Readiness};
use crate::model::{Feature, Node, Sym};

const OUT_OF_REACH: &str = "resourceclaim not available on the node";
const NO_DEVICES: &str = "cannot allocate all claims";
const NO_RESOURCE: &str = "cannot fit resource";
const CLAIM_LEFT_BEHIND: &str = "cannot schedule extended resource claim";

type Reason = Cow<'static, str>;

pub struct DeviceFilter<'a> {
    allocated: Vec<&'a DeviceClaim>,
    /// One whose devices failed to get ready, or took too long.
    unready: Option<&'a DeviceClaim>,
    left_behind: Option<&'a DeviceClaim>,
    unsupplied: Vec<&'a Sym>,
    allocator: RefCell<Allocator<'a>>,
    /// By node, and empty if no claim is pending. Evicting pods frees no device, and a second
    /// search might have less of a budget.
    shortages: Vec<OnceCell<Option<Reason>>>,
    failure: RefCell<Option<String>>,
    is_unmodelled: Cell<bool>,
}

impl<'a> DeviceFilter<'a> {
    pub fn new(cycle: Cycle<'a>, demand: ClaimRequests<'a>, binding_timeout: Duration) -> Self {
        let is_unready =
            |claim: &&DeviceClaim| match claim.allocation.as_ref().map(|it| it.readiness) {
                _ if !cycle.has(Feature::DRADeviceBindingConditions) => false,
                Some(Readiness::Failed) => true,
                Some(Readiness::Awaited { since: Some(since) }) => since
                    .checked_add(binding_timeout)
                    .is_ok_and(|end| end < cycle.now),
                _ => false,
            };
        let searched = if demand.pending.is_empty() {
            0
        } else {
            cycle.nodes().id_limit()
        };
        Self {
            allocated: demand.allocated.clone(),
            unready: demand.allocated.iter().copied().find(is_unready),
            left_behind: demand.left_behind,
            unsupplied: demand.unsupplied.clone(),
            is_unmodelled: Cell::new(demand.is_partial),
            allocator: Allocator::new(cycle, demand).into(),
            shortages: vec![OnceCell::new(); searched],
            failure: RefCell::default(),
        }
    }

    /// Why the pod's pending claims get no devices on the node.
    fn shortage(&self, view: &NodeView) -> Option<&Reason> {
        let (node, known) = (view.node()?, self.shortages.get(view.id.index())?);
        known.get_or_init(|| self.search(node)).as_ref()
    }

    fn search(&self, node: &Node) -> Option<Reason> {
        if self.unlisted_resource(node).is_some() {
            return Some(NO_RESOURCE.into());
        }
        match self.allocator.borrow_mut().try_node(node) {
            Outcome::Fits => None,
            Outcome::DoesNotFit => Some(NO_DEVICES.into()),
            Outcome::PassedOver(reason) => Some(reason.into()),
            Outcome::Unknown => {
                self.is_unmodelled.set(true);
                None
            }
            Outcome::Fails(message) => {
                self.failure.borrow_mut().get_or_insert(message);
                Some(NO_DEVICES.into())
            }
        }
    }

    fn unlisted_resource(&self, node: &Node) -> Option<&Sym> {
        (self.unsupplied.iter().copied()).find(|name| !extended::is_listed(node, name))
    }

    /// An allocated claim that cannot be used on the node.
    fn unusable(&self, node: &NodeView) -> Option<&DeviceClaim> {
        let node = node.node()?;
        let is_elsewhere =
            |claim: &&DeviceClaim| claim.allocation.iter().any(|it| !it.nodes.matches(node));
        (self.allocated.iter().copied().find(is_elsewhere)).or(self.unready)
    }

    fn describe_unusable(&self, view: &NodeView) -> Option<String> {
        let claim = self.unusable(view)?;
        let (name, allocation) = (&claim.name, claim.allocation.as_ref()?);
        Some(match allocation.readiness {
            _ if !allocation.nodes.matches(view.node()?) => {
                format!("claim {name} has devices that need {}", allocation.nodes)
            }
            Readiness::Failed => format!("a device of claim {name} reports a binding failure"),
            _ => {
                format!("the devices of claim {name} did not meet their binding conditions in time")
            }
        })
    }
}

impl Filter for DeviceFilter<'_> {
    fn passes(&self, node: &NodeView) -> bool {
        self.left_behind.is_none() && self.shortage(node).is_none() && self.unusable(node).is_none()
    }

    fn rejection(&self, node: &NodeView) -> Rejection {
        Rejection::unresolvable(match self.left_behind {
            Some(_) => CLAIM_LEFT_BEHIND.into(),
            None => self.shortage(node).cloned().unwrap_or(OUT_OF_REACH.into()),
        })
    }

    fn further_reasons(&self, node: &NodeView) -> Vec<Reason> {
        Vec::from_iter(self.unusable(node).map(|_| OUT_OF_REACH.into()))
    }

    fn detail(&self, view: &NodeView, reason: &str) -> String {
        let detail = view.node().and_then(|node| match reason {
            OUT_OF_REACH => self.describe_unusable(view),
            NO_RESOURCE => (self.unlisted_resource(node))
                .map(|name| format!("has no {name}, and no DeviceClass supplies it")),
            CLAIM_LEFT_BEHIND => self.left_behind.map(|DeviceClaim { name, .. }| {
                format!(
                    "claim {name} is from an earlier attempt, and kube-scheduler will delete it"
                )
            }),
            _ => {
                let mut allocator = self.allocator.borrow_mut();
                Some(match allocator.try_node(node) {
                    Outcome::Fails(message) => message,
                    _ => allocator.shortage(),
                })
            }
        });
        detail.unwrap_or_default()
    }

    fn suggestions(&self, _node: &NodeView, _pod: &Value) -> Vec<Change> {
        let Allocator { demand, pod, .. } = &*self.allocator.borrow();
        // An owned one only stands for extended resources.
        let claims = (demand.pending.iter()).filter(|claim| matches!(claim, Cow::Borrowed(_)));
        Vec::from_iter(claims.flat_map(|claim| fixes::smaller(&pod.namespace, claim)))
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
