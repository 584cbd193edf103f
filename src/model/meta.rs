//! Object metadata.

use jiff::Timestamp;
use serde_json::value::RawValue;

use super::{FieldError, Labels, Sym, api_struct, decode};

api_struct! {
    pub struct Meta<'a> {
        name: String,
        namespace: Option<Sym>,
        uid: String,
        resource_version: String,
        generation: i64,
        labels: Labels,
        /// Large and seldom needed, so read on demand.
        annotations: Option<&'a RawValue>,
        owner_references: Vec<Owner>,
        creation_timestamp: Option<Timestamp>,
        deletion_timestamp: Option<Timestamp>,
    }

    #[derive(Clone, Debug, PartialEq, Eq, Hash)]
    pub struct Owner {
        api_version: Sym,
        kind: Sym,
        name: Sym,
        uid: Sym,
        controller: bool,
    }
}

/// An object's resourceVersion, which grows with each write to it; 0 if it has none.
pub type Version = u64;

pub fn version_of(json: &str) -> Version {
    api_struct! {
        struct Document {
            metadata: Metadata,
        }

        struct Metadata {
            resource_version: String,
        }
    }
    let Document { metadata } = decode(json).unwrap_or_default();
    metadata.resource_version.parse().unwrap_or_default()
}

impl Meta<'_> {
    pub fn namespace(&self) -> Sym {
        Sym::non_empty(self.namespace.clone()).unwrap_or_else(|| Sym::new("default"))
    }

    pub fn annotations(&self) -> Result<Labels, FieldError> {
        let read = |json: &RawValue| decode(json.get());
        let annotations = self.annotations.map_or_else(|| Ok(Labels::default()), read);
        annotations.map_err(|error| error.under("metadata.annotations"))
    }

    pub fn controller(&self) -> Option<&Owner> {
        self.owner_references.iter().find(|owner| owner.controller)
    }
}
