//! The writes that make an autoscaler add nodes: placeholders, markers and gates.

use jiff::Timestamp;
use kube::api::{Patch, PatchParams};
use kube::core::Request;
use serde_json::{Value, json};

use super::{Api, ApiError, Versioned, encode, is_name, pods_beside};
use crate::model::json::text;
use crate::model::placeholder::{GATE, MARKER_LABEL};
use crate::model::{Pod, Sym, decode};

impl Api {
    /// Fails with 409 if it exists.
    pub async fn create_pod(&self, pod: &Value) -> Result<Pod, ApiError> {
        let pods = pods_beside(
            text(pod, "/metadata/namespace"),
            text(pod, "/metadata/name"),
        )?;
        let request = pods.create(&Default::default(), encode(pod)?)?;
        Ok(Versioned::from_json(&self.write(request, self.deadline()).await?)?.pod)
    }

    /// Gives a placeholder the condition that autoscalers look for.
    pub async fn announce(&self, pod: &Pod, message: &str) -> Result<(), ApiError> {
        let condition = json!({
            "type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": message,
            "lastTransitionTime": format!("{:.0}", Timestamp::now()),
        });
        let patch = json!({"status": {"conditions": [condition]}});
        self.patch_status(pod, patch).await.map(drop)
    }

    /// `None` takes it off.
    pub async fn set_marker(&self, pod: &Pod, value: Option<&str>) -> Result<(), ApiError> {
        let patch = json!({"metadata": {"labels": {MARKER_LABEL: value}}});
        self.patch_status(pod, patch).await.map(drop)
    }

    /// A pod's selector can be narrowed only while it has a gate, so both go in one write.
    pub async fn lift_gate(&self, pod: &Pod, domain: Option<&(Sym, Sym)>) -> Result<(), ApiError> {
        let mut spec = json!({"schedulingGates": [{"name": GATE, "$patch": "delete"}]});
        if let Some((label, value)) = domain {
            spec["nodeSelector"] = json!({label.as_str(): value});
        }
        self.patch(pod, json!({"spec": spec})).await
    }

    /// By a dry run on a pod that does not exist, which a standby may send too.
    pub async fn check_right_to_lift_gates(&self, namespace: &str) -> Result<(), ApiError> {
        const NAME: &str = "nodesift-checks-its-permission";
        let (options, patch) = (
            PatchParams::default().dry_run(),
            Patch::Strategic(json!({})),
        );
        let request = pods_beside(namespace, NAME)?.patch(NAME, &options, &patch)?;
        let _turn = self.reads.turn(self.deadline()).await?;
        match self.server.exchange(&request, self.deadline()).await {
            Err(error) if !error.is(404) => Err(error),
            _ => Ok(()),
        }
    }

    /// An owner reference to that ClusterRole.
    pub async fn reference_to_role(&self, name: &str) -> Result<Value, ApiError> {
        const VERSION: &str = "rbac.authorization.k8s.io/v1";
        if !name.split(':').all(is_name) {
            return Err(ApiError::not_sent(
                "that is not a valid name for a ClusterRole",
            ));
        }
        let roles = Request::new(format!("/apis/{VERSION}/clusterroles"));
        let json = (self.write(roles.get(name, &Default::default())?, self.deadline())).await?;
        let role: Value =
            decode(&json).map_err(|it| ApiError::unreadable("the ClusterRole", it))?;
        Ok(
            json!({"apiVersion": VERSION, "kind": "ClusterRole", "name": name, "uid": role["metadata"]["uid"]}),
        )
    }
}
