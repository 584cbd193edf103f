//! Finding the pod that the command line means.

use std::sync::Arc;

use anyhow::bail;

use crate::model::{Pod, nearest};
use crate::tools::explain::{Disagreement, Explanation, survey_controllers};
use crate::tools::owners::WorkloadName;
use crate::tools::simulate::Inventory;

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

impl Subject<'_> {
    /// For objects in files that name none.
    pub fn files_namespace(&self) -> &str {
        self.workload
            .as_ref()
            .map_or(&self.namespace, |it| &it.namespace)
    }

    pub fn find(&self, inventory: &Inventory, notes: &mut Vec<String>) -> anyhow::Result<Found> {
        let Self {
            namespace, name, ..
        } = self;
        let pods = || inventory.pods().map(|(pod, _)| pod);
        let with_document = |is_it: &dyn Fn(&Pod) -> bool| {
            let (pod, json) = inventory.pods().filter(|(pod, _)| is_it(pod)).last()?;
            let document = Some(json.unpack());
            Some(Found::Pod(Arc::new(Pod {
                document,
                ..Pod::clone(pod)
            })))
        };
        if let Some(found) =
            with_document(&|pod| *pod.name == **name && *pod.namespace == **namespace)
        {
            return Ok(found);
        }
        let Some(workload) = &self.workload else {
            let similar = nearest(name, pods().map(|pod| &*pod.name));
            let similar = pods().find(|pod| Some(&*pod.name) == similar);
            let hint = similar.map_or_else(String::new, |pod| format!("; did you mean {pod}?"));
            bail!("there is no pending or running pod {namespace}/{name}{hint}")
        };

        let (owners, uncreated) = survey_controllers(inventory);
        let representative = owners.representative(pods(), workload);
        let is_own =
            |name: &WorkloadName| name == workload || owners.above(name.clone()) == *workload;
        if let Some(uncreated) = uncreated.iter().find(|it| is_own(&it.controller)) {
            let summary = format!(
                "Pods that cannot be created: {}. {}",
                uncreated.missing, uncreated.message
            );
            if representative
                .as_ref()
                .is_none_or(|(pod, _)| pod.node_name.is_some())
            {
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
        let found = representative.and_then(|(chosen, note)| {
            notes.push(note);
            with_document(&|pod| pod.uid == chosen.uid)
        });
        found.ok_or_else(|| {
            anyhow::anyhow!("{workload} has no pending or running pod, or does not exist")
        })
    }
}
