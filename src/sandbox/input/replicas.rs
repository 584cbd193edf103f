//! How many replicas a workload will have, given its autoscaler and what it has now.

use std::cell::OnceCell;

use foldhash::HashMap;
use serde_json::Value;

use crate::model::json::{namespace, set, text};
use crate::model::{FieldError, WorkloadName};
use crate::sandbox::inventory::Inventory;
use crate::workload::WorkloadKind;

/// The custom kinds that have `spec.replicas` for an autoscaler to set.
const SCALABLE_CUSTOM_KINDS: [&str; 2] = ["LeaderWorkerSet", "Rollout"];
/// KEDA holds the workload at this many replicas.
const PAUSED_AT: &str = "autoscaling.keda.sh/paused-replicas";

pub struct Autoscaler {
    pub target: WorkloadName,
    pub least: u64,
    pub most: u64,
    /// A HorizontalPodAutoscaler leaves a workload without replicas alone.
    starts_from_zero: bool,
}

impl Autoscaler {
    pub fn check(object: &Value) -> Result<(), FieldError> {
        [
            "minReplicas",
            "maxReplicas",
            "minReplicaCount",
            "maxReplicaCount",
        ]
        .iter()
        .try_for_each(|name| {
            let (count, path) = (&object["spec"][name], format_args!("spec.{name}"));
            FieldError::ensure(
                count.is_null() || count.is_u64(),
                path,
                "must be a whole number, 0 or more",
            )
        })
    }

    /// A HorizontalPodAutoscaler, or KEDA's ScaledObject.
    pub fn read(kind: &str, object: &Value) -> Option<Self> {
        let spec = &object["spec"];
        let (least, most, starts_from_zero) = match kind {
            "HorizontalPodAutoscaler" => ("minReplicas", "maxReplicas", false),
            "ScaledObject" => ("minReplicaCount", "maxReplicaCount", true),
            _ => return None,
        };
        let (target, namespace) = (&spec["scaleTargetRef"], namespace(&object["metadata"]));
        let kind = target["kind"].as_str().unwrap_or("Deployment");
        let paused = object["metadata"]["annotations"][PAUSED_AT].as_str();
        let paused = paused.and_then(|it| it.parse().ok());
        Some(Self {
            target: WorkloadName::new(kind, namespace, text(target, "/name")),
            least: (paused.or(spec[least].as_u64())).unwrap_or(u64::from(!starts_from_zero)),
            most: paused.or(spec[most].as_u64()).unwrap_or(u64::MAX),
            starts_from_zero,
        })
    }
}

pub struct ReplicaCounts<'a> {
    inventory: &'a Inventory,
    autoscalers: HashMap<WorkloadName, Autoscaler>,
    live: OnceCell<HashMap<WorkloadName, u64>>,
}

impl<'a> ReplicaCounts<'a> {
    /// The input's autoscalers take the place of the cluster's.
    pub fn new(inventory: &'a Inventory, given: impl Iterator<Item = Autoscaler>) -> Self {
        let kind = "HorizontalPodAutoscaler";
        let existing = inventory.related_of(kind);
        let all = existing
            .filter_map(|it| Autoscaler::read(kind, it))
            .chain(given);
        Self {
            inventory,
            autoscalers: all.map(|it| (it.target.clone(), it)).collect(),
            live: OnceCell::new(),
        }
    }

    /// `None` for a workload that the cluster lacks.
    pub fn live(&self, name: &WorkloadName) -> Option<u64> {
        let live = self.live.get_or_init(|| live_counts(self.inventory));
        live.get(name).copied()
    }

    pub fn autoscalers_minimum(&self, name: &WorkloadName) -> u64 {
        self.autoscalers.get(name).map_or(0, |it| it.least)
    }

    /// Sets `spec.replicas` to what it will come to, and says so if that is not what was written.
    pub fn settle(&self, name: &WorkloadName, object: &mut Value) -> Option<String> {
        let written = &object["spec"]["replicas"];
        let is_scalable = WorkloadKind::named(&name.kind).is_some_and(WorkloadKind::is_scalable)
            || SCALABLE_CUSTOM_KINDS.contains(&name.kind.as_str());
        if !is_scalable || !(written.is_null() || written.is_u64()) {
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

/// For each workload, the replicas that its controllers are set to, else how many pods it has.
fn live_counts(inventory: &Inventory) -> HashMap<WorkloadName, u64> {
    let (mut counts, mut wanted) = (HashMap::default(), HashMap::default());
    for (pod, _) in inventory.pods().filter(|(pod, _)| !pod.status.terminating) {
        *counts.entry(WorkloadName::of(pod)).or_default() += 1;
    }
    for (kind, own, object) in inventory.controllers() {
        // A LeaderWorkerSet's replicas are those of the StatefulSet with its name. Its other
        // StatefulSets hold workers.
        let above = (own.controllers_in(&object).next()).filter(|above| {
            *above != own && (kind != WorkloadKind::StatefulSet || above.name == own.name)
        });
        if let Some(replicas) = object["spec"]["replicas"].as_u64() {
            for name in above.into_iter().chain([own]) {
                let sum: &mut u64 = wanted.entry(name).or_default();
                *sum = sum.saturating_add(replicas);
            }
        }
    }
    counts.extend(wanted);
    counts
}
