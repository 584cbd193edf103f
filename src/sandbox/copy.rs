//! A private copy of a cluster, with the user's objects applied.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use jiff::Timestamp;

use super::claims::{ClaimControllers, free_devices, free_volumes};
use super::input::Input;
use super::inventory::Inventory;
use crate::cluster::{Cluster, Nodes};
use crate::engine::{Fork, Settings};
use crate::model::{Body, FieldError, Kind, Object, Pod, SavedObject, Uid};
use crate::workload::{Replica, budgets};

pub struct Sandbox<'a> {
    pub fork: Fork,
    pub inventory: &'a Inventory,
    pub claims: ClaimControllers,
    pub now: Timestamp,
    /// The claims of the input that the cluster lacked.
    pub(super) new_claims: Vec<Object>,
    /// The input's pods that were saved from a cluster. They come as they are, and bring no claims.
    saved_pods: HashSet<Uid>,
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
        let mut cluster = Cluster::default();
        settings.apply_to(&mut cluster);
        for kind in (inventory.forbidden.iter()).filter_map(|it| Kind::named(it)) {
            cluster.set_served(kind, false);
        }
        // A dump made with kubectl seldom has them.
        let mut all = inventory.objects.iter().chain(&input.objects);
        cluster.set_served(
            Kind::KueueWorkload,
            all.any(|it| it.kind() == Kind::KueueWorkload),
        );
        let saved = input.workloads.iter().filter(|it| it.is_stored);
        let mut sandbox = Self {
            fork: Fork {
                settings,
                cluster,
                victims: Default::default(),
            },
            inventory,
            claims: ClaimControllers::default(),
            now,
            new_claims: Vec::new(),
            saved_pods: saved.map(|it| it.model.uid.clone()).collect(),
        };
        // Nodes get their ids in the order of their names, whatever the order of the files.
        let (mut objects, others): (Vec<_>, Vec<_>) =
            (inventory.objects.iter()).partition(|saved| saved.kind() == Kind::Node);
        objects.sort_by_key(|saved| &saved.object.key.id);
        let is_placeholder =
            |it: &&SavedObject| matches!(&it.object.body, Body::Pod(pod) if pod.is_placeholder());
        objects.extend(others.into_iter().filter(|it| !is_placeholder(it)));
        objects.iter().for_each(|saved| sandbox.add(saved));

        // Applying a claim or a volume again leaves it as it is.
        let is_kept = |saved: &SavedObject| {
            let kinds = [
                Kind::PersistentVolume,
                Kind::PersistentVolumeClaim,
                Kind::ResourceClaim,
            ];
            kinds.contains(&saved.kind()) && sandbox.cluster().object(&saved.object.key).is_some()
        };
        let controllers = (input.workloads.iter()).filter_map(|one| one.controller.as_ref());
        let (volume_claims, others): (Vec<_>, Vec<_>) = (input.objects.iter().chain(controllers))
            .filter(|saved| !is_kept(saved))
            .partition(|saved| saved.kind() == Kind::PersistentVolumeClaim);
        others.iter().for_each(|saved| sandbox.add(saved));
        let device_claims = others.iter().filter(|it| it.kind() == Kind::ResourceClaim);
        (sandbox.new_claims).extend(device_claims.map(|it| it.object.clone()));
        for saved in volume_claims {
            let is_new = sandbox.cluster().object(&saved.object.key).is_none();
            let claim =
                (sandbox.claims).create_volume_claim(&mut sandbox.fork.cluster, saved.value())?;
            sandbox.new_claims.extend(is_new.then_some(claim));
        }
        sandbox.settle_budgets(objects.into_iter().chain(others));
        Ok(sandbox)
    }

    /// Does the disruption controller's work for the budgets that have no status, or an outdated one.
    fn settle_budgets<'o>(&mut self, objects: impl Iterator<Item = &'o SavedObject>) {
        let mut pods_by_namespace = HashMap::<_, Vec<_>>::default();
        for saved in objects.filter(|it| it.kind() == Kind::PodDisruptionBudget) {
            let Object { key, mut body } = saved.object.clone();
            if let Body::DisruptionBudget(budget) = &mut body
                && (!budget.has_status || budget.is_stale)
            {
                let own = (self.cluster().pods()).filter(|pod| pod.namespace == key.namespace);
                let pods = (pods_by_namespace.entry(key.namespace.clone()))
                    .or_insert_with(|| own.cloned().collect());
                *budget = budgets::settled(budget, &saved.value()["spec"], pods);
            }
            self.fork.cluster.apply(Object { key, body });
        }
    }

    pub fn cluster(&self) -> &Cluster {
        &self.fork.cluster
    }

    pub fn nodes(&self) -> &Nodes {
        self.fork.cluster.nodes()
    }

    pub(super) fn add(&mut self, saved: &SavedObject) {
        self.claims.learn(saved);
        self.fork.cluster.apply(saved.object.clone());
    }

    /// Makes a pod's claims. The pod itself is not added.
    pub fn prepare(&mut self, replica: Replica) -> Result<Arc<Pod>, FieldError> {
        Ok(self.claims.prepare(&mut self.fork.cluster, replica)?.0)
    }

    /// Deletes a pod, and frees what it alone had claimed.
    pub fn delete(&mut self, pod: &Pod) {
        self.remove(pod, self.saved_pods.contains(&pod.uid));
    }

    /// A pod that `comes_back` with the same UID gets new claims for its ephemeral volumes.
    pub(super) fn remove(&mut self, pod: &Pod, comes_back: bool) {
        let cluster = &mut self.fork.cluster;
        cluster.remove(&pod.key());
        free_devices(cluster, pod);
        for claim in free_volumes(cluster, pod).iter().filter(|_| comes_back) {
            self.claims.add_volume_claim(cluster, claim);
        }
    }

    /// Takes back whatever `change` does, unless `is_kept` holds for its result.
    pub fn trying<T>(
        &mut self,
        change: impl FnOnce(&mut Self) -> T,
        is_kept: impl FnOnce(&T) -> bool,
    ) -> T {
        let savepoint = self.fork.cluster.save();
        let result = change(self);
        self.fork.cluster.finish(savepoint, is_kept(&result));
        result
    }
}
