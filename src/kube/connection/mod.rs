//! The way to the API server: it keeps the credentials current, and waits when told to.

mod exec;
mod kubeconfig;
mod login;
mod oidc;
mod proxy;
mod transport;

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use anyhow::Context;
use backon::{BackoffBuilder, ExponentialBuilder};
use futures_util::TryFutureExt;
use futures_util::future::BoxFuture;
use http::{Method, Request, Response, StatusCode, header};
use http_body_util::BodyExt;
use hyper::body::Bytes;
use parking_lot::Mutex;
use tokio::time::{Instant, sleep, sleep_until, timeout_at};

pub use self::kubeconfig::Target;
use self::login::Login;
use self::transport::Body;
pub use self::transport::Endpoint;
use super::ApiError;
use crate::metrics::METRICS;

/// The least time between two looks at the credentials' files, and between two logins.
const RENEWAL_PAUSE: Duration = Duration::from_secs(1);
/// While running a credential plugin does not help, the pause between its runs doubles up to this.
const LONGEST_PLUGIN_PAUSE: Duration = Duration::from_secs(30);
const GET_TIMEOUT: Duration = Duration::from_secs(10);
const WITHHELD: &str =
    "the kubeconfig's credentials are not sent, since its server does not begin with https://";
/// For a request that the API server asks to have again. client-go gives up after ten times too.
const RETRIES: ExponentialBuilder = ExponentialBuilder::new()
    .with_min_delay(Duration::from_millis(200))
    .with_max_delay(Duration::from_secs(2))
    .with_max_times(10)
    .with_jitter();
const LONGEST_RETRY_AFTER: Duration = Duration::from_mins(1);

#[derive(Clone)]
pub struct Connection {
    credentials: Arc<Credentials>,
    is_for_lease: bool,
    on_throttle: Option<Arc<dyn Fn() + Send + Sync>>,
}

struct Credentials {
    login: Mutex<Arc<Login>>,
    next_look: Mutex<Instant>,
    renewal: tokio::sync::Mutex<Renewal>,
}

struct Renewal {
    target: Target,
    ended_at: Instant,
    plugin_pause: Duration,
    last_problem: Option<String>,
}

/// The way to the API server. The simulation puts its own in place of a [`Connection`].
pub trait Exchange: Send + Sync {
    /// The body of a successful reply.
    fn exchange<'a>(
        &'a self,
        request: &'a Request<Vec<u8>>,
        deadline: Instant,
    ) -> BoxFuture<'a, Result<String, ApiError>>;
}

impl Exchange for Connection {
    fn exchange<'a>(
        &'a self,
        request: &'a Request<Vec<u8>>,
        deadline: Instant,
    ) -> BoxFuture<'a, Result<String, ApiError>> {
        Box::pin(self.read_reply(request, deadline))
    }
}

impl Connection {
    pub async fn open(target: Target) -> anyhow::Result<Self> {
        let login = (Login::new(&target).await).context("cannot set up the API client")?;
        if login.is_withheld {
            tracing::warn!("{WITHHELD}");
        }
        let renewal = Renewal {
            target,
            ended_at: Instant::now(),
            plugin_pause: Duration::ZERO,
            last_problem: None,
        };
        let credentials = Credentials {
            login: Mutex::new(Arc::new(login)),
            next_look: Mutex::new(Instant::now()),
            renewal: renewal.into(),
        };
        Ok(Self {
            credentials: Arc::new(credentials),
            is_for_lease: false,
            on_throttle: None,
        })
    }

    /// With the same credentials, and sockets that no other call uses.
    pub fn for_lease(&self) -> Self {
        Self {
            is_for_lease: true,
            ..self.clone()
        }
    }

    /// Calls `note` for each 429, also one that is waited out.
    pub(super) fn noting_throttles(&self, note: impl Fn() + Send + Sync + 'static) -> Self {
        Self {
            on_throttle: Some(Arc::new(note)),
            ..self.clone()
        }
    }

    /// For kube's typed calls and watches.
    pub(super) fn client(&self) -> kube::Client {
        let connection = self.clone();
        let service = tower::service_fn(move |request: Request<kube::client::Body>| {
            let (connection, (head, body)) = (connection.clone(), request.into_parts());
            async move {
                let request = Request::from_parts(head, body.collect_bytes().await?.into());
                connection.send(&request, None).await
            }
        });
        kube::Client::new(service, "default")
    }

    async fn read_reply(
        &self,
        request: &Request<Vec<u8>>,
        deadline: Instant,
    ) -> Result<String, ApiError> {
        let (head, body) = self.send(request, Some(deadline)).await?.into_parts();
        let body = (timeout_at(deadline, body.collect()).await)
            .map_err(|_| ApiError::timed_out())?
            .map_err(|error| ApiError::of_transport(&*error))?;
        let text = String::from_utf8_lossy(&body.to_bytes()).into_owned();
        if head.status.is_success() {
            return Ok(text);
        }
        // A gateway's reply is no Status.
        let status = serde_json::from_str::<kube::core::Status>(&text);
        Err(ApiError::Status {
            code: head.status.as_u16(),
            message: status.map_or_else(|_| format!("{:.200}", text.trim()), |it| it.message),
        })
    }

    /// A whole reply of any status, of limited size and within a deadline.
    pub(super) async fn get(&self, path: &str) -> anyhow::Result<Response<Bytes>> {
        let request = Request::get(path).body(Vec::new())?;
        transport::fetch(Box::pin(self.send(&request, None).err_into()), GET_TIMEOUT).await
    }

    /// Whether the API server says that it is ready, or has at least refused to say.
    pub async fn is_answered(&self) -> bool {
        let reply = self.get("/readyz").await;
        reply.is_ok_and(|reply| reply.status() < StatusCode::TOO_MANY_REQUESTS)
    }

    /// Repeats a request only after a reply that proves that it had no effect.
    async fn send(
        &self,
        request: &Request<Vec<u8>>,
        deadline: Option<Instant>,
    ) -> Result<Response<Body>, ApiError> {
        let (mut pauses, mut has_renewed) = (RETRIES.build(), false);
        loop {
            let login = (before(deadline, self.credentials.current()).await)
                .ok_or_else(|| ApiError::not_sent("the credentials are being renewed"))?;
            let transport = match self.is_for_lease {
                true => &login.lease,
                false => &login.shared,
            };
            let sent = transport.send(with_timeout(request, deadline)?);
            let response = (before(deadline, sent).await)
                .ok_or_else(ApiError::timed_out)?
                .map_err(|error| ApiError::of_transport(&*error))?;
            if response.status().is_success() {
                login.has_worked.store(true, Ordering::Relaxed);
            }
            if response.status() == StatusCode::UNAUTHORIZED && login.is_withheld {
                let message = WITHHELD.to_owned();
                return Err(ApiError::Status { code: 401, message });
            }
            if response.status() == StatusCode::UNAUTHORIZED && !has_renewed {
                has_renewed = true;
                let renewed = before(deadline, self.credentials.renew(&login)).await;
                if renewed.is_some_and(|renewed| !Arc::ptr_eq(&renewed, &login)) {
                    continue;
                }
            }
            if let (StatusCode::TOO_MANY_REQUESTS, Some(note)) =
                (response.status(), &self.on_throttle)
            {
                note();
            }
            let pause = asked_pause(request.method(), &response).zip(pauses.next());
            let pause = pause.map(|(asked, own)| asked.max(own));
            match pause.filter(|pause| deadline.is_none_or(|end| Instant::now() + *pause < end)) {
                Some(pause) => {
                    drop(response);
                    sleep(pause).await;
                }
                None => return Ok(response),
            }
        }
    }
}

async fn before<T>(deadline: Option<Instant>, work: impl Future<Output = T>) -> Option<T> {
    match deadline {
        Some(deadline) => timeout_at(deadline, work).await.ok(),
        None => Some(work.await),
    }
}

/// The server gives up at the deadline too, which bounds how long an outcome stays unknown.
fn with_timeout(
    request: &Request<Vec<u8>>,
    deadline: Option<Instant>,
) -> Result<Request<Vec<u8>>, ApiError> {
    let mut request = request.clone();
    if let Some(deadline) = deadline {
        let left = deadline.saturating_duration_since(Instant::now());
        let (path, query) = (request.uri().path(), request.uri().query());
        let query = form_urlencoded::Serializer::new(query.unwrap_or_default().to_owned())
            .append_pair("timeout", &format!("{}ms", left.as_millis().max(1)))
            .finish();
        let uri = format!("{path}?{query}").parse::<http::Uri>();
        *request.uri_mut() = uri.map_err(ApiError::not_sent)?;
    }
    Ok(request)
}

/// `None` unless the reply asks for the request again. A write that got 5xx may have taken effect.
fn asked_pause(method: &Method, response: &Response<Body>) -> Option<Duration> {
    let header = response.headers().get(header::RETRY_AFTER);
    let seconds = header.and_then(|value| value.to_str().ok()?.parse().ok());
    let asked = seconds.map(|seconds| Duration::from_secs(seconds).min(LONGEST_RETRY_AFTER));
    match response.status() {
        StatusCode::TOO_MANY_REQUESTS => Some(asked.unwrap_or_default()),
        status => asked.filter(|_| status.is_server_error() && method == Method::GET),
    }
}

impl Credentials {
    async fn current(self: &Arc<Self>) -> Arc<Login> {
        let login = self.login.lock().clone();
        if login.has_expired() || (self.is_time_to_look() && login.has_changed_on_disk()) {
            return self.renew(&login).await;
        }
        login
    }

    fn is_time_to_look(&self) -> bool {
        let (now, mut next_look) = (Instant::now(), self.next_look.lock());
        let is_time = now >= *next_look;
        if is_time {
            *next_look = now + RENEWAL_PAUSE;
        }
        is_time
    }

    /// Returns what follows `used`, or `used` itself if nothing better can be had.
    async fn renew(self: &Arc<Self>, used: &Arc<Login>) -> Arc<Login> {
        let (this, used, asked_at) = (self.clone(), used.clone(), Instant::now());
        // In a task, so that a slow plugin finishes although the request gives up.
        let renewal = tokio::spawn(async move {
            let mut renewal = this.renewal.lock().await;
            let is_in_use = Arc::ptr_eq(&used, &this.login.lock());
            if is_in_use
                && renewal.ended_at < asked_at
                && let Some(login) = renewal.log_in(&used).await
            {
                *this.login.lock() = Arc::new(login);
            }
        });
        let _ = renewal.await;
        self.login.lock().clone()
    }
}

impl Renewal {
    async fn log_in(&mut self, old: &Login) -> Option<Login> {
        if old.has_worked.load(Ordering::Relaxed) && self.last_problem.is_none() {
            self.plugin_pause = Duration::ZERO;
        }
        // Each run may call an identity provider, or open a browser.
        if old.is_from_plugin && self.ended_at.elapsed() < self.plugin_pause {
            return None;
        }
        self.plugin_pause = (2 * self.plugin_pause).clamp(2 * RENEWAL_PAUSE, LONGEST_PLUGIN_PAUSE);
        sleep_until(self.ended_at + RENEWAL_PAUSE).await;
        let has_changed = old.has_changed_on_disk();
        let login = match self.target.reread() {
            Ok(()) => Login::new(&self.target).await,
            Err(error) => Err(error),
        };
        self.ended_at = Instant::now();
        let problem = login.as_ref().err().map(|error| format!("{error:#}"));
        match &problem {
            None if has_changed => {
                tracing::info!("reloaded the credentials");
                METRICS.count_reload("kubeconfig", true);
            }
            Some(error) if problem != self.last_problem => {
                tracing::error!(?error, "cannot renew the credentials; the last ones stay");
                METRICS.count_reload("kubeconfig", false);
            }
            _ => {}
        }
        self.last_problem = problem;
        login.ok()
    }
}
