//! Setting and taking off the marks that keep autoscalers from evicting a pod.

use serde_json::json;

use super::{Api, ApiError, Versioned, pods_beside};
use crate::model::Pod;

impl Api {
    /// The read has a write's turn, since many in a row would use up the few that a check before an
    /// eviction needs. Fails with 404 if the pod has gone.
    pub async fn read_json(&self, pod: &Pod) -> Result<String, ApiError> {
        let request =
            pods_beside(&pod.namespace, &pod.name)?.get(&pod.name, &Default::default())?;
        self.write(request, self.deadline()).await
    }

    /// In the name of `signer`; `None` takes nodesift's marks off. It goes by a fresh read, and fails
    /// with 409 if the pod changes after that. Says whether anything had to be written.
    pub async fn protect(&self, pod: &Pod, signer: Option<&str>) -> Result<bool, ApiError> {
        let fresh = Versioned::from_json(&self.read_json(pod).await?)?;
        let annotations = fresh.pod.status.protection.changes(signer);
        if fresh.pod.uid != pod.uid || annotations.is_empty() {
            return Ok(false);
        }
        let metadata = json!({"resourceVersion": fresh.version, "annotations": annotations});
        (self.patch_status(pod, json!({"metadata": metadata})).await).map(|_| true)
    }
}
