//! Preemption: who may be evicted, who should be, and who is leaving already.

mod budgets;
mod eligibility;
mod gangs;
mod jobs;
mod kueue_queues;
mod leaving;
mod ledger;
mod marks;
mod search;

pub use self::gangs::{leaves_gang_short, runs_on};
pub use self::jobs::fails_a_job;
pub use self::kueue_queues::{OTHER_QUEUES, spares_other_queue};
pub use self::leaving::{clearing_node, node_with_leaving_victims};
pub use self::ledger::{Evictor, Fate, Victims, is_running};
pub use self::search::{Candidate, Cost, Staying, VictimSearch, victim_weight};
