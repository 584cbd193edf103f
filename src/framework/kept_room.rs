//! The reason for a node that would suit a pod, if no room were kept there.

use super::{Filter, NodeView, Rejection};
use crate::model::GangId;

/// The plugin that keeps room.
pub const COSCHEDULING: &str = "Coscheduling";

pub fn kept_for(gang: &GangId) -> String {
    format!(
        "node(s) had room that is kept for pod group {:?}",
        gang.to_string()
    )
}

pub(super) struct KeptFor(pub GangId);

impl Filter for KeptFor {
    fn passes(&self, _node: &NodeView) -> bool {
        false
    }

    fn rejection(&self, _node: &NodeView) -> Rejection {
        Rejection::resolvable(kept_for(&self.0))
    }

    fn detail(&self, _node: &NodeView, _reason: &str) -> String {
        "the group has waited for keepRoomAfter, and gets the room as the pods in it end".to_owned()
    }
}
