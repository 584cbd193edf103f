//! A small HTTP server whose replies come from a closure.

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;

use http_body_util::{BodyExt, Full, combinators::UnsyncBoxBody};
use hyper::body::{Bytes, Incoming};
use hyper::header::CONTENT_TYPE;
use hyper::{server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use serde_json::Value;
use tokio::net::TcpListener;
use tokio::task::{JoinSet, spawn_blocking};

use crate::http::{self, Failure, JSON, RUNTIME, Reply, Task};

pub(crate) type Response = hyper::Response<UnsyncBoxBody<Bytes, Failure>>;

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
    _task: Task,
}

impl MockServer {
    /// `handler` runs on a thread for each request, and may block.
    pub fn start(handler: impl Fn(&Request) -> Reply + Send + Sync + 'static) -> MockServer {
        let handler = Arc::new(handler);
        MockServer::start_async(move |request| {
            let handler = handler.clone();
            async move { respond(spawn_blocking(move || handler(&request)).await?) }
        })
    }

    /// An `Err` from `handler` closes the connection without a reply.
    pub(crate) fn start_async<F>(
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
        let task = Task::spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((socket, _)) = listener.accept().await {
                let _ = socket.set_nodelay(true);
                let socket = TokioIo::new(socket);
                connections.spawn(http1::Builder::new().serve_connection(socket, service.clone()));
                while connections.try_join_next().is_some() {}
            }
        });
        MockServer {
            address,
            _task: task,
        }
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }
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
