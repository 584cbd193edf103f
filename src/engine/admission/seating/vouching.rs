//! With batches, the offer for one member vouches for the planned node of every like member. Those
//! need no filter call of their own, and nodesift binds them.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

use super::{Place, Seating, Turn, queue_order};
use crate::engine::batch::{MIN_SIBLINGS, Signature};
use crate::model::Pod;
use crate::planner::Assignment;

/// A nominated member is offered only its own node. So nominations wait for this long after each
/// offer that has vouched for more.
const GATHERING_PAUSE: Duration = Duration::from_millis(500);
/// Up to twenty samples cover a cluster, so a smaller gang gets there sooner by nominations.
const MIN_TO_GATHER_SAMPLES: usize = 32;
/// A node may be cordoned while the gang waits for its last member.
const VOUCH_LIFE: Duration = Duration::from_secs(10);
const MAX_WAKES_PER_TICK: usize = 8;

impl Place {
    fn is_ready_for_batch(&self) -> bool {
        self.is_vouched && matches!(self.turn, Turn::Queued(_) | Turn::Nominated(_))
    }
}

impl Seating {
    /// For a new plan.
    pub fn gather_offers(&mut self, is_sampled: bool, now: Timestamp) {
        let least = if is_sampled {
            MIN_TO_GATHER_SAMPLES
        } else {
            MIN_SIBLINGS
        };
        let open = (self.places.values()).filter(|it| it.signature.is_some() && !it.is_vouched);
        if open.count() >= least {
            self.gathers_until = now + GATHERING_PAUSE;
        }
    }

    pub fn vouch(
        &mut self,
        signature: &Signature,
        is_offered: impl Fn(&str) -> bool,
        now: Timestamp,
    ) {
        for place in self.places.values_mut() {
            if !place.is_vouched
                && is_offered(&place.seat.node)
                && place.signature.as_ref() == Some(signature)
            {
                (place.is_vouched, place.strikes, self.progress_at) = (true, 0, now);
                place.vouched_at = now;
                if now < self.gathers_until {
                    self.gathers_until = now + GATHERING_PAUSE;
                }
            }
        }
    }

    /// Such a member must be offered its node itself, as without batches.
    pub fn expire_vouches(&mut self, now: Timestamp) {
        let is_old =
            |it: &&mut Place| !self.is_open && it.is_vouched && now >= it.vouched_at + VOUCH_LIFE;
        for place in self.places.values_mut().filter(is_old) {
            (place.signature, place.is_vouched) = (None, false);
        }
    }

    pub(super) fn is_left_to_batch(&self, place: &Place, now: Timestamp) -> bool {
        (place.is_vouched && !self.is_open)
            || (place.signature.is_some() && now < self.gathers_until)
    }

    /// Members that kube-scheduler has set aside, to be woken for the sake of their offers.
    pub fn take_wakes(
        &mut self,
        was_tried: impl Fn(&Pod) -> bool,
        now: Timestamp,
    ) -> Vec<Arc<Pod>> {
        let (gathers, is_open) = (now < self.gathers_until, self.is_open);
        let is_due = |place: &&mut Place| {
            gathers
                && !is_open
                && !place.was_woken
                && place.signature.is_some()
                && matches!(place.turn, Turn::Queued(at) if now >= at)
                && was_tried(&place.seat.pod)
        };
        let due = self.places.values_mut().filter(is_due);
        let wake = |place: &mut Place| {
            place.was_woken = true;
            place.seat.pod.clone()
        };
        due.take(MAX_WAKES_PER_TICK).map(wake).collect()
    }

    pub fn has_vouched_members(&self) -> bool {
        self.is_open && self.places.values().any(Place::is_ready_for_batch)
    }

    /// The next member for a batch to bind, in the order of kube-scheduler's queue.
    pub fn take_vouched(&mut self, except: &str, now: Timestamp) -> Option<&Assignment> {
        let ready = (self.places.values_mut())
            .filter(|it| self.is_open && it.is_ready_for_batch() && *it.seat.pod.uid != *except);
        let place = ready.min_by_key(|it| queue_order(&it.seat.pod))?;
        (place.turn, place.was_accepted) = (Turn::Binding, true);
        (self.progress_at, self.gathers_until) = (now, now + GATHERING_PAUSE);
        Some(&place.seat)
    }
}
