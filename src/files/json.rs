//! JSON documents, with the items of a list one by one.

use std::fmt;
use std::io::Read;

use serde::Deserializer;
use serde::de::{DeserializeSeed, Error, MapAccess, SeqAccess, Visitor};
use serde_json::{Map, Value};

use super::{FileError, Sink};

pub(super) fn read(text: impl Read, sink: &mut Sink) -> Result<(), FileError> {
    let mut reader = serde_json::Deserializer::from_reader(text);
    while let Err(more) = reader.end() {
        let document = match sink.splits_lists {
            _ if more.is_io() => return Err(more.into()),
            true => Split {
                sink,
                is_document: true,
            }
            .deserialize(&mut reader)?,
            false => serde::Deserialize::deserialize(&mut reader)?,
        };
        if !sink.end_document(document) {
            break;
        }
    }
    Ok(())
}

/// A document or its `items`, less the items that go to the sink.
struct Split<'a, 's> {
    sink: &'a mut Sink<'s>,
    is_document: bool,
}

impl<'de> DeserializeSeed<'de> for Split<'_, '_> {
    type Value = Value;

    fn deserialize<D: Deserializer<'de>>(self, reader: D) -> Result<Value, D::Error> {
        reader.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Split<'_, '_> {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object or a list")
    }

    fn visit_unit<E: Error>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Value, A::Error> {
        while let Some(item) = items.next_element()? {
            if !self.sink.item(item) {
                return Err(Error::custom("nobody reads on"));
            }
        }
        Ok(Value::Array(Vec::new()))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Value, A::Error> {
        let (mut fields, sink) = (Map::new(), self.sink);
        while let Some(key) = map.next_key::<String>()? {
            let value = match self.is_document && sink.starts_items(&key, &fields) {
                true => map.next_value_seed(Split {
                    sink,
                    is_document: false,
                })?,
                false => map.next_value()?,
            };
            fields.insert(key, value);
        }
        Ok(fields.into())
    }
}
