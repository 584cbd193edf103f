//! The changes that plugins suggest for a pod that they reject, as edits of its JSON.

use std::fmt;
use std::rc::Rc;

use serde::Deserialize;
use serde_json::Value;

use crate::model::json::{CONTAINER_LISTS, REQUIRED, fields, items, items_mut, push, text};
use crate::model::{Body, ObjectKey, Quantity, ResourceName, Sym, Taint};

const MEBIBYTE: i64 = 1 << 20;

#[derive(Clone)]
pub enum Change {
    Lower(Lowering),
    Uncordon(Sym),
    Tolerate(Taint),
    /// The nodes lose the taints with this key, which tell of their condition.
    Recover {
        taint: Sym,
        description: String,
    },
    /// Puts a value at a JSON pointer; null takes away what is there.
    Edit {
        pointer: String,
        value: Value,
        description: String,
    },
    /// Edits another object, such as a claim.
    Amend {
        key: ObjectKey,
        edit: Rc<dyn Fn(&mut Body)>,
        description: String,
    },
    /// Something to do outside the pod, after which this plugin passes this one node.
    Satisfy {
        plugin: &'static str,
        description: String,
    },
}

#[derive(Clone, Copy)]
pub enum Bound {
    Request,
    Limit,
}

/// Of the pod's total.
#[derive(Clone)]
pub struct Lowering {
    bound: Bound,
    name: ResourceName,
    from: i64,
    to: i64,
}

impl Bound {
    fn noun(self) -> &'static str {
        match self {
            Self::Request => "request",
            Self::Limit => "limit",
        }
    }
}

impl Change {
    /// `None` if nothing would be left.
    pub fn lowering(bound: Bound, name: ResourceName, from: i64, room: i64) -> Option<Self> {
        let in_bytes = matches!(name, ResourceName::Memory | ResourceName::Storage);
        let to = room - if in_bytes { room % MEBIBYTE } else { 0 };
        (to > 0).then_some(Self::Lower(Lowering {
            bound,
            name,
            from,
            to,
        }))
    }

    /// For a lowering: one to this many thousandths of its amount.
    pub fn lowered_further(&self, thousandths: i64) -> Option<Self> {
        let Self::Lower(Lowering {
            bound,
            name,
            from,
            to,
        }) = self
        else {
            return None;
        };
        let to = i128::from(*to) * i128::from(thousandths) / 1000;
        Self::lowering(*bound, name.clone(), *from, to as i64)
    }

    pub fn satisfying(plugin: &'static str, description: String) -> Self {
        Self::Satisfy {
            plugin,
            description,
        }
    }

    pub fn setting(pointer: String, value: impl Into<Value>, description: String) -> Self {
        Self::Edit {
            pointer,
            value: value.into(),
            description,
        }
    }

    pub fn dropping(pointer: String, what: impl fmt::Display) -> Self {
        Self::setting(pointer, Value::Null, format!("drop {what}"))
    }

    /// One change for each entry of the map at a JSON pointer.
    pub fn dropping_each(pod: &Value, map: &str, noun: &str) -> Vec<Self> {
        let change = |(key, value): (&String, &Value)| {
            let what = format!("the {noun} {key}={}", text(value, ""));
            Self::dropping(format!("{map}/{}", escaped(key)), what)
        };
        fields(pod, map).map(change).collect()
    }

    pub fn dropping_each_label(pod: &Value) -> Vec<Self> {
        Self::dropping_each(pod, "/metadata/labels", "label")
    }
}

fn escaped(key: &str) -> String {
    key.replace('~', "~0").replace('/', "~1")
}

/// Each item of a list, with its JSON pointer.
pub fn located<'a>(document: &'a Value, list: &str) -> Vec<(String, &'a Value)> {
    let numbered = items(document, list).iter().enumerate();
    Vec::from_iter(numbered.map(|(index, item)| (format!("{list}/{index}"), item)))
}

pub fn node_terms() -> String {
    format!("/spec/affinity/nodeAffinity/{REQUIRED}/nodeSelectorTerms")
}

/// The pod with these changes made.
pub fn apply(document: &Value, changes: &[Change]) -> Value {
    let mut pod = document.clone();
    for change in changes {
        match change {
            Change::Lower(lowering) => lower(&mut pod, lowering),
            Change::Tolerate(taint) => push(&mut pod, &["spec", "tolerations"], taint.toleration()),
            Change::Uncordon(_)
            | Change::Recover { .. }
            | Change::Amend { .. }
            | Change::Satisfy { .. } => {}
            Change::Edit { pointer, value, .. } => {
                if let Some(field) = pod.pointer_mut(pointer) {
                    field.clone_from(value);
                } else if let Some((parent, key)) = pointer.rsplit_once('/')
                    && let Some(Value::Object(fields)) = pod.pointer_mut(parent)
                {
                    fields.insert(key.to_owned(), value.clone());
                }
            }
        }
    }
    // A term that has lost every requirement lets any node in, whereas an empty one lets none.
    let is_emptied = |term: &Value| {
        let lists = ["/matchExpressions", "/matchFields"];
        let requirements = lists.map(|list| items(term, list)).concat();
        !requirements.is_empty() && requirements.iter().all(Value::is_null)
    };
    if items(&pod, &node_terms()).iter().any(is_emptied) {
        crate::model::json::remove(&mut pod, "/spec/affinity/nodeAffinity", &[REQUIRED]);
    }
    prune(&mut pod);
    pod
}

/// Scales the amount of every container alike. The pod's overhead is not the user's to lower.
fn lower(pod: &mut Value, lowering: &Lowering) {
    let (bound, name) = (lowering.bound, &lowering.name);
    let is_cpu = *name == ResourceName::Cpu;
    let amount =
        |it: &Value| i128::from(name.rounded(Quantity::deserialize(it).unwrap_or_default()));
    let overhead = amount(&pod["spec"]["overhead"][name.as_str()]);
    let [from, to] = [lowering.from, lowering.to].map(|it| i128::from(it) - overhead);
    let scale = |owner: &mut Value| {
        let pointer =
            |bound: Bound| format!("/resources/{}s/{}", bound.noun(), escaped(name.as_str()));
        // The API server refuses a limit below the request.
        let least = match bound {
            Bound::Request => 0,
            Bound::Limit => owner.pointer(&pointer(Bound::Request)).map_or(0, amount),
        };
        if let Some(value) = owner.pointer_mut(&pointer(bound)).filter(|_| to > 0) {
            let scaled = least.max(amount(value) * to / from);
            *value = format!("{scaled}{}", if is_cpu { "m" } else { "" }).into();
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
            Self::Lower(lowering) => {
                let (name, bound) = (&lowering.name, lowering.bound.noun());
                // The new amount is to be pasted, so it is never rounded up.
                let to = match lowering.to {
                    to if *name == ResourceName::Cpu => name.show(to),
                    to if to % (1024 * MEBIBYTE) == 0 => format!("{}Gi", to >> 30),
                    to if to % MEBIBYTE == 0 => format!("{}Mi", to >> 20),
                    to => to.to_string(),
                };
                let from = name.show(lowering.from);
                write!(f, "lower the {name} {bound} from {from} to {to}")
            }
            Self::Tolerate(taint) => write!(f, "tolerate {taint}"),
            Self::Uncordon(node) => write!(f, "uncordon {node}"),
            Self::Edit { description, .. }
            | Self::Recover { description, .. }
            | Self::Amend { description, .. }
            | Self::Satisfy { description, .. } => f.write_str(description),
        }
    }
}
