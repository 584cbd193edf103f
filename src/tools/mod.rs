//! The commands that only look, each on a cluster of its own. None imports another: what they
//! share is in `sandbox` and `workload`.

pub mod consolidate;
pub mod explain;
pub mod shadow;
pub mod simulate;
