//! Probes and metrics.

use std::sync::Arc;

use axum::Router;
use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use axum::routing::get;

use crate::metrics::METRICS;
use crate::source::Source;

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

pub fn router(source: Arc<Source>) -> Router {
    Router::new()
        .route("/healthz", get(async || "ok\n"))
        .route("/livez", get(async || "ok\n"))
        .route("/readyz", get(readiness))
        .route("/metrics", get(metrics))
        .with_state(source)
}

async fn readiness(State(source): State<Arc<Source>>) -> (StatusCode, String) {
    match source.readiness() {
        Ok(()) => (StatusCode::OK, "ok\n".to_owned()),
        Err(problem) => (StatusCode::SERVICE_UNAVAILABLE, problem + "\n"),
    }
}

async fn metrics(State(source): State<Arc<Source>>) -> impl IntoResponse {
    METRICS.ready.set(source.readiness().is_ok().into());
    METRICS.serving.set(source.is_serving().into());
    METRICS.cache_age.set(source.cache_age().as_secs() as i64);
    {
        let engine = source.engine();
        let cluster = engine.cluster();
        METRICS.reservations.set(engine.reservations() as i64);
        METRICS.waiting_pods.set(engine.waiting_pods() as i64);
        METRICS.cached_nodes.set(cluster.nodes().count() as i64);
        METRICS.cached_pods.set(cluster.pods().len() as i64);
        METRICS
            .tracked_selectors
            .set(cluster.tracked_selectors() as i64);
    }
    ([(header::CONTENT_TYPE, OPEN_METRICS)], METRICS.render())
}
