//! The search for devices that meet every request on one node. It goes in kube-scheduler's order,
//! but tries neither the same devices in another order nor one device in place of its twin.

use smallvec::SmallVec;

use super::demand::ClaimRequests;
use super::selectors::Verdicts;
use crate::cluster::ResourceSlice;
use crate::model::devices::{Device, PoolId};

/// The API's limit.
const MAX_DEVICES_PER_CLAIM: usize = 32;
/// The search recurses for each.
const MAX_PICKS: usize = 256;

/// A device, by its slice among those that the node reaches and its place in that slice.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Spot {
    pub slice: usize,
    pub device: usize,
}

impl Spot {
    fn is_in(self, set: u128) -> bool {
        set >> self.device & 1 == 1
    }
}

#[derive(Clone, Copy)]
pub struct Pick {
    pub choice: usize,
    pub spot: Spot,
}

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
    pub slices: Vec<&'a ResourceSlice>,
    /// For each choice, for each slice.
    pub verdicts: Vec<Verdicts>,
    pub picks: Vec<Pick>,
    pub steps_left: usize,
    /// The devices among `picks`, for each slice.
    held: Vec<u128>,
}

fn members(mut set: u128) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lowest = (set != 0).then(|| set.trailing_zeros() as usize)?;
        set &= set - 1;
        Some(lowest)
    })
}

fn invalid_pool(slice: &ResourceSlice, problem: &str) -> Stop {
    let PoolId { driver, name } = &slice.spec.pool;
    Stop::Invalid(format!("pool {driver}/{name} {problem}"))
}

fn check_names(slice: &ResourceSlice) -> Result<(), Stop> {
    if slice.has_duplicates {
        return Err(invalid_pool(slice, "lists a device twice"));
    }
    Ok(())
}

impl<'a> Search<'a> {
    /// Says whether all requests can be met. If so, `picks` has the devices.
    pub fn run(&mut self, demand: &ClaimRequests) -> Result<bool, Stop> {
        self.picks.clear();
        self.held.clear();
        self.held.resize(self.slices.len(), 0);
        self.check(demand)?;
        self.meet(demand, 0)
    }

    pub fn device(&self, spot: Spot) -> &'a Device {
        &self.slices[spot.slice].spec.devices[spot.device]
    }

    fn verdicts(&self, choice: usize) -> &[Verdicts] {
        &self.verdicts[choice * self.slices.len()..][..self.slices.len()]
    }

    /// How many devices match a choice, and how many of those no other claim holds.
    pub fn supply(&self, choice: usize) -> (u32, u32) {
        let all = self.verdicts(choice).iter().zip(&self.slices);
        all.fold((0, 0), |(matching, free), (verdicts, slice)| {
            (
                matching + verdicts.matching.count_ones(),
                free + (verdicts.matching & !slice.taken).count_ones(),
            )
        })
    }

    /// How many free devices that some choice matches are not among the picks.
    pub fn left_over(&self, demand: &ClaimRequests) -> u32 {
        let left_in = |(index, slice): (usize, &&ResourceSlice)| {
            let choices = 0..demand.choices.len();
            let wanted = choices.fold(0, |set, choice| set | self.verdicts(choice)[index].matching);
            let picks = self.picks.iter().filter(|pick| pick.spot.slice == index);
            let used = picks.filter(|pick| !demand.choices[pick.choice].spec.admin_access);
            let used = used.fold(slice.taken, |set, pick| set | 1 << pick.spot.device);
            (wanted & !used).count_ones()
        };
        self.slices.iter().enumerate().map(left_in).sum()
    }

    fn needed(&self, demand: &ClaimRequests, choice: usize) -> usize {
        let count = demand.choices[choice].spec.count;
        count.unwrap_or_else(|| self.supply(choice).0 as usize)
    }

    /// The faults that kube-scheduler finds before it searches.
    fn check(&self, demand: &ClaimRequests) -> Result<(), Stop> {
        let wants_all = |choice: &usize| demand.choices[*choice].spec.count.is_none();
        for choice in (0..demand.choices.len()).filter(wants_all) {
            for (index, slice) in self.slices.iter().enumerate() {
                check_names(slice)?;
                if !slice.is_complete {
                    let problem = "is being updated, so not all of its devices are known";
                    return Err(invalid_pool(slice, problem));
                }
                if let Some(device) = members(self.verdicts(choice)[index].failing).next() {
                    let spot = Spot {
                        slice: index,
                        device,
                    };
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
        for slice in from.slice..self.slices.len() {
            check_names(self.slices[slice])?;
            let verdicts = self.verdicts(choice)[slice];
            let candidates =
                (verdicts.matching | verdicts.failing) & self.free(demand, choice, slice);
            for device in members(candidates).filter(|it| slice > from.slice || *it >= from.device)
            {
                let spot = Spot { slice, device };
                let pick = Pick { choice, spot };
                self.step(1 + tried.len())?;
                if spot.is_in(verdicts.failing) {
                    return Err(Stop::SelectorFails(pick));
                }
                if !self.agrees(demand, pick)
                    || (tried.iter()).any(|other| self.are_twins(demand, *other, spot))
                {
                    continue;
                }
                let (kept, next) = (self.picks.len(), device + 1);
                self.push(pick);
                let from = Spot {
                    slice,
                    device: next,
                };
                if self.pick_some(demand, (request, choice), count - 1, from)? {
                    return Ok(true);
                }
                self.truncate(kept);
                tried.push(spot);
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
        for slice in 0..self.slices.len() {
            let free = self.free(demand, choice, slice);
            for device in members(self.verdicts(choice)[slice].matching) {
                let spot = Spot { slice, device };
                let pick = Pick { choice, spot };
                self.step(1)?;
                if !spot.is_in(free) {
                    self.truncate(kept);
                    return Ok(false);
                }
                if !self.agrees(demand, pick) {
                    return Err(Stop::Invalid(format!(
                        "request {} asks for all devices, but {} breaks a constraint",
                        demand.choices[choice].spec.name,
                        self.device(spot).name
                    )));
                }
                self.push(pick);
            }
        }
        let is_met = self.picks.len() > kept && self.meet(demand, request + 1)?;
        if !is_met {
            self.truncate(kept);
        }
        Ok(is_met)
    }

    fn push(&mut self, pick: Pick) {
        self.held[pick.spot.slice] |= 1 << pick.spot.device;
        self.picks.push(pick);
    }

    fn truncate(&mut self, kept: usize) {
        while self.picks.len() > kept
            && let Some(Pick { spot, .. }) = self.picks.pop()
        {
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
        if !demand.choices[choice].spec.admin_access {
            return !(self.slices[slice].taken | self.held[slice]);
        }
        let own = (self.picks_of_claim(demand, choice)).filter(|pick| pick.spot.slice == slice);
        own.fold(u128::MAX, |set, pick| set & !(1 << pick.spot.device))
    }

    /// Whether a device has each attribute that it must share, with the value of earlier picks.
    fn agrees(&self, demand: &ClaimRequests, pick: Pick) -> bool {
        let choice = &demand.choices[pick.choice];
        choice.spec.constraints.iter().all(|constraint| {
            let name = &demand.pending[choice.claim].matched_attributes[*constraint];
            let value = |pick: &Pick| self.device(pick.spot).attribute(name);
            let is_bound = |other: &&Pick| {
                (demand.choices[other.choice].spec.constraints).contains(constraint)
            };
            let earlier = self.picks_of_claim(demand, pick.choice).find(is_bound);
            value(&pick).is_some() && earlier.is_none_or(|other| value(other) == value(&pick))
        })
    }

    /// Whether no request or constraint can tell two devices apart.
    fn are_twins(&self, demand: &ClaimRequests, a: Spot, b: Spot) -> bool {
        let agree = |set: &dyn Fn(usize) -> u128| a.is_in(set(a.slice)) == b.is_in(set(b.slice));
        let is_unheld = |spot: Spot| !spot.is_in(self.held[spot.slice]);
        let mut shared = (demand.pending.iter()).flat_map(|claim| &claim.matched_attributes);
        is_unheld(a)
            && is_unheld(b)
            && agree(&|slice| self.slices[slice].taken)
            && (0..demand.choices.len()).all(|choice| {
                let verdicts = self.verdicts(choice);
                agree(&|slice| verdicts[slice].matching) && agree(&|slice| verdicts[slice].failing)
            })
            && shared.all(|name| self.device(a).attribute(name) == self.device(b).attribute(name))
    }
}
