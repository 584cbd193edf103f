//! Probes and metrics.

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use axum::routing::get;

use super::EngineThread;
use crate::app::App;
use crate::metrics::METRICS;

/// After this long a scrape gets the engine's gauges as they were at the last one.
const ENGINE_PATIENCE: Duration = Duration::from_secs(2);
const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

pub fn router(app: Arc<App>, engine: EngineThread) -> Router {
    Router::new()
        .route("/healthz", get(async || "ok\n"))
        .route("/livez", get(async || "ok\n"))
        .route("/readyz", get(readiness))
        .route("/metrics", get(move |State(app)| metrics(app, engine)))
        .with_state(app)
}

async fn readiness(State(app): State<Arc<App>>) -> (StatusCode, String) {
    match app.readiness() {
        Ok(()) => (StatusCode::OK, "ok\n".to_owned()),
        Err(problem) => (StatusCode::SERVICE_UNAVAILABLE, problem + "\n"),
    }
}

async fn metrics(app: Arc<App>, engine: EngineThread) -> impl IntoResponse {
    METRICS.ready.set(app.readiness().is_ok().into());
    METRICS.serving.set(app.is_leading().into());
    METRICS.cache_age.set(app.cache_age().as_secs() as i64);
    let refresh = engine.run(async move {
        let engine = app.engine();
        let cluster = engine.cluster();
        METRICS
            .reservations
            .set(engine.reservations().count() as i64);
        METRICS.unreported_pods.set(engine.unreported_pods() as i64);
        let counts = engine.counts();
        METRICS.waiting_pods.set(counts.waiting_pods as i64);
        METRICS.waiting_groups.set(counts.waiting_gangs as i64);
        METRICS.groups_keeping_room.set(counts.keeping_room as i64);
        METRICS.partly_bound_groups.set(counts.partly_bound as i64);
        (METRICS.unfinished_evictions).set(counts.unfinished_evictions as i64);
        METRICS.cached_nodes.set(cluster.nodes().count() as i64);
        METRICS.cached_pods.set(cluster.pods().len() as i64);
        METRICS
            .tracked_selectors
            .set(cluster.tracked_selectors() as i64);
    });
    let _ = tokio::time::timeout(ENGINE_PATIENCE, refresh).await;
    ([(header::CONTENT_TYPE, OPEN_METRICS)], METRICS.render())
}
