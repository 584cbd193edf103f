//! kube-scheduler's four calls.

mod bind;
mod filter;
mod member;
mod native_groups;
mod preempt;
mod prioritize;
mod proposals;
mod verdict;

pub use self::bind::BindStart;
pub use self::proposals::{Proposal, Victim};
pub use self::verdict::{FilterError, NO_NODE_FITS, NOT_READY, Verdict};
