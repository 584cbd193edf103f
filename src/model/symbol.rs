//! Interned strings.

use std::fmt;
use std::ops::Deref;

use internment::ArcIntern;
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

/// A string that is stored once and freed with its last user. Equality and hashing look at the
/// pointer alone; order is that of the text.
#[derive(Clone, PartialEq, Eq, Hash, PartialOrd, Ord, JsonSchema)]
#[schemars(with = "String", description = "")]
pub struct Sym(ArcIntern<String>);

impl Sym {
    pub fn new(text: &str) -> Self {
        Self(ArcIntern::from_ref(text))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// The API writes "not set" as an absent field or as an empty string.
    pub fn non_empty(name: Option<Self>) -> Option<Self> {
        name.filter(|name| !name.is_empty())
    }
}

impl Default for Sym {
    fn default() -> Self {
        static EMPTY: std::sync::LazyLock<Sym> = std::sync::LazyLock::new(|| Sym::new(""));
        EMPTY.clone()
    }
}

impl Deref for Sym {
    type Target = str;

    fn deref(&self) -> &str {
        self.as_str()
    }
}

impl fmt::Display for Sym {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.as_str().fmt(f)
    }
}

impl fmt::Debug for Sym {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.as_str().fmt(f)
    }
}

impl Serialize for Sym {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self)
    }
}

impl<'de> Deserialize<'de> for Sym {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Text;

        impl de::Visitor<'_> for Text {
            type Value = Sym;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a string")
            }

            fn visit_str<E>(self, text: &str) -> Result<Sym, E> {
                Ok(Sym::new(text))
            }
        }

        deserializer.deserialize_str(Text)
    }
}
