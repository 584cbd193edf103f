//! Which nodes can be removed, and where their pods would go. docs/reference/consolidate.md has the method.

mod concentration;
mod deletion_costs;
mod draft;
mod moves;
mod pending;
mod replay;
mod report;
mod reserve;
mod room;
mod run;
mod scenarios;
mod search;
mod sizes;
mod steered;

pub use self::deletion_costs::deletion_costs;
pub use self::report::{Concentration, Consolidation, Dispersal, DrainStep, Load, Scenario};
pub use self::run::{Options, consolidate, plan_for_serve};
