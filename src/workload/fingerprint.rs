//! Whether two pod templates are the same, once the API server has filled in its defaults.
//!
//! A default that is missing here makes equal templates differ. Their update is then played for
//! nothing, which errs on the safe side.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::model::json::{CONTAINER_LISTS, items, items_mut, remove, set, text};
use crate::model::{DEFAULT_SCHEDULER, Quantity, ROLLOUT_HASH, TEMPLATE_HASH, WorkloadName};
use crate::text::short_hash;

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

/// A hash of the controller's template, and then its mark of a restart if it has one.
pub fn of_controller(controller: &Value) -> Option<String> {
    let mut template = controller.pointer("/spec/template")?.clone();
    let restart = template["metadata"]["annotations"][RESTARTED_AT]
        .as_str()
        .map(|it| format!(" {it}"));
    remove(&mut template, "/metadata/annotations", &[RESTARTED_AT]);
    remove_controllers_additions(&mut template);
    if template["spec"]["restartPolicy"] == "Always" {
        remove(&mut template, "/spec", &["restartPolicy"]);
    }
    if text(&template, "/spec/serviceAccountName").is_empty() {
        let older = template["spec"]["serviceAccount"].clone();
        set(&mut template, &["spec", "serviceAccountName"], older);
    }
    remove(&mut template, "/spec", &["serviceAccount"]);
    for list in CONTAINER_LISTS {
        for container in items_mut(&mut template, list) {
            if container["imagePullPolicy"] == default_pull_policy(text(container, "/image")) {
                remove(container, "", &["imagePullPolicy"]);
            }
        }
    }
    let claims = items(controller, "/spec/volumeClaimTemplates").iter();
    let mut all = json!([
        template,
        Value::from_iter(claims.map(|it| json!([it["metadata"]["name"], it["spec"]])))
    ]);
    drop_defaults(&mut all);
    all.sort_all_objects();
    Some(short_hash(&all.to_string(), 8) + &restart.unwrap_or_default())
}

/// Whether applying the `given` fingerprint's template leaves the `stored` one as it is.
pub fn keeps(stored: &str, given: &str) -> bool {
    stored == given || stored.split(' ').next() == Some(given)
}

/// A ReplicaSet's template has the label of its revision, and with Argo a term against the one before.
fn remove_controllers_additions(template: &mut Value) {
    remove(template, "/metadata/labels", &[TEMPLATE_HASH, ROLLOUT_HASH]);
    for (strength, term) in [("required", ""), ("preferred", "/podAffinityTerm")] {
        let list = format!(
            "/spec/affinity/podAntiAffinity/{strength}DuringSchedulingIgnoredDuringExecution"
        );
        if let Some(Value::Array(terms)) = template.pointer_mut(&list) {
            terms.retain(|it| {
                text(it, &format!("{term}/labelSelector/matchExpressions/0/key")) != ROLLOUT_HASH
            });
        }
    }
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
        "affinity" | "annotations" | "labels" | "limits" | "podAntiAffinity" | "requests"
        | "metadata" | "nodeSelector" | "resources" | "securityContext" => json!({}),
        "hostIPC" | "hostNetwork" | "hostPID" | "readOnly" | "stdin" | "tty" => json!(false),
        "apiVersion" => json!("v1"),
        "defaultMode" => json!(0o644),
        "dnsPolicy" => json!("ClusterFirst"),
        "expirationSeconds" => json!(3600),
        "failureThreshold" => json!(3),
        "divisor" | "hostPort" | "initialDelaySeconds" => json!(0),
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
                ("divisor" | "sizeLimit", amount) => spell_alike(amount),
                ("httpGet", probe) => {
                    if probe["path"] == "/" {
                        remove(probe, "", &["path"]);
                    }
                    drop_defaults(probe)
                }
                (_, field) => drop_defaults(field),
            }
            let is_empty = field.is_null() || field.as_array().is_some_and(Vec::is_empty);
            let is_blank = field == "" && name != "storageClassName";
            !is_empty && !is_blank && default_of(name).as_ref() != Some(field)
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

#[cfg(test)]
#[test]
fn what_the_api_server_stores_is_the_same_and_any_other_change_is_not() {
    let of = |container: Value, annotations: Value| {
        let template =
            json!({"metadata": {"annotations": annotations}, "spec": {"containers": [container]}});
        of_controller(&json!({"spec": {"template": template}})).unwrap()
    };
    let probe = |more: Value| json!({"image": "a:1", "livenessProbe": more});
    let stored =
        probe(json!({"httpGet": {"path": "/", "port": 80, "scheme": "HTTP"}, "periodSeconds": 10}));
    let stored = of(stored, json!({RESTARTED_AT: "then"}));
    for (given, restart, is_kept) in [
        (
            json!({"httpGet": {"port": 80, "host": ""}}),
            json!({}),
            true,
        ),
        (
            json!({"httpGet": {"port": 80}}),
            json!({RESTARTED_AT: "then"}),
            true,
        ),
        (
            json!({"httpGet": {"port": 80}}),
            json!({RESTARTED_AT: "now"}),
            false,
        ),
        (
            json!({"httpGet": {"port": 80, "path": "/up"}}),
            json!({}),
            false,
        ),
        (
            json!({"httpGet": {"port": 80}, "periodSeconds": 5}),
            json!({}),
            false,
        ),
    ] {
        assert_eq!(
            keeps(&stored, &of(probe(given.clone()), restart)),
            is_kept,
            "{given}"
        );
    }
}
