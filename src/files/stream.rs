//! Files of API objects, item by item: a List of a whole cluster is one document of gigabytes.

use std::cell::RefCell;
use std::fmt;
use std::path::Path;
use std::sync::mpsc::{SyncSender, sync_channel};

use serde::de::{DeserializeSeed, Error, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::{Map, Value};

use super::{Dialect, FileError, parse, with_file};

const PIECES_IN_FLIGHT: usize = 256;
const STACK_BYTES: usize = 16 << 20;

/// Each holds JSON.
pub enum Piece {
    /// The fields of a list that come before its items.
    Head(String),
    Item(String),
    /// Ends each document: the whole of it, less the items that came before.
    Rest(String),
}

type Sender = SyncSender<Result<Piece, FileError>>;

thread_local! {
    /// The parsers pass no context to what they read from a stream of documents.
    static SENDER: RefCell<Option<Sender>> = const { RefCell::new(None) };
}

/// Parses on a thread of its own, which ends when the pieces are dropped. `-` is standard input.
pub fn stream(
    path: &Path,
    most_bytes: u64,
) -> Result<impl Iterator<Item = Result<Piece, FileError>> + use<>, FileError> {
    let ((sender, pieces), path) = (sync_channel(PIECES_IN_FLIGHT), path.to_owned());
    let read = move || {
        SENDER.set(Some(sender));
        let result = with_file(&path, most_bytes, |source, size| {
            parse::each_document(source, size, Dialect::Kubectl, |Rest(rest)| {
                send(Ok(Piece::Rest(json_of(rest))))
            })
        });
        if let Err(error) = result {
            send(Err(error));
        }
        SENDER.set(None);
    };
    let mut thread = Some(
        std::thread::Builder::new()
            .stack_size(STACK_BYTES)
            .spawn(read)?,
    );
    // A parser that has crashed must not look like the end of the file.
    let crash = std::iter::from_fn(move || {
        thread.take()?.join().err()?;
        Some(Err(std::io::Error::other("the parser failed on it").into()))
    });
    Ok(pieces.into_iter().chain(crash))
}

/// False once nobody listens.
fn send(piece: Result<Piece, FileError>) -> bool {
    SENDER.with_borrow(|sender| sender.as_ref().is_some_and(|it| it.send(piece).is_ok()))
}

/// As kubectl sends it on: Go writes `1e+06` and `2.0` as whole numbers.
fn json_of(mut value: Value) -> String {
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

struct Rest(Value);

impl<'de> Deserialize<'de> for Rest {
    fn deserialize<D: Deserializer<'de>>(reader: D) -> Result<Self, D::Error> {
        reader.deserialize_any(Document).map(Self)
    }
}

struct Document;

impl<'de> Visitor<'de> for Document {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<Value, E> {
        Ok(text.into())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, items: A) -> Result<Value, A::Error> {
        Items.visit_seq(items)?;
        Ok(Value::Array(Vec::new()))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Value, A::Error> {
        let mut fields = Map::new();
        while let Some(key) = map.next_key::<String>()? {
            // kubectl writes `kind` after `items`.
            let kind = fields.get("kind").and_then(Value::as_str);
            if key == "items" && kind.is_none_or(|kind| kind.ends_with("List")) {
                send(Ok(Piece::Head(json_of(fields.clone().into()))));
                map.next_value_seed(Items)?;
                fields.insert(key, Value::Array(Vec::new()));
            } else {
                fields.insert(key, map.next_value()?);
            }
        }
        Ok(fields.into())
    }
}

struct Items;

impl<'de> DeserializeSeed<'de> for Items {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, reader: D) -> Result<(), D::Error> {
        reader.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Items {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a list of items")
    }

    fn visit_unit<E: Error>(self) -> Result<(), E> {
        Ok(())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        while let Some(item) = items.next_element()? {
            if !send(Ok(Piece::Item(json_of(item)))) {
                return Err(Error::custom("nobody reads on"));
            }
        }
        Ok(())
    }
}
