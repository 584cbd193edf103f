//! Preemption: who may be evicted, who should be, and who is leaving already.

mod budgets;
mod kueue_queues;
mod ledger;
mod search;

pub use self::kueue_queues::{OTHER_QUEUES, spares_other_queue};
pub use self::ledger::{Evictor, Fate, Victims, is_running};
pub use self::search::{
    Candidate, Cost, VictimSearch, clearing_node, node_with_leaving_victims, victim_weight,
};
