//! Which nodes can be removed, and where their pods would go. docs/reference/consolidate.md has the method.

mod concentration;
mod draft;
mod moves;
mod pending;
mod replay;
mod report;
mod reserve;
mod run;
mod scenarios;
mod search;
mod sizes;
mod steered;

pub use self::report::{Concentration, Consolidation, Dispersal, DrainStep, Load, Scenario};
pub use self::run::{Options, consolidate};
