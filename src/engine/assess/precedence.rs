//! Nothing takes the room of a unit that is ahead of it and fits. Such a unit may hold nothing yet,
//! since kube-scheduler or the next review has still to come to it. So before a pod, a gang or a
//! batch takes room, some is found for each of those, and left alone.

use std::collections::BTreeMap;
use std::time::Duration;

use foldhash::HashSet;
use jiff::Timestamp;

use crate::cluster::{NodeId, Nodes, Share};
use crate::engine::queue::{Moment, Rank, Review, Signature, State, Unit, UnusedRoom};
use crate::engine::state::Engine;
use crate::model::{Pod, Sym, Uid};
use crate::planner::{ATTEMPT_WORK, Assignment, FirstFit, Plan, attempt};

/// A unit that has had room for this long without taking it has some other reason to wait.
const USES_ROOM_WITHIN: Duration = Duration::from_secs(20);
/// The same for a pod whose attempt ended in an error, after which it backs off for up to a minute.
const USES_ROOM_AFTER_ERROR_WITHIN: Duration = Duration::from_secs(70);
/// If nobody has looked for longer than this, the unit may have been without room meanwhile.
const ROOM_SEEN_EVERY: Duration = Duration::from_secs(2);
const MAX_CONTENDERS: usize = 4096;
/// Roughly what it costs to hold one pod's room on a copy of the cluster, counted in nodes.
const NOMINATION_WORK: usize = 25;

/// Which units to find room for.
pub struct Outlook<'a> {
    pub ahead_of: Rank,
    /// Room is found elsewhere than on these nodes, if there is any.
    pub avoid: &'a dyn Fn(&Nodes) -> Vec<NodeId>,
    /// For a pod that kube-scheduler asks about. It has put its own queue in order, so only the
    /// first units that nodesift has turned away or failed count, and those of teams with a smaller share.
    pub is_for_filter: bool,
    /// A batch's own pods.
    pub except: Option<&'a Signature>,
    /// False if the unit is not about to get any room that was cleared for it.
    pub may_get_cleared_room: bool,
    /// A review from then on is not trusted.
    pub distrusts_from: Timestamp,
}

#[derive(Default)]
pub struct RoomAhead {
    /// In the order of the queue.
    pub rooms: Vec<(Rank, Assignment)>,
    /// The first unit that has never been looked at, and for which there was no time now.
    pub unknown: Option<Rank>,
    /// The first pod that would fit, but not beside the others.
    pub crowded_out: Option<Rank>,
    /// Whether any unit fits nowhere, so that room which is freed may be its.
    pub has_stuck_unit: bool,
}

impl<'a> Outlook<'a> {
    pub fn new(ahead_of: Rank, avoid: &'a dyn Fn(&Nodes) -> Vec<NodeId>) -> Self {
        Self {
            ahead_of,
            avoid,
            is_for_filter: false,
            except: None,
            may_get_cleared_room: true,
            distrusts_from: Timestamp::MAX,
        }
    }

    /// How many units it goes through, and how much work it spends on them: about 1 ms, or 20 where
    /// kube-scheduler's order knows nothing of shares, or 100.
    fn limits(&self) -> (usize, usize) {
        match self.is_for_filter {
            true if self.ahead_of.share == Share::default() => (256, 20_000),
            true => (MAX_CONTENDERS, 500_000),
            false => (usize::MAX, 2_500_000),
        }
    }
}

impl RoomAhead {
    pub fn assignments(self) -> Vec<Assignment> {
        self.rooms.into_iter().map(|(_, it)| it).collect()
    }
}

impl Engine {
    fn is_without_room(&self, rank: Rank, unit: &Unit, outlook: &Outlook) -> bool {
        let (state, pod, own) = (unit.state(), &unit.pod, outlook.ahead_of);
        let is_ordered_by_scheduler = rank.priority != own.priority || rank.share >= own.share;
        match state {
            State::BackingOff(_) if let Some(gang) = &unit.gang => gang.has_missed_scheduler,
            _ if unit.gang.is_some() => matches!(
                state,
                State::Waiting | State::Unanswered | State::KeepingRoom(_)
            ),
            State::Scheduling(_)
                if outlook.is_for_filter && is_ordered_by_scheduler && !unit.is_after_error() =>
            {
                false
            }
            _ if outlook.except.is_some() && unit.signature() == outlook.except => false,
            // That one member of a native pod group fits says nothing of its group.
            _ => {
                // kube-scheduler's own nomination keeps one node, and not the place in its zone
                // that the victims have left.
                let is_unguarded =
                    state.held().is_none() && pod.spec.priority > outlook.ahead_of.priority.0;
                pod.spec.group.is_none()
                    && self.cluster.placed(&pod.uid).is_none()
                    && (is_unguarded || self.cluster.nomination(&pod.uid).is_none())
            }
        }
    }

    /// The units that may fit, with like pods together.
    fn contenders(
        &mut self,
        outlook: &Outlook,
        moment: Moment,
        found: &mut RoomAhead,
    ) -> Vec<Vec<Rank>> {
        let holds = |review: Option<Review>| {
            review.is_some_and(|it| it.holds(moment) && it.at.now < outlook.distrusts_from)
        };
        let (mut ranks, now) = (Vec::new(), moment.now);
        let ahead = self.queue.ahead_of(outlook.ahead_of);
        for (rank, unit) in ahead.take(outlook.limits().0) {
            if !self.is_without_room(rank, unit, outlook) {
                continue;
            }
            let no_room = self.queue.shared_reviews(unit).no_room;
            let unused = unit.unused_room.filter(|it| {
                let (node, changed_at) = it.node;
                let has_lasted = no_room.is_none_or(|review| review.at.now < it.since)
                    && (now < it.seen_at + ROOM_SEEN_EVERY
                        || self.cluster.nodes().last_real_change(node) == changed_at);
                // While its binds keep failing, its own reservations take that room in between.
                has_lasted || unit.is_after_error()
            });
            if holds(no_room) || holds(self.queue.hopeless(&self.cluster, unit, moment)) {
                found.has_stuck_unit = true;
            } else if ranks.len() < MAX_CONTENDERS {
                ranks.push((rank, unused));
            } else if self.queue.is_unreviewed(unit) {
                found.unknown.get_or_insert(rank);
            }
        }
        let mut classes = BTreeMap::<_, Vec<_>>::new();
        for (rank, unused) in ranks {
            let unit = &mut self.queue[rank];
            unit.unused_room = unused.map(|it| UnusedRoom { seen_at: now, ..it });
            let patience = match unit.is_after_error() {
                true => USES_ROOM_AFTER_ERROR_WITHIN,
                false => USES_ROOM_WITHIN,
            };
            if unused.is_some_and(|it| now >= it.since + patience)
                && !self.scheduler.is_catching_up(now)
            {
                continue;
            }
            if self.queue[rank].gang.is_none() && self.queue.class(rank).is_none() {
                self.classify(rank, moment.now);
            }
            let class = self.queue.class(rank).ok_or(rank);
            classes.entry(class).or_default().push(rank);
        }
        let mut classes = Vec::from_iter(classes.into_values());
        classes.sort();
        classes
    }

    /// `moment` is that of the real cluster, even if the caller has taken pods off it.
    pub(in crate::engine) fn room_ahead(&mut self, outlook: &Outlook, moment: Moment) -> RoomAhead {
        let mut found = RoomAhead::default();
        let (mut first_fit, mut of_gangs) = (None, Vec::new());
        let limit = self.work + outlook.limits().1;
        for ranks in self.contenders(outlook, moment, &mut found) {
            let first = ranks[0];
            if self.work > limit {
                if self.queue.is_unreviewed(&self.queue[first]) {
                    found.unknown = Some(first.min(found.unknown.unwrap_or(first)));
                }
                continue;
            }
            let rooms = match self.queue[first].gang {
                Some(_) => (self.room_of_gang(first, &found.rooms, moment.now))
                    .inspect(|rooms| of_gangs.extend(rooms.iter().map(|(_, it)| it.clone()))),
                None => {
                    let first_fit = first_fit.get_or_insert_with(|| {
                        FirstFit::new(self.cluster.nodes(), &(outlook.avoid)(self.cluster.nodes()))
                    });
                    (of_gangs.drain(..)).for_each(|it| first_fit.take(self.cluster.nodes(), it));
                    self.room_of_pods(&ranks, first_fit, moment.now)
                }
            };
            match rooms {
                Ok(rooms) => {
                    let next = ranks.get(rooms.len()).copied();
                    found.crowded_out = next.into_iter().chain(found.crowded_out).min();
                    for (rank, room) in &rooms {
                        self.note_unused_room(*rank, room, moment.now);
                    }
                    found.rooms.extend(rooms);
                }
                Err(waits_for_pods) => {
                    found.has_stuck_unit = true;
                    self.queue.shared_reviews_mut(first).no_room = Some(Review {
                        at: moment,
                        waits_for_pods,
                    });
                }
            }
        }
        found.rooms.sort_by_key(|(rank, _)| *rank);
        found
    }

    pub(in crate::engine) fn note_unused_room(
        &mut self,
        rank: Rank,
        room: &Assignment,
        now: Timestamp,
    ) {
        let (nodes, unit) = (self.cluster.nodes(), &mut self.queue[rank]);
        let since = unit.unused_room.map_or(now, |it| it.since);
        unit.unused_room = nodes.id(&room.node).map(|id| UnusedRoom {
            since,
            seen_at: now,
            node: (id, nodes.last_real_change(id)),
        });
    }

    /// The error says whether a pod that arrives could help.
    fn room_of_gang(
        &mut self,
        rank: Rank,
        found: &[(Rank, Assignment)],
        now: Timestamp,
    ) -> Result<Vec<(Rank, Assignment)>, bool> {
        let gang = self.count_gang(rank, now).and_then(Result::ok);
        let gang = gang.filter(|it| self.may_fit(rank, it, now)).ok_or(false)?;
        let mut plan = self.plan_gang(rank, &gang, &[], now).map_err(|_| true)?;
        // If those ahead of it take these nodes, it will need others.
        let ahead = || found.iter().filter(|it| it.0 < rank).map(|it| &it.1);
        let planned = HashSet::from_iter(plan.assignments.iter().map(|it| &it.node));
        self.work += found.len();
        if ahead().any(|it| planned.contains(&it.node)) {
            let ahead = Vec::from_iter(ahead().cloned());
            self.work += ahead.len() * NOMINATION_WORK;
            plan = self.plan_gang(rank, &gang, &ahead, now).unwrap_or(plan);
        }
        Ok(plan.assignments.into_iter().map(|it| (rank, it)).collect())
    }

    fn room_of_pods(
        &mut self,
        ranks: &[Rank],
        first_fit: &mut FirstFit,
        now: Timestamp,
    ) -> Result<Vec<(Rank, Assignment)>, bool> {
        let pods = Vec::from_iter(ranks.iter().map(|rank| self.queue[*rank].pod.clone()));
        let profile = self.settings.profile_for(&pods[0]);
        let found = attempt(&mut self.cluster, profile, &pods[0], now, |attempt| {
            let filters = attempt.filters();
            let nodes = (first_fit.place(&filters, &pods)).ok_or(filters.waits_for_pods())?;
            let room = |(pod, node)| attempt.assignment(pod, node).0;
            let rooms = pods.iter().zip(nodes).map(room);
            Ok(ranks.iter().copied().zip(rooms).collect())
        });
        self.work += ATTEMPT_WORK + std::mem::take(&mut first_fit.work);
        found
    }

    /// The rank ahead of which units may take the pod's room. Room that has cost victims, and the
    /// place of a moved pod, go only to more important units.
    fn precedence(&self, pod: &Pod, rank: Rank, has_cleared_room: bool) -> Rank {
        match has_cleared_room || self.moves.of_replacement(pod).is_some() {
            true => rank.first_of_priority(),
            false => rank,
        }
    }

    /// As [`Engine::room_ahead`] for a pod that kube-scheduler asks about, and offers these nodes.
    /// It counts the units that nodesift has turned away, and that have come to fit since their last review.
    pub(in crate::engine) fn room_ahead_of_pod(
        &mut self,
        pod: &Pod,
        names: &[impl AsRef<str>],
        now: Timestamp,
    ) -> Vec<Assignment> {
        let rank = self.queue.pod(&pod.uid);
        let offered = |nodes: &Nodes| nodes.id_of_each(names).flatten().collect();
        let is_offered = |node: &Sym| names.iter().any(|it| it.as_ref() == node.as_str());
        let as_newcomer =
            || self.precedence(pod, self.queue.rank_of_newcomer(&self.cluster, pod), false);
        let outlook = Outlook {
            is_for_filter: true,
            may_get_cleared_room: self.cluster.nomination(&pod.uid).is_some_and(is_offered),
            ..Outlook::new(rank.unwrap_or_else(as_newcomer), &offered)
        };
        let ahead = match rank {
            Some(_) => self.room_ahead_of_unit(outlook, &[&pod.uid], now),
            None => self.room_ahead(&outlook, self.moment(now)),
        };
        ahead.assignments()
    }

    /// As [`Engine::room_ahead`] for a unit of the queue, whose `pods` may hold room that those
    /// ahead would otherwise find.
    fn room_ahead_of_unit(
        &mut self,
        mut outlook: Outlook,
        pods: &[&Uid],
        now: Timestamp,
    ) -> RoomAhead {
        let (rank, moment, savepoint) = (outlook.ahead_of, self.moment(now), self.cluster.save());
        let unit = &self.queue[rank];
        let has_cleared_room = unit.has_evicted && outlook.may_get_cleared_room;
        outlook.ahead_of = self.precedence(&unit.pod, rank, has_cleared_room);
        // Room is kept against older pods too.
        let keeps_room = matches!(self.queue[rank].state(), State::KeepingRoom(_));
        if !keeps_room && self.queue.ahead_of(outlook.ahead_of).next().is_some() {
            for uid in pods {
                self.cluster.forget(uid);
                self.cluster.ignore_nomination(uid);
            }
        }
        // Reviews have counted that room as taken.
        if self.cluster.generation().has_freed_since(moment.generation) {
            outlook.distrusts_from =
                (self.queue[rank].permit()).map_or(Timestamp::MIN, |it| it.planned_at);
        }
        let ahead = self.room_ahead(&outlook, moment);
        self.cluster.finish(savepoint, false);
        ahead
    }

    pub(in crate::engine) fn must_give_way(
        &mut self,
        rank: Rank,
        plan: &Plan,
        now: Timestamp,
    ) -> bool {
        (self.room_at_stake(rank, plan, now)).is_some_and(|ahead| !ahead.is_empty())
    }

    /// The room of the units ahead, if the plan would take some of it, and else an empty list.
    /// `None` if it is too early to tell.
    pub(in crate::engine) fn room_at_stake(
        &mut self,
        rank: Rank,
        plan: &Plan,
        now: Timestamp,
    ) -> Option<Vec<Assignment>> {
        let pods = Vec::from_iter(plan.assignments.iter().map(|it| &it.pod.uid));
        let avoid = |nodes: &Nodes| {
            let planned = plan.assignments.iter();
            planned.filter_map(|it| nodes.id(&it.node)).collect()
        };
        // A single pod that fits now is judged as its filter call will be.
        let is_for_filter = self.queue[rank].gang.is_none() && plan.victims.is_empty();
        let outlook = Outlook {
            is_for_filter,
            ..Outlook::new(rank, &avoid)
        };
        let ahead = self.room_ahead_of_unit(outlook, &pods, now);
        if ahead.unknown.is_some() && !is_for_filter {
            return None;
        }
        let mut ahead = ahead.assignments();
        let profile = self.settings.profile_for(&self.queue[rank].pod);
        let mut cluster = self.queue.as_seen_by(rank, &mut self.cluster, &ahead);
        if !ahead.is_empty() && plan.holds(&mut cluster, profile, now) {
            ahead.clear();
        }
        Some(ahead)
    }
}
