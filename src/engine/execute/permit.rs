//! Starting a gang: its members are reserved together, and bound once kube-scheduler has accepted
//! every one's node.

use std::time::Duration;

use jiff::Timestamp;

use crate::engine::action::Action;
use crate::engine::ledger::Lifetime;
use crate::engine::offer::UNSAMPLED_NODES;
use crate::engine::queue::{CLEARED_ROOM_LIFE, Event, Permit, Queue, Rank, Silence};
use crate::engine::state::Engine;
use crate::framework::{Cycle, Scope};
use crate::metrics::METRICS;
use crate::model::{FailedAttempt, Feature, Pod, Sym};
use crate::planner::Plan;
use crate::planner::gang::{about, depends_on_members};

pub(in crate::engine) const UNPROMISED: &str = "is being placed, but may start in part: kube-scheduler binds \
    some members itself, such as those with device claims or unbound volumes. Set failurePolicy: Fail to have them start together";
pub(in crate::engine) const DECLINE_LIFE: Duration = Duration::from_secs(30);
const IDLE_AFTER: Duration = Duration::from_secs(1);
/// How long a member's bind is held. It leaves time for the Binding within the 30 s that kube-scheduler waits.
pub const LONGEST_HOLD: Duration = Duration::from_secs(17);
/// kube-scheduler is not heard of while a bind is held, nor during the backoff that follows.
const SILENT_WHILE_HELD: Duration = LONGEST_HOLD.saturating_add(Duration::from_secs(13));

impl Engine {
    fn is_sampled(&self) -> bool {
        self.cluster.nodes().count() > UNSAMPLED_NODES
    }

    /// Gives the gang a permit, or adds these members to the one that it has.
    pub(in crate::engine) fn start_gang(&mut self, rank: Rank, plan: Plan, now: Timestamp) {
        if self.queue[rank].permit().is_none() {
            let Some(Ok(gang)) = self.count_gang(rank, now) else {
                return;
            };
            if gang.is_gated() {
                return self.tell(rank, Event::RoomKept(plan.assignments.into(), None), now);
            }
            let permit = Permit::new(&gang, self.setup.has_last_word, now);
            self.tell(rank, Event::Planned(permit.into()), now);
        }
        for assignment in plan.assignments {
            let (cluster, pod) = (&self.cluster, &*assignment.pod);
            let claim_wait =
                (self.settings.profile_for(pod)).claim_wait(Cycle { cluster, pod, now });
            let signature = self.batch_signature(pod, now);
            if let Some(permit) = self.queue[rank].permit_mut() {
                permit.is_unpromised |= self.setup.shares_binding && signature.is_none();
                permit.add(&assignment, claim_wait, signature, now);
            }
            self.reservations
                .reserve(&mut self.cluster, assignment, Lifetime::OfPermit, now);
        }
        let (is_sampled, unit) = (self.is_sampled(), &mut self.queue[rank]);
        unit.permit_mut()
            .into_iter()
            .for_each(|it| it.gather_offers(is_sampled, now));
        unit.gang.iter_mut().for_each(|it| it.obstacle = None);
    }

    /// Lets the members be bound, if all are accepted, the plan still holds, and it is in nobody's way.
    pub(in crate::engine) fn try_to_open(&mut self, rank: Rank, now: Timestamp) {
        let may_open = |queue: &Queue| queue[rank].permit().is_some_and(|it| it.may_open(now));
        if may_open(&self.queue) {
            self.verify_plan(rank, now);
        }
        if !may_open(&self.queue)
            || !self.counts_all_assumed_pods("", now)
            || self.end_permit_if_in_the_way(rank, now)
        {
            return;
        }
        let unit = &mut self.queue[rank];
        if unit.permit().is_some_and(|it| it.is_unpromised) {
            let note = about(unit.pod.gang(), UNPROMISED);
            self.outbox
                .push(Action::Warn(unit.pod.clone(), "PodGroupNotAtomic", note));
        }
        unit.permit_mut().into_iter().for_each(Permit::open);
        unit.offers.forget_refusals();
        self.permit_changes += 1;
        METRICS.group_starts.inc();
    }

    /// Until a member is bound, a unit that is ahead may come to need the room. Says whether one has.
    pub(in crate::engine) fn end_permit_if_in_the_way(
        &mut self,
        rank: Rank,
        now: Timestamp,
    ) -> bool {
        let may_end = |it: &&Permit| !it.is_open() || it.awaits_first_call();
        let Some(permit) = self.queue[rank].permit().filter(may_end) else {
            return false;
        };
        let reserved = (permit.members().into_iter()).filter_map(|uid| self.reservations.get(&uid));
        let plan = Plan::new(reserved.map(|it| it.assignment.clone()).collect());
        let is_in_the_way = self.must_give_way(rank, &plan, now);
        if is_in_the_way {
            self.end_permit(rank, None, now);
        }
        is_in_the_way
    }

    /// Whether the permit's members may go only while their gang runs, and none of it does. That
    /// holds for replacements, for members whose binds are late, and for those that have lost a sibling.
    pub(in crate::engine) fn is_left_alone(&self, rank: Rank) -> bool {
        let unit = &self.queue[rank];
        let permit = unit.permit().filter(|it| it.relies_on_others());
        permit
            .zip(unit.gang.as_ref())
            .is_some_and(|(permit, gang)| {
                let is_unsent =
                    |uid| permit.node_of(uid).is_some() && !self.reservations.is_sent(uid);
                let mut placed = self.cluster.gangs().placed.of(&gang.id);
                placed.all(|it| it.status.terminating || is_unsent(&it.uid))
            })
    }

    /// Says whether the members are left alone. While one may yet be bound, `asking` waits for that.
    fn stop_if_alone(&mut self, rank: Rank, asking: Option<&str>, now: Timestamp) -> bool {
        if !self.is_left_alone(rank) {
            return false;
        }
        match (self.queue[rank].permit_mut()).filter(|it| it.may_be_binding(asking)) {
            Some(permit) => asking.into_iter().for_each(|it| permit.put_off(it, now)),
            None => self.end_permit(rank, None, now),
        }
        true
    }

    /// Finds other nodes for the members that no longer fit on theirs.
    fn verify_plan(&mut self, rank: Rank, now: Timestamp) {
        self.stop_if_alone(rank, None, now);
        let Some(permit) = self.queue[rank].permit() else {
            return;
        };
        // Spread holds in any order only among pods that all have the same constraints.
        let members = permit.members();
        let reserved = members.iter().filter_map(|uid| self.reservations.get(uid));
        let mut pods = reserved.map(|it| &it.pod().spec.spread);
        let first = pods.next();
        let scope = match !permit.is_open() && pods.all(|it| Some(it) == first) {
            true => Scope::Settled,
            false => Scope::Revalidation,
        };
        let mut has_lost_any = false;
        for uid in members {
            let is_stale = !self.reservations.is_sent(&uid)
                && (self.reservations.get(&uid).is_none()
                    || self.revalidate(&uid, scope, now).is_err());
            // Its room may be just what the next one lacks.
            has_lost_any |= is_stale && self.unassign(rank, &uid, now);
        }
        if has_lost_any {
            self.mend_plan(rank, now);
        }
    }

    /// For a member that is about to be given its node. Says whether it still has that node.
    pub(in crate::engine) fn keeps_node(&mut self, rank: Rank, uid: &str, now: Timestamp) -> bool {
        if self.stop_if_alone(rank, Some(uid), now) {
            return false;
        }
        let fits = self.revalidate(uid, Scope::Revalidation, now).is_ok();
        if !fits && self.unassign(rank, uid, now) {
            self.mend_plan(rank, now);
        }
        fits
    }

    /// Says whether the member had a node.
    pub(in crate::engine) fn unassign(&mut self, rank: Rank, uid: &str, now: Timestamp) -> bool {
        let had_node = self.queue[rank]
            .permit_mut()
            .is_some_and(|it| it.remove(uid));
        if had_node {
            self.permit_changes += 1;
            self.release(uid, now);
        }
        had_node
    }

    /// Plans the members that have no node beside the others, and drops the plan if that leaves too few.
    pub(in crate::engine) fn mend_plan(&mut self, rank: Rank, now: Timestamp) {
        if let Some(Ok(gang)) = self.count_gang(rank, now)
            && let Ok(plan) = self.plan_gang(rank, &gang, &[], now)
        {
            self.start_gang(rank, plan, now);
        }
        self.end_permit_if_short(rank, now);
    }

    pub(in crate::engine) fn end_permit_if_short(&mut self, rank: Rank, now: Timestamp) {
        let is_short = |it: &Permit| it.is_short(|uid| self.reservations.is_sent(uid));
        if self.queue[rank].permit().is_some_and(is_short) {
            self.end_permit(rank, None, now);
        }
    }

    /// Gives back the room of every member for which no Binding was sent.
    pub(in crate::engine) fn end_permit(
        &mut self,
        rank: Rank,
        backoff_until: Option<Timestamp>,
        now: Timestamp,
    ) {
        let Some(permit) = self.queue[rank].permit() else {
            return;
        };
        METRICS.group_releases.inc_by((!permit.is_open()).into());
        for uid in permit.members() {
            self.release(&uid, now);
        }
        self.permit_changes += 1;
        self.tell(rank, Event::PermitEnded { backoff_until }, now);
        self.queue.note_change_of_members(rank);
    }

    /// What time does to a permit.
    pub(in crate::engine) fn advance_permit(&mut self, rank: Rank, now: Timestamp) {
        self.judge_silences(rank, now);
        self.verify_plan(rank, now);
        self.try_to_open(rank, now);
        // A member may wait minutes for its volume. That must hold up neither a more important pod,
        // nor a member that came later and could start the gang in its place.
        let unit = &self.queue[rank];
        let is_due = unit.gang.as_ref().is_some_and(|it| now >= it.count_at);
        if is_due && unit.permit().is_some_and(|it| it.is_held_up(now)) {
            self.mend_plan(rank, now);
        }
        let first = rank.first_of_priority();
        if is_due && self.queue.ahead_of(first).next().is_some() {
            self.end_permit_if_in_the_way(rank, now);
        }
        let rules = self.settings.gang_rules(&self.queue[rank].pod);
        let unit = &mut self.queue[rank];
        let has_evicted = unit.has_evicted;
        let (Some(rules), Some(permit)) = (rules, unit.permit_mut()) else {
            return;
        };
        permit.expire_shared_offers(now);
        // Room that has cost victims waits for a kube-scheduler that is away.
        let is_away =
            self.scheduler.seen_at + IDLE_AFTER < permit.planned_at || self.scheduler.owes_attempt;
        if has_evicted && is_away && now < permit.planned_at + CLEARED_ROOM_LIFE {
            permit.progress_at = now;
        }
        let was_never_answered = permit.progress_at == permit.planned_at;
        let longest_silence = match permit.has_accepted_any() {
            true => SILENT_WHILE_HELD.max(rules.patience / 2),
            false => rules.patience / 2,
        };
        let (has_stalled, declined) = (permit.has_stalled(rules.patience, now), permit.declined());

        // The members of a running gang are planned again at once, before their room is taken.
        let backoff_until = (!permit.is_open()).then_some(now + rules.backoff);
        if has_evicted
            && backoff_until.is_some()
            && ((has_stalled && !is_away) || !declined.is_empty())
        {
            unit.offers.note_wasted_eviction();
        }
        if has_stalled {
            let was_silent = self.scheduler.seen_at + longest_silence < now
                || (was_never_answered && self.scheduler.is_catching_up(now));
            (unit.gang.iter_mut()).for_each(|it| it.has_missed_scheduler = was_silent);
            self.end_permit(rank, backoff_until, now);
        } else if !declined.is_empty() {
            for (uid, node) in declined {
                if let Some(gang) = &mut self.queue[rank].gang {
                    gang.declined.insert(node, now + DECLINE_LIFE);
                }
                self.unassign(rank, &uid, now);
            }
            self.mend_plan(rank, now);
        }
    }

    fn judge_silences(&mut self, rank: Rank, now: Timestamp) {
        // A busy kube-scheduler may only be slow.
        let is_idle = now >= self.scheduler.filtered_at + IDLE_AFTER
            && self.cluster.features().has(Feature::PopsFromBackoff);
        let Some((gang, permit)) = self.queue[rank].starting_gang() else {
            return;
        };
        let members = permit.members();
        let cause = |pod: &Pod, node: &Sym| {
            let status = &self.cluster.pod(&pod.uid)?.status;
            let reached_filter =
                (gang.members.get(&pod.uid)).is_some_and(|it| it.reached_filter(status));
            if status.last_attempt != Some(FailedAttempt::Unschedulable) || reached_filter {
                return None;
            }
            // kube-scheduler cannot refuse a nomination that the API server has yet to take.
            let was_asked = status.nominated_node.as_ref() == Some(node);
            let profile = self.settings.profile_for(pod);
            let needs_others = self.setup.shares_affinity
                && depends_on_members(&mut self.cluster, profile, pod, &members, now);
            (needs_others.then_some(Silence::WaitsForMembers))
                .or((is_idle && was_asked).then_some(Silence::Refused))
        };
        permit.judge_silences(cause, now);
    }

    /// Gets up to `limit` members their attempts.
    pub(in crate::engine) fn summon_members(&mut self, rank: Rank, limit: usize, now: Timestamp) {
        let is_sampled = self.is_sampled();
        let known = |pod: &Pod| self.cluster.pod(&pod.uid);
        let was_tried = |pod: &Pod| known(pod).is_some_and(|it| it.status.last_attempt.is_some());
        let Some(permit) = self.queue[rank].permit_mut() else {
            return;
        };
        let to_wake = permit.take_wakes(was_tried, now);
        self.outbox.extend(to_wake.into_iter().map(Action::Wake));
        let due = permit.take_nominations(limit, |pod| is_sampled || was_tried(pod), now);
        let nominate = |(pod, node)| Action::Nominate(pod, node);
        self.outbox.extend(due.into_iter().map(nominate));
    }
}
