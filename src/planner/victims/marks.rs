//! Keeping kube-scheduler's victims from losing their DisruptionTarget condition.
//!
//! nodesift takes that mark off a pod whose eviction fails. kube-scheduler sets it only if its cache
//! does not show it, and then deletes with no precondition. So the two must not overlap on one pod.

use std::time::Duration;

use foldhash::HashMap;
use jiff::Timestamp;

use super::ledger::EVICTION_SHOWS_WITHIN;
use crate::model::Uid;

/// How long kube-scheduler's cache may still show a mark that has been taken off.
const SCHEDULER_LAG: Duration = Duration::from_secs(5);

/// Each pod with the time until which it counts.
#[derive(Clone, Default)]
pub(super) struct Marks {
    named: HashMap<Uid, Timestamp>,
    cleared: HashMap<Uid, Timestamp>,
}

impl Marks {
    pub fn note_named(&mut self, victim: &Uid, now: Timestamp) {
        (self.named).insert(victim.clone(), now + EVICTION_SHOWS_WITHIN);
    }

    pub fn note_cleared(&mut self, victim: &Uid, now: Timestamp) {
        self.cleared.insert(victim.clone(), now + SCHEDULER_LAG);
    }

    pub fn was_named_lately(&self, victim: &Uid) -> bool {
        self.named.contains_key(victim)
    }

    pub fn was_cleared_lately(&self, victim: &Uid) -> bool {
        self.cleared.contains_key(victim)
    }

    pub fn tick(&mut self, now: Timestamp) {
        self.named.retain(|_, until| now < *until);
        self.cleared.retain(|_, until| now < *until);
    }
}
