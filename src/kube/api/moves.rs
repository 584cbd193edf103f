//! The reads and writes that move a running pod.

use kube::api::ListParams;
use serde_json::{Value, json};
use tokio::time::Instant;

use super::{Api, ApiError, encode, pods_beside};
use crate::engine::RELEASED_FROM;
use crate::model::{KindApi, Pod, TEMPLATE_HASH, decode};
use crate::planner::{DELETION_COST, DeletionCost, OWN_DELETION_COST};

pub enum Selection<'a> {
    All,
    Named(&'a str),
    WithTemplateHash(&'a str),
}

impl Api {
    /// Objects of any kind in the pod's namespace. It takes only the right to list them.
    pub async fn read_beside(
        &self,
        pod: &Pod,
        api: &KindApi,
        selection: Selection<'_>,
        deadline: Instant,
    ) -> Result<Vec<Value>, ApiError> {
        let params = match (selection, ListParams::default()) {
            (Selection::All, all) => all,
            (Selection::Named(name), all) => all.fields(&format!("metadata.name={name}")),
            (Selection::WithTemplateHash(hash), all) => {
                all.labels(&format!("{TEMPLATE_HASH}={hash}"))
            }
        };
        let items = self
            .list_json(api, Some(&pod.namespace), &params, deadline)
            .await?;
        let objects = items
            .iter()
            .map(|it| decode(it.get()))
            .collect::<Result<_, _>>();
        objects.map_err(|error| ApiError::unreadable("the list", error))
    }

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
            "resourceVersion": version,
            "labels": {TEMPLATE_HASH: null, RELEASED_FROM: hash},
            "ownerReferences": [{"uid": owner.uid, "controller": false}],
        });
        self.patch(pod, json!({"metadata": metadata})).await
    }

    /// Fails with 409 if the pod has changed.
    pub async fn set_deletion_cost(&self, change: &DeletionCost) -> Result<(), ApiError> {
        let cost = change.cost.map(|it| it.to_string());
        let metadata = json!({
            "resourceVersion": change.version.to_string(),
            "annotations": {DELETION_COST: cost, OWN_DELETION_COST: cost},
        });
        self.patch(&change.pod, json!({"metadata": metadata})).await
    }

    /// Its ReplicaSet adopts it again. This needs no permission that `rebalance` alone is given.
    pub async fn restore_to_replica_set(&self, pod: &Pod) -> Result<(), ApiError> {
        let labels = json!({TEMPLATE_HASH: pod.labels.text(RELEASED_FROM), RELEASED_FROM: null});
        let patch = json!({"metadata": {"labels": labels}});
        self.patch_status(pod, patch).await.map(drop)
    }
}
