//! What other systems' controllers make of a job's wish for a gang: marks on its pods, and a PodGroup or Kueue's Workload.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::custom::{Field, RAY_SUBMITTER, volcano_task_name};
use super::kinds::queue_of;
use crate::model::dialect::{
    GROUP_LABEL, KUEUE_POD_SET, KUEUE_PREFERRED, KUEUE_REQUIRED, KUEUE_WORKLOAD, VOLCANO_GROUP,
    misplaced, misplaced_note,
};
use crate::model::json::{fields, set, text};
use crate::model::kueue::LOCAL_QUEUE;
use crate::model::{FieldError, Kind, SavedObject, group_of};
use crate::workload::{Part, WorkloadKind};

const VOLCANO_JOBS: &str = "batch.volcano.sh";
const VOLCANO_MIN_MEMBER: &str = "scheduling.volcano.sh/group-min-member";
const RAY_GANG: &str = "ray.io/gang-scheduling-enabled";
const KUEUE_MIN_PARALLELISM: &str = "kueue.x-k8s.io/job-min-parallelism";
const KUEUE_SET_GROUP: &str = "kueue.x-k8s.io/podset-group-name";
/// An operator writes a PodGroup for pods that name one of these.
const GANG_SCHEDULERS: [&str; 2] = ["volcano", "scheduler-plugins-scheduler"];

/// A job of the input, whose `parts` get their marks.
pub struct GroupedJob<'a> {
    object: &'a Value,
    spec: Field<'a>,
    parts: &'a mut [Part],
    /// What the controllers would create beside the pods.
    objects: Vec<SavedObject>,
}

fn pods_of<'a>(parts: impl IntoIterator<Item = &'a Part>) -> u64 {
    parts
        .into_iter()
        .map(Part::replicas)
        .fold(0, u64::saturating_add)
}

fn annotation<'a>(part: &'a Part, key: &str) -> Option<&'a str> {
    part.object["spec"]["template"]["metadata"]["annotations"][key].as_str()
}

impl<'a> GroupedJob<'a> {
    pub fn new(spec: Field<'a>, parts: &'a mut [Part]) -> Self {
        Self {
            object: spec.object,
            spec,
            parts,
            objects: Vec::new(),
        }
    }

    pub fn mark(&mut self, notes: &mut Vec<String>) -> Result<Vec<SavedObject>, FieldError> {
        if self.parts.iter().any(|it| it.kind == WorkloadKind::Pod) {
            return Ok(Vec::new());
        }
        notes.extend(self.note_on_misplaced());
        self.add_pod_group()?;
        if self.is_admitted_whole() {
            self.add_workloads()?;
        }
        Ok(std::mem::take(&mut self.objects))
    }

    /// The most pods of one set that Kueue must admit together. `None` if it admits each by itself.
    pub fn fewest_admitted(&self) -> Result<Option<u64>, FieldError> {
        let fewest = || {
            Ok(self
                .whole_number(KUEUE_MIN_PARALLELISM)?
                .unwrap_or(u64::MAX))
        };
        self.is_admitted_whole().then(fewest).transpose()
    }

    fn note_on_misplaced(&self) -> Option<String> {
        let of_cron_job = &self.object["spec"]["jobTemplate"]["metadata"];
        let mut places = [
            (&self.object["metadata"], text(self.object, "/kind")),
            (of_cron_job, "jobTemplate"),
        ]
        .into_iter();
        places.find_map(|(metadata, kind)| {
            let mut templates = self.parts.iter().map(|it| &it.object["spec"]["template"]);
            Some(misplaced_note(
                templates.find_map(|it| misplaced(metadata, it))?,
                kind,
            ))
        })
    }

    fn add(&mut self, kind: Kind, name: &str, mut object: Value) -> Result<(), FieldError> {
        let api = kind.api();
        object["apiVersion"] = format!("{}/{}", api.group, api.version).into();
        object["kind"] = api.kind.into();
        object["metadata"] =
            json!({"name": name, "namespace": self.object["metadata"]["namespace"]});
        self.objects.push(SavedObject::new(kind, &object)?);
        Ok(())
    }

    fn whole_number(&self, annotation: &str) -> Result<Option<u64>, FieldError> {
        let given = self.object["metadata"]["annotations"][annotation].as_str();
        let error = |_| {
            FieldError::new(
                format!("metadata.annotations[{annotation}]"),
                "must be a whole number",
            )
        };
        given.map(|it| it.parse().map_err(error)).transpose()
    }

    /// The kind and the spec of the PodGroup that its controller writes.
    fn pod_group(&self) -> Result<Option<(Kind, Value)>, FieldError> {
        let (spec, all) = (&self.spec, pods_of(&*self.parts));
        let names_gang_scheduler = (self.parts.iter()).any(|it| {
            GANG_SCHEDULERS.contains(&text(&it.object, "/spec/template/spec/schedulerName"))
        });
        let labels = &self.object["metadata"]["labels"];
        Ok(
            match (
                group_of(text(self.object, "/apiVersion")),
                text(self.object, "/kind"),
            ) {
                (VOLCANO_JOBS, _) => Some((Kind::VolcanoPodGroup, volcano_pod_group(spec)?)),
                ("kubeflow.org", _) => {
                    let policy = spec.get("runPolicy").get("schedulingPolicy");
                    let group = json!({"minMember": policy.count("minAvailable", all)?, "minResources": policy.value["minResources"]});
                    (policy.value.is_object() || names_gang_scheduler)
                        .then_some((Kind::PodGroup, group))
                }
                ("trainer.kubeflow.org", _) => fields(spec.value, "/podGroupPolicy").next().map(
                    |(name, policy)| {
                        let kind = if name == "volcano" {
                            Kind::VolcanoPodGroup
                        } else {
                            Kind::PodGroup
                        };
                        (
                            kind,
                            json!({"minMember": all, "networkTopology": policy["networkTopology"]}),
                        )
                    },
                ),
                ("ray.io", _) => {
                    let is_for_volcano = labels["ray.io/scheduler-name"] == "volcano"
                        || labels["volcano.sh/queue-name"].is_string();
                    let cluster = pods_of(self.parts.iter().filter(|it| it.role != RAY_SUBMITTER));
                    (labels[RAY_GANG].is_string() || is_for_volcano)
                        .then(|| (Kind::PodGroup, json!({"minMember": cluster})))
                }
                _ => (self.whole_number(VOLCANO_MIN_MEMBER)?)
                    .map(|size| (Kind::VolcanoPodGroup, json!({"minMember": size}))),
            },
        )
    }

    fn add_pod_group(&mut self) -> Result<(), FieldError> {
        // Its author has written a PodGroup by hand. Volcano's controller would overwrite the mark.
        let is_volcanos = group_of(text(self.object, "/apiVersion")) == VOLCANO_JOBS;
        let names_own = |it: &Part| {
            let labels = &it.object["spec"]["template"]["metadata"]["labels"];
            labels[GROUP_LABEL].is_string() || annotation(it, VOLCANO_GROUP).is_some()
        };
        let Some((kind, spec)) = self
            .pod_group()?
            .filter(|_| is_volcanos || !self.parts.iter().any(names_own))
        else {
            return Ok(());
        };
        let name = text(self.object, "/metadata/name");
        let (map, key) = match kind {
            Kind::VolcanoPodGroup => ("annotations", VOLCANO_GROUP),
            _ => ("labels", GROUP_LABEL),
        };
        for part in self.parts.iter_mut().filter(|it| it.role != RAY_SUBMITTER) {
            set(part.template(), &["metadata", map, key], name);
        }
        self.add(kind, name, json!({"spec": spec}))
    }

    /// Kueue admits a Deployment pod by pod, and a LeaderWorkerSet's replicas are groups already.
    fn is_admitted_whole(&self) -> bool {
        let is_whole = |it: &Part| match it.kind {
            WorkloadKind::StatefulSet => {
                self.parts.len() == 1 && it.object["spec"]["podManagementPolicy"] == "Parallel"
            }
            kind => kind == WorkloadKind::Job,
        };
        let is_for_kueue =
            queue_of(self.object).is_some() || self.parts.iter().any(has_kueue_topology);
        is_for_kueue && pods_of(&*self.parts) > 0 && self.parts.iter().all(is_whole)
    }

    /// Kueue finds a domain for each pod set, and nodesift one for each gang. So a set that asks for one goes by itself.
    fn add_workloads(&mut self) -> Result<(), FieldError> {
        let job = format!(
            "{}-{}",
            text(self.object, "/kind").to_lowercase(),
            text(self.object, "/metadata/name")
        );
        let (queue, least) = (
            queue_of(self.object),
            self.whole_number(KUEUE_MIN_PARALLELISM)?,
        );
        let mut workloads = BTreeMap::<String, BTreeMap<String, u64>>::new();
        for part in self.parts.iter_mut() {
            let pod_set = if part.role.is_empty() {
                "main".to_owned()
            } else {
                part.role.clone()
            };
            let name = match has_kueue_topology(part) && !part.role.is_empty() {
                true => format!(
                    "{job}-{}",
                    annotation(part, KUEUE_SET_GROUP).unwrap_or(&pod_set)
                ),
                false => job.clone(),
            };
            let (replicas, template) = (part.replicas(), part.template());
            set(
                template,
                &["metadata", "annotations", KUEUE_WORKLOAD],
                &*name,
            );
            set(template, &["metadata", "labels", KUEUE_POD_SET], &*pod_set);
            if let Some(queue) = queue {
                set(template, &["metadata", "labels", LOCAL_QUEUE], queue);
            }
            let count = workloads
                .entry(name)
                .or_default()
                .entry(pod_set)
                .or_default();
            *count = count
                .saturating_add(replicas.min(least.unwrap_or(u64::MAX)))
                .min(u32::MAX.into());
        }
        for (name, sets) in workloads {
            let sets = Vec::from_iter(
                sets.iter()
                    .map(|(name, count)| json!({"name": name, "count": count})),
            );
            self.add(
                Kind::KueueWorkload,
                &name,
                json!({"spec": {"podSets": sets}, "status": {"admission": {}}}),
            )?;
        }
        Ok(())
    }
}

fn has_kueue_topology(part: &Part) -> bool {
    annotation(part, KUEUE_REQUIRED)
        .or(annotation(part, KUEUE_PREFERRED))
        .is_some()
}

fn volcano_pod_group(spec: &Field) -> Result<Value, FieldError> {
    let (mut tasks, mut partitions) = (BTreeMap::new(), Vec::new());
    for (index, task) in spec.list("tasks", true)?.iter().enumerate() {
        let least = task.count("minAvailable", task.count("replicas", 0)?)?;
        tasks.insert(volcano_task_name(task, index), least.min(u32::MAX.into()));
        partitions.extend(task.value["partitionPolicy"].is_object().then(|| json!({})));
    }
    let size = match spec.count("minAvailable", 0)? {
        0 => tasks.values().sum(),
        size => size.min(u32::MAX.into()),
    };
    Ok(json!({
        "minMember": size, "minTaskMember": tasks, "subGroupPolicy": partitions,
        "networkTopology": spec.value["networkTopology"],
    }))
}
