//! The writes that mark and delete a victim.

use jiff::Timestamp;
use kube::api::{DeleteParams, Preconditions};
use serde_json::{Value, json};

use super::{Api, Versioned, pods_beside};
use crate::kube::ApiError;
use crate::model::{OWN_MARK_SUFFIX, Pod};

const PREEMPTING: &str = "preempting to accommodate a higher priority pod";
const WITH_ITS_GANG: &str = "evicting with the rest of its pod group";

fn mark(preemptor: &Pod, cause: &str) -> Value {
    let condition = json!({
        "type": "DisruptionTarget",
        "status": "True",
        "reason": "PreemptionByScheduler",
        "message": format!("{}: {cause}", preemptor.spec.scheduler_name),
        "lastTransitionTime": format!("{:.0}", Timestamp::now()),
    });
    json!({"status": {"conditions": [condition]}})
}

impl Api {
    /// Fails with 409 if the pod has changed since.
    pub async fn mark_preempted(
        &self,
        Versioned {
            pod: victim,
            version,
        }: &Versioned,
        preemptor: &Pod,
    ) -> Result<Versioned, ApiError> {
        let cause = match victim.is_in_gang_with(preemptor) {
            true => WITH_ITS_GANG,
            false => PREEMPTING,
        };
        // Another may be deleting it, so their mark must not become one that nodesift clears.
        let suffix = match victim.status.is_marked_by_another {
            true => "",
            false => OWN_MARK_SUFFIX,
        };
        let mut patch = mark(preemptor, &format!("{cause}{suffix}"));
        patch["metadata"] = json!({"resourceVersion": version});
        Versioned::from_json(&self.patch_status(victim, patch).await?)
    }

    /// For a member whose gang has been evicted. It replaces any other mark, since the next process
    /// finishes only nodesift's own evictions.
    pub async fn mark_last_member(&self, member: &Pod) -> Result<(), ApiError> {
        let patch = mark(member, &format!("{WITH_ITS_GANG}{OWN_MARK_SUFFIX}"));
        self.patch_status(member, patch).await.map(drop)
    }

    /// For a victim that kube-scheduler is about to delete.
    pub async fn mark_as_scheduler_does(
        &self,
        victim: &Pod,
        preemptor: &Pod,
    ) -> Result<(), ApiError> {
        let patch = mark(preemptor, PREEMPTING);
        self.patch_status(victim, patch).await.map(drop)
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
