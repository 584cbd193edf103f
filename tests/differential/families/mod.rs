//! The kinds of generated case. A family starts from a cluster of nodes and pods that exercises
//! the core plugins, and adds layers. A new one is a file with a `layer` function, and a line here.

mod cluster;
mod device_features;
mod devices;
mod newer;
mod node_rules;
mod preemption;
mod profile;
mod resources;
mod storage;
mod topology;

use crate::answer::Question::{self, Placement, Preemption};
use crate::case::Case;
use crate::dice::{Dice, drop_nulls};

pub static FAMILIES: &[Family] = &[
    Family {
        name: "core",
        question: Placement,
        layers: &[],
    },
    Family {
        name: "topology",
        question: Placement,
        layers: &[topology::layer],
    },
    Family {
        name: "preemption",
        question: Preemption,
        layers: &[topology::layer, preemption::layer],
    },
    Family {
        name: "storage",
        question: Placement,
        layers: &[storage::layer],
    },
    Family {
        name: "storage-preemption",
        question: Preemption,
        layers: &[storage::layer, preemption::layer],
    },
    Family {
        name: "devices",
        question: Placement,
        layers: &[devices::layer],
    },
    Family {
        name: "device-features",
        question: Placement,
        layers: &[devices::layer, device_features::layer],
    },
];

pub struct Family {
    pub name: &'static str,
    pub question: Question,
    layers: &'static [fn(&Dice, &mut Case)],
}

impl Family {
    pub fn draw(&self, seed: u64, minor: u32) -> Case {
        // The name goes into the seed, or all families would share their nodes and pods.
        let mix = |seed: u64, byte| seed.wrapping_mul(257).wrapping_add(u64::from(byte));
        let dice = Dice::new(self.name.bytes().fold(seed, mix));
        let mut case = cluster::draw(&dice, self.question, minor);
        for layer in self.layers {
            layer(&dice, &mut case);
        }
        newer::layer(&dice, &mut case);
        case.objects
            .iter_mut()
            .chain(&mut case.profiles)
            .for_each(drop_nulls);
        case
    }
}
