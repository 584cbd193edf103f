//! The changes to a pod that could let it onto a node, as edits of its JSON.

use std::fmt;

use serde::Deserialize;
use serde_json::{Value, json};

use super::NodeReport;
use super::survey::shortages;
use crate::framework::Cycle;
use crate::model::json::{fields, items, items_mut, push, text};
use crate::model::{
    CONTAINER_LISTS, Pod, Quantity, ResourceName, Selector, Sym, Taint, untolerated,
};

const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";
pub const CORDON: &str = "node.kubernetes.io/unschedulable";
const MEBIBYTE: i64 = 1 << 20;

#[derive(Clone)]
pub enum Change {
    /// Of the pod's total request.
    Lower {
        name: ResourceName,
        from: i64,
        to: i64,
    },
    Tolerate(Taint),
    Uncordon(Sym),
    /// Puts a value at a JSON pointer; null takes away what is there.
    Edit {
        pointer: String,
        value: Value,
        description: String,
    },
}

fn dropping(pointer: String, what: impl fmt::Display) -> Change {
    Change::Edit {
        pointer,
        value: Value::Null,
        description: format!("drop {what}"),
    }
}

/// Whatever bears on a check that the node fails. Not all of it need be changed.
pub fn candidates(cycle: Cycle, document: &Value, report: &NodeReport) -> Vec<Change> {
    let (nodes, pod) = (cycle.cluster.nodes(), cycle.pod);
    let Some((id, node)) = (nodes.id(&report.name)).and_then(|id| Some((id, nodes.get(id)?)))
    else {
        return Vec::new();
    };
    let fails = |plugin: &str| report.reasons.iter().any(|one| one.plugin == plugin);
    let mut changes = Vec::new();
    if fails("NodeResourcesFit") {
        let short = shortages(nodes, id, pod).into_iter();
        changes.extend(short.filter_map(|(name, free)| lowering(pod, name, free)));
    }
    if fails("NodeUnschedulable") {
        changes.push(Change::Uncordon(node.name.clone()));
    }
    if fails("TaintToleration") {
        let taints = untolerated(&node.taints, &pod.spec.tolerations);
        let taints = taints.filter(|taint| taint.key.as_str() != CORDON);
        changes.extend(taints.cloned().map(Change::Tolerate));
    }
    if fails("NodeName") {
        changes.push(dropping("/spec/nodeName".to_owned(), "nodeName"));
    }
    if fails("NodeAffinity") {
        changes.extend(map_entries(document, "/spec/nodeSelector", "nodeSelector"));
        changes.extend(node_requirements(document));
    }
    if fails("NodePorts") {
        changes.extend(host_ports(document));
    }
    if fails("PodTopologySpread") {
        changes.extend(spread_constraints(document));
    }
    if fails("InterPodAffinity") {
        changes.extend(pod_terms(document));
        // What the anti-affinity of other pods objects to.
        changes.extend(map_entries(document, "/metadata/labels", "label"));
    }
    changes
}

/// `None` if nothing would be left of the request.
fn lowering(pod: &Pod, name: ResourceName, free: i64) -> Option<Change> {
    let from = pod.spec.demand.to_fit.get(&name);
    let in_bytes = matches!(name, ResourceName::Memory | ResourceName::Storage);
    let to = free - if in_bytes { free % MEBIBYTE } else { 0 };
    (to > 0).then_some(Change::Lower { name, from, to })
}

fn escaped(key: &str) -> String {
    key.replace('~', "~0").replace('/', "~1")
}

fn map_entries(document: &Value, map: &str, noun: &str) -> Vec<Change> {
    let change = |(key, value): (&String, &Value)| {
        let what = format!("the {noun} {key}={}", text(value, ""));
        dropping(format!("{map}/{}", escaped(key)), what)
    };
    fields(document, map).map(change).collect()
}

/// Each item of a list, with its JSON pointer.
fn located<'a>(document: &'a Value, list: &str) -> Vec<(String, &'a Value)> {
    let numbered = items(document, list).iter().enumerate();
    numbered
        .map(|(index, item)| (format!("{list}/{index}"), item))
        .collect()
}

fn node_terms() -> String {
    format!("/spec/affinity/nodeAffinity/{REQUIRED}/nodeSelectorTerms")
}

fn node_requirements(document: &Value) -> Vec<Change> {
    let terms = located(document, &node_terms()).into_iter();
    let lists = terms.flat_map(|(term, _)| {
        ["matchExpressions", "matchFields"].map(|list| format!("{term}/{list}"))
    });
    let change = |(pointer, requirement): (String, &Value)| {
        let values = items(requirement, "/values").iter();
        let values: Vec<_> = values.map(|value| text(value, "")).collect();
        let [key, operator] = ["/key", "/operator"].map(|field| text(requirement, field));
        let what = format!("the node affinity {key} {operator} {}", values.join(","));
        dropping(pointer, what.trim_end())
    };
    let requirements = lists.flat_map(|list| located(document, &list));
    requirements.map(change).collect()
}

fn containers(document: &Value) -> impl Iterator<Item = String> {
    let all = (CONTAINER_LISTS.into_iter()).flat_map(|list| located(document, list));
    all.map(|(pointer, _)| pointer)
}

fn host_ports(document: &Value) -> Vec<Change> {
    let on_host_network = document["spec"]["hostNetwork"] == true;
    let change = |(pointer, port): (String, &Value)| {
        let own = port["containerPort"].as_i64().filter(|_| on_host_network);
        let number = port["hostPort"].as_i64().or(own)?;
        Some(dropping(pointer, format_args!("the host port {number}")))
    };
    let ports = containers(document).flat_map(|at| located(document, &format!("{at}/ports")));
    ports.filter_map(change).collect()
}

fn spread_constraints(document: &Value) -> Vec<Change> {
    let change = |(pointer, constraint): (String, &Value)| Change::Edit {
        pointer: format!("{pointer}/whenUnsatisfiable"),
        value: "ScheduleAnyway".into(),
        description: format!(
            "make the spread over {} ScheduleAnyway",
            text(constraint, "/topologyKey")
        ),
    };
    let constraints = located(document, "/spec/topologySpreadConstraints");
    constraints.into_iter().map(change).collect()
}

fn pod_terms(document: &Value) -> Vec<Change> {
    let mut changes = Vec::new();
    for side in ["podAffinity", "podAntiAffinity"] {
        for (pointer, term) in located(document, &format!("/spec/affinity/{side}/{REQUIRED}")) {
            let selector = Selector::deserialize(&term["labelSelector"]);
            let selector = selector.unwrap_or_else(|_| Selector::nothing());
            let key = text(term, "/topologyKey");
            let what = format!("the {side} term for {selector} over {key}");
            changes.push(dropping(pointer, what));
        }
    }
    changes
}

/// The pod with these changes made.
pub fn apply(document: &Value, changes: &[Change]) -> Value {
    let mut pod = document.clone();
    for change in changes {
        match change {
            Change::Lower { name, from, to } => lower(&mut pod, name, *from, *to),
            Change::Tolerate(taint) => {
                let effect = format!("{:?}", taint.effect);
                let toleration = json!({"key": taint.key, "value": taint.value, "effect": effect});
                push(&mut pod, &["spec", "tolerations"], toleration);
            }
            Change::Uncordon(_) => {}
            Change::Edit { pointer, value, .. } => {
                if let Some(field) = pod.pointer_mut(pointer) {
                    field.clone_from(value);
                }
            }
        }
    }
    // A term that has lost every requirement lets any node in, whereas an empty one lets none.
    let is_emptied = |term: &Value| {
        let requirements = [
            items(term, "/matchExpressions"),
            items(term, "/matchFields"),
        ]
        .concat();
        !requirements.is_empty() && requirements.iter().all(Value::is_null)
    };
    if items(&pod, &node_terms()).iter().any(is_emptied) {
        crate::model::json::remove(&mut pod, "/spec/affinity/nodeAffinity", &[REQUIRED]);
    }
    prune(&mut pod);
    pod
}

/// Scales the request of every container alike. The pod's overhead is not the user's to lower.
fn lower(pod: &mut Value, name: &ResourceName, from: i64, to: i64) {
    let is_cpu = *name == ResourceName::Cpu;
    let amount = |value: &Value| {
        let quantity = Quantity::deserialize(value).unwrap_or_default();
        i128::from(if is_cpu {
            quantity.millis()
        } else {
            quantity.units()
        })
    };
    let overhead = amount(&pod["spec"]["overhead"][name.as_str()]);
    let (from, to) = (i128::from(from) - overhead, i128::from(to) - overhead);
    let scale = |owner: &mut Value| {
        let pointer = format!("/resources/requests/{}", escaped(name.as_str()));
        if let Some(request) = owner.pointer_mut(&pointer).filter(|_| to > 0) {
            let scaled = amount(request) * to / from;
            *request = format!("{scaled}{}", if is_cpu { "m" } else { "" }).into();
        }
    };
    for list in CONTAINER_LISTS {
        items_mut(pod, list).iter_mut().for_each(scale);
    }
    pod.get_mut("spec").into_iter().for_each(scale);
}

fn prune(value: &mut Value) {
    match value {
        Value::Array(items) => {
            items.retain(|item| !item.is_null());
            items.iter_mut().for_each(prune);
        }
        Value::Object(fields) => {
            fields.retain(|_, field| !field.is_null());
            fields.values_mut().for_each(prune);
        }
        _ => {}
    }
}

impl fmt::Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Lower { name, from, to } => {
                // The new amount is to be pasted, so it is never rounded up.
                let to = match name {
                    ResourceName::Cpu => name.show(*to),
                    _ if to % (1024 * MEBIBYTE) == 0 => format!("{}Gi", to >> 30),
                    _ if to % MEBIBYTE == 0 => format!("{}Mi", to >> 20),
                    _ => to.to_string(),
                };
                let (from, name) = (name.show(*from), name.as_str());
                write!(f, "lower the {name} request from {from} to {to}")
            }
            Self::Tolerate(taint) => write!(f, "tolerate {taint}"),
            Self::Uncordon(node) => write!(f, "uncordon {node}"),
            Self::Edit { description, .. } => f.write_str(description),
        }
    }
}
