//! PodGroups and Kueue's Workloads, which tell whether a pod that names one is a member or a single pod.

use std::collections::BTreeSet;
use std::sync::Arc;

use foldhash::HashMap;

use super::shrink::shrink;
use super::{Cluster, Store};
use crate::model::kueue::{KueueWorkload, WorkloadRef};
use crate::model::membership::Size;
use crate::model::{GroupSpec, Kind, Membership, ObjectKey, Pod, Sym, Uid};

/// A kind, a namespace, and a name or the UID of an owner.
type Reference = (Kind, Sym, Sym);

#[derive(Clone, Default)]
pub(super) struct GroupObjects {
    pod_groups: HashMap<Kind, Store<Arc<GroupSpec>>>,
    workloads: Store<Arc<KueueWorkload>>,
    workload_of_owner: HashMap<Sym, Sym>,
    /// The pods that an object may make single.
    dependents: HashMap<Reference, BTreeSet<Uid>>,
    regrouped: Vec<Arc<Pod>>,
}

fn references(pod: &Pod) -> impl Iterator<Item = Reference> {
    let membership = pod.spec.membership.iter().filter(|it| it.may_be_single);
    membership.flat_map(|it| {
        let pod_group = it.pod_group.iter().map(|it| (it.kind, &it.name));
        let workload = (it.workload.iter())
            .map(|(WorkloadRef::Named(id) | WorkloadRef::OwnedBy(id))| (Kind::KueueWorkload, id));
        (pod_group.chain(workload)).map(|(kind, id)| (kind, pod.namespace.clone(), id.clone()))
    })
}

impl GroupObjects {
    pub(super) fn follow_pod(&mut self, old: Option<&Arc<Pod>>, new: Option<&Arc<Pod>>) {
        if let Some(pod) = old {
            for reference in references(pod) {
                shrink(&mut self.dependents, &reference, |pods| {
                    pods.remove(&pod.uid);
                    pods.is_empty()
                });
            }
        }
        if let Some(pod) = new {
            for reference in references(pod) {
                (self.dependents.entry(reference).or_default()).insert(pod.uid.clone());
            }
        }
    }
}

impl Cluster {
    /// `None` removes it. Says whether anything changed.
    pub(super) fn set_pod_group(&mut self, key: &ObjectKey, spec: Option<Arc<GroupSpec>>) -> bool {
        let store = self.group_objects.pod_groups.entry(key.kind).or_default();
        let changed = store.set(key, spec);
        self.regroup_dependents(key, Sym::new(&key.id));
        changed
    }

    /// The same.
    pub(super) fn set_workload(
        &mut self,
        key: &ObjectKey,
        new: Option<Arc<KueueWorkload>>,
    ) -> bool {
        let (objects, name) = (&mut self.group_objects, Sym::new(&key.id));
        let old = objects.workloads.get(&key.namespace, &name);
        let owners = [old, new.as_ref()].map(|it| it?.owner.clone());
        if let Some(owner) =
            (owners[0].as_ref()).filter(|it| objects.workload_of_owner.get(*it) == Some(&name))
        {
            objects.workload_of_owner.remove(owner);
        }
        (objects.workload_of_owner).extend(owners[1].clone().zip(Some(name.clone())));
        let changed = objects.workloads.set(key, new);
        for id in owners.into_iter().flatten().chain([name]) {
            self.regroup_dependents(key, id);
        }
        changed
    }

    fn regroup_dependents(&mut self, key: &ObjectKey, id: Sym) {
        let pods = (self.group_objects.dependents).get(&(key.kind, key.namespace.clone(), id));
        self.regroup(pods.into_iter().flatten().cloned().collect());
    }

    /// For when the source begins or ceases to tell of a kind.
    pub(super) fn regroup_all(&mut self, kind: Kind) {
        let all = self.group_objects.dependents.iter();
        let pods = all
            .filter(|(it, _)| it.0 == kind)
            .flat_map(|(_, pods)| pods);
        self.regroup(Vec::from_iter(BTreeSet::from_iter(pods.cloned())));
    }

    fn regroup(&mut self, pods: Vec<Uid>) {
        for uid in pods {
            let Some(old) = self.pod(&uid).filter(|it| self.is_misgrouped(it)).cloned() else {
                continue;
            };
            self.apply(old.clone().into());
            (self.group_objects.regrouped).extend(old.node_name.is_none().then_some(old));
        }
    }

    /// The pods without a node that have become members or single pods since the last call, as they were before.
    pub fn take_regrouped(&mut self) -> Vec<Arc<Pod>> {
        std::mem::take(&mut self.group_objects.regrouped)
    }

    pub fn pod_group_of(&self, pod: &Pod) -> Option<&GroupSpec> {
        let named = pod.spec.membership.as_ref()?.pod_group.as_ref()?;
        let store = self.group_objects.pod_groups.get(&named.kind)?;
        store.get(&pod.namespace, &named.name).map(|it| &**it)
    }

    pub fn kueue_workload_of(&self, pod: &Pod) -> Option<&KueueWorkload> {
        let objects = &self.group_objects;
        let name = match pod.spec.membership.as_ref()?.workload.as_ref()? {
            WorkloadRef::Named(name) => name,
            WorkloadRef::OwnedBy(owner) => objects.workload_of_owner.get(owner)?,
        };
        objects.workloads.get(&pod.namespace, name).map(|it| &**it)
    }

    fn is_single(&self, pod: &Pod, membership: &Membership) -> bool {
        let is_met = |it: &GroupSpec| it.is_met_by_one(&pod.spec.demand.to_fit);
        // A Workload that the pod names is on its way. One that cannot be read must not stop every job.
        let is_workload_of_one = |reference| match self.kueue_workload_of(pod) {
            Some(workload) => workload.admitted() <= 1,
            None => {
                matches!(reference, &WorkloadRef::OwnedBy(_)) || !self.sees(Kind::KueueWorkload)
            }
        };
        let has_size = membership.size != Size::Unstated
            || membership.pod_group.is_some()
            || membership.workload.is_some();
        has_size
            && (membership.pod_group.is_none() || self.pod_group_of(pod).is_some_and(is_met))
            && membership.workload.iter().all(is_workload_of_one)
    }

    fn is_misgrouped(&self, pod: &Pod) -> bool {
        (pod.spec.membership.iter())
            .any(|it| it.may_be_single && it.is_single != self.is_single(pod, it))
    }

    /// A pod from elsewhere, as a member or a single pod by this cluster's objects. `None` if it is that already.
    pub fn regrouped(&self, pod: &Pod) -> Option<Pod> {
        let mut pod = self.is_misgrouped(pod).then(|| pod.clone())?;
        let membership = Arc::make_mut(Arc::make_mut(&mut pod.spec).membership.as_mut()?);
        membership.is_single = !membership.is_single;
        Some(pod)
    }

    pub fn grouped(&self, pod: &Arc<Pod>) -> Arc<Pod> {
        self.regrouped(pod).map_or_else(|| pod.clone(), Arc::new)
    }
}
