//! Fields of a pod template that the API server does not know, or knows with another type.

use std::sync::LazyLock;

use foldhash::HashSet;
use k8s_openapi::api::core::v1::PodTemplateSpec;
use serde_json::Value;

use crate::model::json::fields;
use crate::model::{FieldError, misspelled};

static SCHEMA: LazyLock<Value> =
    LazyLock::new(|| schemars::schema_for!(PodTemplateSpec).to_value());

/// Of all the objects in a template.
static FIELD_NAMES: LazyLock<HashSet<&str>> = LazyLock::new(|| {
    let types = fields(&SCHEMA, "/$defs").map(|(_, one)| one);
    let all = types.flat_map(|one| fields(one, "/properties"));
    all.map(|(name, _)| name.as_str()).collect()
});

/// `may_be_newer` is for a cluster that may know more fields than nodesift. An unknown field that
/// looks like no mistake is then allowed, and its path is returned.
pub fn check_template(template: &Value, may_be_newer: bool) -> Result<Vec<String>, FieldError> {
    let mut check = FieldCheck {
        may_be_newer,
        newer: Vec::new(),
    };
    // A Pod has these too.
    for (name, value) in fields(template, "")
        .filter(|(name, _)| !["apiVersion", "kind", "status"].contains(&name.as_str()))
    {
        check.field(name, value, &SCHEMA, "")?;
    }
    Ok(check.newer)
}

/// A pod's field, such as `nodeSelector`, that stands beside the template and not in it.
pub fn check_beside_template(spec: &Value) -> Result<(), FieldError> {
    let of_pod = &resolved(&SCHEMA["properties"]["spec"])["properties"];
    // A Job has these too.
    let is_shared = |name: &str| ["activeDeadlineSeconds", "schedulingGroup"].contains(&name);
    for (name, _) in fields(spec, "") {
        let is_own = of_pod.get(name).is_none() || is_shared(name);
        let path = format_args!("spec.{name}");
        FieldError::ensure(is_own, path, "belongs under spec.template.spec")?;
    }
    Ok(())
}

/// A slip in a workload's field that decides how many pods there are, or how they are replaced.
pub fn check_spelling(spec: &Value) -> Result<(), FieldError> {
    const DECISIVE: [&str; 6] = [
        "completions",
        "parallelism",
        "replicas",
        "strategy",
        "updateStrategy",
        "volumeClaimTemplates",
    ];
    for (name, _) in fields(spec, "") {
        if let Some(meant) = misspelled(name, DECISIVE).filter(|meant| meant != name) {
            let problem = format!("unknown field; did you mean `{meant}`?");
            return Err(FieldError::new(format!("spec.{name}"), problem));
        }
    }
    Ok(())
}

fn resolved(schema: &Value) -> &Value {
    let reference = (schema["$ref"].as_str()).or(schema["allOf"][0]["$ref"].as_str());
    (reference.and_then(|it| SCHEMA.pointer(it.strip_prefix('#')?))).unwrap_or(schema)
}

struct FieldCheck {
    may_be_newer: bool,
    newer: Vec<String>,
}

impl FieldCheck {
    fn value(&mut self, value: &Value, schema: &Value, path: &str) -> Result<(), FieldError> {
        let schema = resolved(schema);
        let problem = match (schema["type"].as_str(), value) {
            (Some("object"), Value::Object(object)) => {
                return object
                    .iter()
                    .try_for_each(|(name, field)| self.field(name, field, schema, path));
            }
            (Some("array"), Value::Array(items)) => {
                let mut items = items.iter().enumerate();
                return items.try_for_each(|(index, item)| {
                    self.value(item, &schema["items"], &format!("{path}[{index}]"))
                });
            }
            (None, _)
            | (_, Value::Null)
            | (Some("string"), Value::String(_))
            | (Some("boolean"), Value::Bool(_)) => return Ok(()),
            (Some("integer"), Value::Number(number)) if !number.is_f64() => return Ok(()),
            (Some("string"), Value::Number(_) | Value::Bool(_)) => {
                format!("must be text, but reads as {value}; put it in quotes")
            }
            (Some("string"), _) => "must be text".to_owned(),
            (Some("boolean"), _) => "must be true or false".to_owned(),
            (Some("integer"), _) => "must be a whole number".to_owned(),
            (Some("array"), _) => "must be a list".to_owned(),
            (Some(_), _) => "must be an object".to_owned(),
        };
        Err(FieldError::new(path, problem))
    }

    fn field(
        &mut self,
        name: &str,
        value: &Value,
        parent: &Value,
        path: &str,
    ) -> Result<(), FieldError> {
        let path = format!("{path}{}{name}", if path.is_empty() { "" } else { "." });
        let Some(known) = parent["properties"].as_object() else {
            return self.value(value, &parent["additionalProperties"], &path);
        };
        if let Some(schema) = known.get(name) {
            return self.value(value, schema, &path);
        }
        let problem = match misspelled(name, known.keys().map(String::as_str)) {
            Some(meant) => format!("unknown field; did you mean `{meant}`?"),
            None if known.contains_key("requests") => {
                "unknown field; amounts go under `requests` or `limits`".to_owned()
            }
            None if FIELD_NAMES.contains(name) => {
                "unknown field at this level; check its indentation".to_owned()
            }
            None if !self.may_be_newer => "unknown field".to_owned(),
            None => {
                self.newer.push(path);
                return Ok(());
            }
        };
        Err(FieldError::new(path, problem))
    }
}
