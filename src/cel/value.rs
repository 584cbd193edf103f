//! The values that expressions are given.

use std::any::Any;
use std::collections::HashMap;
use std::sync::{Arc, LazyLock};

use cel::ExecutionError;
use cel::common::traits::{Container, Indexer, Iterable, Sizer};
use cel::common::types::{
    CelBool, CelDouble, CelInt, CelList, CelMap, CelMapKey, CelNull, CelString, MAP_TYPE, Type,
};
use cel::common::value::{CowVal, StaticVal, Val};
use serde_json::Value as Json;

use crate::model::Quantity;

/// Built once and lent to any number of runs. A clone is cheap.
#[derive(Clone, Debug)]
pub struct Value(Arc<dyn Val>);

impl Value {
    pub fn map<K: Into<String>>(entries: impl IntoIterator<Item = (K, Self)>) -> Self {
        Self(Arc::new(map_of(entries)))
    }

    /// A map in which any other key gives an empty map, as a device's domains do.
    pub fn map_of_maps<K: Into<String>>(entries: impl IntoIterator<Item = (K, Self)>) -> Self {
        Self(Arc::new(MapOfMaps(map_of(entries))))
    }

    /// `None` unless the text is a full semantic version.
    pub fn semver(text: &str) -> Option<Self> {
        Some(Self(Arc::new(Semver(text.parse().ok()?))))
    }

    pub(super) fn as_val(&self) -> &(dyn Val + 'static) {
        self.0.as_ref()
    }
}

fn map_of<K: Into<String>>(entries: impl IntoIterator<Item = (K, Value)>) -> CelMap<'static> {
    let entries = entries
        .into_iter()
        .map(|(key, value)| (CelMapKey::from(key.into()), value.0.clone_as_boxed()));
    CelMap::from(entries.collect::<HashMap<_, _>>())
}

impl From<bool> for Value {
    fn from(value: bool) -> Self {
        Self(Arc::new(CelBool::from(value)))
    }
}

impl From<i64> for Value {
    fn from(value: i64) -> Self {
        Self(Arc::new(CelInt::from(value)))
    }
}

impl From<&str> for Value {
    fn from(value: &str) -> Self {
        Self(Arc::new(CelString::from(value.to_owned())))
    }
}

impl From<Quantity> for Value {
    fn from(value: Quantity) -> Self {
        Self(Arc::new(Amount::from(value)))
    }
}

impl From<&Json> for Value {
    fn from(json: &Json) -> Self {
        Self(from_json(json).into())
    }
}

fn from_json(json: &Json) -> Box<dyn Val> {
    match json {
        Json::Null => Box::new(CelNull),
        Json::Bool(value) => Box::new(CelBool::from(*value)),
        Json::Number(number) => match number.as_i64() {
            Some(int) => Box::new(CelInt::from(int)),
            None => Box::new(CelDouble::from(number.as_f64().unwrap_or(f64::NAN))),
        },
        Json::String(text) => Box::new(CelString::from(text.clone())),
        Json::Array(items) => Box::new(CelList::from(
            items.iter().map(from_json).collect::<Vec<_>>(),
        )),
        Json::Object(fields) => {
            let entries = fields
                .iter()
                .map(|(key, value)| (CelMapKey::from(key.clone()), from_json(value)));
            Box::new(CelMap::from(entries.collect::<HashMap<_, _>>()))
        }
    }
}

/// Makes a CEL type of one that has an order.
macro_rules! opaque {
    ($wrapper:ident, $name:literal) => {
        impl StaticVal for $wrapper {}

        impl Val for $wrapper {
            fn get_type(&self) -> &Type {
                Self::cel_type()
            }

            fn cel_type() -> &'static Type {
                static TYPE: LazyLock<Type> = LazyLock::new(|| Type::new_opaque_type($name));
                &TYPE
            }

            fn equals(&self, other: &dyn Val) -> bool {
                let other = other.downcast_ref::<Self>();
                other.is_some_and(|other| self.order(other).is_eq())
            }

            fn clone_as_boxed<'v>(&self) -> Box<dyn Val + 'v> {
                Box::new(self.clone())
            }

            fn as_any(&self) -> Option<&dyn Any> {
                Some(self)
            }
        }
    };
}

pub(super) trait Ordered: StaticVal {
    fn order(&self, other: &Self) -> std::cmp::Ordering;
}

#[derive(Clone, Debug)]
pub(super) struct Amount {
    pub value: Quantity,
    /// In Kubernetes this depends on the spelling: 1536Mi is an integer, and 1.5Gi is not.
    pub is_integer: bool,
}

impl From<Quantity> for Amount {
    fn from(value: Quantity) -> Self {
        let is_integer = Quantity::from_units(value.units()) == value;
        Self { value, is_integer }
    }
}

opaque!(Amount, "kubernetes.Quantity");

impl Ordered for Amount {
    fn order(&self, other: &Self) -> std::cmp::Ordering {
        self.value.cmp(&other.value)
    }
}

#[derive(Clone, Debug)]
pub(super) struct Semver(pub semver::Version);
opaque!(Semver, "kubernetes.Semver");

impl Ordered for Semver {
    fn order(&self, other: &Self) -> std::cmp::Ordering {
        self.0.cmp_precedence(&other.0)
    }
}

#[derive(Clone, Debug)]
struct MapOfMaps(CelMap<'static>);

impl Val for MapOfMaps {
    fn get_type(&self) -> &Type {
        &MAP_TYPE
    }

    fn cel_type() -> &'static Type {
        &MAP_TYPE
    }

    fn as_container(&self) -> Option<&dyn Container> {
        self.0.as_container()
    }

    fn as_indexer<'b, 'v>(&'b self) -> Option<&'b (dyn Indexer + 'v)>
    where
        Self: 'v,
    {
        Some(self)
    }

    fn as_iterable<'b, 'v>(&'b self) -> Option<&'b (dyn Iterable + 'v)>
    where
        Self: 'v,
    {
        self.0.as_iterable()
    }

    fn as_sizer(&self) -> Option<&dyn Sizer> {
        self.0.as_sizer()
    }

    fn equals(&self, other: &dyn Val) -> bool {
        self.0.equals(other)
    }

    fn clone_as_boxed<'v>(&self) -> Box<dyn Val + 'v> {
        Box::new(self.clone())
    }
}

impl Indexer for MapOfMaps {
    fn get<'b, 'v>(&'b self, key: &dyn Val) -> Result<CowVal<'b, 'v>, ExecutionError>
    where
        Self: 'v,
    {
        match Indexer::get(&self.0, key) {
            Err(ExecutionError::NoSuchKey(_)) => Ok(CowVal::owned(CelMap::from(HashMap::new()))),
            found => found,
        }
    }

    fn steal<'v>(self: Box<Self>, key: &dyn Val) -> Result<Box<dyn Val + 'v>, ExecutionError>
    where
        Self: 'v,
    {
        self.get(key).map(CowVal::into_owned)
    }
}
