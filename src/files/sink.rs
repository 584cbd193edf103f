//! Where the parsers send what they read. A List of a whole cluster is one document of gigabytes, so
//! it can be sent item by item.

use serde_json::{Map, Value};

/// Each holds JSON.
pub enum Piece {
    /// The fields of a list that come before its items.
    Head(String),
    Item(String),
    /// Ends each document: the whole of it, less the items that came before.
    Rest(String),
}

pub(super) struct Sink<'a> {
    pub splits_lists: bool,
    /// Returns whether it wants more.
    pub take: &'a mut dyn FnMut(Piece) -> bool,
}

impl Sink<'_> {
    /// False once no more is wanted.
    pub fn item(&mut self, item: Value) -> bool {
        (self.take)(Piece::Item(json_of(item)))
    }

    /// Passes over an empty one. False once no more is wanted.
    pub fn end_document(&mut self, rest: Value) -> bool {
        rest.is_null() || (self.take)(Piece::Rest(json_of(rest)))
    }

    /// Whether this key of a document holds items to be sent one by one. If so, sends the head.
    pub fn starts_items(&mut self, key: &str, head: &Map<String, Value>) -> bool {
        // kubectl writes `kind` after `items`.
        let kind = head.get("kind").and_then(Value::as_str);
        let is_list =
            self.splits_lists && key == "items" && kind.is_none_or(|it| it.ends_with("List"));
        if is_list {
            (self.take)(Piece::Head(json_of(head.clone().into())));
        }
        is_list
    }
}

/// As kubectl sends it on: Go writes `1e+06` and `2.0` as whole numbers.
pub(super) fn json_of(mut value: Value) -> String {
    fn make_whole(value: &mut Value) {
        match value {
            Value::Array(items) => items.iter_mut().for_each(make_whole),
            Value::Object(fields) => fields.values_mut().for_each(make_whole),
            Value::Number(number) if number.is_f64() => {
                let is_whole = |it: &f64| it.fract() == 0.0 && it.abs() < i64::MAX as f64;
                if let Some(whole) = number.as_f64().filter(is_whole) {
                    *value = (whole as i64).into();
                }
            }
            _ => {}
        }
    }
    make_whole(&mut value);
    value.to_string()
}
