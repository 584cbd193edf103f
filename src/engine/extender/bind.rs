//! The engine's part in the bind verb: the recheck, and the account of each Binding.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

use crate::engine::ledger::{BindOutcome, Found, News, RESERVATION_LIFE, Reservation};
use crate::engine::state::Engine;
use crate::framework::Scope;
use crate::model::{Feature, Pod, Sym};
use crate::planner::{Assignment, attempt};

/// What is left of a reservation once the pod looks to be back in the queue. The news may be of an
/// earlier attempt, and then a bind or a nomination follows sooner.
const REQUEUED_LIFE: Duration = Duration::from_secs(1);

#[derive(Debug, PartialEq, Eq)]
pub enum BindStart {
    /// The room is taken: create the Binding, then call [`Engine::finish_bind`].
    Proceed,
    AlreadyBound,
    /// For the rest of its gang: ask again once [`Engine::permit_changes`] has moved on.
    Held,
}

#[derive(Debug, thiserror::Error)]
pub enum BindRefusal {
    #[error("the pod is already bound to node {0}")]
    BoundElsewhere(Sym),
    #[error(
        "an earlier bind of this pod to node {0} is not settled yet: it may still succeed, so the pod will be tried again later"
    )]
    Unsettled(Sym),
    #[error("this node is no longer reserved for the pod's group, so the pod will be tried again")]
    NotPlanned,
    #[error("the pod no longer fits: {0}")]
    NoRoom(String),
}

impl Engine {
    /// The pod that a bind request means, if it is known. A request made by hand may lack the UID.
    pub fn pod_to_bind(&self, namespace: &str, name: &str, uid: &str) -> Option<Arc<Pod>> {
        let is_meant = |pod: &&Arc<Pod>| pod.namespace.as_str() == namespace && *pod.name == *name;
        let by_id = |id: &str| {
            let held = self.reservations.get(id).map(Reservation::pod);
            held.or_else(|| self.recent.get(id))
                .or_else(|| self.cluster.pod(id))
                .filter(is_meant)
        };
        let found = by_id(uid).or_else(|| match self.setup.is_watched {
            true => None,
            _ if uid.is_empty() => self.recent.iter().chain(self.cluster.pods()).find(is_meant),
            _ => by_id(&Pod::identify(namespace, name, "")),
        });
        found.cloned()
    }

    /// By the watch, or by the reply to a Binding.
    pub(super) fn bound_to(&self, uid: &str) -> Option<&Sym> {
        let reserved = self.reservations.get(uid).filter(|it| it.is_bound());
        let watched = self.cluster.pod(uid).and_then(|it| it.node_name.as_ref());
        watched.or(reserved.map(Reservation::node))
    }

    /// Checks that the pod still fits and takes its room, in one step.
    pub fn begin_bind(
        &mut self,
        pod: &Arc<Pod>,
        node: &str,
        now: Timestamp,
    ) -> Result<BindStart, BindRefusal> {
        let pod = &self.cluster.grouped(pod);
        self.note_call(pod, now);
        if let Some(bound_to) = self.bound_to(&pod.uid) {
            if bound_to.as_str() != node {
                return Err(BindRefusal::BoundElsewhere(bound_to.clone()));
            }
            self.batches.hand_back(&pod.uid);
            return Ok(BindStart::AlreadyBound);
        }
        let reserved = self.reservations.get(&pod.uid);
        let is_sent = reserved.is_some_and(Reservation::is_sent);
        let is_reserved_here = reserved.is_some_and(|it| it.node().as_str() == node);
        match (self.settings.gang_of(pod), reserved) {
            (_, Some(other)) if is_sent && !is_reserved_here => {
                return Err(BindRefusal::Unsettled(other.node().clone()));
            }
            (Some(gang), _) if !is_sent => {
                let is_open = self.await_permit(gang, &pod.uid, node, now);
                if !is_open.ok_or(BindRefusal::NotPlanned)? {
                    return Ok(BindStart::Held);
                }
            }
            // The rest of its native pod group is being bound, so a refusal would leave that in part.
            _ if is_reserved_here && pod.spec.group.is_some() => {}
            _ if is_reserved_here => {
                let checked = self.revalidate(&pod.uid, Scope::Revalidation, now);
                checked
                    .inspect_err(|_| self.release(&pod.uid, now))
                    .map_err(BindRefusal::NoRoom)?;
            }
            _ => self.reserve_at_bind(pod, node, now)?,
        }
        self.tell_reservation(&pod.uid, News::BindSent, now);
        self.batches.hand_back(&pod.uid);
        self.confirm_trial(pod);
        Ok(BindStart::Proceed)
    }

    fn reserve_at_bind(
        &mut self,
        pod: &Arc<Pod>,
        node: &str,
        now: Timestamp,
    ) -> Result<(), BindRefusal> {
        self.release(&pod.uid, now);
        if pod.spec.group.is_none() {
            let (profile, scope) = (self.settings.profile_for(pod), self.setup.unreserved_bind);
            attempt(&mut self.cluster, profile, pod, now, |it| {
                it.check(node, scope)
            })
            .map_err(BindRefusal::NoRoom)?;
        }
        // Not every rule has been checked against the pods that are reserved.
        self.reservations.note_intrusion();
        self.reserve(Assignment::new(pod, &Sym::new(node)), Duration::ZERO, now);
        Ok(())
    }

    /// For a new version of a pending pod, before the cluster has it. Only its status tells whether
    /// kube-scheduler still means to bind it.
    pub(in crate::engine) fn follow_binding_cycle(&mut self, pod: &Pod, now: Timestamp) {
        let reserved = self.reservations.get(&pod.uid);
        // A member's reservation outlasts a failed attempt.
        let Some(reserved) = reserved.filter(|_| self.settings.gang_of(pod).is_none()) else {
            return;
        };
        let Some(old) = self.cluster.pod(&pod.uid) else {
            return self.tell_reservation(&pod.uid, News::Expected, now);
        };
        let names_node = (self.cluster.features()).has(Feature::NominatedNodeNameForExpectation);
        let expects_node =
            |pod: &Pod| names_node && pod.status.nominated_node.as_ref() == Some(reserved.node());
        let has_failed_anew = [old, reserved.pod()]
            .iter()
            .all(|it| it.status.last_message != pod.status.last_message);
        let news = match (expects_node(old), expects_node(pod), has_failed_anew) {
            (true, false, _) => News::Doubted(REQUEUED_LIFE),
            // Here the bind may be slow to follow, and nothing would check it again.
            (_, false, true) if !self.setup.has_last_word => News::Doubted(RESERVATION_LIFE),
            (_, false, true) | (true, true, true) if names_node => News::Doubted(REQUEUED_LIFE),
            (false, true, false) => {
                self.confirm_trial(pod);
                News::Expected
            }
            _ => return,
        };
        self.tell_reservation(&pod.uid, news, now);
    }

    pub fn finish_bind(&mut self, uid: &str, outcome: BindOutcome, now: Timestamp) {
        if matches!(outcome, BindOutcome::Refused) && self.setup.shares_binding {
            self.batches.hand_back(uid);
        }
        self.follow_bind(uid, News::BindEnded(outcome), now);
    }

    /// Whether a Binding that got no clear answer may still take effect.
    pub fn is_bind_in_doubt(&self, uid: &str) -> bool {
        (self.reservations.get(uid)).is_some_and(Reservation::is_in_doubt)
    }

    /// Takes note of how the API server has the pod.
    pub fn settle(&mut self, uid: &str, found: Found, now: Timestamp) {
        self.follow_bind(uid, News::Read(found), now);
    }

    fn follow_bind(&mut self, uid: &str, news: News, now: Timestamp) {
        self.tell_reservation(uid, news, now);
        if let Some(kept) = self.reservations.get(uid).filter(|it| !it.is_sent()) {
            self.note_failed_bind(&kept.pod().clone(), now);
        }
    }
}
