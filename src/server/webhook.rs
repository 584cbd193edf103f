//! The admission webhook that routes new pods to the scheduler of the config's first profile.

use std::sync::Arc;

use axum::Router;
use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::json;

use super::body::{self, Share};
use crate::app::App;
use crate::metrics::METRICS;
use crate::model::{DEFAULT_SCHEDULER, api_struct, decode};

/// A pod on which it is `false` is left alone. nodesift's own pods carry it.
const ROUTE_LABEL: &str = "nodesift/route";

api_struct! {
    struct Review {
        request: Option<Request>,
    }

    struct Request {
        uid: String,
        operation: String,
        namespace: String,
        kind: Type,
        object: Pod,
    }

    struct Type {
        group: String,
        kind: String,
    }

    struct Pod {
        metadata: Metadata,
        spec: Spec,
    }

    struct Metadata {
        labels: std::collections::BTreeMap<String, String>,
    }

    struct Spec {
        scheduler_name: String,
        node_name: String,
    }
}

pub fn router(app: Arc<App>) -> Router {
    Router::new().route("/route", post(answer)).with_state(app)
}

async fn answer(State(app): State<Arc<App>>, body: axum::body::Body) -> Response {
    let mut share = Share::default();
    let text = body::read_text(body, &mut share).await;
    let scheduler = app.settings().profiles[0].scheduler_name.clone();
    match (text.map_err(Into::into)).and_then(|json| review(&json, &scheduler)) {
        Ok(json) => ([(header::CONTENT_TYPE, "application/json")], json).into_response(),
        Err(error) => (StatusCode::BAD_REQUEST, format!("{error:#}\n")).into_response(),
    }
}

/// Admits every pod.
pub fn review(json: &str, scheduler: &str) -> anyhow::Result<String> {
    body::check_shape(json)?;
    let Some(request) = decode::<Review>(json)?.request else {
        anyhow::bail!("the AdmissionReview has no request");
    };
    let mut response = json!({"uid": request.uid, "allowed": true});
    if is_routed(&request) {
        let patch = json!([{"op": "add", "path": "/spec/schedulerName", "value": scheduler}]);
        response["patchType"] = "JSONPatch".into();
        response["patch"] = BASE64_STANDARD.encode(patch.to_string()).into();
        METRICS.routed_pods.inc();
    }
    let review = json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response});
    Ok(review.to_string())
}

fn is_routed(request: &Request) -> bool {
    let Pod { metadata, spec } = &request.object;
    request.operation == "CREATE"
        && (request.kind.group.is_empty() && request.kind.kind == "Pod")
        && request.namespace != "kube-system"
        && (metadata.labels.get(ROUTE_LABEL)).is_none_or(|value| value != "false")
        && matches!(spec.scheduler_name.as_str(), "" | DEFAULT_SCHEDULER)
        && spec.node_name.is_empty()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_new_pods_that_nobody_has_claimed_are_routed() {
        let is_patched = |change: serde_json::Value| {
            let mut request = json!({
                "uid": "1", "operation": "CREATE", "namespace": "shop", "kind": {"kind": "Pod"},
                "object": {"spec": {"schedulerName": "default-scheduler"}},
            });
            lab::merge(&mut request, change);
            let reply = review(&json!({"request": request}).to_string(), "other").unwrap();
            assert!(reply.contains(r#""allowed":true"#), "{reply}");
            reply.contains("JSONPatch")
        };
        assert!(is_patched(json!({})));
        for change in [
            json!({"operation": "UPDATE"}),
            json!({"namespace": "kube-system"}),
            json!({"kind": {"kind": "Binding"}}),
            json!({"object": {"metadata": {"labels": {ROUTE_LABEL: "false"}}}}),
            json!({"object": {"spec": {"schedulerName": "batch"}}}),
            json!({"object": {"spec": {"nodeName": "node-1"}}}),
        ] {
            assert!(!is_patched(change.clone()), "{change}");
        }
    }
}
