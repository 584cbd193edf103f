//! Accepting connections, and finishing them at shutdown.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use axum::Router;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::server::graceful::{GracefulShutdown, Watcher};
use hyper_util::service::TowerToHyperService;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;
use tokio::time::timeout;
use tokio_io_timeout::TimeoutWriter;

use super::tls::{Tls, TlsFiles};
use crate::metrics::METRICS;

/// A connection carries one request at a time. Further clients wait in the kernel's queue.
const MAX_CONNECTIONS: usize = 2048;
/// For a request's head, and for each read of its body.
const MAX_BUFFERED_BYTES: usize = 64 << 10;
const HANDSHAKE_DEADLINE: Duration = Duration::from_secs(10);
/// Also how long a connection may idle. kube-scheduler closes its own after 90 s, and does not
/// retry a request that it sends just as the other side closes.
const HEADER_DEADLINE: Duration = Duration::from_mins(2);
/// For a client that does not read its reply.
const WRITE_DEADLINE: Duration = Duration::from_secs(30);
/// Longer than a bind may take, and shorter than a pod's usual 30 s of grace.
const SHUTDOWN_DEADLINE: Duration = Duration::from_secs(27);

pub struct Listener {
    tcp: TcpListener,
    tls: Option<Tls>,
    pub address: SocketAddr,
}

impl Listener {
    pub async fn open(address: &str, tls: Option<TlsFiles>) -> anyhow::Result<Self> {
        let tls = tls.map(Tls::start).transpose()?;
        let tcp = (TcpListener::bind(address).await)
            .with_context(|| format!("cannot listen on {address}"))?;
        let address = tcp.local_addr()?;
        Ok(Self { tcp, tls, address })
    }

    /// Serves for as long as the runtime lives.
    pub fn spawn(self, router: Router) {
        tokio::spawn(self.serve(router, || true, std::future::pending()));
    }

    /// Serves until `shutdown` resolves, then finishes the requests in flight. While not
    /// `is_open` it hangs up, so that no client keeps a connection to a standby.
    pub async fn serve(
        self,
        router: Router,
        is_open: impl Fn() -> bool,
        shutdown: impl Future<Output = ()>,
    ) {
        let connections = GracefulShutdown::new();
        let places = Arc::new(Semaphore::new(MAX_CONNECTIONS));
        let mut shutdown = std::pin::pin!(shutdown);
        loop {
            let accept = async {
                let place = places.clone().acquire_owned().await;
                (place, self.tcp.accept().await)
            };
            let (place, accepted) = tokio::select! {
                accepted = accept => accepted,
                () = &mut shutdown => break,
            };
            match accepted {
                Ok((stream, _)) if is_open() => {
                    let (tls, router) = (self.tls.clone(), router.clone());
                    let watcher = connections.watcher();
                    tokio::spawn(async move {
                        greet(stream, tls, router, watcher).await;
                        drop(place);
                    });
                }
                Ok(_) => {}
                Err(error) => {
                    tracing::warn!(%error, "cannot accept a connection");
                    tokio::time::sleep(Duration::from_millis(100)).await;
                }
            }
        }
        drop(self);
        let finished = timeout(SHUTDOWN_DEADLINE, connections.shutdown()).await;
        if finished.is_err() {
            tracing::warn!("some requests did not finish in time");
        }
    }
}

async fn greet(stream: TcpStream, tls: Option<Tls>, router: Router, watcher: Watcher) {
    // Failing to set it costs only latency.
    let _ = stream.set_nodelay(true);
    let mut stream = TimeoutWriter::new(stream);
    stream.set_timeout(Some(WRITE_DEADLINE));
    let stream = Box::pin(stream);
    let Some(tls) = tls else {
        return converse(stream, router, watcher).await;
    };
    let handshake = timeout(HANDSHAKE_DEADLINE, tls.acceptor().accept(stream)).await;
    match handshake.unwrap_or_else(|late| Err(late.into())) {
        Ok(stream) => converse(stream, router, watcher).await,
        Err(error) => {
            METRICS.failed_handshakes.inc();
            tracing::debug!(%error, "a TLS handshake failed");
        }
    }
}

async fn converse<S>(stream: S, router: Router, watcher: Watcher)
where
    S: AsyncRead + AsyncWrite + Unpin + Send + 'static,
{
    let connection = http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(HEADER_DEADLINE)
        .max_buf_size(MAX_BUFFERED_BYTES)
        .serve_connection(TokioIo::new(stream), TowerToHyperService::new(router));
    // An error is the client's: it hung up, was too slow, or spoke no HTTP.
    let _ = watcher.watch(connection).await;
}
