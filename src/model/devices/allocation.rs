//! The devices that a claim has been given.

use jiff::Timestamp;

use super::{Amounts, PoolId};
use crate::model::node_selector::NodeSelectorSpec;
use crate::model::{NodeSelection, Sym, api_struct};

api_struct! {
    pub(super) struct AllocationSpec {
        devices: Results,
        node_selector: Option<NodeSelectorSpec>,
        allocation_timestamp: Option<Timestamp>,
    }

    pub(super) struct Results {
        results: Vec<ResultSpec>,
    }

    pub(super) struct ResultSpec {
        request: String,
        driver: Sym,
        pool: Sym,
        device: Sym,
        admin_access: bool,
        share_id: Option<String>,
        consumed_capacity: Amounts,
        binding_conditions: Vec<String>,
        binding_failure_conditions: Vec<String>,
    }

    pub(super) struct DeviceStatus {
        driver: Sym,
        pool: Sym,
        device: Sym,
        conditions: Vec<Condition>,
    }

    pub(super) struct Condition {
        type_: String,
        status: String,
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct HeldDevice {
    pub pool: PoolId,
    pub name: Sym,
    /// `None` if the claim has the device to itself.
    pub share: Option<Amounts>,
}

/// What drivers say of the binding conditions of a claim's devices.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Readiness {
    Ready,
    Awaited { since: Option<Timestamp> },
    Failed,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Allocation {
    /// Leaves out admin access, which keeps nobody from a device.
    pub devices: Vec<HeldDevice>,
    /// The names of the alternatives that were met.
    pub alternatives: Vec<String>,
    pub nodes: NodeSelection,
    pub readiness: Readiness,
}

impl Allocation {
    pub(super) fn new(
        spec: AllocationSpec,
        statuses: &[DeviceStatus],
        unmodelled: &mut Vec<String>,
    ) -> Self {
        let results = spec.devices.results;
        let readiness = (results.iter())
            .map(|result| result.readiness(statuses, spec.allocation_timestamp))
            .find(|readiness| *readiness != Readiness::Ready);
        let mut alternatives: Vec<_> = results.iter().map(|it| it.request.clone()).collect();
        alternatives.dedup();
        let held = |result: ResultSpec| HeldDevice {
            pool: PoolId {
                driver: result.driver,
                name: result.pool,
            },
            name: result.device,
            share: result.share_id.map(|_| result.consumed_capacity),
        };
        let nodes = (spec.node_selector.as_ref()).map(|spec| NodeSelection::new(spec, unmodelled));
        Self {
            devices: (results.into_iter().filter(|it| !it.admin_access).map(held)).collect(),
            alternatives,
            nodes: nodes.unwrap_or_default(),
            readiness: readiness.unwrap_or(Readiness::Ready),
        }
    }
}

impl ResultSpec {
    fn readiness(&self, statuses: &[DeviceStatus], since: Option<Timestamp>) -> Readiness {
        let is_own = |status: &&DeviceStatus| {
            (&status.driver, &status.pool, &status.device)
                == (&self.driver, &self.pool, &self.device)
        };
        let holds = |name: &String| {
            let mut conditions =
                (statuses.iter().find(is_own).into_iter()).flat_map(|it| &it.conditions);
            conditions.any(|it| it.type_ == *name && it.status == "True")
        };
        if self.binding_failure_conditions.iter().any(holds) {
            Readiness::Failed
        } else if self.binding_conditions.iter().all(holds) {
            Readiness::Ready
        } else {
            Readiness::Awaited { since }
        }
    }
}
