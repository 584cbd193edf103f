//! What controllers do for a pod before it is scheduled: make its claims, and bind those that
//! do not wait for it.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use serde::Deserialize;
use serde_json::{Value, json};

use super::Entry;
use crate::model::json::{items, push, remove, set, set_default, text};
use crate::model::storage::{BIND_COMPLETED, CLASS_ANNOTATION, makes_volumes};
use crate::model::{FieldError, Kind, Labels, Object, ObjectKey, Quantity, Selector};

const DEFAULT_CLASS: [&str; 2] = [
    "storageclass.kubernetes.io/is-default-class",
    "storageclass.beta.kubernetes.io/is-default-class",
];

#[derive(Default)]
pub struct ClaimControllers {
    /// Of volumes and of devices.
    existing: HashSet<ObjectKey>,
    classes: BTreeMap<String, Value>,
    /// Shared until one is taken, so that a trial can put them back.
    pub available_volumes: Arc<BTreeMap<String, Value>>,
    templates: HashMap<ObjectKey, Value>,
    /// Whether a volume was provisioned without regard to a pod, and so in a zone unknown here.
    pub has_provisioned: bool,
}

fn key_of(kind: Kind, object: &Value) -> ObjectKey {
    let [namespace, name] = ["/metadata/namespace", "/metadata/name"].map(|at| text(object, at));
    ObjectKey::new(kind, namespace, name, "")
}

fn object(kind: Kind, value: &Value) -> Result<Object, FieldError> {
    Object::from_json(kind, &value.to_string()).map_err(|error| {
        let (kind, name) = (kind.api().kind, text(value, "/metadata/name"));
        FieldError::new("", format!("its {kind} {name}: {error}"))
    })
}

impl ClaimControllers {
    pub fn learn(&mut self, entry: &Entry) {
        let key = &entry.object.key;
        match key.kind {
            Kind::StorageClass => drop(self.classes.insert(key.id.to_string(), entry.value())),
            Kind::ResourceClaimTemplate => drop(self.templates.insert(key.clone(), entry.value())),
            Kind::PersistentVolumeClaim | Kind::ResourceClaim => {
                self.existing.insert(key.clone());
            }
            Kind::PersistentVolume => {
                self.existing.insert(key.clone());
                let volume = entry.value();
                if volume["status"]["phase"] == "Available" {
                    Arc::make_mut(&mut self.available_volumes).insert(key.id.to_string(), volume);
                }
            }
            _ => {}
        }
    }

    /// Whether this is a claim or volume of the cluster, which applying it again leaves bound.
    pub fn exists(&self, key: &ObjectKey) -> bool {
        self.existing.contains(key)
    }

    /// Makes the claims of a pod's ephemeral volumes and device templates, and names the latter
    /// in its status.
    pub fn provide(&mut self, pod: &mut Value) -> Result<Vec<Object>, FieldError> {
        let [name, namespace, uid] = ["/metadata/name", "/metadata/namespace", "/metadata/uid"]
            .map(|pointer| text(pod, pointer).to_owned());
        let owned = |template: &Value, entry: &Value| {
            let mut claim = template.clone();
            let own_name = format!("{name}-{}", text(entry, "/name"));
            let owner = json!({"apiVersion": "v1", "kind": "Pod", "name": name, "uid": uid, "controller": true});
            set(
                &mut claim,
                &["metadata", "uid"],
                format!("{uid}/{own_name}"),
            );
            set(&mut claim, &["metadata", "name"], own_name);
            set(&mut claim, &["metadata", "namespace"], &*namespace);
            set(&mut claim, &["metadata", "ownerReferences"], vec![owner]);
            claim
        };
        let mut objects = Vec::new();
        for volume in items(pod, "/spec/volumes") {
            if let Some(template) = volume.pointer("/ephemeral/volumeClaimTemplate") {
                objects.extend(self.create_volume_claim(owned(template, volume))?);
            }
        }
        for entry in items(pod, "/spec/resourceClaims").to_vec() {
            let template = text(&entry, "/resourceClaimTemplateName");
            let key = ObjectKey::new(Kind::ResourceClaimTemplate, &namespace, template, "");
            if let Some(template) = self.templates.get(&key) {
                let claim = owned(&template["spec"], &entry);
                let status =
                    json!({"name": entry["name"], "resourceClaimName": claim["metadata"]["name"]});
                push(pod, &["status", "resourceClaimStatuses"], status);
                objects.push(object(Kind::ResourceClaim, &claim)?);
            }
        }
        Ok(objects)
    }

    /// Creates a claim unless the cluster has one of its name.
    pub fn ensure_volume_claim(&mut self, claim: Value) -> Result<Vec<Object>, FieldError> {
        if self.exists(&key_of(Kind::PersistentVolumeClaim, &claim)) {
            return Ok(Vec::new());
        }
        self.create_volume_claim(claim)
    }

    /// The claim, and its volume if it gets one at once.
    pub fn create_volume_claim(&mut self, mut claim: Value) -> Result<Vec<Object>, FieldError> {
        let key = key_of(Kind::PersistentVolumeClaim, &claim);
        remove(&mut claim, "", &["status"]);
        let uid = format!("{}/{}", key.namespace, key.id);
        set_default(&mut claim, &["metadata", "uid"], uid);
        let annotated = &claim["metadata"]["annotations"][CLASS_ANNOTATION];
        if let Some(class) = annotated
            .as_str()
            .or(self.default_class())
            .map(str::to_owned)
        {
            set_default(&mut claim, &["spec", "storageClassName"], class);
        }
        let mut objects = Vec::new();
        if let Some(mut volume) = self.immediate_volume(&claim) {
            let reference = json!({"namespace": key.namespace, "name": key.id, "uid": claim["metadata"]["uid"]});
            set(&mut volume, &["spec", "claimRef"], reference);
            set(&mut volume, &["status", "phase"], "Bound");
            set(
                &mut claim,
                &["spec", "volumeName"],
                text(&volume, "/metadata/name"),
            );
            set(
                &mut claim,
                &["metadata", "annotations", BIND_COMPLETED],
                "yes",
            );
            set(&mut claim, &["status", "phase"], "Bound");
            objects.push(object(Kind::PersistentVolume, &volume)?);
        }
        objects.push(object(Kind::PersistentVolumeClaim, &claim)?);
        self.existing.insert(key);
        Ok(objects)
    }

    /// Of several, the newest.
    fn default_class(&self) -> Option<&str> {
        let classes = self.classes.iter().rev();
        let marked = classes.filter(|(_, class)| {
            DEFAULT_CLASS
                .iter()
                .any(|key| class["metadata"]["annotations"][key] == "true")
        });
        let newest = marked.max_by_key(|(_, class)| text(class, "/metadata/creationTimestamp"));
        newest.map(|(name, _)| name.as_str())
    }

    /// The volume that a claim names, else the smallest that suits it, else a new one.
    fn immediate_volume(&mut self, claim: &Value) -> Option<Value> {
        let named = text(claim, "/spec/volumeName");
        if !named.is_empty() {
            return Arc::make_mut(&mut self.available_volumes).remove(named);
        }
        let class = self.classes.get(text(claim, "/spec/storageClassName"));
        if class.is_some_and(|class| class["volumeBindingMode"] == "WaitForFirstConsumer") {
            return None;
        }
        let suiting = (self.available_volumes.iter()).filter(|(_, volume)| suits(volume, claim));
        if let Some((name, _)) = suiting.min_by_key(|(_, volume)| size(volume, "/spec/capacity")) {
            let name = name.clone();
            return Arc::make_mut(&mut self.available_volumes).remove(&name);
        }
        let volume = provision(class?, claim)?;
        self.has_provisioned = true;
        Some(volume)
    }
}

fn size(object: &Value, list: &str) -> Quantity {
    let amount = object.pointer(&format!("{list}/storage"));
    (amount.and_then(|amount| Quantity::deserialize(amount).ok())).unwrap_or_default()
}

fn suits(volume: &Value, claim: &Value) -> bool {
    let is_block = |object: &Value| object["spec"]["volumeMode"] == "Block";
    let labels = Labels::deserialize(&volume["metadata"]["labels"]).unwrap_or_default();
    let selector = Selector::deserialize(&claim["spec"]["selector"]).unwrap_or_default();
    let (modes, holder) = (
        items(volume, "/spec/accessModes"),
        &volume["spec"]["claimRef"],
    );
    let is_holder = |field: &str| holder[field] == claim["metadata"][field];
    text(volume, "/spec/storageClassName") == text(claim, "/spec/storageClassName")
        && (holder.is_null() || (is_holder("name") && is_holder("namespace")))
        && size(volume, "/spec/capacity") >= size(claim, "/spec/resources/requests")
        && is_block(volume) == is_block(claim)
        && selector.matches(&labels)
        && (items(claim, "/spec/accessModes").iter()).all(|mode| modes.contains(mode))
}

/// A volume that any node in the class's `allowedTopologies` can reach.
fn provision(class: &Value, claim: &Value) -> Option<Value> {
    let driver = text(class, "/provisioner");
    if !makes_volumes(driver) {
        return None;
    }
    let name = format!("pvc-{}", text(claim, "/metadata/uid"));
    let mut volume = json!({
        "metadata": {"name": name},
        "spec": {
            "storageClassName": class["metadata"]["name"],
            "capacity": claim["spec"]["resources"]["requests"],
            "accessModes": claim["spec"]["accessModes"],
            "csi": {"driver": driver, "volumeHandle": name},
        },
    });
    for topology in items(class, "/allowedTopologies") {
        let requirement =
            |one: &Value| json!({"key": one["key"], "operator": "In", "values": one["values"]});
        let requirements: Value = items(topology, "/matchLabelExpressions")
            .iter()
            .map(requirement)
            .collect();
        let terms = ["spec", "nodeAffinity", "required", "nodeSelectorTerms"];
        push(
            &mut volume,
            &terms,
            json!({"matchExpressions": requirements}),
        );
    }
    Some(volume)
}

/// The references to those that keep a claim as it is.
pub fn users(kind: Kind, claim: &Value) -> &[Value] {
    match kind {
        Kind::ResourceClaim => items(claim, "/status/reservedFor"),
        _ => items(claim, "/metadata/ownerReferences"),
    }
}

/// A claim as it is once these pods have gone: a device claim that only they used is free again,
/// and an ephemeral volume's claim is made anew. `None` if they leave it as it is.
pub fn released(entry: &Entry, has_gone: impl Fn(&str) -> bool) -> Option<Value> {
    let mut claim = entry.value();
    let users = users(entry.kind(), &claim);
    if users.is_empty() || !users.iter().all(|user| has_gone(text(user, "/uid"))) {
        return None;
    }
    remove(&mut claim, "", &["status"]);
    remove(&mut claim, "/spec", &["volumeName"]);
    remove(&mut claim, "/metadata", &["annotations"]);
    Some(claim)
}
