//! Which nodes can be removed, and where their pods would go. docs/reference/consolidate.md has the method.

mod concentration;
mod draft;
mod moves;
mod replay;
mod report;
mod reserve;
mod run;
mod search;
mod sizes;

pub use self::report::{Concentration, Consolidation, Dispersal, DrainStep, Scenario};
pub use self::reserve::Load;
pub use self::run::{Options, consolidate};
