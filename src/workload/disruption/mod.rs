//! The one set of rules for whether a pod may be moved. docs/reference/consolidate.md lists them.

mod allowance;
mod availability;
mod creation;
mod disks;
mod jobs;
mod marks;
mod nodes;
mod rules;
mod verdict;

pub use self::allowance::Spent;
pub use self::disks::{local_volumes, sharers};
pub use self::nodes::{
    Flux, flux, is_control_plane, is_passing_taint, opt_out, pool_of, recovery_from,
    without_passing_taints,
};
pub use self::rules::{MoveRules, is_moved_by_drain};
pub use self::verdict::{Disruption, Draw, Recovery, Terms};
