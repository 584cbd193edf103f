//! Trying a config beside an untouched scheduler: judging each of its placements, and placing the
//! same pods in a twin of the cluster.

mod figures;
mod findings;
mod judge;
mod run;
mod twin;

pub use self::findings::Objection;
pub use self::run::{Report, Shadow};
