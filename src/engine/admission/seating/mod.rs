//! A planned gang on its way through kube-scheduler, which must accept each member's node before
//! any is bound.

mod vouching;

use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use jiff::Timestamp;

use crate::engine::ATTEMPT_ENDS_WITHIN;
use crate::engine::batch::Signature;
use crate::metrics::METRICS;
use crate::model::{Pod, Uid};
use crate::planner::Assignment;
use crate::planner::gang::Gang;

/// Its cache may be behind, so it must refuse a node this often, and this far apart.
const STRIKES: u32 = 3;
const STRIKE_PAUSE: Duration = Duration::from_secs(1);
/// A nomination or a passed node that it has not acted on by then was lost.
const ACTS_WITHIN: Duration = Duration::from_secs(5);
const SILENCE: Duration = Duration::from_secs(1);

pub(super) struct Seating {
    places: HashMap<Uid, Place>,
    needed: usize,
    is_open: bool,
    /// Whether the gang would run in part if no more members were bound.
    is_partly_bound: bool,
    /// Whether kube-scheduler binds by itself, so that filter is the only barrier.
    is_ignorable: bool,
    /// When a member last got further than it had been.
    progress_at: Timestamp,
    /// Until then, no member that a batch may bind is nominated.
    gathers_until: Timestamp,
}

struct Place {
    seat: Assignment,
    /// How long kube-scheduler may spend on its claims before it binds.
    claim_wait: Option<Duration>,
    was_offered: bool,
    /// Set while a batch may bind it.
    signature: Option<Signature>,
    /// Its node was offered for a member with the same signature.
    is_vouched: bool,
    vouched_at: Timestamp,
    was_woken: bool,
    /// That holds when its bind times out or fails, but not once its node is refused.
    was_accepted: bool,
    /// kube-scheduler will not try it again until other members are bound.
    is_excused: bool,
    turn: Turn,
    strikes: u32,
    struck_at: Timestamp,
}

/// Where kube-scheduler's current attempt stands.
#[derive(Clone, Copy)]
enum Turn {
    /// It is to be nominated from then on.
    Queued(Timestamp),
    Nominated(Timestamp),
    Passed(Timestamp),
    Binding,
}

/// Why a nomination has brought no filter call. It wakes no pod that kube-scheduler's own plugins
/// have rejected on every node.
pub(super) enum Silence {
    /// Its spread or affinity is met only once other members count.
    WaitsForMembers,
    Refused,
}

/// That of kube-scheduler's queue, as far as can be told: `web-9` was created before `web-10`.
fn queue_order(pod: &Pod) -> (Option<Timestamp>, usize, Arc<str>) {
    (pod.created, pod.name.len(), pod.name.clone())
}

impl Place {
    /// Refusals do not add up while other members advance: one may be waiting for its partner.
    fn strike(&mut self, progress_at: Timestamp, now: Timestamp) {
        self.is_vouched = false;
        if now >= self.struck_at + STRIKE_PAUSE {
            self.strikes = if progress_at > self.struck_at {
                1
            } else {
                self.strikes + 1
            };
            self.struck_at = now;
        }
        self.turn = Turn::Queued((self.struck_at + STRIKE_PAUSE).max(now + ATTEMPT_ENDS_WITHIN));
    }
}

impl Seating {
    pub fn new(gang: &Gang, is_ignorable: bool, now: Timestamp) -> Self {
        Self {
            places: HashMap::default(),
            needed: gang.needed,
            is_open: gang.needed <= 1,
            is_partly_bound: gang.is_partly_bound(),
            is_ignorable,
            progress_at: now,
            gathers_until: Timestamp::UNIX_EPOCH,
        }
    }

    pub fn add(
        &mut self,
        seat: Assignment,
        claim_wait: Option<Duration>,
        signature: Option<Signature>,
        now: Timestamp,
    ) {
        let place = Place {
            seat,
            claim_wait,
            was_offered: false,
            signature,
            is_vouched: false,
            vouched_at: Timestamp::UNIX_EPOCH,
            was_woken: false,
            was_accepted: false,
            is_excused: false,
            turn: Turn::Queued(now),
            strikes: 0,
            struck_at: Timestamp::UNIX_EPOCH,
        };
        self.places.insert(place.seat.pod.uid.clone(), place);
    }

    pub fn remove(&mut self, uid: &str) -> bool {
        self.places.remove(uid).is_some()
    }

    pub fn seat(&self, uid: &str) -> Option<&Assignment> {
        self.places.get(uid).map(|place| &place.seat)
    }

    pub fn seats(&self) -> impl Iterator<Item = &Assignment> {
        self.places.values().map(|place| &place.seat)
    }

    /// Those whose claims kube-scheduler has yet to fix.
    pub fn unclaimed(&self) -> impl Iterator<Item = &Assignment> {
        let places = self
            .places
            .values()
            .filter(|place| !matches!(place.turn, Turn::Binding));
        places.map(|place| &place.seat)
    }

    pub fn is_open(&self) -> bool {
        self.is_open
    }

    pub fn is_partly_bound(&self) -> bool {
        self.is_partly_bound
    }

    pub fn is_short(&self) -> bool {
        self.places.len() < if self.is_open { 1 } else { self.needed }
    }

    /// Counts it among `barrier_changes` if it opens just now.
    pub fn try_to_open(&mut self, barrier_changes: &mut u64) {
        let is_ready = |place: &Place| {
            (place.was_accepted && place.strikes == 0)
                || place.is_vouched
                || place.is_excused
                || (self.is_ignorable && place.was_offered)
        };
        let opens = !self.is_open && !self.is_short() && self.places.values().all(is_ready);
        if opens {
            self.is_open = true;
            *barrier_changes += 1;
            METRICS.group_starts.inc();
        }
    }

    fn are_all_offered(&self) -> bool {
        self.is_open
            || self
                .places
                .values()
                .all(|place| place.was_offered || place.is_vouched || place.is_excused)
    }

    /// Once it has a node, kube-scheduler fixes a pod's claims to it, and does not undo that. So such
    /// a member, and one whose bind cannot be held, waits until every member's node has been offered.
    fn waits_for_offers(&self, place: &Place) -> bool {
        self.is_ignorable || place.claim_wait.is_some()
    }

    /// For a filter call. Says whether the member is given its node.
    pub fn note_offer(&mut self, pod: &Pod, has_its_node: bool, now: Timestamp) -> bool {
        if let Some(place) = self
            .places
            .get_mut(&pod.uid)
            .filter(|it| has_its_node && !it.was_offered)
        {
            (place.was_offered, self.progress_at) = (true, now);
        }
        let must_wait = (self.places.get(&pod.uid)).is_some_and(|it| {
            it.was_offered && self.waits_for_offers(it) && !self.are_all_offered()
        });
        let Some(place) = self.places.get_mut(&pod.uid) else {
            return false;
        };
        let is_nominated = pod.status.nominated_node.as_ref() == Some(&place.seat.node);
        match (must_wait, has_its_node, is_nominated) {
            (false, true, _) => place.turn = Turn::Passed(now),
            (false, false, true) => place.strike(self.progress_at, now),
            _ => place.turn = Turn::Queued(now + ATTEMPT_ENDS_WITHIN),
        }
        has_its_node && !must_wait
    }

    /// An attempt that finds no node at all makes no filter call. Only the pod's status tells of it.
    pub fn note_status(&mut self, old: &Pod, new: &Pod, now: Timestamp) {
        if let Some(place) = self.places.get_mut(&new.uid)
            && matches!(place.turn, Turn::Nominated(_) | Turn::Passed(_))
            && old.status.nominated_node.as_ref() == Some(&place.seat.node)
            && new.status.nominated_node.is_none()
        {
            place.strike(self.progress_at, now);
        }
    }

    pub fn note_bind(&mut self, uid: &str, now: Timestamp) {
        if let Some(place) = self.places.get_mut(uid) {
            if !place.was_accepted {
                self.progress_at = now;
            }
            (
                place.was_offered,
                place.was_accepted,
                place.turn,
                place.strikes,
            ) = (true, true, Turn::Binding, 0);
        }
    }

    /// kube-scheduler will try again by itself, but may not offer the same node.
    pub fn note_failed_bind(&mut self, uid: &str, now: Timestamp) {
        if let Some(place) = self.places.get_mut(uid) {
            place.turn = Turn::Queued(now + ATTEMPT_ENDS_WITHIN);
            (place.signature, place.is_vouched) = (None, false);
        }
    }

    /// If anybody else has bound one member, holding back the others would only leave it alone.
    pub fn note_bound(&mut self, uid: &str, now: Timestamp) {
        if self.remove(uid) {
            (self.is_open, self.progress_at) = (true, now);
            self.is_partly_bound |= self.needed > 1;
        }
    }

    /// Says nothing until kube-scheduler has shown, by another member, that it is at work.
    pub fn judge_silences(&mut self, cause: impl Fn(&Pod) -> Option<Silence>, now: Timestamp) {
        if now < self.progress_at + SILENCE
            || !(self.is_open
                || self
                    .places
                    .values()
                    .any(|it| it.was_offered && !it.is_excused))
        {
            return;
        }
        let is_silent =
            |place: &&mut Place| matches!(place.turn, Turn::Nominated(at) if now >= at + SILENCE);
        for place in self.places.values_mut().filter(is_silent) {
            match cause(&place.seat.pod) {
                Some(Silence::WaitsForMembers) => place.is_excused = true,
                Some(Silence::Refused) => place.strike(self.progress_at, now),
                None => {}
            }
        }
    }

    /// Up to `limit` members to nominate, in the order of kube-scheduler's queue.
    pub fn take_nominations(
        &mut self,
        limit: usize,
        needs_one: impl Fn(&Pod) -> bool,
        now: Timestamp,
    ) -> Vec<Assignment> {
        let (are_all_offered, progress_at) = (self.are_all_offered(), self.progress_at);
        let is_lost = |since: Timestamp| now >= since.max(progress_at) + ACTS_WITHIN;
        for place in self.places.values_mut() {
            match place.turn {
                Turn::Nominated(at) if is_lost(at) => place.turn = Turn::Queued(now),
                Turn::Passed(at) if is_lost(at + place.claim_wait.unwrap_or_default()) => {
                    place.strike(progress_at, now)
                }
                _ => {}
            }
        }
        let due = self.places.values().filter(|place| {
            matches!(place.turn, Turn::Queued(at) if now >= at)
                && (are_all_offered || !place.was_offered || !self.waits_for_offers(place))
                && !self.is_left_to_batch(place, now)
                && needs_one(&place.seat.pod)
        });
        let mut due: Vec<_> = due.map(|place| &place.seat).collect();
        due.sort_by_key(|seat| queue_order(&seat.pod));
        let due: Vec<_> = due.into_iter().take(limit).cloned().collect();
        for seat in &due {
            (self.places.entry(seat.pod.uid.clone()))
                .and_modify(|it| it.turn = Turn::Nominated(now));
        }
        due
    }

    /// The seats that kube-scheduler keeps refusing.
    pub fn declined(&self) -> impl Iterator<Item = &Assignment> {
        let places = self
            .places
            .values()
            .filter(|place| place.strikes >= STRIKES);
        places.map(|place| &place.seat)
    }

    pub fn has_stalled(&self, patience: Duration, now: Timestamp) -> bool {
        let is_claiming = |place: &Place| matches!((place.turn, place.claim_wait), (Turn::Passed(at), Some(wait)) if now < at + wait);
        now >= self.progress_at + patience && !self.places.values().any(is_claiming)
    }
}
