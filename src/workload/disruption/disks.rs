//! The volumes that tie data, or pods, to one node.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::cluster::{Cluster, NodeId};
use crate::model::storage::Volume;
use crate::model::{HOSTNAME, Pod, PodVolume, Sym};

/// The claims of the pod that can be attached to only one node at a time.
fn single_node_claims<'a>(cluster: &'a Cluster, pod: &'a Pod) -> impl Iterator<Item = &'a Sym> {
    let storage = cluster.storage();
    pod.named_volume_claims().filter(|name| {
        let Some(claim) = storage.claim(&pod.namespace, name) else {
            return false;
        };
        let volume = claim.volume_name.as_ref().and_then(|it| storage.volume(it));
        let offered = &volume.map_or(&claim.wants, |it| &it.offers).access_modes;
        let only_reads = (claim.wants.access_modes.iter()).all(|it| it.as_str() == "ReadOnlyMany");
        !only_reads && offered.iter().all(|it| it.as_str() != "ReadWriteMany")
    })
}

/// A claim whose volume is a folder on whichever node the pod runs on.
pub(super) fn claim_on_host_path<'a>(cluster: &Cluster, pod: &'a Pod) -> Option<&'a Sym> {
    let storage = cluster.storage();
    pod.named_volume_claims().find(|name| {
        let bound = (storage.claim(&pod.namespace, name)).and_then(|it| it.volume_name.as_ref());
        bound
            .and_then(|it| storage.volume(it))
            .is_some_and(|it| it.is_host_path)
    })
}

/// Whether a replacement could not start on another node while the pod still runs.
pub(super) fn has_single_node_disk(cluster: &Cluster, pod: &Pod) -> bool {
    let is_inline = |volume: &PodVolume| matches!(volume, PodVolume::Inline(_));
    pod.spec.volumes.iter().any(is_inline) || single_node_claims(cluster, pod).next().is_some()
}

/// A claim for one node that the pod shares with others, and all the pods that use it, by name.
/// The scheduler does not keep them together, and one on another node could not attach it.
pub fn sharers<'a>(
    cluster: &'a Cluster,
    pod: &'a Pod,
) -> impl Iterator<Item = (&'a Sym, Vec<Arc<Pod>>)> {
    single_node_claims(cluster, pod).filter_map(|claim| {
        let users = cluster.nodes().mounts().users(&pod.namespace, claim);
        let mut users = Vec::from_iter(users.filter(|it| !it.status.terminating).cloned());
        users.sort_by(|a, b| a.name.cmp(&b.name));
        (users.len() > 1).then_some((claim, users))
    })
}

/// For each node that holds the data of a PersistentVolume, why it must stay.
pub fn local_volumes(cluster: &Cluster) -> BTreeMap<NodeId, String> {
    let storage = cluster.storage();
    let mut volumes = Vec::from_iter(storage.volumes().filter(|it| it.holds_data));
    volumes.sort_by_key(|it| &it.name);
    let mut reasons = BTreeMap::new();
    for volume in volumes {
        let Some(owner) = &volume.claim else { continue };
        let controller =
            (storage.claim(&owner.namespace, &owner.name)).and_then(|it| it.controller.as_ref());
        // An ephemeral volume ends with its pod.
        if controller.is_some_and(|it| it.kind.as_str() == "Pod") {
            continue;
        }
        for node in holders(cluster, volume) {
            reasons.entry(node).or_insert_with(|| {
                let (name, namespace, claim) = (&volume.name, &owner.namespace, &owner.name);
                format!(
                    "it holds the data of the local volume {name}, of the claim {namespace}/{claim}"
                )
            });
        }
    }
    reasons
}

/// The nodes that the volume's affinity names, or the only one that it selects. A zone's disk
/// outlives the zone's nodes.
fn holders(cluster: &Cluster, volume: &Volume) -> Vec<NodeId> {
    let terms = volume.affinity.terms.iter().flatten();
    let requirements = terms.flat_map(|term| term.labels.required_values());
    let narrow = requirements.filter(|(key, _)| !key.contains("zone") && !key.contains("region"));
    let names = Vec::from_iter(narrow.flat_map(|(_, values)| values));
    if names.is_empty() {
        return Vec::new();
    }
    let nodes = cluster.nodes().iter();
    let mut reached = Vec::from_iter(nodes.filter(|(_, node)| volume.affinity.matches(node)));
    if reached.len() > 1 {
        reached.retain(|(_, node)| {
            let host = node.labels.get_str(HOSTNAME);
            names
                .iter()
                .any(|it| **it == node.name || Some(*it) == host)
        });
    }
    reached.into_iter().map(|(id, _)| id).collect()
}
