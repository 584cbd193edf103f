//! What a pod's claims come to, apart from their names. Replicas that each have one of their own are then judged once.

use std::fmt::Write;
use std::sync::Arc;

use crate::cluster::Cluster;
use crate::model::storage::{Backing, VolumeClaim};
use crate::model::{Pod, PodDeviceClaim, PodVolume};

/// Takes the claims out of the pod, and returns all that the filters would have read of them.
pub fn take_claims(cluster: &Cluster, pod: &mut Pod) -> String {
    let (mut gist, storage) = (String::new(), cluster.storage());
    for name in pod.spec.volumes.iter().filter_map(|it| it.claim_name(pod)) {
        let _ = match storage.claim(&pod.namespace, &name) {
            Some(claim) => describe_volume_claim(cluster, claim, pod, &mut gist),
            None => write!(gist, "no {}", name.replace(&*pod.name, "")),
        };
    }
    for entry in &pod.spec.device_claims {
        let claim = entry
            .name()
            .and_then(|it| cluster.devices().claim(&pod.namespace, it));
        let _ = match (entry, claim) {
            (PodDeviceClaim::Generated(_), Some(it)) if it.allocation.is_none() => {
                let state = (
                    pod.is(it.controller.as_ref()),
                    it.terminating,
                    it.is_modelled,
                );
                write!(gist, "{:?}", (&it.requests, &it.constraints, state))
            }
            _ => write!(gist, "{entry:?}"),
        };
    }
    if !gist.is_empty() {
        let spec = Arc::make_mut(&mut pod.spec);
        let inline = spec
            .volumes
            .iter()
            .filter(|it| matches!(it, PodVolume::Inline(_)));
        (spec.volumes, spec.device_claims) = (inline.cloned().collect(), Default::default());
    }
    gist
}

fn describe_volume_claim(
    cluster: &Cluster,
    claim: &VolumeClaim,
    pod: &Pod,
    gist: &mut String,
) -> std::fmt::Result {
    let storage = cluster.storage();
    let state = (
        claim.is_bound,
        claim.is_lost,
        claim.terminating,
        pod.is(claim.controller.as_ref()),
    );
    write!(
        gist,
        "{:?}",
        (&claim.wants, &claim.selector, &claim.selected_node, state)
    )?;
    // Such a claim has rivals or a volume of its own.
    if claim.is_for_one_pod() || (!claim.is_bound && storage.kept_for(claim).next().is_some()) {
        gist.push_str(&claim.id.name);
    }
    let Some(name) = &claim.volume_name else {
        return Ok(());
    };
    let Some(volume) = storage.volume(name) else {
        return write!(gist, "no {name}");
    };
    let driver = match &volume.backing {
        Backing::Csi { driver, .. } => driver.to_string(),
        Backing::InTree(disk) => format!("{:?}", disk.kind),
        Backing::Other => String::new(),
    };
    write!(
        gist,
        "{:?}",
        (&volume.affinity, &volume.labels, volume.is_modelled, driver)
    )
}
