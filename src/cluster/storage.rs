//! Volumes, claims and the CSI drivers' reports, indexed by what a node can reach.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use super::Store;
use super::reach::ReachIndex;
use super::shrink::shrink;
use crate::model::storage::{
    Attachment, CsiCapacity, CsiDriver, CsiNode, StorageClass, StorageObject, Volume, VolumeClaim,
};
use crate::model::{Kind, Node, ObjectKey, Pod, Sym};

/// A namespace and a name.
type Place = (Sym, Sym);

#[derive(Clone, Default)]
pub struct Storage {
    /// kube-scheduler holds each claim against the free room alone, and provisioning may then fail.
    pub adds_up_claims: bool,
    claims: Store<Arc<VolumeClaim>>,
    volumes: HashMap<Sym, Arc<Volume>>,
    /// The available volumes that name no claim, by class.
    unclaimed: HashMap<Sym, ReachIndex<Sym, Arc<Volume>>>,
    /// The volumes that name a claim, by that claim.
    kept: HashMap<Place, BTreeMap<Sym, Arc<Volume>>>,
    /// Volumes that have not been seen yet, though a claim was seen to become bound to them.
    awaited: HashSet<Sym>,
    unmodelled_volumes: usize,
    classes: HashMap<Sym, StorageClass>,
    drivers: HashMap<Sym, CsiDriver>,
    csi_nodes: HashMap<Sym, CsiNode>,
    capacities: HashMap<Place, Arc<CsiCapacity>>,
    capacities_by_class: HashMap<Sym, ReachIndex<Place, Arc<CsiCapacity>>>,
    attachments: HashMap<Sym, Attachment>,
    attachments_by_node: HashMap<Sym, BTreeMap<Sym, Attachment>>,
}

/// Changes.
impl Storage {
    /// Says whether anything changed.
    pub(super) fn apply(&mut self, key: &ObjectKey, object: StorageObject) -> bool {
        let name = Sym::new(&key.id);
        match object {
            StorageObject::Claim(claim) => self.insert_claim(key, claim),
            StorageObject::Volume(volume) => {
                let old = self.remove_volume(&name);
                self.insert_volume(&volume);
                old != Some(volume)
            }
            StorageObject::Class(class) => self.classes.insert(name, class.clone()) != Some(class),
            StorageObject::Driver(driver) => {
                self.drivers.insert(name, driver.clone()) != Some(driver)
            }
            StorageObject::Node(node) => self.csi_nodes.insert(name, node.clone()) != Some(node),
            StorageObject::Capacity(capacity) => {
                let place = (key.namespace.clone(), name);
                let old = self.remove_capacity(&place);
                let of_class = self.capacities_by_class.entry(capacity.class.clone());
                (of_class.or_default()).insert(&place, &capacity.nodes, &capacity);
                self.capacities.insert(place, capacity.clone());
                old != Some(capacity)
            }
            StorageObject::Attachment(attachment) => {
                let old = self.remove_attachment(&name);
                let on_node = self.attachments_by_node.entry(attachment.node_name.clone());
                (on_node.or_default()).insert(name.clone(), attachment.clone());
                self.attachments.insert(name, attachment.clone());
                old != Some(attachment)
            }
        }
    }

    pub(super) fn remove(&mut self, key: &ObjectKey) {
        let name = Sym::new(&key.id);
        match key.kind {
            Kind::PersistentVolumeClaim => {
                let claim = self.claims.get(&key.namespace, &name);
                if let Some(volume) = claim.and_then(|claim| claim.volume_name.as_ref()) {
                    self.awaited.remove(volume);
                }
                self.claims.remove(key);
            }
            Kind::PersistentVolume => drop(self.remove_volume(&name)),
            Kind::StorageClass => drop(self.classes.remove(&name)),
            Kind::CSIDriver => drop(self.drivers.remove(&name)),
            Kind::CSINode => drop(self.csi_nodes.remove(&name)),
            Kind::CSIStorageCapacity => drop(self.remove_capacity(&(key.namespace.clone(), name))),
            Kind::VolumeAttachment => drop(self.remove_attachment(&name)),
            _ => {}
        }
    }

    fn insert_claim(&mut self, key: &ObjectKey, claim: Arc<VolumeClaim>) -> bool {
        let old = self.claims.get(&claim.id.namespace, &claim.id.name);
        if let Some(volume) = &claim.volume_name
            && claim.is_bound
            && old.is_some_and(|old| !old.is_bound)
            && !self.volumes.contains_key(volume)
        {
            self.awaited.insert(volume.clone());
        }
        self.claims.insert(key, claim)
    }

    fn insert_volume(&mut self, volume: &Arc<Volume>) {
        if let Some(claim) = &volume.claim {
            let place = (claim.namespace.clone(), claim.name.clone());
            let kept = self.kept.entry(place).or_default();
            kept.insert(volume.name.clone(), volume.clone());
        } else if volume.is_available {
            let of_class = self.unclaimed.entry(volume.offers.class.clone());
            (of_class.or_default()).insert(&volume.name, &volume.affinity, volume);
        }
        self.unmodelled_volumes += usize::from(!volume.is_modelled);
        self.volumes.insert(volume.name.clone(), volume.clone());
    }

    fn remove_volume(&mut self, name: &Sym) -> Option<Arc<Volume>> {
        self.awaited.remove(name);
        let volume = self.volumes.remove(name)?;
        if let Some(claim) = &volume.claim {
            let place = (claim.namespace.clone(), claim.name.clone());
            shrink(&mut self.kept, &place, |kept| {
                kept.remove(name);
                kept.is_empty()
            });
        }
        shrink(&mut self.unclaimed, &volume.offers.class, |index| {
            index.remove(name, &volume.affinity);
            index.is_empty()
        });
        self.unmodelled_volumes -= usize::from(!volume.is_modelled);
        Some(volume)
    }

    fn remove_capacity(&mut self, place: &Place) -> Option<Arc<CsiCapacity>> {
        let capacity = self.capacities.remove(place)?;
        shrink(&mut self.capacities_by_class, &capacity.class, |index| {
            index.remove(place, &capacity.nodes);
            index.is_empty()
        });
        Some(capacity)
    }

    fn remove_attachment(&mut self, name: &Sym) -> Option<Attachment> {
        let attachment = self.attachments.remove(name)?;
        shrink(
            &mut self.attachments_by_node,
            &attachment.node_name,
            |all| {
                all.remove(name);
                all.is_empty()
            },
        );
        Some(attachment)
    }
}

/// Questions.
impl Storage {
    pub fn claim(&self, namespace: &Sym, name: &Sym) -> Option<&VolumeClaim> {
        self.claims.get(namespace, name).map(Arc::as_ref)
    }

    /// The pod's claims that the cache has, those of its ephemeral volumes too.
    pub fn claims_of<'a>(&'a self, pod: &'a Pod) -> impl Iterator<Item = &'a VolumeClaim> {
        let volumes = pod.spec.volumes.iter();
        volumes.filter_map(|it| self.claim(&pod.namespace, &it.claim_name(pod)?))
    }

    pub fn volume(&self, name: &Sym) -> Option<&Volume> {
        self.volumes.get(name).map(Arc::as_ref)
    }

    pub fn volumes(&self) -> impl Iterator<Item = &Volume> {
        self.volumes.values().map(Arc::as_ref)
    }

    /// Whether the claim's volume is missing only because its watch is behind that of claims.
    pub fn is_volume_on_its_way(&self, claim: &VolumeClaim) -> bool {
        (claim.volume_name.as_ref()).is_some_and(|volume| self.awaited.contains(volume))
    }

    /// The volumes that are set aside for a claim.
    pub fn kept_for<'a>(&'a self, claim: &VolumeClaim) -> impl Iterator<Item = &'a Volume> {
        let place = (claim.id.namespace.clone(), claim.id.name.clone());
        let named = self.kept.get(&place).into_iter().flat_map(BTreeMap::values);
        (named.map(Arc::as_ref)).filter(|volume| volume.is_kept_for(claim))
    }

    /// The available volumes of a class that the node can use. One may come up twice.
    pub fn unclaimed<'a>(&'a self, class: &Sym, node: &Node) -> impl Iterator<Item = &'a Volume> {
        let of_class = self.unclaimed.get(class).into_iter();
        (of_class.flat_map(|index| index.candidates(node)))
            .map(Arc::as_ref)
            .filter(|volume| volume.affinity.matches(node))
    }

    /// Whether the node affinity of some volume has a field or operator from a newer Kubernetes.
    pub fn has_unmodelled_volumes(&self) -> bool {
        self.unmodelled_volumes > 0
    }

    pub fn class(&self, name: &Sym) -> Option<&StorageClass> {
        self.classes.get(name)
    }

    /// Whether the class's provisioner publishes how much room it has.
    pub fn tracks_capacity(&self, class: &StorageClass) -> bool {
        let driver = self.drivers.get(&class.provisioner);
        driver.is_some_and(|driver| driver.storage_capacity)
    }

    /// Whether a driver asks that no pod of its volumes go to a node that lacks it.
    pub fn must_be_installed(&self, driver: &str) -> bool {
        let driver = self.drivers.get(&Sym::new(driver));
        driver.is_some_and(|driver| driver.prevent_pod_scheduling_if_missing)
    }

    /// The reports of room for a class that cover the node.
    pub fn capacities<'a>(
        &'a self,
        class: &Sym,
        node: &Node,
    ) -> impl Iterator<Item = &'a CsiCapacity> {
        let of_class = self.capacities_by_class.get(class).into_iter();
        (of_class.flat_map(|index| index.candidates(node)))
            .map(Arc::as_ref)
            .filter(|capacity| capacity.nodes.matches(node))
    }

    pub fn csi_node(&self, node: &Sym) -> Option<&CsiNode> {
        self.csi_nodes.get(node)
    }

    pub fn attachments(&self, node: &Sym) -> impl ExactSizeIterator<Item = &Attachment> + use<'_> {
        let on_node = self.attachments_by_node.get(node);
        on_node.map(BTreeMap::values).unwrap_or_default()
    }
}
