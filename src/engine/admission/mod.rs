//! The server's gangs, from their first pending member until all are bound. docs/contributing/architecture.md
//! draws the states.

mod brake;
mod queue;
mod room;
mod seating;
mod tend;
mod verbs;

use std::collections::VecDeque;
use std::sync::Arc;

use foldhash::HashMap;
use jiff::Timestamp;

use self::brake::Brake;
use self::queue::Order;
use self::room::Room;
use self::seating::Seating;
use super::reservations::Event;
use super::{Action, Engine};
use crate::cluster::{Generation, NodeId};
use crate::framework::GangRules;
use crate::metrics::METRICS;
use crate::model::{GangId, Pod, Sym, Uid};
use crate::planner::gang::Obstacle;

#[derive(Default)]
pub(super) struct Admissions {
    gangs: HashMap<GangId, Admission>,
    /// What is left of the current round of plans, in order.
    round: VecDeque<(Order, GangId)>,
    /// Planning rests until then, so that it takes a small share of the time.
    resume_at: Timestamp,
    has_planned: bool,
    /// The last filter call, for any pod.
    filtered_at: Timestamp,
    /// How often a barrier has opened, or a seat behind one was given up.
    barrier_changes: u64,
    /// Writes that were decided during a request, and go out with the next tick.
    outbox: Vec<Action>,
}

struct Admission {
    rules: GangRules,
    /// When its members are next counted.
    count_at: Timestamp,
    /// Set while it has unplaced members that could be planned.
    order: Option<Order>,
    /// Why those have no seats.
    obstacle: Option<Obstacle>,
    /// The cluster and the time of its last plan, which stands until something changes.
    planned: Option<(Generation, Timestamp)>,
    backs_off_until: Timestamp,
    seating: Option<Seating>,
    room: Room,
    /// The nodes that kube-scheduler would not give a member, and until when they are left out.
    declined: HashMap<Sym, Timestamp>,
    /// What it offered in their place.
    offered: Vec<NodeId>,
    rejected: HashMap<Uid, Rejected>,
    trouble: Option<Trouble>,
    /// When stray nominations are next looked for.
    tidy_at: Timestamp,
}

/// A member that filter has turned away.
#[derive(Default)]
struct Rejected {
    reason: Sym,
    brake: Brake,
}

/// What the members' events tell of, once it has lasted.
#[derive(Clone, Copy, PartialEq)]
struct Trouble {
    is_partly_bound: bool,
    since: Timestamp,
    is_reported: bool,
}

impl Admission {
    fn new(rules: GangRules) -> Self {
        Self {
            rules,
            count_at: Timestamp::UNIX_EPOCH,
            order: None,
            obstacle: None,
            planned: None,
            backs_off_until: Timestamp::UNIX_EPOCH,
            seating: None,
            room: Room::default(),
            declined: HashMap::default(),
            offered: Vec::new(),
            rejected: HashMap::default(),
            trouble: None,
            tidy_at: Timestamp::UNIX_EPOCH,
        }
    }

    fn invalidate(&mut self) {
        (self.count_at, self.planned) = (Timestamp::UNIX_EPOCH, None);
    }

    fn is_behind_barrier(&self) -> bool {
        self.seating.as_ref().is_some_and(|it| !it.is_open())
    }
}

/// For the metrics.
#[derive(Default)]
pub struct GangCounts {
    pub waiting: usize,
    pub keeping_room: usize,
    pub partly_bound: usize,
}

impl Engine {
    /// A member that kube-scheduler asks about is this scheduler's, whatever its schedulerName.
    pub(super) fn follow_gang(&mut self, id: &GangId, member: &Pod) {
        if let Some(rules) = self.settings.gang_rules(member) {
            (self.admissions.gangs.entry(id.clone())).or_insert_with(|| Admission::new(rules));
        }
    }

    /// For each change of a pod, once the cluster has it. `new` is `None` for one that is gone.
    pub(super) fn note_member(&mut self, old: Option<&Pod>, new: Option<&Pod>, now: Timestamp) {
        let is_pending =
            |pod: &&Pod| pod.node_name.is_none() && !pod.status.terminating && !pod.status.finished;
        let pending = new.filter(is_pending);
        if let Some((old, new)) = old.zip(new)
            && old.holds_the_same_as(new)
            && !new.status.finished
        {
            let seating = new
                .gang()
                .and_then(|id| self.admissions.gangs.get_mut(id)?.seating.as_mut());
            return seating
                .into_iter()
                .for_each(|it| it.note_status(old, new, now));
        }
        if let Some(pod) = pending.filter(|pod| self.settings.serves(&pod.spec.scheduler_name))
            && let Some(id) = pod.gang()
        {
            self.follow_gang(id, pod);
        }
        for (pod, id) in old
            .into_iter()
            .chain(new)
            .filter_map(|pod| Some((pod, pod.gang()?)))
        {
            let Some(admission) = self.admissions.gangs.get_mut(id) else {
                continue;
            };
            admission.invalidate();
            if pending.is_none() {
                admission.rejected.remove(&pod.uid);
            }
            if new.is_some_and(|it| it.node_name.is_some()) {
                (admission.seating.iter_mut()).for_each(|it| it.note_bound(&pod.uid, now));
            } else if pending.is_none_or(|it| it.spec != pod.spec) {
                self.unseat(id, &pod.uid, now);
                self.release_if_short(id, now);
            }
            if self.cluster.gangs().unbound.of(id).next().is_none() {
                self.drop_gang(id, now);
            }
        }
    }

    /// After the settings have changed.
    pub(super) fn refollow_gangs(&mut self, now: Timestamp) {
        let unbound = &self.cluster.gangs().unbound;
        let gangs = unbound
            .gangs()
            .map(|id| (id.clone(), unbound.of(id).cloned().collect()));
        for (id, members) in gangs.collect::<Vec<(_, Vec<Arc<Pod>>)>>() {
            let Some(member) = members.first() else {
                continue;
            };
            match (
                self.settings.gang_rules(member),
                self.admissions.gangs.get_mut(&id),
            ) {
                (Some(rules), Some(admission)) => admission.rules = rules,
                (Some(_), None) if self.settings.serves(&member.spec.scheduler_name) => {
                    self.follow_gang(&id, member)
                }
                (None, Some(_)) => {
                    self.drop_gang(&id, now);
                    self.admissions
                        .outbox
                        .extend(members.into_iter().map(Action::Wake));
                }
                (_, None) => {}
            }
        }
    }

    pub(super) fn forget_plans_of_gangs(&mut self, now: Timestamp) {
        for id in Vec::from_iter(self.admissions.gangs.keys().cloned()) {
            self.drop_gang(&id, now);
        }
        self.admissions.has_planned = false;
        self.admissions
            .outbox
            .retain(|it| matches!(it, Action::Evict(_)));
        self.refollow_gangs(now);
    }

    fn drop_gang(&mut self, id: &GangId, now: Timestamp) {
        self.release_gang(id, now);
        self.hold_room(id, Vec::new());
        self.admissions.gangs.remove(id);
    }

    fn unseat(&mut self, id: &GangId, uid: &str, now: Timestamp) {
        let Some(admission) = self.admissions.gangs.get_mut(id) else {
            return;
        };
        if admission.seating.as_mut().is_some_and(|it| it.remove(uid)) {
            admission.invalidate();
            self.admissions.barrier_changes += 1;
            (self.reservations).handle(&mut self.cluster, uid, Event::Abandoned, now);
        }
    }

    fn release_if_short(&mut self, id: &GangId, now: Timestamp) {
        let seating = self
            .admissions
            .gangs
            .get(id)
            .and_then(|it| it.seating.as_ref());
        if seating.is_some_and(Seating::is_short) {
            self.release_gang(id, now);
        }
    }

    /// Gives back the room of every member for which no Binding was sent.
    fn release_gang(&mut self, id: &GangId, now: Timestamp) {
        let Some(admission) = self.admissions.gangs.get_mut(id) else {
            return;
        };
        let Some(seating) = admission.seating.take() else {
            return;
        };
        admission.invalidate();
        self.admissions.barrier_changes += 1;
        METRICS.group_releases.inc_by((!seating.is_open()).into());
        for seat in seating.seats() {
            (self.reservations).handle(&mut self.cluster, &seat.pod.uid, Event::Abandoned, now);
        }
    }

    /// Moves on whenever a bind that is being held may have got its answer.
    pub fn barrier_changes(&self) -> u64 {
        self.admissions.barrier_changes
    }

    pub fn gang_counts(&self) -> GangCounts {
        let count = |is_it: fn(&Admission) -> bool| {
            self.admissions
                .gangs
                .values()
                .filter(|it| is_it(it))
                .count()
        };
        GangCounts {
            waiting: count(|it| it.obstacle.is_some()),
            keeping_room: count(|it| it.room.is_held()),
            partly_bound: count(|it| {
                it.trouble
                    .is_some_and(|it| it.is_partly_bound && it.is_reported)
            }),
        }
    }

    /// The members that have neither a node nor a seat.
    pub(super) fn waiting_members(&self) -> usize {
        let unbound = self
            .admissions
            .gangs
            .keys()
            .flat_map(|id| self.cluster.gangs().unbound.of(id));
        unbound.filter(|pod| !self.is_reserved(&pod.uid)).count()
    }
}
