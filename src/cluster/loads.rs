//! The latest samples of each node's real use.

use foldhash::HashMap;
use jiff::Timestamp;

use super::nodes::next_stamp;
use crate::model::{LoadOrigin, Measure, Node, Sample, Sym};

/// Kept by origin, so that samples outlive a reload of the config.
#[derive(Clone, Default)]
pub struct Loads(Vec<(LoadOrigin, Measure, Readings)>);

/// One answer of one origin.
#[derive(Clone)]
pub struct Readings {
    /// By the name of the node, or by one of its addresses.
    samples: HashMap<Sym, Sample>,
    pub newest: Option<Timestamp>,
    /// Higher than that of any earlier answer.
    pub stamp: u64,
}

impl Readings {
    pub fn of(&self, node: &Node) -> Option<&Sample> {
        let mut names = std::iter::once(&node.name).chain(&node.addresses);
        names.find_map(|name| self.samples.get(name))
    }
}

impl Loads {
    pub fn get(&self, origin: &LoadOrigin, measure: Measure) -> Option<&Readings> {
        let mut all = self.0.iter();
        let (.., readings) = all.find(|known| known.1 == measure && known.0 == *origin)?;
        Some(readings)
    }

    pub fn set(&mut self, origin: &LoadOrigin, measure: Measure, samples: HashMap<Sym, Sample>) {
        let readings = Readings {
            newest: samples.values().map(|sample| sample.at).max(),
            stamp: next_stamp(),
            samples,
        };
        self.0
            .retain(|known| known.1 != measure || known.0 != *origin);
        self.0.push((origin.clone(), measure, readings));
    }

    pub fn retain(&mut self, is_read: impl Fn(&LoadOrigin) -> bool) {
        self.0.retain(|(origin, ..)| is_read(origin));
    }
}
