//! A proxy in front of the API server that makes chosen requests go wrong.

use std::collections::HashMap;
use std::io::Write;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use http_body_util::{BodyExt, StreamBody};
use hyper::body::{Bytes, Frame};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tempfile::NamedTempFile;
use tokio::time::sleep;
use tokio_rustls::TlsAcceptor;

use crate::api::Api;
use crate::control_plane::{CERTIFICATE_KEY, ControlPlane, kubeconfig};
use crate::http::{self, Client, Failure, JSON, Reply};
use crate::mock::{MockServer, Request, Response, acceptor, respond};

/// What the proxy does to one request.
#[derive(Clone, Copy, Debug)]
pub enum Fault {
    /// Passes it on.
    None,
    /// Answers with a failed Status of this code. The API server sees nothing.
    Refuse(u16),
    /// Answers 429, with a Retry-After of this many seconds. The API server sees nothing.
    Throttle(u32),
    /// Never answers. The API server sees nothing.
    Swallow,
    /// Passes it on, then closes the connection without the reply.
    LoseReply,
    /// Passes it on after this long, even if the client has given up by then.
    Delay(Duration),
}

type Chooser = dyn Fn(&Request) -> Fault + Send + Sync;
type Editor = dyn Fn(&mut Value) + Send + Sync;
type Answerer = dyn Fn() -> Value + Send + Sync;

#[derive(Default)]
struct Rules {
    choose: Option<Arc<Chooser>>,
    edit: Option<Arc<Editor>>,
    /// Resources whose lists and watch events are kept waiting.
    held: Vec<String>,
    /// Resources whose next watch event is replaced by the end of the watch.
    expiring: Vec<(String, u16)>,
    requests: Vec<Request>,
    /// Paths that the proxy answers itself.
    served: HashMap<String, Arc<Answerer>>,
    is_closed: bool,
}

/// Speaks to the API server as its administrator, whoever its clients are.
pub struct Proxy {
    rules: Arc<Mutex<Rules>>,
    kubeconfig: NamedTempFile,
    cluster: Value,
    server: MockServer,
}

/// A delayed request must not reach the next test that gets this API server.
impl Drop for Proxy {
    fn drop(&mut self) {
        self.rules.lock().is_closed = true;
    }
}

impl Proxy {
    /// Speaks plain HTTP, over which no client sends a kubeconfig's credentials.
    pub fn start(api: &Api) -> Proxy {
        Proxy::listen(api, None, json!({}))
    }

    /// Speaks HTTPS, under the API server's certificate.
    pub fn with_tls(plane: &ControlPlane) -> Proxy {
        let tls = acceptor(&plane.certificate(), &plane.dir().join(CERTIFICATE_KEY));
        let cluster = json!({"certificate-authority": plane.certificate()});
        Proxy::listen(&plane.api, Some(tls), cluster)
    }

    fn listen(api: &Api, tls: Option<TlsAcceptor>, mut cluster: Value) -> Proxy {
        let rules = Arc::<Mutex<Rules>>::default();
        let relay = Relay {
            upstream: api.client().clone(),
            rules: rules.clone(),
        };
        let server = MockServer::start_async(tls, move |request| relay.clone().handle(request));
        cluster["server"] = server.url().into();
        let mut file = NamedTempFile::new().expect("a kubeconfig file");
        let content = kubeconfig(cluster.clone(), json!({}));
        write!(file, "{content}").expect("writing the kubeconfig");
        Proxy {
            rules,
            kubeconfig: file,
            cluster,
            server,
        }
    }

    /// A kubeconfig that leads through this proxy.
    pub fn kubeconfig(&self) -> &Path {
        self.kubeconfig.path()
    }

    /// The content of such a kubeconfig for this user.
    pub fn kubeconfig_for(&self, user: Value) -> Value {
        kubeconfig(self.cluster.clone(), user)
    }

    /// Puts a token in that kubeconfig, in place of any earlier one.
    pub fn issue(&self, token: &str) {
        let content = self.kubeconfig_for(json!({"token": token}));
        std::fs::write(self.kubeconfig(), content.to_string()).expect("writing the kubeconfig");
    }

    pub fn url(&self) -> String {
        self.server.url()
    }

    /// From now on `choose` decides the fate of each request. It must not block.
    pub fn inject(&self, choose: impl Fn(&Request) -> Fault + Send + Sync + 'static) {
        self.rules.lock().choose = Some(Arc::new(choose));
    }

    /// From now on `edit` sees each object of a list or watch before the client does.
    pub fn edit_objects(&self, edit: impl Fn(&mut Value) + Send + Sync + 'static) {
        self.rules.lock().edit = Some(Arc::new(edit));
    }

    /// Keeps lists and watch events of a resource, such as `pods`, waiting until [`Proxy::heal`].
    pub fn hold(&self, resource: &str) {
        self.rules.lock().held.push(format!("/{resource}"));
    }

    /// The same for its watch events alone, as when a watch hangs.
    pub fn hold_watch(&self, resource: &str) {
        self.hold(&format!("{resource}?watch"));
    }

    /// Stands in for an aggregated API: `answer` gives the reply for `path`. Faults apply to it too.
    pub fn serve(&self, path: &str, answer: impl Fn() -> Value + Send + Sync + 'static) {
        self.rules
            .lock()
            .served
            .insert(path.into(), Arc::new(answer));
    }

    /// Drops the next watch event of a resource, and says instead that the watch has expired.
    pub fn expire(&self, resource: &str) {
        self.break_watch(resource, 410);
    }

    /// The same, with an error of any code.
    pub fn break_watch(&self, resource: &str, code: u16) {
        self.rules
            .lock()
            .expiring
            .push((format!("/{resource}"), code));
    }

    /// Ends all faults, edits and holds.
    pub fn heal(&self) {
        let mut rules = self.rules.lock();
        (rules.choose, rules.edit, rules.held) = Default::default();
    }

    /// Every request so far, in order of arrival.
    pub fn requests(&self) -> Vec<Request> {
        self.rules.lock().requests.clone()
    }
}

fn refusal(code: u16) -> Result<Response, Failure> {
    let status = json!({
        "apiVersion": "v1", "kind": "Status", "metadata": {}, "status": "Failure",
        "code": code, "message": "refused by the proxy",
    });
    respond(Reply::text(code, &status.to_string()))
}

#[derive(Clone)]
struct Relay {
    upstream: Client,
    rules: Arc<Mutex<Rules>>,
}

impl Relay {
    async fn handle(self, request: Request) -> Result<Response, Failure> {
        let choose = {
            let mut rules = self.rules.lock();
            rules.requests.push(request.clone());
            rules.choose.clone()
        };
        match choose.map_or(Fault::None, |choose| choose(&request)) {
            Fault::None => self.forward(request).await,
            Fault::Refuse(code) => refusal(code),
            Fault::Throttle(seconds) => {
                let mut response = refusal(429)?;
                response.headers_mut().insert("retry-after", seconds.into());
                Ok(response)
            }
            Fault::Swallow => std::future::pending().await,
            Fault::LoseReply => self.forward(request).await.and(Err("reply lost".into())),
            Fault::Delay(delay) => {
                let outliving_the_client = tokio::spawn(async move {
                    sleep(delay).await;
                    if self.rules.lock().is_closed {
                        return Err("the proxy is closed".into());
                    }
                    self.forward(request).await
                });
                outliving_the_client.await?
            }
        }
    }

    async fn forward(self, request: Request) -> Result<Response, Failure> {
        let Request {
            method, path, body, ..
        } = &request;
        let answer = self.rules.lock().served.get(path).cloned();
        if let Some(answer) = answer {
            return respond(Reply::ok(&answer()));
        }
        let kind = request.header("content-type").unwrap_or(JSON);
        let response = self.upstream.open(method, path, kind, body).await?;
        let (resource, query) = path.split_once('?').unwrap_or((path, ""));
        if query.contains("watch=true") && response.status().is_success() {
            let resource = resource.to_owned();
            let events = http::lines(response.into_body())
                .then(move |line| self.clone().pass_event(resource.clone(), line));
            return Ok(Response::new(StreamBody::new(events).boxed_unsync()));
        }
        let mut reply = http::read(response).await?;
        if method == "GET"
            && let Some(edit) = self.released(resource).await
            && let Ok(mut list) = serde_json::from_str::<Value>(&reply.body)
            && let Some(Value::Array(items)) = list.get_mut("items")
        {
            items.iter_mut().for_each(|item| edit(item));
            reply.body = list.to_string();
        }
        respond(reply)
    }

    async fn pass_event(self, resource: String, mut line: String) -> Result<Frame<Bytes>, Failure> {
        self.released(&format!("{resource}?watch")).await;
        if let Some(edit) = self.released(&resource).await {
            let mut event: Value = serde_json::from_str(&line)?;
            edit(&mut event["object"]);
            // The type comes first, as the API server writes it.
            line = format!(
                r#"{{"type":{},"object":{}}}"#,
                event["type"], event["object"]
            );
        }
        let expiring = &mut self.rules.lock().expiring;
        if let Some(index) = expiring.iter().position(|(end, _)| resource.ends_with(end)) {
            let (_, code) = expiring.remove(index);
            let status =
                json!({"kind": "Status", "status": "Failure", "reason": "Expired", "code": code});
            line = json!({"type": "ERROR", "object": status}).to_string();
        }
        Ok(Frame::data((line + "\n").into()))
    }

    /// Waits out a hold on this path, and returns the editor then in force.
    async fn released(&self, path: &str) -> Option<Arc<Editor>> {
        while self
            .rules
            .lock()
            .held
            .iter()
            .any(|resource| path.ends_with(resource))
        {
            sleep(Duration::from_millis(10)).await;
        }
        self.rules.lock().edit.clone()
    }
}
