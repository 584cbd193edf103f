//! Kinds that are told by where their replicas, resources and scheduling fields are.
//! docs/reference/manifests.md has the format.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, LazyLock};

use serde_json::Value;

use super::described_pods::{DescribedPods, keys};
use super::field::{Field, Parts, Surroundings};
use super::table::{Table, UnknownField, kind_and_group, split};
use crate::files::parse_documents;
use crate::model::json::{fields, items, set, set_default, text};
use crate::model::{FieldError, decode, decode_strictly, group_of};

/// All the pods of one kind.
#[derive(Clone, Default)]
pub struct Description(Arc<Vec<DescribedPods>>);

/// By `KIND.GROUP`.
#[derive(Clone, Default)]
pub struct Descriptions(BTreeMap<String, Description>);

static SHIPPED: LazyLock<Descriptions> = LazyLock::new(|| {
    let documents = parse_documents(include_bytes!("descriptions.yaml"));
    Descriptions::parse(&documents.expect("descriptions.yaml is YAML")).expect("it describes kinds")
});

impl Descriptions {
    /// Each document is a list of entries, or a single one.
    pub fn parse(documents: &[String]) -> Result<Self, FieldError> {
        let (mut all, mut entries) = (Self::default(), Vec::new());
        for document in documents {
            match decode(document)? {
                Value::Array(items) => entries.extend(items),
                single => entries.push(single),
            }
        }
        FieldError::ensure(!entries.is_empty(), "", "describes no kind")?;
        for (index, entry) in entries.iter().enumerate() {
            let pods = decode_strictly(entry).and_then(DescribedPods::checked);
            let pods =
                pods.map_err(|it| FieldError::new(format!("entry {}", index + 1), it.to_string()))?;
            Arc::make_mut(&mut all.0.entry(pods.kind.clone()).or_default().0).push(pods);
        }
        Ok(all)
    }

    /// A kind that both have is taken from `later`.
    pub fn extend(&mut self, later: Self) {
        self.0.extend(later.0);
    }

    /// Its own, or else the one that nodesift has.
    pub fn of(&self, object: &Value) -> Option<Description> {
        let kind = kind_and_group(object);
        (self.0.get(&kind))
            .or_else(|| SHIPPED.0.get(&kind))
            .cloned()
    }
}

impl Description {
    /// Whether a field that it does not name ends the run. Otherwise its author vouches for the rest.
    pub fn is_complete(&self) -> bool {
        self.0.iter().any(|it| it.no_effect.is_some())
    }

    pub fn unknown_fields(&self, object: &Value) -> Vec<UnknownField> {
        let mut table = Table::default();
        let paths = self.0.iter().flat_map(DescribedPods::paths);
        for path in paths.chain(self.0.iter().flat_map(|it| it.no_effect.clone()).flatten()) {
            let end = split(&path).0.rfind('.').unwrap_or_default();
            table
                .part(&path[..end])
                .modelled
                .push(path[end + 1..].to_owned());
        }
        let mut unknown = table.part("spec").check_object(object);
        unknown.extend(self.unknown_labels(object));
        unknown
    }

    /// A rule that selects by a label which the operator adds, and the description lacks, would seem to match no pod.
    fn unknown_labels(&self, object: &Value) -> impl Iterator<Item = UnknownField> {
        let domain = format!("{}/", group_of(text(object, "/apiVersion")));
        let is_described =
            |key: &str| (self.0.iter()).any(|it| it.base["metadata"]["labels"].get(key).is_some());
        let mut keys = BTreeSet::new();
        collect_required_labels(&object["spec"], &mut keys);
        keys.retain(|key| key.starts_with(&domain) && !is_described(key));
        keys.into_iter().map(|key| UnknownField {
            path: format!("labelSelector.{key}"),
            problem: "nodesift does not know which of its pods get this label".to_owned(),
        })
    }

    pub fn parts(&self, object: &Value, surroundings: Surroundings) -> Parts {
        let mut parts = Vec::new();
        for pods in self.0.iter() {
            let (root, mut variants) = (Field::root(object, surroundings), Vec::new());
            match &pods.each {
                None => variants.push((object.clone(), "")),
                Some(list) => {
                    let all = root.list(list, false)?;
                    root.at(list).check_parts(all.len() as u64)?;
                    let mut rest = object.clone();
                    set(&mut rest, &keys(list), Value::Null);
                    for item in all {
                        let mut variant = rest.clone();
                        set(&mut variant, &keys(list), item.value.clone());
                        variants.push((variant, text(item.value, "/name")));
                    }
                }
            }
            for (mut variant, item) in variants {
                for (path, value) in &pods.defaults {
                    set_default(&mut variant, &keys(path), value.clone());
                }
                parts.extend(pods.parts(&Field::root(&variant, surroundings), item)?);
                root.get("spec").check_parts(parts.len() as u64)?;
            }
        }
        Ok(parts)
    }
}

/// The keys by which required affinity terms and hard spreads select pods, at any depth.
fn collect_required_labels<'a>(value: &'a Value, keys: &mut BTreeSet<&'a str>) {
    if value["whenUnsatisfiable"] == "ScheduleAnyway" {
        return;
    }
    let expressions = items(value, "/labelSelector/matchExpressions");
    keys.extend(expressions.iter().map(|it| text(it, "/key")));
    keys.extend(fields(value, "/labelSelector/matchLabels").map(|(key, _)| key.as_str()));
    for list in ["/matchLabelKeys", "/mismatchLabelKeys"] {
        keys.extend(items(value, list).iter().filter_map(Value::as_str));
    }
    let required = fields(value, "").filter(|(name, _)| !name.starts_with("preferredDuring"));
    for part in required.map(|(_, it)| it).chain(items(value, "")) {
        collect_required_labels(part, keys);
    }
}
