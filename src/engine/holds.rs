//! Room held for pods that the watch has not yet shown bound: reservations, and binds on their way.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

use super::{Action, Engine, Feed, Mode};
use crate::framework::{Cycle, Failure, Filters, Scope};
use crate::model::{Pod, Sym};

const RESERVATION_LIFE: Duration = Duration::from_secs(30);
/// How often a pod is read while its bind is in doubt.
const DOUBT_POLL: Duration = Duration::from_millis(500);
/// How often it is read while it is known to be bound, in case the watch misses its whole life.
const BOUND_POLL: Duration = Duration::from_secs(30);

pub(super) struct Hold {
    pod: Arc<Pod>,
    node: Sym,
    /// When a reservation expires, or when any other hold is next verified.
    due: Timestamp,
    in_flight: u32,
    is_bound: bool,
    /// Until then a bind with an unknown outcome may still take effect.
    doubt_until: Option<Timestamp>,
}

impl Hold {
    fn is_reservation(&self) -> bool {
        self.in_flight == 0 && !self.is_bound && self.doubt_until.is_none()
    }
}

#[derive(Debug, PartialEq, Eq)]
pub enum BindStart {
    /// The room is taken: create the Binding, then call [`Engine::finish_bind`].
    Proceed,
    AlreadyBound,
}

#[derive(Debug, thiserror::Error)]
pub enum BindRefusal {
    #[error("the pod is already bound to node {0}")]
    BoundElsewhere(Sym),
    #[error("an earlier bind of this pod to node {0} is not settled yet")]
    Unsettled(Sym),
    #[error("the node is not in nodesift's cache")]
    UnknownNode,
    #[error("the pod no longer fits: {0}")]
    NoRoom(String),
    #[error(transparent)]
    Plugin(#[from] Failure),
}

#[derive(Clone, Copy, Debug)]
pub enum BindOutcome {
    Accepted,
    Refused,
    /// It may have taken effect, or may yet until then.
    Unknown {
        until: Timestamp,
    },
}

/// What a fresh read said of a pod.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Found {
    Gone,
    Pending,
    Bound(Sym),
}

impl Engine {
    /// The pod that a bind request means, if it is known. A request made by hand may lack the UID.
    pub fn pod_to_bind(&self, namespace: &str, name: &str, uid: &str) -> Option<Arc<Pod>> {
        let is_meant = |pod: &&Arc<Pod>| pod.namespace.as_str() == namespace && *pod.name == *name;
        let by_id = |id: &str| {
            let held = self.holds.get(id).map(|hold| &hold.pod);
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

    /// Checks that the pod still fits and takes its room, in one step.
    pub fn begin_bind(
        &mut self,
        pod: &Arc<Pod>,
        node: &str,
        now: Timestamp,
    ) -> Result<BindStart, BindRefusal> {
        let hold = self.holds.get(&pod.uid);
        let bound_to = (self
            .cluster
            .pod(&pod.uid)
            .and_then(|known| known.node_name.as_ref()))
        .or(hold.filter(|hold| hold.is_bound).map(|hold| &hold.node));
        match (bound_to, hold) {
            (Some(bound_to), _) if bound_to.as_str() == node => return Ok(BindStart::AlreadyBound),
            (Some(bound_to), _) => return Err(BindRefusal::BoundElsewhere(bound_to.clone())),
            (None, Some(hold)) if hold.node.as_str() == node => {}
            (None, Some(hold)) if !hold.is_reservation() => {
                return Err(BindRefusal::Unsettled(hold.node.clone()));
            }
            (None, _) => {
                self.release(&pod.uid);
                self.recheck(pod, node, now)?;
                self.reserve(pod, Sym::new(node), Duration::ZERO, now);
            }
        }
        self.holds
            .entry(pod.uid.clone())
            .and_modify(|hold| hold.in_flight += 1);
        Ok(BindStart::Proceed)
    }

    fn recheck(&self, pod: &Pod, node: &str, now: Timestamp) -> Result<(), BindRefusal> {
        let id = self
            .cluster
            .nodes()
            .id(node)
            .ok_or(BindRefusal::UnknownNode)?;
        // In advise mode kube-scheduler has judged spread and affinity in the right order. In
        // decide mode nobody who remembers has judged this placement at all.
        let scope = if self.settings.mode == Mode::Advise {
            Scope::Recheck
        } else if self.feed == Feed::Live {
            Scope::Settled
        } else {
            Scope::Everything
        };
        let cycle = Cycle {
            cluster: &self.cluster,
            pod,
            now,
        };
        match Filters::new(
            self.settings.profile(&pod.spec.scheduler_name),
            cycle,
            scope,
        )?
        .check(id)
        {
            Some(rejection) => Err(BindRefusal::NoRoom(rejection.into_message().into_owned())),
            None => Ok(()),
        }
    }

    pub fn finish_bind(&mut self, uid: &str, outcome: BindOutcome, now: Timestamp) {
        let Some(hold) = self.holds.get_mut(uid) else {
            return;
        };
        hold.in_flight = hold.in_flight.saturating_sub(1);
        match outcome {
            BindOutcome::Accepted => (hold.is_bound, hold.due) = (true, now + BOUND_POLL),
            BindOutcome::Unknown { until } => {
                (hold.doubt_until, hold.due) = (hold.doubt_until.max(Some(until)), now)
            }
            BindOutcome::Refused if hold.is_reservation() => self.release(uid),
            BindOutcome::Refused => {}
        }
    }

    /// Takes note of a read of the pod that was sent at `asked_at`.
    pub fn settle(&mut self, uid: &str, found: Found, asked_at: Timestamp) {
        let Some(hold) = self.holds.get_mut(uid) else {
            return;
        };
        let doubt_is_over = hold.doubt_until.is_some_and(|until| asked_at >= until);
        match found {
            Found::Gone => self.release(uid),
            Found::Pending if doubt_is_over && hold.in_flight == 0 && !hold.is_bound => {
                self.release(uid)
            }
            Found::Pending => {}
            Found::Bound(node) => {
                (hold.is_bound, hold.due) = (true, asked_at + BOUND_POLL);
                if hold.node != node {
                    hold.node = node.clone();
                    self.cluster
                        .assume(Arc::new(hold.pod.placed_on(node, asked_at)));
                }
            }
        }
    }

    pub(super) fn reserve(
        &mut self,
        pod: &Arc<Pod>,
        node: Sym,
        claim_wait: Duration,
        now: Timestamp,
    ) {
        self.cluster
            .assume(Arc::new(pod.placed_on(node.clone(), now)));
        let due = now
            .saturating_add(RESERVATION_LIFE.saturating_add(claim_wait))
            .unwrap_or(Timestamp::MAX);
        let hold = Hold {
            pod: pod.clone(),
            node,
            due,
            in_flight: 0,
            is_bound: false,
            doubt_until: None,
        };
        self.holds.insert(pod.uid.clone(), hold);
    }

    /// Gives back whatever room is held for the pod.
    pub fn release(&mut self, uid: &str) {
        if self.holds.remove(uid).is_some() {
            self.cluster.forget(uid);
        }
    }

    /// The node to which a bind of this pod was sent, and may have succeeded.
    pub(super) fn unsettled_node(&self, uid: &str) -> Option<&Sym> {
        self.holds
            .get(uid)
            .filter(|hold| !hold.is_reservation())
            .map(|hold| &hold.node)
    }

    pub(super) fn expire_holds(&mut self, now: Timestamp) -> Vec<Action> {
        let mut to_verify = Vec::new();
        self.holds.retain(|uid, hold| {
            if now < hold.due || hold.in_flight > 0 {
                return true;
            }
            if hold.is_reservation() {
                self.cluster.forget(uid);
                return false;
            }
            hold.due = now
                + if hold.is_bound {
                    BOUND_POLL
                } else {
                    DOUBT_POLL
                };
            to_verify.push(Action::Verify(hold.pod.clone()));
            true
        });
        to_verify
    }
}
