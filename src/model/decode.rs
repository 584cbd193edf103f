//! Reading JSON as Go does for API objects, and strictly for configuration.

use std::cell::Cell;
use std::fmt;
use std::marker::PhantomData;
use std::ops::RangeInclusive;

use crate::text::joined;
use serde::de::{self, DeserializeOwned, DeserializeSeed, IgnoredAny, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};

/// A value that cannot be used, and where it is.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{path}{}{message}", if path.is_empty() { "" } else { ": " })]
pub struct FieldError {
    pub path: String,
    pub message: String,
}

impl FieldError {
    pub fn new(path: impl Into<String>, message: impl Into<String>) -> Self {
        Self {
            path: path.into(),
            message: message.into(),
        }
    }

    /// Fails with this problem unless the condition holds.
    pub fn ensure(holds: bool, path: impl ToString, problem: &str) -> Result<(), Self> {
        if holds {
            return Ok(());
        }
        Err(Self::new(path.to_string(), problem))
    }

    pub fn check_range<T: PartialOrd + fmt::Display>(
        path: &str,
        value: T,
        range: RangeInclusive<T>,
    ) -> Result<(), Self> {
        if range.contains(&value) {
            return Ok(());
        }
        let problem = format!("must be from {} to {}", range.start(), range.end());
        Err(Self::new(path, problem))
    }

    /// The same error, seen from the object that holds this one at `parent`.
    pub fn under(mut self, parent: impl fmt::Display) -> Self {
        let is_field = !self.path.is_empty() && !self.path.starts_with('[');
        let dot = if is_field { "." } else { "" };
        self.path = format!("{parent}{dot}{}", self.path);
        self
    }

    fn located(error: &serde_path_to_error::Error<serde_json::Error>) -> Self {
        let path = error.path().to_string();
        let mut message = error.inner().to_string();
        // Positions refer to an excerpt or a conversion of what the user wrote.
        if let Some(position) = message.rfind(" at line ") {
            message.truncate(position);
        }
        if let Some((problem, expected)) = message.rsplit_once(", expected ") {
            match expected {
                "i32" | "i64" => message = format!("{problem}, expected a whole number"),
                "u8" | "u16" | "u32" | "u64" | "usize" => {
                    message = format!("{problem}, expected a whole number in range")
                }
                _ => {}
            }
        }
        let path = if path == "." { "" } else { &path };
        Self::new(path, shortened(message))
    }
}

/// Messages quote the bad value, which can be as long as the request.
fn shortened(mut message: String) -> String {
    const LONGEST: usize = 600;
    if message.len() > LONGEST {
        message.truncate(message.floor_char_boundary(LONGEST));
        message.push_str("...");
    }
    message
}

/// Records fields or values that nodesift does not know, as in "nodeAffinity field foo".
pub fn note_unmodelled(unmodelled: &mut Vec<String>, what: impl fmt::Display, names: &[String]) {
    unmodelled.extend(names.iter().map(|name| format!("{what} {name}")));
}

/// Reads an API object. The path to a bad field costs a second pass, so only failures pay for it.
pub fn decode<'de, T: Deserialize<'de>>(json: &'de str) -> Result<T, FieldError> {
    serde_json::from_str(json).map_err(|first| {
        let mut reader = serde_json::Deserializer::from_str(json);
        match serde_path_to_error::deserialize::<_, T>(&mut reader) {
            Err(error) => FieldError::located(&error),
            Ok(_) => FieldError::new("", first.to_string()),
        }
    })
}

thread_local! {
    /// Configuration embeds API types such as selectors, and serde passes no context down to them.
    static STRICT: Cell<bool> = const { Cell::new(false) };
}

/// Reads configuration: an unknown field is an error, inside API types too.
pub fn decode_strictly<T: DeserializeOwned>(value: &serde_json::Value) -> Result<T, FieldError> {
    let before = STRICT.replace(true);
    let result = serde_path_to_error::deserialize(value);
    STRICT.set(before);
    result.map_err(|error| {
        let mut error = FieldError::located(&error);
        if error.message.starts_with("unknown ") {
            let mut quoted = error.message.split('`').skip(1).step_by(2);
            if let Some(hint) = quoted.next().and_then(|given| nearest(given, quoted)) {
                error.message = format!("{}; did you mean `{hint}`?", error.message);
            }
        }
        error
    })
}

/// The valid name that is most like `given`.
pub fn nearest<'a>(given: &str, valid: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let given: String = given.to_lowercase().chars().take(100).collect();
    let likeness = |name: &str| strsim::jaro_winkler(&given, &name.to_lowercase());
    (valid.into_iter()).max_by(|a, b| likeness(a).total_cmp(&likeness(b)))
}

/// The valid name of which `given` is a slip of the pen, if any.
pub fn misspelled<'a>(given: &str, valid: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let start: String = given.to_lowercase().chars().take(100).collect();
    let edits = |name: &str| strsim::damerau_levenshtein(&start, &name.to_lowercase());
    let best = valid.into_iter().min_by_key(|name| edits(name))?;
    (edits(best) <= (best.len() / 4).clamp(1, 3)).then_some(best)
}

/// The end of a message about an unknown name; empty if no known name is like it.
pub fn did_you_mean(similar: Option<impl fmt::Display>) -> String {
    similar.map_or_else(String::new, |name| format!("; did you mean {name}?"))
}

/// Declares structs that read as Go's would: keys in any letter case, `null` as absent, unknown
/// keys ignored. `node_name` reads `nodeName`, and `type_` reads `type`. A last line `..name`
/// collects the unknown keys.
macro_rules! api_struct {
    ($(
        $(#[$attribute:meta])*
        $visibility:vis struct $name:ident $(<$lifetime:lifetime>)? {
            $($(#[$field_attribute:meta])* $field:ident: $type:ty,)*
            $(..$unknown:ident)?
        }
    )*) => {$(
        $(#[$attribute])*
        #[derive(Default)]
        $visibility struct $name $(<$lifetime>)? {
            $($(#[$field_attribute])* pub $field: $type,)*
            $(pub $unknown: Vec<String>,)?
        }

        impl<'de $(: $lifetime, $lifetime)?> $crate::model::support::ApiStruct<'de>
            for $name $(<$lifetime>)?
        {
            const FIELDS: &'static [&'static str] = &[$(stringify!($field)),*];

            fn read_field<A: serde::de::MapAccess<'de>>(
                &mut self,
                index: usize,
                map: &mut A,
            ) -> Result<(), A::Error> {
                let mut indexes = 0..;
                $(if indexes.next() == Some(index) {
                    self.$field = map.next_value::<Option<$type>>()?.unwrap_or_default();
                })*
                Ok(())
            }

            $(fn note_unknown(&mut self, key: &str) {
                self.$unknown.push(key.to_owned());
            })?
        }

        impl<'de $(: $lifetime, $lifetime)?> serde::Deserialize<'de> for $name $(<$lifetime>)? {
            fn deserialize<D: serde::Deserializer<'de>>(reader: D) -> Result<Self, D::Error> {
                $crate::model::support::read_struct(reader)
            }
        }
    )*};
}
pub(crate) use api_struct;

pub trait ApiStruct<'de>: Default {
    const FIELDS: &'static [&'static str];

    fn read_field<A: MapAccess<'de>>(&mut self, index: usize, map: &mut A) -> Result<(), A::Error>;

    fn note_unknown(&mut self, _key: &str) {}
}

pub fn read_struct<'de, T: ApiStruct<'de>, D: Deserializer<'de>>(reader: D) -> Result<T, D::Error> {
    reader.deserialize_map(Fields(PhantomData))
}

struct Fields<T>(PhantomData<T>);

impl<'de, T: ApiStruct<'de>> Visitor<'de> for Fields<T> {
    type Value = T;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<T, A::Error> {
        let mut value = T::default();
        while let Some(field) = map.next_key_seed(Key(&mut value))? {
            match field {
                Some(index) => value.read_field(index, &mut map)?,
                None => drop(map.next_value::<IgnoredAny>()?),
            }
        }
        Ok(value)
    }
}

/// Reads a key as the index of its field.
struct Key<'a, T>(&'a mut T);

impl<'de, T: ApiStruct<'de>> DeserializeSeed<'de> for Key<'_, T> {
    type Value = Option<usize>;

    fn deserialize<D: Deserializer<'de>>(self, reader: D) -> Result<Self::Value, D::Error> {
        reader.deserialize_str(self)
    }
}

impl<'de, T: ApiStruct<'de>> Visitor<'de> for Key<'_, T> {
    type Value = Option<usize>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a field name")
    }

    fn visit_str<E: de::Error>(self, key: &str) -> Result<Self::Value, E> {
        let index = T::FIELDS.iter().position(|field| names_field(key, field));
        if index.is_none() {
            if STRICT.get() {
                return Err(E::custom(unknown_field(key, T::FIELDS)));
            }
            self.0.note_unknown(key);
        }
        Ok(index)
    }
}

fn names_field(key: &str, field: &str) -> bool {
    let letters = field.bytes().filter(|&byte| byte != b'_');
    let given = key.bytes().map(|byte| byte.to_ascii_lowercase());
    key.len() <= field.len() && given.eq(letters)
}

fn unknown_field(key: &str, fields: &[&str]) -> String {
    let camel_case = |field: &&str| {
        let mut words = field.split('_');
        let mut name = words.next().unwrap_or_default().to_owned();
        for (initial, rest) in words.filter_map(|word| word.split_at_checked(1)) {
            name.push_str(&initial.to_uppercase());
            name.push_str(rest);
        }
        format!("`{name}`")
    };
    let valid = joined(fields.iter().map(camel_case), ", ");
    format!("unknown field `{key}`, expected one of {valid}")
}

#[cfg(test)]
mod tests {
    use super::*;

    api_struct! {
        #[derive(Debug, PartialEq)]
        struct Sample {
            node_name: String,
            ports: Vec<u16>,
            ..unknown
        }
    }

    #[test]
    fn keys_match_in_any_case_and_null_is_absent() {
        let sample: Sample = decode(r#"{"NODENAME": "a", "ports": null, "new": [1]}"#).unwrap();
        assert_eq!(
            sample,
            Sample {
                node_name: "a".into(),
                ports: vec![],
                unknown: vec!["new".into()]
            }
        );
    }

    #[test]
    fn an_error_names_the_field() {
        let error = decode::<Sample>(r#"{"ports": [1, "x"]}"#).unwrap_err();
        assert_eq!(
            error.to_string(),
            r#"ports[1]: invalid type: string "x", expected a whole number in range"#
        );
    }

    #[test]
    fn strict_reading_offers_the_nearest_name() {
        let error = decode_strictly::<Sample>(&serde_json::json!({"nodName": "a"})).unwrap_err();
        assert!(
            error.message.ends_with("did you mean `nodeName`?"),
            "{error}"
        );
    }
}
