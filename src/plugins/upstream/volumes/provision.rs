//! What the volume controller and a provisioner would make of claims, once their pod has a node.

use std::sync::Arc;

use crate::cluster::Storage;
use crate::model::storage::{
    Backing, CsiCapacity, InTree, StorageClass, StorageObject, Volume, VolumeClaim,
};
use crate::model::{Body, Kind, Labels, Node, NodeSelection, Object, ObjectKey, Selector, Sym};

fn object(kind: Kind, namespace: &str, name: &str, body: StorageObject) -> Object {
    Object {
        key: ObjectKey::new(kind, namespace, name, ""),
        body: Body::Storage(body),
    }
}

/// Binds each claim to its chosen volume, or to a new one. Returns every object that changes.
pub(super) fn carry_out<'a>(
    storage: &Storage,
    node: &Node,
    choices: impl Iterator<Item = (&'a VolumeClaim, &'a StorageClass, Option<&'a Volume>)>,
) -> Vec<Object> {
    let (mut objects, mut drawn_on) = (Vec::new(), Vec::new());
    for (claim, class, chosen) in choices {
        let mut volume = chosen.cloned().unwrap_or_else(|| {
            let source = draw_room(storage, node, claim, &mut drawn_on);
            new_volume(claim, class, reach(storage, node, class, source))
        });
        (volume.claim, volume.is_available) = (Some(claim.id.clone()), false);
        let (name, id) = (volume.name.clone(), &claim.id);
        let bound = StorageObject::Claim(Arc::new(VolumeClaim {
            volume_name: Some(name.clone()),
            is_bound: true,
            ..claim.clone()
        }));
        let volume = StorageObject::Volume(Arc::new(volume));
        objects.extend([
            object(Kind::PersistentVolume, "", &name, volume),
            object(Kind::PersistentVolumeClaim, &id.namespace, &id.name, bound),
        ]);
    }
    objects.extend(drawn_on.into_iter().map(|report| {
        let (namespace, name) = (report.namespace.clone(), report.name.clone());
        let body = StorageObject::Capacity(Arc::new(report));
        object(Kind::CSIStorageCapacity, &namespace, &name, body)
    }));
    objects
}

/// Takes the claim's size from the report with the most room, and returns that report's nodes.
fn draw_room<'a>(
    storage: &'a Storage,
    node: &Node,
    claim: &VolumeClaim,
    drawn_on: &mut Vec<CsiCapacity>,
) -> Option<&'a NodeSelection> {
    let reports = storage.capacities(&claim.wants.class, node);
    let best = reports.max_by_key(|report| report.limit())?;
    let earlier = (drawn_on.iter())
        .position(|other| (&other.namespace, &other.name) == (&best.namespace, &best.name));
    let mut report = earlier.map_or_else(|| best.clone(), |index| drawn_on.swap_remove(index));
    if let Some(free) = &mut report.free {
        *free = free.saturating_sub(claim.wants.size.units()).max(0);
        report.largest_volume = report.largest_volume.map(|largest| largest.min(*free));
    }
    drawn_on.push(report);
    Some(&best.nodes)
}

/// The nodes that share this one's place in the driver's topology, as far as that is known.
fn reach(
    storage: &Storage,
    node: &Node,
    class: &StorageClass,
    source: Option<&NodeSelection>,
) -> NodeSelection {
    let driver = (storage.csi_node(&node.name)).and_then(|node| node.driver(&class.provisioner));
    let keys = driver.map_or(&[][..], |driver| &driver.topology_keys);
    if keys.is_empty() {
        return source.unwrap_or(&class.allowed_nodes).clone();
    }
    NodeSelection {
        labels: Selector::from_labels(node.labels.iter().filter(|(key, _)| keys.contains(key))),
        terms: None,
    }
}

fn new_volume(claim: &VolumeClaim, class: &StorageClass, affinity: NodeSelection) -> Volume {
    let name = Sym::new(&format!("pvc-{}.{}", claim.id.namespace, claim.id.name));
    let driver = InTree::migrations()
        .find(|migration| migration.plugin == class.provisioner.as_str())
        .map_or_else(|| class.provisioner.clone(), |it| Sym::new(it.driver));
    Volume {
        backing: Backing::Csi {
            driver,
            handle: name.clone(),
        },
        name,
        labels: Labels::default(),
        offers: claim.wants.clone(),
        claim: None,
        affinity,
        migrated_affinity: None,
        is_modelled: true,
        is_available: true,
        terminating: false,
    }
}
