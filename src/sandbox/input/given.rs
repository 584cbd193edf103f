//! An object of the input, and what the input as a whole comes to.

use anyhow::anyhow;
use serde_json::Value;

use super::custom::{Description, Descriptions, Translation};
use crate::model::json::text;
use crate::model::{Features, FieldError, Kind, Pod, SavedObject, WorkloadName, group_of};
use crate::workload::{Workload, WorkloadKind};

#[derive(Default)]
pub struct ReadOptions {
    /// As `KIND` or `KIND.GROUP`.
    pub ignored_kinds: Vec<String>,
    /// As `KIND.PATH`.
    pub ignored_fields: Vec<String>,
    pub descriptions: Descriptions,
    /// Where a config overrides the cluster's.
    pub features: Option<Features>,
}

pub(super) struct Given {
    pub file: String,
    pub name: WorkloadName,
    pub object: Value,
}

/// How an object comes to have pods.
#[derive(Clone)]
pub(super) enum Maker {
    BuiltIn(WorkloadKind),
    Custom(Translation),
    Described(Description),
}

#[derive(Default)]
pub struct Input {
    /// Those that are parts of one object stand together.
    pub workloads: Vec<Workload>,
    /// The other objects that scheduling reads, such as claims and Services.
    pub objects: Vec<SavedObject>,
    pub quotas: Vec<Value>,
    /// The objects that may make pods in a way that nodesift cannot tell.
    pub opaque: Vec<Opaque>,
    /// The fields that may change pods in such a way. The pods are made as if they were not there.
    pub opaque_fields: Vec<OpaqueField>,
    /// What a verdict on the input does not cover.
    pub left_out: Vec<String>,
    pub notes: Vec<String>,
}

#[derive(Debug, thiserror::Error)]
#[error("{file}: {name}: {reason}")]
pub struct Opaque {
    file: String,
    pub name: WorkloadName,
    /// What `--ignore-kind` needs to pass over this kind and no other.
    pub kind: String,
    pub reason: String,
    /// Whether a description of its kind would tell.
    pub may_be_described: bool,
}

pub struct OpaqueField {
    /// Its file, its object, its path and what is wrong.
    pub error: anyhow::Error,
    /// What `--ignore-field` needs to pass over it.
    pub name: String,
}

impl Given {
    pub fn refused(&self, error: FieldError) -> anyhow::Error {
        anyhow!("{}: {}: {error}", self.file, self.name)
    }

    pub fn opaque(&self, reason: String) -> Opaque {
        let (kind, group) = (&self.name.kind, group_of(text(&self.object, "/apiVersion")));
        let is_built_in_name =
            WorkloadKind::named(kind).is_some() || Kind::find("", kind).is_some();
        Opaque {
            kind: match is_built_in_name {
                true => format!("{kind}.{group}"),
                false => kind.to_string(),
            },
            file: self.file.clone(),
            name: self.name.clone(),
            reason,
            may_be_described: false,
        }
    }

    /// Its controller and, for a pod, the workload above that.
    pub fn owners(&self) -> impl Iterator<Item = WorkloadName> {
        let pod = (self.name.kind.as_str() == "Pod")
            .then(|| Pod::from_json(&self.object.to_string()).ok());
        self.name
            .controllers_in(&self.object)
            .chain(pod.flatten().map(|pod| WorkloadName::of(&pod)))
            .filter(|owner| *owner != self.name)
    }
}
