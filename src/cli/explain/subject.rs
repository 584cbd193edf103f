//! Finding the pod that the command line means.

use std::sync::Arc;

use anyhow::{Context, bail};

use crate::model::{Pod, WorkloadName, did_you_mean, nearest};
use crate::sandbox::Inventory;
use crate::tools::explain::{Disagreement, Explanation, survey_controllers};
use crate::workload::WorkloadKind;

/// `jobs/train` may mean a pod in the namespace `jobs`, or else a Job.
pub struct Subject<'a> {
    pub namespace: String,
    /// Empty if none is given.
    pub name: &'a str,
    pub workload: Option<WorkloadName>,
}

pub enum Found {
    Pod(Arc<Pod>),
    /// A workload of which no pod waits, since those that it lacks cannot be created.
    NoPods(Box<Explanation>),
}

impl<'a> Subject<'a> {
    /// `own_namespace` is for a name that is given without one.
    pub fn parse(given: &'a str, own_namespace: impl Fn() -> String) -> Self {
        let (first, name) = given.split_once('/').unwrap_or(("pod", given));
        let (namespace, kind) = match WorkloadKind::typed(first) {
            Some(WorkloadKind::Pod) => (own_namespace(), None),
            kind => (first.to_owned(), kind),
        };
        let workload = kind.map(|kind| WorkloadName::new(kind.name(), &own_namespace(), name));
        Self {
            namespace,
            name,
            workload,
        }
    }

    /// For objects in files that name none.
    pub fn files_namespace(&self) -> &str {
        (self.workload.as_ref()).map_or(&self.namespace, |it| &it.namespace)
    }

    pub fn find(&self, inventory: &Inventory, notes: &mut Vec<String>) -> anyhow::Result<Found> {
        let (namespace, name) = (self.namespace.as_str(), self.name);
        let pods = || inventory.pods().map(|(pod, _)| pod);
        let found = |pod: &Pod| Found::Pod(Arc::new(inventory.with_document(pod.clone())));
        let named = pods().filter(|pod| *pod.name == *name && *pod.namespace == *namespace);
        if let Some(pod) = named.last() {
            return Ok(found(pod));
        }
        let Some(workload) = &self.workload else {
            let similar = nearest(name, pods().map(|pod| &*pod.name));
            let hint = did_you_mean(pods().find(|pod| Some(&*pod.name) == similar));
            bail!("there is no pending or running pod {namespace}/{name}{hint}")
        };

        let (owners, uncreated) = survey_controllers(inventory);
        let representative = owners.representative(pods(), workload);
        let is_own =
            |name: &WorkloadName| name == workload || owners.above(name.clone()) == *workload;
        if let Some(uncreated) = uncreated.iter().find(|it| is_own(&it.controller)) {
            let (missing, message) = (uncreated.missing, &uncreated.message);
            let summary = format!("Pods that cannot be created: {missing}. {message}");
            if (representative.as_ref()).is_none_or(|(pod, _)| pod.node_name.is_some()) {
                let disagreement = Disagreement {
                    summary: "The API server refuses these pods, so no scheduler sees them."
                        .to_owned(),
                    fix: Some(uncreated.fix()),
                };
                return Ok(Found::NoPods(Box::new(Explanation {
                    pod: workload.to_string(),
                    summary,
                    is_uncreated: true,
                    disagreement: Some(disagreement),
                    ..Explanation::default()
                })));
            }
            notes.push(summary);
        }
        let (pod, note) = representative.with_context(|| {
            format!("{workload} has no pending or running pod, or does not exist")
        })?;
        notes.push(note);
        Ok(found(&pod))
    }
}
