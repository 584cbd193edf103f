//! Reading and editing objects as JSON values, whatever shape they turn out to have.

use serde_json::{Map, Value};

pub const CONTAINER_LISTS: [&str; 2] = ["/spec/initContainers", "/spec/containers"];
/// The field of an affinity that holds its hard terms.
pub const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";

/// The string at a JSON pointer; empty if there is none.
pub fn text<'a>(value: &'a Value, pointer: &str) -> &'a str {
    let found = value.pointer(pointer).and_then(Value::as_str);
    found.unwrap_or_default()
}

/// A string without its quotes, and anything else as JSON.
pub fn unquoted(value: &Value) -> String {
    (value.as_str()).map_or_else(|| value.to_string(), str::to_owned)
}

/// That of an object's metadata, or of a reference to an object.
pub fn namespace(metadata: &Value) -> &str {
    match text(metadata, "/namespace") {
        "" => "default",
        namespace => namespace,
    }
}

pub fn items<'a>(value: &'a Value, pointer: &str) -> &'a [Value] {
    let list = value.pointer(pointer).and_then(Value::as_array);
    list.map_or(&[], Vec::as_slice)
}

/// Those of a pod or a template, its init containers too.
pub fn containers(pod: &Value) -> impl Iterator<Item = &Value> {
    CONTAINER_LISTS.iter().flat_map(|list| items(pod, list))
}

pub fn items_mut<'a>(value: &'a mut Value, pointer: &str) -> &'a mut [Value] {
    let list = value.pointer_mut(pointer).and_then(Value::as_array_mut);
    list.map_or(&mut [], Vec::as_mut_slice)
}

pub fn fields<'a>(
    value: &'a Value,
    pointer: &str,
) -> impl Iterator<Item = (&'a String, &'a Value)> + use<'a> {
    let object = value.pointer(pointer).and_then(Value::as_object);
    object.into_iter().flatten()
}

/// The field at a path of keys, made null if it is absent.
pub fn entry<'a>(value: &'a mut Value, path: &[&str]) -> &'a mut Value {
    path.iter().fold(value, |parent, key| {
        if !parent.is_object() {
            *parent = Map::new().into();
        }
        &mut parent[key]
    })
}

pub fn set(value: &mut Value, path: &[&str], new: impl Into<Value>) {
    *entry(value, path) = new.into();
}

pub fn set_name(object: &mut Value, namespace: &str, name: &str) {
    set(object, &["metadata", "namespace"], namespace);
    set(object, &["metadata", "name"], name);
}

/// Sets a field that has no value yet.
pub fn set_default(value: &mut Value, path: &[&str], default: impl Into<Value>) {
    let field = entry(value, path);
    if field.is_null() {
        *field = default.into();
    }
}

pub fn push(value: &mut Value, path: &[&str], item: Value) {
    match entry(value, path) {
        Value::Array(items) => items.push(item),
        other => *other = vec![item].into(),
    }
}

/// Takes these keys out of the object at a JSON pointer.
pub fn remove(value: &mut Value, pointer: &str, keys: &[&str]) {
    if let Some(Value::Object(object)) = value.pointer_mut(pointer) {
        object.retain(|key, _| !keys.contains(&key.as_str()));
    }
}
