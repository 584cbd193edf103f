//! Workloads: their kinds and owners, the pods that they make, and when those may be disrupted.

pub mod budgets;
mod controller;
pub mod disruption;
pub mod fingerprint;
mod kinds;
mod node_template;
mod owners;
mod pod_security;
pub mod quota;
mod replacement;
mod strategy;
mod template;

pub use self::controller::revision_label;
pub use self::kinds::WorkloadKind;
pub use self::node_template::{NodeTemplate, per_node_labels};
pub use self::owners::{ControllerObjects, Owners};
pub use self::replacement::{Replacer, ordinal};
pub use self::strategy::{PodCount, Strategy};
pub use self::template::{MAX_PODS, Part, Replica, Workload};
