//! The commands that only look, each on a cluster of its own.

pub mod explain;
pub mod simulate;
