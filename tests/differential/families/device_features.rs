//! Broken pools and, from 1.36, shared and partitioned devices, taints, binding conditions and
//! extended resources. It adds to what the `devices` layer drew.

use std::collections::BTreeMap;

use lab::{ZONE, name_of, push};
use serde_json::{Value, json};

use super::cluster::node_name;
use super::devices::{GPU, NIC, NUMA, object, selecting, selectors};
use super::resources;
use crate::case::{Case, is_probe, uid_placeholder};
use crate::dice::Dice;

const BY_CLASS_NAME: &str = "deviceclass.resource.kubernetes.io/nic";

pub fn layer(dice: &Dice, case: &mut Case) {
    if case.minor >= 35 && dice.chance(35) {
        repeat_device_names(dice, case);
    }
    if case.minor < 36 {
        return;
    }
    for slice in case.of_kind("ResourceSlice") {
        let shares = dice.chance(30);
        for device in items(&mut slice["spec"]["devices"]) {
            vary_device(dice, device, shares);
        }
        if slice["spec"]["nodeName"].is_null() && dice.chance(50) {
            let each_own =
                json!({"allNodes": null, "nodeSelector": null, "perDeviceNodeSelection": true});
            lab::merge(&mut slice["spec"], each_own);
            items(&mut slice["spec"]["devices"]).for_each(|device| give_reach(dice, device));
        }
    }
    partition(dice, case);
    for claim in case.of_kind("ResourceClaim") {
        match claim["status"].is_object() {
            true => vary_allocation(dice, claim),
            false => vary_requests(dice, &mut claim["spec"]["devices"]),
        }
    }
    if case.minor > 36 || dice.chance(50) {
        add_taint_rules(dice, case);
    }
    if dice.chance(60) {
        supply_extended_resources(dice, case);
    }
}

fn items(list: &mut Value) -> impl Iterator<Item = &mut Value> {
    list.as_array_mut().into_iter().flatten()
}

/// A pool of two slices numbers its devices by turns, so this name is in the other one.
fn repeat_device_names(dice: &Dice, case: &mut Case) {
    for slice in case.of_kind("ResourceSlice").filter(|_| dice.chance(40)) {
        if slice["spec"]["devices"][0]["name"] == "dev-1" {
            slice["spec"]["devices"][0]["name"] = "dev-0".into();
        }
    }
}

fn taint(dice: &Dice) -> Value {
    json!({
        "key": dice.pick(&["example.com/hot", "example.com/old"]), "value": dice.pick(&["", "yes"]),
        "effect": dice.pick(&["NoSchedule", "NoSchedule", "NoExecute", "None"]),
    })
}

fn vary_device(dice: &Dice, device: &mut Value, shares: bool) {
    device["taints"] = dice.maybe(12, vec![taint(dice)]);
    if dice.chance(6) {
        device["bindsToNode"] = dice.chance(50).into();
        device["bindingConditions"] = json!(["Attached"]);
        device["bindingFailureConditions"] = json!(["Broken"]);
    }
    if !shares || dice.chance(20) {
        return;
    }
    device["allowMultipleAllocations"] = true.into();
    if device["capacity"].is_null() {
        device["capacity"] = dice.maybe(70, json!({"lanes": {"value": dice.pick(&["2", "4"])}}));
        return;
    }
    device["capacity"]["memory"]["requestPolicy"] = dice.pick(&[
        Value::Null,
        json!({"default": "8Gi", "validValues": ["4Gi", "8Gi", "16Gi"]}),
        json!({"default": "4Gi", "validRange": {"min": "4Gi", "step": "3Gi"}}),
        json!({"default": "8Gi", "validRange": {"min": "2Gi", "max": "14Gi", "step": "6Gi"}}),
        json!({"default": "6Gi", "validRange": {"min": "6Gi", "max": "12Gi"}}),
    ]);
}

fn give_reach(dice: &Dice, device: &mut Value) {
    match dice.number(1..=4) {
        1 => device["allNodes"] = true.into(),
        2 => device["nodeSelector"] = selecting("matchExpressions", ZONE, dice.pick(&["a", "b"])),
        _ => device["nodeName"] = node_name(dice.number(0..=3)).into(),
    }
}

/// Gives some pools of GPUs a slice of counters, on which their devices draw.
fn partition(dice: &Dice, case: &mut Case) {
    let (mut counters, may_break) = (BTreeMap::new(), dice.chance(12));
    let is_latest = |slice: &&mut Value| {
        slice["spec"]["driver"] == GPU && slice["spec"]["pool"]["generation"] == 2
    };
    for slice in case.of_kind("ResourceSlice").filter(is_latest) {
        let spec = &mut slice["spec"];
        let pool = spec["pool"]["name"].as_str().unwrap().to_owned();
        let count = spec["pool"]["resourceSliceCount"].as_u64().unwrap() + 1;
        let draw = || {
            let set = |name| json!({"name": name, "counters": {"slots": {"value": dice.pick(&["4", "7"])}, "engines": {"value": "2"}}});
            let pool = json!({"name": pool, "generation": 2, "resourceSliceCount": count});
            let sets = [set("card-0"), set("card-1")];
            dice.maybe(40, json!({"driver": GPU, "pool": pool, "nodeName": spec["nodeName"], "sharedCounters": sets}))
        };
        let drawn = draw();
        if counters.entry(pool).or_insert(drawn).is_null() {
            continue;
        }
        spec["pool"]["resourceSliceCount"] = count.into();
        for device in items(&mut spec["devices"]).filter(|_| dice.chance(85)) {
            let set = if may_break && dice.chance(10) {
                "absent"
            } else {
                dice.pick(&["card-0", "card-0", "card-1"])
            };
            let amounts = json!({"slots": {"value": dice.pick(&["1", "2", "3", "4"])}, "engines": dice.maybe(40, json!({"value": "1"}))});
            device["consumesCounters"] = json!([{"counterSet": set, "counters": amounts}]);
        }
    }
    for (pool, spec) in counters.into_iter().filter(|(_, spec)| !spec.is_null()) {
        case.objects.push(object(
            "ResourceSlice",
            json!({"name": format!("{pool}-counters")}),
            spec,
        ));
    }
}

fn vary_allocation(dice: &Dice, claim: &mut Value) {
    let allocation = &mut claim["status"]["allocation"];
    let result = &mut allocation["devices"]["results"][0];
    let mut status =
        json!({"driver": result["driver"], "pool": result["pool"], "device": result["device"]});
    if dice.chance(45) {
        let share = format!("00000000-0000-4000-8000-{:012}", dice.number(0..=999_999));
        (result["shareID"], status["shareID"]) = (share.clone().into(), share.into());
        let consumed = match result["driver"] == NIC {
            true => json!({"lanes": "1"}),
            false => json!({"memory": dice.pick(&["4Gi", "10Gi", "32Gi"])}),
        };
        result["consumedCapacity"] = consumed;
    }
    if dice.chance(35) {
        result["bindingConditions"] = json!(["Attached"]);
        result["bindingFailureConditions"] = json!(["Broken"]);
        // One that is still awaited must have run out of time, or its bind would wait for it.
        allocation["allocationTimestamp"] = "2020-01-01T00:00:00Z".into();
        let condition = |name| json!({"type": name, "status": "True", "reason": "Seen", "message": "", "lastTransitionTime": "2020-01-01T00:00:00Z"});
        status["conditions"] = dice
            .some(0..=2, &["Attached", "Broken"])
            .into_iter()
            .map(condition)
            .collect();
        claim["status"]["devices"] = dice.maybe(85, vec![status]);
    }
}

fn vary_requests(dice: &Dice, devices: &mut Value) {
    let vary = |wish: &mut Value| {
        let toleration = |_| {
            let mut toleration = taint(dice);
            toleration["effect"] = dice.maybe(40, dice.pick(&["NoSchedule", "NoExecute"]));
            if dice.chance(60) {
                (toleration["operator"], toleration["value"]) = ("Exists".into(), Value::Null);
            }
            toleration
        };
        wish["tolerations"] = dice.maybe(35, dice.list(1..=2, toleration));
        let (name, amount) = match wish["deviceClassName"] == "nic" {
            true => ("lanes", dice.pick(&["1", "3"])),
            false => ("memory", dice.pick(&["1Gi", "5Gi", "8Gi", "13Gi", "20Gi"])),
        };
        wish["capacity"] = dice.maybe(30, json!({"requests": {name: amount}}));
        if dice.chance(10) {
            let shared = selectors(&["device.allowMultipleAllocations"]);
            push(&mut wish["selectors"], shared[0].clone());
        }
    };
    for request in items(&mut devices["requests"]) {
        match request["exactly"].is_object() {
            true => vary(&mut request["exactly"]),
            false => items(&mut request["firstAvailable"]).for_each(vary),
        }
    }
    for constraint in items(&mut devices["constraints"]).filter(|_| dice.chance(35)) {
        constraint["matchAttribute"] = Value::Null;
        constraint["distinctAttribute"] = dice.pick(&[NUMA, "gpu.example/firmware"]).into();
    }
}

fn add_taint_rules(dice: &Dice, case: &mut Case) {
    case.gates.push("DRADeviceTaintRules");
    for index in 0..dice.number(1..=4) {
        let selector = json!({
            "driver": dice.maybe(60, dice.pick(&[GPU, NIC])),
            "pool": dice.maybe(75, node_name(dice.number(0..=3))),
            "device": dice.maybe(50, format!("dev-{}", dice.number(0..=2))),
        });
        let spec = json!({"deviceSelector": dice.maybe(92, selector), "taint": taint(dice)});
        let mut rule = object(
            "DeviceTaintRule",
            json!({"name": format!("rule-{index}")}),
            spec,
        );
        if case.minor == 36 {
            rule["apiVersion"] = "resource.k8s.io/v1beta2".into();
        }
        case.objects.push(rule);
    }
}

fn supply_extended_resources(dice: &Dice, case: &mut Case) {
    let supplier = dice.pick(&["gpu", "gpu", "large-gpu"]);
    for class in case
        .of_kind("DeviceClass")
        .filter(|class| name_of(class) == supplier)
    {
        class["spec"]["extendedResourceName"] = resources::GPU.into();
    }
    // kube-scheduler 1.36.3 crashes when BalancedAllocation scores a resource that a class supplies.
    for profile in &mut case.profiles {
        if let Some(Value::Array(configs)) = profile.get_mut("pluginConfig") {
            configs.retain(|it| {
                it["name"] != "NodeResourcesBalancedAllocation"
                    || !it.to_string().contains(resources::GPU)
            });
        }
    }
    let mut left_behind = Vec::new();
    for pod in case
        .of_kind("Pod")
        .filter(|pod| is_probe(pod) && dice.chance(45))
    {
        let limits = &mut pod["spec"]["containers"][0]["resources"]["limits"];
        limits[resources::GPU] = dice.pick(&["1", "1", "2", "3"]).into();
        limits[BY_CLASS_NAME] = dice.maybe(15, "1");
        limits[resources::FPGA] = dice.maybe(10, "1");
        pod["spec"]["containers"][0]["resources"]["requests"][resources::GPU] = Value::Null;
        if pod["status"]["resourceClaimStatuses"].is_null() && dice.chance(70) {
            pod["spec"]["resourceClaims"] = Value::Null;
        }
        if dice.chance(4) {
            left_behind.push(extended_resource_claim(pod));
        }
    }
    case.objects.extend(left_behind);
}

fn extended_resource_claim(pod: &Value) -> Value {
    let (namespace, name) = (pod["metadata"]["namespace"].as_str().unwrap(), name_of(pod));
    let metadata = json!({
        "name": format!("{name}-extended-resources"), "namespace": namespace,
        "annotations": {"resource.kubernetes.io/extended-resource-claim": "true"},
        "ownerReferences": [{
            "apiVersion": "v1", "kind": "Pod", "name": name, "controller": true,
            "uid": uid_placeholder("Pod", namespace, name),
        }],
    });
    let request = json!({"name": "container-0-request-0", "exactly": {"deviceClassName": "gpu"}});
    object(
        "ResourceClaim",
        metadata,
        json!({"devices": {"requests": [request]}}),
    )
}
