//! What a plugin is, and how a profile of them judges nodes.

mod args;
mod filters;
mod plugin;
mod profile;
mod scores;
mod status;
mod view;

pub use args::{Args, NoArgs, deserialize_duration};
pub use filters::{Filters, Scope};
pub use plugin::{
    Cycle, Filter, Guard, Plugin, PreFilter, PreemptionLimits, RuleKind, Scored, SetFilter, sift,
};
pub use profile::{Enabled, Profile};
pub use scores::{MAX_SCORE, normalize, normalize_reversed};
pub use status::{Failure, Rejection};
pub use view::NodeView;
