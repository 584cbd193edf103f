//! Reading a KubeSchedulerConfiguration.

use std::path::Path;

use serde::Deserialize;
use serde_json::Value;

use super::MergeError;
use super::extenders::Extender;
use crate::config::profile::ProfileSpec;
use crate::config::scheduler::{API_VERSION, KIND};
use crate::config::{MAX_BYTES, null_as_default};
use crate::files;
use crate::model::{FieldError, decode, decode_strictly};

/// The parts that bear on nodesift.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Document {
    pub percentage_of_nodes_to_score: Option<u8>,
    /// At least one.
    #[serde(deserialize_with = "null_as_default")]
    pub profiles: Vec<ProfileSpec>,
    #[serde(deserialize_with = "null_as_default")]
    pub extenders: Vec<Extender>,
}

impl Document {
    /// Returns the whole file too.
    pub fn read(file: &Path) -> Result<(Value, Self), MergeError> {
        let documents = files::read_documents(file, MAX_BYTES, files::Dialect::KubeScheduler)?;
        let [json] = documents.as_slice() else {
            let message = format!("holds {} documents; a {KIND} is one", documents.len());
            return Err(FieldError::new("", message).into());
        };
        let whole: Value = decode(json)?;
        for (field, expected) in [("kind", KIND), ("apiVersion", API_VERSION)] {
            let found = whole.get(field).map_or("missing".into(), Value::to_string);
            let problem = format!("must be {expected}, but is {found}");
            FieldError::ensure(whole[field] == expected, field, &problem)?;
        }
        check_objects(&whole)?;
        let mut document: Self = decode_strictly(&whole)?;
        document.check_names(&whole)?;
        if document.profiles.is_empty() {
            document.profiles.push(ProfileSpec::default());
        }
        Ok((whole, document))
    }

    fn check_names(&self, whole: &Value) -> Result<(), FieldError> {
        let mut names = std::collections::HashSet::new();
        for (index, profile) in self.profiles.iter().enumerate() {
            let name = profile.scheduler_name();
            let path = format!("profiles[{index}].schedulerName");
            let is_clear =
                self.profiles.len() == 1 || whole["profiles"][index]["schedulerName"] == name;
            let problem = "is needed where there are several profiles";
            FieldError::ensure(is_clear, &path, problem)?;
            let problem = format!("`{name}` names two profiles");
            FieldError::ensure(names.insert(name), &path, &problem)?;
        }
        Ok(())
    }
}

/// serde also reads a struct from a list, but the merge edits these by field name.
fn check_objects(whole: &Value) -> Result<(), FieldError> {
    let items = |list: &Value, place: &str| -> Vec<(String, Value)> {
        let items = (0..).zip(list.as_array().into_iter().flatten());
        Vec::from_iter(items.map(|(index, item)| (format!("{place}[{index}]"), item.clone())))
    };
    let mut parts = items(&whole["extenders"], "extenders");
    for (place, profile) in items(&whole["profiles"], "profiles") {
        let config = format!("{place}.pluginConfig");
        parts.extend(items(&profile["pluginConfig"], &config));
        let sets = profile["plugins"].as_object().into_iter().flatten();
        parts.extend(sets.map(|(point, set)| (format!("{place}.plugins.{point}"), set.clone())));
        parts.push((place, profile));
    }
    match parts.into_iter().find(|(_, part)| part.is_array()) {
        Some((place, _)) => Err(FieldError::new(place, "must hold fields, not a list")),
        None => Ok(()),
    }
}
