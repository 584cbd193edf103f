//! A cluster as a list of objects, from which any number of sandboxes can be built.

use std::sync::Arc;

use serde_json::Value;

use crate::model::{
    Body, Defaults, Features, FieldError, Kept, Kind, Object, Packed, Pod, PodVolume, Release,
    decode,
};

/// An object with the JSON that it came from, for what must be copied or made anew.
#[derive(Clone)]
pub struct Entry {
    pub object: Object,
    pub json: Packed,
}

impl Entry {
    pub fn new(kind: Kind, value: &Value) -> Result<Self, FieldError> {
        let json = value.to_string();
        Ok(Self {
            object: Object::from_json(kind, &json)?,
            json: Packed::Plain(json.into()),
        })
    }

    pub fn kind(&self) -> Kind {
        self.object.key.kind
    }

    /// Null if it is nested too deeply to be edited.
    pub fn value(&self) -> Value {
        decode(&self.json.unpack()).unwrap_or_default()
    }
}

#[derive(Default)]
pub struct Inventory {
    pub entries: Vec<Entry>,
    /// Objects of the kinds in [`crate::model::Related`].
    pub related: Vec<Value>,
    pub defaults: Defaults,
    /// The kinds that could not be listed, so that a missing object proves nothing.
    pub forbidden: Vec<&'static str>,
    /// What is left of each object, if they come from a snapshot.
    pub kept: Kept,
    /// The API server's, if it is known.
    pub release: Option<Release>,
}

impl Inventory {
    /// What the cluster says of itself.
    pub fn features(&self) -> Features {
        let kubelets = self
            .entries
            .iter()
            .filter_map(|entry| match &entry.object.body {
                Body::Node(node) => node.kubelet,
                _ => None,
            });
        Features::of_cluster(self.release, kubelets)
    }

    /// The unfinished ones, each with its JSON.
    pub fn pods(&self) -> impl Iterator<Item = (&Arc<Pod>, &Packed)> {
        self.entries
            .iter()
            .filter_map(|entry| match &entry.object.body {
                Body::Pod(pod) if !pod.status.finished => Some((pod, &entry.json)),
                _ => None,
            })
    }

    pub fn related_of(&self, kind: &str) -> impl Iterator<Item = &Value> {
        self.related
            .iter()
            .filter(move |object| object["kind"] == kind)
    }

    /// `kubectl cluster-info dump` and `kubectl get all` leave claims out.
    pub fn missing_claims_note(&self) -> Option<String> {
        const KIND: Kind = Kind::PersistentVolumeClaim;
        if self.of_kind(KIND).next().is_some() || self.forbidden.contains(&KIND.api().kind) {
            return None;
        }
        let is_claim = |volume: &PodVolume| !matches!(volume, PodVolume::Inline(_));
        let is_user = |(pod, _): &(&Arc<Pod>, _)| {
            pod.node_name.is_some() && pod.spec.volumes.iter().any(is_claim)
        };
        let (pod, _) = self.pods().find(is_user)?;
        Some(format!(
            "The dump holds no PersistentVolumeClaim, although pods such as {pod} mount one, so those fit nowhere here. `nodesift snapshot` saves claims and volumes too."
        ))
    }

    /// True too if no namespace is known at all.
    pub fn has_namespace(&self, name: &str) -> bool {
        let mut known = self.of_kind(Kind::Namespace).peekable();
        known.peek().is_none() || known.any(|entry| *entry.object.key.id == *name)
    }

    pub fn of_kind(&self, kind: Kind) -> impl Iterator<Item = &Entry> {
        self.entries
            .iter()
            .filter(move |entry| entry.kind() == kind)
    }
}
