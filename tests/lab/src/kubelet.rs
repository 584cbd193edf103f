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
            if begun.lock().insert((uid.clone(), step)) {
                let mut work = work.lock();
                while work.try_join_next().is_some() {}
                work.spawn(perform(client.clone(), object_path(pod), uid, step, delay));
            }
        });
        Kubelet { _watch: watch }
    }
}

async fn perform(client: Client, path: String, uid: String, step: Step, delay: Duration) {
    tokio::time::sleep(delay).await;
    let (method, path, kind, body) = match step {
        Step::Start => (
            "PATCH",
            format!("{path}/status"),
            "application/strategic-merge-patch+json",
            running(&uid),
        ),
        Step::End => (
            "DELETE",
            path,
            JSON,
            json!({"gracePeriodSeconds": 0, "preconditions": {"uid": uid}}),
        ),
    };
    // A refusal means that the pod has gone. An API server that is down is worth waiting for.
    let body = body.to_string();
    while !client
        .exchange(method, &path, kind, &body)
        .await
        .is_ok_and(|reply| reply.status < 500)
    {
        tokio::time::sleep(Duration::from_millis(200)).await;
    }
}

fn running(uid: &str) -> Value {
    let conditions = ["Initialized", "ContainersReady", "Ready"]
        .map(|kind| json!({"type": kind, "status": "True", "lastTransitionTime": now()}));
    json!({
        "metadata": {"uid": uid},
        "status": {"phase": "Running", "startTime": now(), "conditions": conditions},
    })
}
