//! What nodes offer and pods request.

use lab::merge;
use serde_json::{Value, json};

use crate::dice::Dice;

pub const GPU: &str = "example.com/gpu";
pub const FPGA: &str = "vendor.example/fpga";
pub const HUGE_PAGES: &str = "hugepages-2Mi";
/// Counted like an extended resource, but never ignored.
pub const NATIVE: &str = "example.kubernetes.io/slot";
pub const STORAGE: &str = "ephemeral-storage";

const CPU: [&str; 9] = [
    "0", "1m", "50m", "100m", "0.25", "333.1m", "500m", "1", "1500m",
];
const MEMORY: [&str; 9] = [
    "0", "1500m", "64Mi", "129M", "1e8", "500Mi", "0.7Gi", "1G", "2Gi",
];
/// How many of those are small enough for six containers to stay within a pod-level request.
const SMALL: usize = 5;

pub fn allocatable(dice: &Dice) -> Value {
    json!({
        "cpu": dice.maybe(98, dice.pick(&["2", "4", "7910m", "8", "15.5", "16", "64"])),
        "memory": dice.maybe(98, dice.pick(&["4Gi", "8Gi", "16393216Ki", "33e9", "64G", "1Ti"])),
        "pods": dice.pick(&["2", "4", "110", "110", "110", "110", "110", "110"]),
        STORAGE: dice.maybe(85, dice.pick(&["10Gi", "50Gi", "100G"])),
        GPU: dice.maybe(55, dice.pick(&["0", "2", "4", "8"])),
        FPGA: dice.maybe(40, dice.pick(&["1", "3"])),
        HUGE_PAGES: dice.maybe(60, dice.pick(&["64Mi", "1Gi"])),
        NATIVE: dice.maybe(60, dice.pick(&["2", "10"])),
    })
}

/// Gives a pod requests, and sometimes overhead, pod-level resources or a resize in progress.
pub fn add_to(dice: &Dice, pod: &mut Value) {
    let (pod_level, best_effort, resizing) = (dice.chance(12), dice.chance(8), dice.chance(15));
    for (list, statuses) in [
        ("containers", "containerStatuses"),
        ("initContainers", "initContainerStatuses"),
    ] {
        let mut reported = Vec::new();
        for container in pod["spec"][list].as_array_mut().into_iter().flatten() {
            if !best_effort {
                container["resources"] = container_resources(dice, pod_level);
            }
            reported.push(resize_status(dice, container));
        }
        if resizing {
            pod["status"][statuses] = reported.into();
        }
    }
    if resizing && dice.chance(60) {
        let reason = dice.pick(&["Infeasible", "Deferred"]);
        pod["status"]["conditions"] =
            json!([{"type": "PodResizePending", "status": "True", "reason": reason}]);
    }
    if pod_level {
        pod["spec"]["resources"] = pod_resources(dice);
    }
    pod["spec"]["overhead"] = dice.maybe(12, cpu_and_memory(dice, SMALL));
}

fn cpu_and_memory(dice: &Dice, choices: usize) -> Value {
    json!({
        "cpu": dice.maybe(75, dice.pick(&CPU[..choices])),
        "memory": dice.maybe(75, dice.pick(&MEMORY[..choices])),
    })
}

fn container_resources(dice: &Dice, small: bool) -> Value {
    let mut requests = cpu_and_memory(dice, if small { SMALL } else { CPU.len() });
    if !small && dice.chance(6) {
        requests = json!({"cpu": dice.pick(&["3", "7"]), "memory": dice.pick(&["3Gi", "12Gi"])});
    }
    requests[STORAGE] = dice.maybe(12, dice.pick(&["0", "1Gi", "8G", "30Gi"]));
    // The API server copies a limit into a missing request.
    let mut limits = json!({
        GPU: dice.maybe(8, dice.pick(&["0", "1", "2"])),
        FPGA: dice.maybe(4, "1"),
        NATIVE: dice.maybe(3, dice.pick(&["1", "1500m"])),
    });
    if !small && requests["memory"].is_string() {
        limits[HUGE_PAGES] = dice.maybe(6, dice.pick(&["32Mi", "256Mi"]));
    }
    if dice.chance(10) {
        merge(&mut limits, requests.take());
    }
    json!({"requests": requests, "limits": limits})
}

fn pod_resources(dice: &Dice) -> Value {
    let (cpu, memory) = (dice.pick(&["1500m", "3"]), dice.pick(&["1Gi", "5G"]));
    match dice.number(1..=5) {
        1 => json!({"requests": {"cpu": cpu}}),
        2 => json!({"requests": {"memory": memory}}),
        3 => json!({"requests": {"cpu": cpu, "memory": memory}}),
        4 => json!({"limits": {"cpu": cpu, "memory": memory}}),
        _ => json!({"limits": {"memory": memory, HUGE_PAGES: "32Mi"}}),
    }
}

fn resize_status(dice: &Dice, container: &Value) -> Value {
    json!({
        "name": container["name"], "image": container["image"], "imageID": "",
        "ready": false, "restartCount": 0,
        "resources": dice.maybe(80, json!({"requests": cpu_and_memory(dice, CPU.len())})),
        "allocatedResources": dice.maybe(70, cpu_and_memory(dice, CPU.len())),
    })
}
