//! Placing workloads on a private copy of a cluster.

mod losses;
mod needed_nodes;
mod objections;
mod report;
mod results;
mod run;

pub use self::losses::Losses;
pub use self::needed_nodes::{NeededNodes, fewest_nodes};
pub use self::report::{LeftOver, Simulation, WorkloadResult};
pub use self::run::{WhatIf, simulate};
