//! The pods that kube-scheduler may have assumed on a node of which nodesift knows nothing. With
//! `failurePolicy: Ignore` it chooses alone when a call fails, and may take minutes over the bind.
//! It counts such pods itself, but a batch would not.

use std::ops::Range;
use std::time::Duration;

use foldhash::{HashMap, HashSet};
use jiff::Timestamp;

use crate::engine::queue::{Rank, Unit};
use crate::model::Uid;

/// As long as kube-scheduler waits for a reply.
const LONGEST_TICK: Duration = Duration::from_millis(900);
/// The API server gives a request up after this long.
const BIND_ENDS_WITHIN: Duration = Duration::from_mins(1);
/// Enough for the binds that left kube-scheduler before one that has shown.
const QUIET: Duration = Duration::from_secs(1);
/// Until one has, and for a pod of which kube-scheduler's order tells nothing, such as one that has
/// failed before.
const LONG_QUIET: Duration = Duration::from_secs(5);
const CLAIMS_READ_EVERY: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct AssumedPods {
    /// The last sign that kube-scheduler has gone on alone, or may have.
    outage_at: Timestamp,
    /// Whether it has since bound a pod that it took later. Its binds leave in turn.
    has_bound_later_pod: bool,
    ticked_at: Timestamp,
    /// The last pod that it has tried for the first time, and when.
    reached: Option<(Rank, Timestamp)>,
    /// The tickets of pods that it does not take in the order of their arrival, as after its restart.
    unordered: Range<u64>,
    /// Those that filter has given a node, while nothing shows that the reply has arrived.
    pub unconfirmed: HashSet<Uid>,
    /// Until then, every reply asks to be confirmed.
    pub confirms_until: Timestamp,
    /// When the claims of waiting pods are next read for a node that they are tied to.
    claims_read_at: Timestamp,
    /// When each was last seen to wait for claims that kube-scheduler has begun to bind.
    claiming: HashMap<Uid, Timestamp>,
}

impl AssumedPods {
    /// No ticks run while the process is stopped, starting or standing by.
    pub fn note_tick(&mut self, is_cache_current: bool, now: Timestamp) {
        if !is_cache_current || self.has_missed_ticks(now) {
            self.note_outage(now);
        }
        self.ticked_at = now;
        // kube-scheduler looks at the claims every second, and then binds.
        (self.claiming).retain(|_, at| now < self.outage_at.max(*at) + LONG_QUIET);
    }

    /// Whether a pod that was placed in an outage can still be on its way.
    pub fn may_have_any(&self, now: Timestamp) -> bool {
        now < self.outage_at + BIND_ENDS_WITHIN || !self.claiming.is_empty()
    }

    /// True once a second, for as long as the claims of waiting pods can tell of such a pod.
    pub fn are_claims_due(&mut self, now: Timestamp) -> bool {
        let is_due = now >= self.claims_read_at && self.may_have_any(now);
        if is_due {
            self.claims_read_at = now + CLAIMS_READ_EVERY;
        }
        is_due
    }

    pub fn note_claims_under_way(&mut self, uid: Uid, now: Timestamp) {
        self.claiming.insert(uid, now);
    }

    pub fn has_claims_under_way(&self, uid: &str) -> bool {
        self.claiming.contains_key(uid)
    }

    pub fn note_outage(&mut self, now: Timestamp) {
        (self.outage_at, self.unordered, self.has_bound_later_pod) = (now, 0..0, false);
    }

    /// kube-scheduler has bound a pod that filter gave a node at that time.
    pub fn note_own_bind(&mut self, passed_at: Timestamp) {
        self.has_bound_later_pod |= passed_at > self.outage_at;
    }

    pub fn outage_at(&self) -> Timestamp {
        self.outage_at
    }

    /// A kube-scheduler that has just started takes the pods that exist by then in the order of their names.
    pub fn note_restart(&mut self, next_ticket: u64) {
        self.unordered = 0..next_ticket;
    }

    pub fn has_missed_ticks(&self, now: Timestamp) -> bool {
        now > self.ticked_at + LONGEST_TICK
    }

    /// No pod has `next_ticket` yet. Says whether this one shows a break in the order.
    pub fn note_first_attempt(&mut self, rank: Rank, next_ticket: u64, now: Timestamp) -> bool {
        if let Some((last, _)) = self.reached.replace((rank, now))
            && last.priority == rank.priority
            && rank.ticket < last.ticket
            && !self.unordered.contains(&rank.ticket)
        {
            self.unordered = rank.ticket..next_ticket;
            return true;
        }
        false
    }

    /// For a single pod that has no reservation. kube-scheduler takes new pods of one priority in the
    /// order of their arrival. So one that it has passed without a call or a failure is being bound.
    pub fn may_include(&self, rank: Rank, unit: &Unit, now: Timestamp) -> bool {
        let spec = &unit.pod.spec;
        // Others may be kept out of its queue until their claims or their group exist.
        let is_queued = unit.is_untried() && spec.device_claims.is_empty() && spec.group.is_none();
        let is_quiet = self.has_bound_later_pod && now >= self.outage_at + QUIET;
        let was_exposed = !is_quiet && self.was_exposed(unit.heard_at, now);
        match (self.reached).filter(|(last, _)| is_queued && last.priority == rank.priority) {
            None => self.was_exposed(unit.heard_at, now),
            Some(_) if self.unordered.contains(&rank.ticket) => was_exposed,
            Some((last, _)) if rank.ticket < last.ticket => {
                now < unit.heard_at.max(self.outage_at) + BIND_ENDS_WITHIN
            }
            Some((_, at)) => at < self.outage_at && was_exposed,
        }
    }

    /// Whether a pod that was last heard of then may have been placed in an outage since.
    pub fn was_exposed(&self, heard_at: Timestamp, now: Timestamp) -> bool {
        heard_at <= self.outage_at && now < self.outage_at + LONG_QUIET
    }
}
