//! Whether two pod templates are the same, once the API server has filled in its defaults.
//!
//! A default that is missing here makes equal templates differ. Their update is then played for
//! nothing, which errs on the safe side.

use std::collections::BTreeMap;

use ring::digest::{SHA256, digest};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::model::json::{items_mut, remove, text};
use crate::model::{
    CONTAINER_LISTS, DEFAULT_SCHEDULER, Quantity, ROLLOUT_HASH, TEMPLATE_HASH, WorkloadName,
};

/// `kubectl rollout restart` sets it, and `kubectl apply` leaves it in place.
const RESTARTED_AT: &str = "kubectl.kubernetes.io/restartedAt";

/// Those of controllers' whole templates, of which a snapshot keeps only part.
#[derive(Default, Deserialize, Serialize)]
pub struct Fingerprints(pub BTreeMap<String, String>);

impl Fingerprints {
    fn key(controller: &Value) -> String {
        WorkloadName::from_metadata(text(controller, "/kind"), &controller["metadata"]).to_string()
    }

    /// Takes any object. A controller without pods needs none.
    pub fn learn(&mut self, object: &Value) {
        let has_revisions =
            ["DaemonSet", "ReplicaSet", "StatefulSet"].contains(&text(object, "/kind"));
        if has_revisions && object["spec"]["replicas"] != 0 {
            self.0
                .extend(of_controller(object).map(|it| (Self::key(object), it)));
        }
    }

    pub fn of(&self, controller: &Value) -> Option<&String> {
        self.0.get(&Self::key(controller))
    }
}

/// That of a template which is about to be applied.
pub fn of_template(template: &Value) -> String {
    let mut template = template.clone();
    remove(
        &mut template,
        "/metadata/labels",
        &[TEMPLATE_HASH, ROLLOUT_HASH],
    );
    if template["spec"]["restartPolicy"] == "Always" {
        remove(&mut template, "/spec", &["restartPolicy"]);
    }
    if template["spec"]["serviceAccountName"].is_string() {
        remove(&mut template, "/spec", &["serviceAccount"]);
    }
    for list in CONTAINER_LISTS {
        for container in items_mut(&mut template, list) {
            if container["imagePullPolicy"] == default_pull_policy(text(container, "/image")) {
                remove(container, "", &["imagePullPolicy"]);
            }
        }
    }
    drop_defaults(&mut template);
    template.sort_all_objects();
    let hash = digest(&SHA256, template.to_string().as_bytes());
    let bytes = hash.as_ref().iter().take(8);
    bytes.map(|it| format!("{it:02x}")).collect()
}

/// That of a controller which has its whole template.
pub fn of_controller(controller: &Value) -> Option<String> {
    let mut template = controller.pointer("/spec/template")?.clone();
    remove(&mut template, "/metadata/annotations", &[RESTARTED_AT]);
    Some(of_template(&template))
}

fn default_pull_policy(image: &str) -> &'static str {
    let name = image.rsplit('/').next().unwrap_or_default();
    let tagged = name.split('@').next().unwrap_or_default();
    match tagged.ends_with(":latest") || !name.contains(':') {
        true => "Always",
        false => "IfNotPresent",
    }
}

fn default_of(field: &str) -> Option<Value> {
    Some(match field {
        "annotations" | "labels" | "metadata" | "nodeSelector" | "resources"
        | "securityContext" => json!({}),
        "hostIPC" | "hostNetwork" | "hostPID" | "readOnly" | "stdin" | "tty" => json!(false),
        "priorityClassName" | "subPath" | "type" | "value" => json!(""),
        "apiVersion" => json!("v1"),
        "defaultMode" => json!(0o644),
        "divisor" => json!("0"),
        "dnsPolicy" => json!("ClusterFirst"),
        "expirationSeconds" => json!(3600),
        "failureThreshold" => json!(3),
        "initialDelaySeconds" => json!(0),
        "periodSeconds" => json!(10),
        "protocol" => json!("TCP"),
        "schedulerName" => json!(DEFAULT_SCHEDULER),
        "scheme" => json!("HTTP"),
        "successThreshold" | "timeoutSeconds" => json!(1),
        "terminationGracePeriodSeconds" => json!(30),
        "terminationMessagePath" => json!("/dev/termination-log"),
        "terminationMessagePolicy" => json!("File"),
        "volumeMode" => json!("Filesystem"),
        _ => return None,
    })
}

fn drop_defaults(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(drop_defaults),
        Value::Object(fields) => fields.retain(|name, field| {
            match (name.as_str(), &mut *field) {
                // The keys of these are the user's own.
                (
                    "annotations" | "labels" | "matchLabels" | "nodeSelector" | "volumeAttributes",
                    _,
                ) => {}
                ("limits" | "requests", Value::Object(amounts)) => {
                    amounts.values_mut().for_each(spell_alike)
                }
                ("sizeLimit", amount) => spell_alike(amount),
                (_, field) => drop_defaults(field),
            }
            let is_empty = field.is_null() || field.as_array().is_some_and(Vec::is_empty);
            !is_empty && default_of(name).as_ref() != Some(field)
        }),
        _ => {}
    }
}

/// The API server stores `0.5` as `500m`.
fn spell_alike(amount: &mut Value) {
    if let Ok(quantity) = Quantity::deserialize(&*amount) {
        *amount = quantity.millis().into();
    }
}
