//! What is under way, for as long as the watches do not show its outcome.

mod activity;
mod assumed;
mod batches;
mod foreign;
mod gang_evictions;
mod moves;
mod offered;
mod recent;
mod reservations;
mod trials;

pub use self::activity::SchedulerActivity;
pub use self::assumed::AssumedPods;
pub use self::batches::Batches;
pub use self::foreign::{ForeignPods, Replicas};
pub use self::gang_evictions::GangEvictions;
pub use self::moves::{ActiveMove, ActiveRoom, MoveStage, Moves, RELEASED_FROM};
pub use self::offered::OfferedNodes;
pub use self::recent::{DeletedPods, RecentPods};
pub use self::reservations::{
    BindOutcome, Found, Lifetime, News, RESERVATION_LIFE, Reservation, Reservations,
};
pub use self::trials::Trials;
