//! Which nodes can be removed, and where their pods would go. docs/reference/consolidate.md has the method.

mod draft;
mod replay;
mod report;
mod run;
mod search;
mod sizes;

pub use self::report::Consolidation;
pub use self::run::{Options, consolidate};
