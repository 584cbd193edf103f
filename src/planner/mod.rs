//! Where pods would go, and who would have to leave for them. Nothing here keeps state or changes
//! a cluster unasked, so the server and every tool plan alike.

mod assignment;
mod attempt;
mod deletion_cost;
mod evacuation;
mod first_fit;
pub mod gang;
mod likeness;
mod plan;
pub mod victims;

pub use self::assignment::Assignment;
pub use self::attempt::{ATTEMPT_WORK, Attempt, Grounds, Ties, attempt};
pub use self::deletion_cost::{DELETION_COST, DeletionCost, OWN_DELETION_COST};
pub use self::evacuation::{Evacuation, MovePlan, MovesSoFar, PlannedMove, Premise, RoomPlan};
pub use self::first_fit::{FirstFit, compete_across_nodes};
pub use self::likeness::Likeness;
pub use self::plan::Plan;
