//! The pods that a workload's controller would create.

use std::fmt;
use std::sync::Arc;

use serde::de::IgnoredAny;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::controller::{adopt, mount, set_controller, set_label, uid};
use super::kinds::WorkloadKind;
use super::strategy::Strategy;
use crate::model::json::{REQUIRED, items, remove, set, set_default, text};
use crate::model::membership::{POD_INDEX, STATEFUL_POD_NAME};
use crate::model::{
    Defaults, FieldError, Kind, Meta, Node, Object, Pod, SavedObject, Selector, WorkloadName,
    api_struct, decode,
};

/// The most that one simulation may have.
pub const MAX_PODS: usize = 1_000_000;

api_struct! {
    struct WorkloadDocument<'a> {
        metadata: Meta<'a>,
        spec: WorkloadSpec<'a>,
    }

    struct WorkloadSpec<'a> {
        replicas: Option<u32>,
        parallelism: Option<u32>,
        completions: Option<u32>,
        suspend: bool,
        pod_management_policy: String,
        ordinals: Ordinals,
        template: Option<&'a RawValue>,
        volume_claim_templates: Vec<&'a RawValue>,
    }

    struct Ordinals {
        start: u32,
    }

    struct PodDocument {
        spec: Containers,
    }

    struct Selecting {
        spec: SelectingSpec,
    }

    struct SelectingSpec {
        selector: Option<Selector>,
    }

    struct Containers {
        containers: Vec<IgnoredAny>,
    }
}

/// One of Kubernetes' own workloads, which is all or part of an object in the input.
pub struct Part {
    pub kind: WorkloadKind,
    pub object: Value,
    /// Where the user wrote its pod template.
    pub template_path: String,
    /// Whether the custom kind's operator really creates this object. If not, the object only
    /// describes pods that the operator creates itself.
    pub exists_in_cluster: bool,
    /// Set where the custom kind updates its pods in a way that `object` cannot express.
    pub strategy: Option<Strategy>,
    /// What its pods do in a job of several parts: a task, a replica type or a replicated Job.
    pub role: String,
    /// The roles whose pods must all run before its own are created.
    pub after: Vec<String>,
    /// Those of them whose pods must also have ended.
    pub after_end_of: Vec<String>,
    /// Set if the cluster's pods have this template already: the label's value that tells so.
    pub revision: Option<String>,
    /// The PersistentVolumeClaims that the operator creates for its pods.
    pub claims: Vec<Value>,
    /// A sentence that says why its pods would never be created.
    pub refusal: Option<String>,
    /// The API version of the custom resource, if that is the controller of the pods of all its parts.
    pub controlled_under: Option<String>,
}

impl Part {
    pub fn whole(kind: WorkloadKind, object: Value) -> Self {
        Self {
            kind,
            object,
            template_path: "spec.template".to_owned(),
            exists_in_cluster: true,
            strategy: None,
            role: String::new(),
            after: Vec::new(),
            after_end_of: Vec::new(),
            revision: None,
            claims: Vec::new(),
            refusal: None,
            controlled_under: None,
        }
    }

    /// None if they cannot be read, which [`Workload::check`] reports.
    pub fn replicas(&self) -> u64 {
        let json = self.object.to_string();
        decode::<WorkloadDocument>(&json).map_or(0, |it| it.spec.replicas(self.kind) as u64)
    }
}

pub struct Workload {
    /// The object that the user wrote.
    pub source: WorkloadName,
    /// What the cluster's pods would name as their workload, if not `source`.
    pub alias: Option<WorkloadName>,
    pub strategy: Strategy,
    pub kind: WorkloadKind,
    pub name: String,
    /// A DaemonSet has one for each node instead.
    pub replicas: usize,
    /// Whether each pod is created only once the one before it runs.
    pub starts_in_order: bool,
    /// As in [`Part`].
    pub role: String,
    pub after: Vec<String>,
    pub after_end_of: Vec<String>,
    pub refusal: Option<String>,
    /// Whether the cluster's pods have this template already.
    pub is_unchanged: bool,
    pub first_ordinal: usize,
    /// A pod under the workload's own name, with the API server's defaults.
    pub template: Value,
    /// A pod like all the others, on no particular node.
    pub model: Arc<Pod>,
    claim_templates: Vec<Value>,
    /// The ReplicaSet or StatefulSet whose selector gives the pods their default spread.
    pub controller: Option<SavedObject>,
    /// Whether it is a pod that was saved from a cluster, and so has its claims already.
    pub is_stored: bool,
}

/// A pod that a controller is about to create.
pub enum Replica {
    Ready(Arc<Pod>),
    /// Its claims must be made first. `volume_claims` are those of a StatefulSet's templates.
    WithClaims {
        pod: Value,
        volume_claims: Vec<Value>,
    },
}

impl Workload {
    /// Finds the faults that show without a cluster.
    pub fn check(kind: WorkloadKind, json: &str) -> Result<(), FieldError> {
        if kind == WorkloadKind::Pod {
            return check_pod(json);
        }
        if kind != WorkloadKind::ReplicationController {
            decode::<Selecting>(json)?;
        }
        let spec = decode::<WorkloadDocument>(json)?.spec;
        if spec.replicas(kind) > MAX_PODS {
            let field = match kind {
                WorkloadKind::Job => "spec.parallelism",
                _ => "spec.replicas",
            };
            let message = format!("is more than the limit of {MAX_PODS} pods");
            return Err(FieldError::new(field, message));
        }
        for (index, claim) in spec.volume_claim_templates.iter().enumerate() {
            Object::from_json(Kind::PersistentVolumeClaim, claim.get())
                .map_err(|error| error.under(format_args!("spec.volumeClaimTemplates[{index}]")))?;
        }
        check_pod(spec.template.map_or("{}", RawValue::get))
            .map_err(|error| error.under("spec.template"))
    }

    pub fn new(source: WorkloadName, part: Part, defaults: &Defaults) -> Result<Self, FieldError> {
        let Part { kind, object, .. } = part;
        let (json, name) = (object.to_string(), text(&object, "/metadata/name"));
        let is_pod = kind == WorkloadKind::Pod;
        let (spec, (mut template, controller)) = match is_pod {
            true => (WorkloadSpec::default(), (object.clone(), None)),
            false => (
                decode::<WorkloadDocument>(&json)?.spec,
                adopt(&source, kind, &object, part.revision.clone())?,
            ),
        };
        if let Some(api_version) = &part.controlled_under {
            set_controller(
                &mut template,
                &source,
                api_version,
                &source.kind,
                &source.name,
            );
        }
        let is_stored = is_pod && !text(&object, "/metadata/uid").is_empty();
        if !is_pod || !Defaults::are_applied(&json) {
            defaults.apply(&mut template);
        }
        set_default(&mut template, &["metadata", "uid"], uid(&source, name));
        let model = Pod::from_json(&template.to_string()).map_err(|it| kind.in_template(it))?;
        let read = || Strategy::read(kind, &object["spec"], defaults.features);
        let (strategy, is_unchanged) = (
            part.strategy.map_or_else(read, Ok)?,
            part.revision.is_some(),
        );
        Ok(Self {
            alias: (part.exists_in_cluster)
                .then(|| WorkloadName::new(kind.name(), &source.namespace, name)),
            strategy: if is_unchanged {
                Strategy::Keep
            } else {
                strategy
            },
            is_unchanged,
            source,
            kind,
            name: name.to_owned(),
            replicas: spec.replicas(kind),
            starts_in_order: kind == WorkloadKind::StatefulSet
                && spec.pod_management_policy != "Parallel",
            role: part.role,
            after: part.after,
            after_end_of: part.after_end_of,
            refusal: part.refusal,
            first_ordinal: spec.ordinals.start as usize,
            model: Arc::new(model),
            template,
            claim_templates: items(&object, "/spec/volumeClaimTemplates").to_vec(),
            controller,
            is_stored,
        })
    }

    /// `node` is for a DaemonSet.
    pub fn pod_name(&self, index: usize, node: Option<&Node>) -> String {
        match node {
            Some(node) => format!("{}-{}", self.name, node.name),
            None if self.kind == WorkloadKind::Pod && index == 0 => self.name.clone(),
            None => format!("{}-{}", self.name, self.first_ordinal + index),
        }
    }

    pub fn replica(&self, index: usize) -> Replica {
        let ordinal = self.first_ordinal + index;
        let is_original = self.kind == WorkloadKind::Pod && index == 0;
        let has_own_claims = self.kind == WorkloadKind::StatefulSet || self.has_claim_templates();
        if is_original && (self.is_stored || !has_own_claims) {
            return Replica::Ready(self.model.clone());
        }
        let name = self.pod_name(index, None);
        // A copy of a saved pod is read anew, so that it has neither its node nor its status.
        if !has_own_claims && !self.is_stored {
            return Replica::Ready(Arc::new(Pod {
                uid: uid(&self.source, &name).into(),
                name: name.into(),
                ..Pod::clone(&self.model)
            }));
        }
        let mut pod = self.named(&name);
        let mut volume_claims = Vec::new();
        if self.kind == WorkloadKind::StatefulSet {
            set_label(&mut pod, STATEFUL_POD_NAME, &name);
            set_label(&mut pod, POD_INDEX, &ordinal.to_string());
            let templates = self.claim_templates.iter();
            volume_claims.extend(templates.map(|template| mount(&mut pod, template)));
        }
        Replica::WithClaims { pod, volume_claims }
    }

    /// The first replica as JSON, without making its claims.
    pub fn first_pod(&self) -> Value {
        match self.replica(0) {
            Replica::Ready(pod) if self.kind != WorkloadKind::Pod => self.named(&pod.name),
            Replica::Ready(_) => self.template.clone(),
            Replica::WithClaims { pod, .. } => pod,
        }
    }

    pub fn makes_claims(&self) -> bool {
        !self.claim_templates.is_empty() || self.has_claim_templates()
    }

    /// Whether a DaemonSet's controller makes a pod for the node.
    pub fn runs_on(&self, node: &Node) -> bool {
        self.model.spec.selects_and_tolerates(node)
            && self.model.node_name.iter().all(|name| *name == node.name)
    }

    /// A DaemonSet's pod for one node.
    pub fn daemon(&self, node: &Node) -> Replica {
        let mut pod = self.named(&self.pod_name(0, Some(node)));
        let field = json!({"key": "metadata.name", "operator": "In", "values": [node.name]});
        let terms = json!({"nodeSelectorTerms": [{"matchFields": [field]}]});
        let path = ["spec", "affinity", "nodeAffinity", REQUIRED];
        set(&mut pod, &path, terms);
        Replica::WithClaims {
            pod,
            volume_claims: Vec::new(),
        }
    }

    fn named(&self, name: &str) -> Value {
        let mut pod = self.template.clone();
        set(&mut pod, &["metadata", "name"], name);
        set(&mut pod, &["metadata", "uid"], uid(&self.source, name));
        remove(&mut pod, "", &["status"]);
        if self.is_stored {
            remove(&mut pod, "/spec", &["nodeName"]);
        }
        pod
    }

    fn has_claim_templates(&self) -> bool {
        let any_has = |list, field| {
            let mut all = items(&self.template, list).iter();
            all.any(|item: &Value| !item[field].is_null())
        };
        any_has("/spec/volumes", "ephemeral")
            || any_has("/spec/resourceClaims", "resourceClaimTemplateName")
    }
}

impl fmt::Display for Workload {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.source.fmt(f)
    }
}

impl WorkloadSpec<'_> {
    fn replicas(&self, kind: WorkloadKind) -> usize {
        let count = match kind {
            WorkloadKind::Job if self.suspend => 0,
            WorkloadKind::Job => {
                (self.parallelism.unwrap_or(1)).min(self.completions.unwrap_or(u32::MAX))
            }
            _ => self.replicas.unwrap_or(1),
        };
        count as usize
    }
}

fn check_pod(json: &str) -> Result<(), FieldError> {
    Pod::from_json(json)?;
    let containers = decode::<PodDocument>(json)?.spec.containers;
    FieldError::ensure(!containers.is_empty(), "spec.containers", "is missing")
}
