//! Holding a custom object against the table of its kind, so that no field is passed over in silence.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use serde::Deserialize;
use serde_json::Value;

use crate::files::parse_documents;
use crate::model::json::{fields, text, unquoted};
use crate::model::{decode, group_of, misspelled};

/// As tables.yaml explains.
#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Table {
    pub modelled: Vec<String>,
    pub no_effect: Vec<String>,
    pub not_modelled: Vec<String>,
    #[serde(flatten)]
    pub parts: BTreeMap<String, Table>,
}

#[derive(Deserialize)]
struct Tables {
    /// By `KIND.GROUP`.
    kinds: BTreeMap<String, Table>,
    /// By the domain of their keys.
    annotations: BTreeMap<String, Table>,
}

static TABLES: LazyLock<Tables> = LazyLock::new(|| {
    let documents = parse_documents(include_bytes!("tables.yaml")).expect("tables.yaml is YAML");
    decode(&documents[0]).expect("tables.yaml holds tables")
});

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct UnknownField {
    /// Without the indexes of lists.
    pub path: String,
    pub problem: String,
}

pub fn kind_and_group(object: &Value) -> String {
    let group = group_of(text(object, "/apiVersion"));
    format!("{}.{group}", text(object, "/kind"))
}

/// The fields and annotations that may change the object's pods, and are not modelled. `None` for a kind without a table.
pub fn unknown_fields(object: &Value) -> Option<Vec<UnknownField>> {
    Some(
        TABLES
            .kinds
            .get(&kind_and_group(object))?
            .check_object(object),
    )
}

pub fn unknown_annotations(object: &Value) -> Vec<UnknownField> {
    let mut found = Vec::new();
    check_annotations(object, "", &mut found);
    found
}

impl Table {
    /// The table is that of the object's `spec`.
    pub fn check_object(&self, object: &Value) -> Vec<UnknownField> {
        let frame = Self {
            no_effect: ["apiVersion", "kind", "metadata", "status"]
                .map(str::to_owned)
                .into(),
            parts: [("spec".to_owned(), self.clone())].into(),
            ..Self::default()
        };
        let mut found = unknown_annotations(object);
        frame.check(object, "", &mut found);
        found.sort();
        found.dedup();
        found
    }

    /// The table of a field below this one, by keys that are joined with dots.
    pub fn part(&mut self, path: &str) -> &mut Self {
        let keys = path.split('.').filter(|it| !it.is_empty());
        keys.fold(self, |table, key| {
            table.parts.entry(key.to_owned()).or_default()
        })
    }

    fn check(&self, value: &Value, prefix: &str, found: &mut Vec<UnknownField>) {
        if let Value::Array(items) = value {
            return items.iter().for_each(|it| self.check(it, prefix, found));
        }
        for (name, field) in fields(value, "").filter(|(_, it)| !it.is_null()) {
            let path = format!("{prefix}{name}");
            let part = self.parts.get(name).or(self.parts.get("*"));
            let problem = match (part, self.problem(name, field)) {
                (Some(table), Some(_)) if field.is_object() || field.is_array() => {
                    table.check(field, &format!("{path}."), found);
                    None
                }
                (Some(_), Some(_)) => Some("must hold fields, and not a single value".to_owned()),
                (_, problem) => problem,
            };
            found.extend(problem.map(|problem| UnknownField { path, problem }));
        }
    }

    fn problem(&self, name: &str, value: &Value) -> Option<String> {
        let passing = || {
            self.modelled
                .iter()
                .chain(&self.no_effect)
                .map(|it| split(it))
        };
        let is_quoted = value.as_str().is_some_and(|it| it.parse::<bool>().is_ok());
        let mut own = passing().filter(|(known, _)| *known == name).peekable();
        let is_listed = own.peek().is_some();
        if own.any(|(_, only)| only.is_none_or(|it| it == unquoted(value) && !is_quoted)) {
            return None;
        }
        let others = self.not_modelled.iter().chain(self.parts.keys());
        let known = passing()
            .map(|(it, _)| it)
            .chain(others.map(String::as_str));
        Some(match misspelled(name, known) {
            _ if is_listed => format!(
                "nodesift does not model what {:.40?} does to its pods",
                unquoted(value)
            ),
            Some(meant) if meant == name => {
                "nodesift does not model what this does to its pods".to_owned()
            }
            Some(meant) => format!("unknown field; did you mean `{meant}`?"),
            None => "nodesift does not know what this does to its pods".to_owned(),
        })
    }
}

/// An entry's name, and the one value that it is for.
pub fn split(entry: &str) -> (&str, Option<&str>) {
    (entry.split_once('=')).map_or((entry, None), |(name, value)| (name, Some(value)))
}

/// At any depth. An operator acts only on the annotations of its own domains.
fn check_annotations(value: &Value, prefix: &str, found: &mut Vec<UnknownField>) {
    if let Value::Array(items) = value {
        return items
            .iter()
            .for_each(|it| check_annotations(it, prefix, found));
    }
    for (key, given) in fields(value, "/metadata/annotations") {
        let (domain, name) = key.split_once('/').unwrap_or_default();
        let mut parents = std::iter::successors(Some(domain), |it| Some(it.split_once('.')?.1));
        let table = parents.find_map(|it| TABLES.annotations.get(it));
        found.extend(
            table
                .and_then(|it| it.problem(name, given))
                .map(|problem| UnknownField {
                    path: format!("{prefix}metadata.annotations.{key}"),
                    problem,
                }),
        );
    }
    for (name, field) in fields(value, "").filter(|(name, _)| *name != "status") {
        check_annotations(field, &format!("{prefix}{name}."), found);
    }
}
