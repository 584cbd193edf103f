//! What one node has for each of a pod's choices, and what the picks so far leave of it.

use super::demand::{Choice, ClaimRequests};
use super::selectors::Verdicts;
use crate::cluster::{Devices, Reached, ResourceSlice};
use crate::model::devices::{Amounts, Capacity, Device};
use crate::model::{Feature, Features, Node, Quantity, Sym, untolerated};

/// A whole device, in [`Stock::left_over`].
const WHOLE: f64 = 1000.0;

/// A device, by its slice among those that the node reaches and its place in that slice.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Spot {
    pub slice: usize,
    pub device: usize,
}

impl Spot {
    pub fn is_in(self, set: u128) -> bool {
        set >> self.device & 1 == 1
    }
}

#[derive(Clone, Copy)]
pub struct Pick {
    pub choice: usize,
    pub spot: Spot,
}

pub fn members(mut set: u128) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lowest = (set != 0).then(|| set.trailing_zeros() as usize)?;
        set &= set - 1;
        Some(lowest)
    })
}

fn subset(set: u128, is_in: impl Fn(usize) -> bool) -> u128 {
    members(set).fold(0, |kept, device| kept | u128::from(is_in(device)) << device)
}

/// The devices of one slice, as one choice sees them.
#[derive(Clone, Copy, Default)]
pub struct Offer {
    /// Those that its selectors accept and the node can use.
    pub matching: u128,
    /// Those on which a selector fails.
    pub failing: u128,
    /// Matching ones with a taint that it does not tolerate.
    pub tainted: u128,
    /// Matching ones that do not have the capacity for it.
    pub too_small: u128,
}

/// Its vectors serve one node after another.
#[derive(Default)]
pub struct Stock<'a> {
    pub pools: Reached<'a>,
    /// For each choice, for each slice.
    offers: Vec<Offer>,
    /// For each choice, whether the node has the resource itself.
    pub waived: Vec<bool>,
}

impl<'a> Stock<'a> {
    /// Runs the selectors over what the node reaches. Says whether all that matters is modelled.
    pub fn survey(
        &mut self,
        (devices, features): (&'a Devices, Features),
        node: &Node,
        demand: &ClaimRequests,
        selector_budget: &mut u64,
    ) -> bool {
        devices.reached_from(node, features, &mut self.pools);
        self.offers.clear();
        self.waived.clear();
        let mut is_modelled = true;
        for choice in &demand.choices {
            let has = |resource| node.allocatable.resources.scalar(resource) > 0;
            let is_waived = choice.resource.as_ref().is_some_and(has);
            self.waived.push(is_waived);
            for slice in &self.pools.slices {
                let verdicts = match is_waived {
                    true => Verdicts::default(),
                    false => Verdicts::of(&choice.selectors, slice, selector_budget),
                };
                let matching = verdicts.matching & slice.usable_on(node);
                let (tainted, has_known_rules) = tainted(slice, matching, choice);
                let limited = match choice.spec.capacity.is_empty() {
                    _ if !features.has(Feature::DRAConsumableCapacity) => 0,
                    true => matching & (slice.shareable | slice.shared),
                    false => matching,
                };
                is_modelled &= verdicts.unknown == 0
                    && has_known_rules
                    && (matching | verdicts.failing) & slice.unmodelled(features) == 0;
                self.offers.push(Offer {
                    matching,
                    failing: verdicts.failing,
                    tainted,
                    too_small: subset(limited, |device| !has_capacity(slice, device, choice, &[])),
                });
            }
        }
        is_modelled
    }

    pub fn slices(&self) -> &[&'a ResourceSlice] {
        &self.pools.slices
    }

    pub fn device(&self, spot: Spot) -> &'a Device {
        &self.pools.slices[spot.slice].spec.devices[spot.device]
    }

    /// One for each slice.
    pub fn offers(&self, choice: usize) -> &[Offer] {
        let slices = self.pools.slices.len();
        &self.offers[choice * slices..][..slices]
    }

    /// How many devices are in a set that is given slice by slice.
    pub fn count(&self, choice: usize, set: impl Fn(&Offer, &ResourceSlice) -> u128) -> usize {
        let all = self.offers(choice).iter().zip(self.slices());
        all.map(|(offer, slice)| set(offer, slice).count_ones() as usize)
            .sum()
    }

    /// Of `set`, the devices of a slice for which the pool's counters no longer suffice.
    pub fn blocked_by_counters(&self, slice: usize, set: u128, picks: &[Pick]) -> u128 {
        let uses_counters = self.slices()[slice].counters.is_some();
        let is_blocked = |device| !self.has_counters(Spot { slice, device }, picks);
        subset(if uses_counters { set } else { 0 }, is_blocked)
    }

    /// What a pick gets of a device that is shared out; `None` for any other.
    pub fn share(&self, demand: &ClaimRequests, pick: &Pick) -> Option<Amounts> {
        let device = Some(self.device(pick.spot)).filter(|it| it.is_shareable)?;
        device.share_for(&demand.choices[pick.choice].spec.capacity)
    }

    fn shares_of(&self, demand: &ClaimRequests, spot: Spot, picks: &[Pick]) -> Vec<Amounts> {
        let same = picks.iter().filter(|other| other.spot == spot);
        same.filter_map(|other| self.share(demand, other)).collect()
    }

    /// Whether the device has the capacity for one more pick.
    pub fn has_capacity(&self, demand: &ClaimRequests, pick: Pick, picks: &[Pick]) -> bool {
        let (Spot { slice, device }, choice) = (pick.spot, &demand.choices[pick.choice]);
        let shares = self.shares_of(demand, pick.spot, picks);
        shares.is_empty() || has_capacity(self.slices()[slice], device, choice, &shares)
    }

    /// A device that is shared out draws on its pool's counters once, with the first share.
    fn draws_on_counters(&self, spot: Spot, earlier: &[Pick]) -> bool {
        let (slice, device) = (self.slices()[spot.slice], self.device(spot));
        let is_in_use = || {
            (spot.is_in(slice.shared) && !device.capacity.is_empty())
                || earlier.iter().any(|pick| pick.spot == spot)
        };
        !(device.consumes.is_empty() || (device.is_shareable && is_in_use()))
    }

    /// Whether the pool's counters suffice for the device beside the picks.
    pub fn has_counters(&self, spot: Spot, picks: &[Pick]) -> bool {
        let slice = self.slices()[spot.slice];
        let Some(counters) =
            (slice.counters.as_ref()).filter(|_| self.draws_on_counters(spot, picks))
        else {
            return true;
        };
        let drawing = picks.iter().enumerate().filter(|(index, pick)| {
            self.slices()[pick.spot.slice].spec.pool == slice.spec.pool
                && self.draws_on_counters(pick.spot, &picks[..*index])
        });
        let drawn = drawing.flat_map(|(_, pick)| &self.device(pick.spot).consumes);
        !counters.is_overdrawn
            && self.device(spot).consumes.iter().all(|(id, amount)| {
                let same = drawn.clone().filter(|(other, _)| other == id);
                let total = same.fold(*amount, |total, (_, more)| total + *more);
                counters.left.get(id).is_none_or(|left| total <= *left)
            })
    }

    /// In thousandths of a device, how much that some choice could use the picks leave free. A
    /// shared device counts by its scarcest capacity, and a partition if its counters suffice.
    pub fn left_over(&self, demand: &ClaimRequests, picks: &[Pick]) -> i64 {
        let is_kept = |pick: &&Pick| !demand.choices[pick.choice].spec.admin_access;
        let picks: Vec<_> = picks.iter().filter(is_kept).copied().collect();
        let mut total = 0.0;
        for (index, slice) in self.slices().iter().enumerate() {
            let offers = (0..demand.choices.len()).map(|choice| self.offers(choice)[index]);
            let wanted = offers.fold(0, |set, it| set | it.matching & !it.tainted & !it.too_small);
            let here = picks.iter().filter(|pick| pick.spot.slice == index);
            let picked = here.fold(0, |set, pick| set | 1 << pick.spot.device);
            let open = wanted & !slice.taken & (slice.shareable | !picked);
            let open = open & !self.blocked_by_counters(index, open, &picks);
            total += f64::from((open & !slice.shareable).count_ones());
            for device in members(open & slice.shareable) {
                let spot = Spot {
                    slice: index,
                    device,
                };
                let shares = self.shares_of(demand, spot, &picks);
                let free = |it: &Capacity| {
                    1.0 - in_use(slice, device, it, &shares).to_f64() / it.value.to_f64()
                };
                let capacities = slice.spec.devices[device].capacity.iter();
                total += capacities.map(free).fold(1.0, f64::min).max(0.0);
            }
        }
        (total * WHOLE).round() as i64
    }
}

fn in_use(
    slice: &ResourceSlice,
    device: usize,
    capacity: &Capacity,
    shares: &[Amounts],
) -> Quantity {
    let amounts = shares.iter().filter_map(|share| share.get(&capacity.key));
    let consumed = slice.consumed(device, &capacity.key);
    amounts.fold(consumed, |sum, amount| sum + *amount)
}

/// Beside the claims' shares and these.
fn has_capacity(slice: &ResourceSlice, index: usize, choice: &Choice, shares: &[Amounts]) -> bool {
    let (device, wanted) = (&slice.spec.devices[index], &choice.spec.capacity);
    let suffices = |capacity: &Capacity| {
        let granted = capacity.grant(wanted.get(&capacity.key).copied());
        granted.is_some_and(|it| it + in_use(slice, index, capacity, shares) <= capacity.value)
    };
    let is_offered = |key: &Sym| device.capacity.iter().any(|it| it.key == *key);
    wanted.keys().all(is_offered) && device.capacity.iter().all(suffices)
}

/// Also says whether every rule that may bear on `matching` is modelled.
fn tainted(slice: &ResourceSlice, matching: u128, choice: &Choice) -> (u128, bool) {
    let devices = &slice.spec.devices;
    let mut tainted = subset(matching & slice.tainted, |device| {
        let mut taints = untolerated(&devices[device].taints, &choice.spec.tolerations);
        taints.next().is_some()
    });
    let mut is_modelled = true;
    let rules = choice.taint_rules.iter();
    for rule in rules.filter(|rule| rule.covers_pool(&slice.spec.pool)) {
        let covered = subset(matching, |device| rule.covers_device(&devices[device].name));
        is_modelled &= covered == 0 || rule.is_modelled();
        tainted |= covered;
    }
    (tainted, is_modelled)
}
