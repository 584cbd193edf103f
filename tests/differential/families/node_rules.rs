//! Taints, tolerations, node selectors and node affinity.

use lab::ZONE;
use serde_json::{Value, json};

use super::cluster::node_name;
use crate::dice::Dice;

const TAINT_KEYS: [&str; 3] = ["dedicated", "spot", "example.com/draining"];
const TAINT_VALUES: [&str; 3] = ["", "x", "y"];
const EFFECTS: [&str; 4] = [
    "NoSchedule",
    "NoExecute",
    "PreferNoSchedule",
    "PreferNoSchedule",
];

pub fn taints(dice: &Dice) -> Value {
    let taint =
        |key| json!({"key": key, "value": dice.pick(&TAINT_VALUES), "effect": dice.pick(&EFFECTS)});
    dice.maybe(
        35,
        dice.some(1..=3, &TAINT_KEYS)
            .into_iter()
            .map(taint)
            .collect::<Value>(),
    )
}

pub fn tolerations(dice: &Dice) -> Value {
    dice.list(0..=3, |_| {
        let mut toleration = match dice.number(1..=10) {
            1 => json!({"operator": "Exists"}),
            2 => json!({"operator": "Exists", "key": "node.kubernetes.io/unschedulable"}),
            3..=6 => json!({"operator": "Exists", "key": dice.pick(&TAINT_KEYS)}),
            _ => json!({
                "operator": dice.maybe(50, "Equal"),
                "key": dice.pick(&TAINT_KEYS), "value": dice.pick(&TAINT_VALUES),
            }),
        };
        toleration["effect"] = dice.maybe(50, dice.pick(&EFFECTS));
        toleration
    })
}

pub fn node_selector(dice: &Dice) -> Value {
    json!({"disk": dice.maybe(70, dice.pick(&["ssd", "hdd"])), ZONE: dice.maybe(35, dice.pick(&["a", "b", ""]))})
}

pub fn node_affinity(dice: &Dice, nodes: usize) -> Value {
    let preferred = dice.list(
        1..=3,
        |_| json!({"weight": dice.number(1..=100), "preference": term(dice, nodes)}),
    );
    let required = if dice.chance(15) {
        // Only when every term names nodes does kube-scheduler narrow its search to them.
        dice.list(
            1..=3,
            |_| json!({"matchFields": dice.list(1..=2, |_| name_field(dice, nodes, "In"))}),
        )
    } else {
        dice.list(1..=3, |_| term(dice, nodes))
    };
    json!({
        "requiredDuringSchedulingIgnoredDuringExecution": dice.maybe(50, json!({"nodeSelectorTerms": required})),
        "preferredDuringSchedulingIgnoredDuringExecution": dice.maybe(70, preferred),
    })
}

fn term(dice: &Dice, nodes: usize) -> Value {
    let field = name_field(dice, nodes, dice.pick(&["In", "NotIn", "NotIn"]));
    json!({
        "matchExpressions": dice.maybe(90, dice.list(1..=2, |_| expression(dice))),
        "matchFields": dice.maybe(12, vec![field]),
    })
}

fn name_field(dice: &Dice, nodes: usize, operator: &str) -> Value {
    json!({"key": "metadata.name", "operator": operator, "values": [node_name(dice.number(0..=nodes))]})
}

fn expression(dice: &Dice) -> Value {
    let (key, values): (&str, &[&str]) = dice.pick(&[
        (ZONE, &["a", "b", "c", ""][..]),
        ("disk", &["ssd", "hdd", "tape"]),
        ("rank", &["1", "3", "7", "high"]),
    ]);
    match dice.pick(&[
        "In",
        "In",
        "NotIn",
        "NotIn",
        "Exists",
        "DoesNotExist",
        "Gt",
        "Lt",
    ]) {
        operator @ ("In" | "NotIn") => {
            json!({"key": key, "operator": operator, "values": dice.some(1..=3, values)})
        }
        operator @ ("Gt" | "Lt") => {
            json!({"key": "rank", "operator": operator, "values": [dice.pick(&["0", "3", "06", "12"])]})
        }
        operator => json!({"key": key, "operator": operator}),
    }
}

/// A required term that the API accepts in a pod, but that does not parse and so matches nothing.
pub fn unparsable_term() -> Value {
    json!({"matchExpressions": [{"key": "rank", "operator": "Gt", "values": ["high"]}]})
}
