//! The writes that move a running pod.

use kube::api::Patch;
use serde_json::json;

use super::{Api, ApiError, encode, pods_beside};
use crate::engine::RELEASED_FROM;
use crate::model::{Pod, TEMPLATE_HASH};

impl Api {
    /// Through the Eviction API, which answers 429 while a budget is spent. Fails with 409 if
    /// the pod has changed.
    pub async fn evict(&self, pod: &Pod, version: &str) -> Result<(), ApiError> {
        let preconditions = json!({"uid": pod.uid, "resourceVersion": version});
        let eviction = json!({
            "apiVersion": "policy/v1", "kind": "Eviction",
            "metadata": {"name": pod.name, "namespace": pod.namespace},
            "deleteOptions": {"preconditions": preconditions},
        });
        let pods = pods_beside(&pod.namespace, &pod.name)?;
        let request = pods.create_subresource(
            "eviction",
            &pod.name,
            &Default::default(),
            encode(&eviction)?,
        )?;
        self.write(request, self.deadline()).await.map(drop)
    }

    /// Its ReplicaSet no longer selects or controls it, and so makes another pod. It still owns it,
    /// so deleting the Deployment deletes this pod too. Fails with 409 if the pod has changed.
    pub async fn release_from_replica_set(&self, pod: &Pod, version: &str) -> Result<(), ApiError> {
        let (owner, hash) = (pod.controller.as_ref().zip(pod.labels.text(TEMPLATE_HASH)))
            .ok_or_else(|| ApiError::not_sent("the pod is not a Deployment's"))?;
        let metadata = json!({
            "uid": pod.uid, "resourceVersion": version,
            "labels": {TEMPLATE_HASH: null, RELEASED_FROM: hash},
            "ownerReferences": [{"uid": owner.uid, "controller": false}],
        });
        let (pods, patch) = (
            pods_beside(&pod.namespace, &pod.name)?,
            Patch::Strategic(json!({"metadata": metadata})),
        );
        let request = pods.patch(&pod.name, &Default::default(), &patch)?;
        self.write(request, self.deadline()).await.map(drop)
    }

    /// Its ReplicaSet adopts it again. This needs no permission that `rebalance` alone is given.
    pub async fn restore_to_replica_set(&self, pod: &Pod) -> Result<(), ApiError> {
        let labels = json!({TEMPLATE_HASH: pod.labels.text(RELEASED_FROM), RELEASED_FROM: null});
        let patch = json!({"metadata": {"labels": labels}});
        self.patch_status(pod, patch).await.map(drop)
    }
}
