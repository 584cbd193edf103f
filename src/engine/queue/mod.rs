//! Every unit that waits for nodes, in one order. A unit is a single pod or a gang.

mod backoff;
mod brake;
mod due;
mod gang;
mod keeping;
mod offers;
mod order;
mod permit;
mod reviews;
mod signature;
mod state;
mod teams;
mod unit;

pub use self::backoff::ATTEMPT_ENDS_WITHIN;
pub use self::offers::{Offers, is_nominated_retry};
pub use self::order::Queue;
pub use self::permit::{MIN_SIBLINGS, Permit, Silence};
pub use self::reviews::{Moment, Review};
pub use self::signature::Signature;
pub use self::state::{CLEARED_ROOM_LIFE, Event, Held, REQUEUE_LIFE, State};
pub use self::unit::{Rank, Unit, UnusedRoom};
