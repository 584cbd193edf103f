//! The variables `pod` and `node`, cut down to what one expression reads.

use jiff::Timestamp;
use serde_json::{Map, Value, json};

use crate::cel::{Path, Program, Read};
use crate::framework::NodeView;
use crate::model::{Labels, NeededField, Pod, ResourceName, Resources, misspelled};
use crate::plugins::policy::load::Meter;

/// The fields under each path whose fields are fixed.
const SHAPE: [(&str, &[&str]); 5] = [
    ("pod", &["apiVersion", "kind", "metadata", "spec", "status"]),
    (
        "node",
        &[
            "metadata",
            "spec",
            "status",
            "requested",
            "podCount",
            "load",
        ],
    ),
    (
        "node.metadata",
        &["name", "uid", "creationTimestamp", "labels", "annotations"],
    ),
    ("node.status", &["allocatable"]),
    ("node.load", &["cpu", "memory"]),
];

/// Refuses a field that can never be there.
pub fn check(path: &Path) -> Result<(), String> {
    for (depth, field) in path.iter().enumerate().skip(1) {
        let holder = path[..depth].join(".");
        if let Some((_, fields)) = SHAPE.iter().find(|(known, _)| *known == holder)
            && !fields.contains(&field.as_str())
        {
            return Err(match misspelled(field, fields.iter().copied()) {
                Some(hint) => format!("{holder} has no field {field:?}; did you mean `{hint}`?"),
                None => format!(
                    "{holder} has no field {field:?} that a rule can read; it has {}",
                    fields.join(", ")
                ),
            });
        }
    }
    Ok(())
}

/// The fields of the API's objects from which a read is answered. The rest of `node` is made of
/// what every snapshot keeps.
pub fn needed_fields(read: &Read, by: &str) -> impl Iterator<Item = NeededField> {
    let (kind, places): (_, &[&[&str]]) = match read.path[0].as_str() {
        "pod" => ("Pod", &[&[]]),
        _ => ("Node", &[&["metadata", "annotations"], &["spec"]]),
    };
    let steps = &read.path[1..];
    let touched =
        (places.iter()).filter(move |place| steps.iter().zip(**place).all(|(a, b)| a == b));
    touched.map(move |place| {
        let below = steps.iter().skip(place.len()).map(String::as_str);
        let path = [kind].into_iter().chain(place.iter().copied()).chain(below);
        NeededField {
            by: by.to_owned(),
            path: path.map(str::to_owned).collect(),
            is_whole: !read.is_test,
        }
    })
}

/// The paths that an expression reads under one variable.
pub struct Reads(Vec<Path>);

impl Reads {
    pub fn new(program: &Program, variable: &str) -> Self {
        let own = program.reads().iter().filter(|path| path[0] == variable);
        Self(own.map(|path| path[1..].to_vec()).collect())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether anything at, above or below `place` is read.
    pub fn touch(&self, place: &[&str]) -> bool {
        let mut paths = self.0.iter();
        paths.any(|path| path.iter().zip(place).all(|(step, other)| step == other))
    }

    /// A copy with only what is read. The expression cannot tell it from the whole.
    pub fn excerpt(&self, whole: &Value) -> Value {
        let mut excerpt = json!({});
        (self.0.iter()).for_each(|path| copy(whole, path, &mut excerpt));
        excerpt
    }

    /// The node, and when that stops being true by itself.
    pub fn node(&self, view: &NodeView, meters: &[Meter]) -> (Value, Option<Timestamp>) {
        let Some(node) = view.node() else {
            return (json!({}), None);
        };
        let read_of = |field, labels: &Labels| -> Map<_, _> {
            let read = (labels.iter()).filter(|(key, _)| self.touch(&["metadata", field, key]));
            Map::from_iter(read.map(|(key, value)| (key.to_string(), value.as_str().into())))
        };
        let mut whole = json!({"metadata": {
            "name": node.name,
            "uid": node.uid,
            "labels": read_of("labels", &node.labels),
            "annotations": read_of("annotations", &node.annotations),
        }});
        if let Some(created) = node.created {
            whole["metadata"]["creationTimestamp"] = created.to_string().into();
        }
        if self.touch(&["spec"]) {
            whole["spec"] = serde_json::from_str(&node.spec).unwrap_or_default();
        }
        let allocatable = &node.allocatable.resources;
        if self.touch(&["status"]) {
            let mut amounts = quantities(allocatable, allocatable);
            amounts["pods"] = node.allocatable.pods.to_string().into();
            whole["status"] = json!({"allocatable": amounts});
        }
        if self.touch(&["requested"]) {
            whole["requested"] = quantities(&view.usage().requested, allocatable);
        }
        whole["podCount"] = view.usage().pods.into();
        whole["load"] = json!({});
        let mut lapse = None;
        for meter in meters {
            if let Some(load) = meter.load(view) {
                whole["load"][meter.measure.resource().as_str()] = load.percent(load.total).into();
                lapse = lapse.into_iter().chain([load.stale_at]).min();
            }
        }
        (self.excerpt(&whole), lapse)
    }
}

fn copy(from: &Value, path: &[String], to: &mut Value) {
    let (Some((key, rest)), Value::Object(fields)) = (path.split_first(), from) else {
        return to.clone_from(from);
    };
    if !to.is_object() {
        *to = json!({});
    }
    if let Some(field) = fields.get(key) {
        copy(field, rest, &mut to[key]);
    }
}

/// The API leaves out empty labels and annotations, which would make every test of one an error.
pub fn pod(pod: &Pod) -> Value {
    let parsed = (pod.document.as_deref()).and_then(|json| serde_json::from_str(json).ok());
    let mut whole = Value::Object(parsed.unwrap_or_default());
    let metadata = object(&mut whole["metadata"]);
    metadata["name"] = (*pod.name).into();
    metadata["namespace"] = pod.namespace.as_str().into();
    metadata["labels"] = json!(pod.labels);
    object(&mut metadata["annotations"]);
    whole
}

fn object(value: &mut Value) -> &mut Value {
    if !value.is_object() {
        *value = json!({});
    }
    value
}

/// As the API writes amounts, with a zero for each that is only `allocatable`.
fn quantities(amounts: &Resources, allocatable: &Resources) -> Value {
    let names = (amounts.iter().chain(allocatable.iter())).map(|(name, _)| name);
    let names = names.chain([ResourceName::Cpu, ResourceName::Memory]);
    Value::from_iter(names.map(|name| (name.to_string(), quantity(&name, amounts.get(&name)))))
}

fn quantity(name: &ResourceName, amount: i64) -> String {
    match name {
        ResourceName::Cpu if amount % 1000 == 0 => (amount / 1000).to_string(),
        ResourceName::Cpu => format!("{amount}m"),
        ResourceName::Memory | ResourceName::Storage if amount > 0 => {
            let steps = (amount.trailing_zeros() / 10).min(4);
            let unit = ["", "Ki", "Mi", "Gi", "Ti"][steps as usize];
            format!("{}{unit}", amount >> (10 * steps))
        }
        _ => amount.to_string(),
    }
}
