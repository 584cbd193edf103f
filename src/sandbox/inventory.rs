//! A cluster as a list of objects, from which any number of sandboxes can be built.

use std::cell::OnceCell;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use serde_json::Value;

use crate::model::json::text;
use crate::model::{
    Body, Defaults, Features, Kept, Kind, Packed, Pod, PodVolume, Release, SavedObject, Uid,
    WorkloadName, decode,
};
use crate::planner::DELETION_COST;
use crate::workload::fingerprint::Fingerprints;
use crate::workload::quota::Quotas;
use crate::workload::{ControllerObjects, Replacer, WorkloadKind};

#[derive(Default)]
pub struct Inventory {
    pub objects: Vec<SavedObject>,
    /// Objects of the kinds in [`crate::model::Related`].
    pub related: Vec<Value>,
    pub defaults: Defaults,
    /// The kinds that could not be listed, so that a missing object proves nothing.
    pub forbidden: Vec<&'static str>,
    /// What is left of each object, if they come from a snapshot.
    pub kept: Kept,
    pub fingerprints: Fingerprints,
    /// The API server's, if it is known.
    pub release: Option<Release>,
    /// The JSON of each pod, by its UID.
    documents: OnceCell<HashMap<Uid, Packed>>,
    replacer: OnceCell<Replacer>,
}

impl Inventory {
    /// The rules of the cluster's release of Kubernetes.
    pub fn features(&self) -> Features {
        let kubelet = |saved: &SavedObject| match &saved.object.body {
            Body::Node(node) => node.kubelet,
            _ => None,
        };
        Features::of_cluster(self.release, self.objects.iter().filter_map(kubelet))
    }

    /// The unfinished ones, each with its JSON.
    pub fn pods(&self) -> impl Iterator<Item = (&Arc<Pod>, &Packed)> {
        (self.objects.iter()).filter_map(|saved| match &saved.object.body {
            Body::Pod(pod) if !pod.status.finished => Some((pod, &saved.json)),
            _ => None,
        })
    }

    /// A sandbox leaves these out.
    pub fn placeholders(&self) -> Vec<Arc<Pod>> {
        let pods = self.pods().map(|(pod, _)| pod);
        pods.filter(|it| it.is_placeholder()).cloned().collect()
    }

    /// Gives a pod back the JSON that it gave up when it got its node. Rules and fixes read that.
    pub fn with_document(&self, mut pod: Pod) -> Pod {
        pod.document = (pod.document).or_else(|| self.document(&pod.uid));
        pod
    }

    pub fn document(&self, uid: &str) -> Option<Arc<str>> {
        let by_uid = |(pod, json): (&Arc<Pod>, &Packed)| (pod.uid.clone(), json.clone());
        let documents = self
            .documents
            .get_or_init(|| self.pods().map(by_uid).collect());
        documents.get(uid).map(Packed::unpack)
    }

    /// A ReplicaSet deletes the pods with the lowest first.
    pub fn deletion_cost(&self, pod: &Pod) -> i32 {
        let cost = || {
            let document = self
                .document(&pod.uid)
                .filter(|it| it.contains(DELETION_COST))?;
            let document: Value = decode(&document).ok()?;
            document["metadata"]["annotations"][DELETION_COST]
                .as_str()?
                .parse()
                .ok()
        };
        cost().unwrap_or(0)
    }

    /// The `given` quotas take the place of the cluster's of the same name.
    pub fn quotas(&self, given: &[Value]) -> Quotas {
        let own = Vec::from_iter(self.of_kind(Kind::ResourceQuota).map(SavedObject::value));
        Quotas::new(own.iter().chain(given), &self.objects)
    }

    pub fn replacer(&self) -> &Replacer {
        self.replacer.get_or_init(|| {
            let pods = self.pods().map(|(pod, _)| pod);
            let with_pods =
                HashSet::from_iter(pods.filter_map(|it| WorkloadName::controller_of(it)));
            let mut objects = ControllerObjects::default();
            for (kind, name, object) in self.workloads() {
                if matches!(kind, WorkloadKind::Deployment | WorkloadKind::StatefulSet)
                    || with_pods.contains(&name)
                {
                    objects.insert(name, object);
                }
            }
            // A dump without any PriorityClass proves nothing: every cluster has Kubernetes' own two.
            let sees_classes = self.of_kind(Kind::PriorityClass).next().is_some()
                && !self.forbidden.contains(&"RuntimeClass");
            Replacer::new(
                objects,
                self.quotas(&[]),
                self.defaults.clone(),
                sees_classes,
            )
        })
    }

    pub fn related_of(&self, kind: &str) -> impl Iterator<Item = &Value> {
        self.related.iter().filter(move |it| it["kind"] == kind)
    }

    /// The objects that create pods themselves, such as ReplicaSets and Jobs, each with its JSON.
    pub fn controllers(&self) -> impl Iterator<Item = (WorkloadKind, WorkloadName, Value)> {
        (self.workloads()).filter(|(kind, ..)| *kind != WorkloadKind::Deployment)
    }

    fn workloads(&self) -> impl Iterator<Item = (WorkloadKind, WorkloadName, Value)> {
        let others = self.objects.iter().filter(|it| it.kind() != Kind::Pod);
        let watched =
            others.filter_map(|it| Some((WorkloadKind::named(it.kind().api().kind)?, it.value())));
        let related = (self.related.iter())
            .filter_map(|it| Some((WorkloadKind::named(text(it, "/kind"))?, it.clone())));
        watched.chain(related).map(|(kind, object)| {
            let name = WorkloadName::from_metadata(kind.name(), &object["metadata"]);
            (kind, name, object)
        })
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

    /// As after a slip in a file that was written by hand, or in a dump of part of a cluster.
    pub fn unknown_nodes_note(&self) -> Option<String> {
        let nodes = HashSet::from_iter(self.of_kind(Kind::Node).map(|it| &*it.object.key.id));
        let placed = (self.pods()).filter_map(|(pod, _)| Some((pod, pod.node_name.as_ref()?)));
        let mut lost =
            placed.filter(|(pod, node)| !pod.status.terminating && !nodes.contains(node.as_str()));
        let (pod, node) = lost.next()?;
        let others = match lost.count() {
            0 => String::new(),
            more => format!(" The same goes for {more} more."),
        };
        Some(format!(
            "The pod {pod} is on the unknown node {node}, so it takes no room here.{others}"
        ))
    }

    /// True too if no namespace is known at all.
    pub fn has_namespace(&self, name: &str) -> bool {
        let mut known = self.of_kind(Kind::Namespace).peekable();
        known.peek().is_none() || known.any(|entry| *entry.object.key.id == *name)
    }

    pub fn of_kind(&self, kind: Kind) -> impl Iterator<Item = &SavedObject> {
        self.objects.iter().filter(move |it| it.kind() == kind)
    }
}
