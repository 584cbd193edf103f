//! What releases after 1.34 add to nodes, pods and storage. Every family ends with this layer.

use lab::{HOSTNAME, push};
use serde_json::{Value, json};

use super::cluster::IMAGE_REFERENCES;
use super::profile::configure;
use crate::case::Case;
use crate::dice::Dice;

const RESTARTS: &str = "RestartAllContainersOnContainerExits";

pub fn layer(dice: &Dice, case: &mut Case) {
    if case.minor < 35 {
        return;
    }
    for probe in case.probes() {
        for index in 0..dice.pick(&[0, 0, 0, 1, 2]) {
            let image = json!({"reference": dice.pick(&IMAGE_REFERENCES)});
            push(
                &mut probe["spec"]["volumes"],
                json!({"name": format!("image-{index}"), "image": image}),
            );
        }
    }
    if case.minor < 36 {
        return;
    }
    declare_features(dice, case);
    case.placed().for_each(|pod| resize_whole_pod(dice, pod));
    for (gate, add) in [
        (
            "TaintTolerationComparisonOperators",
            compare_taints as fn(&Dice, &mut Case),
        ),
        ("VolumeLimitScaling", require_drivers),
        ("StorageCapacityScoring", score_capacity),
    ] {
        if case.minor > 36 || dice.chance(50) {
            case.gates.push(gate);
            add(dice, case);
        }
    }
}

fn declare_features(dice: &Dice, case: &mut Case) {
    for node in case.of_kind("Node") {
        node["status"]["declaredFeatures"] = dice.maybe(60, vec![RESTARTS]);
    }
    for probe in case.probes().filter(|_| dice.chance(15)) {
        let action = dice.pick(&["RestartAllContainers", "RestartAllContainers", "Restart"]);
        let container = &mut probe["spec"]["containers"][0];
        container["restartPolicy"] = "Never".into();
        container["restartPolicyRules"] =
            json!([{"action": action, "exitCodes": {"operator": "In", "values": [42]}}]);
    }
}

fn resize_whole_pod(dice: &Dice, pod: &mut Value) {
    if pod["spec"]["resources"].is_null() {
        return;
    }
    let amounts = || {
        json!({
            "cpu": dice.maybe(80, dice.pick(&["500m", "2", "5"])),
            "memory": dice.maybe(80, dice.pick(&["500Mi", "3Gi", "7G"])),
        })
    };
    let status = &mut pod["status"];
    status["resources"] = dice.maybe(80, json!({"requests": amounts()}));
    status["allocatedResources"] = dice.maybe(70, amounts());
    let infeasible =
        json!([{"type": "PodResizePending", "status": "True", "reason": "Infeasible"}]);
    status["conditions"] = dice.maybe(30, infeasible);
}

fn compare_taints(dice: &Dice, case: &mut Case) {
    for node in case.of_kind("Node").filter(|_| dice.chance(35)) {
        let value = dice.pick(&["5", "50", "950", "050", "high"]);
        let effect = dice.pick(&["NoSchedule", "PreferNoSchedule"]);
        push(
            &mut node["spec"]["taints"],
            json!({"key": "sla", "value": value, "effect": effect}),
        );
    }
    for probe in case.probes().filter(|_| dice.chance(60)) {
        let (operator, value) = (
            dice.pick(&["Gt", "Lt"]),
            dice.pick(&["-1", "5", "49", "950"]),
        );
        push(
            &mut probe["spec"]["tolerations"],
            json!({"key": "sla", "operator": operator, "value": value}),
        );
    }
}

fn require_drivers(dice: &Dice, case: &mut Case) {
    for driver in case.of_kind("CSIDriver") {
        driver["spec"]["preventPodSchedulingIfMissing"] = dice.chance(60).into();
    }
}

/// kube-scheduler scores by whichever report it meets first, so each node keeps at most one.
fn score_capacity(dice: &Dice, case: &mut Case) {
    case.objects.retain(|object| {
        object["kind"] != "CSIStorageCapacity"
            || (object["nodeTopology"]["matchLabels"][HOSTNAME].is_string()
                && object["capacity"].is_string())
    });
    for profile in case.profiles.iter_mut().filter(|_| dice.chance(40)) {
        let point =
            |utilization: u8| json!({"utilization": utilization, "score": dice.number(0..=10)});
        configure(
            profile,
            "VolumeBinding",
            json!({"shape": [point(0), point(30), point(100)]}),
        );
    }
}
