//! With batches, a node that is offered for one member would be offered for its siblings too. Those
//! then need no filter call of their own, and nodesift binds them.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

use super::barrier::{Permit, Progress, Turn};
use crate::engine::queue::signature::Signature;
use crate::model::Pod;

/// kube-scheduler places fewer than these sooner than it could wait for their Bindings.
pub const MIN_SIBLINGS: usize = 4;
/// A nominated member is offered only its own node. So nominations wait for this long after each
/// offer that has covered more planned nodes.
const GATHERING_PAUSE: Duration = Duration::from_millis(500);
/// Up to twenty samples cover a cluster, so a smaller gang gets there sooner by nominations.
const MIN_TO_GATHER_SAMPLES: usize = 32;
/// A node may be cordoned while the gang waits for its last member.
const OFFER_LIFE: Duration = Duration::from_secs(10);
const MAX_WAKES_PER_TICK: usize = 8;

fn is_ready_for_batch(member: &Progress) -> bool {
    member.offered_to_sibling.is_some()
        && matches!(member.turn, Turn::Queued(_) | Turn::Nominated(_))
}

impl Permit {
    /// For a new plan.
    pub fn gather_offers(&mut self, is_sampled: bool, now: Timestamp) {
        let least = match is_sampled {
            true => MIN_TO_GATHER_SAMPLES,
            false => MIN_SIBLINGS,
        };
        let is_open = |it: &&Progress| it.signature.is_some() && it.offered_to_sibling.is_none();
        if self.members.values().filter(is_open).count() >= least {
            self.gathers_until = now + GATHERING_PAUSE;
        }
    }

    pub fn share_offer(
        &mut self,
        signature: &Signature,
        is_offered: impl Fn(&str) -> bool,
        now: Timestamp,
    ) {
        for member in self.members.values_mut() {
            if member.offered_to_sibling.is_none()
                && is_offered(&member.node)
                && member.signature.as_ref() == Some(signature)
            {
                (member.offered_to_sibling, member.strikes, self.progress_at) = (Some(now), 0, now);
                if now < self.gathers_until {
                    self.gathers_until = now + GATHERING_PAUSE;
                }
            }
        }
    }

    /// Such a member must be offered its node itself, as without batches.
    pub fn expire_shared_offers(&mut self, now: Timestamp) {
        let is_old = |it: &&mut Progress| {
            !self.is_open && (it.offered_to_sibling).is_some_and(|at| now >= at + OFFER_LIFE)
        };
        for member in self.members.values_mut().filter(is_old) {
            member.offered_to_sibling = None;
            // Where no bind can be held, only a batch starts the gang whole.
            member.signature.take_if(|_| self.holds_binds);
        }
    }

    /// Members that kube-scheduler has set aside, to be woken for the sake of their offers.
    pub fn take_wakes(
        &mut self,
        was_tried: impl Fn(&Pod) -> bool,
        now: Timestamp,
    ) -> Vec<Arc<Pod>> {
        let gathers = now < self.gathers_until && !self.is_open;
        let is_due = |it: &&mut Progress| {
            gathers
                && !it.was_woken
                && it.signature.is_some()
                && matches!(it.turn, Turn::Queued(at) if now >= at)
                && was_tried(&it.pod)
        };
        let wake = |member: &mut Progress| {
            member.was_woken = true;
            member.pod.clone()
        };
        let due = self.members.values_mut().filter(is_due);
        due.take(MAX_WAKES_PER_TICK).map(wake).collect()
    }

    pub fn has_members_for_batch(&self) -> bool {
        self.is_open && self.members.values().any(is_ready_for_batch)
    }

    /// The next member for a batch to bind, in the order of kube-scheduler's queue.
    pub fn take_for_batch(&mut self, except: &str, now: Timestamp) -> Option<Arc<Pod>> {
        let ready = self
            .members
            .values_mut()
            .filter(|it| self.is_open && is_ready_for_batch(it) && *it.pod.uid != *except);
        let member = ready.min_by_key(|it| it.queue_order())?;
        (member.turn, member.was_accepted) = (Turn::Binding, true);
        (self.progress_at, self.gathers_until) = (now, now + GATHERING_PAUSE);
        Some(member.pod.clone())
    }
}
