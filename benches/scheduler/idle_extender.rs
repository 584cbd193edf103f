//! An extender that binds, and neither watches nor judges: the ceiling for any real one. It handles
//! threads and connections as nodesift does, so that the two differ only in their work.

use std::path::Path;
use std::sync::LazyLock;

use axum::Router;
use axum::body::Bytes;
use axum::routing::post;
use axum::serve::ListenerExt;
use kube::config::{KubeConfigOptions, Kubeconfig};
use nodesift::internals::Pacer;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio::runtime::{Builder, Runtime};
use tokio::sync::Semaphore;

static CONNECTIONS: Semaphore = Semaphore::const_new(16);
static PACER: LazyLock<Pacer> = LazyLock::new(Pacer::default);

pub struct IdleExtender {
    pub url: String,
    _runtime: Runtime,
}

#[derive(Deserialize)]
struct Offer<'a> {
    #[serde(borrow, rename = "NodeNames")]
    names: Vec<&'a str>,
}

impl IdleExtender {
    /// If it `decides`, its filter passes one node at random, else all.
    pub fn start(kubeconfig: &Path, decides: bool) -> IdleExtender {
        let runtime = Builder::new_multi_thread()
            .worker_threads(1)
            .enable_all()
            .build();
        let runtime = runtime.expect("an async runtime");
        let client = runtime.block_on(connect(kubeconfig));
        let router = Router::new()
            .route(
                "/filter",
                post(move |body: Bytes| async move { filter(&body, decides) }),
            )
            .route("/prioritize", post(async |body: Bytes| prioritize(&body)))
            .route("/bind", post(move |body| bind(client, body)));
        let listener = runtime.block_on(TcpListener::bind("127.0.0.1:0"));
        let listener = listener.expect("a loopback port");
        let url = format!("http://{}", listener.local_addr().expect("its address"));
        let listener = listener.tap_io(|socket| socket.set_nodelay(true).expect("TCP_NODELAY"));
        runtime.spawn(axum::serve(listener, router).into_future());
        IdleExtender {
            url,
            _runtime: runtime,
        }
    }
}

async fn connect(kubeconfig: &Path) -> kube::Client {
    let file = Kubeconfig::read_from(kubeconfig).expect("the kubeconfig");
    let config = kube::Config::from_custom_kubeconfig(file, &KubeConfigOptions::default()).await;
    kube::Client::try_from(config.expect("its context")).expect("an API client")
}

fn offered(body: &[u8]) -> Vec<&str> {
    let offer: Offer = serde_json::from_slice(body).expect("node names");
    offer.names
}

fn filter(body: &[u8], decides: bool) -> String {
    let mut names = offered(body);
    if decides {
        names = Vec::from_iter(fastrand::choice(names));
    }
    format!(r#"{{"NodeNames":["{}"]}}"#, names.join(r#"",""#))
}

fn prioritize(body: &[u8]) -> String {
    let hosts = offered(body).join(r#"","Score":0},{"Host":""#);
    format!(r#"[{{"Host":"{hosts}","Score":0}}]"#)
}

async fn bind(client: kube::Client, body: Bytes) -> String {
    PACER.note_arrival();
    let request: Value = serde_json::from_slice(&body).expect("a bind request");
    let [namespace, name, uid, node] = ["PodNamespace", "PodName", "PodUID", "Node"]
        .map(|field| request[field].as_str().expect(field));
    let binding = json!({
        "apiVersion": "v1", "kind": "Binding",
        "metadata": {"name": name, "namespace": namespace, "uid": uid},
        "target": {"kind": "Node", "name": node},
    });
    let post = hyper::Request::post(format!(
        "/api/v1/namespaces/{namespace}/pods/{name}/binding"
    ))
    .header("content-type", "application/json")
    .body(binding.to_string().into_bytes());
    let connection = CONNECTIONS.acquire().await;
    let error = client.request_text(post.expect("a request")).await.err();
    drop(connection);
    PACER.turn().await;
    json!({"Error": error.map(|error| error.to_string()).unwrap_or_default()}).to_string()
}
