//! The engine's part in the bind verb: the recheck, and the account of each Binding.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

use super::reservations::{Event, RESERVATION_LIFE, Reservation};
use super::{BindOutcome, Engine, Feed, Found, Mode};
use crate::framework::{Failure, Scope};
use crate::model::{Feature, Pod, Sym};
use crate::planner::attempt;

/// What is left of a reservation once the pod looks to be back in the queue. The news may be of an
/// earlier attempt, and then a bind or a nomination follows sooner.
const REQUEUED_LIFE: Duration = Duration::from_secs(1);

#[derive(Debug, PartialEq, Eq)]
pub enum BindStart {
    /// The room is taken: create the Binding, then call [`Engine::finish_bind`].
    Proceed,
    AlreadyBound,
    /// For the rest of its gang: ask again once [`Engine::barrier_changes`] has moved on.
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
    #[error("the node is not in nodesift's cache")]
    UnknownNode,
    #[error("this node is no longer reserved for the pod's group, so the pod will be tried again")]
    NotPlanned,
    #[error("the pod no longer fits: {0}")]
    NoRoom(String),
    #[error(transparent)]
    Plugin(#[from] Failure),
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
        let found = by_id(uid).or_else(|| match self.feed {
            Feed::Live => None,
            _ if uid.is_empty() => self.recent.iter().chain(self.cluster.pods()).find(is_meant),
            _ => by_id(&Pod::identify(namespace, name, "")),
        });
        found.cloned()
    }

    /// By the watch, or by the reply to a Binding.
    pub(super) fn bound_to(&self, uid: &str) -> Option<&Sym> {
        let reserved = self.reservations.get(uid).filter(|it| it.is_bound());
        (self
            .cluster
            .pod(uid)
            .and_then(|known| known.node_name.as_ref()))
        .or(reserved.map(Reservation::node))
    }

    /// Checks that the pod still fits and takes its room, in one step.
    pub fn begin_bind(
        &mut self,
        pod: &Arc<Pod>,
        node: &str,
        now: Timestamp,
    ) -> Result<BindStart, BindRefusal> {
        self.batches.leave_alone(&pod.uid);
        match (self.bound_to(&pod.uid), self.reservations.get(&pod.uid)) {
            (Some(bound_to), _) if bound_to.as_str() == node => {
                self.batches.hand_back(&pod.uid);
                return Ok(BindStart::AlreadyBound);
            }
            (Some(bound_to), _) => return Err(BindRefusal::BoundElsewhere(bound_to.clone())),
            (None, reserved)
                if reserved.is_none_or(|it| !it.is_sent())
                    && let Some(gang) = self.settings.gang_of(pod) =>
            {
                if !self.reach_barrier(gang, pod, node, now)? {
                    return Ok(BindStart::Held);
                }
            }
            (None, Some(reserved)) if reserved.node().as_str() == node => {}
            (None, Some(reserved)) if reserved.is_sent() => {
                return Err(BindRefusal::Unsettled(reserved.node().clone()));
            }
            (None, _) => {
                self.release(&pod.uid, now);
                // The rest of its group is being bound, so a refusal would leave that in part.
                match pod.spec.group {
                    None => self.recheck(pod, node, now)?,
                    Some(_) => self.doubt_promises(now),
                }
                (self.reservations).reserve(
                    &mut self.cluster,
                    pod,
                    Sym::new(node),
                    Duration::ZERO,
                    now,
                );
            }
        }
        (self.reservations).handle(&mut self.cluster, &pod.uid, Event::BindSent, now);
        self.batches.hand_back(&pod.uid);
        self.confirm_trial(pod);
        Ok(BindStart::Proceed)
    }

    /// For a new version of a pending pod, before the cluster has it. Only its status tells whether
    /// kube-scheduler still means to bind it.
    pub(super) fn follow_binding_cycle(&mut self, pod: &Pod, now: Timestamp) {
        let reserved = self.reservations.get(&pod.uid);
        // A member's seat outlasts a failed attempt.
        let Some(reserved) = reserved.filter(|_| self.settings.gang_of(pod).is_none()) else {
            return;
        };
        let Some(old) = self.cluster.pod(&pod.uid) else {
            return (self.reservations).handle(&mut self.cluster, &pod.uid, Event::Expected, now);
        };
        let names_node = self
            .cluster
            .features()
            .has(Feature::NominatedNodeNameForExpectation);
        let expects_node =
            |pod: &Pod| names_node && pod.status.nominated_node.as_ref() == Some(reserved.node());
        let has_failed_anew = [old, reserved.pod()]
            .iter()
            .all(|it| it.status.last_message != pod.status.last_message);
        let event = match (expects_node(old), expects_node(pod), has_failed_anew) {
            (true, false, _) => Event::Doubted(REQUEUED_LIFE),
            // Here the bind may be slow to follow, and nothing would check it again.
            (_, false, true) if self.settings.role.is_ignorable() => {
                Event::Doubted(RESERVATION_LIFE)
            }
            (_, false, true) | (true, true, true) if names_node => Event::Doubted(REQUEUED_LIFE),
            (false, true, false) => {
                self.confirm_trial(pod);
                Event::Expected
            }
            _ => return,
        };
        (self.reservations).handle(&mut self.cluster, &pod.uid, event, now);
    }

    fn recheck(&mut self, pod: &Pod, node: &str, now: Timestamp) -> Result<(), BindRefusal> {
        // In advise mode kube-scheduler has judged spread and affinity in the right order. In
        // decide mode nobody who remembers has judged this placement at all.
        let scope = match (self.settings.role.mode, self.feed) {
            (Mode::Advise, _) => Scope::Recheck,
            (Mode::Decide, Feed::Live) => Scope::Settled,
            (Mode::Decide, _) => Scope::Everything,
        };
        let profile = self.settings.profile_for(pod);
        attempt(&mut self.cluster, profile, pod, now, |attempt| {
            let id = attempt.nodes().id(node).ok_or(BindRefusal::UnknownNode)?;
            match attempt.filters_in(scope)?.check(id) {
                Some(rejection) => Err(BindRefusal::NoRoom(rejection.into_message().into_owned())),
                None => Ok(()),
            }
        })
    }

    pub fn finish_bind(&mut self, uid: &str, outcome: BindOutcome, now: Timestamp) {
        (self.reservations).handle(&mut self.cluster, uid, Event::BindEnded(outcome), now);
        self.keep_seat(uid, now);
    }

    /// Whether a Binding that got no clear answer may still take effect.
    pub fn is_bind_in_doubt(&self, uid: &str) -> bool {
        (self.reservations.get(uid)).is_some_and(Reservation::is_in_doubt)
    }

    /// Takes note of how the API server has the pod.
    pub fn settle(&mut self, uid: &str, found: Found, now: Timestamp) {
        (self.reservations).handle(&mut self.cluster, uid, Event::Read(found), now);
        self.keep_seat(uid, now);
    }

    /// Gives back the pod's room, unless a Binding for it was sent.
    pub fn release(&mut self, uid: &str, now: Timestamp) {
        (self.reservations).handle(&mut self.cluster, uid, Event::Abandoned, now);
    }
}
