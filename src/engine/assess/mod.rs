//! Asking the planner what would get a waiting unit its nodes. Nothing here holds room or writes.

mod finding;
mod gang;
mod keeping;
mod pod;
mod precedence;
mod victims;

pub use self::finding::{Assessment, Finding};
pub use self::precedence::Outlook;
