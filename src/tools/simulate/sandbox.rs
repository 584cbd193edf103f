//! A private copy of a cluster, with the user's objects applied.

use std::sync::Arc;

use foldhash::HashSet;
use jiff::Timestamp;

use super::claims::{self, ClaimControllers};
use super::workload::Replica;
use super::{Entry, Input, Inventory, Workload};
use crate::cluster::Cluster;
use crate::engine::{Fork, Settings, Victims};
use crate::model::{FieldError, GangId, Kind, Object, Pod};

pub struct Sandbox<'a> {
    pub fork: Fork,
    pub(super) inventory: &'a Inventory,
    pub(super) claims: ClaimControllers,
    pub(super) now: Timestamp,
}

impl<'a> Sandbox<'a> {
    /// Creates all of the input but its pods.
    pub fn new(
        settings: Arc<Settings>,
        inventory: &'a Inventory,
        input: &Input,
        now: Timestamp,
    ) -> Result<Self, FieldError> {
        let mut sandbox = Self {
            fork: Fork {
                settings,
                cluster: Cluster::default(),
                victims: Victims::default(),
            },
            inventory,
            claims: ClaimControllers::default(),
            now,
        };
        (sandbox.fork.cluster).set_features(sandbox.fork.settings.features);
        for &kind in &inventory.hidden {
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
        let pod = self.prepare(workload.replica(0))?;
        let namesake = self.fork.cluster.pod_named(&pod.namespace, &pod.name);
        if let Some(old) = namesake.filter(|old| old.uid != pod.uid) {
            self.fork.cluster.remove(&old.key());
        }
        Ok(pod)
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
        self.replace_workloads(input)?;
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
                let pod = self.prepare(other.replica(index))?;
                self.apply([pod.into()]);
            }
        }
        Ok(())
    }

    /// Makes a pod's claims. The pod itself is not added.
    pub(super) fn prepare(&mut self, replica: Replica) -> Result<Arc<Pod>, FieldError> {
        let (mut pod, volume_claims) = match replica {
            Replica::Ready(pod) => return Ok(pod),
            Replica::WithClaims { pod, volume_claims } => (pod, volume_claims),
        };
        for claim in volume_claims {
            let objects = self.claims.ensure_volume_claim(claim)?;
            self.apply(objects);
        }
        let objects = self.claims.provide(&mut pod)?;
        self.apply(objects);
        Pod::from_json(&pod.to_string()).map(Arc::new)
    }

    /// Deletes pods, and frees what they alone had claimed.
    pub(super) fn delete(&mut self, pods: &[Arc<Pod>]) -> Result<(), FieldError> {
        if pods.is_empty() {
            return Ok(());
        }
        pods.iter()
            .for_each(|pod| self.fork.cluster.remove(&pod.key()));
        let gone: HashSet<&str> = pods.iter().map(|pod| &*pod.uid).collect();
        for entry in &self.inventory.entries {
            let objects = match claims::released(entry, |uid| gone.contains(uid)) {
                None => continue,
                Some(claim) if entry.kind() == Kind::PersistentVolumeClaim => {
                    self.claims.create_volume_claim(claim)?
                }
                Some(claim) => vec![Entry::new(entry.kind(), &claim)?.object],
            };
            self.apply(objects);
        }
        Ok(())
    }
}
