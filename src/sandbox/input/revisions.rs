//! Which of the input's workloads keep the template that their pods were made from.

use foldhash::HashMap;
use serde_json::Value;

use crate::model::{Pod, WorkloadName};
use crate::sandbox::inventory::Inventory;
use crate::workload::fingerprint;
use crate::workload::{Part, revision_label};

/// The template that all the pods of a workload have.
struct Revision {
    /// The value of their revision label.
    label: String,
    fingerprint: String,
}

pub struct Revisions(HashMap<WorkloadName, Revision>);

impl Revisions {
    /// A workload that is in the middle of an update has none.
    pub fn new(inventory: &Inventory) -> Self {
        let mut alike = HashMap::<_, Option<&Pod>>::default();
        for (pod, _) in inventory.pods().filter(|(it, _)| !it.status.terminating) {
            let workload = WorkloadName::of(pod);
            let label = revision_label(&workload);
            let first = alike.entry(workload).or_insert(Some(pod));
            first.take_if(|it| it.labels.text(label) != pod.labels.text(label));
        }
        let controllers = &inventory.replacer().controllers;
        let revision = |(workload, pod): (WorkloadName, Option<&Pod>)| {
            let (pod, label) = (pod?, revision_label(&workload));
            let label = pod.labels.text(label).unwrap_or_default().to_owned();
            let controller = controllers.of(pod).filter(|it| is_up_to_date(it, &label))?;
            let fingerprint = match inventory.fingerprints.of(controller) {
                Some(saved) => saved.clone(),
                None if inventory.kept.is_everything() => fingerprint::of_controller(controller)?,
                None => return None,
            };
            Some((workload, Revision { label, fingerprint }))
        };
        Self(alike.into_iter().filter_map(revision).collect())
    }

    pub fn exist_for(workload: &WorkloadName) -> bool {
        ["DaemonSet", "Deployment", "Rollout", "StatefulSet"].contains(&workload.kind.as_str())
    }

    /// The revision of the workload's pods, if `part` would not change it.
    pub fn kept_by(&self, workload: &WorkloadName, part: &Part) -> Option<String> {
        let known = self.0.get(workload)?;
        let given = fingerprint::of_controller(&part.object)?;
        fingerprint::keeps(&known.fingerprint, &given).then(|| known.label.clone())
    }
}

/// Whether its pods, which all have this revision, were made from its present template.
fn is_up_to_date(controller: &Value, revision: &str) -> bool {
    let status = &controller["status"];
    status["updateRevision"]
        .as_str()
        .is_none_or(|it| it == revision)
        && status["updatedNumberScheduled"].as_u64() >= status["currentNumberScheduled"].as_u64()
}
