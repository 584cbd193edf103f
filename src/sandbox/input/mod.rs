//! The objects that a user is about to apply.

mod admission;
mod custom;
mod fields;
mod flavors;
mod given;
mod groups;
mod kinds;
mod manifests;
mod replicas;
mod revisions;
mod workloads;

pub use self::custom::Descriptions;
pub use self::given::{Input, ReadOptions};
pub use self::manifests::Manifests;
pub use self::replicas::Autoscaler;
