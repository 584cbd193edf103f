//! config.schema.json, held to what `nodesift check` accepts.
//!
//! The program names the valid fields and values in its errors, so each place in the schema is
//! probed with a wrong one.

use std::collections::BTreeSet;
use std::process::Command;
use std::sync::LazyLock;

use nodesift::internals::{Config, REGISTRY, config_schema};
use serde_json::{Value, json};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");
const TEXT: &str = include_str!("../../config.schema.json");
static SCHEMA: LazyLock<Value> = LazyLock::new(|| serde_json::from_str(TEXT).unwrap());

fn resolved(schema: &Value) -> &Value {
    match schema["$ref"].as_str() {
        Some(to) => SCHEMA.pointer(&to[1..]).unwrap(),
        None if schema["anyOf"][1]["type"] == "null" => resolved(&schema["anyOf"][0]),
        None => schema,
    }
}

/// The values of an enumeration; those with descriptions are listed one by one.
fn choices(schema: &Value) -> BTreeSet<&str> {
    let described = schema["oneOf"].as_array().into_iter().flatten();
    described
        .flat_map(|one| one["const"].as_str())
        .chain(strings(&schema["enum"]))
        .collect()
}

fn strings(list: &Value) -> BTreeSet<&str> {
    list.as_array()
        .into_iter()
        .flatten()
        .flat_map(Value::as_str)
        .collect()
}

fn type_of(schema: &Value) -> Option<&str> {
    schema["type"].as_str().or(schema["type"][0].as_str())
}

/// The least that the schema accepts.
fn sample(schema: &Value) -> Value {
    let schema = resolved(schema);
    let field = |name: &str| (name.to_owned(), sample(&schema["properties"][name]));
    if let Some(choice) = choices(schema).first() {
        return json!(choice);
    }
    match type_of(schema) {
        Some("object") => Value::Object(
            strings(&schema["required"])
                .into_iter()
                .map(field)
                .collect(),
        ),
        Some("array") => json!([]),
        Some("string") => json!("1m"),
        Some("integer") => json!(1),
        Some("boolean") => json!(true),
        _ if schema["anyOf"].is_array() => sample(&schema["anyOf"][0]),
        _ => Value::Null,
    }
}

/// `whole` puts a value in this place of a config.
fn probe(schema: &Value, whole: &dyn Fn(Value) -> Value) {
    let error = |value: Value| {
        let error = Config::from_value(&whole(value)).err();
        error.map(|error| error.message).unwrap_or_default()
    };
    let (schema, least) = (resolved(schema), sample(schema));
    let place = whole(least.clone());
    let with = |name: &str, value: Value| {
        let mut object = least.clone();
        object[name] = value;
        object
    };
    let assert_offers = |message: String, names: BTreeSet<&str>| {
        assert!(message.starts_with("unknown "), "{place}: {message}");
        let offered = message.split('`').skip(3).step_by(2);
        assert_eq!(offered.collect::<BTreeSet<_>>(), names, "{place}");
    };
    let message = error(least.clone());
    let is_mistyped = ["invalid type", "missing field", "unknown field"]
        .iter()
        .any(|text| message.starts_with(text));
    assert!(!is_mistyped, "{place}: {message}");

    if *schema == SCHEMA["definitions"]["plugin"] {
        assert_eq!(
            strings(&schema["enum"]),
            REGISTRY.iter().map(|entry| entry.name).collect()
        );
    } else if !choices(schema).is_empty() {
        assert_offers(error(json!("?")), choices(schema));
    } else if schema["additionalProperties"] == false {
        let fields = schema["properties"]
            .as_object()
            .cloned()
            .unwrap_or_default();
        assert_offers(
            error(with("?", json!({}))),
            fields.keys().map(String::as_str).collect(),
        );
        // A policy reads podSelector only once its own arguments are good. Other selectors stand in.
        for (name, field) in fields.iter().filter(|(name, _)| *name != "podSelector") {
            probe(field, &|value| whole(with(name, value)));
        }
        for name in strings(&schema["required"]) {
            let mut lacking = least.clone();
            lab::merge(&mut lacking, json!({name: null}));
            assert_eq!(error(lacking), format!("missing field `{name}`"), "{place}");
        }
    } else if let Some(items) = schema.get("items") {
        probe(items, &|item| whole(json!([item])));
    }
    for case in schema["allOf"].as_array().into_iter().flatten() {
        for name in strings(&case["if"]["properties"]["name"]["enum"]) {
            probe(&case["then"]["properties"]["args"], &|args| {
                whole(json!({"name": name, "args": args}))
            });
        }
    }
}

#[test]
fn the_file_is_what_the_types_give() {
    if std::env::var_os("UPDATE_SCHEMA").is_some() {
        std::fs::write(format!("{ROOT}/config.schema.json"), config_schema()).unwrap();
    }
    let file = std::fs::read_to_string(format!("{ROOT}/config.schema.json")).unwrap();
    assert!(
        file == config_schema(),
        "run: UPDATE_SCHEMA=1 cargo test --test offline schema"
    );
}

#[test]
fn every_field_and_value_is_the_programs() {
    probe(&SCHEMA, &|config| config);
    let cases =
        &SCHEMA["properties"]["profiles"]["items"]["properties"]["pluginConfig"]["items"]["allOf"];
    let cases = cases.as_array().unwrap().iter();
    let covered = cases.flat_map(|case| strings(&case["if"]["properties"]["name"]["enum"]));
    assert_eq!(
        covered.collect::<BTreeSet<_>>(),
        strings(&SCHEMA["definitions"]["plugin"]["enum"])
    );
}

/// Helm checks values against a schema, so it serves as the validator.
#[test]
fn a_validator_takes_real_configs_and_refuses_a_misspelt_argument() {
    let chart = tempfile::tempdir().unwrap();
    let write = |name: &str, text: &str| std::fs::write(chart.path().join(name), text).unwrap();
    write(
        "Chart.yaml",
        "{apiVersion: v2, name: schema, version: 1.0.0}",
    );
    write("values.schema.json", TEXT);
    let complaint = |file: &std::path::Path| {
        let mut helm = Command::new(lab::programs::conda("helm", "kubernetes-helm"));
        let output = helm
            .arg("template")
            .arg(chart.path())
            .arg("--values")
            .arg(file)
            .output()
            .unwrap();
        (!output.status.success()).then(|| String::from_utf8(output.stderr).unwrap())
    };

    let entries = |folder: &str| {
        std::fs::read_dir(format!("{ROOT}/{folder}"))
            .unwrap()
            .map(|entry| entry.unwrap().path())
    };
    let recorded = entries("tests/data/cases").map(|case| case.join("config.json"));
    let files = entries("examples").chain(recorded);
    let configs: Vec<_> = files
        .filter(|file| Config::load(Some(file)).is_ok())
        .collect();
    assert!(configs.len() >= 9);
    for file in configs {
        assert_eq!(complaint(&file), None, "{}", file.display());
    }
    write(
        "bad.yaml",
        "profiles: [{pluginConfig: [{name: LoadAware, args: {treshold: 1}}]}]",
    );
    assert!(
        complaint(&chart.path().join("bad.yaml"))
            .unwrap()
            .contains("treshold")
    );
}
