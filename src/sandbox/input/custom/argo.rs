//! Argo's Rollout.

use serde_json::json;

use super::field::{Field, Parts};
use crate::model::json::{REQUIRED, fields, push, set};
use crate::model::{FieldError, HOSTNAME, ROLLOUT_HASH};
use crate::workload::{Part, Strategy, WorkloadKind};

const PREFERRED: &str = "preferredDuringSchedulingIgnoredDuringExecution";

pub fn rollout(spec: &Field) -> Parts {
    let (canary, blue_green) = (spec.at("strategy.canary"), spec.at("strategy.blueGreen"));
    let pace = json!({"maxSurge": canary.value["maxSurge"], "maxUnavailable": canary.value["maxUnavailable"]});
    let deployment = json!({
        "replicas": spec.value["replicas"], "selector": spec.value["selector"], "template": spec.value["template"],
        "strategy": {"rollingUpdate": pace},
    });
    let mut part = (spec.get("template")).part(WorkloadKind::Deployment, "", deployment);
    let replicas = spec.count("replicas", 1)?;
    let (strategy, [first, later]) = match blue_green.value.is_object() {
        true => (&blue_green, ["activeMetadata", "previewMetadata"]),
        false => (&canary, ["stableMetadata", "canaryMetadata"]),
    };
    // Its first revision starts at once, whatever the strategy.
    let is_update = spec.surroundings.is_update && spec.live_replicas("Rollout") > 0;
    for map in ["labels", "annotations"] {
        for (key, value) in fields(
            &strategy.value[if is_update { later } else { first }][map],
            "",
        ) {
            set(part.template(), &["metadata", map, key], value.clone());
        }
    }
    if !is_update {
        return Ok(vec![part]);
    }
    avoid_stable_pods(&mut part, spec, &strategy.get("antiAffinity"));
    let Peak { step, beyond } = peak(&canary, replicas)?;
    let at_once = match blue_green.value.is_object() {
        true => Some(replicas),
        false => canary.value["trafficRouting"].is_object().then_some(step),
    };
    part.strategy = at_once.map(|it| Strategy::InSteps(it as usize));
    let beyond = beyond.max(
        blue_green
            .count("previewReplicaCount", 0)?
            .saturating_sub(replicas),
    );
    let extra = (beyond > 0).then(|| spec.pods("extra", beyond));
    Ok([part].into_iter().chain(extra).collect())
}

fn avoid_stable_pods(part: &mut Part, spec: &Field, wish: &Field) {
    let mut selector = spec.value["selector"].clone();
    let has_revision = json!({"key": ROLLOUT_HASH, "operator": "Exists"});
    push(&mut selector, &["matchExpressions"], has_revision);
    let term = json!({"topologyKey": HOSTNAME, "labelSelector": selector, "mismatchLabelKeys": [ROLLOUT_HASH]});
    if wish.value[PREFERRED].is_object() {
        let weighted = json!({"weight": wish.value[PREFERRED]["weight"], "podAffinityTerm": term});
        let path = ["spec", "affinity", "podAntiAffinity", PREFERRED];
        push(part.template(), &path, weighted);
    } else if wish.value[REQUIRED].is_object() {
        part.require("podAntiAffinity", term);
    }
}

/// The most that a canary's steps ask for.
struct Peak {
    /// With traffic routing: the new pods that must run beside a full set. Old ones go only once traffic has moved.
    step: u64,
    /// The pods of an experiment, or of a canary that is scaled above `replicas`.
    beyond: u64,
}

fn peak(canary: &Field, replicas: u64) -> Result<Peak, FieldError> {
    let whole = canary
        .get("trafficRouting")
        .count("maxTrafficWeight", 100)?
        .max(1);
    let least = canary.count("minPodsPerReplicaSet", 0)?.min(replicas);
    let pods_for = |weight: u64| match weight.saturating_mul(replicas).div_ceil(whole) {
        0 => 0,
        pods => pods.max(least),
    };
    let is_dynamic = canary.value["dynamicStableScale"] == true;
    let (mut stable, mut weight, mut pinned) = (replicas, 0, None);
    let (mut most, mut beyond) = (0, 0);
    for step in canary.list("steps", false)? {
        let scale = step.get("setCanaryScale");
        weight = step.count("setWeight", weight)?.min(whole);
        if scale.value["matchTrafficWeight"] == true {
            pinned = None;
        } else if scale.value.is_object() {
            pinned = Some(scale.count("replicas", pods_for(scale.count("weight", 0)?))?);
        }
        let new = pinned.unwrap_or(pods_for(weight));
        let mut extra = new.saturating_sub(replicas);
        for template in step.list("experiment.templates", false)? {
            extra = extra.saturating_add(template.count("replicas", 1)?);
        }
        most = most.max(new.saturating_add(stable).saturating_sub(replicas));
        beyond = beyond.max(extra);
        if is_dynamic {
            stable = pods_for(whole - weight);
        }
    }
    // At the end the new set is whole, beside what is left of the old.
    let step = most.max(stable).min(replicas);
    Ok(Peak { step, beyond })
}
