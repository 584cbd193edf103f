//! The objects that a user is about to apply.

mod admission;
mod custom;
mod fields;
mod groups;
mod kinds;
mod manifests;
mod replicas;
mod train_job;

pub use self::manifests::{Input, Manifests};
pub use self::replicas::Autoscaler;
