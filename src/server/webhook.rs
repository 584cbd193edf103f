//! The admission webhook that routes new pods to the scheduler of the config's first profile, and
//! gates those that may need new nodes in one domain.

use std::sync::Arc;

use axum::Router;
use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::json;
use serde_json::value::RawValue;

use super::body::{self, Share};
use crate::app::App;
use crate::metrics::METRICS;
use crate::model::placeholder::{GATE, ROUTE_LABEL};
use crate::model::{DEFAULT_SCHEDULER, Pod, Sym, api_struct, decode};

api_struct! {
    struct Review {
        request: Option<Request>,
    }

    struct Request {
        uid: String,
        operation: String,
        namespace: String,
        kind: Type,
        object: Option<Box<RawValue>>,
    }

    struct Type {
        group: String,
        kind: String,
    }

    struct NewPod {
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
    let reply = match body::read_text(body, &mut share).await {
        Ok(json) => review(&app, &json).await,
        Err(error) => Err(error.into()),
    };
    match reply {
        Ok(json) => ([(header::CONTENT_TYPE, "application/json")], json).into_response(),
        Err(error) => (StatusCode::BAD_REQUEST, format!("{error:#}\n")).into_response(),
    }
}

/// Admits every pod.
pub async fn review(app: &App, json: &str) -> anyhow::Result<String> {
    body::check_shape(json)?;
    let Some(request) = decode::<Review>(json)?.request else {
        anyhow::bail!("the AdmissionReview has no request");
    };
    let (mut response, mut patch) = (json!({"uid": request.uid, "allowed": true}), Vec::new());
    let json = request.object.as_ref().map_or("{}", |it| it.get());
    let (new, settings) = (decode::<NewPod>(json)?, app.settings());
    if is_meant(&request, &new) {
        let mut scheduler = new.spec.scheduler_name.as_str();
        if matches!(scheduler, "" | DEFAULT_SCHEDULER) {
            scheduler = &settings.profiles[0].scheduler_name;
            patch.push(json!({"op": "add", "path": "/spec/schedulerName", "value": scheduler}));
            METRICS.routed_pods.inc();
        }
        if settings.autoscalers.add_nodes
            && let Ok(mut pod) = Pod::from_json(json)
        {
            pod.namespace = Sym::new(&request.namespace);
            Arc::make_mut(&mut pod.spec).scheduler_name = Sym::new(scheduler);
            let (path, gate) = match pod.status.gated {
                true => ("/spec/schedulingGates/-", json!({"name": GATE})),
                false => ("/spec/schedulingGates", json!([{"name": GATE}])),
            };
            if app.gives_gate(&pod).await {
                patch.push(json!({"op": "add", "path": path, "value": gate}));
            }
        }
    }
    if !patch.is_empty() {
        response["patchType"] = "JSONPatch".into();
        response["patch"] = BASE64_STANDARD.encode(json!(patch).to_string()).into();
    }
    let review = json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response});
    Ok(review.to_string())
}

fn is_meant(request: &Request, NewPod { metadata, spec }: &NewPod) -> bool {
    request.operation == "CREATE"
        && (request.kind.group.is_empty() && request.kind.kind == "Pod")
        && request.namespace != "kube-system"
        && (metadata.labels.get(ROUTE_LABEL)).is_none_or(|value| value != "false")
        && spec.node_name.is_empty()
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;
    use crate::config::Config;

    #[test]
    fn only_new_pods_that_nobody_has_claimed_are_routed() {
        let config = json!({"profiles": [{"schedulerName": "other"}]});
        let app = App::none(Arc::new(Config::from_value(&config).unwrap()));
        let is_patched = |change: serde_json::Value| {
            let mut request = json!({
                "uid": "1", "operation": "CREATE", "namespace": "shop", "kind": {"kind": "Pod"},
                "object": {"spec": {"schedulerName": "default-scheduler"}},
            });
            lab::merge(&mut request, change);
            let request = json!({"request": request}).to_string();
            let reply = review(&app, &request).now_or_never().unwrap().unwrap();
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
