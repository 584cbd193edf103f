//! The function that gives the pods of each kind. Each kind also has a table in tables.yaml.

use super::argo::rollout;
use super::field::{Field, Parts};
use super::job_set::job_set;
use super::knative::knative_service;
use super::kubeflow::kubeflow_job;
use super::leader_worker_set::leader_worker_set;
use super::ray::{ray_cluster, ray_cron_job, ray_job};
use super::volcano::volcano_job;
use crate::model::group_of;

/// Takes the object's `spec`.
pub type Translation = fn(&Field) -> Parts;

pub fn translation(api_version: &str, kind: &str) -> Option<Translation> {
    Some(match (group_of(api_version), kind) {
        ("batch" | "", "CronJob") => cron_job,
        ("argoproj.io", "Rollout") => rollout,
        ("jobset.x-k8s.io", "JobSet") | ("trainer.kubeflow.org", "TrainJob") => job_set,
        ("leaderworkerset.x-k8s.io", "LeaderWorkerSet") => leader_worker_set,
        ("ray.io", "RayCluster") => ray_cluster,
        ("ray.io", "RayService") => |spec| ray_cluster(&spec.get("rayClusterConfig")),
        ("ray.io", "RayJob") => ray_job,
        ("ray.io", "RayCronJob") => ray_cron_job,
        ("batch.volcano.sh", "Job") => volcano_job,
        ("serving.knative.dev", "Service" | "Configuration") => knative_service,
        (
            "kubeflow.org",
            "PyTorchJob" | "TFJob" | "MPIJob" | "XGBoostJob" | "PaddleJob" | "JAXJob",
        ) => kubeflow_job,
        ("keda.sh", "ScaledJob") => scaled_job,
        _ => return None,
    })
}

/// One run of the Job.
fn cron_job(spec: &Field) -> Parts {
    let run = spec.get("jobTemplate").get("spec").job("");
    Ok(vec![run.suspended_with(spec)])
}

/// The Jobs that KEDA keeps running, and at least one.
fn scaled_job(spec: &Field) -> Parts {
    let (least, most) = (
        spec.count("minReplicaCount", 0)?,
        spec.count("maxReplicaCount", u64::MAX)?,
    );
    let jobs = least.min(most).max(1);
    spec.get("minReplicaCount").check_parts(jobs)?;
    let job = |index: u64| {
        let suffix = if jobs > 1 {
            index.to_string()
        } else {
            String::new()
        };
        (spec.get("jobTargetRef").job(&suffix)).label("scaledjob.keda.sh/name", spec.object_name())
    };
    Ok((0..jobs).map(job).collect())
}
