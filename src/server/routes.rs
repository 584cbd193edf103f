//! The routes, and what every verb shares: the body's limits, status codes and metrics.

use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::Router;
use axum::body::Body;
use axum::extract::{RawQuery, State};
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use serde::de::IgnoredAny;
use tokio::sync::Mutex;

use super::body::{self, BodyError, Share};
use super::explain::explain;
use super::pacing::Pacer;
use super::{EngineThread, admin, verbs, wire};
use crate::app::App;
use crate::engine::{FilterError, NOT_READY};
use crate::metrics::METRICS;
use crate::model::decode;

/// A larger body is parsed where it cannot hold up other tasks.
const MAX_INLINE_BYTES: usize = 256 << 10;
/// Held for that, since parsing takes several times the size of the body.
static LARGE_BODY_TURN: Mutex<()> = Mutex::const_new(());
/// While another scheduler goes first.
const ASK_AGAIN: Duration = Duration::from_millis(10);

pub fn router(app: Arc<App>, engine: EngineThread) -> Router {
    let pacer = Arc::new(Pacer::default());
    let route = |verb: Verb| {
        let (pacer, engine) = (pacer.clone(), engine.clone());
        post(move |State(app), RawQuery(query), body| async move {
            match verb {
                Verb::Filter => engine.run(answer_filter(app, query, body)).await,
                Verb::Prioritize => engine.run(answer_prioritize(app, body)).await,
                Verb::Preempt => engine.run(answer_preempt(app, body)).await,
                Verb::Explain => engine.run(answer_explain(app, body)).await,
                Verb::Bind => engine.run(answer_bind(pacer, app, body)).await,
            }
        })
    };
    Router::new()
        .route("/filter", route(Verb::Filter))
        .route("/prioritize", route(Verb::Prioritize))
        .route("/preempt", route(Verb::Preempt))
        .route("/explain", route(Verb::Explain))
        .route("/bind", route(Verb::Bind))
        .with_state(app.clone())
        .merge(admin::router(app, engine))
}

#[derive(Clone, Copy)]
enum Verb {
    Filter,
    Prioritize,
    Preempt,
    Explain,
    Bind,
}

enum Problem {
    Body(BodyError),
    /// Gets status 200, since kube-scheduler drops the body of any other.
    Unserved(anyhow::Error),
}

async fn answer_filter(app: Arc<App>, query: Option<String>, body: Body) -> Response {
    let query = query.unwrap_or_default();
    answer_and_run_batch("filter", &app, body, |json, waited| {
        verbs::filter(&app, json, &query, waited)
    })
    .await
}

async fn answer_prioritize(app: Arc<App>, body: Body) -> Response {
    answer_and_run_batch("prioritize", &app, body, |json, _| {
        verbs::prioritize(&app, json).map(Some)
    })
    .await
}

/// The batch does not count in the duration of the request.
async fn answer_and_run_batch(
    name: &'static str,
    app: &Arc<App>,
    body: Body,
    serve: impl Fn(&str, Duration) -> anyhow::Result<Option<verbs::Answered>>,
) -> Response {
    let (asked_at, mut batch) = (Instant::now(), None);
    let found = &mut batch;
    let response = answer(name, app, body, async move |json: &str| {
        loop {
            app.wait_until_acting().await?;
            if let Some((reply, batch)) = in_turn(json, |it| serve(it, asked_at.elapsed())).await? {
                *found = batch;
                return Ok(reply);
            }
            tokio::time::sleep(ASK_AGAIN).await;
        }
    })
    .await;
    if let Some(batch) = batch {
        app.run_batch(batch, asked_at.into()).await;
    }
    response
}

async fn answer_preempt(app: Arc<App>, body: Body) -> Response {
    let shared = app.clone();
    let serve = async move |json: &str| {
        let (pod, proposals) = in_turn(json, wire::read_preempt).await?;
        verbs::preempt(&shared, &pod, proposals).await
    };
    answer("preempt", &app, body, serve).await
}

async fn answer_explain(app: Arc<App>, body: Body) -> Response {
    let shared = app.clone();
    let serve = async move |json: &str| in_turn(json, |json| explain(&shared, json)).await;
    answer("explain", &app, body, serve).await
}

async fn answer_bind(pacer: Arc<Pacer>, app: Arc<App>, body: Body) -> Response {
    let shared = app.clone();
    let bind = async move |json: &str| verbs::bind(shared, in_turn(json, decode).await?).await;
    if !app.is_live() {
        return answer("bind", &app, body, bind).await;
    }
    pacer.note_arrival();
    let response = answer("bind", &app, body, bind).await;
    pacer.turn().await;
    response
}

async fn answer(
    name: &'static str,
    app: &App,
    body: Body,
    serve: impl AsyncFnOnce(&str) -> anyhow::Result<Vec<u8>>,
) -> Response {
    let started = Instant::now();
    let failure = |message: &str| {
        tracing::debug!(verb = name, error = ?message, "a request was not served");
        serde_json::json!({"Error": message}).to_string().into()
    };
    let mut share = Share::default();
    let (outcome, status, json) = match run(app, body, &mut share, serve).await {
        Ok(json) => ("ok", StatusCode::OK, json),
        Err(Problem::Unserved(error)) => {
            let is_braked = matches!(error.downcast_ref(), Some(FilterError::Braked(_)));
            let outcome = if is_braked { "braked" } else { "error" };
            (outcome, StatusCode::OK, failure(&format!("{error:#}")))
        }
        Err(Problem::Body(error)) => {
            let (outcome, status) = match error {
                BodyError::TooLarge | BodyError::TooLong => {
                    ("too_large", StatusCode::PAYLOAD_TOO_LARGE)
                }
                BodyError::TooSlow => ("too_slow", StatusCode::REQUEST_TIMEOUT),
                BodyError::NoRoom => ("overloaded", StatusCode::SERVICE_UNAVAILABLE),
                BodyError::TooDeep | BodyError::Broken(_) | BodyError::NotJson(_) => {
                    ("malformed", StatusCode::BAD_REQUEST)
                }
            };
            (outcome, status, failure(&error.to_string()))
        }
    };
    METRICS.count_request(name, outcome, started.elapsed());
    let headers = [(header::CONTENT_TYPE, "application/json")];
    (status, headers, share.reply(json)).into_response()
}

async fn run(
    app: &App,
    body: Body,
    share: &mut Share,
    serve: impl AsyncFnOnce(&str) -> anyhow::Result<Vec<u8>>,
) -> Result<Vec<u8>, Problem> {
    let text = body::read_text(body, share).await.map_err(Problem::Body)?;
    let json = text.trim_start_matches('\u{feff}');
    (in_turn(json, body::check_shape).await).map_err(Problem::Body)?;
    let result = match app.is_synced() {
        true => serve(json).await,
        false => Err(anyhow::anyhow!(
            "{NOT_READY}: its caches have not synced yet"
        )),
    };
    let error = match result {
        Ok(reply) => return Ok(reply),
        Err(error) => error,
    };
    match in_turn(json, serde_json::from_str::<IgnoredAny>).await {
        Ok(_) => Err(Problem::Unserved(error)),
        Err(error) => Err(Problem::Body(BodyError::NotJson(error.to_string()))),
    }
}

/// Runs what takes as long as the body is large.
async fn in_turn<'a, T>(json: &'a str, read: impl FnOnce(&'a str) -> T) -> T {
    if json.len() <= MAX_INLINE_BYTES {
        return read(json);
    }
    let _turn = LARGE_BODY_TURN.lock().await;
    tokio::task::block_in_place(|| read(json))
}
