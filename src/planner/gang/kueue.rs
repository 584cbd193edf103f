//! A gang that Kueue has admitted: which of its pod sets start now, and where Kueue has pinned them.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::Cause;
use crate::cluster::Cluster;
use crate::model::kueue::{KueueWorkload, PodSet};
use crate::model::{HOSTNAME, Pod, Sym};

/// The pod sets that have any of some members. A job may create its sets one after another, so the others do not count.
pub(super) struct PodSets<'a> {
    workload: &'a KueueWorkload,
    sets: Vec<&'a PodSet>,
}

impl<'a> PodSets<'a> {
    /// `None` unless their Workload is admitted.
    pub fn of(cluster: &'a Cluster, members: &[Arc<Pod>]) -> Option<Self> {
        let mut workloads = members
            .iter()
            .filter_map(|pod| cluster.kueue_workload_of(pod));
        let workload = workloads.find(|it| it.cluster_queue.is_some())?;
        let has_member = |set: &&PodSet| members.iter().any(|pod| set.has(&pod.labels));
        let sets = workload.pod_sets.iter().filter(has_member).collect();
        Some(Self { workload, sets })
    }

    pub fn size(&self) -> usize {
        self.sets.iter().map(|it| it.left()).sum()
    }

    /// With the sets that have no such member.
    pub fn whole_size(&self) -> usize {
        self.workload.pod_sets.iter().map(PodSet::left).sum()
    }

    /// How many pods Kueue has admitted, if that is fewer than the job asked for.
    pub fn cut_to(&self) -> Option<usize> {
        (self.workload.is_admitted_in_part()).then(|| self.workload.admitted())
    }

    pub fn has(&self, pod: &Pod) -> bool {
        self.sets.iter().any(|set| set.has(&pod.labels))
    }

    /// The members that have succeeded, and that the size leaves out already.
    pub fn reclaimable(&self) -> usize {
        self.sets.iter().map(|it| it.reclaimable).sum()
    }
}

/// Fails if Kueue has pinned the members to hosts that are not in one domain of the required label.
pub(super) fn check_pins<'a>(
    cluster: &Cluster,
    members: impl Iterator<Item = &'a Arc<Pod>>,
    required: &Sym,
) -> Result<(), Cause> {
    let hosts = BTreeSet::from_iter(members.filter_map(|it| it.spec.pinned_by_kueue.as_ref()));
    if hosts.is_empty() {
        return Ok(());
    }
    let hostname = Sym::new(HOSTNAME);
    let nodes = cluster.nodes().iter().map(|(_, node)| &node.labels);
    let pinned = nodes.filter(|it| it.get(&hostname).is_some_and(|host| hosts.contains(host)));
    let domains = BTreeSet::from_iter(pinned.map(|labels| labels.get(required)));
    match domains.len() > 1 || domains.contains(&None) {
        true => Err(Cause::PinnedApart(required.clone())),
        false => Ok(()),
    }
}
