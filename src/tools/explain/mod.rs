//! Why a pod fits where it does, and what would make it fit where it does not.

mod claims;
mod gang;
mod kept_room;
mod more_nodes;
mod new_nodes;
mod pending;
mod pod;
mod report;
mod standing;
pub mod unapplied;
mod uncreated;
mod waiting;

pub use self::kept_room::keep_room;
pub use self::more_nodes::MoreNodes;
pub use self::new_nodes::note_on_new_nodes;
pub use self::pod::{explain, explain_in_sandbox};
pub use self::report::{Disagreement, Explanation};
pub use self::standing::WaitKind;
pub use self::uncreated::survey_controllers;
pub use self::waiting::{Backlog, WaitCause, WaitingWorkload, list_waiting};
