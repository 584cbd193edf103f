//! A planned gang on its way through kube-scheduler, which must accept each member's node before
//! any is bound.

mod barrier;
mod siblings;

pub use self::barrier::{Permit, Silence};
pub use self::siblings::MIN_SIBLINGS;
