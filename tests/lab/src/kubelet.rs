//! A stand-in for the kubelets of all nodes.

use std::collections::HashSet;
use std::time::Duration;

use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::task::JoinSet;

use crate::api::{Api, object_path};
use crate::http::{Client, JSON, Task};
use crate::objects::{node_of, now, uid_of};

/// Starts the pods that are bound, and ends those that are terminating. It runs no container.
pub struct Kubelet {
    _watch: Task,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Step {
    Start,
    End,
}

impl Kubelet {
    /// A pod is Running and Ready `startup` after its bind, and gone `shutdown` after its deletion.
    pub fn start(api: &Api, startup: Duration, shutdown: Duration) -> Kubelet {
        let client = api.client().clone();
        let begun = Mutex::new(HashSet::new());
        let work = Mutex::new(JoinSet::new());
        let watch = api.watch("/api/v1/pods", move |event, pod| {
            let uid = uid_of(pod).to_owned();
            if event == "DELETED" {
                for step in [Step::Start, Step::End] {
                    begun.lock().remove(&(uid.clone(), step));
                }
                return;
            }
            let (step, delay) = if pod["metadata"]["deletionTimestamp"].is_string() {
                (Step::End, shutdown)
            } else if node_of(pod).is_some() && pod["status"]["phase"] == "Pending" {
                (Step::Start, startup)
            } else {
                return;
            };
            let is_tracked = pod["metadata"]["finalizers"].is_array();
            if begun.lock().insert((uid.clone(), step)) {
                let mut work = work.lock();
                while work.try_join_next().is_some() {}
                let (client, path) = (client.clone(), object_path(pod));
                work.spawn(async move {
                    tokio::time::sleep(delay).await;
                    match step {
                        Step::Start => set_status(&client, &path, &uid, running()).await,
                        Step::End => end(&client, &path, &uid, is_tracked).await,
                    }
                });
            }
        });
        Kubelet { _watch: watch }
    }
}

async fn set_status(client: &Client, path: &str, uid: &str, status: Value) {
    let body = json!({"metadata": {"uid": uid}, "status": status});
    let kind = "application/strategic-merge-patch+json";
    send(client, "PATCH", &format!("{path}/status"), kind, &body).await;
}

/// A Job keeps a finalizer on its pod, and may wait to see how the pod has ended.
async fn end(client: &Client, path: &str, uid: &str, is_tracked: bool) {
    if is_tracked {
        set_status(client, path, uid, json!({"phase": "Failed"})).await;
    }
    let options = json!({"gracePeriodSeconds": 0, "preconditions": {"uid": uid}});
    send(client, "DELETE", path, JSON, &options).await;
}

/// A refusal means that the pod has gone. An API server that is down is worth waiting for.
async fn send(client: &Client, method: &str, path: &str, kind: &str, body: &Value) {
    let body = body.to_string();
    while !client
        .exchange(method, path, kind, &body)
        .await
        .is_ok_and(|reply| reply.status < 500)
    {
        tokio::time::sleep(Duration::from_millis(200)).await;
    }
}

fn running() -> Value {
    let conditions = ["Initialized", "ContainersReady", "Ready"]
        .map(|kind| json!({"type": kind, "status": "True", "lastTransitionTime": now()}));
    json!({"phase": "Running", "startTime": now(), "conditions": conditions})
}
