//! Knative's Service and Configuration.

use serde_json::json;

use super::field::{Field, Parts};
use crate::model::json::{remove, set};

/// Those that Knative adds to a pod's.
const OWN_FIELDS: [&str; 4] = [
    "containerConcurrency",
    "timeoutSeconds",
    "responseStartTimeoutSeconds",
    "idleTimeoutSeconds",
];

const SCALES: [&str; 5] = [
    "activation-scale",
    "initial-scale",
    "initialScale",
    "min-scale",
    "minScale",
];

/// A new revision, which starts beside the old ones. One that may scale to zero needs a pod for its first request.
pub fn knative_service(spec: &Field) -> Parts {
    let annotations = &spec.value["template"]["metadata"]["annotations"];
    let mut pods = 1;
    for name in SCALES {
        let key = format!("autoscaling.knative.dev/{name}");
        let given = spec.at("template.metadata.annotations").get(&key);
        let scale = given.value.as_str().unwrap_or("0").parse::<u64>();
        pods = scale
            .map_err(|_| given.error("must be a whole number"))?
            .max(pods);
    }
    let mut revision = spec.pods("revision", pods);
    remove(revision.template(), "/spec", &OWN_FIELDS);
    let mut proxy = json!({"requests": {"cpu": "25m"}});
    for resource in ["cpu", "memory", "ephemeral-storage"] {
        for (bound, list) in [("request", "requests"), ("limit", "limits")] {
            let key = format!("queue.sidecar.serving.knative.dev/{resource}-resource-{bound}");
            if let Some(amount) = annotations.get(key) {
                set(&mut proxy, &[list, resource], amount.clone());
            }
        }
    }
    revision.add_container("containers", "queue-proxy", proxy);
    let revision = revision.label("serving.knative.dev/service", spec.object_name());
    Ok(vec![revision])
}
