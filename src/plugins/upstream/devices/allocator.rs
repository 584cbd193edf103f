//! Trying one pod's claims on node after node, within a budget for all of them.

use std::sync::Arc;

use super::demand::ClaimRequests;
use super::search::{Search, Stop};
use super::selectors::SELECTOR_BUDGET;
use super::shortage;
use super::stock::Pick;
use crate::cluster::{Devices, PoolFault};
use crate::framework::Cycle;
use crate::model::devices::{Allocation, DeviceClaim, HeldDevice, Reach, Readiness};
use crate::model::{Feature, Features, Node, NodeSelection, Pod};

const INVALID_POOLS: &str = "invalid resource pools were encountered";

/// Every node gets these steps. One that needs more draws on the spare ones, up to the most.
const OWN_STEPS: usize = 200;
const MAX_STEPS: usize = 50_000;
const SPARE_STEPS: usize = 2_000_000;

#[derive(Clone, Debug, PartialEq)]
pub enum Outcome {
    Fits,
    DoesNotFit,
    /// For this reason, which is about a broken pool.
    PassedOver(String),
    /// A device or selector is not modelled, or the budget ran out.
    Unknown,
    Fails(String),
}

pub struct Allocator<'a> {
    pub demand: ClaimRequests<'a>,
    pub pod: &'a Pod,
    devices: &'a Devices,
    features: Features,
    search: Search<'a>,
    spare_steps: usize,
    selector_budget: u64,
}

impl<'a> Allocator<'a> {
    pub fn new(cycle: Cycle<'a>, demand: ClaimRequests<'a>) -> Self {
        let mut search = Search::default();
        search.meets_broken_pools = !cycle.has(Feature::BrokenPoolsSkipped);
        Self {
            demand,
            pod: cycle.pod,
            devices: cycle.cluster.devices(),
            features: cycle.cluster.features(),
            search,
            spare_steps: SPARE_STEPS,
            selector_budget: SELECTOR_BUDGET,
        }
    }

    /// Looks for devices for the pending claims. The other methods tell of the last node tried.
    pub fn try_node(&mut self, node: &Node) -> Outcome {
        let cluster = (self.devices, self.features);
        let is_modelled =
            (self.search.stock).survey(cluster, node, &self.demand, &mut self.selector_budget);
        if let Some(outcome) = self.wants_all_of_a_broken_pool() {
            self.search.picks.clear();
            return outcome;
        }
        let steps = MAX_STEPS.min(OWN_STEPS + self.spare_steps);
        self.search.steps_left = steps;
        let found = self.search.run(&self.demand);
        self.spare_steps -= (steps - self.search.steps_left).saturating_sub(OWN_STEPS);
        if !matches!(found, Ok(true)) {
            self.search.picks.clear();
        }
        match found {
            _ if !is_modelled => Outcome::Unknown,
            Ok(true) => Outcome::Fits,

            Ok(false)
                if (self.search.stock.pools.faults.iter()).any(|it| it.1 == PoolFault::Invalid) =>
            {
                Outcome::PassedOver(INVALID_POOLS.to_owned())
            }
            Ok(false) => Outcome::DoesNotFit,
            Err(Stop::OutOfSteps) => Outcome::Unknown,
            Err(Stop::Invalid(message)) => Outcome::Fails(message),
            Err(Stop::SelectorFails(pick)) => Outcome::Fails(self.selector_error(pick)),
        }
    }

    fn wants_all_of_a_broken_pool(&self) -> Option<Outcome> {
        let (pool, fault) = self.search.stock.pools.faults.first()?;
        let mut choices = self.demand.choices.iter();
        let choice = choices.find(|it| it.spec.count.is_none())?;
        let (claim, request) = (&self.demand.pending[choice.claim].name, &choice.spec.name);
        let request = request.rsplit('/').next().unwrap_or_default();
        let state = match fault {
            PoolFault::Incomplete => "being updated",
            PoolFault::Invalid => "invalid",
        };
        let message = format!(
            "claim {}/{claim}, request {request}: asks for all devices, but resource pool {pool} is currently {state}",
            self.pod.namespace
        );
        match self.features.has(Feature::BrokenPoolFailsOnlyItsNode) {
            true => Some(Outcome::PassedOver(message)),
            false => Some(Outcome::Fails(message)),
        }
    }

    fn selector_error(&self, Pick { choice, spot }: Pick) -> String {
        let (choice, device) = (&self.demand.choices[choice], self.search.stock.device(spot));
        let slice = self.search.stock.slices()[spot.slice];
        let cause = choice.selectors.iter().find_map(|selector| {
            let error = selector.error(slice, device)?;
            let excerpt: String = selector.expression.chars().take(200).collect();
            Some(format!("selector {excerpt:?} fails: {error}"))
        });
        // Without the device's name: kube-scheduler retries a pod whenever its message changes.
        let (claim, request) = (&self.demand.pending[choice.claim].name, &choice.spec.name);
        let cause = cause.unwrap_or_default();
        format!("claim {claim}, request {request}: {cause}")
    }

    /// In thousandths, how many devices of the kinds asked for the node would still have; `None`
    /// unless devices were found.
    pub fn left_over(&self) -> Option<i64> {
        let Search { stock, picks, .. } = &self.search;
        (!picks.is_empty()).then(|| stock.left_over(&self.demand, picks))
    }

    /// Why the node lacks devices, in figures.
    pub fn shortage(&self) -> String {
        shortage::describe(&self.demand, &self.search.stock)
    }

    fn picks_of(&self, claim: usize) -> impl Iterator<Item = &Pick> {
        (self.search.picks.iter())
            .filter(move |pick| self.demand.choices[pick.choice].claim == claim)
    }

    /// See [`DeviceClaim::preference`]; summed over the pod's claims.
    pub fn preference(&self) -> i64 {
        let of_allocated = self.demand.allocated.iter().map(|claim| {
            let met = || claim.allocation.iter().flat_map(|it| &it.alternatives);
            claim.preference(|name| met().any(|it| it == name))
        });
        let name_of = |pick: &Pick| &self.demand.choices[pick.choice].spec.name;
        let pending = self.demand.pending.iter().enumerate();
        let of_pending = pending.map(|(index, claim)| {
            claim.preference(|name| self.picks_of(index).any(|it| name_of(it) == name))
        });
        of_allocated.chain(of_pending).sum()
    }

    /// The pending claims, allocated with the devices found.
    pub fn allocated(&self, node: &Node) -> impl Iterator<Item = Arc<DeviceClaim>> {
        let claims = self.demand.pending.iter().enumerate();
        claims.filter_map(move |(index, claim)| {
            self.picks_of(index).next()?;
            let mut allocation = Allocation {
                devices: Vec::new(),
                alternatives: Vec::new(),
                nodes: NodeSelection::default(),
                readiness: Readiness::Ready,
            };
            for pick in self.picks_of(index) {
                self.add_to(&mut allocation, pick, node);
            }
            let mut allocated = DeviceClaim::clone(claim);
            allocated.allocation = Some(allocation);
            Some(Arc::new(allocated))
        })
    }

    fn add_to(&self, allocation: &mut Allocation, pick: &Pick, node: &Node) {
        let (stock, request) = (&self.search.stock, &self.demand.choices[pick.choice].spec);
        let slice = &stock.slices()[pick.spot.slice].spec;
        let device = stock.device(pick.spot);
        let reach =
            (slice.reach.as_ref().or(device.reach.as_deref())).filter(|_| !device.binds_to_node);
        match reach {
            Some(Reach::Selection(it)) if it.is_everything() || *it == allocation.nodes => {}
            Some(Reach::Selection(it)) if allocation.nodes.is_everything() => {
                allocation.nodes = it.clone()
            }
            _ => allocation.nodes = NodeSelection::only(&node.name),
        }
        allocation.alternatives.push(request.name.clone());
        if !request.admin_access {
            allocation.devices.push(HeldDevice {
                pool: slice.pool.clone(),
                name: device.name.clone(),
                share: stock.share(&self.demand, pick),
            });
        }
    }
}
