//! Room held for pods that the watch has not yet shown bound. docs/contributing/architecture.md draws the states.

use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use jiff::Timestamp;

use crate::cluster::Cluster;
use crate::model::{Pod, Sym, Uid, Version};

pub(super) const RESERVATION_LIFE: Duration = Duration::from_secs(30);
/// While its bind is in doubt a pod is verified after pauses that double.
const FIRST_DOUBT_PAUSE: Duration = Duration::from_millis(500);
const LONGEST_DOUBT_PAUSE: Duration = Duration::from_secs(8);
/// How often it is read while it is known to be bound, in case the watch misses its whole life.
const BOUND_POLL: Duration = Duration::from_secs(30);

#[derive(Clone, Copy, Debug)]
pub enum BindOutcome {
    Accepted,
    Refused,
    /// It may have taken effect, or may do so for as long as the pod has the version that it named.
    Unknown(Version),
}

/// What a fresh read said of a pod.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Found {
    Gone,
    Pending(Version),
    Bound(Sym),
}

impl Found {
    /// `fresh` is the pod that has the name of `pod` now.
    pub fn new(pod: &Pod, fresh: Option<&Pod>) -> Self {
        match fresh.filter(|fresh| fresh.uid == pod.uid && !fresh.status.finished) {
            None => Self::Gone,
            Some(fresh) => (fresh.node_name.clone())
                .map_or_else(|| Self::Pending(fresh.version()), Self::Bound),
        }
    }
}

#[derive(Clone, Copy, Debug)]
enum State {
    /// Filter has chosen the node, and no Binding has been sent.
    Reserved {
        expires: Timestamp,
        /// Set while there is reason to think that no bind will follow.
        doubted_until: Option<Timestamp>,
    },
    /// `doubt` is the version that an earlier Binding of unknown outcome named.
    Binding {
        in_flight: u32,
        doubt: Option<Version>,
    },
    /// A Binding that named this version may have taken effect, or may yet.
    InDoubt {
        version: Version,
        read_at: Timestamp,
        pause: Duration,
    },
    Bound {
        read_at: Timestamp,
    },
}

pub(super) enum Event {
    /// kube-scheduler has begun another attempt, so it will not use the node that it was given.
    Abandoned,
    /// The pod may be back in the queue, or gone. Its room is kept for this long at most.
    Doubted(Duration),
    /// kube-scheduler does mean to bind it.
    Expected,
    BindSent,
    BindEnded(BindOutcome),
    Read(Found),
    Due,
}

impl State {
    /// `None` gives the room back.
    fn after(self, event: &Event, now: Timestamp) -> Option<Self> {
        use {BindOutcome::*, Event::*, State::*};
        let sending = |in_flight, doubt| Binding { in_flight, doubt };
        Some(match (self, event) {
            (_, Read(Found::Gone)) | (Reserved { .. }, Abandoned | Due) => return None,
            // The API server refuses a Binding that names an earlier version.
            (InDoubt { version, .. }, Read(Found::Pending(current))) if *current > version => {
                return None;
            }
            (_, Read(Found::Bound(_)) | BindEnded(Accepted)) | (Bound { .. }, Due) => Bound {
                read_at: now + BOUND_POLL,
            },
            (Reserved { expires, .. }, Doubted(life)) => Reserved {
                expires,
                doubted_until: Some(now + *life),
            },
            (Reserved { expires, .. }, Expected) => Reserved {
                expires,
                doubted_until: None,
            },
            (Reserved { .. }, BindSent) => sending(1, None),
            (InDoubt { version, .. }, BindSent) => sending(1, Some(version)),
            (Binding { in_flight, doubt }, BindSent) => sending(in_flight + 1, doubt),
            (
                Binding {
                    in_flight,
                    mut doubt,
                },
                BindEnded(outcome),
            ) => {
                if let Unknown(version) = outcome {
                    doubt = doubt.max(Some(*version));
                }
                match in_flight {
                    2.. => sending(in_flight - 1, doubt),
                    _ => InDoubt {
                        version: doubt?,
                        read_at: now,
                        pause: FIRST_DOUBT_PAUSE,
                    },
                }
            }
            (InDoubt { version, pause, .. }, Due) => InDoubt {
                version,
                read_at: now + pause,
                pause: LONGEST_DOUBT_PAUSE.min(2 * pause),
            },
            _ => self,
        })
    }

    fn due(self) -> Option<Timestamp> {
        match self {
            Self::Reserved {
                expires,
                doubted_until,
            } => Some(doubted_until.map_or(expires, |until| expires.min(until))),
            Self::InDoubt { read_at, .. } | Self::Bound { read_at } => Some(read_at),
            Self::Binding { .. } => None,
        }
    }
}

pub(super) struct Reservation {
    pod: Arc<Pod>,
    node: Sym,
    state: State,
}

impl Reservation {
    pub fn pod(&self) -> &Arc<Pod> {
        &self.pod
    }

    pub fn node(&self) -> &Sym {
        &self.node
    }

    /// Whether a Binding was sent, and may have succeeded.
    pub fn is_sent(&self) -> bool {
        !matches!(self.state, State::Reserved { .. })
    }

    pub fn is_in_doubt(&self) -> bool {
        matches!(self.state, State::InDoubt { .. })
    }

    pub fn is_bound(&self) -> bool {
        matches!(self.state, State::Bound { .. })
    }
}

/// The cluster counts each of these pods on its node for exactly as long as it is here.
#[derive(Default)]
pub(super) struct Reservations(HashMap<Uid, Reservation>);

impl Reservations {
    pub fn get(&self, uid: &str) -> Option<&Reservation> {
        self.0.get(uid)
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = &Reservation> {
        self.0.values()
    }

    /// `wait` is how long kube-scheduler may wait for the pod's claims or group before it binds.
    pub fn reserve(
        &mut self,
        cluster: &mut Cluster,
        pod: &Arc<Pod>,
        node: Sym,
        wait: Duration,
        now: Timestamp,
    ) {
        cluster.assume(Arc::new(pod.placed_on(node.clone(), now)));
        let expires = now.saturating_add(RESERVATION_LIFE.saturating_add(wait));
        let reservation = Reservation {
            pod: pod.clone(),
            node,
            state: State::Reserved {
                expires: expires.unwrap_or(Timestamp::MAX),
                doubted_until: None,
            },
        };
        self.0.insert(pod.uid.clone(), reservation);
    }

    /// The one place where a reservation changes state.
    pub fn handle(&mut self, cluster: &mut Cluster, uid: &str, event: Event, now: Timestamp) {
        let Some(reservation) = self.0.get_mut(uid) else {
            return;
        };
        let Some(state) = reservation.state.after(&event, now) else {
            self.0.remove(uid);
            return cluster.forget(uid);
        };
        reservation.state = state;
        if let Event::Read(Found::Bound(node)) = event
            && node != reservation.node
        {
            cluster.assume(Arc::new(reservation.pod.placed_on(node.clone(), now)));
            reservation.node = node;
        }
    }

    /// For a pod that the cluster is about to learn is bound or gone, which replaces its room.
    pub fn retire(&mut self, uid: &str) {
        self.0.remove(uid);
    }

    /// Ends what has expired. Returns the pods that are due to be read afresh.
    pub fn tick(&mut self, cluster: &mut Cluster, now: Timestamp) -> Vec<Arc<Pod>> {
        let is_due = |one: &&Reservation| one.state.due().is_some_and(|due| now >= due);
        let due = self.iter().filter(is_due).map(|one| one.pod.clone());
        let mut due: Vec<_> = due.collect();
        due.retain(|pod| {
            self.handle(cluster, &pod.uid, Event::Due, now);
            self.0.contains_key(&pod.uid)
        });
        due
    }
}
