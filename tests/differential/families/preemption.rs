//! Full nodes, priorities and disruption budgets.

use std::collections::BTreeSet;

use lab::{merge, name_of};
use serde_json::{Value, json};

use super::cluster::namespace;
use super::topology::pod_selector;
use crate::case::Case;
use crate::dice::Dice;

/// Every pod takes some of this and no node has any to spare, so that most probes must preempt.
const SEATS: &str = "seats.example/seat";

pub fn layer(dice: &Dice, case: &mut Case) {
    // Where a profile lacks a default filter, nodesift searches no nodes beyond those proposed.
    for profile in &mut case.profiles {
        if profile["plugins"].to_string().contains("disabled") {
            profile["plugins"].take();
        }
    }
    unshare_ports(case);
    let mut placed = Vec::new();
    // No two pods start together, which leaves kube-scheduler no tie to break by chance.
    let mut starts = dice
        .shuffled(&(0..case.objects.len()).collect::<Vec<_>>())
        .into_iter();
    for pod in case.placed() {
        let (seats, start) = (take_seats(pod, dice.number(1..=3)), starts.next().unwrap());
        merge(
            pod,
            json!({
                "spec": {"priority": dice.maybe(90, dice.pick(&[-10, 0, 0, 10, 10, 100, 1000]))},
                "status": {"startTime": format!("2024-01-01T{:02}:{:02}:00Z", start / 60, start % 60)},
            }),
        );
        placed.push((pod.clone(), seats));
    }
    for node in case.of_kind("Node") {
        let here = placed.iter().filter(|(pod, _)| {
            let finished =
                pod["status"]["phase"] == "Succeeded" || pod["status"]["phase"] == "Failed";
            pod["spec"]["nodeName"] == name_of(node) && !finished
        });
        let seats = here.map(|(_, seats)| seats).sum::<usize>() + usize::from(dice.chance(5));
        let room = json!({SEATS: seats.to_string()});
        merge(
            node,
            json!({"status": {"capacity": room, "allocatable": room}}),
        );
    }
    for probe in case.probes() {
        take_seats(probe, dice.number(1..=5));
        probe["spec"]["priority"] = dice.pick(&[0, 10, 100, 1000, 5000, 5000]).into();
        probe["spec"]["preemptionPolicy"] = dice.maybe(4, "Never");
    }
    for index in 0..dice.number(0..=6) {
        let disrupted = name_of(&dice.pick(&placed).0).to_owned();
        case.objects.push(budget(dice, index, &disrupted));
    }
}

/// Leaves host ports to one pod on each node. Where two hold the same port, kube-scheduler takes
/// it for free once either has gone, which is a known difference.
fn unshare_ports(case: &mut Case) {
    let mut taken = BTreeSet::new();
    for pod in case.placed() {
        let node = pod["spec"]["nodeName"].to_string();
        let mut has_ports = false;
        for list in ["containers", "initContainers"] {
            for container in pod["spec"][list].as_array_mut().into_iter().flatten() {
                if taken.contains(&node) {
                    container["ports"].take();
                }
                has_ports |= container["ports"].is_array();
            }
        }
        taken.extend(has_ports.then_some(node));
    }
}

fn take_seats(pod: &mut Value, seats: usize) -> usize {
    pod["spec"]["containers"][0]["resources"]["limits"][SEATS] = seats.to_string().into();
    seats
}

fn budget(dice: &Dice, index: usize, disrupted: &str) -> Value {
    json!({
        "apiVersion": "policy/v1", "kind": "PodDisruptionBudget",
        "metadata": {"name": format!("budget-{index}"), "namespace": namespace(dice)},
        "spec": {"maxUnavailable": 1, "selector": dice.maybe(95, pod_selector(dice))},
        "status": {
            "observedGeneration": 1,
            "disruptionsAllowed": dice.pick(&[0, 0, 1, 2]),
            "disruptedPods": dice.maybe(40, json!({disrupted: "2024-01-02T00:00:00Z"})),
        },
    })
}
