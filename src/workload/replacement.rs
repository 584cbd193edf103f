//! The pod that a controller would make in place of an evicted one.
//!
//! It is the controller's template as the API server would admit it today. The old pod shows what
//! webhooks add to that, such as a sidecar or a scheduler's name, so the template is laid over it.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;

use foldhash::HashMap;
use serde::Deserialize;
use serde_json::{Value, json};

use super::kinds::WorkloadKind;
use super::owners::ControllerObjects;
use super::pod_security::SecurityLevel;
use super::quota::{Charge, Quotas};
use crate::model::json::{
    CONTAINER_LISTS, containers, entry, fields, items, items_mut, push, remove, set, text,
};
use crate::model::{
    DEFAULT_SCHEDULER, Defaults, Pod, PodSpec, Quantity, REVISION_HASH, WorkloadName,
};

/// What a template may have had changed, if its controller does not replace its pods for that.
const EDITABLE: [&[&str]; 10] = [
    &["spec", "affinity", "nodeAffinity"],
    &["spec", "affinity", "podAffinity"],
    &["spec", "affinity", "podAntiAffinity"],
    &["spec", "hostNetwork"],
    &["spec", "overhead"],
    &["spec", "priorityClassName"],
    &["spec", "runtimeClassName"],
    &["spec", "schedulingGates"],
    &["spec", "securityContext"],
    &["spec", "topologySpreadConstraints"],
];
/// The VerticalPodAutoscaler sets it on the pods whose requests it chooses at admission.
const SIZED_BY_AUTOSCALER: &str = "vpaObservedContainers";

/// What like replicas have in common.
pub struct Replacement {
    /// One of the replacements. It has its JSON only if its spec differs from the old pod's.
    model: Pod,
    /// Why the API server would not create it.
    pub refusal: Option<String>,
    pub(super) charge: Charge,
    /// The strictest that it meets. One without a template is taken to meet any, since an older snapshot cannot tell.
    pub(super) security: SecurityLevel,
}

/// A pod's controller and spec, whether that was edited, and whether the template applies.
type Lineage = (Option<WorkloadName>, Arc<PodSpec>, bool, bool);

pub struct Replacer {
    pub controllers: ControllerObjects,
    pub quotas: Quotas,
    /// Whether a PriorityClass or RuntimeClass that is not known does not exist.
    pub(super) sees_classes: bool,
    defaults: Defaults,
    known: RefCell<HashMap<Lineage, Rc<Replacement>>>,
}

impl Replacement {
    /// It has the old pod's name and UID, and so its claims.
    pub fn of(&self, old: &Pod) -> Pod {
        Pod {
            spec: self.model.spec.clone(),
            reading: self.model.reading.clone(),
            node_name: self.model.node_name.clone(),
            document: self.model.document.clone(),
            ..old.replacement()
        }
    }

    pub fn is_gated(&self) -> bool {
        self.model.status.gated
    }
}

/// A StatefulSet's pod ends its name with it.
pub fn ordinal(pod: &Pod) -> Option<u64> {
    pod.name.rsplit_once('-')?.1.parse().ok()
}

impl Replacer {
    pub fn new(
        controllers: ControllerObjects,
        quotas: Quotas,
        defaults: Defaults,
        sees_classes: bool,
    ) -> Self {
        Self {
            controllers,
            quotas,
            sees_classes,
            defaults,
            known: RefCell::default(),
        }
    }

    /// `None` if the pod's JSON is missing or cannot be edited.
    pub fn like(&self, pod: &Pod, json: impl FnOnce() -> Option<Value>) -> Option<Rc<Replacement>> {
        let is_templated = self.controller_with_template(pod).is_some();
        let controller = WorkloadName::controller_of(pod);
        let lineage = (
            controller,
            pod.spec.clone(),
            pod.status.is_edited,
            is_templated,
        );
        if let Some(known) = self.known.borrow().get(&lineage) {
            return Some(known.clone());
        }
        let document = self.document(pod, json()?);
        let mut model = Pod::from_json(&document.to_string()).ok()?;
        let bounded = self.defaults.check_pod_bounds(&document, &model);
        let missing =
            (self.defaults.missing_runtime_class(&document)).filter(|_| self.sees_classes);
        let charge = (bounded.map_err(|error| error.to_string()))
            .and(missing.map_or(Ok(()), |it| Err(format!("there is no RuntimeClass {it}"))))
            .and_then(|()| self.quotas.checked_charge(&model, &document));
        if model.spec == pod.spec {
            (model.spec, model.document) = (pod.spec.clone(), None);
        }
        let made = Rc::new(Replacement {
            model,
            refusal: charge.as_ref().err().cloned(),
            charge: charge.unwrap_or_default(),
            security: match is_templated {
                true => SecurityLevel::of(&document),
                false => SecurityLevel::Restricted,
            },
        });
        // A pod without a controller is like no other.
        if lineage.0.is_some() {
            self.known.borrow_mut().insert(lineage, made.clone());
        }
        Some(made)
    }

    /// The replacement's JSON, from that of the old pod.
    pub fn document(&self, pod: &Pod, mut json: Value) -> Value {
        let claims = json.pointer("/status/resourceClaimStatuses").cloned();
        set(
            &mut json,
            &["status"],
            json!({"resourceClaimStatuses": claims}),
        );
        remove(&mut json, "/spec", &["nodeName"]);
        remove(&mut json, "/metadata", &["creationTimestamp", "generation"]);
        if let Some(controller) = self.controller_with_template(pod) {
            let mut template = controller["spec"]["template"].clone();
            set(&mut template, &["metadata", "namespace"], &*pod.namespace);
            set(&mut template, &["metadata", "labels"], json!(pod.labels));
            self.defaults.apply(&mut template);
            // Else a difference is a webhook's doing, or an edit of the template, and the larger counts.
            let is_resized = pod.status.is_edited
                && json["metadata"]["annotations"][SIZED_BY_AUTOSCALER].is_null();
            let may_be_edited = may_be_edited(pod, controller);
            overlay_containers(&mut json, &template, is_resized, may_be_edited);
            overlay_placement(&mut json, &template, may_be_edited);
        }
        self.defaults.apply_resources(&mut json);
        json
    }

    /// Whether the pod is a StatefulSet's, and its replacement would be of a newer revision.
    pub(super) fn would_be_updated(&self, pod: &Pod) -> bool {
        let newest = (self.controller_with_template(pod))
            .and_then(|it| it["status"]["updateRevision"].as_str());
        (newest.zip(pod.labels.text(REVISION_HASH))).is_some_and(|(newest, own)| newest != own)
    }

    /// Older snapshots hold no templates. Below its partition, a StatefulSet uses an earlier one.
    fn controller_with_template(&self, pod: &Pod) -> Option<&Value> {
        let controller = self.controllers.of(pod)?;
        let spec = &controller["spec"];
        let partition = spec["updateStrategy"]["rollingUpdate"]["partition"].as_u64();
        let first = spec["ordinals"]["start"].as_u64().unwrap_or(0);
        let is_held_back = (ordinal(pod).zip(partition))
            .is_some_and(|(own, partition)| own.saturating_sub(first) < partition);
        (spec["template"]["spec"].is_object() && !is_held_back).then_some(controller)
    }
}

/// Whether the template may be another than the one that the pod was made from.
fn may_be_edited(pod: &Pod, controller: &Value) -> bool {
    match WorkloadKind::of_controller(pod) {
        Some(WorkloadKind::Job) => false,
        Some(WorkloadKind::StatefulSet) => {
            let current = text(controller, "/status/updateRevision");
            pod.labels.text(REVISION_HASH) != Some(current)
        }
        _ => items(controller, "/metadata/ownerReferences").is_empty(),
    }
}

/// Unless the template `may_be_edited`, a field that both have differs only by a webhook's doing.
fn overlay(own: &mut Value, template: &Value, path: &[&str], may_be_edited: bool) {
    let at = |object: &Value| path.iter().fold(object, |it, key| &it[key]).clone();
    let wanted = at(template);
    if !wanted.is_null() && (may_be_edited || at(own).is_null()) {
        set(own, path, wanted);
    }
}

fn overlay_containers(pod: &mut Value, template: &Value, is_resized: bool, may_be_edited: bool) {
    for list in CONTAINER_LISTS {
        for wanted in items(template, list) {
            let mut own = items_mut(pod, list).iter_mut();
            match own.find(|it| it["name"] == wanted["name"]) {
                Some(own) => {
                    overlay_resources(own, wanted, is_resized);
                    for field in ["ports", "restartPolicy", "securityContext"] {
                        overlay(own, wanted, &[field], may_be_edited);
                    }
                }
                None => push(pod, &Vec::from_iter(list[1..].split('/')), wanted.clone()),
            }
        }
    }
    overlay_resources(entry(pod, &["spec"]), &template["spec"], is_resized);
}

/// `own` and `wanted` are containers, or the specs of pods.
fn overlay_resources(own: &mut Value, wanted: &Value, is_resized: bool) {
    let quantity = |value: &Value| Quantity::deserialize(value).ok();
    for list in ["requests", "limits"] {
        for (name, amount) in fields(&wanted["resources"][list], "") {
            let present = entry(own, &["resources", list, name]);
            if is_resized || present.is_null() || quantity(amount) > quantity(present) {
                present.clone_from(amount);
            }
        }
    }
}

fn overlay_placement(pod: &mut Value, template: &Value, may_be_edited: bool) {
    let spec = &template["spec"];
    for path in EDITABLE {
        overlay(pod, template, path, may_be_edited);
    }
    for (key, value) in fields(spec, "/nodeSelector") {
        set(pod, &["spec", "nodeSelector", key], value.clone());
    }
    if !text(spec, "/nodeName").is_empty() {
        set(pod, &["spec", "nodeName"], spec["nodeName"].clone());
    }
    if !["", DEFAULT_SCHEDULER].contains(&text(spec, "/schedulerName")) {
        set(
            pod,
            &["spec", "schedulerName"],
            spec["schedulerName"].clone(),
        );
    }
    for wanted in items(spec, "/volumes") {
        if (items(pod, "/spec/volumes").iter()).all(|own| own["name"] != wanted["name"]) {
            push(pod, &["spec", "volumes"], wanted.clone());
        }
    }
    if may_be_edited {
        // The admission plugin ExtendedResourceToleration adds one for each such resource.
        let is_for_resource = |toleration: &&Value| {
            let key = text(toleration, "/key");
            containers(pod).any(|it| !it["resources"]["limits"][key].is_null())
        };
        let added = items(pod, "/spec/tolerations")
            .iter()
            .filter(is_for_resource);
        let all = Vec::from_iter(items(spec, "/tolerations").iter().chain(added).cloned());
        set(pod, &["spec", "tolerations"], all);
    }
}
