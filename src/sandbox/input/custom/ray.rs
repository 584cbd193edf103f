//! KubeRay's kinds.

use serde_json::{Value, json};

use super::field::{Field, Parts, resources};
use crate::model::json::{fields, set, set_default, text};
use crate::workload::{Part, WorkloadKind};

pub const RAY_SUBMITTER: &str = "ray-submitter";

/// The resources that `options` gives a container of the operator's, or else these.
fn resources_or(options: &Value, default: Value) -> Value {
    let given = Some(&options["resources"]).filter(|it| it.is_object());
    given.cloned().unwrap_or(default)
}

pub fn ray_cluster(spec: &Field) -> Parts {
    if spec.is_suspended() || spec.object["spec"]["suspend"] == true {
        return Ok(Vec::new());
    }
    let mut head = node(spec, &spec.get("headGroupSpec"), "head", 1);
    if spec.value["enableInTreeAutoscaling"] == true {
        let default = resources(["500m", "512Mi"], ["500m", "512Mi"]);
        let resources = resources_or(&spec.value["autoscalerOptions"], default);
        head.add_container("containers", "autoscaler", resources);
    }
    mount_state(&mut head, spec);
    let mut parts = vec![head];
    let groups = spec.list("workerGroupSpecs", false)?;
    for group in groups.iter().filter(|it| !it.is_suspended()) {
        let replicas = (group.count("replicas", 0)?)
            .max(group.count("minReplicas", 0)?)
            .min(group.count("maxReplicas", u64::MAX)?);
        let total = replicas.saturating_mul(group.count("numOfHosts", 1)?);
        let mut workers = node(spec, group, "worker", total);
        let waiting = resources(["200m", "256Mi"], ["200m", "256Mi"]);
        workers.add_container("initContainers", "wait-gcs-ready", waiting);
        parts.push(workers);
    }
    Ok(parts)
}

/// The pods of the head, or of one group of workers.
fn node(cluster: &Field, group: &Field, node_type: &str, count: u64) -> Part {
    let (role, name) = match (node_type, text(group.value, "/groupName")) {
        ("head", _) => ("head".to_owned(), "headgroup"),
        (_, name) => (format!("{name}-worker"), name),
    };
    let mut part = group.role(&role, count);
    for (key, value) in fields(group.value, "/labels") {
        set(part.template(), &["metadata", "labels", key], value.clone());
    }
    let collector = &cluster.value["historyServerOptions"]["collectorOptions"];
    if collector.is_object() {
        let default = resources(["50m", "64Mi"], ["200m", "256Mi"]);
        part.add_container("containers", "collector", resources_or(collector, default));
    }
    part.label("ray.io/is-ray-node", "yes")
        .label("ray.io/node-type", node_type)
        .label("ray.io/cluster", cluster.object_name())
        .label("ray.io/group", name)
}

/// A head that keeps the cluster's state on a volume.
fn mount_state(head: &mut Part, cluster: &Field) {
    let options = &cluster.value["gcsFaultToleranceOptions"];
    let storage = &options["storage"];
    if let Some(claim) = storage["claimName"].as_str() {
        head.mount(claim, None);
    } else if storage.is_object() || options["backend"] == "rocksdb" {
        let mut claim = json!({
            "accessModes": storage["accessModes"], "storageClassName": storage["storageClassName"],
            "resources": {"requests": {"storage": storage["size"]}},
        });
        set_default(&mut claim, &["accessModes"], vec!["ReadWriteOnce"]);
        set_default(&mut claim, &["resources", "requests", "storage"], "1Gi");
        head.mount(&format!("{}-gcs-pvc", cluster.object_name()), Some(&claim));
    }
}

/// Its own cluster, unless it selects one, and what submits the job.
pub fn ray_job(spec: &Field) -> Parts {
    let mut parts = match fields(spec.value, "/clusterSelector").next() {
        _ if spec.is_suspended() => return Ok(Vec::new()),
        Some(_) => Vec::new(),
        None => ray_cluster(&spec.get("rayClusterSpec"))?,
    };
    let resources = resources(["500m", "200Mi"], ["1", "1Gi"]);
    match (text(spec.value, "/submissionMode"), parts.first_mut()) {
        ("SidecarMode", Some(head)) => head.add_container("containers", "submitter", resources),
        ("" | "K8sJobMode", _) => {
            let containers = json!([{"name": "submitter", "resources": resources}]);
            let template = spec.get("submitterPodTemplate");
            let mut job = json!({"template": template.value});
            set_default(&mut job, &["template", "spec", "containers"], containers);
            parts.push(Part {
                role: RAY_SUBMITTER.to_owned(),
                after: parts.iter().map(|it| it.role.clone()).collect(),
                ..template.part(WorkloadKind::Job, "submitter", job)
            });
        }
        _ => {}
    }
    Ok(parts)
}

/// One run.
pub fn ray_cron_job(spec: &Field) -> Parts {
    match spec.is_suspended() {
        true => Ok(Vec::new()),
        false => ray_job(&spec.get("jobTemplate")),
    }
}
