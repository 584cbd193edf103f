//! Planning a gang: who its members are, where they all fit at once, and who is in their way.

mod clearance;
mod fill;
mod keeping;
mod kueue;
mod membership;
mod obstacle;
mod planner;
mod quota;
mod shortage;
mod topology;
mod wishes;

pub use self::clearance::Way;
pub use self::keeping::RoomToKeep;
pub use self::membership::Gang;
pub use self::obstacle::{Cause, Obstacle, about};
pub use self::planner::{GangPlanner, depends_on_members};
