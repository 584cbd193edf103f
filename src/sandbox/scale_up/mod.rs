//! Which new nodes would let the pods start that only nodesift's rules hold back, and how to have an
//! autoscaler add just those. docs/reference/adding-nodes.md has the method.

mod groups;
mod kinds;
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
mod wanted;
mod writes;

pub use self::orders::{News, Orders};
pub use self::placeholder::{Sender, label_value};
pub use self::search::{ScaleUp, may_get_node};
pub use self::shortage::{Shortage, order_of};
pub use self::writes::{Lift, NewPlaceholder, Round, Writes};
