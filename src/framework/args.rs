//! A plugin's arguments, as given under `pluginConfig`.

use std::time::Duration;

use schemars::JsonSchema;
use serde::de::{self, DeserializeOwned};
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use crate::model::json::unquoted;
use crate::model::{Features, FieldError, LoadSource, decode_strictly};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Args {
    fields: serde_json::Map<String, Value>,
    /// Where the profile reads the load of nodes.
    pub load_source: LoadSource,
    /// Whether kube-scheduler has left spread and pod affinity to nodesift, as in decide mode with `failurePolicy: Fail`.
    pub is_sole_judge: bool,
    /// Whether the profile packs, so that a pod gets no spread that it did not ask for.
    pub is_packing: bool,
    pub features: Features,
}

impl Args {
    pub fn new(mut fields: serde_json::Map<String, Value>) -> Self {
        // Profiles pasted from kube-scheduler may name the type of their arguments. In YAML a key
        // whose entries are all commented out has the value null.
        fields.retain(|name, value| !value.is_null() && name != "apiVersion" && name != "kind");
        Self {
            fields,
            ..Self::default()
        }
    }

    /// An unknown field is an error that names the nearest valid one.
    pub fn parse<T: DeserializeOwned>(&self) -> Result<T, FieldError> {
        decode_strictly(&Value::Object(self.fields.clone()))
    }

    pub fn fields(&self) -> &serde_json::Map<String, Value> {
        &self.fields
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NoArgs {}

/// Such as 90s or 1h30m.
#[derive(JsonSchema)]
#[schemars(with = "String")]
pub struct DurationText;

/// Reads a duration such as `90s` or `1h30m`.
pub fn deserialize_duration<'de, D: Deserializer<'de>>(reader: D) -> Result<Duration, D::Error> {
    const LONGEST: Duration = Duration::from_hours(100 * 365 * 24);
    let value = Value::deserialize(reader)?;
    let text = unquoted(&value);
    match humantime::parse_duration(&text) {
        Ok(duration) if duration <= LONGEST => Ok(duration),
        _ => Err(de::Error::custom(format_args!(
            "{value} is not a duration (such as 90s or 10m)"
        ))),
    }
}
