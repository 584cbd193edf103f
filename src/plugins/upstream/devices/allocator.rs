//! Trying one pod's claims on node after node, within a budget for all of them.

use std::sync::Arc;

use super::demand::ClaimRequests;
use super::search::{Pick, Search, Stop};
use super::selectors::Verdicts;
use crate::cluster::Devices;
use crate::model::devices::{Allocation, DeviceClaim, DeviceId, Reach};
use crate::model::{Node, NodeSelection};

/// Every node gets these steps. One that needs more draws on the spare ones, up to the most.
const OWN_STEPS: usize = 200;
const MAX_STEPS: usize = 50_000;
const SPARE_STEPS: usize = 2_000_000;
/// In CEL's units of cost, for the selectors whose verdicts are not remembered yet.
const SELECTOR_BUDGET: u64 = 2_000_000;

#[derive(Clone, Debug, PartialEq)]
pub enum Outcome {
    Fits,
    DoesNotFit,
    /// A device or selector is not modelled, or the budget ran out.
    Unknown,
    Fails(String),
}

pub struct Allocator<'a> {
    pub demand: ClaimRequests<'a>,
    devices: &'a Devices,
    search: Search<'a>,
    spare_steps: usize,
    selector_budget: u64,
}

impl<'a> Allocator<'a> {
    pub fn new(devices: &'a Devices, demand: ClaimRequests<'a>) -> Self {
        Self {
            demand,
            devices,
            search: Search::default(),
            spare_steps: SPARE_STEPS,
            selector_budget: SELECTOR_BUDGET,
        }
    }

    /// Looks for devices for the pending claims. The other methods tell of the last node tried.
    pub fn try_node(&mut self, node: &Node) -> Outcome {
        let is_modelled = self.survey(node);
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
            Ok(false) => Outcome::DoesNotFit,
            Err(Stop::OutOfSteps) => Outcome::Unknown,
            Err(Stop::Invalid(message)) => Outcome::Fails(message),
            Err(Stop::SelectorFails(pick)) => Outcome::Fails(self.selector_error(pick)),
        }
    }

    /// Runs the selectors over what the node reaches. Says whether all that matters is modelled.
    fn survey(&mut self, node: &Node) -> bool {
        let (search, mut is_modelled) = (&mut self.search, true);
        self.devices.reached_from(node, &mut search.slices);
        search.verdicts.clear();
        for choice in &self.demand.choices {
            for slice in &search.slices {
                let mut verdicts = Verdicts::all_of(slice);
                for selector in &choice.selectors {
                    if verdicts.matching != 0 {
                        verdicts = verdicts.and(selector.judge(slice, &mut self.selector_budget));
                    }
                }
                let relevant = verdicts.matching | verdicts.failing;
                is_modelled &= verdicts.unknown == 0 && relevant & slice.unmodelled == 0;
                search.verdicts.push(verdicts);
            }
        }
        is_modelled
    }

    fn selector_error(&self, Pick { choice, spot }: Pick) -> String {
        let (choice, device) = (&self.demand.choices[choice], self.search.device(spot));
        let slice = self.search.slices[spot.slice];
        let cause = choice.selectors.iter().find_map(|selector| {
            let error = selector.error(slice, device)?;
            let excerpt: String = selector.expression.chars().take(200).collect();
            Some(format!("selector {excerpt:?} fails: {error}"))
        });
        // Without the device's name: kube-scheduler retries a pod whenever its message changes.
        let (claim, request) = (&self.demand.pending[choice.claim].name, &choice.spec.name);
        format!(
            "claim {claim}, request {request}: {}",
            cause.unwrap_or_default()
        )
    }

    /// How many free devices of the kinds asked for the node would still have; `None` unless
    /// devices were found.
    pub fn left_over(&self) -> Option<u32> {
        (!self.search.picks.is_empty()).then(|| self.search.left_over(&self.demand))
    }

    /// What the node has for each request that it cannot meet even alone, or else for all.
    pub fn shortage(&self) -> String {
        let describe = |index: usize| {
            let choice = &self.demand.choices[index];
            let (matching, free) = self.search.supply(index);
            let usable = if choice.spec.admin_access {
                matching
            } else {
                free
            };
            let wanted = choice.spec.count.unwrap_or(matching.max(1) as usize);
            let amount = (choice.spec.count).map_or("all".to_owned(), |count| count.to_string());
            let text = format!(
                "claim {}, request {} needs {amount} of class {}, {free} of {matching} matching devices free",
                self.demand.pending[choice.claim].name, choice.spec.name, choice.spec.class
            );
            (wanted > usable as usize, text)
        };
        let (mut short, mut all) = (Vec::new(), Vec::new());
        for request in &self.demand.requests {
            let (is_short, texts): (Vec<_>, Vec<_>) = request.clone().map(describe).unzip();
            if !is_short.contains(&false) {
                short.extend_from_slice(&texts);
            }
            all.extend(texts);
        }
        if short.is_empty() {
            let all = all.join("; ");
            return format!("no set of devices meets all requests and constraints together: {all}");
        }
        short.join("; ")
    }

    /// The pending claims, allocated with the devices found.
    pub fn allocated(&self, node: &Node) -> impl Iterator<Item = Arc<DeviceClaim>> {
        let claims = self.demand.pending.iter().enumerate();
        claims.filter_map(move |(index, &claim)| {
            let is_own = |pick: &&Pick| self.demand.choices[pick.choice].claim == index;
            let mut picks = self.search.picks.iter().filter(is_own).peekable();
            picks.peek()?;
            let (mut devices, mut nodes) = (Vec::new(), NodeSelection::default());
            for pick in picks {
                let spec = &self.search.slices[pick.spot.slice].spec;
                nodes = match &spec.reach {
                    Reach::Selection(reach) if reach.is_everything() || *reach == nodes => nodes,
                    Reach::Selection(reach) if nodes.is_everything() => reach.clone(),
                    _ => NodeSelection::only(&node.name),
                };
                if !self.demand.choices[pick.choice].spec.admin_access {
                    devices.push(DeviceId {
                        pool: spec.pool.clone(),
                        name: self.search.device(pick.spot).name.clone(),
                    });
                }
            }
            Some(Arc::new(DeviceClaim {
                allocation: Some(Allocation { devices, nodes }),
                ..claim.clone()
            }))
        })
    }
}
