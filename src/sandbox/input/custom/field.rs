//! What every translation needs: reading a custom object's fields, and building its parts.

use serde_json::{Value, json};

use crate::model::json::{REQUIRED, entry, push, set, set_name, text};
use crate::model::{Defaults, FieldError, WorkloadName};
use crate::sandbox::input::replicas::ReplicaCounts;
use crate::workload::{Part, WorkloadKind};

const MAX_PARTS: u64 = 10_000;

pub type Parts = Result<Vec<Part>, FieldError>;

/// What an operator sees besides its own object.
#[derive(Clone, Copy)]
pub struct Surroundings<'a> {
    pub defaults: &'a Defaults,
    pub counts: &'a ReplicaCounts<'a>,
    /// False where the object's pods are known to have its template, if it has any.
    pub is_update: bool,
}

/// A field of a custom object, with the path by which an error names it.
pub struct Field<'a> {
    pub object: &'a Value,
    pub surroundings: Surroundings<'a>,
    path: String,
    pub value: &'a Value,
}

impl<'a> Field<'a> {
    pub fn root(object: &'a Value, surroundings: Surroundings<'a>) -> Self {
        Self {
            object,
            surroundings,
            path: String::new(),
            value: object,
        }
    }

    pub fn spec_of(object: &'a Value, surroundings: Surroundings<'a>) -> Self {
        Self::root(object, surroundings).get("spec")
    }

    pub fn get(&self, key: &str) -> Self {
        let dot = if self.path.is_empty() { "" } else { "." };
        Self {
            path: format!("{}{dot}{key}", self.path),
            value: &self.value[key],
            ..*self
        }
    }

    /// By keys that are joined with dots.
    pub fn at(&self, path: &str) -> Self {
        let itself = Self {
            path: self.path.clone(),
            ..*self
        };
        path.split('.').fold(itself, |field, key| field.get(key))
    }

    pub fn error(&self, problem: impl Into<String>) -> FieldError {
        FieldError::new(&self.path, problem)
    }

    pub fn object_name(&self) -> &'a str {
        text(self.object, "/metadata/name")
    }

    pub fn namespace(&self) -> &'a str {
        text(self.object, "/metadata/namespace")
    }

    /// One of the object's own.
    pub fn annotation(&self, key: &str) -> Option<&'a str> {
        self.object["metadata"]["annotations"][key].as_str()
    }

    /// The replicas that the cluster has of the workload of this kind and the object's name.
    pub fn live_replicas(&self, kind: &str) -> u64 {
        let name = WorkloadName::new(kind, self.namespace(), self.object_name());
        self.surroundings.counts.live(&name).unwrap_or(0)
    }

    pub fn is_suspended(&self) -> bool {
        self.value["suspend"] == true
    }

    pub fn number(&self, default: u64) -> Result<u64, FieldError> {
        let count = (self.value.as_u64()).or(self.value.is_null().then_some(default));
        count.ok_or_else(|| self.error("must be a whole number, 0 or more"))
    }

    pub fn count(&self, key: &str, default: u64) -> Result<u64, FieldError> {
        self.get(key).number(default)
    }

    pub fn list(&self, key: &str, is_required: bool) -> Result<Vec<Self>, FieldError> {
        let list = self.at(key);
        let item = |(index, value)| Self {
            path: format!("{}[{index}]", list.path),
            value,
            ..*self
        };
        match list.value {
            Value::Array(items) => Ok(items.iter().enumerate().map(item).collect()),
            Value::Null if is_required => Err(list.error("is missing")),
            Value::Null => Ok(Vec::new()),
            _ => Err(list.error("must be a list")),
        }
    }

    pub fn check_parts(&self, parts: u64) -> Result<(), FieldError> {
        let problem = format!("makes more than the limit of {MAX_PARTS} groups of pods");
        FieldError::ensure(parts <= MAX_PARTS, &self.path, &problem)
    }

    /// A workload whose pod template is written in this field. It is named after the object, with
    /// `suffix` if there is one.
    pub fn part(&self, kind: WorkloadKind, suffix: &str, spec: Value) -> Part {
        let dash = if suffix.is_empty() { "" } else { "-" };
        let name = format!("{}{dash}{suffix}", self.object_name());
        let metadata = json!({"name": name, "namespace": self.namespace()});
        Part {
            template_path: self.path.clone(),
            exists_in_cluster: false,
            ..Part::whole(kind, json!({"metadata": metadata, "spec": spec}))
        }
    }

    /// The Job that has this field as its spec.
    pub fn job(&self, suffix: &str) -> Part {
        (self.get("template")).part(WorkloadKind::Job, suffix, self.value.clone())
    }

    /// So many pods at once, from the `template` in this field.
    pub fn pods(&self, suffix: &str, count: u64) -> Part {
        let spec = json!({"parallelism": count, "template": self.value["template"]});
        self.get("template").part(WorkloadKind::Job, suffix, spec)
    }

    /// The same, for pods that the object's operator creates and owns.
    pub fn role(&self, role: &str, count: u64) -> Part {
        Part {
            role: role.to_owned(),
            controlled_under: Some(text(self.object, "/apiVersion").to_owned()),
            ..self.pods(role, count)
        }
    }
}

/// A container's `resources`, from its requests and limits of cpu and memory.
pub fn resources(requests: [&str; 2], limits: [&str; 2]) -> Value {
    let [requests, limits] =
        [requests, limits].map(|[cpu, memory]| json!({"cpu": cpu, "memory": memory}));
    json!({"requests": requests, "limits": limits})
}

impl Part {
    pub fn template(&mut self) -> &mut Value {
        match self.kind {
            WorkloadKind::Pod => &mut self.object,
            _ => entry(&mut self.object, &["spec", "template"]),
        }
    }

    /// Its template as the API server would admit it.
    pub fn admitted_template(&mut self, defaults: &Defaults) -> Value {
        let namespace = self.object["metadata"]["namespace"].clone();
        let mut pod = self.template().clone();
        set(&mut pod, &["metadata", "namespace"], namespace);
        defaults.apply(&mut pod);
        pod
    }

    pub(super) fn label(mut self, key: &str, value: impl ToString) -> Self {
        let value = value.to_string();
        set(self.template(), &["metadata", "labels", key], value);
        self
    }

    pub(super) fn annotate(mut self, key: &str, value: &str) -> Self {
        set(self.template(), &["metadata", "annotations", key], value);
        self
    }

    pub(super) fn suspended_with(mut self, spec: &Field) -> Self {
        if spec.is_suspended() {
            set(&mut self.object, &["spec", "suspend"], true);
        }
        self
    }

    /// Adds to `containers` or `initContainers`. A template without a container of its own stays a mistake.
    pub(super) fn add_container(&mut self, list: &str, name: &str, resources: Value) {
        if self.template().pointer("/spec/containers/0").is_some() {
            let container = json!({"name": name, "resources": resources});
            push(self.template(), &["spec", list], container);
        }
    }

    /// The operator creates the claim too, if it is given its `spec`.
    pub(super) fn mount(&mut self, claim: &str, spec: Option<&Value>) {
        let volume = json!({"name": claim, "persistentVolumeClaim": {"claimName": claim}});
        push(self.template(), &["spec", "volumes"], volume);
        if let Some(spec) = spec {
            let mut object =
                json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "spec": spec});
            set_name(
                &mut object,
                text(&self.object, "/metadata/namespace"),
                claim,
            );
            self.claims.push(object);
        }
    }

    /// `side` is `podAffinity` or `podAntiAffinity`.
    pub(super) fn require(&mut self, side: &str, term: Value) {
        push(self.template(), &["spec", "affinity", side, REQUIRED], term);
    }
}

/// An affinity and an anti-affinity term. They keep the pods whose `label` has this value in one
/// domain, and those with other values out of it.
pub fn exclusive_terms(topology: &str, label: &str, value: &str) -> [Value; 2] {
    let own = json!([{"key": label, "operator": "In", "values": [value]}]);
    let others = json!([{"key": label, "operator": "Exists"}, {"key": label, "operator": "NotIn", "values": [value]}]);
    [own, others]
        .map(|it| json!({"topologyKey": topology, "labelSelector": {"matchExpressions": it}}))
}
