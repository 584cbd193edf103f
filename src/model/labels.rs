//! Label sets.

use std::fmt;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use super::Sym;

/// Pairs sorted by key. Sets are small, so a scan that compares pointers beats a map.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, JsonSchema)]
#[schemars(with = "std::collections::BTreeMap<String, String>", description = "")]
pub struct Labels(Arc<[(Sym, Sym)]>);

impl Labels {
    #[inline]
    pub fn get(&self, key: &Sym) -> Option<&Sym> {
        let found = self.iter().find(|(known, _)| known == key);
        found.map(|(_, value)| value)
    }

    pub fn get_str(&self, key: &str) -> Option<&Sym> {
        let found = self.iter().find(|(known, _)| known.as_str() == key);
        found.map(|(_, value)| value)
    }

    pub fn text(&self, key: &str) -> Option<&str> {
        self.get_str(key).map(Sym::as_str)
    }

    pub fn iter(&self) -> std::slice::Iter<'_, (Sym, Sym)> {
        self.0.iter()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

/// Of two pairs with one key, the later wins.
impl FromIterator<(Sym, Sym)> for Labels {
    fn from_iter<I: IntoIterator<Item = (Sym, Sym)>>(pairs: I) -> Self {
        let mut pairs: Vec<_> = pairs.into_iter().collect();
        pairs.reverse();
        pairs.sort_by(|a, b| a.0.cmp(&b.0));
        pairs.dedup_by(|a, b| a.0 == b.0);
        Self(pairs.into())
    }
}

impl Serialize for Labels {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.iter().map(|(key, value)| (key, value)))
    }
}

impl<'de> Deserialize<'de> for Labels {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Pairs;

        impl<'de> de::Visitor<'de> for Pairs {
            type Value = Labels;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("keys with string values")
            }

            fn visit_map<A: de::MapAccess<'de>>(self, mut map: A) -> Result<Labels, A::Error> {
                std::iter::from_fn(|| map.next_entry::<Sym, Option<Sym>>().transpose())
                    .map(|entry| entry.map(|(key, value)| (key, value.unwrap_or_default())))
                    .collect()
            }
        }

        deserializer.deserialize_map(Pairs)
    }
}
