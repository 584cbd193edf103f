//! The writes that mark and delete a victim.

use jiff::Timestamp;
use kube::api::{DeleteParams, Preconditions};
use serde_json::json;

use super::{Api, Versioned, pods_beside};
use crate::kube::ApiError;
use crate::model::{OWN_MARK_SUFFIX, Pod};

const PREEMPTING: &str = "preempting to accommodate a higher priority pod";

impl Api {
    pub async fn mark_preempted(
        &self,
        victim: &Pod,
        preemptor: &Pod,
    ) -> Result<Versioned, ApiError> {
        let cause = match victim.is_in_gang_with(preemptor) {
            true => "evicting with the rest of its pod group",
            false => PREEMPTING,
        };
        let cause = format!("{cause}{OWN_MARK_SUFFIX}");
        self.mark(victim, preemptor, &cause).await
    }

    /// For a victim that kube-scheduler is about to delete.
    pub async fn mark_as_scheduler_does(
        &self,
        victim: &Pod,
        preemptor: &Pod,
    ) -> Result<Versioned, ApiError> {
        self.mark(victim, preemptor, PREEMPTING).await
    }

    async fn mark(
        &self,
        victim: &Pod,
        preemptor: &Pod,
        cause: &str,
    ) -> Result<Versioned, ApiError> {
        let condition = json!({
            "type": "DisruptionTarget",
            "status": "True",
            "reason": "PreemptionByScheduler",
            "message": format!("{}: {cause}", preemptor.spec.scheduler_name),
            "lastTransitionTime": format!("{:.0}", Timestamp::now()),
        });
        let patch = json!({"status": {"conditions": [condition]}});
        Versioned::from_json(&self.patch_status(victim, patch).await?)
    }

    /// Fails with 409 if the pod has changed since.
    pub async fn unmark_preempted(
        &self,
        Versioned { pod, version }: &Versioned,
    ) -> Result<(), ApiError> {
        let removal = json!({"type": "DisruptionTarget", "$patch": "delete"});
        let patch =
            json!({"metadata": {"resourceVersion": version}, "status": {"conditions": [removal]}});
        self.patch_status(pod, patch).await.map(drop)
    }

    /// Runs admission as a delete would, and changes nothing.
    pub async fn rehearse_delete(&self, pod: &Pod) -> Result<Versioned, ApiError> {
        let options = DeleteParams::default().dry_run();
        Versioned::from_json(&self.delete_with(pod, None, options).await?)
    }

    /// Fails with 409 if the pod has changed since.
    pub async fn delete(&self, Versioned { pod, version }: &Versioned) -> Result<(), ApiError> {
        let deleted = self.delete_with(pod, Some(version.clone()), DeleteParams::default());
        deleted.await.map(drop)
    }

    pub async fn delete_as_it_is(&self, pod: &Pod) -> Result<(), ApiError> {
        let deleted = self.delete_with(pod, None, DeleteParams::default());
        deleted.await.map(drop)
    }

    async fn delete_with(
        &self,
        pod: &Pod,
        resource_version: Option<String>,
        options: DeleteParams,
    ) -> Result<String, ApiError> {
        let options = options.preconditions(Preconditions {
            uid: Some(pod.uid.to_string()),
            resource_version,
        });
        let request = pods_beside(&pod.namespace, &pod.name)?.delete(&pod.name, &options)?;
        self.write(request, self.deadline()).await
    }
}
