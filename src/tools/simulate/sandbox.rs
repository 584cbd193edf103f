//! A private copy of a cluster, with the user's objects applied.

use std::cell::OnceCell;
use std::sync::Arc;

use foldhash::HashMap;
use jiff::Timestamp;

use super::claims::{self, ClaimControllers};
use super::rollout::existing_pods;
use super::workload::Replica;
use super::{Entry, Input, Inventory, Workload};
use crate::cluster::Cluster;
use crate::engine::{Fork, Settings};
use crate::model::json::text;
use crate::model::storage::{StorageObject, VolumeClaim};
use crate::model::{Body, FieldError, GangId, Kind, Node, Object, Pod, Uid};
use crate::planner::victims::Victims;

pub struct Sandbox<'a> {
    pub fork: Fork,
    pub(super) inventory: &'a Inventory,
    pub(super) claims: ClaimControllers,
    pub(super) now: Timestamp,
    /// The cluster's claims, by the pods that use or own them.
    claims_by_pod: OnceCell<HashMap<Uid, Vec<&'a Entry>>>,
    /// The claims that were made here for one pod alone, as they were before it got a node.
    own_claims: HashMap<Uid, Vec<Object>>,
}

/// A pod whose claims exist.
pub(super) struct Prepared {
    pub pod: Arc<Pod>,
    /// Those of volumes that did not exist before.
    pub new_claims: Vec<Arc<VolumeClaim>>,
}

impl<'a> Sandbox<'a> {
    /// Creates all of the input but its pods.
    pub fn new(
        settings: Arc<Settings>,
        inventory: &'a Inventory,
        input: &Input,
        now: Timestamp,
    ) -> Result<Self, FieldError> {
        inventory.kept.check(settings.needed_fields())?;
        let mut sandbox = Self {
            fork: Fork {
                settings,
                cluster: Cluster::default(),
                victims: Victims::default(),
            },
            inventory,
            claims: ClaimControllers::default(),
            now,
            claims_by_pod: OnceCell::new(),
            own_claims: HashMap::default(),
        };
        (sandbox.fork.cluster).set_features(sandbox.fork.settings.features);
        for kind in inventory
            .forbidden
            .iter()
            .filter_map(|kind| Kind::find("", kind))
        {
            sandbox.fork.cluster.set_served(kind, false);
        }
        // Nodes get their ids in the order of their names, whatever the order of the files.
        let (mut nodes, others): (Vec<_>, Vec<_>) =
            (inventory.entries.iter()).partition(|entry| entry.kind() == Kind::Node);
        nodes.sort_by_key(|entry| &entry.object.key.id);
        nodes
            .into_iter()
            .chain(others)
            .for_each(|entry| sandbox.add(entry));

        let controllers = (input.workloads.iter()).filter_map(|one| one.controller.as_ref());
        let (volume_claims, others): (Vec<_>, Vec<_>) = (input.entries.iter().chain(controllers))
            .filter(|entry| !sandbox.claims.exists(&entry.object.key))
            .partition(|entry| entry.kind() == Kind::PersistentVolumeClaim);
        others.into_iter().for_each(|entry| sandbox.add(entry));
        for entry in volume_claims {
            let objects = sandbox.claims.create_volume_claim(entry.value())?;
            sandbox.apply(objects);
        }
        Ok(sandbox)
    }

    /// A pod that names its node passes the scheduler by.
    pub(super) fn gang_of<'p>(&self, pod: &'p Pod) -> Option<&'p GangId> {
        self.fork
            .settings
            .gang_of(pod)
            .filter(|_| pod.node_name.is_none())
    }

    pub(super) fn add(&mut self, entry: &Entry) {
        self.claims.learn(entry);
        self.apply([entry.object.clone()]);
    }

    pub(super) fn apply(&mut self, objects: impl IntoIterator<Item = Object>) {
        for object in objects {
            self.fork.cluster.apply(object);
        }
    }

    /// A workload's first pod. It takes the place of a pod that has its name, unless it is that pod.
    pub fn prepare_first(&mut self, workload: &Workload) -> Result<Arc<Pod>, FieldError> {
        let pod = self.prepare(workload.replica(0))?.pod;
        let namesake = self.fork.cluster.pod_named(&pod.namespace, &pod.name);
        if let Some(old) = namesake.filter(|old| old.uid != pod.uid) {
            self.fork.cluster.remove(&old.key());
        }
        Ok(pod)
    }

    /// A DaemonSet's pod for one node.
    pub fn prepare_daemon(
        &mut self,
        workload: &Workload,
        node: &Node,
    ) -> Result<Arc<Pod>, FieldError> {
        Ok(self.prepare(workload.daemon(node))?.pod)
    }

    /// Deletes the pods that the workloads have now.
    pub fn replace_workloads(&mut self, workloads: &[Workload]) -> Result<(), FieldError> {
        self.delete(&existing_pods(workloads, self.fork.cluster.pods()).concat())
    }

    /// Adds the rest of the gang of a workload's first pod, in place of any pods that those workloads have.
    pub fn add_other_members(
        &mut self,
        input: &Input,
        workload: &Workload,
    ) -> Result<(), FieldError> {
        let Some(gang) = self.fork.settings.gang_of(workload.model()) else {
            return Ok(());
        };
        self.replace_workloads(&input.workloads)?;
        for other in input
            .workloads
            .iter()
            .filter(|it| it.model().gang() == Some(gang))
        {
            let at_once = if other.starts_in_order {
                1
            } else {
                other.replicas
            };
            for index in usize::from(std::ptr::eq(other, workload))..at_once {
                let pod = self.prepare(other.replica(index))?.pod;
                self.apply([pod.into()]);
            }
        }
        Ok(())
    }

    /// Makes a pod's claims. The pod itself is not added.
    pub(super) fn prepare(&mut self, replica: Replica) -> Result<Prepared, FieldError> {
        let (mut pod, volume_claims) = match replica {
            Replica::Ready(pod) => {
                return Ok(Prepared {
                    pod,
                    new_claims: Vec::new(),
                });
            }
            Replica::WithClaims { pod, volume_claims } => (pod, volume_claims),
        };
        let mut objects = Vec::new();
        for claim in volume_claims {
            objects.extend(self.claims.ensure_volume_claim(claim)?);
        }
        let own = self.claims.provide(&mut pod)?;
        objects.extend(own.iter().cloned());
        let as_new_claim = |object: &Object| match &object.body {
            Body::Storage(StorageObject::Claim(claim))
                if claim.controller.is_some()
                    || self.fork.cluster.object(&object.key).is_none() =>
            {
                Some(claim.clone())
            }
            _ => None,
        };
        let new_claims = objects.iter().filter_map(as_new_claim).collect();
        self.apply(objects);
        let pod = Arc::new(Pod::from_json(&pod.to_string())?);
        if !own.is_empty() {
            self.own_claims.insert(pod.uid.clone(), own);
        }
        Ok(Prepared { pod, new_claims })
    }

    /// Deletes pods, and frees what they alone had claimed.
    pub(super) fn delete(&mut self, pods: &[Arc<Pod>]) -> Result<(), FieldError> {
        pods.iter()
            .for_each(|pod| self.fork.cluster.remove(&pod.key()));
        for pod in pods {
            let by_pod = self
                .claims_by_pod
                .get_or_init(|| claims_by_pod(self.inventory));
            for entry in by_pod.get(&pod.uid).cloned().unwrap_or_default() {
                let objects =
                    match claims::released(entry, |uid| self.fork.cluster.pod(uid).is_none()) {
                        None => continue,
                        Some(claim) if entry.kind() == Kind::PersistentVolumeClaim => {
                            self.claims.create_volume_claim(claim)?
                        }
                        Some(claim) => vec![Entry::new(entry.kind(), &claim)?.object],
                    };
                self.apply(objects);
            }
            self.apply(self.own_claims.get(&pod.uid).cloned().unwrap_or_default());
        }
        Ok(())
    }

    /// Takes back whatever `change` does.
    pub(super) fn trying<T>(&mut self, change: impl FnOnce(&mut Self) -> T) -> T {
        let (savepoint, volumes) = (
            self.fork.cluster.save(),
            self.claims.available_volumes.clone(),
        );
        let result = change(self);
        self.fork.cluster.finish(savepoint, false);
        self.claims.available_volumes = volumes;
        result
    }
}

fn claims_by_pod(inventory: &Inventory) -> HashMap<Uid, Vec<&Entry>> {
    let mut by_pod = HashMap::<Uid, Vec<_>>::default();
    for entry in inventory
        .of_kind(Kind::ResourceClaim)
        .chain(inventory.of_kind(Kind::PersistentVolumeClaim))
    {
        for user in claims::users(entry.kind(), &entry.value()) {
            by_pod
                .entry(text(user, "/uid").into())
                .or_default()
                .push(entry);
        }
    }
    by_pod
}
