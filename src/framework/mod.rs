//! What a plugin is, and how a profile of them judges nodes.

mod args;
pub mod change;
mod filter;
mod filters;
mod kept_room;
mod limits;
mod plugin;
mod profile;
mod scores;
mod status;
mod view;

pub use self::kept_room::{COSCHEDULING, kept_for};
pub use args::{Args, DurationText, NoArgs, deserialize_duration};
pub use change::Change;
pub use filter::{Filter, SetFilter, sift};
pub use filters::{Filters, Scope, Screened};
pub use plugin::{
    ClaimBinder, Cycle, Facts, GangRules, Guard, Plugin, PreFilter, PreemptionLimits, RuleKind,
    Scored,
};
pub use profile::{Enabled, Profile};
pub use scores::{MAX_SCORE, ScoreTable, normalize, normalize_reversed};
pub use status::{Failure, Rejection};
pub use view::NodeView;
