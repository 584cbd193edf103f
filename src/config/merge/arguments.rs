//! What plugin arguments mean, so that two spellings of the same compare equal.

use serde_json::{Value, json};

/// An argument of one of kube-scheduler's own plugins.
pub struct Argument {
    pub plugin: &'static str,
    pub name: &'static str,
    pub only_scores: bool,
    /// As JSON.
    default: &'static str,
}

const fn general(plugin: &'static str, name: &'static str, default: &'static str) -> Argument {
    Argument {
        plugin,
        name,
        only_scores: false,
        default,
    }
}

const fn scoring(plugin: &'static str, name: &'static str, default: &'static str) -> Argument {
    Argument {
        only_scores: true,
        ..general(plugin, name, default)
    }
}

#[rustfmt::skip]
pub const ARGUMENTS: [Argument; 15] = [
    general("DefaultPreemption", "minCandidateNodesAbsolute", "100"),
    general("DefaultPreemption", "minCandidateNodesPercentage", "10"),
    general("DynamicResources", "bindingTimeout", r#""10m""#),
    general("DynamicResources", "filterTimeout", r#""10s""#),
    scoring("InterPodAffinity", "hardPodAffinityWeight", "1"),
    scoring("InterPodAffinity", "ignorePreferredTermsOfExistingPods", "false"),
    general("NodeAffinity", "addedAffinity", "null"),
    scoring("NodeResourcesBalancedAllocation", "resources", "null"),
    general("NodeResourcesFit", "ignoredResourceGroups", "null"),
    general("NodeResourcesFit", "ignoredResources", "null"),
    scoring("NodeResourcesFit", "scoringStrategy", "null"),
    general("PodTopologySpread", "defaultConstraints", "null"),
    general("PodTopologySpread", "defaultingType", r#""System""#),
    general("VolumeBinding", "bindTimeoutSeconds", "600"),
    scoring("VolumeBinding", "shape", r#"[{"utilization": 0, "score": 10}, {"utilization": 100}]"#),
];

pub fn find(plugin: &str, name: &str) -> Option<&'static Argument> {
    (ARGUMENTS.iter()).find(|known| known.plugin == plugin && known.name == name)
}

impl Argument {
    /// The same for any two values that act alike. `None` stands for the default.
    pub fn meaning(&self, given: Option<&Value>) -> Value {
        let value = match given.map_or(Value::Null, tidy) {
            Value::Null => serde_json::from_str(self.default).unwrap_or_default(),
            value => value,
        };
        tidy(&match self.name {
            "scoringStrategy" => strategy(&value),
            "resources" => resources(&value),
            "defaultConstraints" => each(&value, constraint),
            "shape" => shape(&value),
            "bindingTimeout" | "filterTimeout" => duration(&value).unwrap_or(value),
            _ => value,
        })
    }
}

/// Makes empty values null and drops them. Sorts lists, since no argument depends on their order.
fn tidy(value: &Value) -> Value {
    let tidied = match value {
        Value::Array(items) => {
            let mut items: Vec<_> = items.iter().map(tidy).collect();
            items.sort_by_cached_key(Value::to_string);
            Value::Array(items)
        }
        Value::Object(fields) => {
            let fields = fields.iter().map(|(name, it)| (name.clone(), tidy(it)));
            Value::Object(fields.filter(|(_, field)| !field.is_null()).collect())
        }
        other => other.clone(),
    };
    if [json!([]), json!({}), json!("")].contains(&tidied) {
        Value::Null
    } else {
        tidied
    }
}

fn each(list: &Value, meaning: fn(&Value) -> Value) -> Value {
    list.as_array().into_iter().flatten().map(meaning).collect()
}

fn field_or(object: &Value, name: &str, default: impl Into<Value>) -> Value {
    object.get(name).cloned().unwrap_or_else(|| default.into())
}

fn strategy(given: &Value) -> Value {
    let kind = field_or(given, "type", "LeastAllocated");
    let has_shape = kind == "RequestedToCapacityRatio";
    let points = has_shape.then(|| shape(&given["requestedToCapacityRatio"]["shape"]));
    json!({"type": kind, "resources": resources(&given["resources"]), "shape": points})
}

fn resources(given: &Value) -> Value {
    let defaults = json!([{"name": "cpu"}, {"name": "memory"}]);
    let weighted = |it: &Value| json!({"name": it["name"], "weight": it["weight"].as_u64().unwrap_or(1).max(1)});
    each(if given.is_null() { &defaults } else { given }, weighted)
}

fn shape(given: &Value) -> Value {
    let point = |it: &Value| json!({"utilization": field_or(it, "utilization", 0), "score": field_or(it, "score", 0)});
    each(given, point)
}

fn constraint(given: &Value) -> Value {
    let mut whole =
        json!({"minDomains": 1, "nodeAffinityPolicy": "Honor", "nodeTaintsPolicy": "Ignore"});
    for (name, field) in given.as_object().into_iter().flatten() {
        whole[name] = field.clone();
    }
    whole
}

fn duration(given: &Value) -> Option<Value> {
    let duration = humantime::parse_duration(given.as_str()?).ok()?;
    Some(duration.as_secs_f64().into())
}
