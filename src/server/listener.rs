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
use tokio::sync::{Semaphore, watch};
use tokio::time::timeout;
use tokio_io_timeout::TimeoutWriter;

use super::EngineThread;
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
    engine: Option<EngineThread>,
    max_connections: usize,
    pub address: SocketAddr,
}

impl Listener {
    pub async fn open(address: &str, tls: Option<TlsFiles>) -> anyhow::Result<Self> {
        let tls = tls.map(Tls::start).transpose()?;
        let tcp = (TcpListener::bind(address).await)
            .with_context(|| format!("cannot listen on {address}"))?;
        let address = tcp.local_addr()?;
        Ok(Self {
            tcp,
            tls,
            engine: None,
            max_connections: MAX_CONNECTIONS,
            address,
        })
    }

    /// Moves each plain connection that begins with a POST to the engine's thread, since waking
    /// another thread would cost a verb more than its work. Probes begin with GET, and stay.
    pub fn handing_verbs_to(self, engine: EngineThread) -> Self {
        Self {
            engine: Some(engine).filter(|_| self.tls.is_none()),
            ..self
        }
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
        let is_closing = watch::Sender::new(());
        let places = Arc::new(Semaphore::new(self.max_connections));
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
                    let closing = is_closing.subscribe();
                    let (watcher, engine) = (connections.watcher(), self.engine.clone());
                    tokio::spawn(async move {
                        match engine {
                            Some(engine) => {
                                dispatch(stream, engine, router, watcher, closing).await
                            }
                            None => greet(stream, tls, router, watcher).await,
                        }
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
        drop((self, is_closing));
        let finished = timeout(SHUTDOWN_DEADLINE, connections.shutdown()).await;
        if finished.is_err() {
            tracing::warn!("some requests did not finish in time");
        }
    }
}

async fn dispatch(
    stream: TcpStream,
    engine: EngineThread,
    router: Router,
    watcher: Watcher,
    mut closing: watch::Receiver<()>,
) {
    let mut first = [0];
    tokio::select! {
        biased;
        peeked = timeout(HEADER_DEADLINE, stream.peek(&mut first)) => if !matches!(peeked, Ok(Ok(1))) {
            return;
        },
        _ = closing.changed() => return,
    }
    if first != *b"P" {
        return greet(stream, None, router, watcher).await;
    }
    let stream = stream.into_std();
    let there = async {
        if let Ok(stream) = stream.and_then(TcpStream::from_std) {
            greet(stream, None, router, watcher).await;
        }
    };
    engine.run(there).await;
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
        .max_header_size(MAX_BUFFERED_BYTES)
        .serve_connection(TokioIo::new(stream), TowerToHyperService::new(router));
    // An error is the client's: it hung up, was too slow, or spoke no HTTP.
    let _ = watcher.watch(connection).await;
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc;

    use tokio::io::{AsyncReadExt, AsyncWriteExt};

    use super::*;
    use crate::app::App;
    use crate::config::Config;

    /// With fewer places than the real number, which is above the usual limit on open files.
    #[tokio::test]
    async fn a_client_beyond_the_limit_waits_for_a_place() {
        let mut listener = Listener::open("127.0.0.1:0", None).await.unwrap();
        listener.max_connections = 2;
        let address = listener.address;
        listener.spawn(Router::new());
        let mut clients = Vec::new();
        for _ in 0..3 {
            let mut client = TcpStream::connect(address).await.unwrap();
            client.write_all(b"GET / HTTP/1.1\r\n\r\n").await.unwrap();
            clients.push(client);
        }
        let mut last = clients.pop().unwrap();
        for client in &mut clients {
            assert_eq!(client.read_u8().await.unwrap(), b'H');
        }
        assert!(
            timeout(Duration::from_millis(300), last.read_u8())
                .await
                .is_err()
        );
        clients.pop();
        assert_eq!(last.read_u8().await.unwrap(), b'H');
    }

    #[tokio::test]
    async fn probes_and_metrics_are_answered_while_the_engine_is_stuck() {
        let mut builder = tokio::runtime::Builder::new_multi_thread();
        let runtime = builder.worker_threads(1).enable_all().build().unwrap();
        let engine = EngineThread(runtime.handle().clone());
        let app = Arc::new(App::none(Config::load(None).unwrap().into()));
        let listener = Listener::open("127.0.0.1:0", None).await.unwrap();
        let url = format!("http://{}", listener.address);
        let router = crate::server::router(app.clone(), engine.clone());
        listener.handing_verbs_to(engine).spawn(router);

        let ((stuck, is_stuck), (release, released)) = (mpsc::channel(), mpsc::channel());
        runtime.spawn(async move {
            let _engine = app.engine();
            stuck.send(()).unwrap();
            released.recv().unwrap()
        });
        let ask = move || {
            is_stuck.recv().unwrap();
            let verb_client = lab::Client::new(&url);
            let request = serde_json::json!({"Pod": {}, "NodeNames": []});
            let verb = std::thread::spawn(move || verb_client.post("/filter", &request).status);
            for path in ["/livez", "/readyz", "/metrics"] {
                assert_eq!(lab::Client::new(&url).status(path), Some(200), "{path}");
            }
            assert!(!verb.is_finished());
            release.send(()).unwrap();
            assert_eq!(verb.join().unwrap(), 200);
        };
        let asked = tokio::task::spawn_blocking(ask).await;
        runtime.shutdown_background();
        asked.unwrap();
    }
}
