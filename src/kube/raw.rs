//! A watched object of any kind, left as text so that one bad object cannot fail a list.

use std::borrow::Cow;
use std::fmt;

use kube::api::{ApiResource, ObjectMeta};
use serde::de::{DeserializeSeed, Error, IgnoredAny, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use crate::model::{Kind, ObjectKey, api_struct};

#[derive(Clone, Debug)]
pub struct Raw {
    /// Holds only the resource version, which is all that the watcher reads.
    meta: ObjectMeta,
    json: Box<RawValue>,
}

api_struct! {
    struct Envelope {
        metadata: Identity,
    }

    pub struct Identity {
        name: String,
        namespace: String,
        uid: String,
    }
}

impl Identity {
    pub fn key(&self, kind: Kind) -> ObjectKey {
        ObjectKey::new(kind, &self.namespace, &self.name, &self.uid)
    }
}

impl Raw {
    pub fn json(&self) -> &str {
        self.json.get()
    }

    pub fn revision(&self) -> u64 {
        let version = self.meta.resource_version.as_deref();
        version.and_then(|text| text.parse().ok()).unwrap_or(0)
    }

    pub fn identity(&self) -> Identity {
        let envelope = serde_json::from_str::<Envelope>(self.json());
        envelope.unwrap_or_default().metadata
    }
}

impl<'de> Deserialize<'de> for Raw {
    fn deserialize<D: Deserializer<'de>>(reader: D) -> Result<Self, D::Error> {
        let json = Box::<RawValue>::deserialize(reader)?;
        let mut meta = ObjectMeta::default();
        let search = Search {
            path: &["metadata", "resourceVersion"],
            found: &mut meta.resource_version,
        };
        let _ = search.deserialize(&*json);
        Ok(Self { meta, json })
    }
}

/// Reads an object only as far as one string. An error is serde's one way to stop early, so the
/// outcome is in `found` alone.
struct Search<'a> {
    path: &'a [&'a str],
    found: &'a mut Option<String>,
}

impl<'de> DeserializeSeed<'de> for Search<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, reader: D) -> Result<(), D::Error> {
        if self.path.is_empty() {
            *self.found = Deserialize::deserialize(reader)?;
            return Err(D::Error::custom("done"));
        }
        reader.deserialize_map(self)
    }
}

impl<'de> Visitor<'de> for Search<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        while let Some(key) = map.next_key::<&str>()? {
            if let Some(path) = self.path.strip_prefix(&[key]) {
                return map.next_value_seed(Search { path, ..self });
            }
            map.next_value::<IgnoredAny>()?;
        }
        Ok(())
    }
}

impl kube::Resource for Raw {
    type DynamicType = ApiResource;
    type Scope = kube::core::DynamicResourceScope;

    fn kind(resource: &ApiResource) -> Cow<'_, str> {
        resource.kind.as_str().into()
    }

    fn group(resource: &ApiResource) -> Cow<'_, str> {
        resource.group.as_str().into()
    }

    fn version(resource: &ApiResource) -> Cow<'_, str> {
        resource.version.as_str().into()
    }

    fn plural(resource: &ApiResource) -> Cow<'_, str> {
        resource.plural.as_str().into()
    }

    fn meta(&self) -> &ObjectMeta {
        &self.meta
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.meta
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_version_is_the_objects_own_wherever_it_stands() {
        let version = |json| {
            let raw: Raw = serde_json::from_str(json).unwrap();
            assert_eq!(raw.json(), json);
            raw.meta.resource_version
        };
        let late = r#"{"spec": {"metadata": {"resourceVersion": "1"}}, "resourceVersion": "2",
            "metadata": {"labels": {"resourceVersion": "3"}, "resourceVersion": "4", "name": 5}}"#;
        assert_eq!(version(late).as_deref(), Some("4"));
        assert_eq!(version(r#"{"metadata": {"name": "a"}}"#), None);
        assert_eq!(version(r#"{"metadata": {"resourceVersion": 7}}"#), None);
        assert_eq!(version("[]"), None);
    }
}
