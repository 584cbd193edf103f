//! Following a move to its end, and stopping if that is a bad one.

use std::sync::Arc;
use std::time::Duration;

use foldhash::HashSet;
use jiff::Timestamp;
use tracing::info;

use super::moves::RETRY;
use crate::engine::action::{Action, MoveStep, MoveWrite};
use crate::engine::ledger::{ActiveMove, MoveStage};
use crate::engine::state::Engine;
use crate::metrics::{METRICS, Stop};
use crate::model::{Pod, Sym, Uid};
use crate::plugins::LEAST_FRAGMENTATION;
use crate::workload::WorkloadKind;

/// The API server gives up a request after this long, so an earlier process's eviction has landed or failed.
const WRITES_LAND_WITHIN: Duration = Duration::from_mins(1);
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
    pub(super) fn follow_replacements(&mut self, now: Timestamp) {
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
            own.plan.release_place(&mut self.cluster);
            METRICS.count_moves(outcome, usize::from(own.is_under_way()));
            self.moves.arrived.extend(own.replacement.clone());
            let is_last = |pod: &Arc<Pod>| !self.moves.makes_room_for(pod);
            if outcome == "done" && own.plan.room_for.as_ref().is_some_and(is_last) {
                self.moves.setbacks = 0;
            }
        }
        for node in HashSet::from_iter(ended.iter().filter_map(|it| it.plan.emptied_node())) {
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

    pub(super) fn call_off(&mut self, is_called_off: impl Fn(&ActiveMove) -> bool) {
        self.end_moves(is_called_off, "called_off");
    }

    /// Begins no further move of it.
    pub(in crate::engine) fn drop_plan(&mut self) {
        self.moves.planned_rooms.clear();
        self.moves.planned.clear();
        self.call_off(|it| !it.is_under_way());
    }

    pub(super) fn empty_no_further_node(&mut self) {
        self.moves.planned.clear();
        self.call_off(|it| it.plan.room_for.is_none() && !it.is_under_way());
    }

    /// For a new term. A pod that was released is given back.
    pub(in crate::engine) fn forget_moves(&mut self, now: Timestamp) {
        let settle_time = self.settings.rebalance.as_ref().map(|it| it.settle_time);
        self.moves.rests_until = now + settle_time.unwrap_or_default().min(WRITES_LAND_WITHIN);
        self.drop_plan();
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
    pub(super) fn restore_released_pods(&mut self, now: Timestamp) {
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
