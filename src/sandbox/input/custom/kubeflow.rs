//! Kubeflow's PyTorchJob and its like.

use serde_json::Value;

use super::field::{Field, Parts, resources};
use crate::model::json::{fields, items, text};
use crate::workload::Part;

pub fn kubeflow_job(spec: &Field) -> Parts {
    let is_roles =
        |(name, roles): &(&String, &Value)| name.ends_with("ReplicaSpecs") && roles.is_object();
    let Some((list, roles)) = fields(spec.value, "").find(is_roles) else {
        return Err(spec.error("has no replica specs, such as pytorchReplicaSpecs"));
    };
    if spec.get("runPolicy").is_suspended() {
        return Ok(Vec::new());
    }
    let has_master = fields(roles, "").any(|(role, _)| role.eq_ignore_ascii_case("master"));
    let part = |(role, _): (&String, _)| {
        let (replicas, role) = (spec.get(list).get(role), role.to_lowercase());
        let (mut count, elastic) = (replicas.count("replicas", 1)?, spec.get("elasticPolicy"));
        // With metrics, the operator gives the workers a HorizontalPodAutoscaler.
        if role == "worker" && !items(elastic.value, "/metrics").is_empty() {
            count = count.max(elastic.count("minReplicas", 0)?);
        }
        let mut part = (replicas.role(&role, count))
            .label("training.kubeflow.org/job-name", spec.object_name())
            .label("training.kubeflow.org/replica-type", &role);
        match (text(spec.object, "/kind"), role.as_str()) {
            ("PyTorchJob", "worker") if has_master => {
                let waiting = resources(["50m", "10Mi"], ["100m", "20Mi"]);
                part.add_container("initContainers", "init-pytorch", waiting);
            }
            ("MPIJob", "launcher") => {
                part = launcher(part, spec).label("training.kubeflow.org/job-role", role)
            }
            ("MPIJob", _) => part = part.label("training.kubeflow.org/job-role", role),
            _ => {}
        }
        Ok(part)
    };
    fields(roles, "").map(part).collect()
}

fn launcher(mut part: Part, spec: &Field) -> Part {
    // This version's launcher is a Job, and not a pod of the MPIJob itself.
    if spec.object["apiVersion"] == "kubeflow.org/v2beta1" {
        part.controlled_under = None;
    } else {
        let mut delivery = resources(["100m", "512Mi"], ["100m", "512Mi"]);
        delivery["limits"]["ephemeral-storage"] = "5Gi".into();
        part.add_container("initContainers", "kubectl-delivery", delivery);
    }
    if spec.value["launcherCreationPolicy"] == "WaitForWorkersReady" {
        part.after.push("worker".to_owned());
    }
    part
}
