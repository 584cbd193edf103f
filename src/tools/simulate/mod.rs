//! Placing workloads on a private copy of a cluster.

mod losses;
mod objections;
mod report;
mod results;
mod run;

pub use self::losses::Losses;
pub use self::report::{LeftOver, Simulation, WorkloadResult};
pub use self::run::{WhatIf, simulate};
