//! What the API server may have against a generated release.

use fastrand::Rng;
use lab::claims::{claiming_from, gpu_class, gpu_template, gpus, with};
use serde_json::{Value, json};

use super::case::{Case, pick};

fn core(case: &Case, kind: &str, spec: Value) -> Value {
    json!({"apiVersion": "v1", "kind": kind, "metadata": {"name": "rule", "namespace": case.name}, "spec": spec})
}

fn quota(case: &Case, hard: Value) -> Value {
    core(case, "ResourceQuota", json!({"hard": hard}))
}

fn range(case: &Case, rule: Value) -> Value {
    core(case, "LimitRange", json!({"limits": [rule]}))
}

/// For a release of so many `pods`. Most get none.
pub fn add_rule(rng: &mut Rng, case: &mut Case, release: &mut Value, pods: usize) {
    let (spec, about) = (
        &mut release["spec"]["template"]["spec"],
        pods + rng.usize(..3) - 1,
    );
    let rule = match rng.u8(..20) {
        0 | 1 => quota(case, json!({"pods": about})),
        2 | 3 => quota(case, json!({"requests.cpu": about})),
        4 => {
            let scope = pick(rng, &["Terminating", "NotTerminating"]);
            core(
                case,
                "ResourceQuota",
                json!({"hard": {"limits.cpu": 99}, "scopes": [scope]}),
            )
        }
        5 => range(
            case,
            json!({"type": "Container", pick(rng, &["min", "max", "default"]): {"cpu": pick(rng, &["700m", "1"])}}),
        ),
        6 => range(
            case,
            json!({"type": "Pod", pick(rng, &["min", "max"]): {"cpu": "1"}}),
        ),
        7 => {
            return spec["containers"][0]["resources"]["limits"] =
                json!({"cpu": pick(rng, &["400m", "2"])});
        }
        8 => {
            let mistakes = [
                json!({"runtimeClassName": "none"}),
                json!({"nodeSelectors": {}}),
                json!({"priorityClassName": "none"}),
            ];
            return lab::merge(spec, pick(rng, &mistakes));
        }
        _ => return,
    };
    case.rules.push(rule);
}

pub fn add_odd_strategy(rng: &mut Rng, kind: &str, release: &mut Value) {
    let field = match kind {
        "Deployment" => "strategy",
        "StatefulSet" | "DaemonSet" => "updateStrategy",
        _ => return,
    };
    let odd = [
        json!({"type": "Recreate"}),
        json!({"type": "Recreate", "rollingUpdate": {"maxUnavailable": 1}}),
        json!({"rollingUpdate": {"maxUnavailable": 0, "maxSurge": 0}}),
        json!({"rollingUpdate": {"maxUnavailable": "150%"}}),
        json!({"rollingUpdate": {"partition": -1}}),
        json!({"rollingUpdate": {"partition": 0}}),
        json!({"type": "Sometimes"}),
    ];
    let of_sets = [
        json!({"rollingUpdate": {"maxUnavailable": 0}}),
        json!({"type": "OnDelete", "rollingUpdate": {"partition": 0}}),
    ];
    let is_of_sets = kind != "Deployment" && rng.bool();
    release["spec"][field] = pick(rng, if is_of_sets { &of_sets } else { &odd });
}

/// For an install. Its pods become so small that they would all fit, and then get amounts that admission sums or counts.
pub fn add_rule_on_amounts(rng: &mut Rng, case: &mut Case, release: &mut Value, pods: usize) {
    let spec = &mut release["spec"]["template"]["spec"];
    let has_newer_fields = lab::programs::kube_minor() >= 34;
    if has_newer_fields && rng.u8(..4) == 0 {
        spec["containers"][0]["resources"] = json!({});
        return add_devices(rng, case, spec, pods);
    }
    let amounts = |rng: &mut Rng, all: &[&str]| {
        let mut resources = json!({});
        for list in ["requests", "limits"]
            .into_iter()
            .filter(|_| rng.bool())
            .collect::<Vec<_>>()
        {
            resources[list] = json!({"cpu": pick(rng, &all[usize::from(list == "limits")..][..2])});
        }
        resources
    };
    let small = ["50m", "100m", "200m"];
    spec["containers"][0]["resources"] = amounts(rng, &small);
    let mut other = json!({"name": "other", "image": "other", "resources": amounts(rng, &small)});
    match rng.u8(..4) {
        0 => spec["containers"].as_array_mut().unwrap().push(other),
        1 => spec["initContainers"] = json!([other]),
        2 => {
            other["restartPolicy"] = "Always".into();
            spec["initContainers"] = json!([other]);
        }
        _ => {}
    }
    if has_newer_fields && rng.bool() {
        spec["resources"] = amounts(rng, &["100m", "200m", "4"]);
    }
    if rng.u8(..3) == 0 {
        let class = json!({"apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass", "handler": "vm", "overhead": {"podFixed": {"cpu": "50m"}}});
        case.equipment.push(own(case, class, &case.name));
        spec["runtimeClassName"] = case.name.clone().into();
    }
    let bound = json!({"cpu": pick(rng, &["100m", "200m", "300m"])});
    let rules = [
        range(
            case,
            json!({"type": "Pod", pick(rng, &["min", "max"]): bound}),
        ),
        range(
            case,
            json!({"type": "Container", pick(rng, &["default", "defaultRequest"]): bound}),
        ),
    ];
    case.rules.extend(rules.get(rng.usize(..3)).cloned());
    let counted = pick(rng, &["limits.cpu", "requests.cpu", "limits.memory"]);
    let quota = quota(
        case,
        json!({counted: format!("{}m", pods * pick(rng, &[200, 250, 450]))}),
    );
    case.rules.extend((rng.u8(..3) == 0).then_some(quota));
}

/// An object of no namespace that belongs to the case.
fn own(case: &Case, object: Value, name: &str) -> Value {
    with(
        object,
        json!({"metadata": {"name": name, "labels": {"case": case.name}}}),
    )
}

fn add_devices(rng: &mut Rng, case: &mut Case, spec: &mut Value, pods: usize) {
    let (each, class) = (rng.usize(1..=2), case.name.clone());
    case.equipment.push(own(case, gpu_class(), &class));
    let on_each_node = pick(rng, &[0, 32, 32, 32]);
    for node in case
        .nodes
        .iter()
        .map(lab::name_of)
        .filter(|_| on_each_node > 0)
    {
        case.equipment
            .push(own(case, gpus(node, on_each_node), node));
    }
    let mut template = with(
        gpu_template("gpus", each),
        json!({"metadata": {"namespace": case.name}}),
    );
    let request = &mut template["spec"]["spec"]["devices"]["requests"][0];
    request["exactly"]["deviceClassName"] = class.clone().into();
    if rng.bool() {
        let choice = |name: &str, count: usize| json!({"name": name, "deviceClassName": class, "count": count});
        *request =
            json!({"name": "any", "firstAvailable": [choice("few", 1), choice("more", each)]});
    }
    case.equipment.extend((rng.u8(..8) > 0).then_some(template));
    lab::merge(spec, claiming_from("gpus")["spec"].take());
    let hard = match rng.bool() {
        true => {
            json!({format!("{class}.deviceclass.resource.k8s.io/devices"): pods * each + rng.usize(..3) - 1})
        }
        false => json!({"count/resourceclaims.resource.k8s.io": pods + rng.usize(..3) - 1}),
    };
    case.rules.push(quota(case, hard));
}
