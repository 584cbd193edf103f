//! Following one kind of object on the API server.

use std::sync::Arc;
use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};
use futures_util::StreamExt;
use futures_util::stream::BoxStream;
use kube::runtime::watcher;
use parking_lot::Mutex;
use tokio::time::{Instant, sleep, timeout};

use super::health::{Health, WATCH_SECONDS};
use super::listing::{PAGE_DEADLINE, PAGE_SIZE, field_selector, resource};
use super::raw::Raw;
use super::{ApiError, Connection};
use crate::metrics::METRICS;
use crate::model::{Kind, Object, ObjectKey, Version};

/// The jitter adds up to as much again.
const PAUSES: ExponentialBuilder = ExponentialBuilder::new()
    .with_min_delay(Duration::from_millis(100))
    .with_max_delay(Duration::from_secs(3))
    .without_max_times()
    .with_jitter();
/// After this long without an error, the pauses start again from the shortest.
const CALM: Duration = Duration::from_secs(30);
/// An API that is not served may be turned on later.
const UNSERVED_PAUSE: Duration = Duration::from_secs(10);
/// A watch that breaks off is resumed, which is far cheaper than a list, but not for ever.
const MAX_RESUMPTIONS: u32 = 3;

#[derive(Debug, thiserror::Error)]
#[error(
    "nodesift may not {verb} {resource}; grant it list and watch on them. The API server said: {message}"
)]
pub struct Forbidden {
    verb: &'static str,
    resource: String,
    message: String,
}

pub enum Event {
    ListStarted,
    /// What the list did not name is gone.
    ListEnded {
        is_served: bool,
    },
    Applied(Object),
    Unreadable(ObjectKey),
    Deleted(ObjectKey),
}

/// Hands events to `take` for ever, unless the first list or watch is forbidden.
pub async fn follow(
    connection: Connection,
    kind: Kind,
    with_succeeded: bool,
    health: Arc<Mutex<Health>>,
    take: impl FnMut(Event, Version),
) -> Forbidden {
    let throttled = health.clone();
    let connection =
        connection.noting_throttles(move || throttled.lock().note_throttle(Instant::now()));
    let client = noting_answers(connection.client(), health.clone());
    let selector = field_selector(&kind.api(), with_succeeded);
    let mut follower = Follower {
        take,
        kind,
        health,
        events: stream(client.clone(), kind, selector.clone(), Some(PAGE_SIZE)),
        selector,
        client,
        is_served: true,
        pauses: PAUSES.build(),
        failed_at: Instant::now(),
        resumptions: 0,
    };
    loop {
        match follower.next().await {
            Ok(event) => {
                follower.handle(event);
                // The objects of a page come without a wait, and requests share this thread.
                tokio::task::consume_budget().await;
            }
            Err(error) => match follower.recover(error) {
                Ok(pause) => sleep(pause).await,
                Err(forbidden) => return forbidden,
            },
        }
    }
}

/// The watcher tells of no success on a kind that is quiet, so the client has to.
fn noting_answers(client: kube::Client, health: Arc<Mutex<Health>>) -> kube::Client {
    let service = tower::service_fn(move |request: hyper::Request<_>| {
        let is_watch = (request.uri().query()).is_some_and(|query| query.contains("watch=true"));
        let (client, health) = (client.clone(), health.clone());
        async move {
            let response = client.send(request).await?;
            if response.status().is_success() {
                let mut health = health.lock();
                health.note_answer(Instant::now());
                health.has_watched |= is_watch;
            }
            Ok::<_, kube::Error>(response)
        }
    });
    kube::Client::new(service, "default")
}

type Events = BoxStream<'static, watcher::Result<watcher::Event<Raw>>>;

/// Begins with a list.
fn stream(
    client: kube::Client,
    kind: Kind,
    field_selector: Option<String>,
    page_size: Option<u32>,
) -> Events {
    let config = watcher::Config {
        field_selector,
        page_size,
        ..watcher::Config::default().timeout(WATCH_SECONDS)
    };
    watcher::watcher(kube::Api::all_with(client, &resource(&kind.api())), config).boxed()
}

struct Follower<F> {
    take: F,
    kind: Kind,
    selector: Option<String>,
    health: Arc<Mutex<Health>>,
    client: kube::Client,
    events: Events,
    is_served: bool,
    pauses: ExponentialBackoff,
    failed_at: Instant,
    /// Since the last event.
    resumptions: u32,
}

impl<F: FnMut(Event, Version)> Follower<F> {
    /// Begins again with a list.
    fn restart(&mut self, page_size: Option<u32>) {
        let (client, selector) = (self.client.clone(), self.selector.clone());
        self.events = stream(client, self.kind, selector, page_size);
    }

    async fn next(&mut self) -> Result<watcher::Event<Raw>, ApiError> {
        // The watcher limits the silence of a watch, but not that of a list.
        let next = if self.health.lock().is_listing {
            (timeout(PAGE_DEADLINE, self.events.next()).await).unwrap_or_default()
        } else {
            self.events.next().await
        };
        next.ok_or_else(ApiError::timed_out)?
            .map_err(|error| match error {
                watcher::Error::InitialListFailed(error)
                | watcher::Error::WatchStartFailed(error)
                | watcher::Error::WatchFailed(error) => error.into(),
                watcher::Error::WatchError(status) => (*status).into(),
                other => ApiError::NoAnswer(other.to_string()),
            })
    }

    /// Prepares the next attempt, and says how long to wait before it.
    fn recover(&mut self, error: ApiError) -> Result<Duration, Forbidden> {
        let (api, now) = (self.kind.api(), Instant::now());
        let is_listing = self.health.lock().is_listing;
        if now > std::mem::replace(&mut self.failed_at, now) + CALM {
            (self.pauses, self.resumptions) = (PAUSES.build(), 0);
        }
        let is_absent = (error.is(404) && is_listing && !api.group.is_empty())
            || (error.is(403) && self.kind.may_be_forbidden());
        if is_absent {
            if self.is_served && error.is(403) {
                tracing::warn!(
                    "nodesift may not read {}.{}; grant it list and watch on them",
                    api.plural,
                    api.group
                );
            }
            self.restart(Some(PAGE_SIZE));
            self.health.lock().note_event(now);
            self.end_list(false);
            self.health.lock().has_watched = true;
            return Ok(UNSERVED_PAUSE);
        }
        let is_resumable = match &error {
            ApiError::Status { code: 403, message } if !self.health.lock().has_watched => {
                let resource = format!("{}.{}", api.plural, api.group);
                return Err(Forbidden {
                    verb: if is_listing { "list" } else { "watch" },
                    resource: resource.trim_end_matches('.').to_owned(),
                    message: message.clone(),
                });
            }
            ApiError::NotSent(_) => true,
            ApiError::Status { code, .. } => matches!(code, 401 | 429),
            ApiError::NoAnswer(_) => {
                self.resumptions += 1;
                self.resumptions <= MAX_RESUMPTIONS
            }
        };
        if is_listing || !is_resumable {
            // A list that outlasts its continue token would do so again, so it comes in one piece.
            self.restart(Some(PAGE_SIZE).filter(|_| !(is_listing && error.is(410))));
        }
        METRICS.count_watch_error(api.name);
        if !error.is(410) {
            tracing::warn!(kind = api.name, error = ?error.to_string(), "the watch failed; trying again");
        }
        let mut health = self.health.lock();
        health.note_error(now);
        health.last_error = Some(error);
        Ok(self.pauses.next().unwrap_or_default())
    }

    fn end_list(&mut self, is_served: bool) {
        let kind = self.kind.api().name;
        match (std::mem::replace(&mut self.is_served, is_served), is_served) {
            (true, false) => {
                tracing::info!(
                    kind,
                    "the cluster does not serve this kind, or not to nodesift; going on without it"
                )
            }
            (false, true) => tracing::info!(kind, "the cluster now serves this kind"),
            _ => {}
        }
        self.health.lock().note_list_ended();
        (self.take)(Event::ListEnded { is_served }, 0);
        self.health.lock().has_listed = true;
    }

    fn handle(&mut self, event: watcher::Event<Raw>) {
        // `Init` comes before any request is made, so it proves nothing.
        if !matches!(event, watcher::Event::Init) {
            self.health.lock().note_event(Instant::now());
            self.resumptions = 0;
        }
        match event {
            watcher::Event::Init => {
                self.health.lock().is_listing = true;
                (self.take)(Event::ListStarted, 0);
            }
            watcher::Event::InitDone => self.end_list(true),
            watcher::Event::Delete(raw) => (self.take)(
                Event::Deleted(raw.identity().key(self.kind)),
                raw.revision(),
            ),
            watcher::Event::Apply(raw) | watcher::Event::InitApply(raw) => {
                match Object::from_json(self.kind, raw.json()) {
                    Ok(object) => (self.take)(Event::Applied(object), raw.revision()),
                    Err(error) => {
                        let (kind, meta) = (self.kind.api().name, raw.identity());
                        tracing::warn!(kind, meta.namespace, meta.name, error = ?error.to_string(), "cannot read an object; its last readable version stays, if there is one");
                        METRICS.count_unreadable(kind);
                        (self.take)(Event::Unreadable(meta.key(self.kind)), raw.revision());
                    }
                }
            }
        }
    }
}
