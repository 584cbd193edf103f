//! Generates config.schema.json from the types that read the config.

use schemars::generate::SchemaSettings;
use schemars::transform::{RecursiveTransform, Transform};
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde_json::{Map, Value, json};

use super::Document;
use super::profile::{PluginSet, Point};
use crate::model::json::items;
use crate::plugins::REGISTRY;

/// Draft 7 is the newest that all editors and Helm read.
fn generator() -> SchemaGenerator {
    let settings = SchemaSettings::draft07().with(|settings| settings.inline_subschemas = true);
    settings.into_generator()
}

pub fn generate() -> String {
    let names: Vec<_> = REGISTRY.iter().map(|plugin| plugin.name).collect();
    let mut schema = generator().into_root_schema_for::<Option<Document>>();
    let plugin_set = generator().subschema_for::<Option<PluginSet>>();
    schema.insert("title".into(), "nodesift config".into());
    schema.insert(
        "definitions".into(),
        json!({"plugin": {"enum": names}, "pluginSet": plugin_set}),
    );
    RecursiveTransform(drop_internals).transform(&mut schema);
    format!("{:#}\n", schema.as_value())
}

/// What says more about a Rust type than about the file. Many defaults are filled in later.
fn drop_internals(schema: &mut Schema) {
    schema.remove("default");
    schema.remove("format");
    if let Some(Value::Object(fields)) = schema.get_mut("properties") {
        fields.remove("unknown");
    }
}

pub(super) fn plugin_name(_: &mut SchemaGenerator) -> Schema {
    Schema::new_ref("#/definitions/plugin".into())
}

pub(super) fn version(_: &mut SchemaGenerator) -> Schema {
    json_schema!({"type": ["string", "number", "null"], "pattern": "^v?1[.][0-9]+"})
}

pub(super) fn allow_wildcard(list: &mut Schema) {
    if let Some(name) = list.pointer_mut("/items/properties/name") {
        *name = json!({"anyOf": [name, {"enum": ([&["*"], crate::plugins::RETIRED_PLUGINS].concat())}]});
    }
}

pub(super) fn plugin_sets(generator: &mut SchemaGenerator) -> Schema {
    let points = Point::json_schema(generator);
    let names = items(points.as_value(), "/enum").iter();
    let set = |name: &str| (name.to_owned(), json!({"$ref": "#/definitions/pluginSet"}));
    let sets: Map<_, _> = names.filter_map(Value::as_str).map(set).collect();
    json_schema!({"type": ["object", "null"], "additionalProperties": false, "properties": sets})
}

/// Makes the shape of `args` depend on `name`.
pub(super) fn add_arguments(entry: &mut Schema) {
    let mut cases: Vec<(Vec<&str>, Schema)> = Vec::new();
    for plugin in REGISTRY {
        let mut args = (plugin.schema)(&mut generator());
        args.insert("type".into(), json!(["object", "null"]));
        // Profiles pasted from kube-scheduler may name the type of their arguments.
        let of_type = json!({"^(apiVersion|kind)$": {}});
        args.insert("patternProperties".into(), of_type);
        match cases.iter_mut().find(|(_, known)| *known == args) {
            Some((names, _)) => names.push(plugin.name),
            None => cases.push((vec![plugin.name], args)),
        }
    }
    let case = |(names, args)| json!({"if": {"properties": {"name": {"enum": names}}}, "then": {"properties": {"args": args}}});
    entry.insert("allOf".into(), cases.into_iter().map(case).collect());
}
