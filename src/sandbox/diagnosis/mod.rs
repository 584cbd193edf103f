//! Why one pod fits where it does on a copy of the cluster, and what would make it fit.

mod fixes;
mod glance;
mod notes;
mod preemption;
mod survey;

pub use self::fixes::{Fix, FixSearch};
pub use self::glance::Glance;
pub use self::notes::{gates_note, scheduler_note, unmodelled};
pub use self::preemption::PreemptionReport;
pub use self::survey::{NodeReport, Reason, Survey};
