//! VolumeRestrictions: disks that two pods on a node cannot share, and claims for one pod alone.

use std::borrow::Cow;
use std::sync::Arc;

use super::find_claim;
use crate::framework::{Cycle, Facts, Filter, NodeView, Plugin, PreFilter, Rejection, RuleKind};
use crate::model::storage::Disk;
use crate::model::{Kind, Pod, PodVolume, Sym};

const DISK_IN_USE: &str = "node(s) had no available disk";
const CLAIM_IN_USE: &str = "node(s) unavailable due to PersistentVolumeClaim with ReadWriteOncePod access mode already in-use by another pod";

#[derive(Default)]
pub struct VolumeRestrictions;

impl Plugin for VolumeRestrictions {
    fn pre_filter<'a>(&'a self, cycle: Cycle<'a>) -> PreFilter<'a> {
        let pod = cycle.pod;
        let mut exclusive = Vec::new();
        let is_visible = |_: &&Sym| cycle.cluster.sees(Kind::PersistentVolumeClaim);
        for name in pod.named_volume_claims().filter(is_visible) {
            match find_claim(cycle, name) {
                Err(rejection) => return PreFilter::Reject(rejection),
                Ok(claim) if claim.is_for_one_pod() && !exclusive.contains(&name) => {
                    exclusive.push(name);
                }
                Ok(_) => {}
            }
        }
        let mounts = cycle.nodes().mounts();
        let is_used = |name: &&&Sym| mounts.users(&pod.namespace, name).next().is_some();
        let wanted = Wanted {
            pod,
            disks: disks(pod).collect(),
            in_use: exclusive.iter().filter(is_used).count() as i64,
            exclusive,
        };
        if wanted.disks.is_empty() && wanted.exclusive.is_empty() {
            PreFilter::Skip
        } else {
            PreFilter::filter(wanted)
        }
    }

    fn rule(&self, _cycle: Cycle) -> RuleKind {
        RuleKind::Capacity
    }

    fn facts(&self) -> Facts {
        Facts::needing(&[Kind::PersistentVolumeClaim])
    }
}

fn disks(pod: &Pod) -> impl Iterator<Item = &Disk> {
    pod.spec.volumes.iter().filter_map(|volume| match volume {
        PodVolume::Inline(disk) => Some(disk),
        _ => None,
    })
}

struct Wanted<'a> {
    pod: &'a Pod,
    disks: Vec<&'a Disk>,
    /// The ReadWriteOncePod claims, and how many of them other pods use.
    exclusive: Vec<&'a Sym>,
    in_use: i64,
}

impl Wanted<'_> {
    fn clashes<'v>(&self, node: &NodeView<'v>) -> impl Iterator<Item = (&'v Arc<Pod>, &'v Disk)> {
        (node.pods())
            .flat_map(|pod| disks(pod).map(move |disk| (pod, disk)))
            .filter(|(_, taken)| self.disks.iter().any(|disk| disk.conflicts_with(taken)))
    }

    fn has_clash(&self, node: &NodeView) -> bool {
        !self.disks.is_empty()
            && (node.is_altered() || node.nodes().mounts().count(node.id) > 0)
            && self.clashes(node).next().is_some()
    }

    fn is_claim_in_use(&self, node: &NodeView) -> bool {
        // kube-scheduler overlooks the namespace of a victim or a nominated pod.
        let uses = |pod: &Pod| {
            let claims = pod.named_volume_claims();
            claims.filter(|name| self.exclusive.contains(name)).count() as i64
        };
        self.in_use + node.change(uses) > 0
    }
}

impl Filter for Wanted<'_> {
    fn passes(&self, node: &NodeView) -> bool {
        !self.is_claim_in_use(node) && !self.has_clash(node)
    }

    fn rejection(&self, node: &NodeView) -> Rejection {
        match self.has_clash(node) {
            true => Rejection::resolvable(DISK_IN_USE),
            false => Rejection::resolvable(CLAIM_IN_USE),
        }
    }

    fn further_reasons(&self, node: &NodeView) -> Vec<Cow<'static, str>> {
        Vec::from_iter(self.is_claim_in_use(node).then_some(CLAIM_IN_USE.into()))
    }

    fn detail(&self, node: &NodeView, reason: &str) -> String {
        let mut culprits = Vec::new();
        if reason == DISK_IN_USE {
            let clashes = self.clashes(node);
            culprits
                .extend(clashes.map(|(pod, disk)| format!("disk {} is used by {pod}", disk.id)));
        } else {
            for &claim in &self.exclusive {
                let placed = node.nodes().mounts().users(&self.pod.namespace, claim);
                let nominated = (node.added.iter())
                    .filter(|pod| pod.named_volume_claims().any(|name| name == claim));
                let users = placed.chain(nominated);
                culprits.extend(users.map(|pod| format!("claim {claim} is used by {pod}")));
            }
        }
        culprits.sort_unstable();
        culprits.join(", ")
    }
}
