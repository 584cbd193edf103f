//! Room held for pods that the watch has not yet shown bound. docs/contributing/architecture.md draws the phases.

use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use jiff::Timestamp;

use crate::cluster::Cluster;
use crate::model::{Pod, Sym, Uid, Version};
use crate::planner::Assignment;

/// A bind that takes longer has waited in a queue.
const SLOW_BIND: Duration = Duration::from_secs(10);
pub const RESERVATION_LIFE: Duration = Duration::from_secs(30);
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
enum Phase {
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

pub enum News {
    /// The node will not be used: kube-scheduler has begun another attempt, or the plan is dropped.
    Abandoned,
    /// The pod may be back in the queue, or gone. Its room is kept for this long at most.
    Doubted(Duration),
    /// kube-scheduler does mean to bind it.
    Expected,
    /// kube-scheduler has been given the node of a pod whose Binding was sent, and may bind it
    /// itself within this time, whatever becomes of that one.
    Passed(Duration),
    BindSent,
    BindEnded(BindOutcome),
    Read(Found),
    Due,
}

impl Phase {
    fn reserved_until(expires: Timestamp) -> Self {
        Self::Reserved {
            expires,
            doubted_until: None,
        }
    }

    /// `None` gives the room back.
    fn after(self, news: &News, now: Timestamp) -> Option<Self> {
        use {BindOutcome::*, News::*, Phase::*};
        let sending = |in_flight, doubt| Binding { in_flight, doubt };
        Some(match (self, news) {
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

#[derive(Clone, Copy)]
pub enum Lifetime {
    /// kube-scheduler may wait this long for the pod's claims or group before it binds.
    UntilBind(Duration),
    /// Until the permit of the pod's gang lets go of it, even if a bind fails.
    OfPermit,
}

pub struct Reservation {
    pub assignment: Assignment,
    phase: Phase,
    pub made_at: Timestamp,
    /// Until when the room is kept if a bind fails. Otherwise that ends it.
    kept_until: Option<Timestamp>,
    /// The count of intrusions at which the pod was last known to fit.
    checked_at: u64,
}

impl Reservation {
    pub fn pod(&self) -> &Arc<Pod> {
        &self.assignment.pod
    }

    pub fn node(&self) -> &Sym {
        &self.assignment.node
    }

    /// Whether a Binding was sent, and may have succeeded.
    pub fn is_sent(&self) -> bool {
        !matches!(self.phase, Phase::Reserved { .. })
    }

    pub fn is_in_doubt(&self) -> bool {
        matches!(self.phase, Phase::InDoubt { .. })
    }

    pub fn is_bound(&self) -> bool {
        matches!(self.phase, Phase::Bound { .. })
    }
}

/// The cluster counts each of these pods and its claims on its node, for exactly as long as it is here.
#[derive(Default)]
pub struct Reservations {
    by_pod: HashMap<Uid, Reservation>,
    /// How often room has been taken or changed without regard to the reservations.
    intrusions: u64,
    none_expires_until: Timestamp,
}

impl Reservations {
    pub fn get(&self, uid: &str) -> Option<&Reservation> {
        self.by_pod.get(uid)
    }

    pub fn iter(&self) -> impl Iterator<Item = &Reservation> {
        self.by_pod.values()
    }

    pub fn count(&self) -> usize {
        self.by_pod.len()
    }

    /// Whether a Binding was sent whose pod the watch has not yet shown bound.
    pub fn is_sent(&self, uid: &str) -> bool {
        self.get(uid).is_some_and(Reservation::is_sent)
    }

    pub fn reserve(
        &mut self,
        cluster: &mut Cluster,
        assignment: Assignment,
        lifetime: Lifetime,
        now: Timestamp,
    ) {
        assignment.assume(cluster, now);
        let (expires, kept_until) = match lifetime {
            Lifetime::UntilBind(wait) => (
                now.saturating_add(RESERVATION_LIFE.saturating_add(wait))
                    .unwrap_or(Timestamp::MAX),
                None,
            ),
            Lifetime::OfPermit => (Timestamp::MAX, Some(Timestamp::MAX)),
        };
        let reservation = Reservation {
            assignment,
            phase: Phase::reserved_until(expires),
            made_at: now,
            kept_until,
            checked_at: self.intrusions,
        };
        self.by_pod
            .insert(reservation.pod().uid.clone(), reservation);
    }

    /// For a pod that the watch shows bound. While kube-scheduler's binds queue behind its rate
    /// limit, the other reserved pods may be in that queue too.
    pub fn note_delay(&mut self, uid: &str, now: Timestamp) {
        if (self.get(uid)).is_some_and(|it| !it.is_sent() && now > it.made_at + SLOW_BIND) {
            self.none_expires_until = now + SLOW_BIND;
        }
    }

    /// As when another scheduler has bound a pod, or a node has changed.
    pub fn note_intrusion(&mut self) {
        self.intrusions += 1;
    }

    /// The pod's reservation, if it may no longer fit there.
    pub fn to_check(&self, uid: &str) -> Option<&Reservation> {
        self.get(uid).filter(|it| it.checked_at != self.intrusions)
    }

    pub fn note_checked(&mut self, uid: &str) {
        if let Some(reservation) = self.by_pod.get_mut(uid) {
            reservation.checked_at = self.intrusions;
        }
    }

    /// The one place where a reservation changes phase.
    pub fn handle(&mut self, cluster: &mut Cluster, uid: &str, news: News, now: Timestamp) {
        let Some(reservation) = self.by_pod.get_mut(uid) else {
            return;
        };
        reservation.kept_until = match news {
            News::Abandoned | News::Read(Found::Gone) => None,
            News::Passed(wait) => reservation.kept_until.max(Some(now + wait)),
            News::Due if !reservation.is_sent() => None,
            _ => reservation.kept_until,
        };
        let kept = reservation.kept_until.map(Phase::reserved_until);
        let Some(phase) = reservation.phase.after(&news, now).or(kept) else {
            self.by_pod.remove(uid);
            return cluster.forget(uid);
        };
        reservation.phase = phase;
        if let News::Read(Found::Bound(node)) = news
            && node != *reservation.node()
        {
            reservation.assignment = Assignment::new(reservation.pod(), &node);
            cluster.forget(uid);
            reservation.assignment.assume(cluster, now);
            self.intrusions += 1;
        }
    }

    /// For a pod that the cluster is about to learn is bound or gone, which replaces its room.
    pub fn retire(&mut self, uid: &str) {
        self.by_pod.remove(uid);
    }

    /// Ends what has expired. Returns the pods that are due to be read afresh.
    pub fn tick(&mut self, cluster: &mut Cluster, now: Timestamp) -> Vec<Arc<Pod>> {
        let is_due = |one: &&Reservation| {
            one.phase.due().is_some_and(|due| now >= due)
                && (one.is_sent() || now >= self.none_expires_until)
        };
        let mut due = Vec::from_iter(self.iter().filter(is_due).map(|one| one.pod().clone()));
        due.sort_by(|one, other| one.uid.cmp(&other.uid));
        due.retain(|pod| {
            self.handle(cluster, &pod.uid, News::Due, now);
            self.by_pod.contains_key(&pod.uid)
        });
        due
    }
}
