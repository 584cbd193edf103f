//! A small HTTP server whose replies come from a closure.

use std::net::{Ipv4Addr, SocketAddr};
use std::path::Path;
use std::sync::Arc;

use futures_util::FutureExt;
use http_body_util::{BodyExt, Full, combinators::UnsyncBoxBody};
use hyper::body::{Bytes, Incoming};
use hyper::header::CONTENT_TYPE;
use hyper::{server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject};
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use serde_json::Value;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpListener;
use tokio::task::{JoinSet, spawn_blocking};
use tokio_rustls::TlsAcceptor;

use crate::http::{self, Failure, JSON, RUNTIME, Reply, Task};

pub(crate) type Response = hyper::Response<UnsyncBoxBody<Bytes, Failure>>;

trait Socket: AsyncRead + AsyncWrite + Send + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin> Socket for T {}

/// A request that a [`MockServer`] received.
#[derive(Clone, Debug)]
pub struct Request {
    pub method: String,
    /// With the query, if any.
    pub path: String,
    pub headers: hyper::HeaderMap,
    pub body: String,
}

impl Request {
    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.body).expect("a request with a JSON body")
    }

    pub fn token(&self) -> Option<&str> {
        self.header("authorization")?.strip_prefix("Bearer ")
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }
}

/// Serves on a free loopback port. Dropping it closes every connection.
pub struct MockServer {
    address: SocketAddr,
    scheme: &'static str,
    _task: Task,
}

impl MockServer {
    /// `handler` runs on a thread for each request, and may block.
    pub fn start(handler: impl Fn(&Request) -> Reply + Send + Sync + 'static) -> MockServer {
        MockServer::start_blocking(None, handler)
    }

    /// The same over HTTPS, from PEM files. Nothing checks that the two go together.
    pub fn with_tls(
        certificate: &Path,
        key: &Path,
        handler: impl Fn(&Request) -> Reply + Send + Sync + 'static,
    ) -> MockServer {
        MockServer::start_blocking(Some(acceptor(certificate, key)), handler)
    }

    fn start_blocking(
        tls: Option<TlsAcceptor>,
        handler: impl Fn(&Request) -> Reply + Send + Sync + 'static,
    ) -> MockServer {
        let handler = Arc::new(handler);
        MockServer::start_async(tls, move |request| {
            let handler = handler.clone();
            async move { respond(spawn_blocking(move || handler(&request)).await?) }
        })
    }

    /// An `Err` from `handler` closes the connection without a reply.
    pub(crate) fn start_async<F>(
        tls: Option<TlsAcceptor>,
        handler: impl Fn(Request) -> F + Clone + Send + Sync + 'static,
    ) -> MockServer
    where
        F: Future<Output = Result<Response, Failure>> + Send + 'static,
    {
        let listener = RUNTIME.block_on(TcpListener::bind((Ipv4Addr::LOCALHOST, 0)));
        let listener = listener.expect("a loopback port");
        let address = listener.local_addr().expect("the listener's address");
        let service = service_fn(move |request| {
            let handler = handler.clone();
            async move { handler(receive(request).await?).await }
        });
        let scheme = if tls.is_some() { "https" } else { "http" };
        let task = Task::spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((socket, _)) = listener.accept().await {
                let _ = socket.set_nodelay(true);
                let (tls, service) = (tls.clone(), service.clone());
                let serve = move |socket: Box<dyn Socket>| {
                    let served =
                        http1::Builder::new().serve_connection(TokioIo::new(socket), service);
                    served.map(Result::ok).boxed()
                };
                connections.spawn(async move {
                    match tls {
                        Some(tls) => serve(Box::new(tls.accept(socket).await.ok()?)).await,
                        None => serve(Box::new(socket)).await,
                    }
                });
                while connections.try_join_next().is_some() {}
            }
        });
        MockServer {
            address,
            scheme,
            _task: task,
        }
    }

    pub fn url(&self) -> String {
        format!("{}://{}", self.scheme, self.address)
    }
}

pub(crate) fn acceptor(certificate: &Path, key: &Path) -> TlsAcceptor {
    let chain = CertificateDer::pem_file_iter(certificate).expect("a certificate file");
    let key = PrivateKeyDer::from_pem_file(key).expect("a key file");
    let key = http::crypto().key_provider.load_private_key(key);
    let identity = CertifiedKey::new(
        chain.flatten().collect(),
        key.expect("a key that ring knows"),
    );
    let config = rustls::ServerConfig::builder_with_provider(http::crypto())
        .with_safe_default_protocol_versions()
        .expect("ring supports the default TLS versions")
        .with_no_client_auth()
        .with_cert_resolver(Arc::new(SingleCertAndKey::from(identity)));
    Arc::new(config).into()
}

async fn receive(request: hyper::Request<Incoming>) -> Result<Request, Failure> {
    let (head, body) = request.into_parts();
    Ok(Request {
        method: head.method.to_string(),
        path: head.uri.to_string(),
        headers: head.headers,
        body: http::text(body).await?,
    })
}

pub(crate) fn respond(reply: Reply) -> Result<Response, Failure> {
    let body = Full::from(reply.body).map_err(Failure::from).boxed_unsync();
    Ok(hyper::Response::builder()
        .status(reply.status)
        .header(CONTENT_TYPE, JSON)
        .body(body)?)
}
