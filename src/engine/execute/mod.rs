//! Carrying a plan out: holding and reserving room, evicting, and getting the pods bound. Each step
//! is checked again when it is taken.

mod batch;
mod eviction;
mod move_endings;
mod move_notes;
mod moves;
mod overtaking;
mod permit;
mod plan;
mod reserve;
mod restart;
mod room;
mod sharing;
mod siblings;
mod steering;

pub use self::batch::Batch;
pub use self::eviction::Confirmation;
pub use self::move_endings::MoveRefusal;
pub use self::permit::LONGEST_HOLD;
pub(super) use self::permit::{DECLINE_LIFE, UNPROMISED};
pub use self::siblings::BatchStep;
pub(super) use self::steering::Steering;
