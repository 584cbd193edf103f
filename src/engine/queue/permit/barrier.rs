//! How far kube-scheduler has come with each member, and when the binds may begin.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

use crate::engine::queue::backoff::ATTEMPT_ENDS_WITHIN;
use crate::engine::queue::signature::Signature;
use crate::model::{Pod, Sym, Uid};
use crate::planner::Assignment;
use crate::planner::gang::Gang;

/// kube-scheduler's cache may be behind, so it must refuse a node this often, and this far apart.
const STRIKES: u32 = 3;
const STRIKE_PAUSE: Duration = Duration::from_secs(1);
/// A nomination or a passed node that it has not acted on by then was lost.
const ACTS_WITHIN: Duration = Duration::from_secs(5);
const SILENCE: Duration = Duration::from_secs(1);

pub struct Permit {
    pub(super) members: BTreeMap<Uid, Progress>,
    needed: usize,
    pub(super) is_open: bool,
    /// Whether filter has given any member its node.
    has_passed_any: bool,
    /// Whether the gang would run in part if no more members were bound.
    pub is_partly_bound: bool,
    /// Whether other members ran when it was planned, so that fewer than a whole gang would do.
    joins_others: bool,
    /// Whether it has a member that nodesift can neither bind nor hold at its bind.
    pub is_unpromised: bool,
    /// Whether bind calls come, and can be held. Otherwise members can only be held back in filter.
    pub(super) holds_binds: bool,
    pub planned_at: Timestamp,
    /// When a member last got further than it had been.
    pub progress_at: Timestamp,
    /// Until then, no member that a batch may bind is nominated.
    pub(super) gathers_until: Timestamp,
}

pub(super) struct Progress {
    pub pod: Arc<Pod>,
    pub node: Sym,
    /// How long kube-scheduler may spend on its claims before it binds.
    claim_wait: Option<Duration>,
    was_offered: bool,
    /// Set while a batch may bind it.
    pub signature: Option<Signature>,
    /// When its node was offered for a member with the same signature.
    pub offered_to_sibling: Option<Timestamp>,
    pub was_woken: bool,
    /// It is to be turned away once, so that its condition says that the gang may start without it.
    lacks_warning: bool,
    /// That holds when its bind times out or fails, but not once its node is refused.
    pub was_accepted: bool,
    /// kube-scheduler will not try it again until other members are bound.
    is_excused: bool,
    pub turn: Turn,
    pub strikes: u32,
    struck_at: Timestamp,
}

/// Where kube-scheduler's current attempt stands.
#[derive(Clone, Copy)]
pub(super) enum Turn {
    /// It is to be nominated from then on.
    Queued(Timestamp),
    Nominated(Timestamp),
    Passed(Timestamp),
    Binding,
}

/// Why a nomination has brought no filter call. It wakes no pod that kube-scheduler's own plugins
/// have rejected on every node.
pub enum Silence {
    /// Its spread or affinity is met only once other members count.
    WaitsForMembers,
    Refused,
}

impl Progress {
    /// That of kube-scheduler's queue, as far as can be told: `web-9` was created before `web-10`.
    pub fn queue_order(&self) -> (Option<Timestamp>, usize, Arc<str>) {
        (self.pod.created, self.pod.name.len(), self.pod.name.clone())
    }

    /// kube-scheduler has refused its node. Refusals do not add up while other members advance,
    /// since this one may be waiting for a partner.
    fn strike(&mut self, progress_at: Timestamp, now: Timestamp) {
        self.offered_to_sibling = None;
        if now >= self.struck_at + STRIKE_PAUSE {
            if progress_at > self.struck_at {
                self.strikes = 0;
            }
            self.strikes += 1;
            self.struck_at = now;
        }
        self.turn = Turn::Queued((self.struck_at + STRIKE_PAUSE).max(now + ATTEMPT_ENDS_WITHIN));
    }

    fn is_offered(&self) -> bool {
        self.was_offered || self.offered_to_sibling.is_some() || self.is_excused
    }
}

impl Permit {
    pub fn new(gang: &Gang, holds_binds: bool, now: Timestamp) -> Self {
        Self {
            members: BTreeMap::new(),
            needed: gang.needed,
            is_open: gang.needed <= 1,
            has_passed_any: false,
            is_partly_bound: gang.is_partly_bound(),
            joins_others: gang.running > 0,
            is_unpromised: false,
            holds_binds,
            planned_at: now,
            progress_at: now,
            gathers_until: Timestamp::UNIX_EPOCH,
        }
    }

    pub fn add(
        &mut self,
        assignment: &Assignment,
        claim_wait: Option<Duration>,
        signature: Option<Signature>,
        now: Timestamp,
    ) {
        let lacks_warning = self.is_unpromised && signature.is_none();
        let member = Progress {
            pod: assignment.pod.clone(),
            node: assignment.node.clone(),
            claim_wait,
            was_offered: false,
            signature,
            offered_to_sibling: None,
            was_woken: false,
            lacks_warning,
            was_accepted: false,
            is_excused: false,
            turn: Turn::Queued(now),
            strikes: 0,
            struck_at: Timestamp::UNIX_EPOCH,
        };
        self.members.insert(member.pod.uid.clone(), member);
    }

    pub fn remove(&mut self, uid: &str) -> bool {
        self.members.remove(uid).is_some()
    }

    pub fn node_of(&self, uid: &str) -> Option<&Sym> {
        self.members.get(uid).map(|it| &it.node)
    }

    pub fn members(&self) -> Vec<Uid> {
        self.members.keys().cloned().collect()
    }

    /// Whether its members may be bound.
    pub fn is_open(&self) -> bool {
        self.is_open
    }

    /// Whether it has opened, but no member is on its way yet. Where binds cannot be held, that
    /// takes another filter call.
    pub fn awaits_first_call(&self) -> bool {
        self.is_open
            && self.needed > 1
            && !(self.holds_binds || self.has_passed_any || self.is_partly_bound)
    }

    /// Whether kube-scheduler has asked for the bind of a member.
    pub fn has_accepted_any(&self) -> bool {
        self.members.values().any(|it| it.was_accepted)
    }

    /// Whether its members are too few to start unless others of their gang run.
    pub fn relies_on_others(&self) -> bool {
        self.joins_others || self.is_partly_bound || self.members.len() < self.needed
    }

    /// Whether kube-scheduler may be binding a member that is past calling back. `asking` is a
    /// member that is about to be given its node, so that any earlier attempt of its has failed.
    pub fn may_be_binding(&self, asking: Option<&str>) -> bool {
        let others_wait = |uid: &str| {
            (self.members.values()).all(|it| {
                *it.pod.uid == *uid || !matches!(it.turn, Turn::Passed(_) | Turn::Binding)
            })
        };
        !self.holds_binds && self.has_passed_any && !asking.is_some_and(others_wait)
    }

    /// Whether too few members are left to go on. Once any may be bound, the others follow in any case.
    pub fn is_short(&self, is_sent: impl Fn(&str) -> bool) -> bool {
        let has_begun = self.is_open
            && (self.is_partly_bound
                || !self.holds_binds
                || self.members.keys().any(|uid| is_sent(uid)));
        self.members.len() < if has_begun { 1 } else { self.needed }
    }

    /// Whether kube-scheduler has accepted the node of every member, as far as it can be asked. Members
    /// beyond those that are needed are waited for only as long as others make progress.
    pub fn may_open(&self, now: Timestamp) -> bool {
        let is_ready = |it: &Progress| {
            (it.was_accepted && it.strikes == 0)
                || (it.was_offered && !self.holds_binds && !it.lacks_warning)
                || it.offered_to_sibling.is_some()
                || it.is_excused
        };
        let ready = self.members.values().filter(|it| is_ready(it)).count();
        !self.is_open
            && ready >= self.needed
            && (ready == self.members.len() || self.is_held_up(now))
    }

    /// Whether it is still closed, and no member has got further for some seconds.
    pub fn is_held_up(&self, now: Timestamp) -> bool {
        !self.is_open && now >= self.progress_at + ACTS_WITHIN
    }

    pub fn open(&mut self) {
        self.is_open = true;
    }

    fn are_all_offered(&self) -> bool {
        self.is_open || self.members.values().all(Progress::is_offered)
    }

    /// Once it has a node, kube-scheduler fixes a pod's claims to it, and does not undo that. So such
    /// a member, and one whose bind cannot be held, waits until every member's node has been offered.
    fn waits_for_offers(&self, member: &Progress) -> bool {
        !self.holds_binds || member.claim_wait.is_some()
    }

    /// For a filter call that offers the member's node.
    pub fn note_offer(&mut self, uid: &str, now: Timestamp) {
        if let Some(member) = self.members.get_mut(uid).filter(|it| !it.was_offered) {
            (member.was_offered, self.progress_at) = (true, now);
        }
    }

    /// For each filter call, after that. Says whether the member is given its node.
    pub fn answer(&mut self, pod: &Pod, has_its_node: bool, now: Timestamp) -> bool {
        let must_wait = (self.members.get(&pod.uid)).is_some_and(|it| {
            it.was_offered
                && self.waits_for_offers(it)
                && !(self.is_open || (self.holds_binds && self.are_all_offered()))
        });
        let Some(member) = self.members.get_mut(&pod.uid) else {
            return false;
        };
        member.lacks_warning = false;
        let is_nominated = pod.status.nominated_node.as_ref() == Some(&member.node);
        match (must_wait, has_its_node, is_nominated) {
            (false, true, _) => member.turn = Turn::Passed(now),
            (false, false, true) => member.strike(self.progress_at, now),
            _ => member.turn = Turn::Queued(now + ATTEMPT_ENDS_WITHIN),
        }
        self.has_passed_any |= has_its_node && !must_wait;
        has_its_node && !must_wait
    }

    /// An attempt that finds no node at all makes no filter call. Only the pod's status tells of it.
    pub fn note_status(&mut self, old: &Pod, new: &Pod, now: Timestamp) {
        if let Some(member) = self.members.get_mut(&new.uid)
            && matches!(member.turn, Turn::Nominated(_) | Turn::Passed(_))
            && old.status.nominated_node.as_ref() == Some(&member.node)
            && new.status.nominated_node.is_none()
        {
            member.strike(self.progress_at, now);
        }
    }

    pub fn note_bind(&mut self, uid: &str, now: Timestamp) {
        if let Some(member) = self.members.get_mut(uid) {
            if !member.was_accepted {
                self.progress_at = now;
            }
            (member.was_offered, member.was_accepted) = (true, true);
            (member.turn, member.strikes) = (Turn::Binding, 0);
        }
    }

    /// kube-scheduler will try again by itself, but may not offer the same node.
    pub fn note_failed_bind(&mut self, uid: &str, now: Timestamp) {
        if (self.members.get(uid)).is_some_and(|it| matches!(it.turn, Turn::Binding)) {
            self.put_off(uid, now);
        }
    }

    /// The member keeps its node, and is nominated to it again.
    pub fn put_off(&mut self, uid: &str, now: Timestamp) {
        if let Some(member) = self.members.get_mut(uid) {
            member.turn = Turn::Queued(now + ATTEMPT_ENDS_WITHIN);
            (member.signature, member.offered_to_sibling) = (None, None);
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
    pub fn judge_silences(
        &mut self,
        mut cause: impl FnMut(&Pod, &Sym) -> Option<Silence>,
        now: Timestamp,
    ) {
        let was_heard_of = |it: &Progress| it.was_offered && !it.is_excused;
        let is_at_work = self.is_open || self.members.values().any(was_heard_of);
        if now < self.progress_at + SILENCE || !is_at_work {
            return;
        }
        let is_silent =
            |it: &&mut Progress| matches!(it.turn, Turn::Nominated(at) if now >= at + SILENCE);
        for member in self.members.values_mut().filter(is_silent) {
            match cause(&member.pod, &member.node) {
                Some(Silence::WaitsForMembers) => member.is_excused = true,
                Some(Silence::Refused) => member.strike(self.progress_at, now),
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
    ) -> Vec<(Arc<Pod>, Sym)> {
        let (are_all_offered, progress_at) = (self.are_all_offered(), self.progress_at);
        let is_lost = |since: Timestamp| now >= since.max(progress_at) + ACTS_WITHIN;
        for member in self.members.values_mut() {
            match member.turn {
                Turn::Nominated(at) if is_lost(at) => member.turn = Turn::Queued(now),
                Turn::Passed(at) if is_lost(at + member.claim_wait.unwrap_or_default()) => {
                    member.strike(progress_at, now)
                }
                _ => {}
            }
        }
        let mut due = Vec::from_iter(self.members.values().filter(|it| {
            matches!(it.turn, Turn::Queued(at) if now >= at)
                && (are_all_offered || !it.was_offered || !self.waits_for_offers(it))
                && !self.is_left_to_batch(it, now)
                && needs_one(&it.pod)
        }));
        due.sort_by_key(|it| it.queue_order());
        due.truncate(limit);
        let due = Vec::from_iter(due.iter().map(|it| (it.pod.clone(), it.node.clone())));
        for (pod, _) in &due {
            (self.members.entry(pod.uid.clone())).and_modify(|it| it.turn = Turn::Nominated(now));
        }
        due
    }

    fn is_left_to_batch(&self, member: &Progress, now: Timestamp) -> bool {
        (member.offered_to_sibling.is_some() && !self.is_open)
            || (member.signature.is_some() && now < self.gathers_until)
    }

    /// The members whose nodes kube-scheduler keeps refusing.
    pub fn declined(&self) -> Vec<(Uid, Sym)> {
        let declined = self.members.values().filter(|it| it.strikes >= STRIKES);
        declined
            .map(|it| (it.pod.uid.clone(), it.node.clone()))
            .collect()
    }

    pub fn has_stalled(&self, patience: Duration, now: Timestamp) -> bool {
        let is_claiming = |it: &Progress| matches!((it.turn, it.claim_wait), (Turn::Passed(at), Some(wait)) if now < at + wait);
        now >= self.progress_at + patience && !self.members.values().any(is_claiming)
    }
}
