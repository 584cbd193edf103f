//! Getting rejected pods a node: by a wake-up, a nomination or an eviction.

use std::cmp::Reverse;
use std::time::Duration;

use jiff::Timestamp;

use super::evaluator::{Candidate, Evaluator, clearing_node};
use super::waiter::{ATTEMPT_ENDS_WITHIN, CALL_LIFE, Call};
use super::{Action, Engine, Eviction};
use crate::cluster::NodeId;
use crate::framework::{Cycle, Failure, Filters, Scope};
use crate::model::{Attempt, Sym, Uid};

const MAX_REVIEWS_PER_TICK: usize = 64;
const MAX_WRITES_PER_TICK: usize = 10;
/// How often a pod is looked at when only time has passed.
const TIMED_REVIEW: Duration = Duration::from_secs(1);
const LONGEST_BACKOFF: Duration = Duration::from_secs(30);
/// After this long without a write for a pod, its backoff starts over.
const BACKOFF_FORGOTTEN: Duration = Duration::from_mins(2);
/// A pod that the watch has not shown by then was deleted first, or never existed.
const UNSEEN_LIFE: Duration = Duration::from_mins(1);

enum Plan {
    /// Nothing would help until something changes.
    Nothing,
    /// Victims are on their way out.
    Wait,
    Wake(NodeId),
    Nominate(NodeId),
    Evict(Candidate),
}

impl Engine {
    pub(super) fn rescue(&mut self, now: Timestamp, has_time: impl Fn() -> bool) -> Vec<Action> {
        self.expire_waiters(now);
        let generation = self.cluster.generation();
        let timed: Vec<_> = self
            .settings
            .profiles
            .iter()
            .filter(|profile| profile.changes_with_time())
            .collect();
        let mut due: Vec<_> = (self.waiters.values())
            .filter(|waiter| waiter.is_waiting && now >= waiter.review_at)
            .filter(|waiter| {
                waiter.hopeless_in != Some(generation)
                    || (!timed.is_empty() && now >= waiter.review_at + TIMED_REVIEW)
            })
            .collect();
        // Those who have waited longest for a look get one, and among them the most important first.
        if due.len() > MAX_REVIEWS_PER_TICK {
            due.select_nth_unstable_by_key(MAX_REVIEWS_PER_TICK, |waiter| waiter.review_at);
            due.truncate(MAX_REVIEWS_PER_TICK);
        }
        due.sort_by_key(|waiter| {
            (
                Reverse(waiter.pod.spec.priority),
                waiter.review_at,
                waiter.pod.created,
            )
        });
        let due: Vec<Uid> = due
            .into_iter()
            .map(|waiter| waiter.pod.uid.clone())
            .collect();
        let in_time = due
            .iter()
            .enumerate()
            .take_while(|(done, _)| *done == 0 || has_time());
        in_time
            .filter_map(|(_, uid)| self.review(uid, now))
            .take(MAX_WRITES_PER_TICK)
            .collect()
    }

    fn expire_waiters(&mut self, now: Timestamp) {
        self.waiters.retain(|uid, waiter| {
            let is_gone = now > waiter.heard_at + UNSEEN_LIFE
                && self
                    .cluster
                    .pod(uid)
                    .is_none_or(|pod| pod.status.terminating);
            let call_is_over = waiter.call.as_ref().is_some_and(|call| now >= call.until);
            if is_gone || (call_is_over && waiter.evicted_on.is_none()) {
                self.cluster.withdraw_nomination(uid);
            }
            !is_gone
        });
    }

    /// Whether no wake-up, nomination or eviction would help the pod, or is on its way.
    pub(super) fn is_hopeless(&mut self, uid: &Uid, now: Timestamp) -> bool {
        matches!(self.plan(uid, now), Ok(Plan::Nothing))
    }

    fn review(&mut self, uid: &Uid, now: Timestamp) -> Option<Action> {
        let plan = self.plan(uid, now).unwrap_or(Plan::Nothing);
        let waiter = self.waiters.get_mut(uid)?;
        waiter.review_at = now + ATTEMPT_ENDS_WITHIN;
        let idle = matches!(plan, Plan::Nothing | Plan::Wait);
        waiter.hopeless_in =
            (idle && now >= waiter.scheduler_evicts_until).then(|| self.cluster.generation());
        if matches!(plan, Plan::Nothing)
            && waiter.evicted_on.is_some()
            && !self.holds_room_after_eviction(uid, now)
        {
            self.end_eviction(uid);
        }
        if idle || !self.may_write(uid, &plan, now) {
            return None;
        }

        let waiter = self.waiters.get_mut(uid)?;
        if now > waiter.written_at + BACKOFF_FORGOTTEN {
            waiter.writes = 0;
        }
        waiter.review_at =
            now + Duration::from_secs(1 << waiter.writes.min(8)).min(LONGEST_BACKOFF);
        (waiter.writes, waiter.written_at) = (waiter.writes + 1, now);
        let (node, nominates) = match plan {
            Plan::Nothing | Plan::Wait => return None,
            Plan::Evict(candidate) => return self.evict(uid, candidate, now).map(Action::Evict),
            Plan::Wake(node) => (node, false),
            Plan::Nominate(node) => (node, true),
        };
        let (pod, name) = (waiter.pod.clone(), self.cluster.nodes().name(node).clone());
        if nominates {
            waiter.note_tried(self.cluster.nodes(), node);
        }
        waiter.call = Some(Call {
            nominated: nominates.then(|| name.clone()),
            until: now + CALL_LIFE,
        });
        if waiter.evicted_on.is_none() {
            self.cluster.nominate(pod.clone(), name.clone());
        }
        Some(if nominates {
            Action::Nominate(pod, name)
        } else {
            Action::Wake(pod)
        })
    }

    /// kube-scheduler's own update of the pod would undo a write that came before it.
    fn may_write(&self, uid: &Uid, plan: &Plan, now: Timestamp) -> bool {
        let (Some(waiter), Some(known)) = (self.waiters.get(uid), self.cluster.pod(uid)) else {
            return false;
        };
        let is_marked = known.status.last_attempt == Some(Attempt::Unschedulable);
        let is_quiet = now >= waiter.heard_at + CALL_LIFE;
        let is_called = waiter.call.as_ref().is_some_and(|call| now < call.until);
        let is_ready = match plan {
            Plan::Wake(_) => {
                is_marked
                    || (known.status.last_attempt.is_none()
                        && now >= waiter.heard_at + TIMED_REVIEW)
            }
            Plan::Evict(_) => is_marked && (known.status.nominated_node.is_none() || is_quiet),
            _ => is_marked,
        };
        is_ready && !is_called && !known.status.terminating
    }

    fn plan(&mut self, uid: &Uid, now: Timestamp) -> Result<Plan, Failure> {
        let Some(waiter) = self.waiters.get(uid) else {
            return Ok(Plan::Nothing);
        };
        let (nodes, pod) = (self.cluster.nodes(), &*waiter.pod);
        let profile = self.settings.profile(&pod.spec.scheduler_name);
        let cycle = Cycle {
            cluster: &self.cluster,
            pod,
            now,
        };
        let filters = Filters::new(profile, cycle, Scope::Everything)?;
        // Only kube-scheduler can vouch for a node when the pod asks for something not modelled here.
        let judges_fully = profile.judges_fully(cycle);
        let vouched_for = |node: &NodeId| waiter.was_offered(nodes, *node);
        let may_nominate = |node: &NodeId| pod.spec.unmodelled.is_empty() || vouched_for(node);
        let mut feasible = filters
            .screen(nodes.ids().filter(may_nominate).collect())?
            .feasible;

        let fits_somewhere = !feasible.is_empty();
        feasible.retain(|node| !waiter.has_tried(nodes, *node));
        // A wake-up is enough for a node that will be offered again, unless one went unanswered.
        let can_wake = waiter.was_rejected_here() && waiter.call.is_none();
        let own_room = waiter
            .evicted_on
            .as_ref()
            .and_then(|name| nodes.id(name))
            .filter(|node| feasible.contains(node));
        if let Some(node) = own_room {
            return Ok(Plan::Nominate(node));
        }
        if let Some(&node) = feasible.iter().find(|node| can_wake && vouched_for(node)) {
            return Ok(Plan::Wake(node));
        }
        let totals = profile.totals(cycle, &feasible)?;
        if let Some((&node, _)) = feasible.iter().zip(totals).max_by_key(|(_, total)| *total) {
            return Ok(Plan::Nominate(node));
        }

        if now < waiter.scheduler_evicts_until
            || clearing_node(cycle, &filters, &self.ledger).is_some()
        {
            return Ok(Plan::Wait);
        }
        let Some(limits) = profile.preemption().filter(|_| pod.spec.may_preempt) else {
            return Ok(Plan::Nothing);
        };
        if self.holds_room_after_eviction(uid, now) {
            return Ok(Plan::Nothing);
        }
        // If kube-scheduler declines a node that fits, it knows a reason that nodesift does not.
        let trusts_itself = judges_fully && !fits_somewhere;
        let is_usable =
            |node: &NodeId| trusts_itself || (waiter.was_rejected_here() && vouched_for(node));
        let usable = nodes.ids().filter(is_usable).collect();
        let candidate = Evaluator::new(profile, cycle, &filters, &self.ledger).search(
            usable,
            limits,
            &mut self.rng,
        )?;
        Ok(candidate.map_or(Plan::Nothing, Plan::Evict))
    }

    /// Whether the pod fits on the node that was cleared for it.
    fn holds_room_after_eviction(&self, uid: &Uid, now: Timestamp) -> bool {
        let fits = || {
            let waiter = self.waiters.get(uid)?;
            let node = self.cluster.nodes().id(waiter.evicted_on.as_ref()?)?;
            let cycle = Cycle {
                cluster: &self.cluster,
                pod: &waiter.pod,
                now,
            };
            let profile = self.settings.profile(&waiter.pod.spec.scheduler_name);
            Some(
                Filters::new(profile, cycle, Scope::Everything)
                    .ok()?
                    .fits(node, &[]),
            )
        };
        fits().unwrap_or(false)
    }

    fn evict(&mut self, uid: &Uid, candidate: Candidate, now: Timestamp) -> Option<Eviction> {
        let waiter = self.waiters.get_mut(uid)?;
        let (preemptor, node) = (
            waiter.pod.clone(),
            self.cluster.nodes().name(candidate.node).clone(),
        );
        (waiter.evicted_on, waiter.call) = (Some(node.clone()), None);
        let victims: Vec<_> = candidate
            .victims
            .iter()
            .filter(|victim| !self.ledger.is_leaving(victim))
            .cloned()
            .collect();
        let displaced: Vec<_> = (self.cluster.nominations())
            .filter(|(other, name)| *name == node && other.spec.priority < preemptor.spec.priority)
            .map(|(other, _)| other.clone())
            .collect();
        displaced
            .iter()
            .for_each(|other| self.end_eviction(&other.uid));
        self.ledger
            .record(&self.cluster, uid, &candidate.victims, now);
        self.cluster.nominate(preemptor.clone(), node.clone());
        Some(Eviction {
            preemptor,
            node,
            victims,
            displaced,
        })
    }

    fn end_eviction(&mut self, uid: &Uid) {
        self.waiters
            .entry(uid.clone())
            .and_modify(|waiter| (waiter.evicted_on, waiter.hopeless_in) = (None, None));
        self.cluster.withdraw_nomination(uid);
    }

    /// The API server did not delete these victims. The pod is looked at again after its backoff.
    pub fn eviction_failed(&mut self, preemptor: &Uid, survivors: &[Uid]) {
        self.ledger.pardon(survivors);
        self.waiters
            .entry(preemptor.clone())
            .and_modify(|waiter| waiter.hopeless_in = None);
    }

    /// The API server did not take a nomination, so kube-scheduler has not declined it.
    pub fn nomination_failed(&mut self, uid: &Uid, node: &Sym) {
        if let Some(waiter) = self.waiters.get_mut(uid) {
            waiter.forget_tried(node);
            waiter.hopeless_in = None;
        }
    }
}
