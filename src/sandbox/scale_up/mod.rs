//! Which new nodes would let the pods start that only nodesift's rules hold back, and how to have an
//! autoscaler add just those. docs/reference/autoscalers.md has the method.

mod groups;
mod kinds;
mod label;
mod markers;
mod newcomers;
mod orders;
mod placeholder;
mod search;
mod selector;
mod shortage;
mod singles;
#[cfg(test)]
mod tests;
mod waits;
mod wanted;
mod wish;
mod writes;

pub use self::label::label_value;
pub use self::orders::{Notice, Orders};
pub use self::placeholder::Sender;
pub use self::search::{Lift, ScaleUp, may_get_node};
pub use self::shortage::{Shortage, order_of};
pub use self::writes::{NewPlaceholder, Round, Writes};
