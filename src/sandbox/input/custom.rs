//! Kinds whose controllers make pods from templates, each told in terms of Kubernetes' own workloads.

use serde_json::{Value, json};

use crate::model::dialect::{LWS_KEY, LWS_SIZE, VOLCANO_TASK};
use crate::model::json::{entry, fields, items, push, remove, set, set_default, text};
use crate::model::membership::{
    JOBSET_EXCLUSIVE, LWS_EXCLUSIVE, LWS_GROUP_INDEX, LWS_NAME, LWS_WORKER_INDEX,
};
use crate::model::{FieldError, group_of};
use crate::workload::{Part, Strategy, WorkloadKind};

const MAX_PARTS: u64 = 10_000;
pub const RAY_SUBMITTER: &str = "ray-submitter";
const JOBSET: &str = "jobset.sigs.k8s.io";

type Parts = Result<Vec<Part>, FieldError>;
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
        ("batch.volcano.sh", "Job") => volcano_job,
        ("serving.knative.dev", "Service" | "Configuration") => knative_service,
        (
            "kubeflow.org",
            "PyTorchJob" | "TFJob" | "MPIJob" | "XGBoostJob" | "PaddleJob" | "JAXJob",
        ) => kubeflow_job,
        ("keda.sh", "ScaledJob") => |spec| Ok(vec![spec.get("jobTargetRef").job("")]),
        _ => return None,
    })
}

/// A field of a custom object, with the path by which an error names it.
pub struct Field<'a> {
    object: &'a Value,
    path: String,
    pub value: &'a Value,
}

impl<'a> Field<'a> {
    pub fn spec_of(object: &'a Value) -> Self {
        Self {
            object,
            path: "spec".to_owned(),
            value: &object["spec"],
        }
    }

    pub(super) fn get(&self, key: &str) -> Self {
        Self {
            object: self.object,
            path: format!("{}.{key}", self.path),
            value: &self.value[key],
        }
    }

    fn error(&self, problem: impl Into<String>) -> FieldError {
        FieldError::new(&self.path, problem)
    }

    fn object_name(&self) -> &'a str {
        text(self.object, "/metadata/name")
    }

    fn is_suspended(&self) -> bool {
        self.value["suspend"] == true
    }

    pub(super) fn count(&self, key: &str, default: u64) -> Result<u64, FieldError> {
        let field = self.get(key);
        let count = (field.value.as_u64()).or(field.value.is_null().then_some(default));
        count.ok_or_else(|| field.error("must be a whole number, 0 or more"))
    }

    pub(super) fn list(&self, key: &str, is_required: bool) -> Result<Vec<Self>, FieldError> {
        let list = self.get(key);
        let item = |(index, value)| Self {
            object: self.object,
            path: format!("{}[{index}]", list.path),
            value,
        };
        match list.value {
            Value::Array(items) => Ok(items.iter().enumerate().map(item).collect()),
            Value::Null if is_required => Err(list.error("is missing")),
            Value::Null => Ok(Vec::new()),
            _ => Err(list.error("must be a list")),
        }
    }

    fn check_parts(&self, parts: u64) -> Result<(), FieldError> {
        let problem = format!("makes more than the limit of {MAX_PARTS} groups of pods");
        FieldError::ensure(parts <= MAX_PARTS, &self.path, &problem)
    }

    /// A workload whose pod template is written in this field. It is named after the object, with
    /// `suffix` if there is one.
    fn part(&self, kind: WorkloadKind, suffix: &str, spec: Value) -> Part {
        let dash = if suffix.is_empty() { "" } else { "-" };
        let name = format!("{}{dash}{suffix}", self.object_name());
        let metadata = json!({"name": name, "namespace": self.object["metadata"]["namespace"]});
        Part {
            template_path: self.path.clone(),
            exists_in_cluster: false,
            ..Part::whole(kind, json!({"metadata": metadata, "spec": spec}))
        }
    }

    /// The Job that has this field as its spec.
    fn job(&self, suffix: &str) -> Part {
        (self.get("template")).part(WorkloadKind::Job, suffix, self.value.clone())
    }

    /// So many pods at once, from the `template` in this field.
    fn pods(&self, suffix: &str, count: u64) -> Part {
        let spec = json!({"parallelism": count, "template": self.value["template"]});
        self.get("template").part(WorkloadKind::Job, suffix, spec)
    }

    /// The same, for pods that the object's operator creates and owns.
    fn role(&self, role: &str, count: u64) -> Part {
        Part {
            role: role.to_owned(),
            controlled_under: Some(text(self.object, "/apiVersion").to_owned()),
            ..self.pods(role, count)
        }
    }
}

impl Part {
    pub(super) fn template(&mut self) -> &mut Value {
        entry(&mut self.object, &["spec", "template"])
    }

    fn label(mut self, key: &str, value: impl ToString) -> Self {
        let value = value.to_string();
        set(self.template(), &["metadata", "labels", key], value);
        self
    }

    fn annotate(mut self, key: &str, value: &str) -> Self {
        set(self.template(), &["metadata", "annotations", key], value);
        self
    }

    fn suspended_with(mut self, spec: &Field) -> Self {
        if spec.is_suspended() {
            set(&mut self.object, &["spec", "suspend"], true);
        }
        self
    }

    /// Keeps the pods whose `label` has this value in one domain, and those with other values out.
    fn exclusive(mut self, topology: &str, label: &str, value: &str) -> Self {
        let own = json!([{"key": label, "operator": "In", "values": [value]}]);
        let others = json!([{"key": label, "operator": "Exists"}, {"key": label, "operator": "NotIn", "values": [value]}]);
        let required = "requiredDuringSchedulingIgnoredDuringExecution";
        for (side, requirements) in [("podAffinity", own), ("podAntiAffinity", others)] {
            let term = json!({"topologyKey": topology, "labelSelector": {"matchExpressions": requirements}});
            push(self.template(), &["spec", "affinity", side, required], term);
        }
        self
    }
}

/// One run of the Job.
fn cron_job(spec: &Field) -> Parts {
    let run = spec.get("jobTemplate").get("spec").job("");
    Ok(vec![run.suspended_with(spec)])
}

fn rollout(field: &Field) -> Parts {
    let spec = field.value;
    let canary = &spec["strategy"]["canary"];
    let doubles = spec["strategy"]["blueGreen"].is_object()
        || (canary["trafficRouting"].is_object() && canary["dynamicStableScale"] != true);
    let pace = json!({"maxSurge": canary["maxSurge"], "maxUnavailable": canary["maxUnavailable"]});
    let spec = json!({
        "replicas": spec["replicas"], "selector": spec["selector"], "template": spec["template"],
        "strategy": {"rollingUpdate": pace},
    });
    let mut part = (field.get("template")).part(WorkloadKind::Deployment, "", spec);
    part.strategy = doubles.then_some(Strategy::BlueGreen);
    Ok(vec![part])
}

fn job_set(spec: &Field) -> Parts {
    let (set_name, mut parts) = (spec.object_name(), Vec::new());
    let is_in_order = spec.value["startupPolicy"]["startupPolicyOrder"] == "InOrder";
    for replicated in spec.list("replicatedJobs", true)? {
        let before = parts
            .last()
            .filter(|_| is_in_order)
            .map(|it: &Part| it.role.clone());
        let needed = replicated.list("dependsOn", false)?;
        let after = Vec::from_iter(
            needed
                .iter()
                .map(|it| text(it.value, "/name").to_owned())
                .chain(before),
        );
        let (name, template) = (text(replicated.value, "/name"), replicated.get("template"));
        let replicas = replicated.count("replicas", 1)?;
        replicated.check_parts(replicas.saturating_add(parts.len() as u64))?;
        let topology = [template.value, spec.object]
            .into_iter()
            .find_map(|it| it["metadata"]["annotations"][JOBSET_EXCLUSIVE].as_str());
        for index in 0..replicas {
            let label = format!("{JOBSET}/job-key");
            let key = format!("{set_name}-{name}-{index}");
            let mut one = (template.get("spec").job(&format!("{name}-{index}")))
                .label(&format!("{JOBSET}/jobset-name"), set_name)
                .label(&format!("{JOBSET}/replicatedjob-name"), name)
                .label(&format!("{JOBSET}/job-index"), index)
                .label(&label, &key);
            if let Some(topology) = topology {
                one = (one.annotate(JOBSET_EXCLUSIVE, topology)).exclusive(topology, &label, &key);
            }
            (one.exists_in_cluster, one.role, one.after) = (true, name.to_owned(), after.clone());
            parts.push(one.suspended_with(spec));
        }
    }
    Ok(parts)
}

/// For each group, a set of one leader and a set of its workers.
fn leader_worker_set(spec: &Field) -> Parts {
    let (set_name, templates) = (spec.object_name(), spec.get("leaderWorkerTemplate"));
    let (groups, size) = (spec.count("replicas", 1)?, templates.count("size", 1)?);
    spec.get("replicas").check_parts(groups)?;
    let (worker, mut parts) = (templates.get("workerTemplate"), Vec::new());
    let leader = Some(templates.get("leaderTemplate")).filter(|it| it.value.is_object());
    for group in 0..groups {
        let key = format!("{set_name}-{group}");
        let members = |template: &Field, suffix: &str, first: u64, replicas: u64| {
            let set = json!({
                "replicas": replicas, "ordinals": {"start": first}, "podManagementPolicy": "Parallel",
                "template": template.value, "volumeClaimTemplates": templates.value["volumeClaimTemplates"],
            });
            let mut one = (template.part(WorkloadKind::StatefulSet, suffix, set))
                .label(LWS_NAME, set_name)
                .label(LWS_GROUP_INDEX, group)
                .label(LWS_KEY, &key)
                .annotate(LWS_SIZE, &size.to_string());
            if let Some(topology) = spec.object["metadata"]["annotations"][LWS_EXCLUSIVE].as_str() {
                one = (one.annotate(LWS_EXCLUSIVE, topology)).exclusive(topology, LWS_KEY, &key);
            }
            (one.exists_in_cluster, one.strategy) = (true, Some(Strategy::Recreate));
            one
        };
        let (leader, workers) = (leader.as_ref().unwrap_or(&worker), size.saturating_sub(1));
        parts.push(members(leader, "", group, 1).label(LWS_WORKER_INDEX, 0));
        parts.push(members(&worker, &group.to_string(), 1, workers));
    }
    Ok(parts)
}

fn ray_cluster(spec: &Field) -> Parts {
    if spec.is_suspended() || Field::spec_of(spec.object).is_suspended() {
        return Ok(Vec::new());
    }
    let of_type = |part: Part, node_type: &str| {
        (part.label("ray.io/node-type", node_type)).label("ray.io/cluster", spec.object_name())
    };
    let mut parts = vec![of_type(spec.get("headGroupSpec").role("head", 1), "head")];
    let groups = spec.list("workerGroupSpecs", false)?;
    for group in groups.iter().filter(|it| !it.is_suspended()) {
        let name = text(group.value, "/groupName");
        let replicas = (group.count("replicas", 0)?)
            .max(group.count("minReplicas", 0)?)
            .min(group.count("maxReplicas", u64::MAX)?);
        let total = replicas.saturating_mul(group.count("numOfHosts", 1)?);
        let workers = group.role(&format!("{name}-worker"), total);
        parts.push(of_type(workers, "worker").label("ray.io/group", name));
    }
    Ok(parts)
}

/// Its own cluster, unless it selects one, and the pod that submits the job.
fn ray_job(spec: &Field) -> Parts {
    let mut parts = match fields(spec.value, "/clusterSelector").next() {
        Some(_) => Vec::new(),
        None => ray_cluster(&spec.get("rayClusterSpec"))?,
    };
    if !spec.is_suspended() && ["", "K8sJobMode"].contains(&text(spec.value, "/submissionMode")) {
        let resources = json!({"requests": {"cpu": "500m", "memory": "200Mi"}, "limits": {"cpu": "1", "memory": "1Gi"}});
        let containers = json!([{"name": "submitter", "resources": resources}]);
        let template = spec.get("submitterPodTemplate");
        let mut job = json!({"template": template.value});
        set_default(&mut job, &["template", "spec", "containers"], containers);
        let submitter = template.part(WorkloadKind::Job, "submitter", job);
        parts.push(Part {
            role: RAY_SUBMITTER.to_owned(),
            after: parts.iter().map(|it| it.role.clone()).collect(),
            ..submitter
        });
    }
    Ok(parts)
}

fn volcano_job(spec: &Field) -> Parts {
    let scheduler = spec.value["schedulerName"].as_str().unwrap_or("volcano");
    let class = &spec.value["priorityClassName"];
    let pods = |(index, task): (usize, &Field)| {
        let name = &volcano_task_name(task, index);
        let mut part = (task.role(name, task.count("replicas", 0)?))
            .label("volcano.sh/job-name", spec.object_name())
            .label(VOLCANO_TASK, name);
        let needed = task.get("dependsOn").list("name", false)?;
        part.after = Vec::from_iter(needed.iter().map(|it| text(it.value, "").to_owned()));
        let pod = entry(part.template(), &["spec"]);
        set_default(pod, &["schedulerName"], scheduler);
        set_default(pod, &["priorityClassName"], class.clone());
        Ok(part)
    };
    spec.list("tasks", true)?
        .iter()
        .enumerate()
        .map(pods)
        .collect()
}

pub fn volcano_task_name(task: &Field, index: usize) -> String {
    match text(task.value, "/name") {
        "" => format!("default{index}"),
        name => name.to_owned(),
    }
}

/// A new revision, which starts beside the old ones.
fn knative_service(spec: &Field) -> Parts {
    let annotations = &spec.value["template"]["metadata"]["annotations"];
    let scale = |name: &str| {
        let given = annotations[format!("autoscaling.knative.dev/{name}")].as_str();
        given?.parse::<u64>().ok()
    };
    let initial = scale("initial-scale").or(scale("initialScale"));
    let least = scale("min-scale").or(scale("minScale"));
    let mut revision = spec.pods("revision", initial.unwrap_or(1).max(least.unwrap_or(0)));
    let template = revision.template();
    let own_fields = [
        "containerConcurrency",
        "timeoutSeconds",
        "responseStartTimeoutSeconds",
        "idleTimeoutSeconds",
    ];
    remove(template, "/spec", &own_fields);
    if !items(template, "/spec/containers").is_empty() {
        let proxy = json!({"name": "queue-proxy", "resources": {"requests": {"cpu": "25m"}}});
        push(template, &["spec", "containers"], proxy);
    }
    let revision = revision.label("serving.knative.dev/service", spec.object_name());
    Ok(vec![revision])
}

fn kubeflow_job(spec: &Field) -> Parts {
    let is_roles =
        |(name, roles): &(&String, &Value)| name.ends_with("ReplicaSpecs") && roles.is_object();
    let mut lists = fields(spec.value, "").filter(is_roles).peekable();
    let mut parts = Vec::new();
    if lists.peek().is_none() {
        return Err(spec.error("has no replica specs, such as pytorchReplicaSpecs"));
    }
    for (list, roles) in lists.filter(|_| !spec.get("runPolicy").is_suspended()) {
        for (role, _) in fields(roles, "") {
            let (replicas, role) = (spec.get(list).get(role), role.to_lowercase());
            let mut part = (replicas.role(&role, replicas.count("replicas", 1)?))
                .label("training.kubeflow.org/job-name", spec.object_name())
                .label("training.kubeflow.org/replica-type", role);
            // This version's launcher is a Job, and not a pod of the MPIJob itself.
            if part.role == "launcher" && spec.object["apiVersion"] == "kubeflow.org/v2beta1" {
                part.controlled_under = None;
            }
            if part.role == "launcher"
                && spec.value["launcherCreationPolicy"] == "WaitForWorkersReady"
            {
                part.after.push("worker".to_owned());
            }
            parts.push(part);
        }
    }
    Ok(parts)
}
