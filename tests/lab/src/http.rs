//! A blocking HTTP client that keeps its connections alive.

use std::error::Error;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use futures_util::{Stream, StreamExt, future, stream};
use http_body_util::{BodyExt, Full};
use hyper::body::{Bytes, Incoming};
use hyper::header::{AUTHORIZATION, CONTENT_TYPE};
use hyper_rustls::{HttpsConnector, HttpsConnectorBuilder};
use hyper_util::client::legacy::{self, connect::HttpConnector};
use hyper_util::rt::TokioExecutor;
use rustls::pki_types::{CertificateDer, pem::PemObject};
use serde_json::Value;
use tokio::runtime::Runtime;
use tokio::task::AbortHandle;

pub(crate) type Failure = Box<dyn Error + Send + Sync>;
pub(crate) const JSON: &str = "application/json";
const TIMEOUT: Duration = Duration::from_secs(120);

pub(crate) static RUNTIME: LazyLock<Runtime> =
    LazyLock::new(|| Runtime::new().expect("an async runtime"));

#[allow(deprecated, reason = "loopback needs no post-quantum key exchange")]
pub(crate) fn crypto() -> Arc<rustls::crypto::CryptoProvider> {
    Arc::new(rustls::crypto::ring::default_provider())
}

/// Background work that ends when this is dropped.
#[must_use]
pub struct Task(AbortHandle);

impl Task {
    pub(crate) fn spawn(work: impl Future<Output = ()> + Send + 'static) -> Task {
        Task(RUNTIME.spawn(work).abort_handle())
    }
}

impl Drop for Task {
    fn drop(&mut self) {
        self.0.abort();
    }
}

/// An HTTP reply, received or to be sent.
#[derive(Clone, Debug)]
pub struct Reply {
    pub status: u16,
    pub body: String,
}

impl Reply {
    pub fn ok(body: &Value) -> Reply {
        Reply {
            status: 200,
            body: body.to_string(),
        }
    }

    pub fn text(status: u16, body: &str) -> Reply {
        Reply {
            status,
            body: body.into(),
        }
    }

    /// The body of a reply that must be a success.
    #[track_caller]
    pub fn json(&self) -> Value {
        assert!(
            self.status < 300,
            "HTTP {}: {:.2000}",
            self.status,
            self.body
        );
        serde_json::from_str(&self.body).unwrap_or_else(|e| panic!("{e}: {:.2000}", self.body))
    }
}

/// A client of one server. Clones share their connections.
#[derive(Clone)]
pub struct Client {
    url: String,
    token: Option<String>,
    pool: legacy::Client<HttpsConnector<HttpConnector>, Full<Bytes>>,
}

impl Client {
    /// A client for a plain `http://` URL.
    pub fn new(url: &str) -> Client {
        Client::trusting(url, b"")
    }

    /// A client that trusts these PEM certificates.
    pub fn trusting(url: &str, certificates: &[u8]) -> Client {
        let mut roots = rustls::RootCertStore::empty();
        roots.add_parsable_certificates(CertificateDer::pem_slice_iter(certificates).flatten());
        let tls = rustls::ClientConfig::builder_with_provider(crypto())
            .with_safe_default_protocol_versions()
            .expect("ring supports the default TLS versions")
            .with_root_certificates(roots)
            .with_no_client_auth();
        let mut tcp = HttpConnector::new();
        tcp.enforce_http(false);
        tcp.set_nodelay(true);
        let connector = HttpsConnectorBuilder::new()
            .with_tls_config(tls)
            .https_or_http();
        let connector = connector.enable_http1().wrap_connector(tcp);
        let pool = legacy::Client::builder(TokioExecutor::new()).build(connector);
        Client {
            url: url.into(),
            token: None,
            pool,
        }
    }

    pub fn with_token(self, token: &str) -> Client {
        Client {
            token: Some(token.into()),
            ..self
        }
    }

    pub fn url(&self) -> &str {
        &self.url
    }

    /// Sends a request. Only a failure to get any reply is an `Err`.
    pub fn send(&self, method: &str, path: &str, kind: &str, body: &str) -> Result<Reply, Failure> {
        RUNTIME.block_on(self.exchange(method, path, kind, body))
    }

    #[track_caller]
    pub fn get(&self, path: &str) -> Reply {
        self.send("GET", path, JSON, "").expect(path)
    }

    #[track_caller]
    pub fn post(&self, path: &str, body: &Value) -> Reply {
        self.send("POST", path, JSON, &body.to_string())
            .expect(path)
    }

    /// The status of a GET, or `None` while the server is down.
    pub fn status(&self, path: &str) -> Option<u16> {
        self.send("GET", path, JSON, "")
            .ok()
            .map(|reply| reply.status)
    }

    pub(crate) async fn exchange(
        &self,
        method: &str,
        path: &str,
        kind: &str,
        body: &str,
    ) -> Result<Reply, Failure> {
        let whole = async { read(self.open(method, path, kind, body).await?).await };
        tokio::time::timeout(TIMEOUT, whole).await?
    }

    /// Sends a request and returns as soon as the reply's head has come.
    pub(crate) async fn open(
        &self,
        method: &str,
        path: &str,
        kind: &str,
        body: &str,
    ) -> Result<hyper::Response<Incoming>, Failure> {
        let mut request = hyper::Request::builder()
            .method(method)
            .uri(format!("{}{path}", self.url))
            .header(CONTENT_TYPE, kind);
        if let Some(token) = &self.token {
            request = request.header(AUTHORIZATION, format!("Bearer {token}"));
        }
        Ok(self
            .pool
            .request(request.body(Full::from(body.to_owned()))?)
            .await?)
    }
}

pub(crate) async fn read(response: hyper::Response<Incoming>) -> Result<Reply, Failure> {
    let status = response.status().as_u16();
    Ok(Reply {
        status,
        body: text(response.into_body()).await?,
    })
}

pub(crate) async fn text(body: Incoming) -> Result<String, Failure> {
    Ok(String::from_utf8(body.collect().await?.to_bytes().into())?)
}

/// The whole lines of a streamed body, until it ends or breaks.
pub(crate) fn lines(body: Incoming) -> impl Stream<Item = String> + Send {
    let chunks = body.into_data_stream().scan(Vec::new(), |pending, chunk| {
        future::ready(chunk.ok().map(|chunk| {
            pending.extend_from_slice(&chunk);
            let whole = pending
                .iter()
                .rposition(|&byte| byte == b'\n')
                .map_or(0, |end| end + 1);
            let text = String::from_utf8_lossy(pending.drain(..whole).as_slice()).into_owned();
            stream::iter(text.lines().map(String::from).collect::<Vec<_>>())
        }))
    });
    chunks.flatten()
}
