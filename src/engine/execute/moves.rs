//! Emptying nodes: holding a place for each pod, and moving the pods one after another.

use std::sync::Arc;
use std::time::Duration;

use foldhash::HashSet;
use jiff::Timestamp;
use tracing::info;

use crate::engine::action::{Action, MoveStep, MoveWrite};
use crate::engine::ledger::{ActiveMove, MoveStage};
use crate::engine::settings::Rebalance;
use crate::engine::state::Engine;
use crate::framework::Scope;
use crate::metrics::{METRICS, Stop};
use crate::model::{Pod, Sym, Uid, WorkloadName};
use crate::planner::{Evacuation, PlannedMove, attempt};
use crate::plugins::LEAST_FRAGMENTATION;
use crate::workload::WorkloadKind;
use crate::workload::disruption::{flux, is_moved_by_drain, opt_out};

/// After this, another node may have become the better one to empty.
const PLAN_LIFE: Duration = Duration::from_mins(2);
/// How long places stay held while no move can begin.
const PATIENCE: Duration = Duration::from_secs(30);
/// The API server gives up a request after this long, so an earlier process's eviction has landed or failed.
const WRITES_LAND_WITHIN: Duration = Duration::from_mins(1);
const RETRY: Duration = Duration::from_secs(2);
/// How often it is asked whether a replacement that has not come is still to be expected.
const REVIEW_EVERY: Duration = Duration::from_secs(10);
/// The rest after a stop is `settleTime` but at least this, and doubles up to so many times.
const SHORTEST_REST: Duration = Duration::from_secs(10);
const MAX_DOUBLINGS: u32 = 5;

pub enum MoveRefusal {
    /// Nothing was changed, and a later try may succeed, as when a budget is spent.
    ForNow,
    /// The pod has changed or gone since it was judged.
    Outdated,
    ForGood(String),
}

enum Ending {
    Done,
    /// The pod or its replacement has gone for some other reason.
    Pointless,
    Failed(Stop, String),
}

impl Engine {
    pub fn is_ready_for_moves(&self, now: Timestamp) -> bool {
        let moves = &self.moves;
        let unready = moves.unready.as_ref().and_then(|uid| self.cluster.pod(uid));
        moves.planned.is_empty()
            && moves.active.is_empty()
            && now >= moves.rests_until
            && !moves.awaits_scheduler
            && unready.is_none_or(|it| it.is_serving() || it.status.terminating)
    }

    pub fn plan_moves(&mut self, plan: Vec<Evacuation>, now: Timestamp) {
        if self.is_ready_for_moves(now) {
            (self.moves.planned, self.moves.plan_lapses) = (plan.into(), now + PLAN_LIFE);
            self.moves.unready = None;
        }
    }

    /// Once a tick. Moves that are under way end as usual, even if a reload has turned moving off.
    pub(in crate::engine) fn advance_moves(&mut self, now: Timestamp) {
        self.follow_replacements(now);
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
        let nodes = HashSet::from_iter(self.moves.active.iter().map(|it| it.plan.from.clone()));
        for node in &nodes {
            if !self.is_as_planned(node, self.moves.active.iter().map(|it| &it.plan)) {
                self.call_off(|it| it.plan.from == *node && !it.is_under_way());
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
        } else if self.moves.under_way() < most
            && nodes.len() < most
            && let Some(next) = self.moves.planned.pop_front()
        {
            self.begin_node(next, now);
        }
    }

    /// Whether the node may still be emptied, and has no pod that would be left on it.
    fn is_as_planned<'a>(&self, name: &Sym, moves: impl Iterator<Item = &'a PlannedMove>) -> bool {
        let nodes = self.cluster.nodes();
        let Some((id, node)) = nodes.id(name).and_then(|id| Some((id, nodes.get(id)?))) else {
            return false;
        };
        let planned = HashSet::from_iter(moves.map(|it| &it.pod.uid));
        let mut pods = nodes.pods(id).iter().filter(|it| is_moved_by_drain(it));
        let is_free = !node.unschedulable && flux(node).is_none() && opt_out(node).is_none();
        is_free && pods.all(|it| planned.contains(&it.uid))
    }

    /// Holds a place for each of its pods, or for none.
    fn begin_node(&mut self, Evacuation { node, mut moves }: Evacuation, now: Timestamp) {
        moves.retain(|it| self.is_running(&it.pod));
        if moves.is_empty() || !self.is_as_planned(&node, moves.iter()) {
            return;
        }
        let mut cluster = self.cluster.transaction();
        for planned in &moves {
            let (pod, to) = (planned.out_of_turn(), &planned.to);
            let profile = self.settings.profile_for(&pod);
            if let Err(why) = attempt(&mut cluster, profile, &pod, now, |it| {
                it.check(to, Scope::Planned)
            }) {
                return info!(?node, pod = ?pod.to_string(), ?to, ?why, "leaving a node for a later plan, since a pod does not fit its place");
            }
            planned.hold_place(&mut cluster);
        }
        cluster.commit();
        self.cluster.set_spared(&node, true);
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

    fn is_running(&self, pod: &Pod) -> bool {
        (self.cluster.pod(&pod.uid)).is_some_and(|it| !it.status.terminating)
    }

    fn begin_move(&mut self, index: usize, rebalance: &Rebalance, now: Timestamp) {
        let plan = self.moves.active[index].plan.clone();
        let ready = self.all_if_ready(&self.moves.active[index]);
        let Some(ready) = ready.filter(|_| self.fits_its_place(&plan, now)) else {
            self.moves.active[index].retry_at = now + RETRY / 4;
            return;
        };
        let cover = ready.into_iter().find(|it| it.uid != plan.pod.uid);
        let deadline = now + rebalance.ready_timeout + plan.min_ready;
        self.moves.active[index].retry_at = now + RETRY;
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
        (pods.len() >= own.plan.ready_pods && pods.iter().all(|it| it.is_serving())).then_some(pods)
    }

    fn fits_its_place(&mut self, plan: &PlannedMove, now: Timestamp) -> bool {
        let mut pod = Pod::clone(&plan.replacement);
        // With the old pod's UID, an attempt takes that pod off its node.
        if plan.starts_first {
            pod.uid = plan.placeholder_uid().into();
        }
        let mut cluster = self.cluster.transaction();
        cluster.withdraw_nomination(&plan.placeholder_uid());
        attempt(
            &mut cluster,
            self.settings.profile_for(&pod),
            &pod,
            now,
            |attempt| {
                let node = attempt
                    .nodes()
                    .id(&plan.to)
                    .and_then(|id| attempt.nodes().get(id));
                node.is_some_and(|it| flux(it).is_none())
                    && attempt.check(&plan.to, Scope::Everything).is_ok()
            },
        )
    }

    fn follow_replacements(&mut self, now: Timestamp) {
        for pod in Vec::from_iter(self.moves.active.iter().map(|it| it.plan.pod.clone())) {
            let is_own = |it: &ActiveMove| it.plan.pod.uid == pod.uid;
            let index = self.moves.active.iter().position(is_own);
            match index.and_then(|index| self.follow_move(index, now)) {
                None => {}
                Some(Ending::Pointless) => self.call_off(is_own),
                Some(Ending::Done) => {
                    self.end_moves(is_own, "done");
                    self.moves.progressed_at = now;
                }
                Some(Ending::Failed(stop, cause)) => {
                    self.end_moves(is_own, "failed");
                    self.stop_moves(stop, pod, &cause, now);
                }
            }
        }
    }

    fn follow_move(&mut self, index: usize, now: Timestamp) -> Option<Ending> {
        let is_old_running = self.is_running(&self.moves.active[index].plan.pod);
        let own = &mut self.moves.active[index];
        let MoveStage::Replacing { deadline } = own.stage else {
            return (!is_old_running).then_some(Ending::Pointless);
        };
        let (plan, is_due) = (&own.plan, now >= own.retry_at);
        let new = own
            .replacement
            .as_ref()
            .and_then(|uid| self.cluster.pod(uid));
        let is_gone = |uid: &Uid| {
            new.map_or_else(
                || self.recent.get(uid).is_none(),
                |it| it.status.terminating,
            )
        };
        if own.replacement.as_ref().is_some_and(is_gone) {
            return Some(Ending::Pointless);
        }
        if let Some(node) = new
            .and_then(|it| it.node_name.as_ref())
            .filter(|it| **it != plan.to)
        {
            self.moves.awaits_scheduler = !own.was_steered;
            let cause = format!("its replacement went to {node}, and not to {}", plan.to);
            return Some(Ending::Failed(Stop::Missed, cause));
        }
        own.ready_since = new
            .filter(|it| it.is_serving())
            .map(|_| own.ready_since.unwrap_or(now));
        let is_available = own.ready_since.is_some_and(|it| now >= it + plan.min_ready);
        if is_available && !is_old_running {
            return Some(Ending::Done);
        }
        if now >= deadline {
            self.moves.unready.clone_from(&own.replacement);
            let mut cause = "it was not replaced by a Ready pod within readyTimeout".to_owned();
            cause.extend(
                new.filter(|it| !it.is_serving())
                    .map(|it| format!(". No pod is moved until {it} is Ready or deleted")),
            );
            return Some(Ending::Failed(Stop::NotReady, cause));
        }
        // An eviction changes the premises of a Job's pod by itself.
        let is_job = WorkloadKind::of_controller(&plan.pod) == Some(WorkloadKind::Job);
        if is_due && is_available && plan.starts_first {
            let (write, cover) = (MoveWrite::Retire, new.cloned());
            self.outbox.push(Action::Move(Box::new(MoveStep {
                plan: plan.clone(),
                write,
                cover,
            })));
            own.retry_at = now + RETRY;
        } else if is_due && own.replacement.is_none() && !is_old_running && !is_job {
            self.outbox.push(Action::ReviewMove(plan.clone().into()));
            own.retry_at = now + REVIEW_EVERY;
        }
        None
    }

    fn end_moves(&mut self, is_ended: impl Fn(&ActiveMove) -> bool, outcome: &'static str) {
        let ended = Vec::from_iter(self.moves.active.extract_if(.., |it| is_ended(it)));
        for own in &ended {
            own.release_place(&mut self.cluster);
            METRICS.count_moves(outcome, usize::from(own.is_under_way()));
        }
        for node in HashSet::from_iter(ended.iter().map(|it| &it.plan.from)) {
            if !self.moves.is_emptying(node) {
                self.end_node(node);
            }
        }
    }

    /// A profile that spreads would fill an emptied node again, so that stays spared until a pod needs it.
    fn end_node(&mut self, node: &Sym) {
        let is_empty = self.is_as_planned(node, std::iter::empty());
        let mut scorers = self.settings.profiles.iter().map(|it| &it.scorers);
        let packs = scorers.all(|all| all.iter().any(|(it, _)| it.name == LEAST_FRAGMENTATION));
        self.cluster.set_spared(node, is_empty && !packs);
        if is_empty {
            info!(?node, "emptied a node");
            METRICS.emptied_nodes.inc();
            self.moves.setbacks = 0;
        }
    }

    fn call_off(&mut self, is_called_off: impl Fn(&ActiveMove) -> bool) {
        self.end_moves(is_called_off, "called_off");
    }

    /// Begins no further move of it.
    pub(in crate::engine) fn drop_plan(&mut self) {
        self.moves.planned.clear();
        self.call_off(|it| !it.is_under_way());
    }

    /// For a new term. A pod that was released is given back.
    pub(in crate::engine) fn forget_moves(&mut self, now: Timestamp) {
        let settle_time = self.settings.rebalance.as_ref().map(|it| it.settle_time);
        self.moves.rests_until = now + settle_time.unwrap_or_default().min(WRITES_LAND_WITHIN);
        self.moves.planned.clear();
        self.call_off(|_| true);
    }

    /// Drops the plan, says why on `pod`, and rests.
    pub(super) fn stop_moves(&mut self, stop: Stop, pod: Arc<Pod>, cause: &str, now: Timestamp) {
        self.drop_plan();
        let base = (self.settings.rebalance.as_ref()).map_or(Duration::ZERO, |it| it.settle_time);
        let rest = base.max(SHORTEST_REST) * (1 << self.moves.setbacks.min(MAX_DOUBLINGS));
        (self.moves.rests_until, self.moves.setbacks) = (now + rest, self.moves.setbacks + 1);
        METRICS.count_stop(stop);
        let rest = humantime::format_duration(rest);
        let note =
            format!("nodesift moves no further pod for {rest}, because of pod {pod}: {cause}");
        self.outbox
            .push(Action::Warn(pod, "RebalanceStopped", note));
    }

    /// As when the workload has been scaled down, so that no replacement will come.
    pub fn move_outdated(&mut self, pod: &Pod) {
        self.call_off(|it| it.plan.pod.uid == pod.uid && it.replacement.is_none());
    }

    pub fn move_refused(
        &mut self,
        pod: &Arc<Pod>,
        write: MoveWrite,
        refusal: MoveRefusal,
        now: Timestamp,
    ) {
        let is_own = |it: &ActiveMove| it.plan.pod.uid == pod.uid;
        let Some(own) = self.moves.active.iter_mut().find(|it| is_own(it)) else {
            return;
        };
        let node = own.plan.from.clone();
        if write != MoveWrite::Retire {
            (own.stage, own.replacement, own.retry_at) = (MoveStage::Held, None, now + RETRY);
        }
        match refusal {
            MoveRefusal::ForNow => {}
            MoveRefusal::Outdated => self.call_off(|it| it.plan.from == node && !it.is_under_way()),
            MoveRefusal::ForGood(cause) => {
                self.end_moves(is_own, "failed");
                self.stop_moves(Stop::Refused, pod.clone(), &cause, now);
            }
        }
    }

    /// A released pod whose move has ended, or was an earlier process's, goes back to its
    /// ReplicaSet. That then has one pod too many, and deletes one that is not Ready first.
    fn restore_released_pods(&mut self, now: Timestamp) {
        let (cluster, active) = (&self.cluster, &self.moves.active);
        self.moves.released.retain(|uid, due| {
            let Some(pod) = cluster.pod(uid).filter(|it| !it.status.terminating) else {
                return false;
            };
            if now >= *due && active.iter().all(|it| it.plan.pod.uid != *uid) {
                self.outbox.push(Action::Restore(pod.clone()));
                *due = now + RETRY;
            }
            true
        });
    }
}
