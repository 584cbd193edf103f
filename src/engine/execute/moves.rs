//! Taking a plan of moves: holding a place for each pod, and beginning their moves one after another.

use std::sync::Arc;
use std::time::Duration;

use foldhash::HashSet;
use jiff::Timestamp;
use tracing::info;

use crate::cluster::{Cluster, Generation};
use crate::engine::action::{Action, MoveStep, MoveWrite};
use crate::engine::ledger::{ActiveMove, MoveStage};
use crate::engine::queue::State;
use crate::engine::settings::{Rebalance, Settings};
use crate::engine::state::Engine;
use crate::framework::Scope;
use crate::metrics::{METRICS, Stop};
use crate::model::{Pod, Sym, WorkloadName};
use crate::planner::{Attempt, Evacuation, MovePlan, MovesSoFar, PlannedMove, attempt};
use crate::workload::disruption::{flux, is_moved_by_drain, opt_out};

/// After this, another node may have become the better one to empty.
const PLAN_LIFE: Duration = Duration::from_mins(2);
/// How long places stay held while no move can begin.
pub(super) const PATIENCE: Duration = Duration::from_secs(30);
/// The longest that a preemption waits to learn whether moves would do.
pub(super) const PLAN_COMES_WITHIN: Duration = Duration::from_secs(30);
/// Time for a controller and a budget to count a replacement.
const COUNTED_WITHIN: Duration = Duration::from_secs(2);
pub(super) const RETRY: Duration = Duration::from_secs(2);

/// Holds a place for each of the pods, or for none.
pub(super) fn hold_places(
    cluster: &mut Cluster,
    settings: &Settings,
    moves: &[PlannedMove],
    now: Timestamp,
) -> bool {
    let mut cluster = cluster.transaction();
    for planned in moves {
        let (pod, to) = (planned.out_of_turn(), &planned.to);
        let check = |it: Attempt| it.check(to, Scope::Planned);
        if let Err(why) = attempt(&mut cluster, settings.profile_for(&pod), &pod, now, check) {
            info!(pod = ?pod.to_string(), from = ?planned.from, ?to, ?why, "leaving moves for a later plan, since a pod does not fit its place");
            return false;
        }
        planned.hold_place(&mut cluster);
    }
    cluster.commit();
    true
}

impl Engine {
    /// Whether nothing keeps it from beginning a move.
    pub(in crate::engine) fn may_move(&self, now: Timestamp) -> bool {
        let moves = &self.moves;
        let unready = moves.unready.as_ref().and_then(|uid| self.cluster.pod(uid));
        now >= moves.rests_until
            && !moves.awaits_scheduler
            && unready.is_none_or(|it| it.is_serving() || it.status.terminating)
    }

    /// Whether a preemption waits for a plan.
    pub fn needs_plan_for_room(&self, now: Timestamp) -> bool {
        let moves = &self.moves;
        let is_worth_another = moves.is_plan_provisional
            && now < moves.asked_at + PLAN_COMES_WITHIN
            && moves.under_way() == 0
            && now > moves.progressed_at + COUNTED_WITHIN;
        self.may_move(now) && (moves.asked_at > moves.listed_at || is_worth_another)
    }

    pub fn is_ready_for_moves(&self, now: Timestamp) -> bool {
        self.moves.is_idle() && self.may_move(now)
    }

    /// Changes whenever a new plan could differ from the last, as after a reload.
    pub fn changes_for_moves(&self) -> (Generation, u64) {
        (self.cluster.generation(), self.moves.first_failures)
    }

    pub fn moves_so_far(&self, now: Timestamp) -> MovesSoFar {
        let mut held = Vec::new();
        for (_, unit) in self.queue.iter() {
            match unit.state() {
                State::AwaitingMoves(room) | State::Evicting(room) | State::Clearing(room, _) => {
                    held.extend_from_slice(room)
                }
                _ => {}
            }
        }
        held.extend(self.held_places().map(PlannedMove::placeholder));
        let under_way = self.moves.active.iter().map(|it| it.plan.pod.uid.clone());
        MovesSoFar {
            held,
            kept: self.queue.kept_room(),
            under_way: under_way.collect(),
            arrived: self.moves.arrived.clone(),
            only_makes_room: self.needs_plan_for_room(now),
        }
    }

    /// For a plan that is made of a list of the cluster which was begun at `listed_at`.
    pub fn plan_moves(&mut self, plan: MovePlan, listed_at: Timestamp, now: Timestamp) {
        let was_asked_for = self.needs_plan_for_room(now);
        self.moves.listed_at = listed_at;
        self.moves.is_plan_provisional =
            self.moves.under_way() > 0 || self.moves.progressed_at + COUNTED_WITHIN >= listed_at;
        if !self.may_move(now) {
            return;
        }
        if was_asked_for {
            self.empty_no_further_node();
        } else if self.moves.is_idle() {
            (self.moves.planned, self.moves.plan_lapses) = (plan.nodes.into(), now + PLAN_LIFE);
        }
        (self.moves.planned_rooms, self.moves.unready) = (plan.rooms.into(), None);
    }

    /// Once a tick. Moves that are under way end as usual, even if a reload has turned moving off.
    pub(in crate::engine) fn advance_moves(&mut self, now: Timestamp) {
        self.follow_replacements(now);
        self.follow_rooms(now);
        self.restore_released_pods(now);
        let settings = self.settings.clone();
        match settings.rebalance.as_ref().filter(|it| !it.is_dry_run) {
            None => {
                self.drop_plan();
                self.cluster.spare_none();
            }
            Some(rebalance) if self.is_cache_current => self.begin_moves(rebalance, now),
            Some(_) => self.drop_plan(),
        }
        METRICS.moves_in_progress.set(self.moves.under_way() as i64);
    }

    fn begin_moves(&mut self, rebalance: &Rebalance, now: Timestamp) {
        let most = rebalance.max_concurrent_moves;
        let nodes = HashSet::from_iter(self.moves.emptied_nodes().cloned());
        for node in &nodes {
            if !self.is_as_planned(node, self.moves.active.iter().map(|it| &it.plan)) {
                self.call_off(|it| it.plan.empties(node) && !it.is_under_way());
            }
        }
        let under_way = self.moves.active.iter().filter(|it| it.is_under_way());
        let mut busy = HashSet::from_iter(under_way.map(|it| it.workload.clone()));
        for index in 0..self.moves.active.len() {
            let own = &self.moves.active[index];
            if self.moves.under_way() < most
                && busy.insert(own.workload.clone())
                && now >= own.retry_at
            {
                self.begin_move(index, rebalance, now);
            }
        }
        if now >= self.moves.plan_lapses {
            self.moves.planned.clear();
        }
        let is_stalled = self.moves.under_way() == 0 && now >= self.moves.progressed_at + PATIENCE;
        if let Some(first) = self.moves.active.first().filter(|_| is_stalled) {
            let cause = "its workload is not Ready, a budget refuses its eviction, or it no longer fits its place";
            self.stop_moves(Stop::Stalled, first.plan.pod.clone(), cause, now);
        } else if let Some(next) = self.moves.planned_rooms.pop_front() {
            self.begin_room(next, now);
        } else if self.moves.under_way() < most
            && nodes.len() < most
            && self.moves.rooms.is_empty()
            && let Some(next) = self.moves.planned.pop_front()
        {
            self.begin_node(next, now);
        }
    }

    /// Whether the node may still be emptied, and has no pod that would be left on it.
    pub(super) fn is_as_planned<'a>(
        &self,
        name: &Sym,
        moves: impl Iterator<Item = &'a PlannedMove>,
    ) -> bool {
        let nodes = self.cluster.nodes();
        let Some((id, node)) = nodes.id(name).and_then(|id| Some((id, nodes.get(id)?))) else {
            return false;
        };
        let planned = HashSet::from_iter(moves.map(|it| &it.pod.uid));
        let mut pods = nodes.pods(id).iter().filter(|it| is_moved_by_drain(it));
        let is_free = !node.unschedulable && flux(node).is_none() && opt_out(node).is_none();
        is_free && pods.all(|it| planned.contains(&it.uid))
    }

    fn begin_node(&mut self, Evacuation { node, mut moves }: Evacuation, now: Timestamp) {
        moves.retain(|it| self.is_running(&it.pod));
        if !moves.is_empty()
            && self.is_as_planned(&node, moves.iter())
            && hold_places(&mut self.cluster, &self.settings, &moves, now)
        {
            self.cluster.set_spared(&node, true);
            self.activate(moves, now);
        }
    }

    /// For moves whose places are held.
    pub(super) fn activate(&mut self, moves: Vec<PlannedMove>, now: Timestamp) {
        if self.moves.active.is_empty() {
            self.moves.progressed_at = now;
        }
        (self.moves.active).extend(moves.into_iter().map(|plan| ActiveMove {
            workload: WorkloadName::of(&plan.pod),
            plan,
            stage: MoveStage::Held,
            replacement: None,
            was_steered: false,
            ready_since: None,
            retry_at: now,
        }));
    }

    pub(super) fn is_running(&self, pod: &Pod) -> bool {
        (self.cluster.pod(&pod.uid)).is_some_and(|it| !it.status.terminating)
    }

    fn begin_move(&mut self, index: usize, rebalance: &Rebalance, now: Timestamp) {
        let plan = self.moves.active[index].plan.clone();
        self.moves.active[index].retry_at = now + RETRY;
        let Some(ready) = self.all_if_ready(&self.moves.active[index]) else {
            return self.outbox.push(Action::ReviewMove(plan.into()));
        };
        if let Some(pod) = &plan.room_for
            && !self.keeps_its_room(pod, now)
        {
            return;
        }
        if !self.fits_its_place(&plan, now) {
            self.moves.active[index].retry_at = now + RETRY / 4;
            return;
        }
        let cover = ready.into_iter().find(|it| it.uid != plan.pod.uid);
        let deadline = now + rebalance.ready_timeout + plan.min_ready;
        self.moves.active[index].stage = MoveStage::Replacing { deadline };
        let write = if plan.starts_first {
            MoveWrite::Release
        } else {
            MoveWrite::Evict
        };
        self.outbox
            .push(Action::Move(Box::new(MoveStep { plan, write, cover })));
    }

    /// The workload's pods, if they are of one revision, as many as when it was judged, and all Ready.
    fn all_if_ready(&self, own: &ActiveMove) -> Option<Vec<Arc<Pod>>> {
        let revisions = self.cluster.replicas().of(&own.workload).iter();
        let [only] = Vec::from_iter(revisions.filter(|it| !it.running.is_empty()))[..] else {
            return None;
        };
        let beside = only
            .running
            .iter()
            .flat_map(|(node, _)| self.cluster.nodes().pods(node));
        let is_sibling =
            |it: &&Arc<Pod>| it.controller == own.plan.pod.controller && !it.status.terminating;
        let pods = Vec::from_iter(beside.filter(is_sibling).cloned());
        // A pod that only has a reservation is on a node here, and has no status.
        let is_ready = |pod: &Arc<Pod>| {
            (self.cluster.pod(&pod.uid)).is_some_and(|it| it.node_name.is_some() && it.is_serving())
        };
        (pods.len() >= own.plan.ready_pods && pods.iter().all(is_ready)).then_some(pods)
    }

    fn fits_its_place(&mut self, plan: &PlannedMove, now: Timestamp) -> bool {
        let mut pod = Pod::clone(&plan.replacement);
        // With the old pod's UID, an attempt takes that pod off its node.
        if plan.starts_first {
            pod.uid = plan.placeholder_uid().into();
        }
        let mut cluster = self.cluster.transaction();
        plan.release_place(&mut cluster);
        attempt(
            &mut cluster,
            self.settings.profile_for(&pod),
            &pod,
            now,
            |attempt| {
                let node = attempt.nodes().named(&plan.to);
                node.is_some_and(|it| flux(it).is_none())
                    && attempt.check(&plan.to, Scope::Everything).is_ok()
            },
        )
    }
}
