//! Evicting a pod, and placing its replacement as the config would.

use std::sync::Arc;

use foldhash::HashMap;
use jiff::Timestamp;

use crate::cluster::{Cluster, NodeId};
use crate::engine::Settings;
use crate::framework::Failure;
use crate::model::devices::DeviceObject;
use crate::model::json::{items, text};
use crate::model::{Body, FieldError, Kind, Object, ObjectKey, Pod, Sym, Uid};
use crate::planner::{Placer, Ties, attempt};
use crate::tools::explain::summary;
use crate::tools::simulate::{Entry, Inventory, released};

pub struct Mover {
    settings: Arc<Settings>,
    now: Timestamp,
    /// For each pod that has a controller, the one that its controller would create. It keeps the UID.
    replacements: HashMap<Uid, Arc<Pod>>,
    /// The device claims that a pod alone uses, as they are once it has gone.
    freed_claims: HashMap<Uid, Vec<Object>>,
}

impl Mover {
    pub fn new(
        settings: Arc<Settings>,
        inventory: &Inventory,
        now: Timestamp,
    ) -> Result<Self, FieldError> {
        let mut freed_claims = HashMap::<Uid, Vec<_>>::default();
        for entry in inventory.of_kind(Kind::ResourceClaim) {
            if let ([user], Some(claim)) = (
                items(&entry.value(), "/status/reservedFor"),
                released(entry, |_| true),
            ) {
                let freed = Entry::new(Kind::ResourceClaim, &claim)?.object;
                freed_claims
                    .entry(text(user, "/uid").into())
                    .or_default()
                    .push(freed);
            }
        }
        Ok(Self {
            settings,
            now,
            replacements: HashMap::default(),
            freed_claims,
        })
    }

    /// For a pod that its controller would create again. Its node is drained only if it may move.
    pub fn learn(&mut self, pod: &Pod, json: &Arc<str>) {
        let replacement = Pod {
            document: Some(json.clone()),
            ..pod.replacement()
        };
        self.replacements
            .insert(pod.uid.clone(), Arc::new(replacement));
    }

    /// Those of a node's pods that would move, as their replacements.
    pub fn movers_on(&self, cluster: &Cluster, node: NodeId) -> Vec<Arc<Pod>> {
        let on_node = cluster.nodes().pods(node).iter();
        on_node
            .filter_map(|pod| self.replacements.get(&pod.uid).cloned())
            .collect()
    }

    /// Whether nodesift knows every rule by which kube-scheduler would judge the pod.
    pub fn judges_fully(&self, cluster: &mut Cluster, pod: &Pod) -> bool {
        let has_claims = !pod.spec.device_claims.is_empty() || !pod.spec.volumes.is_empty();
        let profile = self.settings.profile_for(pod);
        pod.spec.unmodelled.is_empty()
            && (!has_claims
                || attempt(cluster, profile, pod, self.now, |it| {
                    profile
                        .filters
                        .iter()
                        .all(|one| one.plugin.models(it.cycle()))
                }))
    }

    pub fn evict(&self, cluster: &mut Cluster, pod: &Pod) {
        cluster.forget(&pod.uid);
        for claim in self.freed_claims.get(&pod.uid).into_iter().flatten() {
            // kube-scheduler makes this one afresh for each pod.
            match &claim.body {
                Body::Device(DeviceObject::Claim(it)) if it.is_for_extended_resources => {
                    cluster.remove(&claim.key)
                }
                _ => cluster.apply(claim.clone()),
            }
        }
        // One from an earlier move in this plan.
        let own = (!pod.spec.demand.to_fit.scalars.is_empty())
            .then(|| cluster.devices().extended_resource_claim(pod));
        if let Some(name) = own
            .flatten()
            .map(|claim| format!("{}-{}", claim.name, pod.uid))
        {
            cluster.remove(&ObjectKey::new(
                Kind::ResourceClaim,
                &pod.namespace,
                &name,
                "",
            ));
        }
    }

    pub fn place(
        &self,
        cluster: &mut Cluster,
        pod: &Pod,
        candidates: &[NodeId],
        ties: Ties,
    ) -> Option<Sym> {
        let mut placer = Placer {
            candidates,
            ties,
            now: self.now,
            skips_startup: true,
        };
        placer
            .place(cluster, self.settings.profile_for(pod), pod)
            .ok()?
    }

    /// Goes round while any pod finds a node, since one may be waiting for its partner. Returns each
    /// pod's node, or a pod that got none.
    pub fn place_all(
        &self,
        cluster: &mut Cluster,
        mut pods: Vec<Arc<Pod>>,
        candidates: &[NodeId],
        mut rng: Option<&mut fastrand::Rng>,
    ) -> Result<Vec<(Arc<Pod>, Sym)>, Arc<Pod>> {
        let mut placed = Vec::new();
        while let Some(first) = pods.first().cloned() {
            let before = placed.len();
            for pod in std::mem::take(&mut pods) {
                let ties = rng.as_deref_mut().map_or(Ties::First, Ties::Random);
                match self.place(cluster, &pod, candidates, ties) {
                    Some(node) => placed.push((pod, node)),
                    None if pod.spec.pod_affinity.is_empty() && pod.spec.spread.is_empty() => {
                        return Err(pod);
                    }
                    None => pods.push(pod),
                }
            }
            if placed.len() == before {
                return Err(first);
            }
        }
        Ok(placed)
    }

    /// kube-scheduler's message for a pod that fits on none of these nodes.
    pub fn why_not(&self, cluster: &mut Cluster, pod: &Pod, candidates: &[NodeId]) -> String {
        let message = attempt(
            cluster,
            self.settings.profile_for(pod),
            pod,
            self.now,
            |attempt| {
                let filters = attempt.filters()?;
                let screened = filters.screen(candidates.to_vec())?;
                let rejections = filters
                    .rejections(&screened)
                    .map(|(_, rejection)| rejection);
                Ok(summary(candidates.len(), filters.rejects_pod(), rejections))
            },
        );
        message.unwrap_or_else(|failure: Failure| failure.to_string())
    }
}
