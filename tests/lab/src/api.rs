//! The Kubernetes API, over JSON values.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures_util::{StreamExt, stream};
use serde_json::{Value, json};

use crate::http::{self, Client, JSON, RUNTIME, Reply, Task};
use crate::objects::{condition, name_of, node_of};
use crate::wait::wait_for;

const MERGE_PATCH: &str = "application/merge-patch+json";
const PARALLEL_CREATES: usize = 16;

/// The API server, as its administrator. Methods that take a pod's name mean namespace `default`.
#[derive(Clone)]
pub struct Api(Client);

impl Api {
    pub(crate) fn new(client: Client) -> Api {
        Api(client)
    }

    /// For requests that may fail.
    pub fn client(&self) -> &Client {
        &self.0
    }

    #[track_caller]
    pub fn get(&self, path: &str) -> Value {
        self.0.get(path).json()
    }

    /// `None` if there is no such object.
    #[track_caller]
    pub fn find(&self, path: &str) -> Option<Value> {
        let reply = self.0.get(path);
        (reply.status != 404).then(|| reply.json())
    }

    /// The items of a collection, each with its `apiVersion` and `kind`.
    #[track_caller]
    pub fn list(&self, path: &str) -> Vec<Value> {
        let mut list = self.get(path);
        let Value::Array(mut items) = list["items"].take() else {
            panic!("{path} is no list")
        };
        let kind = list["kind"]
            .as_str()
            .and_then(|kind| kind.strip_suffix("List"));
        for item in &mut items {
            item["apiVersion"] = list["apiVersion"].clone();
            item["kind"] = kind.into();
        }
        items
    }

    /// Creates an object, and returns it as stored.
    #[track_caller]
    pub fn create(&self, object: impl Into<Value>) -> Value {
        let object = object.into();
        self.0.post(&collection_path(&object), &object).json()
    }

    /// Creates objects over several connections at once, and returns them in the order given.
    pub fn create_all(&self, objects: impl IntoIterator<Item = impl Into<Value>>) -> Vec<Value> {
        let creates = stream::iter(objects).map(|object| async {
            let object = object.into();
            let (path, body) = (collection_path(&object), object.to_string());
            self.0
                .exchange("POST", &path, JSON, &body)
                .await
                .expect(&path)
                .json()
        });
        RUNTIME.block_on(creates.buffered(PARALLEL_CREATES).collect())
    }

    /// Applies a JSON merge patch to an object.
    #[track_caller]
    pub fn patch(&self, object: &Value, patch: Value) -> Value {
        self.send("PATCH", &object_path(object), MERGE_PATCH, &patch)
            .json()
    }

    /// Merges these fields into an object's status.
    #[track_caller]
    pub fn patch_status(&self, object: &Value, status: Value) -> Value {
        let path = format!("{}/status", object_path(object));
        self.send("PATCH", &path, MERGE_PATCH, &json!({"status": status}))
            .json()
    }

    /// Deletes an object at once.
    #[track_caller]
    pub fn delete(&self, object: &Value) {
        let options = json!({"gracePeriodSeconds": 0, "propagationPolicy": "Background"});
        self.send("DELETE", &object_path(object), JSON, &options)
            .json();
    }

    /// Deletes a pod with its grace period: it stays, terminating, until a kubelet ends it.
    #[track_caller]
    pub fn terminate(&self, pod: &Value) {
        self.send("DELETE", &object_path(pod), JSON, &json!({}))
            .json();
    }

    /// Deletes at once everything in a collection. For pods, the path must name a namespace.
    #[track_caller]
    pub fn delete_all(&self, path: &str) {
        self.send("DELETE", path, JSON, &json!({"gracePeriodSeconds": 0}))
            .json();
    }

    #[track_caller]
    fn send(&self, method: &str, path: &str, kind: &str, body: &Value) -> Reply {
        self.0
            .send(method, path, kind, &body.to_string())
            .expect(path)
    }

    /// Calls `on_event` with each event's type and object, starting with `ADDED` for what exists.
    /// After a break, it starts over in that way. `on_event` must not block or call the API.
    pub fn watch(
        &self,
        path: &str,
        on_event: impl Fn(&str, &Value) + Send + Sync + 'static,
    ) -> Task {
        let separator = if path.contains('?') { '&' } else { '?' };
        // Without a version the server waits for its cache to reach etcd's latest revision, which
        // an older etcd reports only with the next write to this collection.
        let path = format!("{path}{separator}watch=true&resourceVersion=0");
        let (client, on_event) = (self.0.clone(), Arc::new(on_event));
        Task::spawn(async move {
            loop {
                if let Ok(response) = client.open("GET", &path, JSON, "").await {
                    let mut lines = pin!(http::lines(response.into_body()));
                    while let Some(line) = lines.next().await {
                        let event: Value = serde_json::from_str(&line).unwrap_or_default();
                        if let Some(kind @ ("ADDED" | "MODIFIED" | "DELETED")) =
                            event["type"].as_str()
                        {
                            on_event(kind, &event["object"]);
                        }
                    }
                }
                tokio::time::sleep(Duration::from_millis(200)).await;
            }
        })
    }

    /// The pods of all namespaces.
    #[track_caller]
    pub fn pods(&self) -> Vec<Value> {
        self.list("/api/v1/pods")
    }

    #[track_caller]
    pub fn pod(&self, name: &str) -> Option<Value> {
        self.find(&format!("/api/v1/namespaces/default/pods/{name}"))
    }

    /// Waits until a pod is bound, and returns its node.
    #[track_caller]
    pub fn wait_bound(&self, name: &str) -> String {
        wait_for(&format!("pod {name} to be bound"), || {
            node_of(&self.pod(name)?).map(String::from)
        })
    }

    /// Waits until kube-scheduler has failed to place a pod, and returns its message.
    #[track_caller]
    pub fn wait_unscheduled(&self, name: &str) -> String {
        wait_for(&format!("pod {name} to be turned down"), || {
            let pod = self.pod(name)?;
            assert_eq!(node_of(&pod), None, "pod {name} was bound");
            condition(&pod, "PodScheduled")?["message"]
                .as_str()
                .map(String::from)
        })
    }

    /// Waits until exactly `count` pods have no node. Cheap on a large cluster.
    #[track_caller]
    pub fn wait_unbound(&self, count: usize) {
        let path = format!(
            "/api/v1/pods?fieldSelector=spec.nodeName%3D&limit={}",
            count + 1
        );
        wait_for(&format!("only {count} pods to be unbound"), || {
            self.list(&path).len() == count
        });
    }
}

/// Where an object is created, from its `apiVersion`, `kind` and `metadata.namespace`.
pub fn collection_path(object: &Value) -> String {
    let version = object["apiVersion"]
        .as_str()
        .expect("an object with an apiVersion");
    let kind = object["kind"]
        .as_str()
        .expect("an object with a kind")
        .to_lowercase();
    let root = if version.contains('/') { "apis" } else { "api" };
    let plural = match kind.strip_suffix('y') {
        Some(stem) => format!("{stem}ies"),
        None if kind.ends_with('s') => format!("{kind}es"),
        None => format!("{kind}s"),
    };
    match object["metadata"]["namespace"].as_str() {
        Some(namespace) => format!("/{root}/{version}/namespaces/{namespace}/{plural}"),
        None => format!("/{root}/{version}/{plural}"),
    }
}

/// Where an object is read.
pub fn object_path(object: &Value) -> String {
    format!("{}/{}", collection_path(object), name_of(object))
}
