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

/// A new revision, which starts beside the old ones. One that may scale to zero needs a pod for its first request.
pub fn knative_service(spec: &Field) -> Parts {
    let annotations = &spec.value["template"]["metadata"]["annotations"];
    let scales = [
        "activation-scale",
        "initial-scale",
        "initialScale",
        "min-scale",
        "minScale",
    ]
    .map(|name| {
        let given = annotations[format!("autoscaling.knative.dev/{name}")].as_str();
        given.and_then(|it| it.parse().ok()).unwrap_or(0)
    });
    let mut revision = spec.pods("revision", scales.into_iter().fold(1, u64::max));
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
