//! Kinds whose controllers make pods from templates, each told in terms of Kubernetes' own workloads.

use serde_json::{Value, json};

use crate::model::json::{entry, fields, items, push, remove, set, set_default, text};
use crate::model::membership::{
    JOBSET_EXCLUSIVE, LWS_EXCLUSIVE, LWS_GROUP_INDEX, LWS_KEY, LWS_NAME, LWS_SIZE, LWS_WORKER_INDEX,
};
use crate::model::{FieldError, group_of};
use crate::tools::simulate::strategy::Strategy;
use crate::tools::simulate::workload::{Part, WorkloadKind};

const MAX_PARTS: u64 = 10_000;
const JOBSET: &str = "jobset.sigs.k8s.io";

type Parts = Result<Vec<Part>, FieldError>;
pub type Translation = fn(&Value) -> Parts;

pub fn translation(api_version: &str, kind: &str) -> Option<Translation> {
    Some(match (group_of(api_version), kind) {
        ("batch" | "", "CronJob") => cron_job,
        ("argoproj.io", "Rollout") => rollout,
        ("jobset.x-k8s.io", "JobSet") => job_set,
        ("leaderworkerset.x-k8s.io", "LeaderWorkerSet") => leader_worker_set,
        ("ray.io", "RayCluster") => |object| ray_cluster(object, "spec"),
        ("ray.io", "RayService") => |object| ray_cluster(object, "spec.rayClusterConfig"),
        ("ray.io", "RayJob") => ray_job,
        ("batch.volcano.sh", "Job") => volcano_job,
        ("serving.knative.dev", "Service" | "Configuration") => knative_service,
        (
            "kubeflow.org",
            "PyTorchJob" | "TFJob" | "MPIJob" | "XGBoostJob" | "PaddleJob" | "JAXJob",
        ) => kubeflow_job,
        ("keda.sh", "ScaledJob") => |object| {
            Ok(vec![job(
                object,
                "",
                &object["spec"]["jobTargetRef"],
                "spec.jobTargetRef",
            )])
        },
        _ => return None,
    })
}

fn at<'a>(object: &'a Value, path: &str) -> &'a Value {
    path.split('.').fold(object, |value, key| &value[key])
}

/// `parent` is the path of `object`.
fn count(object: &Value, parent: &str, field: &str, default: u64) -> Result<u64, FieldError> {
    match &object[field] {
        Value::Null => Ok(default),
        given => (given.as_u64()).ok_or_else(|| {
            FieldError::new(
                format!("{parent}.{field}"),
                "must be a whole number, 0 or more",
            )
        }),
    }
}

/// `parent` is the path of `object`.
fn list<'a>(
    object: &'a Value,
    parent: &str,
    field: &str,
    is_required: bool,
) -> Result<&'a [Value], FieldError> {
    match &object[field] {
        Value::Array(items) => Ok(items),
        Value::Null if !is_required => Ok(&[]),
        Value::Null => Err(FieldError::new(format!("{parent}.{field}"), "is missing")),
        _ => Err(FieldError::new(
            format!("{parent}.{field}"),
            "must be a list",
        )),
    }
}

fn check_parts(parts: u64, path: &str) -> Result<(), FieldError> {
    match parts {
        ..=MAX_PARTS => Ok(()),
        _ => Err(FieldError::new(
            path,
            format!("makes more than the limit of {MAX_PARTS} groups of pods"),
        )),
    }
}

/// A workload named after its source, with `suffix` if there is one.
fn part(
    kind: WorkloadKind,
    source: &Value,
    suffix: &str,
    spec: Value,
    template_path: String,
) -> Part {
    let name = text(source, "/metadata/name");
    let name = if suffix.is_empty() {
        name.to_owned()
    } else {
        format!("{name}-{suffix}")
    };
    Part {
        kind,
        object: json!({"metadata": {"name": name, "namespace": source["metadata"]["namespace"]}, "spec": spec}),
        template_path,
        exists_in_cluster: false,
        strategy: None,
    }
}

fn job(source: &Value, suffix: &str, spec: &Value, path: &str) -> Part {
    part(
        WorkloadKind::Job,
        source,
        suffix,
        spec.clone(),
        format!("{path}.template"),
    )
}

/// So many pods at once from the template under `holder`.
fn pods(source: &Value, suffix: &str, count: u64, holder: &Value, path: &str) -> Part {
    job(
        source,
        suffix,
        &json!({"parallelism": count, "template": holder["template"]}),
        path,
    )
}

impl Part {
    fn label(mut self, key: &str, value: impl ToString) -> Self {
        set(
            &mut self.object,
            &["spec", "template", "metadata", "labels", key],
            value.to_string(),
        );
        self
    }

    fn annotate(mut self, key: &str, value: impl ToString) -> Self {
        set(
            &mut self.object,
            &["spec", "template", "metadata", "annotations", key],
            value.to_string(),
        );
        self
    }

    /// Keeps the pods whose `label` has this value in one domain, and those with other values out.
    fn exclusive(mut self, topology: &str, label: &str, value: &str) -> Self {
        let own = json!([{"key": label, "operator": "In", "values": [value]}]);
        let others = json!([{"key": label, "operator": "Exists"}, {"key": label, "operator": "NotIn", "values": [value]}]);
        for (side, requirements) in [("podAffinity", own), ("podAntiAffinity", others)] {
            let term = json!({"topologyKey": topology, "labelSelector": {"matchExpressions": requirements}});
            let affinity = entry(
                &mut self.object,
                &["spec", "template", "spec", "affinity", side],
            );
            push(
                affinity,
                &["requiredDuringSchedulingIgnoredDuringExecution"],
                term,
            );
        }
        self
    }
}

/// One run.
fn cron_job(object: &Value) -> Parts {
    let path = "spec.jobTemplate.spec";
    let mut run = job(object, "", at(object, path), path);
    if object["spec"]["suspend"] == true {
        set(&mut run.object, &["spec", "suspend"], true);
    }
    Ok(vec![run])
}

fn rollout(object: &Value) -> Parts {
    let spec = &object["spec"];
    let canary = &spec["strategy"]["canary"];
    let doubles = spec["strategy"]["blueGreen"].is_object()
        || (canary["trafficRouting"].is_object() && canary["dynamicStableScale"] != true);
    let pace = json!({"maxSurge": canary["maxSurge"], "maxUnavailable": canary["maxUnavailable"]});
    let spec = json!({
        "replicas": spec["replicas"], "selector": spec["selector"], "template": spec["template"],
        "strategy": {"rollingUpdate": pace},
    });
    Ok(vec![Part {
        strategy: doubles.then_some(Strategy::BlueGreen),
        ..part(
            WorkloadKind::Deployment,
            object,
            "",
            spec,
            "spec.template".to_owned(),
        )
    }])
}

fn job_set(object: &Value) -> Parts {
    let (set_name, mut parts) = (text(object, "/metadata/name"), Vec::new());
    for (place, replicated) in list(&object["spec"], "spec", "replicatedJobs", true)?
        .iter()
        .enumerate()
    {
        let (name, path) = (
            text(replicated, "/name"),
            format!("spec.replicatedJobs[{place}]"),
        );
        let replicas = count(replicated, &path, "replicas", 1)?;
        check_parts(replicas.saturating_add(parts.len() as u64), &path)?;
        let topology = [&replicated["template"], object]
            .into_iter()
            .find_map(|it| it["metadata"]["annotations"][JOBSET_EXCLUSIVE].as_str());
        for index in 0..replicas {
            let (label, key) = (
                format!("{JOBSET}/job-key"),
                format!("{set_name}-{name}-{index}"),
            );
            let mut one = job(
                object,
                &format!("{name}-{index}"),
                &replicated["template"]["spec"],
                &format!("{path}.template.spec"),
            )
            .label(&format!("{JOBSET}/jobset-name"), set_name)
            .label(&format!("{JOBSET}/replicatedjob-name"), name)
            .label(&format!("{JOBSET}/job-index"), index)
            .label(&label, &key);
            if let Some(topology) = topology {
                one = one
                    .annotate(JOBSET_EXCLUSIVE, topology)
                    .exclusive(topology, &label, &key);
            }
            if object["spec"]["suspend"] == true {
                set(&mut one.object, &["spec", "suspend"], true);
            }
            parts.push(Part {
                exists_in_cluster: true,
                ..one
            });
        }
    }
    Ok(parts)
}

/// For each group, a set of one leader and a set of its workers.
fn leader_worker_set(object: &Value) -> Parts {
    let (set_name, path) = (text(object, "/metadata/name"), "spec.leaderWorkerTemplate");
    let (templates, mut parts) = (at(object, path), Vec::new());
    let (groups, size) = (
        count(&object["spec"], "spec", "replicas", 1)?,
        count(templates, path, "size", 1)?,
    );
    check_parts(groups, "spec.replicas")?;
    let leader = if templates["leaderTemplate"].is_object() {
        "leaderTemplate"
    } else {
        "workerTemplate"
    };
    for group in 0..groups {
        let key = format!("{set_name}-{group}");
        let members = |field: &str, suffix: &str, first: u64, replicas: u64| {
            let spec = json!({
                "replicas": replicas, "ordinals": {"start": first}, "podManagementPolicy": "Parallel",
                "template": templates[field], "volumeClaimTemplates": templates["volumeClaimTemplates"],
            });
            let one = part(
                WorkloadKind::StatefulSet,
                object,
                suffix,
                spec,
                format!("{path}.{field}"),
            )
            .label(LWS_NAME, set_name)
            .label(LWS_GROUP_INDEX, group)
            .label(LWS_KEY, &key)
            .annotate(LWS_SIZE, size);
            let one = match object["metadata"]["annotations"][LWS_EXCLUSIVE].as_str() {
                Some(topology) => one
                    .annotate(LWS_EXCLUSIVE, topology)
                    .exclusive(topology, LWS_KEY, &key),
                None => one,
            };
            Part {
                exists_in_cluster: true,
                strategy: Some(Strategy::Recreate),
                ..one
            }
        };
        parts.push(members(leader, "", group, 1).label(LWS_WORKER_INDEX, 0));
        parts.push(members(
            "workerTemplate",
            &group.to_string(),
            1,
            size.saturating_sub(1),
        ));
    }
    Ok(parts)
}

fn ray_cluster(object: &Value, path: &str) -> Parts {
    let spec = at(object, path);
    if spec["suspend"] == true || object["spec"]["suspend"] == true {
        return Ok(Vec::new());
    }
    let head = pods(
        object,
        "head",
        1,
        &spec["headGroupSpec"],
        &format!("{path}.headGroupSpec"),
    );
    let mut parts = vec![head.label("ray.io/node-type", "head")];
    for (index, group) in list(spec, path, "workerGroupSpecs", false)?
        .iter()
        .enumerate()
        .filter(|(_, it)| it["suspend"] != true)
    {
        let (name, path) = (
            text(group, "/groupName"),
            format!("{path}.workerGroupSpecs[{index}]"),
        );
        let replicas = count(group, &path, "replicas", 0)?
            .max(count(group, &path, "minReplicas", 0)?)
            .min(count(group, &path, "maxReplicas", u64::MAX)?);
        let total = replicas.saturating_mul(count(group, &path, "numOfHosts", 1)?);
        let workers = pods(object, &format!("{name}-worker"), total, group, &path);
        parts.push(
            workers
                .label("ray.io/node-type", "worker")
                .label("ray.io/group", name),
        );
    }
    Ok(parts
        .into_iter()
        .map(|it| it.label("ray.io/cluster", text(object, "/metadata/name")))
        .collect())
}

/// Its own cluster, unless it selects one, and the pod that submits the job.
fn ray_job(object: &Value) -> Parts {
    let spec = &object["spec"];
    let mut parts = match fields(spec, "/clusterSelector").next() {
        Some(_) => Vec::new(),
        None => ray_cluster(object, "spec.rayClusterSpec")?,
    };
    if spec["suspend"] != true && ["", "K8sJobMode"].contains(&text(spec, "/submissionMode")) {
        let resources = json!({"requests": {"cpu": "500m", "memory": "200Mi"}, "limits": {"cpu": "1", "memory": "1Gi"}});
        let mut job = json!({"template": spec["submitterPodTemplate"]});
        set_default(
            &mut job,
            &["template", "spec", "containers"],
            json!([{"name": "submitter", "resources": resources}]),
        );
        parts.push(part(
            WorkloadKind::Job,
            object,
            "submitter",
            job,
            "spec.submitterPodTemplate".to_owned(),
        ));
    }
    Ok(parts)
}

fn volcano_job(object: &Value) -> Parts {
    let spec = &object["spec"];
    let task = |(index, task): (usize, &Value)| {
        let (name, path) = (text(task, "/name"), format!("spec.tasks[{index}]"));
        let mut part = pods(
            object,
            name,
            count(task, &path, "replicas", 0)?,
            task,
            &path,
        );
        let pod = entry(&mut part.object, &["spec", "template", "spec"]);
        set_default(
            pod,
            &["schedulerName"],
            spec["schedulerName"].as_str().unwrap_or("volcano"),
        );
        set_default(
            pod,
            &["priorityClassName"],
            spec["priorityClassName"].clone(),
        );
        Ok(part
            .label("volcano.sh/job-name", text(object, "/metadata/name"))
            .label("volcano.sh/task-spec", name))
    };
    list(spec, "spec", "tasks", true)?
        .iter()
        .enumerate()
        .map(task)
        .collect()
}

/// A new revision, which starts beside the old ones.
fn knative_service(object: &Value) -> Parts {
    let mut template = object["spec"]["template"].clone();
    let scale = |names: [&str; 2]| {
        let annotations = &template["metadata"]["annotations"];
        (names.iter()).find_map(|name| {
            annotations[format!("autoscaling.knative.dev/{name}")]
                .as_str()?
                .parse::<u64>()
                .ok()
        })
    };
    let replicas = (scale(["initial-scale", "initialScale"]).unwrap_or(1))
        .max(scale(["min-scale", "minScale"]).unwrap_or(0));
    let own_fields = [
        "containerConcurrency",
        "timeoutSeconds",
        "responseStartTimeoutSeconds",
        "idleTimeoutSeconds",
    ];
    remove(&mut template, "/spec", &own_fields);
    if !items(&template, "/spec/containers").is_empty() {
        let proxy = json!({"name": "queue-proxy", "resources": {"requests": {"cpu": "25m"}}});
        push(&mut template, &["spec", "containers"], proxy);
    }
    let revision = pods(
        object,
        "revision",
        replicas,
        &json!({"template": template}),
        "spec",
    );
    Ok(vec![revision.label(
        "serving.knative.dev/service",
        text(object, "/metadata/name"),
    )])
}

fn kubeflow_job(object: &Value) -> Parts {
    let mut parts = Vec::new();
    let is_roles =
        |(name, roles): &(&String, &Value)| name.ends_with("ReplicaSpecs") && roles.is_object();
    let mut lists = fields(object, "/spec").filter(is_roles).peekable();
    if lists.peek().is_none() {
        return Err(FieldError::new(
            "spec",
            "has no replica specs, such as pytorchReplicaSpecs",
        ));
    }
    for (list, roles) in lists.filter(|_| object["spec"]["runPolicy"]["suspend"] != true) {
        for (role, spec) in fields(roles, "") {
            let (path, role) = (format!("spec.{list}.{role}"), role.to_lowercase());
            let part = pods(
                object,
                &role,
                count(spec, &path, "replicas", 1)?,
                spec,
                &path,
            );
            parts.push(
                part.label(
                    "training.kubeflow.org/job-name",
                    text(object, "/metadata/name"),
                )
                .label("training.kubeflow.org/replica-type", role),
            );
        }
    }
    Ok(parts)
}
