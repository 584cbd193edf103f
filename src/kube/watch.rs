//! Following one kind of object on the API server.

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::StreamExt;

use kube::api::ApiResource;
use kube::runtime::watcher;
use parking_lot::Mutex;

use super::health::{Health, WATCH_SECONDS};
use super::raw::Raw;
use crate::metrics::METRICS;
use crate::model::{Kind, Object, ObjectKey};

const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);
/// The client sets no deadline on a page of a list.
const PAGE_DEADLINE: Duration = Duration::from_secs(90);
/// An API that is not served may be turned on later.
const UNSERVED_PAUSE: Duration = Duration::from_mins(1);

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
    client: kube::Client,
    kind: Kind,
    health: Arc<Mutex<Health>>,
    take: impl FnMut(Event),
) -> Forbidden {
    let client = noting_answers(client, health.clone());
    let mut follower = Follower { take, kind, health };
    let mut events = stream(client.clone(), kind);
    let (mut pause, mut is_unserved) = (FIRST_PAUSE, false);
    loop {
        let is_listing = follower.health.lock().is_listing;
        let next = if is_listing {
            tokio::time::timeout(PAGE_DEADLINE, events.next())
                .await
                .ok()
                .flatten()
        } else {
            events.next().await
        };
        let error = match next {
            Some(Ok(event)) => {
                // `Init` comes before any request is made, so it proves nothing.
                if !matches!(event, watcher::Event::Init) {
                    pause = FIRST_PAUSE;
                }
                follower.handle(event);
                // The objects of a page come without a wait, and requests share this thread.
                tokio::task::consume_budget().await;
                continue;
            }
            Some(Err(error)) => error,
            None => {
                tracing::warn!(
                    kind = kind.api().kind,
                    "the list stalled; starting it again"
                );
                events = stream(client.clone(), kind);
                continue;
            }
        };
        match refusal(&error) {
            Some((verb, 403, message)) if !follower.health.lock().has_watched => {
                let api = kind.api();
                let resource = format!("{}.{}", api.plural, api.group)
                    .trim_end_matches('.')
                    .to_owned();
                return Forbidden {
                    verb,
                    resource,
                    message: message.to_owned(),
                };
            }
            Some(("list", 404, _)) if !kind.api().group.is_empty() => {
                if !std::mem::replace(&mut is_unserved, true) {
                    tracing::info!(
                        kind = kind.api().kind,
                        "the cluster does not serve this kind; going on without it"
                    );
                }
                follower.health.lock().note_event(Instant::now());
                follower.end_list(false);
                follower.health.lock().has_watched = true;
                tokio::time::sleep(UNSERVED_PAUSE).await;
            }
            refused => {
                follower.health.lock().note_error(Instant::now());
                METRICS.count_watch_error(kind.api().kind);
                if refused.is_none_or(|(_, code, _)| code != 410) {
                    tracing::warn!(kind = kind.api().kind, error = ?error.to_string(), "the watch failed; trying again");
                }
                tokio::time::sleep(pause.mul_f32(0.5 + fastrand::f32())).await;
                pause = LONGEST_PAUSE.min(2 * pause);
            }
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

fn stream(
    client: kube::Client,
    kind: Kind,
) -> futures_util::stream::BoxStream<'static, watcher::Result<watcher::Event<Raw>>> {
    let api = kind.api();
    let version = kube::core::GroupVersionKind::gvk(api.group, api.version, api.kind);
    let resource = ApiResource::from_gvk_with_plural(&version, api.plural);
    let mut config = watcher::Config::default().timeout(WATCH_SECONDS);
    if kind == Kind::Pod {
        config = config.fields("status.phase!=Succeeded,status.phase!=Failed");
    }
    watcher::watcher(kube::Api::all_with(client, &resource), config).boxed()
}

/// The verb, status code and message, if the API server itself said no.
fn refusal(error: &watcher::Error) -> Option<(&'static str, u16, &str)> {
    match error {
        watcher::Error::InitialListFailed(kube::Error::Api(status)) => {
            Some(("list", status.code, &status.message))
        }
        watcher::Error::WatchStartFailed(kube::Error::Api(status))
        | watcher::Error::WatchFailed(kube::Error::Api(status))
        | watcher::Error::WatchError(status) => Some(("watch", status.code, &status.message)),
        _ => None,
    }
}

struct Follower<F> {
    take: F,
    kind: Kind,
    health: Arc<Mutex<Health>>,
}

impl<F: FnMut(Event)> Follower<F> {
    fn end_list(&mut self, is_served: bool) {
        self.health.lock().is_listing = false;
        (self.take)(Event::ListEnded { is_served });
        self.health.lock().has_listed = true;
    }

    fn handle(&mut self, event: watcher::Event<Raw>) {
        if !matches!(event, watcher::Event::Init) {
            self.health.lock().note_event(Instant::now());
        }
        match event {
            watcher::Event::Init => {
                self.health.lock().is_listing = true;
                (self.take)(Event::ListStarted);
            }
            watcher::Event::InitDone => self.end_list(true),
            watcher::Event::Delete(raw) => {
                (self.take)(Event::Deleted(raw.identity().key(self.kind)))
            }
            watcher::Event::Apply(raw) | watcher::Event::InitApply(raw) => {
                match Object::from_json(self.kind, raw.json()) {
                    Ok(object) => (self.take)(Event::Applied(object)),
                    Err(error) => {
                        let (kind, meta) = (self.kind.api().kind, raw.identity());
                        tracing::warn!(kind, meta.namespace, meta.name, error = ?error.to_string(), "cannot read an object");
                        METRICS.count_unreadable(kind);
                        (self.take)(Event::Unreadable(meta.key(self.kind)));
                    }
                }
            }
        }
    }
}
