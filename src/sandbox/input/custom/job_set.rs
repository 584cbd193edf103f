//! JobSet.

use serde_json::{Value, json};

use super::field::{Field, Parts, exclusive_terms};
use crate::model::json::{containers, items, push, set, text};
use crate::model::membership::{JOBSET_EXCLUSIVE, JOBSET_NAME};
use crate::workload::Part;

const JOB_KEY: &str = "jobset.sigs.k8s.io/job-key";
const PRIORITY: &str = "jobset.sigs.k8s.io/priority";
/// Says that nodes have been labelled and tainted for each Job beforehand.
const BY_NODE_SELECTOR: &str = "alpha.jobset.sigs.k8s.io/node-selector";

pub fn job_set(spec: &Field) -> Parts {
    let (set_name, mut parts) = (spec.object_name(), Vec::<Part>::new());
    let is_in_order = spec.value["startupPolicy"]["startupPolicyOrder"] == "InOrder";
    for replicated in spec.list("replicatedJobs", true)? {
        let needed = replicated.list("dependsOn", false)?;
        let name_of = |it: &Field| text(it.value, "/name").to_owned();
        let before = parts
            .last()
            .filter(|_| is_in_order)
            .map(|it| it.role.clone());
        let after = Vec::from_iter(needed.iter().map(name_of).chain(before));
        let ended = needed.iter().filter(|it| it.value["status"] == "Complete");
        let after_end_of = Vec::from_iter(ended.map(name_of));
        let (name, template) = (name_of(&replicated), replicated.get("template"));
        let replicas = replicated.count("replicas", 1)?;
        replicated.check_parts(replicas.saturating_add(parts.len() as u64))?;
        let annotation = |key: &str| {
            let own = template.value["metadata"]["annotations"][key].as_str();
            own.or(spec.annotation(key))
        };
        let admitted =
            (template.get("spec").job(&name)).admitted_template(spec.surroundings.defaults);
        let priority = admitted["spec"]["priority"].to_string();
        for index in 0..replicas {
            let job = format!("{}_{set_name}-{name}-{index}", spec.namespace());
            let mut part = (template.get("spec").job(&format!("{name}-{index}")))
                .label(JOBSET_NAME, set_name)
                .label("jobset.sigs.k8s.io/replicatedjob-name", &name)
                .label("jobset.sigs.k8s.io/job-index", index)
                .label(JOB_KEY, &job);
            part = match (annotation(JOBSET_EXCLUSIVE), annotation(BY_NODE_SELECTOR)) {
                (Some(_), Some(_)) => on_own_nodes(part, &job),
                (Some(topology), None) => exclusive(part, topology, &job, &priority),
                (None, _) => part.label(PRIORITY, &priority),
            };
            mount_shared_claims(&mut part, spec);
            (part.exists_in_cluster, part.role) = (true, name.clone());
            (part.after, part.after_end_of) = (after.clone(), after_end_of.clone());
            parts.push(part.suspended_with(spec));
        }
    }
    Ok(parts)
}

/// The Job shares its domain with no other of its priority, in any namespace.
fn exclusive(part: Part, topology: &str, job: &str, priority: &str) -> Part {
    let mut part = part
        .annotate(JOBSET_EXCLUSIVE, topology)
        .label(PRIORITY, priority);
    let [own, mut others] = exclusive_terms(topology, JOB_KEY, job);
    let is_equal = json!({"key": PRIORITY, "operator": "In", "values": [priority]});
    push(
        &mut others,
        &["labelSelector", "matchExpressions"],
        is_equal,
    );
    for (side, mut term) in [("podAffinity", own), ("podAntiAffinity", others)] {
        term["namespaceSelector"] = json!({});
        part.require(side, term);
    }
    part
}

fn on_own_nodes(mut part: Part, job: &str) -> Part {
    let label = "alpha.jobset.sigs.k8s.io/namespaced-job";
    set(part.template(), &["spec", "nodeSelector", label], job);
    let taint = "alpha.jobset.sigs.k8s.io/no-schedule";
    let toleration = json!({"key": taint, "operator": "Exists", "effect": "NoSchedule"});
    push(part.template(), &["spec", "tolerations"], toleration);
    part
}

/// There is one claim for each template, and the pods that mount a volume of its name share it.
fn mount_shared_claims(part: &mut Part, spec: &Field) {
    let policies = items(spec.value, "/volumeClaimPolicies").iter();
    for claim in policies.flat_map(|it| items(it, "/templates")) {
        let name = text(claim, "/metadata/name");
        let containers = containers(part.template());
        let is_it = |mount: &Value| mount["name"] == name;
        if containers
            .flat_map(|it| items(it, "/volumeMounts"))
            .any(is_it)
        {
            part.mount(
                &format!("{name}-{}", spec.object_name()),
                Some(&claim["spec"]),
            );
        }
    }
}
