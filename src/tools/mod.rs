//! The commands that only look, each on a cluster of its own.

pub mod consolidate;
pub mod explain;
pub mod owners;
pub mod shadow;
pub mod simulate;
pub mod usage;
