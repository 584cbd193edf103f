//! Kubeflow's TrainJob, which is its runtime's JobSet with a few changes.

use serde_json::{Value, json};

use super::field::{Field, Surroundings};
use crate::model::FieldError;
use crate::model::json::{entry, fields, items, items_mut, namespace, push, set, text};

const ANCESTOR: &str = "trainer.kubeflow.org/trainjob-ancestor-step";
/// The name of the trainers' container, and of their Job.
const NODE: &str = "node";

/// Of two with its name, the later. The error is the kind and name of a runtime that is missing.
pub fn runtime_of<'a>(
    job: &Value,
    runtimes: impl DoubleEndedIterator<Item = &'a Value>,
) -> Result<&'a Value, String> {
    let of_cluster = "ClusterTrainingRuntime";
    let kind = job["spec"]["runtimeRef"]["kind"]
        .as_str()
        .unwrap_or(of_cluster);
    let name = text(job, "/spec/runtimeRef/name");
    let is_meant = |it: &&Value| {
        it["kind"] == kind
            && it["metadata"]["name"] == name
            && (kind == of_cluster || namespace(&it["metadata"]) == namespace(&job["metadata"]))
    };
    (runtimes.rev().find(is_meant)).ok_or_else(|| format!("the {kind} {name:?}"))
}

/// Gives the job the spec of its JobSet, with the runtime's `podGroupPolicy` beside it.
pub fn expand(
    job: &mut Value,
    runtime: &Value,
    surroundings: Surroundings,
) -> Result<(), FieldError> {
    let [own, runtime] = [&*job, runtime].map(|it| Field::spec_of(it, surroundings));
    let (trainer, policy) = (own.get("trainer"), runtime.get("mlPolicy"));
    let of_runtime = policy
        .count("numNodes", 1)
        .map_err(|it| FieldError::new(it.path, format!("{}, in its runtime", it.message)))?;
    let nodes = trainer.count("numNodes", of_runtime)?;
    let (is_mpi, is_launcher_a_node) = (
        policy.value["mpi"].is_object(),
        policy.value["mpi"]["runLauncherAsNode"] == true,
    );
    let mut spec = runtime.value["template"]["spec"].clone();
    for replicated in items_mut(&mut spec, "/replicatedJobs") {
        let name = text(replicated, "/name").to_owned();
        let is_trainer = replicated["template"]["metadata"]["labels"][ANCESTOR] == "trainer";
        let is_mpi_worker = is_mpi && name == NODE && !is_trainer;
        let count = match trainer.value["numNodes"].is_null() {
            _ if is_trainer => Some(if is_mpi { of_runtime } else { nodes }),
            false if is_mpi_worker && is_launcher_a_node => Some(nodes.saturating_sub(1).max(1)),
            is_unset => (is_mpi_worker && !is_unset).then_some(nodes),
        };
        if let Some(count) = count {
            set(replicated, &["replicas"], 1);
            for field in ["parallelism", "completions"] {
                set(replicated, &["template", "spec", field], count);
            }
        }
        for patch in job_patches(own.value, &name) {
            apply_override(
                entry(replicated, &["template"]),
                &json!({"metadata": patch["metadata"]}),
            );
        }
        let template = entry(replicated, &["template", "spec", "template"]);
        if is_trainer || (is_mpi_worker && is_launcher_a_node) {
            give_resources(template, trainer.value);
        }
        overrides(own.value, &name).for_each(|it| apply_override(template, it));
    }
    set(&mut spec, &["suspend"], own.value["suspend"].clone());
    set(
        &mut spec,
        &["podGroupPolicy"],
        runtime.value["podGroupPolicy"].clone(),
    );
    let patches = items(own.value, "/runtimePatches").iter();
    let annotations = fields(runtime.value, "/template/metadata/annotations")
        .chain(fields(own.value, "/annotations"))
        .chain(
            patches.flat_map(|it| fields(it, "/trainingRuntimeSpec/template/metadata/annotations")),
        );
    for (key, value) in Vec::from_iter(annotations.map(|(key, it)| (key.clone(), it.clone()))) {
        set(job, &["metadata", "annotations", &key], value);
    }
    set(job, &["spec"], spec);
    Ok(())
}

fn give_resources(template: &mut Value, trainer: &Value) {
    let containers = items_mut(template, "/spec/containers").iter_mut();
    for container in containers.filter(|it| it["name"] == NODE) {
        for list in ["requests", "limits"] {
            for (name, amount) in fields(&trainer["resourcesPerNode"][list], "") {
                set(container, &["resources", list, name], amount.clone());
            }
        }
    }
}

/// The TrainJob's changes to the template of one Job.
fn job_patches<'a>(spec: &'a Value, job: &str) -> impl Iterator<Item = &'a Value> {
    let patches = items(spec, "/runtimePatches").iter();
    let jobs =
        patches.flat_map(|it| items(it, "/trainingRuntimeSpec/template/spec/replicatedJobs"));
    jobs.filter(move |it| it["name"] == job)
        .map(|it| &it["template"])
}

/// Those to its pod template, under the field's earlier name and its present one.
fn overrides<'a>(spec: &'a Value, job: &str) -> impl Iterator<Item = &'a Value> {
    let is_meant = move |it: &&Value| items(it, "/targetJobs").iter().any(|it| it["name"] == job);
    let earlier = items(spec, "/podTemplateOverrides").iter().filter(is_meant);
    earlier.chain(job_patches(spec, job).map(|it| &it["spec"]["template"]))
}

/// Only what bears on scheduling.
fn apply_override(template: &mut Value, change: &Value) {
    for [parent, map] in [
        ["metadata", "labels"],
        ["metadata", "annotations"],
        ["spec", "nodeSelector"],
        ["spec", "affinity"],
    ] {
        for (key, value) in fields(&change[parent][map], "") {
            set(template, &[parent, map, key], value.clone());
        }
    }
    for list in ["tolerations", "schedulingGates", "volumes"] {
        for item in items(&change["spec"][list], "") {
            if let Some(Value::Array(old)) = template.pointer_mut(&format!("/spec/{list}")) {
                old.retain(|it| item["name"].is_null() || it["name"] != item["name"]);
            }
            push(template, &["spec", list], item.clone());
        }
    }
}
