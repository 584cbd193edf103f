//! How many replicas a workload will have, given its autoscaler and what it has now.

use std::cell::OnceCell;

use foldhash::HashMap;
use serde_json::Value;

use crate::model::Kind;
use crate::model::json::{set, text};
use crate::tools::owners::WorkloadName;
use crate::tools::simulate::Inventory;

/// The kinds that have `spec.replicas` for an autoscaler to set.
const SCALABLE: [&str; 6] = [
    "Deployment",
    "LeaderWorkerSet",
    "ReplicaSet",
    "ReplicationController",
    "Rollout",
    "StatefulSet",
];

pub struct Autoscaler {
    pub target: WorkloadName,
    pub least: u64,
    most: u64,
    /// A HorizontalPodAutoscaler leaves a workload without replicas alone.
    starts_from_zero: bool,
}

impl Autoscaler {
    /// A HorizontalPodAutoscaler, or KEDA's ScaledObject.
    pub fn read(kind: &str, object: &Value) -> Option<Self> {
        let spec = &object["spec"];
        let (least, most) = match kind {
            "HorizontalPodAutoscaler" => (
                spec["minReplicas"].as_u64().unwrap_or(1),
                &spec["maxReplicas"],
            ),
            "ScaledObject" => (
                spec["minReplicaCount"].as_u64().unwrap_or(0),
                &spec["maxReplicaCount"],
            ),
            _ => return None,
        };
        let starts_from_zero = kind == "ScaledObject";
        let kind = spec["scaleTargetRef"]["kind"]
            .as_str()
            .unwrap_or("Deployment");
        let namespace = object["metadata"]["namespace"]
            .as_str()
            .unwrap_or("default");
        Some(Self {
            target: WorkloadName::new(kind, namespace, text(spec, "/scaleTargetRef/name")),
            least,
            starts_from_zero,
            most: most.as_u64().unwrap_or(u64::MAX),
        })
    }
}

pub struct Counts<'a> {
    inventory: &'a Inventory,
    autoscalers: HashMap<WorkloadName, Autoscaler>,
    live: OnceCell<HashMap<WorkloadName, u64>>,
}

impl<'a> Counts<'a> {
    /// The input's autoscalers take the place of the cluster's.
    pub fn new(inventory: &'a Inventory, given: impl Iterator<Item = Autoscaler>) -> Self {
        let kind = "HorizontalPodAutoscaler";
        let existing = inventory
            .related_of(kind)
            .filter_map(|it| Autoscaler::read(kind, it));
        Self {
            inventory,
            autoscalers: existing
                .chain(given)
                .map(|it| (it.target.clone(), it))
                .collect(),
            live: OnceCell::new(),
        }
    }

    /// `None` for a workload that the cluster lacks.
    pub fn live(&self, name: &WorkloadName) -> Option<u64> {
        self.live
            .get_or_init(|| live_counts(self.inventory))
            .get(name)
            .copied()
    }

    /// Sets `spec.replicas` to what it will come to, and says so if that is not what was written.
    pub fn settle(&self, name: &WorkloadName, object: &mut Value) -> Option<String> {
        let written = &object["spec"]["replicas"];
        if !SCALABLE.contains(&name.kind.as_str()) || !(written.is_null() || written.is_u64()) {
            return None;
        }
        let live = written.is_null().then(|| self.live(name)).flatten();
        let base = written.as_u64().or(live).unwrap_or(1);
        let (count, reason) = match self.autoscalers.get(name) {
            Some(it) if base < it.least && (written != 0 || it.starts_from_zero) => {
                (it.least, "its autoscaler's minimum")
            }
            Some(it) if base > it.most && live.is_some() => (it.most, "its autoscaler's maximum"),
            _ => (live?, "as it has now"),
        };
        set(object, &["spec", "replicas"], count);
        Some(format!("{name} gets {count} replicas, {reason}."))
    }
}

/// What controllers are set to, else how many pods there are.
fn live_counts(inventory: &Inventory) -> HashMap<WorkloadName, u64> {
    let (mut counts, mut wanted) = (HashMap::default(), HashMap::default());
    for (pod, _) in inventory.pods().filter(|(pod, _)| !pod.status.terminating) {
        *counts.entry(WorkloadName::of(pod)).or_default() += 1;
    }
    for kind in [
        Kind::ReplicaSet,
        Kind::ReplicationController,
        Kind::StatefulSet,
    ] {
        for entry in inventory.of_kind(kind) {
            let (key, object) = (&entry.object.key, entry.value());
            let own = WorkloadName::new(kind.api().kind, &key.namespace, &key.id);
            // The others that a LeaderWorkerSet owns hold workers, not replicas.
            let above = (own.controllers_in(&object).next()).filter(|above| {
                *above != own && (kind != Kind::StatefulSet || above.name == own.name)
            });
            if let Some(replicas) = object["spec"]["replicas"].as_u64() {
                for name in above.into_iter().chain([own]) {
                    let sum: &mut u64 = wanted.entry(name).or_default();
                    *sum = sum.saturating_add(replicas);
                }
            }
        }
    }
    counts.extend(wanted);
    counts
}
