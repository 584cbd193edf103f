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
        let (cluster, counts) = (engine.cluster(), engine.counts());
        for (gauge, count) in [
            (&METRICS.reservations, engine.reservations().count()),
            (&METRICS.unreported_pods, engine.unreported_pods()),
            (&METRICS.waiting_pods, counts.waiting_pods),
            (&METRICS.waiting_groups, counts.waiting_gangs),
            (&METRICS.groups_keeping_room, counts.keeping_room),
            (&METRICS.partly_bound_groups, counts.partly_bound),
            (&METRICS.unfinished_evictions, counts.unfinished_evictions),
            (&METRICS.cached_nodes, cluster.nodes().count()),
            (&METRICS.cached_pods, cluster.pods().len()),
            (&METRICS.tracked_selectors, cluster.tracked_selectors()),
        ] {
            gauge.set(count as i64);
        }
    });
    let _ = tokio::time::timeout(ENGINE_PATIENCE, refresh).await;
    ([(header::CONTENT_TYPE, OPEN_METRICS)], METRICS.render())
}
