//! What the volume controller and a provisioner would make of claims, once their pod has a node.

use std::sync::Arc;

use crate::cluster::Storage;
use crate::model::storage::{CsiCapacity, StorageClass, StorageObject, Volume, VolumeClaim};
use crate::model::{Body, Kind, Node, NodeSelection, Object, ObjectKey, Selector};

/// Binds each claim to its chosen volume, or to a new one. Returns every object that changes.
pub(super) fn carry_out<'a>(
    storage: &Storage,
    node: &Node,
    choices: impl Iterator<Item = (&'a VolumeClaim, &'a StorageClass, Option<&'a Volume>)>,
) -> Vec<Object> {
    let (mut objects, mut drawn_on) = (Vec::new(), Vec::new());
    for (claim, class, chosen) in choices {
        let volume = chosen.cloned().unwrap_or_else(|| {
            let source = draw_room(storage, node, claim, &mut drawn_on);
            Volume::provisioned(claim, class, reach(storage, node, class, source))
        });
        objects.extend(volume.bind(claim));
    }
    objects.extend(drawn_on.into_iter().map(|it| Object {
        key: ObjectKey::new(Kind::CSIStorageCapacity, &it.namespace, &it.name, ""),
        body: Body::Storage(StorageObject::Capacity(Arc::new(it))),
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
