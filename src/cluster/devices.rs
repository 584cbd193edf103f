//! Devices by the nodes that reach them, with those that claims have taken.

use std::sync::Arc;

use foldhash::HashMap;
use slab::Slab;
use smallvec::SmallVec;

use super::Store;
use super::nodes::next_stamp;
use super::reach::ReachIndex;
use crate::model::devices::{
    DeviceClaim, DeviceClass, DeviceObject, PoolId, Reach, ResourceSliceSpec,
};
use crate::model::{Kind, Node, ObjectKey, Sym};

/// A slice in the cache. Bit `n` of a `u128` stands for its device `n`.
#[derive(Clone)]
pub struct ResourceSlice {
    pub name: Sym,
    pub spec: Arc<ResourceSliceSpec>,
    /// Dense, for vectors over slices; a later slice may get the same.
    pub slot: usize,
    /// Never the same for two slices, or for two versions of one.
    pub stamp: u64,
    pub taken: u128,
    pub unmodelled: u128,
    /// Whether the cache has every slice of this generation of its pool.
    pub is_complete: bool,
    /// Whether this generation of its pool names some device twice.
    pub has_duplicates: bool,
}

#[derive(Clone, Default)]
struct Pool {
    slots: Vec<usize>,
    /// How many claims hold each device, which they may do before or after any slice lists it.
    holders: HashMap<Sym, usize>,
}

#[derive(Clone, Default)]
pub struct Devices {
    classes: HashMap<Sym, DeviceClass>,
    claims: Store<Arc<DeviceClaim>>,
    slices: Slab<ResourceSlice>,
    slots: HashMap<Sym, usize>,
    pools: HashMap<PoolId, Pool>,
    local: HashMap<Sym, SmallVec<[usize; 2]>>,
    shared: ReachIndex<usize, usize>,
}

fn bits(members: impl Iterator<Item = bool>) -> u128 {
    (members.enumerate()).fold(0, |set, (index, is_in)| set | u128::from(is_in) << index)
}

/// Changes.
impl Devices {
    /// Says whether anything changed.
    pub(super) fn apply(&mut self, key: &ObjectKey, object: DeviceObject) -> bool {
        let name = Sym::new(&key.id);
        match object {
            DeviceObject::Class(class) => self.classes.insert(name, class.clone()) != Some(class),
            DeviceObject::Template => false,
            DeviceObject::Claim(claim) => {
                self.count_holder(&claim, 1);
                self.release(&key.namespace, &name);
                self.claims.insert(key, claim)
            }
            DeviceObject::Slice(spec) => {
                let old = self.slots.get(&name).map(|slot| &self.slices[*slot].spec);
                let changed = old != Some(&spec);
                if changed {
                    self.remove_slice(&name);
                    self.insert_slice(name, spec);
                }
                changed
            }
        }
    }

    pub(super) fn remove(&mut self, key: &ObjectKey) {
        let name = Sym::new(&key.id);
        match key.kind {
            Kind::DeviceClass => drop(self.classes.remove(&name)),
            Kind::ResourceSlice => self.remove_slice(&name),
            Kind::ResourceClaim => {
                self.release(&key.namespace, &name);
                self.claims.remove(key);
            }
            _ => {}
        }
    }

    fn release(&mut self, namespace: &Sym, name: &Sym) {
        if let Some(claim) = self.claims.get(namespace, name).cloned() {
            self.count_holder(&claim, -1);
        }
    }

    fn count_holder(&mut self, claim: &DeviceClaim, change: isize) {
        for device in claim.allocation.iter().flat_map(|held| &held.devices) {
            let pool = self.pools.entry(device.pool.clone()).or_default();
            let holders = pool.holders.entry(device.name.clone()).or_default();
            *holders = holders.saturating_add_signed(change);
            if *holders == 0 {
                pool.holders.remove(&device.name);
            }
            for &slot in &pool.slots {
                self.slices[slot].note_holders(pool);
            }
            if pool.is_empty() {
                self.pools.remove(&device.pool);
            }
        }
    }

    fn insert_slice(&mut self, name: Sym, spec: Arc<ResourceSliceSpec>) {
        let slot = self.slices.vacant_key();
        match &spec.reach {
            Reach::Node(node) => self.local.entry(node.clone()).or_default().push(slot),
            Reach::Selection(selection) => self.shared.insert(&slot, selection, &slot),
        }
        let pool = self.pools.entry(spec.pool.clone()).or_default();
        pool.slots.push(slot);
        self.slots.insert(name.clone(), slot);
        self.slices.insert(ResourceSlice {
            name,
            slot,
            stamp: next_stamp(),
            taken: 0,
            unmodelled: bits(spec.devices.iter().map(|device| !device.is_modelled)),
            is_complete: false,
            has_duplicates: false,
            spec: spec.clone(),
        });
        self.slices[slot].note_holders(pool);
        self.review(&spec.pool, spec.generation);
    }

    fn remove_slice(&mut self, name: &Sym) {
        let Some(slot) = self.slots.remove(name) else {
            return;
        };
        let spec = self.slices.remove(slot).spec;
        match &spec.reach {
            Reach::Node(node) => {
                let slots = self.local.entry(node.clone()).or_default();
                slots.retain(|other| *other != slot);
                if slots.is_empty() {
                    self.local.remove(node);
                }
            }
            Reach::Selection(selection) => self.shared.remove(&slot, selection),
        }
        let pool = self.pools.entry(spec.pool.clone()).or_default();
        pool.slots.retain(|other| *other != slot);
        if pool.is_empty() {
            self.pools.remove(&spec.pool);
        }
        self.review(&spec.pool, spec.generation);
    }

    /// Works out what depends on all slices of one generation of a pool.
    fn review(&mut self, pool: &PoolId, generation: i64) {
        let all = self
            .pools
            .get(pool)
            .into_iter()
            .flat_map(|pool| &pool.slots);
        let is_peer = |slot: &usize| self.slices[*slot].spec.generation == generation;
        let peers: Vec<_> = all.copied().filter(is_peer).collect();
        let mut names = foldhash::HashSet::default();
        let has_duplicates = (peers.iter())
            .flat_map(|slot| &self.slices[*slot].spec.devices)
            .any(|device| !names.insert(&device.name));
        for &slot in &peers {
            let slice = &mut self.slices[slot];
            slice.is_complete = peers.len() == slice.spec.pool_slices;
            slice.has_duplicates = has_duplicates;
        }
    }
}

impl Pool {
    fn is_empty(&self) -> bool {
        self.slots.is_empty() && self.holders.is_empty()
    }
}

impl ResourceSlice {
    fn note_holders(&mut self, pool: &Pool) {
        let devices = self.spec.devices.iter();
        self.taken = bits(devices.map(|device| pool.holders.contains_key(&device.name)));
    }
}

/// Questions.
impl Devices {
    pub fn class(&self, name: &Sym) -> Option<&DeviceClass> {
        self.classes.get(name)
    }

    pub fn claim(&self, namespace: &Sym, name: &Sym) -> Option<&DeviceClaim> {
        self.claims.get(namespace, name).map(Arc::as_ref)
    }

    /// Whether a class lets containers ask for its devices as this resource, without a claim.
    pub fn stand_in_for(&self, resource: &Sym) -> bool {
        let implied = resource.strip_prefix("deviceclass.resource.kubernetes.io/");
        self.classes.iter().any(|(name, class)| {
            class.extended_resource.as_ref() == Some(resource) || implied == Some(name.as_str())
        })
    }

    /// Fills `found` with the slices that the node can use, pool by pool, and of each pool only
    /// the latest generation among them.
    pub fn reached_from<'a>(&'a self, node: &Node, found: &mut Vec<&'a ResourceSlice>) {
        let is_reached = |slice: &&ResourceSlice| match &slice.spec.reach {
            Reach::Node(_) => true,
            Reach::Selection(selection) => selection.matches(node),
        };
        let local = self.local.get(&node.name).into_iter().flatten();
        let slots = local.chain(self.shared.candidates(node));
        found.clear();
        found.extend(slots.map(|slot| &self.slices[*slot]).filter(is_reached));
        found.sort_unstable_by_key(|slice| {
            let latest_first = std::cmp::Reverse(slice.spec.generation);
            (&slice.spec.pool, latest_first, &slice.name)
        });
        found.dedup_by(|next, kept| {
            let (is_repeat, next, kept) = (next.slot == kept.slot, &next.spec, &kept.spec);
            is_repeat || (next.pool == kept.pool && next.generation < kept.generation)
        });
    }
}
