//! The search for devices that meet every request on one node. It goes in kube-scheduler's order,
//! but tries neither the same devices in another order nor one device in place of its twin.

use smallvec::SmallVec;

use super::demand::ClaimRequests;
use super::stock::{Pick, Spot, Stock, members};
use crate::cluster::ResourceSlice;
use crate::model::devices::Attribute;

/// The API's limit.
const MAX_DEVICES_PER_CLAIM: usize = 32;
/// The search recurses for each.
const MAX_PICKS: usize = 256;

/// Why a search ended without an answer.
pub enum Stop {
    OutOfSteps,
    SelectorFails(Pick),
    /// kube-scheduler, too, fails the whole attempt for this.
    Invalid(String),
}

/// The state of one node's search. Its vectors serve one node after another.
#[derive(Default)]
pub struct Search<'a> {
    pub stock: Stock<'a>,
    pub picks: Vec<Pick>,
    pub steps_left: usize,
    /// Whether broken pools are among the slices, as before kube-scheduler passed them over.
    pub meets_broken_pools: bool,
    /// For each slice, the devices among `picks` that cannot be shared.
    held: Vec<u128>,
    distinct_values: Vec<DistinctValue<'a>>,
}

/// For a `distinctAttribute`, kube-scheduler remembers one value for each request: that of its
/// latest pick, and none after it has taken a pick back. A stricter rule would strand pods.
struct DistinctValue<'a> {
    claim: usize,
    constraint: usize,
    request: usize,
    value: &'a Attribute,
}

fn invalid_pool(slice: &ResourceSlice, problem: &str) -> Stop {
    Stop::Invalid(format!("pool {} {problem}", slice.spec.pool))
}

impl<'a> Search<'a> {
    /// Says whether all requests can be met. If so, `picks` has the devices.
    pub fn run(&mut self, demand: &ClaimRequests) -> Result<bool, Stop> {
        self.picks.clear();
        self.distinct_values.clear();
        self.held.clear();
        self.held.resize(self.stock.slices().len(), 0);
        self.check(demand)?;
        self.meet(demand, 0)
    }

    fn check_names(&self, slice: &ResourceSlice) -> Result<(), Stop> {
        if self.meets_broken_pools && slice.has_duplicates() {
            return Err(invalid_pool(slice, "lists a device twice"));
        }
        Ok(())
    }

    fn needed(&self, demand: &ClaimRequests, choice: usize) -> usize {
        match demand.choices[choice].spec.count {
            _ if self.stock.waived[choice] => 0,
            Some(count) => count,
            None => self
                .stock
                .count(choice, |offer, _| offer.matching & !offer.too_small),
        }
    }

    /// The faults that kube-scheduler finds before it searches.
    fn check(&self, demand: &ClaimRequests) -> Result<(), Stop> {
        let wants_all = |choice: &usize| demand.choices[*choice].spec.count.is_none();
        for choice in (0..demand.choices.len()).filter(wants_all) {
            for (slice, &listed) in self.stock.slices().iter().enumerate() {
                self.check_names(listed)?;
                if self.meets_broken_pools && !listed.is_complete() {
                    let problem = "is being updated, so not all of its devices are known";
                    return Err(invalid_pool(listed, problem));
                }
                if let Some(device) = members(self.stock.offers(choice)[slice].failing).next() {
                    let spot = Spot { slice, device };
                    return Err(Stop::SelectorFails(Pick { choice, spot }));
                }
            }
        }
        for (index, claim) in demand.pending.iter().enumerate() {
            let fewest = |request: &std::ops::Range<usize>| {
                let own = (request.clone()).filter(|choice| demand.choices[*choice].claim == index);
                own.map(|choice| self.needed(demand, choice)).min()
            };
            let requests = demand.requests.iter();
            if requests.filter_map(fewest).fold(0, usize::saturating_add) > MAX_DEVICES_PER_CLAIM {
                return Err(Stop::Invalid(format!(
                    "claim {} needs more than {MAX_DEVICES_PER_CLAIM} devices",
                    claim.name
                )));
            }
        }
        Ok(())
    }

    fn step(&mut self, steps: usize) -> Result<(), Stop> {
        let left = self.steps_left.checked_sub(steps);
        self.steps_left = left.unwrap_or(0);
        if left.is_none() || self.picks.len() >= MAX_PICKS {
            return Err(Stop::OutOfSteps);
        }
        Ok(())
    }

    /// Meets this request and all after it.
    fn meet(&mut self, demand: &ClaimRequests, request: usize) -> Result<bool, Stop> {
        let Some(choices) = demand.requests.get(request) else {
            return Ok(true);
        };
        for choice in choices.clone() {
            self.step(1)?;
            let room = MAX_DEVICES_PER_CLAIM - self.picks_of_claim(demand, choice).count();
            let is_met = match demand.choices[choice].spec.count {
                _ if self.needed(demand, choice) > room => false,
                _ if self.stock.waived[choice] => self.meet(demand, request + 1)?,
                Some(count) => self.pick_some(demand, (request, choice), count, Spot::default())?,
                None => self.pick_all(demand, (request, choice))?,
            };
            if is_met {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Picks `count` more devices, none before `from`, and goes on to the next request.
    fn pick_some(
        &mut self,
        demand: &ClaimRequests,
        (request, choice): (usize, usize),
        count: usize,
        from: Spot,
    ) -> Result<bool, Stop> {
        if count == 0 {
            return self.meet(demand, request + 1);
        }
        let mut tried = SmallVec::<[Spot; 4]>::new();
        for slice in from.slice..self.stock.slices().len() {
            self.check_names(self.stock.slices()[slice])?;
            let offer = self.stock.offers(choice)[slice];
            let usable = offer.matching & !offer.tainted & !offer.too_small;
            let candidates = (usable | offer.failing) & self.free(demand, choice, slice);
            for device in members(candidates).filter(|it| slice > from.slice || *it >= from.device)
            {
                let spot = Spot { slice, device };
                let pick = Pick { choice, spot };
                self.step(1 + tried.len())?;
                if spot.is_in(offer.failing) {
                    return Err(Stop::SelectorFails(pick));
                }
                if tried.iter().any(|it| self.are_twins(demand, *it, spot))
                    || !self.stock.has_capacity(demand, pick, &self.picks)
                    || !self.stock.has_counters(spot, &self.picks)
                    || !self.meets_constraints(demand, pick)
                {
                    continue;
                }
                let (kept, mut from) = (self.picks.len(), spot);
                self.push(pick);
                from.device += 1;
                if self.pick_some(demand, (request, choice), count - 1, from)? {
                    return Ok(true);
                }
                self.truncate(demand, kept);
                if self.is_plain(spot) {
                    tried.push(spot);
                }
            }
        }
        Ok(false)
    }

    fn pick_all(
        &mut self,
        demand: &ClaimRequests,
        (request, choice): (usize, usize),
    ) -> Result<bool, Stop> {
        let kept = self.picks.len();
        for slice in 0..self.stock.slices().len() {
            let offer = self.stock.offers(choice)[slice];
            let free = self.free(demand, choice, slice) & !offer.tainted;
            for device in members(offer.matching & !offer.too_small) {
                let spot = Spot { slice, device };
                let pick = Pick { choice, spot };
                self.step(1)?;
                if !spot.is_in(free) || !self.stock.has_counters(spot, &self.picks) {
                    self.truncate(demand, kept);
                    return Ok(false);
                }
                if !self.meets_constraints(demand, pick) {
                    return Err(Stop::Invalid(format!(
                        "request {} asks for all devices, but {} breaks a constraint",
                        demand.choices[choice].spec.name,
                        self.stock.device(spot).name
                    )));
                }
                let has_capacity = self.stock.has_capacity(demand, pick, &self.picks);
                self.push(pick);
                if !has_capacity {
                    self.truncate(demand, kept);
                    return Ok(false);
                }
            }
        }
        let is_met = self.picks.len() > kept && self.meet(demand, request + 1)?;
        if !is_met {
            self.truncate(demand, kept);
        }
        Ok(is_met)
    }

    fn push(&mut self, pick: Pick) {
        let Spot { slice, device } = pick.spot;
        self.held[slice] |= 1 << device & !self.stock.slices()[slice].shareable;
        self.picks.push(pick);
    }

    fn truncate(&mut self, demand: &ClaimRequests, kept: usize) {
        while self.picks.len() > kept
            && let Some(Pick { choice, spot }) = self.picks.pop()
        {
            let request = demand.choices[choice].request;
            self.distinct_values.retain(|it| it.request != request);
            // With admin access, two claims can hold one device.
            if self.picks.iter().all(|pick| pick.spot != spot) {
                self.held[spot.slice] &= !(1 << spot.device);
            }
        }
    }

    fn picks_of_claim(&self, demand: &ClaimRequests, choice: usize) -> impl Iterator<Item = &Pick> {
        let claim = demand.choices[choice].claim;
        let latest_first = self.picks.iter().rev();
        latest_first.take_while(move |pick| demand.choices[pick.choice].claim == claim)
    }

    /// The devices of a slice that nothing keeps from a choice.
    fn free(&self, demand: &ClaimRequests, choice: usize, slice: usize) -> u128 {
        let ResourceSlice {
            taken, shareable, ..
        } = self.stock.slices()[slice];
        if !demand.choices[choice].spec.admin_access {
            return !(taken | self.held[slice]);
        }
        let own = (self.picks_of_claim(demand, choice)).filter(|pick| pick.spot.slice == slice);
        own.fold(u128::MAX, |set, pick| set & !(1 << pick.spot.device)) | shareable
    }

    /// Whether a device has each attribute that is constrained, with a value that suits the
    /// earlier picks. If so, the caller must push the pick.
    fn meets_constraints(&mut self, demand: &ClaimRequests, pick: Pick) -> bool {
        let choice = &demand.choices[pick.choice];
        let (claim, request) = (choice.claim, choice.request);
        let suits = |&constraint: &usize| {
            let spec = &demand.pending[claim].constraints[constraint];
            let value_of = |pick: &Pick| self.stock.device(pick.spot).attribute(&spec.attribute);
            let Some(value) = value_of(&pick) else {
                return false;
            };
            if spec.is_distinct {
                let mut known = self.distinct_values.iter();
                return !known
                    .any(|it| (it.claim, it.constraint, it.value) == (claim, constraint, value));
            }
            let constraints_of = |other: &Pick| &demand.choices[other.choice].spec.constraints;
            let is_bound = |other: &&Pick| constraints_of(other).contains(&constraint);
            let earlier = self.picks_of_claim(demand, pick.choice).find(is_bound);
            earlier.is_none_or(|other| value_of(other) == Some(value))
        };
        let constraints = &choice.spec.constraints;
        let met = constraints.iter().take_while(|it| suits(it)).count();
        for &constraint in &constraints[..met] {
            let spec = &demand.pending[claim].constraints[constraint];
            let value = self.stock.device(pick.spot).attribute(&spec.attribute);
            (self.distinct_values)
                .retain(|it| (it.request, it.constraint) != (request, constraint));
            if let Some(value) = value.filter(|_| spec.is_distinct && met == constraints.len()) {
                self.distinct_values.push(DistinctValue {
                    claim,
                    constraint,
                    request,
                    value,
                });
            }
        }
        met == constraints.len()
    }

    /// Whether picking it changes nothing but that it is taken.
    fn is_plain(&self, spot: Spot) -> bool {
        let device = self.stock.device(spot);
        !device.is_shareable && device.consumes.is_empty()
    }

    /// Whether no request or constraint can tell `b` from `a`, which is plain.
    fn are_twins(&self, demand: &ClaimRequests, a: Spot, b: Spot) -> bool {
        let is_unheld = |spot: Spot| !spot.is_in(self.held[spot.slice]);
        let is_taken = |spot: Spot| spot.is_in(self.stock.slices()[spot.slice].taken);
        let look = |choice: usize, spot: Spot| {
            let it = self.stock.offers(choice)[spot.slice];
            [it.matching, it.failing, it.tainted, it.too_small].map(|set| spot.is_in(set))
        };
        let mut constraints = demand.pending.iter().flat_map(|claim| &claim.constraints);
        let value = |spot, name| self.stock.device(spot).attribute(name);
        self.is_plain(b)
            && is_unheld(a)
            && is_unheld(b)
            && is_taken(a) == is_taken(b)
            && (0..demand.choices.len()).all(|choice| look(choice, a) == look(choice, b))
            && constraints
                .all(|it| !it.is_distinct && value(a, &it.attribute) == value(b, &it.attribute))
    }
}
