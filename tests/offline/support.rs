//! What the offline tests share.

use std::path::{Path, PathBuf};

use serde_json::Value;

pub const BINARY: &str = env!("CARGO_BIN_EXE_nodesift");

pub fn data(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("tests/data")
        .join(path)
}

pub fn read_json(path: &Path) -> Value {
    serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap()
}

/// The names that a filter reply lets through, sorted.
#[track_caller]
pub fn passed(reply: &Value) -> Vec<&str> {
    assert_eq!(reply["Error"], "", "{reply}");
    let mut names: Vec<_> = match reply["NodeNames"].as_array() {
        Some(names) => names.iter().map(|name| name.as_str().unwrap()).collect(),
        None => reply["Nodes"]["items"]
            .as_array()
            .unwrap()
            .iter()
            .map(lab::name_of)
            .collect(),
    };
    names.sort_unstable();
    names
}

/// Serves a snapshot of these objects.
pub fn serve(config: &Value, objects: impl IntoIterator<Item = Value>) -> lab::Nodesift {
    let file = tempfile::NamedTempFile::with_suffix(".json").unwrap();
    let list = serde_json::json!({"kind": "List", "items": Value::from_iter(objects)});
    std::fs::write(&file, list.to_string()).unwrap();
    lab::Nodesift::start(
        BINARY,
        config,
        &["--snapshot".as_ref(), file.path()] as &[&Path],
    )
}
