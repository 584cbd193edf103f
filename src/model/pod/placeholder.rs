//! What nodesift puts on pods to have an autoscaler add nodes. docs/reference/autoscalers.md has the method.

use std::sync::Arc;

use super::{Pod, SchedulingState};

/// No scheduler has this name, so a placeholder never runs.
pub const PLACEHOLDER_SCHEDULER: &str = "nodesift-placeholder";
/// On a placeholder. Its value tells one installation's from another's.
pub const PLACEHOLDER_LABEL: &str = "nodesift/placeholder";
/// On a placeholder: for which workload it was made, and which domain or kind of node was chosen.
pub const ORDER_LABEL: &str = "nodesift/order";
pub const CHOICE_LABEL: &str = "nodesift/choice";
/// On one running pod of each node that placeholders must avoid, with the same value as on those.
pub const MARKER_LABEL: &str = "nodesift/marker";
/// Hides a group's member from autoscalers, which would add its node in any domain.
pub const GATE: &str = "nodesift/adding-nodes";
/// The webhook leaves a pod alone on which it is `false`, as it is on nodesift's own.
pub const ROUTE_LABEL: &str = "nodesift/route";

impl Pod {
    pub fn is_placeholder(&self) -> bool {
        self.node_name.is_none()
            && self.spec.scheduler_name.as_str() == PLACEHOLDER_SCHEDULER
            && self.labels.text(PLACEHOLDER_LABEL).is_some()
    }

    fn has_gate(&self, is_meant: impl Fn(&str) -> bool) -> bool {
        self.status.gated
            && SchedulingState::of(self)
                .gates
                .iter()
                .any(|it| is_meant(it))
    }

    pub fn has_own_gate(&self) -> bool {
        self.has_gate(|name| name == GATE)
    }

    /// A member that counts towards its group, unless it has somebody else's gate. Its status still shows the gate.
    pub fn past_own_gate(self: &Arc<Self>) -> Arc<Self> {
        let mut pod = self.clone();
        if self.status.gated
            && !self.has_other_gate()
            && let Some(membership) =
                &mut Arc::make_mut(&mut Arc::make_mut(&mut pod).spec).membership
        {
            Arc::make_mut(membership).is_gated = false;
        }
        pod
    }

    pub fn has_other_gate(&self) -> bool {
        self.has_gate(|name| name != GATE)
    }
}
