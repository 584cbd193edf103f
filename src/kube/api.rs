//! Requests to the API server: rate-limited, each under a deadline, and never retried unasked.

use std::num::NonZeroU32;
use std::time::Duration;

use governor::{DefaultDirectRateLimiter, Quota, RateLimiter};
use hyper::{Method, Request, header};
use jiff::Timestamp;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::Semaphore;
use tokio::time::{Instant, timeout_at};

use crate::engine::Found;
use crate::model::json::text;
use crate::model::{Pod, Sym, decode};

/// Changing it makes kube-scheduler try the pod again.
const WAKE_ANNOTATION: &str = "nodesift/woken-at";

/// Each write in flight needs a connection, and a new one costs both ends a TLS handshake just when
/// they are busiest. So beyond this many, a write first waits a little for another to finish.
const USUAL_CONNECTIONS: usize = 16;
const CONNECTION_WAIT: Duration = Duration::from_millis(500);

pub struct ApiOptions {
    pub qps: NonZeroU32,
    pub burst: NonZeroU32,
    /// For a whole bind, and for any other single request.
    pub timeout: Duration,
}

pub struct Api {
    client: kube::Client,
    limiter: DefaultDirectRateLimiter,
    connections: Semaphore,
    timeout: Duration,
    /// The end of this replica's term, if there is an election.
    writes_end: Mutex<Option<Instant>>,
}

#[derive(Debug, thiserror::Error)]
pub enum ApiError {
    #[error("{0}")]
    NotSent(String),
    #[error("the API server answered {code}: {message}")]
    Status { code: u16, message: String },
    #[error("no answer from the API server: {0}")]
    NoAnswer(String),
}

impl ApiError {
    pub fn is(&self, wanted: u16) -> bool {
        matches!(self, Self::Status { code, .. } if *code == wanted)
    }
}

impl From<kube::Error> for ApiError {
    fn from(error: kube::Error) -> Self {
        if let kube::Error::Api(status) = error {
            return Self::Status {
                code: status.code,
                message: status.message,
            };
        }
        let error = anyhow::Error::new(error);
        let never_connected = |cause: &(dyn std::error::Error + 'static)| {
            cause
                .downcast_ref::<std::io::Error>()
                .is_some_and(|io| io.kind() == std::io::ErrorKind::ConnectionRefused)
        };
        let message = error.root_cause().to_string();
        if error.chain().any(never_connected) {
            Self::NotSent(format!("cannot reach the API server: {message}"))
        } else {
            Self::NoAnswer(message)
        }
    }
}

/// Whether the text is safe as one segment of a path.
pub fn is_name(text: &str) -> bool {
    text.starts_with(|letter: char| letter.is_ascii_alphanumeric())
        && text
            .chars()
            .all(|letter| letter.is_ascii_alphanumeric() || matches!(letter, '-' | '.'))
}

/// Names come from requests, and must not reach any other path than the pod's own.
fn pod_path(namespace: &str, name: &str) -> Result<String, ApiError> {
    if is_name(namespace) && is_name(name) {
        Ok(format!("/api/v1/namespaces/{namespace}/pods/{name}"))
    } else {
        Err(ApiError::NotSent(
            "that is not a valid name for a pod".to_owned(),
        ))
    }
}

impl Api {
    pub fn new(mut config: kube::Config, options: &ApiOptions) -> kube::Result<Self> {
        config.default_retry = false;
        let limiter =
            RateLimiter::direct(Quota::per_second(options.qps).allow_burst(options.burst));
        Ok(Self {
            client: config.try_into()?,
            limiter,
            connections: Semaphore::new(USUAL_CONNECTIONS),
            timeout: options.timeout,
            writes_end: Mutex::new(None),
        })
    }

    pub fn client(&self) -> kube::Client {
        self.client.clone()
    }

    pub fn deadline(&self) -> Instant {
        Instant::now() + self.timeout
    }

    /// No write is sent after `end`, or given longer than that.
    pub fn write_until(&self, end: Instant) {
        *self.writes_end.lock() = Some(end);
    }

    pub fn may_write(&self) -> bool {
        self.writes_end
            .lock()
            .is_none_or(|end| Instant::now() < end)
    }

    /// For writes, which wait for the rate limit and need the Lease.
    async fn send(
        &self,
        method: Method,
        path: String,
        body: Option<Value>,
        deadline: Instant,
    ) -> Result<String, ApiError> {
        if timeout_at(deadline, self.limiter.until_ready())
            .await
            .is_err()
        {
            return Err(ApiError::NotSent(
                "the write waited too long for nodesift's rate limit (--api-qps)".to_owned(),
            ));
        }
        let patience = CONNECTION_WAIT.min(deadline.saturating_duration_since(Instant::now()) / 4);
        let _turn = tokio::time::timeout(patience, self.connections.acquire()).await;
        if !self.may_write() {
            return Err(ApiError::NotSent(
                "this replica does not hold the Lease".to_owned(),
            ));
        }
        let deadline = self
            .writes_end
            .lock()
            .map_or(deadline, |end| end.min(deadline));
        self.exchange(method, path, body, deadline).await
    }

    /// Sends a request at once, whatever the rate limit and the Lease say.
    pub async fn exchange(
        &self,
        method: Method,
        path: String,
        body: Option<Value>,
        deadline: Instant,
    ) -> Result<String, ApiError> {
        let content_type = if method == Method::PATCH {
            "application/strategic-merge-patch+json"
        } else {
            "application/json"
        };
        // The server gives up at the deadline too, which bounds how long an outcome stays unknown.
        let left = deadline
            .saturating_duration_since(Instant::now())
            .as_millis()
            .max(1);
        let request = Request::builder()
            .method(method)
            .uri(format!("{path}?timeout={left}ms"))
            .header(header::CONTENT_TYPE, content_type)
            .header(
                header::USER_AGENT,
                concat!("nodesift/", env!("CARGO_PKG_VERSION")),
            )
            .body(
                body.map(|body| body.to_string().into_bytes())
                    .unwrap_or_default(),
            )
            .map_err(|error| ApiError::NotSent(error.to_string()))?;
        let answer = timeout_at(deadline, self.client.request_text(request)).await;
        Ok(answer.map_err(|_| ApiError::NoAnswer("timed out".to_owned()))??)
    }

    /// `None` if there is no such pod.
    pub async fn read_pod(
        &self,
        namespace: &str,
        name: &str,
        deadline: Instant,
    ) -> Result<Option<Versioned>, ApiError> {
        match self
            .exchange(Method::GET, pod_path(namespace, name)?, None, deadline)
            .await
        {
            Ok(json) => Versioned::from_json(&json).map(Some),
            Err(error) if error.is(404) => Ok(None),
            Err(error) => Err(error),
        }
    }

    pub async fn find(&self, pod: &Pod, deadline: Instant) -> Result<Found, ApiError> {
        let fresh = self.read_pod(&pod.namespace, &pod.name, deadline).await?;
        let same = fresh
            .map(|fresh| fresh.pod)
            .filter(|fresh| fresh.uid == pod.uid && !fresh.status.finished);
        Ok(same.map_or(Found::Gone, |fresh| {
            fresh.node_name.map_or(Found::Pending, Found::Bound)
        }))
    }

    pub async fn bind(&self, pod: &Pod, node: &str, deadline: Instant) -> Result<(), ApiError> {
        let binding = json!({
            "apiVersion": "v1",
            "kind": "Binding",
            "metadata": {"name": pod.name, "namespace": pod.namespace, "uid": pod.uid},
            "target": {"apiVersion": "v1", "kind": "Node", "name": node},
        });
        let path = pod_path(&pod.namespace, &pod.name)? + "/binding";
        self.send(Method::POST, path, Some(binding), deadline)
            .await
            .map(drop)
    }

    /// The status subresource takes annotations too, and needs no right to change a pod's spec.
    /// A UID cannot be changed, so naming it makes the patch fail on a later pod of the same name.
    async fn patch_status(&self, pod: &Pod, mut patch: Value) -> Result<String, ApiError> {
        patch["metadata"]["uid"] = json!(pod.uid);
        let path = pod_path(&pod.namespace, &pod.name)? + "/status";
        self.send(Method::PATCH, path, Some(patch), self.deadline())
            .await
    }

    pub async fn wake(&self, pod: &Pod) -> Result<(), ApiError> {
        self.patch_status(pod, wake_patch()).await.map(drop)
    }

    /// Wakes the pod too, or, given no node, takes its nomination away.
    pub async fn nominate(&self, pod: &Pod, node: Option<&Sym>) -> Result<(), ApiError> {
        let mut patch = wake_patch();
        patch["status"] = json!({"nominatedNodeName": node});
        self.patch_status(pod, patch).await.map(drop)
    }

    /// Fails with 409 if the pod has changed, since it may have been bound.
    pub async fn mark_unschedulable(&self, pod: &Pod) -> Result<(), ApiError> {
        let version = Versioned::from_json(pod.document.as_deref().unwrap_or_default())?.version;
        let condition = json!({"type": "PodScheduled", "reason": "Unschedulable"});
        let patch = json!({"metadata": {"resourceVersion": version}, "status": {"conditions": [condition]}});
        self.patch_status(pod, patch).await.map(drop)
    }

    pub async fn mark_preempted(
        &self,
        victim: &Pod,
        preemptor: &Pod,
    ) -> Result<Versioned, ApiError> {
        let condition = json!({
            "type": "DisruptionTarget",
            "status": "True",
            "reason": "PreemptionByScheduler",
            "message": format!("{}: preempting to accommodate a higher priority pod", preemptor.spec.scheduler_name),
            "lastTransitionTime": format!("{:.0}", Timestamp::now()),
        });
        let patch = json!({"status": {"conditions": [condition]}});
        Versioned::from_json(&self.patch_status(victim, patch).await?)
    }

    /// Fails with 409 if the pod has changed since.
    pub async fn unmark_preempted(
        &self,
        Versioned { pod, version }: &Versioned,
    ) -> Result<(), ApiError> {
        let removal = json!({"type": "DisruptionTarget", "$patch": "delete"});
        let patch =
            json!({"metadata": {"resourceVersion": version}, "status": {"conditions": [removal]}});
        self.patch_status(pod, patch).await.map(drop)
    }

    /// Runs admission as a delete would, and changes nothing.
    pub async fn rehearse_delete(&self, pod: &Pod) -> Result<Versioned, ApiError> {
        let options = json!({"dryRun": ["All"], "preconditions": {"uid": pod.uid}});
        Versioned::from_json(&self.delete_with(pod, options).await?)
    }

    /// Fails with 409 if the pod has changed since.
    pub async fn delete(&self, Versioned { pod, version }: &Versioned) -> Result<(), ApiError> {
        let options = json!({"preconditions": {"uid": pod.uid, "resourceVersion": version}});
        self.delete_with(pod, options).await.map(drop)
    }

    async fn delete_with(&self, pod: &Pod, mut options: Value) -> Result<String, ApiError> {
        (options["apiVersion"], options["kind"]) = ("v1".into(), "DeleteOptions".into());
        let path = pod_path(&pod.namespace, &pod.name)?;
        self.send(Method::DELETE, path, Some(options), self.deadline())
            .await
    }

    pub async fn report_preempted(
        &self,
        victim: &Pod,
        preemptor: &Pod,
        node: &str,
    ) -> Result<(), ApiError> {
        let reference = |pod: &Pod| json!({"apiVersion": "v1", "kind": "Pod", "namespace": pod.namespace, "name": pod.name, "uid": pod.uid});
        let event = json!({
            "apiVersion": "events.k8s.io/v1",
            "kind": "Event",
            "metadata": {"generateName": "preempted-"},
            "eventTime": format!("{:.6}", Timestamp::now()),
            "reportingController": "nodesift",
            "reportingInstance": "nodesift",
            "type": "Normal",
            "reason": "Preempted",
            "action": "Preempting",
            "note": format!("Preempted by pod {} on node {node}", preemptor.uid),
            "regarding": reference(victim),
            "related": reference(preemptor),
        });
        let path = format!(
            "/apis/events.k8s.io/v1/namespaces/{}/events",
            victim.namespace
        );
        self.send(Method::POST, path, Some(event), self.deadline())
            .await
            .map(drop)
    }
}

fn wake_patch() -> Value {
    json!({"metadata": {"annotations": {WAKE_ANNOTATION: Timestamp::now()}}})
}

/// A pod as the API server had it at one moment.
pub struct Versioned {
    pub pod: Pod,
    version: String,
}

impl Versioned {
    fn from_json(json: &str) -> Result<Self, ApiError> {
        let unreadable = |error| ApiError::NoAnswer(format!("cannot read the pod: {error}"));
        let object: Value = decode(json).map_err(unreadable)?;
        Ok(Self {
            pod: Pod::from_json(json).map_err(unreadable)?,
            version: text(&object, "/metadata/resourceVersion").to_owned(),
        })
    }
}
