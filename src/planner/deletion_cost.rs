//! A change to the order in which a ReplicaSet deletes its pods.

use std::sync::Arc;

use crate::model::{Pod, Version};

/// A ReplicaSet that shrinks deletes the Ready pod with the lowest value first. Without one, that is 0.
pub const DELETION_COST: &str = "controller.kubernetes.io/pod-deletion-cost";
/// The value that nodesift gave it. If the two differ, somebody else has set the other.
pub const OWN_DELETION_COST: &str = "nodesift/pod-deletion-cost";

pub struct DeletionCost {
    pub pod: Arc<Pod>,
    /// Nothing is written if the pod has changed since.
    pub version: Version,
    /// `None` takes nodesift's value off.
    pub cost: Option<i32>,
}
