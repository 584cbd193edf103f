//! What the tools share: a private copy of a cluster with its controllers and drains, and
//! one loop that schedules pods on it.

mod claims;
mod controllers;
mod copy;
pub mod diagnosis;
mod drain;
mod input;
mod inventory;
mod moves;
mod new_nodes;
mod old_pods;
mod rollout;
mod rule_sets;
mod scale_down;
pub mod scale_up;
mod scheduler;
mod stages;
pub mod usage;

pub use self::claims::{ClaimControllers, free_devices};
pub use self::controllers::{ControllerManager, Origin, WantedPod};
pub use self::copy::Sandbox;
pub use self::drain::{BlockingBudget, Evicted};
pub use self::input::{Autoscaler, Descriptions, Input, Manifests, ReadOptions};
pub use self::inventory::Inventory;
pub use self::new_nodes::{MOST_NEW_NODES, fewest};
pub use self::old_pods::existing_pods;
pub use self::scale_down::ScaleDown;
pub use self::scheduler::{OnProgress, Scheduler, Unplaced};
