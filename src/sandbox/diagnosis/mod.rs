//! Why one pod fits where it does on a copy of the cluster, and what would make it fit.

mod fixes;
mod glance;
mod notes;
mod preemption;
mod room;
mod spelling;
mod survey;

pub use self::fixes::{Fix, FixSearch, Helps};
pub use self::glance::Glance;
pub use self::notes::{down_nodes_note, gates_note, scheduler_note, unmodelled};
pub use self::preemption::PreemptionReport;
pub use self::room::place_in_turn;
pub use self::survey::{NodeReport, Reason, Survey};
