//! Which new pods the webhook gives a scheduling gate.

use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use parking_lot::Mutex;
use tokio::sync::OnceCell;
use tokio::time::{Instant, timeout};
use tracing::warn;

use super::App;
use crate::model::dialect::KUEUE_REQUIRED;
use crate::model::{Pod, Sym};
use crate::sandbox::scale_up::may_get_node;

const ASK_AGAIN_AFTER: Duration = Duration::from_secs(30);
/// The API server waits 3 s for the chart's webhook.
const ANSWERS_WITHIN: Duration = Duration::from_secs(1);

/// For some namespaces: whether nodesift may lift gates there, and when that was first asked.
#[derive(Default)]
pub struct GateRights(Mutex<HashMap<Sym, (Right, Instant)>>);

/// The members of a group come all at once, and share one request.
type Right = Arc<OnceCell<bool>>;

impl GateRights {
    fn of(&self, namespace: &Sym) -> Right {
        let mut known = self.0.lock();
        known.retain(|_, (_, at)| at.elapsed() < ASK_AGAIN_AFTER);
        let unknown = || (Right::default(), Instant::now());
        let (right, _) = known.entry(namespace.clone()).or_insert_with(unknown);
        right.clone()
    }
}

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
        let Some(api) = self.api() else { return false };
        // After an error that may pass, the next pod asks again.
        let ask = async || {
            let Err(error) = api.check_right_to_lift_gates(namespace).await else {
                return Ok(true);
            };
            warn!(?namespace, error = ?error.to_string(), "nodesift may not patch pods, so it cannot hide a pod group from the autoscaler with a scheduling gate, and nodes may be added in the wrong zone; grant it that");
            error.is_final().then_some(false).ok_or(error)
        };
        let right = self.gate_rights.of(namespace);
        matches!(right.get_or_try_init(ask).await, Ok(true))
    }
}
