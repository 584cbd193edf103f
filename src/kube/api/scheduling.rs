//! The writes that get a pod its node: binding, waking and nominating it, and its condition.

use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Binding, ObjectReference};
use kube::api::ObjectMeta;
use serde_json::{Value, json};
use tokio::time::Instant;

use super::{Api, HttpRequest, RateToken, Versioned, encode, pods_beside};
use crate::engine::Found;
use crate::kube::ApiError;
use crate::model::{Pod, Sym, Version};

/// Changing it makes kube-scheduler try the pod again.
const WAKE_ANNOTATION: &str = "nodesift/woken-at";

/// It fails with 409 unless the pod still has this version.
fn binding(pod: &Pod, version: Version, node: &str) -> Result<HttpRequest, ApiError> {
    let binding = Binding {
        metadata: ObjectMeta {
            name: Some(pod.name.to_string()),
            namespace: Some(pod.namespace.to_string()),
            uid: Some(pod.uid.to_string()),
            resource_version: (version > 0).then(|| version.to_string()),
            ..ObjectMeta::default()
        },
        target: ObjectReference {
            kind: Some("Node".to_owned()),
            name: Some(node.to_owned()),
            ..ObjectReference::default()
        },
    };
    let (pods, body) = (pods_beside(&pod.namespace, &pod.name)?, encode(&binding)?);
    Ok(pods.create_subresource("binding", &pod.name, &Default::default(), body)?)
}

fn wake_patch() -> Value {
    json!({"metadata": {"annotations": {WAKE_ANNOTATION: Timestamp::now()}}})
}

impl Api {
    /// With a token it waits for no other write, so the caller limits how many are in flight.
    pub async fn bind(
        &self,
        token: Option<RateToken>,
        pod: &Pod,
        version: Version,
        node: &str,
        deadline: Instant,
    ) -> Result<(), ApiError> {
        let request = binding(pod, version, node)?;
        match token {
            Some(_) => self.send_write(request, deadline).await.map(drop),
            None => self.write(request, deadline).await.map(drop),
        }
    }

    pub async fn find(&self, pod: &Pod, deadline: Instant) -> Result<Found, ApiError> {
        let fresh = self.read_pod(&pod.namespace, &pod.name, deadline).await?;
        Ok(Found::new(pod, fresh.as_ref().map(|fresh| &fresh.pod)))
    }

    /// This gives the pod a new version, so any Binding that is still on its way then fails.
    pub async fn wake(&self, pod: &Pod) -> Result<Found, ApiError> {
        let fresh = Versioned::from_json(&self.patch_status(pod, wake_patch()).await?)?;
        Ok(Found::new(pod, Some(&fresh.pod)))
    }

    /// Wakes the pod too, or, given no node, takes its nomination away.
    pub async fn nominate(&self, pod: &Pod, node: Option<&Sym>) -> Result<(), ApiError> {
        let mut patch = wake_patch();
        patch["status"] = json!({"nominatedNodeName": node});
        self.patch_status(pod, patch).await.map(drop)
    }

    /// Fails with 409 if the pod has changed, since it may have been bound.
    pub async fn mark_unschedulable(&self, pod: &Pod) -> Result<(), ApiError> {
        let version = pod.version().to_string();
        let condition = json!({"type": "PodScheduled", "reason": "Unschedulable"});
        let patch = json!({"metadata": {"resourceVersion": version}, "status": {"conditions": [condition]}});
        self.patch_status(pod, patch).await.map(drop)
    }

    /// For a pod that is bound.
    pub async fn mark_scheduled(&self, pod: &Pod) -> Result<(), ApiError> {
        let condition =
            json!({"type": "PodScheduled", "status": "True", "reason": null, "message": null});
        let patch = json!({"status": {"conditions": [condition]}});
        self.patch_status(pod, patch).await.map(drop)
    }
}
