//! Which new pods the webhook gives a scheduling gate.

use std::time::Duration;

use foldhash::HashMap;
use tokio::sync::Mutex;
use tokio::time::{Instant, timeout};
use tracing::warn;

use super::App;
use crate::model::dialect::KUEUE_REQUIRED;
use crate::model::{Pod, Sym};
use crate::sandbox::scale_up::may_get_node;

const ASK_AGAIN_AFTER: Duration = Duration::from_secs(30);
/// The API server waits 3 s for the chart's webhook.
const ANSWERS_WITHIN: Duration = Duration::from_secs(1);

/// For some namespaces: whether nodesift may lift gates there, and when that was found.
#[derive(Default)]
pub struct GateRights(Mutex<HashMap<Sym, (bool, Instant)>>);

impl App {
    /// With `addNodes`. Never for a gate that nodesift could not lift.
    pub async fn gives_gate(&self, pod: &Pod) -> bool {
        let (settings, membership) = (self.settings(), pod.spec.membership.as_ref());
        settings.serves(&pod.spec.scheduler_name)
            && settings.gang_of(pod).is_some()
            // Kueue chooses the domain that it is asked for.
            && membership.is_some_and(|it| it.required.is_some() && it.topology_marks[0] != KUEUE_REQUIRED)
            && may_get_node(pod)
            && !pod.has_own_gate()
            && timeout(ANSWERS_WITHIN, self.may_lift_gates(&pod.namespace)).await == Ok(true)
    }

    async fn may_lift_gates(&self, namespace: &Sym) -> bool {
        let (Some(api), mut known) = (self.api(), self.gate_rights.0.lock().await) else {
            return false;
        };
        known.retain(|_, (_, at)| at.elapsed() < ASK_AGAIN_AFTER);
        if let Some((may, _)) = known.get(namespace) {
            return *may;
        }
        let checked = api.check_right_to_lift_gates(namespace).await;
        if let Err(error) = &checked {
            warn!(?namespace, error = ?error.to_string(), "gives no scheduling gates, since lifting them takes `patch` on pods; a group may get nodes in several domains");
        }
        if checked.as_ref().err().is_none_or(|it| it.is_final()) {
            known.insert(namespace.clone(), (checked.is_ok(), Instant::now()));
        }
        checked.is_ok()
    }
}
