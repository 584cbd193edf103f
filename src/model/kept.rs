//! Which fields of each kind a snapshot keeps: those in kept.yaml, and any that its maker asked for.

use std::fmt;

use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::FieldError;

const OTHER_FIELDS: &str = "...";

/// A tree of fields under each kind, as in kept.yaml. Null stands for all of a field, so the
/// default is everything.
#[derive(Clone, Default, Deserialize)]
pub struct Kept(Value);

/// A field of pods or nodes that a config or a flag needs.
#[derive(Clone)]
pub struct NeededField {
    /// Such as "the rule `team`".
    pub by: String,
    /// The kind, and the keys under it. The items of a list have no key.
    pub path: Vec<String>,
    /// False if it matters only whether the field is there.
    pub is_whole: bool,
}

impl Kept {
    pub fn built_in() -> Self {
        let documents = crate::files::parse_documents(include_bytes!("kept.yaml"));
        serde_json::from_str(&documents.expect("kept.yaml is valid")[0]).expect("it is JSON now")
    }

    /// For a live cluster, on which a rule may read any part of a pod or a node.
    pub fn with_whole_pods_and_nodes(mut self) -> Self {
        (self.0["Pod"], self.0["Node"]) = (Value::Null, Value::Null);
        self
    }

    pub fn is_everything(&self) -> bool {
        self.0.is_null()
    }

    pub fn add(&mut self, field: &NeededField) {
        let mut tree = &mut self.0;
        for key in &field.path {
            let Value::Object(fields) = tree else { return };
            tree = fields.entry(key).or_insert_with(|| json!({}));
        }
        if field.is_whole {
            *tree = Value::Null;
        }
    }

    pub fn has(&self, field: &NeededField) -> bool {
        let found = field.path.iter().try_fold(&self.0, |tree, key| match tree {
            Value::Null => Some(tree),
            _ => tree.get(key),
        });
        found.is_some_and(|tree| tree.is_null() || !field.is_whole)
    }

    /// A rule would take a field that was left out for one that is not set.
    pub fn check<'a>(
        &self,
        needed: impl IntoIterator<Item = &'a NeededField>,
    ) -> Result<(), FieldError> {
        let Some(field) = needed.into_iter().find(|field| !self.has(field)) else {
            return Ok(());
        };
        let flag = (field.annotation()).map(|key| format!(", or with `--keep-annotation {key}`"));
        let message = format!(
            "{} needs {field}, which the snapshot leaves out. Take one from the cluster with `nodesift snapshot --config FILE`, which keeps what that config's rules read{}",
            field.by,
            flag.unwrap_or_default()
        );
        Err(FieldError::new("", message))
    }

    /// Leaves what both keep.
    pub fn narrow(&mut self, other: &Self) {
        fn narrow(tree: &mut Value, other: &Value) {
            match (tree, other) {
                (Value::Object(fields), Value::Object(others)) => fields
                    .retain(|key, field| others.get(key).map(|it| narrow(field, it)).is_some()),
                (tree @ Value::Null, other) => tree.clone_from(other),
                _ => {}
            }
        }
        narrow(&mut self.0, &other.0);
    }

    /// The JSON that a snapshot carries: the part for the kinds that a config can read.
    pub fn record(&self) -> String {
        let of = |kind| self.0.get(kind).cloned().unwrap_or(json!({}));
        json!({"Node": of("Node"), "Pod": of("Pod")}).to_string()
    }

    pub fn prune(&self, object: &mut Value) {
        let kind = object["kind"].as_str().unwrap_or_default();
        self.prune_to(self.0.get(kind).unwrap_or(&json!({})), object);
    }

    fn prune_to(&self, tree: &Value, value: &mut Value) {
        match (tree, value) {
            (Value::String(kind), value) => self.prune_to(&self.0[kind], value),
            (Value::Object(_), Value::Array(items)) => {
                items.iter_mut().for_each(|item| self.prune_to(tree, item))
            }
            (Value::Object(kept), Value::Object(fields)) => fields.retain(|key, it| {
                find(kept, key)
                    .map(|tree| self.prune_to(tree, it))
                    .is_some()
            }),
            // A rule's `'a' in list` names an item as if it were a key.
            (Value::Object(kept), Value::String(text)) if !kept.contains_key(text) => text.clear(),
            _ => {}
        }
    }
}

/// The model reads keys in any letter case, as Go does.
fn find<'a>(kept: &'a Map<String, Value>, key: &str) -> Option<&'a Value> {
    let in_any_case = || (kept.iter()).find(|(known, _)| known.eq_ignore_ascii_case(key));
    (kept.get(key))
        .or_else(|| Some(in_any_case()?.1))
        .or_else(|| kept.get(OTHER_FIELDS))
}

impl NeededField {
    /// Its key, if it is a single annotation.
    pub fn annotation(&self) -> Option<&str> {
        match &self.path[..] {
            [_, metadata, map, key] if metadata == "metadata" && map == "annotations" => Some(key),
            _ => None,
        }
    }
}

impl fmt::Display for NeededField {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kind = self.path[0].to_lowercase();
        match self.annotation() {
            Some(key) => write!(f, "the {kind} annotation {key}"),
            None => f.write_str(&[&[kind], &self.path[1..]].concat().join(".")),
        }
    }
}

#[cfg(test)]
#[test]
fn every_kind_that_is_read_has_its_fields() {
    use super::{Defaults, Kind, Related};
    let kinds = Kind::ALL
        .iter()
        .map(|kind| kind.api())
        .chain(Defaults::KINDS);
    let kept = Kept::built_in();
    for api in kinds.chain(Related::all().map(|related| related.api)) {
        assert!(kept.0[api.kind]["metadata"].is_object(), "{}", api.kind);
    }
}
