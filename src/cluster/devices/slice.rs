//! A ResourceSlice in the cache.

use std::sync::Arc;

use super::pool::{Counters, Holders, PoolShape};
use crate::cluster::nodes::next_stamp;
use crate::model::devices::{Amounts, Device, ResourceSliceSpec};
use crate::model::{Feature, Features, Node, Quantity, Sym};

const DEVICE_FEATURES: [Feature; 4] = [
    Feature::DRAConsumableCapacity,
    Feature::DRAPartitionableDevices,
    Feature::DRADeviceTaints,
    Feature::DRADeviceBindingConditions,
];

/// Bit `n` of a `u128` stands for its device `n`.
#[derive(Clone)]
pub struct ResourceSlice {
    pub name: Sym,
    pub spec: Arc<ResourceSliceSpec>,
    /// Dense, for vectors over slices; a later slice may get the same.
    pub slot: usize,
    /// Never the same for two slices, or for two versions of one.
    pub stamp: u64,
    /// The devices that a claim has to itself.
    pub taken: u128,
    /// Those of which claims have shares.
    pub shared: u128,
    /// The sum of those shares for each device; empty if there are none.
    consumed: Vec<Amounts>,
    pub shareable: u128,
    pub tainted: u128,
    pub has_binding_conditions: bool,
    unmodelled: u128,
    /// For each of [`DEVICE_FEATURES`].
    reliant: [u128; 4],
    pub(super) pool_shape: PoolShape,
    /// What is left of the counters of this generation of its pool, if it has any.
    pub counters: Option<Arc<Counters>>,
}

fn bits(spec: &ResourceSliceSpec, is_in: impl Fn(&Device) -> bool) -> u128 {
    let devices = spec.devices.iter().enumerate();
    devices.fold(0, |set, (index, device)| {
        set | u128::from(is_in(device)) << index
    })
}

impl ResourceSlice {
    pub(super) fn new(name: Sym, slot: usize, spec: Arc<ResourceSliceSpec>) -> Self {
        Self {
            name,
            slot,
            stamp: next_stamp(),
            taken: 0,
            shared: 0,
            consumed: Vec::new(),
            shareable: bits(&spec, |device| device.is_shareable),
            tainted: bits(&spec, |device| !device.taints.is_empty()),
            has_binding_conditions: spec.devices.iter().any(|it| it.has_binding_conditions),
            unmodelled: bits(&spec, |device| !device.is_modelled),
            reliant: DEVICE_FEATURES.map(|feature| bits(&spec, |device| device.relies_on(feature))),
            pool_shape: PoolShape::default(),
            counters: None,
            spec,
        }
    }

    pub(super) fn note_holders(&mut self, holders: &Holders) {
        let shares = |device: &Device| holders.get(&device.name).into_iter().flatten();
        self.taken = self.devices_where(|device| shares(device).any(Option::is_none));
        self.shared = self.devices_where(|device| shares(device).any(Option::is_some));
        let sum = |device| {
            let mut sum = Amounts::new();
            for (key, amount) in shares(device).flatten().flatten() {
                let total = sum.entry(key.clone()).or_default();
                *total = *total + *amount;
            }
            sum
        };
        let devices = self.spec.devices.iter().take_while(|_| self.shared != 0);
        self.consumed = devices.map(sum).collect();
    }

    pub fn devices_where(&self, is_in: impl Fn(&Device) -> bool) -> u128 {
        bits(&self.spec, is_in)
    }

    /// The devices that kube-scheduler alone can judge: those with unknown fields, and those that
    /// use a feature that it has although nodesift was not told.
    pub fn unmodelled(&self, features: Features) -> u128 {
        let reliant = DEVICE_FEATURES.iter().zip(self.reliant);
        let lacking = reliant.filter(|(feature, _)| !features.has(**feature));
        lacking.fold(self.unmodelled, |set, (_, devices)| set | devices)
    }

    /// The devices that a node can use, if it reaches the slice at all.
    pub fn usable_on(&self, node: &Node) -> u128 {
        match self.spec.reach {
            Some(_) => u128::MAX,
            None => self.devices_where(|it| it.reach.iter().any(|reach| reach.includes(node))),
        }
    }

    /// How much of one capacity of a device the claims' shares hold.
    pub fn consumed(&self, device: usize, capacity: &Sym) -> Quantity {
        let amount = self.consumed.get(device).and_then(|sum| sum.get(capacity));
        amount.copied().unwrap_or_default()
    }
}
