//! Amounts of cpu, memory, storage and countable resources.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, de};
use smallvec::SmallVec;

use super::{Quantity, Sym};

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Deserialize, JsonSchema)]
#[serde(from = "Sym")]
pub enum ResourceName {
    Cpu,
    Memory,
    Storage,
    Pods,
    /// Extended resources, huge pages and the like.
    Scalar(Sym),
    /// A name that kube-scheduler does not count.
    Other(Sym),
}

impl From<Sym> for ResourceName {
    fn from(name: Sym) -> Self {
        Self::new(&name)
    }
}

impl ResourceName {
    pub fn new(name: &str) -> Self {
        match name {
            "cpu" => Self::Cpu,
            "memory" => Self::Memory,
            "ephemeral-storage" => Self::Storage,
            "pods" => Self::Pods,
            _ if is_extended_resource(name)
                || name.starts_with("hugepages-")
                || name.starts_with("attachable-volumes-")
                || name.contains("kubernetes.io/") =>
            {
                Self::Scalar(Sym::new(name))
            }
            _ => Self::Other(Sym::new(name)),
        }
    }

    pub fn as_str(&self) -> &str {
        match self {
            Self::Cpu => "cpu",
            Self::Memory => "memory",
            Self::Storage => "ephemeral-storage",
            Self::Pods => "pods",
            Self::Scalar(name) | Self::Other(name) => name,
        }
    }

    /// In millicores for cpu, else in units.
    pub fn rounded(&self, amount: Quantity) -> i64 {
        match self {
            Self::Cpu => amount.millis(),
            _ => amount.units(),
        }
    }

    /// An amount of this resource for people to read: `1.35` cpu, `512Mi` memory.
    pub fn show(&self, amount: i64) -> String {
        let trimmed = |it: String| it.trim_end_matches('0').trim_end_matches('.').to_owned();
        let in_bytes = matches!(self, Self::Memory | Self::Storage) || self.is_huge_pages();
        if *self == Self::Cpu {
            return trimmed(format!("{:.3}", amount as f64 / 1000.0));
        }
        let units = [(40, "Ti"), (30, "Gi"), (20, "Mi"), (10, "Ki")];
        match (units.into_iter()).find(|(bits, _)| in_bytes && amount.unsigned_abs() >> bits > 0) {
            Some((bits, unit)) => {
                trimmed(format!("{:.2}", amount as f64 / (1u64 << bits) as f64)) + unit
            }
            None => amount.to_string(),
        }
    }

    pub(super) fn is_huge_pages(&self) -> bool {
        matches!(self, Self::Scalar(name) if name.starts_with("hugepages-"))
    }
}

impl fmt::Display for ResourceName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.as_str().fmt(f)
    }
}

pub fn is_extended_resource(name: &str) -> bool {
    name.contains('/') && !name.contains("kubernetes.io/") && !name.starts_with("requests.")
}

/// Rounded amounts: cpu in millicores, the rest in units. Sums saturate.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Resources {
    pub cpu: i64,
    pub memory: i64,
    pub storage: i64,
    /// Sorted by name, without zeros.
    pub scalars: Vec<(Sym, i64)>,
}

impl Resources {
    #[inline]
    pub fn get(&self, name: &ResourceName) -> i64 {
        match name {
            ResourceName::Cpu => self.cpu,
            ResourceName::Memory => self.memory,
            ResourceName::Storage => self.storage,
            ResourceName::Scalar(name) => self.scalar(name),
            ResourceName::Pods | ResourceName::Other(_) => 0,
        }
    }

    #[inline]
    pub fn scalar(&self, name: &Sym) -> i64 {
        let found = self.scalars.iter().find(|(known, _)| known == name);
        found.map_or(0, |(_, amount)| *amount)
    }

    /// The resources with an amount other than zero.
    pub fn iter(&self) -> impl Iterator<Item = (ResourceName, i64)> {
        let scalars = self.scalars.iter();
        [
            (ResourceName::Cpu, self.cpu),
            (ResourceName::Memory, self.memory),
            (ResourceName::Storage, self.storage),
        ]
        .into_iter()
        .chain(scalars.map(|(name, amount)| (ResourceName::Scalar(name.clone()), *amount)))
        .filter(|(_, amount)| *amount != 0)
    }

    pub fn is_within(&self, room: &Self) -> bool {
        self.iter().all(|(name, amount)| amount <= room.get(&name))
    }

    /// Adds `other` (`sign` 1) or takes it away (-1).
    pub fn add(&mut self, other: &Self, sign: i64) {
        self.cpu = self.cpu.saturating_add(sign * other.cpu);
        self.memory = self.memory.saturating_add(sign * other.memory);
        self.storage = self.storage.saturating_add(sign * other.storage);
        for (name, amount) in &other.scalars {
            self.add_scalar(name, sign * amount);
        }
    }

    fn add_scalar(&mut self, name: &Sym, amount: i64) {
        match self.scalars.binary_search_by(|(known, _)| known.cmp(name)) {
            Ok(index) => match self.scalars[index].1.saturating_add(amount) {
                0 => drop(self.scalars.remove(index)),
                sum => self.scalars[index].1 = sum,
            },
            Err(index) if amount != 0 => self.scalars.insert(index, (name.clone(), amount)),
            Err(_) => {}
        }
    }
}

/// Exact amounts as the API lists them. An explicit zero differs from an absent name.
#[derive(Clone, Debug, Default)]
pub struct ResourceList(SmallVec<[(ResourceName, Quantity); 2]>);

impl ResourceList {
    pub fn get(&self, name: &ResourceName) -> Option<Quantity> {
        let found = self.0.iter().find(|(known, _)| known == name);
        found.map(|(_, amount)| *amount)
    }

    pub fn iter(&self) -> impl Iterator<Item = &(ResourceName, Quantity)> {
        self.0.iter()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Sets `name` to `amount`, or, where it has a value, to `combine(value, amount)`.
    pub fn put(&mut self, name: &ResourceName, amount: Quantity, combine: Combine) {
        match self.0.iter_mut().find(|(known, _)| known == name) {
            Some((_, value)) => *value = combine(*value, amount),
            None => self.0.push((name.clone(), amount)),
        }
    }

    pub fn merge(&mut self, other: &Self, combine: Combine) {
        for (name, amount) in other.iter() {
            self.put(name, *amount, combine);
        }
    }

    pub fn rounded(&self) -> Resources {
        let mut resources = Resources::default();
        for (name, amount) in self.iter() {
            match name {
                ResourceName::Cpu => resources.cpu = amount.millis(),
                ResourceName::Memory => resources.memory = amount.units(),
                ResourceName::Storage => resources.storage = amount.units(),
                ResourceName::Scalar(name) => resources.add_scalar(name, amount.units()),
                ResourceName::Pods | ResourceName::Other(_) => {}
            }
        }
        resources
    }
}

pub type Combine = fn(Quantity, Quantity) -> Quantity;

impl<'de> Deserialize<'de> for ResourceList {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Amounts)
    }
}

struct Amounts;

impl<'de> de::Visitor<'de> for Amounts {
    type Value = ResourceList;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("resource names with quantities")
    }

    fn visit_map<A: de::MapAccess<'de>>(self, mut map: A) -> Result<ResourceList, A::Error> {
        // Lists are searched linearly.
        const MAX_NAMES: usize = 1024;
        let mut list = ResourceList::default();
        while let Some((name, amount)) = map.next_entry::<ResourceName, Quantity>()? {
            if amount.is_negative() {
                return Err(de::Error::custom(format_args!("{name} is negative")));
            }
            if list.0.len() == MAX_NAMES {
                let problem = format_args!("more than {MAX_NAMES} resources");
                return Err(de::Error::custom(problem));
            }
            list.put(&name, amount, |_, later| later);
        }
        Ok(list)
    }
}
