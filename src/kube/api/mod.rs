//! Requests to the API server: rate-limited, each under a deadline, and writes only under the Lease.
//! The files beside this one have the writes, by topic.

mod events;
mod moves;
mod placeholders;
mod preemption;
mod protection;
mod scheduling;

use std::num::NonZeroU32;
use std::sync::Arc;
use std::time::Duration;

use governor::{DefaultDirectRateLimiter, Quota, RateLimiter};
use k8s_openapi::api::core::v1 as core;
use kube::Resource;
use kube::api::{DynamicObject, ListParams, Patch};
use kube::core::Request;
use parking_lot::Mutex;
use serde_json::value::RawValue;
use serde_json::{Value, json};
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::{Instant, timeout_at};

pub use self::moves::Selection;
use super::listing::resource;
use super::{ApiError, Exchange};
use crate::model::{Kind, KindApi, Object, Pod, Sym, api_struct, decode, version_of};

/// Each write in flight needs a connection, and a new one costs both ends a TLS handshake just when
/// they are busiest. So beyond this many, a write first waits a little for another to finish.
const USUAL_CONNECTIONS: usize = 16;
const CONNECTION_WAIT: Duration = Duration::from_millis(500);
/// However slow the API server is, no more requests than these wait for it.
const MAX_WRITES_IN_FLIGHT: usize = 256;
const MAX_READS_IN_FLIGHT: usize = 16;
/// Pods are read only when something has gone wrong, which is no time to press the API server.
const MAX_READS_A_SECOND: NonZeroU32 = NonZeroU32::new(50).unwrap();

pub(super) type HttpRequest = http::Request<Vec<u8>>;

pub struct ApiOptions {
    pub qps: NonZeroU32,
    pub burst: NonZeroU32,
    /// For a whole bind, and for any other single request.
    pub timeout: Duration,
}

pub struct Api {
    server: Arc<dyn Exchange>,
    reads: Allowance,
    writes: Allowance,
    usual_connections: Semaphore,
    timeout: Duration,
    /// The end of this replica's term, if there is an election.
    writes_end: Mutex<Option<Instant>>,
}

/// Which objects of a kind to list.
pub enum Extent {
    All,
    Namespace(Sym),
    /// Of a kind that has no namespaces.
    Named(Sym),
}

api_struct! {
    struct List {
        items: Vec<Box<RawValue>>,
    }
}

/// The right to one write within the rate limit.
pub struct RateToken(());

/// A rate, and a number of requests at once.
struct Allowance {
    rate: DefaultDirectRateLimiter,
    in_flight: Semaphore,
}

impl Allowance {
    fn new(quota: Quota, in_flight: usize) -> Self {
        Self {
            rate: RateLimiter::direct(quota),
            in_flight: Semaphore::new(in_flight),
        }
    }

    async fn turn(&self, deadline: Instant) -> Result<SemaphorePermit<'_>, ApiError> {
        let late = |what| ApiError::NotSent(format!("the request waited too long for {what}"));
        let permit = timeout_at(deadline, self.in_flight.acquire()).await;
        let permit = (permit.ok().and_then(Result::ok))
            .ok_or_else(|| late("earlier ones: the API server is slow, or --api-qps is low"))?;
        (timeout_at(deadline, self.rate.until_ready()).await)
            .map_err(|_| late("nodesift's rate limit (--api-qps)"))?;
        Ok(permit)
    }
}

/// Whether the text is safe as one segment of a path.
pub fn is_name(text: &str) -> bool {
    let is_allowed = |letter: char| letter.is_ascii_alphanumeric() || matches!(letter, '-' | '.');
    text.starts_with(|letter: char| letter.is_ascii_alphanumeric()) && text.chars().all(is_allowed)
}

/// Names come from requests, and must not reach any other path than the pod's own.
fn pods_beside(namespace: &str, name: &str) -> Result<Request, ApiError> {
    if !is_name(namespace) || !is_name(name) {
        return Err(ApiError::not_sent("that is not a valid name for a pod"));
    }
    Ok(Request::new(core::Pod::url_path(&(), Some(namespace))))
}

/// The status subresource takes labels and annotations too, and needs no right to change a pod's spec.
pub(super) fn status_patch(
    namespace: &str,
    name: &str,
    patch: Value,
) -> Result<HttpRequest, ApiError> {
    let (pods, patch) = (pods_beside(namespace, name)?, Patch::Strategic(patch));
    Ok(pods.patch_subresource("status", name, &Default::default(), &patch)?)
}

pub(super) fn encode(object: &impl serde::Serialize) -> Result<Vec<u8>, ApiError> {
    serde_json::to_vec(object).map_err(ApiError::not_sent)
}

impl Api {
    pub fn new(server: Arc<dyn Exchange>, options: &ApiOptions) -> Self {
        let reads = Quota::per_second(options.qps.min(MAX_READS_A_SECOND));
        let writes = Quota::per_second(options.qps).allow_burst(options.burst);
        Self {
            server,
            reads: Allowance::new(reads, MAX_READS_IN_FLIGHT),
            writes: Allowance::new(writes, MAX_WRITES_IN_FLIGHT),
            usual_connections: Semaphore::new(USUAL_CONNECTIONS),
            timeout: options.timeout,
            writes_end: Mutex::new(None),
        }
    }

    /// The rate limits go by the real clock, which a simulation must not wait for.
    #[cfg(test)]
    pub fn unlimited(server: Arc<dyn Exchange>) -> Self {
        let (qps, timeout) = (NonZeroU32::new(1_000_000).unwrap(), Duration::from_secs(10));
        let options = ApiOptions {
            qps,
            burst: qps,
            timeout,
        };
        Self {
            reads: Allowance::new(Quota::per_second(qps), MAX_READS_IN_FLIGHT),
            ..Self::new(server, &options)
        }
    }

    pub fn deadline(&self) -> Instant {
        Instant::now() + self.timeout
    }

    /// No write is sent after `end`, or given longer than that.
    pub fn write_until(&self, end: Instant) {
        *self.writes_end.lock() = Some(end);
    }

    pub fn may_write(&self) -> bool {
        (self.writes_end.lock()).is_none_or(|end| Instant::now() < end)
    }

    async fn write(&self, request: HttpRequest, deadline: Instant) -> Result<String, ApiError> {
        let _turn = self.writes.turn(deadline).await?;
        let patience = CONNECTION_WAIT.min(deadline.saturating_duration_since(Instant::now()) / 4);
        let _connection = tokio::time::timeout(patience, self.usual_connections.acquire()).await;
        self.send_write(request, deadline).await
    }

    async fn send_write(
        &self,
        request: HttpRequest,
        deadline: Instant,
    ) -> Result<String, ApiError> {
        if !self.may_write() {
            return Err(ApiError::not_sent("this replica does not hold the Lease"));
        }
        let term_ends = *self.writes_end.lock();
        let deadline = term_ends.map_or(deadline, |end| end.min(deadline));
        self.server.exchange(&request, deadline).await
    }

    /// `None` if there is no such pod.
    pub async fn read_pod(
        &self,
        namespace: &str,
        name: &str,
        deadline: Instant,
    ) -> Result<Option<Versioned>, ApiError> {
        let request = pods_beside(namespace, name)?.get(name, &Default::default())?;
        let _turn = self.reads.turn(deadline).await?;
        match self.server.exchange(&request, deadline).await {
            Ok(json) => Versioned::from_json(&json).map(Some),
            Err(error) if error.is(404) => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// Leaves out the objects that cannot be read, as the watch does.
    pub async fn list(
        &self,
        kind: Kind,
        extent: &Extent,
        deadline: Instant,
    ) -> Result<Vec<Object>, ApiError> {
        let (namespace, params) = match (extent, ListParams::default()) {
            (Extent::All, all) => (None, all),
            (Extent::Namespace(namespace), all) => (Some(namespace.as_str()), all),
            (Extent::Named(name), all) => (None, all.fields(&format!("metadata.name={name}"))),
        };
        let items = self
            .list_json(&kind.api(), namespace, &params, deadline)
            .await?;
        let read = |item: Box<RawValue>| Object::from_json(kind, item.get()).ok();
        Ok(items.into_iter().filter_map(read).collect())
    }

    async fn list_json(
        &self,
        api: &KindApi,
        namespace: Option<&str>,
        params: &ListParams,
        deadline: Instant,
    ) -> Result<Vec<Box<RawValue>>, ApiError> {
        let request =
            Request::new(DynamicObject::url_path(&resource(api), namespace)).list(params)?;
        // These reads are part of an eviction, and must keep up with its writes.
        let _turn = self.writes.turn(deadline).await?;
        let json = self.server.exchange(&request, deadline).await?;
        let List { items } =
            decode(&json).map_err(|error| ApiError::unreadable("the list", error))?;
        Ok(items)
    }

    pub async fn rate_token(&self) -> RateToken {
        self.writes.rate.until_ready().await;
        RateToken(())
    }

    /// A UID cannot be changed, so naming it makes the patch fail on a later pod of the same name.
    async fn patch_status(&self, pod: &Pod, mut patch: Value) -> Result<String, ApiError> {
        patch["metadata"]["uid"] = json!(pod.uid);
        let request = status_patch(&pod.namespace, &pod.name, patch)?;
        self.write(request, self.deadline()).await
    }

    /// The same for the pod itself, which takes the right to patch pods.
    async fn patch(&self, pod: &Pod, mut patch: Value) -> Result<(), ApiError> {
        patch["metadata"]["uid"] = json!(pod.uid);
        let pods = pods_beside(&pod.namespace, &pod.name)?;
        let request = pods.patch(&pod.name, &Default::default(), &Patch::Strategic(patch))?;
        self.write(request, self.deadline()).await.map(drop)
    }
}

/// A pod as the API server had it at one moment.
pub struct Versioned {
    pub pod: Pod,
    pub version: String,
}

impl Versioned {
    fn from_json(json: &str) -> Result<Self, ApiError> {
        let unreadable = |error| ApiError::unreadable("the pod", error);
        Ok(Self {
            pod: Pod::from_json(json).map_err(unreadable)?,
            version: version_of(json).to_string(),
        })
    }
}
