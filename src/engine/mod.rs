//! The verbs as plain functions over one cluster. Nothing here is async or reads a clock: callers
//! pass the time, and carry out the [`Action`]s that [`Engine::tick`] returns.
//!
//! Each module uses only those below it in this list:
//!
//! - `extender`, `watch`, `tick`, `takeover`, `protection` and `node_demand`: what calls the engine;
//! - `review`: which waiting unit is looked at next;
//! - `execute`: carrying a plan out;
//! - `assess`: asking the planner what would get a unit its nodes, and `contention`: whether another scheduler wants them;
//! - `intake`: which pods are in the queue, and `unheeded`: whose marks have no effect;
//! - `state`: the [`Engine`] itself, made of the `queue`, the `ledger` and the `history`.

mod action;
mod assess;
mod contention;
mod execute;
mod extender;
pub mod history;
mod intake;
mod ledger;
mod node_demand;
mod offer;
mod protection;
mod queue;
mod review;
mod settings;
mod setup;
mod state;
mod takeover;
#[cfg(test)]
mod tests;
mod tick;
mod unheeded;
mod watch;

pub use self::action::{Action, Eviction, MoveStep, MoveWrite};
pub use self::execute::{Batch, BatchStep, Confirmation, LONGEST_HOLD, MoveRefusal};
pub use self::extender::{
    BindStart, FilterError, NO_NODE_FITS, NOT_READY, Proposal, Verdict, Victim,
};
pub use self::ledger::{BindOutcome, Found, RELEASED_FROM};
pub use self::node_demand::NodeDemand;
pub use self::protection::{Reasons, Remark};
pub use self::settings::{Autoscalers, FailurePolicy, Mode, Rebalance, Role, ScoreScale, Settings};
pub use self::setup::Feed;
pub use self::state::{Engine, Fork};
