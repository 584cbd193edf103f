//! What controllers do with a pod's claims: make them and bind them before the pod is scheduled,
//! and free them once it has gone.

use std::cmp::Reverse;
use std::sync::Arc;

use foldhash::HashMap;
use serde_json::{Value, json};

use crate::cluster::Cluster;
use crate::model::devices::{DeviceClaim, DeviceObject};
use crate::model::json::{items, namespace, push, remove, set, set_default, set_name, text};
use crate::model::storage::{StorageObject, Volume, VolumeClaim};
use crate::model::{
    Body, FieldError, Kind, Object, ObjectKey, Pod, PodDeviceClaim, SavedObject, Sym,
};
use crate::workload::Replica;

const TEMPLATE_NAME: &str = "resourceClaimTemplateName";
const DEFAULT_CLASS: [&str; 2] = [
    "storageclass.kubernetes.io/is-default-class",
    "storageclass.beta.kubernetes.io/is-default-class",
];

/// Changes claims and volumes only in the cluster, so the end of a transaction undoes that.
#[derive(Default)]
pub struct ClaimControllers {
    /// The StorageClasses that are marked as the default, each with the time of its creation.
    default_classes: HashMap<Arc<str>, String>,
    /// The PersistentVolumes that were available at the start.
    volumes: Vec<Sym>,
    templates: HashMap<ObjectKey, Value>,
    /// Whether a volume was provisioned without regard to a pod, and so in a zone unknown here.
    has_provisioned: bool,
    pub(super) has_seen_devices: bool,
}

fn read(kind: Kind, claim: &Value) -> Result<Object, FieldError> {
    Object::from_json(kind, &claim.to_string()).map_err(|error| {
        let (kind, name) = (kind.api().kind, text(claim, "/metadata/name"));
        FieldError::new("", format!("its {kind} {name}: {error}"))
    })
}

/// The claim that a controller makes from a template, for the `entry` of the pod that names it.
fn owned_claim(pod: &Value, entry: &Value, template: &Value) -> Value {
    let [name, namespace, uid] =
        ["/name", "/namespace", "/uid"].map(|at| text(&pod["metadata"], at));
    let (mut claim, own_name) = (template.clone(), format!("{name}-{}", text(entry, "/name")));
    let owner =
        json!({"apiVersion": "v1", "kind": "Pod", "name": name, "uid": uid, "controller": true});
    set_name(&mut claim, namespace, &own_name);
    let own_uid = format!("{uid}/{own_name}");
    set(&mut claim, &["metadata", "uid"], own_uid);
    set(&mut claim, &["metadata", "ownerReferences"], vec![owner]);
    claim
}

impl ClaimControllers {
    /// What the reader of a result must know about its new volumes.
    pub fn note(&self) -> Option<String> {
        let note = "New volumes with volumeBindingMode: Immediate are assumed to be reachable from every node that their StorageClass allows. The real provisioner may pick one zone.";
        self.has_provisioned.then(|| note.to_owned())
    }

    pub fn learn(&mut self, saved: &SavedObject) {
        let Object { key, body } = &saved.object;
        match body {
            Body::Storage(StorageObject::Class(_)) => {
                let metadata = &saved.value()["metadata"];
                self.default_classes.remove(&key.id);
                if (DEFAULT_CLASS.iter()).any(|mark| metadata["annotations"][mark] == "true") {
                    let created = text(metadata, "/creationTimestamp").to_owned();
                    self.default_classes.insert(key.id.clone(), created);
                }
            }
            Body::Storage(StorageObject::Volume(volume)) if volume.is_available => {
                self.volumes.push(volume.name.clone())
            }
            Body::Device(DeviceObject::Slice(_)) => self.has_seen_devices = true,
            Body::Device(DeviceObject::Template) => {
                drop(self.templates.insert(key.clone(), saved.value()))
            }
            _ => {}
        }
    }

    /// Each entry of the pod's `resourceClaims` whose claim has yet to be made, with its template if that exists.
    fn awaited_claims<'a>(
        &'a self,
        pod: &'a Value,
    ) -> impl Iterator<Item = (&'a Value, Option<&'a Value>)> {
        let statuses = items(pod, "/status/resourceClaimStatuses");
        let is_awaited = |entry: &&Value| statuses.iter().all(|it| it["name"] != entry["name"]);
        let awaited = items(pod, "/spec/resourceClaims").iter().filter(is_awaited);
        awaited.filter_map(|entry| {
            let (namespace, name) = (namespace(&pod["metadata"]), entry[TEMPLATE_NAME].as_str()?);
            let key = ObjectKey::new(Kind::ResourceClaimTemplate, namespace, name, "");
            Some((entry, self.templates.get(&key)))
        })
    }

    /// Says which ResourceClaimTemplate of the pod does not exist, if one does not.
    pub fn missing_template(&self, pod: &Value) -> Option<String> {
        let (entry, _) = self.awaited_claims(pod).find(|(_, it)| it.is_none())?;
        let (name, namespace) = (entry[TEMPLATE_NAME].as_str()?, namespace(&pod["metadata"]));
        Some(format!(
            "Its claim cannot be made: there is no ResourceClaimTemplate {name} in the namespace {namespace}."
        ))
    }

    /// Makes a pod's claims, but does not add the pod. Returns it with its new claims.
    pub fn prepare(
        &mut self,
        cluster: &mut Cluster,
        replica: Replica,
    ) -> Result<(Arc<Pod>, Vec<Object>), FieldError> {
        let (mut pod, mut claims) = match replica {
            Replica::Ready(pod) => return Ok((pod, Vec::new())),
            Replica::WithClaims { pod, volume_claims } => (pod, volume_claims),
        };
        let namespace = Sym::new(text(&pod, "/metadata/namespace"));
        // A StatefulSet's pod takes over the claims of the one before it.
        claims.retain(|claim| {
            let name = Sym::new(text(claim, "/metadata/name"));
            cluster.storage().claim(&namespace, &name).is_none()
        });
        for volume in items(&pod, "/spec/volumes") {
            let template = volume.pointer("/ephemeral/volumeClaimTemplate");
            claims.extend(template.map(|template| owned_claim(&pod, volume, template)));
        }
        let mut created = Vec::new();
        for claim in claims {
            created.push(self.create_volume_claim(cluster, claim)?);
        }
        let mut statuses = Vec::new();
        for (entry, template) in self.awaited_claims(&pod) {
            let Some(template) = template else { continue };
            let claim = owned_claim(&pod, entry, &template["spec"]);
            statuses.push(
                json!({"name": entry["name"], "resourceClaimName": claim["metadata"]["name"]}),
            );
            let claim = read(Kind::ResourceClaim, &claim)?;
            cluster.apply(claim.clone());
            created.push(claim);
        }
        for status in statuses {
            push(&mut pod, &["status", "resourceClaimStatuses"], status);
        }
        Ok((Arc::new(Pod::from_json(&pod.to_string())?), created))
    }

    pub fn create_volume_claim(
        &mut self,
        cluster: &mut Cluster,
        mut claim: Value,
    ) -> Result<Object, FieldError> {
        let [namespace, name] = ["/namespace", "/name"].map(|at| text(&claim["metadata"], at));
        let uid = format!("{namespace}/{name}");
        set_default(&mut claim, &["metadata", "uid"], uid);
        remove(&mut claim, "", &["status"]);
        // Of several default classes, the API server takes the newest.
        let classes = self.default_classes.iter();
        if let Some((class, _)) = classes.max_by_key(|(name, created)| (*created, Reverse(*name))) {
            set_default(&mut claim, &["spec", "storageClassName"], &**class);
        }
        let created = read(Kind::PersistentVolumeClaim, &claim)?;
        if let Body::Storage(StorageObject::Claim(claim)) = &created.body {
            self.add_volume_claim(cluster, claim);
        }
        Ok(created)
    }

    /// Binds the claim too, unless its class waits until a pod has a node.
    pub fn add_volume_claim(&mut self, cluster: &mut Cluster, claim: &VolumeClaim) {
        match self.immediate_volume(cluster, claim) {
            Some(volume) => (volume.bind(claim).into_iter()).for_each(|it| cluster.apply(it)),
            None => cluster.apply(claim.clone().into()),
        }
    }

    /// The volume that a claim names, else the smallest that suits it, else a new one.
    fn immediate_volume(&mut self, cluster: &Cluster, claim: &VolumeClaim) -> Option<Volume> {
        let storage = cluster.storage();
        let available = |name: &Sym| storage.volume(name).filter(|it| it.is_available);
        if let Some(name) = &claim.volume_name {
            return available(name).cloned();
        }
        let class = storage.class(&claim.wants.class);
        if class.is_some_and(|class| class.waits_for_consumer) {
            return None;
        }
        let suits = |it: &&Volume| it.suits(claim) && (it.claim.is_none() || it.is_kept_for(claim));
        let suiting = self.volumes.iter().filter_map(available).filter(suits);
        if let Some(volume) = suiting.min_by_key(|it| (it.offers.size, &it.name)) {
            return Some(volume.clone());
        }
        let class = class.filter(|class| class.can_provision())?;
        self.has_provisioned = true;
        let nodes = class.allowed_nodes.clone();
        Some(Volume::provisioned(claim, class, nodes))
    }
}

/// Deletes the claims of a pod's ephemeral volumes, and those volumes. Returns the claims that a
/// replacement of the pod would start with.
pub fn free_volumes(cluster: &mut Cluster, pod: &Pod) -> Vec<VolumeClaim> {
    let claims = cluster.storage().claims_of(pod);
    let own = claims.filter(|claim| pod.is(claim.controller.as_ref()));
    let mut own: Vec<_> = own.cloned().collect();
    for claim in &mut own {
        cluster.remove(&Object::from(claim.clone()).key);
        if let Some(volume) = claim.volume_name.take() {
            cluster.remove(&ObjectKey::new(Kind::PersistentVolume, "", &volume, ""));
        }
        (claim.is_bound, claim.is_lost, claim.selected_node) = (false, false, None);
    }
    own
}

/// Frees the devices that only this pod was using. The pod must have left the cluster already.
pub fn free_devices(cluster: &mut Cluster, pod: &Pod) {
    let key = |name: &str| ObjectKey::new(Kind::ResourceClaim, &pod.namespace, name, "");
    for name in (pod.spec.device_claims.iter()).filter_map(PodDeviceClaim::name) {
        if let Some(claim) = cluster.devices().claim(&pod.namespace, name)
            && claim.allocation.is_some()
            && (pod.is(claim.controller.as_ref()) || !is_in_use(cluster, &pod.namespace, claim))
        {
            let body = Body::Device(DeviceObject::Claim(claim.deallocated().into()));
            let key = key(name);
            cluster.apply(Object { key, body });
        }
    }
    // kube-scheduler makes the claim for extended resources anew for each pod.
    if !pod.spec.demand.to_fit.scalars.is_empty()
        && let Some(claim) = cluster.devices().extended_resource_claim(pod)
    {
        // One that nodesift has allocated is stored with the pod's UID after its name.
        let with_uid = format!("{}-{}", claim.name, pod.uid);
        for name in [claim.name.to_string(), with_uid] {
            cluster.remove(&key(&name));
        }
    }
}

/// Whether a pod that has a node names the claim.
fn is_in_use(cluster: &Cluster, namespace: &Sym, claim: &DeviceClaim) -> bool {
    let (nodes, entry) = (cluster.nodes(), PodDeviceClaim::Named(claim.name.clone()));
    // Most devices can be used from one node only, so no other node has a user.
    let reach = (claim.allocation.as_ref()).and_then(|it| it.nodes.named_nodes());
    let ids: Vec<_> = match reach {
        Some(names) => names.iter().filter_map(|name| nodes.id(name)).collect(),
        None => nodes.ids().collect(),
    };
    let mut pods = ids.iter().flat_map(|&id| nodes.pods(id));
    pods.any(|pod| pod.namespace == *namespace && pod.spec.device_claims.contains(&entry))
}
