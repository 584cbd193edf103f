//! The routes, and what every verb shares: the body's limits, status codes and metrics.

use std::sync::Arc;
use std::time::Instant;

use axum::Router;
use axum::body::{Body, HttpBody};
use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use http_body_util::BodyExt;
use serde::de::IgnoredAny;

use super::verbs;
use crate::metrics::METRICS;
use crate::source::Source;

const MOST_BODY_BYTES: usize = 256 << 20;
/// A larger body is parsed where it cannot hold up other tasks.
const MOST_INLINE_BYTES: usize = 256 << 10;

pub fn router(source: Arc<Source>) -> Router {
    let verb = |verb: Verb| post(move |State(source), body| answer(verb, source, body));
    Router::new()
        .route("/filter", verb(Verb::Plain("filter", verbs::filter)))
        .route(
            "/prioritize",
            verb(Verb::Plain("prioritize", verbs::prioritize)),
        )
        .route("/preempt", verb(Verb::Plain("preempt", verbs::preempt)))
        .route("/bind", verb(Verb::Bind))
        .route("/healthz", get(async || "ok\n"))
        .route("/livez", get(async || "ok\n"))
        .route("/readyz", get(readiness))
        .route("/metrics", get(metrics))
        .with_state(source)
}

#[derive(Clone, Copy)]
enum Verb {
    Plain(&'static str, fn(&Source, &str) -> anyhow::Result<Vec<u8>>),
    Bind,
}

enum Problem {
    TooLarge,
    Malformed(String),
    /// Gets status 200, since kube-scheduler drops the body of any other.
    Unserved(anyhow::Error),
}

async fn answer(verb: Verb, source: Arc<Source>, body: Body) -> Response {
    let started = Instant::now();
    let name = if let Verb::Plain(name, _) = verb {
        name
    } else {
        "bind"
    };
    let failure = |message: &str| {
        tracing::debug!(verb = name, error = ?message, "a request was not served");
        serde_json::json!({"Error": message})
            .to_string()
            .into_bytes()
    };
    let (outcome, status, json) = match run(verb, source, body).await {
        Ok(json) => ("ok", StatusCode::OK, json),
        Err(Problem::Unserved(error)) => ("error", StatusCode::OK, failure(&format!("{error:#}"))),
        Err(Problem::Malformed(message)) => {
            ("malformed", StatusCode::BAD_REQUEST, failure(&message))
        }
        Err(Problem::TooLarge) => {
            let message = format!(
                "the body is larger than the limit of {} MiB",
                MOST_BODY_BYTES >> 20
            );
            (
                "too_large",
                StatusCode::PAYLOAD_TOO_LARGE,
                failure(&message),
            )
        }
    };
    METRICS.count_request(name, outcome, started.elapsed());
    (status, [(header::CONTENT_TYPE, "application/json")], json).into_response()
}

async fn run(verb: Verb, source: Arc<Source>, body: Body) -> Result<Vec<u8>, Problem> {
    let text = read_text(body).await?;
    let json = text.trim_start_matches('\u{feff}');
    let result = match verb {
        _ if !source.is_ready() => Err(anyhow::anyhow!(
            "nodesift is not ready: its caches have not synced yet"
        )),
        Verb::Plain(_, verb) if json.len() <= MOST_INLINE_BYTES => verb(&source, json),
        Verb::Plain(_, verb) => tokio::task::block_in_place(|| verb(&source, json)),
        Verb::Bind => verbs::bind(source, json).await,
    };
    result.map_err(|error| match serde_json::from_str::<IgnoredAny>(json) {
        Ok(_) => Problem::Unserved(error),
        Err(error) => Problem::Malformed(format!("the body is not valid JSON: {error}")),
    })
}

async fn read_text(mut body: Body) -> Result<String, Problem> {
    let declared = usize::try_from(body.size_hint().lower()).unwrap_or(usize::MAX);
    if declared > MOST_BODY_BYTES {
        return Err(Problem::TooLarge);
    }
    let mut bytes = Vec::with_capacity(declared);
    while let Some(frame) = body.frame().await {
        let frame =
            frame.map_err(|error| Problem::Malformed(format!("cannot read the body: {error}")))?;
        let chunk = frame.into_data().unwrap_or_default();
        if bytes.len() + chunk.len() > MOST_BODY_BYTES {
            return Err(Problem::TooLarge);
        }
        bytes.extend_from_slice(&chunk);
    }
    String::from_utf8(bytes)
        .map_err(|error| Problem::Malformed(format!("the body is not valid JSON: {error}")))
}

async fn readiness(State(source): State<Arc<Source>>) -> (StatusCode, &'static str) {
    if source.is_ready() {
        (StatusCode::OK, "ok\n")
    } else {
        (StatusCode::SERVICE_UNAVAILABLE, "caches have not synced\n")
    }
}

async fn metrics(State(source): State<Arc<Source>>) -> impl IntoResponse {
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
    (
        [(
            header::CONTENT_TYPE,
            "application/openmetrics-text; version=1.0.0; charset=utf-8",
        )],
        METRICS.render(),
    )
}
