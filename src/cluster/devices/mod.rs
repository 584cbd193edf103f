//! Devices by the nodes that reach them, with those that claims have taken.

mod pool;
mod slice;

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashMap;
use slab::Slab;
use smallvec::SmallVec;

use self::pool::Pool;
pub use self::pool::PoolFault;
pub use self::slice::ResourceSlice;
use super::Store;
use super::reach::ReachIndex;
use super::shrink::shrink;
use crate::model::devices::{
    DeviceClaim, DeviceClass, DeviceObject, HeldDevice, PoolId, Reach, ResourceSliceSpec, TaintRule,
};
use crate::model::{Feature, Features, Kind, Node, ObjectKey, Pod, Sym};

/// Every class supplies the resource of its own name under this prefix.
const IMPLIED_RESOURCE: &str = "deviceclass.resource.kubernetes.io/";

#[derive(Clone, Default)]
pub struct Devices {
    classes: HashMap<Sym, DeviceClass>,
    claims: Store<Arc<DeviceClaim>>,
    taint_rules: HashMap<Sym, TaintRule>,
    slices: Slab<ResourceSlice>,
    slots: HashMap<Sym, usize>,
    pools: HashMap<PoolId, Pool>,
    /// kube-scheduler takes a pool with counters to belong to every node, and so its faults too.
    faults_everywhere: BTreeMap<PoolId, PoolFault>,
    local: HashMap<Sym, SmallVec<[usize; 2]>>,
    shared: ReachIndex<usize, usize>,
}

/// The pools of one node. Its vectors serve one node after another.
#[derive(Default)]
pub struct Reached<'a> {
    /// Those to allocate from, in the order in which kube-scheduler tries them.
    pub slices: Vec<&'a ResourceSlice>,
    /// The pools that are passed over, in order.
    pub faults: Vec<(&'a PoolId, PoolFault)>,
    any_generation: Vec<&'a ResourceSlice>,
}

/// Changes.
impl Devices {
    /// Says whether anything changed.
    pub(super) fn apply(&mut self, key: &ObjectKey, object: DeviceObject) -> bool {
        let name = Sym::new(&key.id);
        match object {
            DeviceObject::Class(class) => self.classes.insert(name, class.clone()) != Some(class),
            DeviceObject::TaintRule(rule) => {
                self.taint_rules.insert(name, rule.clone()) != Some(rule)
            }
            DeviceObject::Template => false,
            DeviceObject::Claim(claim) => {
                self.change_holders(&claim, |pool, device| {
                    let shares = pool.holders.entry(device.name.clone()).or_default();
                    shares.push(device.share.clone());
                });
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
            Kind::DeviceTaintRule => drop(self.taint_rules.remove(&name)),
            Kind::ResourceSlice => self.remove_slice(&name),
            Kind::ResourceClaim => {
                self.release(&key.namespace, &name);
                self.claims.remove(key);
            }
            _ => {}
        }
    }

    fn release(&mut self, namespace: &Sym, name: &Sym) {
        let Some(claim) = self.claims.get(namespace, name).cloned() else {
            return;
        };
        self.change_holders(&claim, |pool, device| {
            shrink(&mut pool.holders, &device.name, |shares| {
                if let Some(place) = shares.iter().position(|share| *share == device.share) {
                    shares.swap_remove(place);
                }
                shares.is_empty()
            });
        });
    }

    fn change_holders(&mut self, claim: &DeviceClaim, change: impl Fn(&mut Pool, &HeldDevice)) {
        let held = claim.allocation.as_ref().map_or(&[][..], |it| &it.devices);
        for devices in held.chunk_by(|a, b| a.pool == b.pool) {
            let id = &devices[0].pool;
            let pool = self.pools.entry(id.clone()).or_default();
            devices.iter().for_each(|device| change(pool, device));
            pool.note_holders(&mut self.slices);
            if pool.is_empty() {
                self.pools.remove(id);
            }
        }
    }

    fn insert_slice(&mut self, name: Sym, spec: Arc<ResourceSliceSpec>) {
        let slot = self.slices.vacant_key();
        for reach in spec.reaches().filter(|_| !spec.has_only_counters()) {
            match reach {
                Reach::Node(node) => {
                    let slots = self.local.entry(node.clone()).or_default();
                    slots.extend((slots.last() != Some(&slot)).then_some(slot));
                }
                Reach::Selection(selection) => self.shared.insert(&slot, selection, &slot),
            }
        }
        let pool = self.pools.entry(spec.pool.clone()).or_default();
        pool.slots.push(slot);
        self.slots.insert(name.clone(), slot);
        self.slices
            .insert(ResourceSlice::new(name, slot, spec.clone()));
        self.slices[slot].note_holders(&pool.holders);
        self.review(&spec.pool);
    }

    fn remove_slice(&mut self, name: &Sym) {
        let Some(slot) = self.slots.remove(name) else {
            return;
        };
        let spec = self.slices.remove(slot).spec;
        for reach in spec.reaches() {
            match reach {
                Reach::Node(node) => shrink(&mut self.local, node, |slots| {
                    slots.retain(|other| *other != slot);
                    slots.is_empty()
                }),
                Reach::Selection(selection) => self.shared.remove(&slot, selection),
            }
        }
        shrink(&mut self.pools, &spec.pool, |pool| {
            pool.slots.retain(|other| *other != slot);
            pool.is_empty()
        });
        self.review(&spec.pool);
    }

    fn review(&mut self, id: &PoolId) {
        match self
            .pools
            .get(id)
            .and_then(|pool| pool.review(&mut self.slices))
        {
            Some(fault) => self.faults_everywhere.insert(id.clone(), fault),
            None => self.faults_everywhere.remove(id),
        };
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

    /// The one that kube-scheduler has made for the pod. Walks the claims of its namespace.
    pub fn extended_resource_claim(&self, pod: &Pod) -> Option<&DeviceClaim> {
        let mut claims = self
            .claims
            .in_namespace(&pod.namespace)
            .map(|(_, claim)| &**claim);
        claims.find(|claim| claim.is_for_extended_resources && pod.is(claim.controller.as_ref()))
    }

    pub fn taint_rules(&self) -> impl Iterator<Item = &TaintRule> {
        self.taint_rules.values()
    }

    /// The class whose devices containers get when they ask for this resource: the newest that
    /// offers to, and of those the first by name.
    pub fn class_supplying(&self, resource: &Sym) -> Option<(&Sym, &DeviceClass)> {
        let implied = resource.strip_prefix(IMPLIED_RESOURCE);
        let offering = self.classes.iter().filter(|(name, class)| {
            class.extended_resource.as_ref() == Some(resource) || implied == Some(name.as_str())
        });
        offering.min_by_key(|(name, class)| (Reverse(class.created), *name))
    }

    /// Fills `found` with every slice that has devices for the node: pool by pool, and in each
    /// the latest generation first.
    pub fn slices_on<'a>(&'a self, node: &Node, found: &mut Vec<&'a ResourceSlice>) {
        let is_reached = |slice: &&ResourceSlice| slice.spec.reaches().any(|it| it.includes(node));
        let local = self.local.get(&node.name).into_iter().flatten();
        let slots = local.chain(self.shared.candidates(node));
        found.clear();
        found.extend(slots.map(|slot| &self.slices[*slot]).filter(is_reached));
        found.sort_unstable_by_key(|it| (&it.spec.pool, Reverse(it.spec.generation), &it.name));
        found.dedup_by_key(|slice| slice.slot);
    }

    pub fn reached_from<'a>(&'a self, node: &Node, features: Features, found: &mut Reached<'a>) {
        self.slices_on(node, &mut found.any_generation);
        found.slices.clear();
        found.faults.clear();
        let mut are_awaited = Vec::new();
        for pool in found
            .any_generation
            .chunk_by(|a, b| a.spec.pool == b.spec.pool)
        {
            let (first, shape) = (&pool[0].spec, pool[0].pool_shape);
            let latest = &pool[..pool.partition_point(|it| it.spec.generation == first.generation)];
            if features.has(Feature::BrokenPoolsSkipped) {
                if shape.is_obsolete(latest.len()) {
                    continue;
                }
                if let Some(fault) = shape.fault(latest) {
                    found.faults.push((&first.pool, fault));
                    continue;
                }
            }
            if latest.iter().any(|slice| slice.has_binding_conditions) {
                are_awaited.extend_from_slice(latest);
            } else {
                found.slices.extend_from_slice(latest);
            }
        }
        found.slices.append(&mut are_awaited);
        if features.has(Feature::BrokenPoolsSkipped)
            && features.has(Feature::DRAPartitionableDevices)
        {
            (found.faults).extend(
                self.faults_everywhere
                    .iter()
                    .map(|(id, fault)| (id, *fault)),
            );
            found.faults.sort_unstable();
        }
    }
}
