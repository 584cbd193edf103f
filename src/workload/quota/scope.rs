//! Which pods a quota applies to.

use serde_json::Value;

use super::amounts::{MUST_BE_STATED, states};
use crate::model::api_struct;
use crate::model::json::{containers, items, text};

api_struct! {
    pub struct Scope {
        scope_name: String,
        operator: String,
        values: Vec<String>,
    }
}

impl Scope {
    /// For an entry of `spec.scopes`.
    pub fn named(scope_name: String) -> Self {
        Self {
            scope_name,
            ..Self::default()
        }
    }

    pub fn covers(&self, pod: &Value) -> bool {
        let spec = &pod["spec"];
        let asks = |holder: &Value| MUST_BE_STATED.iter().any(|name| states(holder, name));
        let is_best_effort = || !containers(pod).chain([spec]).any(asks);
        let class = text(spec, "/priorityClassName");
        match (self.scope_name.as_str(), self.operator.as_str()) {
            ("Terminating", _) => !spec["activeDeadlineSeconds"].is_null(),
            ("NotTerminating", _) => spec["activeDeadlineSeconds"].is_null(),
            ("BestEffort", _) => is_best_effort(),
            ("NotBestEffort", _) => !is_best_effort(),
            ("PriorityClass", "In") => self.values.iter().any(|it| it == class),
            ("PriorityClass", "NotIn") => self.values.iter().all(|it| it != class),
            ("PriorityClass", "DoesNotExist") => class.is_empty(),
            ("PriorityClass", _) => !class.is_empty(),
            ("CrossNamespacePodAffinity", _) => names_namespaces(&spec["affinity"]),
            _ => false,
        }
    }
}

fn names_namespaces(affinity: &Value) -> bool {
    match affinity {
        Value::Array(all) => all.iter().any(names_namespaces),
        Value::Object(fields) => {
            affinity["namespaceSelector"].is_object()
                || !items(affinity, "/namespaces").is_empty()
                || fields.values().any(names_namespaces)
        }
        _ => false,
    }
}
