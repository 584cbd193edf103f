//! Keeping the engine supplied with plans of moves.

use std::convert::Infallible;
use std::sync::Arc;

use foldhash::HashSet;
use jiff::Timestamp;
use tokio::time::{Instant, sleep};
use tracing::{info, warn};

use super::App;
use super::actions::report;
use super::planning::{LastPlan, POLL, with_inventory};
use crate::engine::Settings;
use crate::kube::Connection;
use crate::metrics::{METRICS, Stop};
use crate::model::{Sym, Uid};
use crate::planner::{DeletionCost, MovePlan, MovesSoFar};
use crate::tools::consolidate::{deletion_costs, plan_for_serve};

/// How many pods get a deletion cost, or lose theirs, with each plan.
const MOST_COSTS: usize = 200;

impl App {
    pub(super) async fn rebalance(self: &Arc<Self>) -> Infallible {
        let (mut last, mut logged, mut costs_written) = (None::<LastPlan<_>>, Vec::new(), 0);
        loop {
            sleep(POLL).await;
            let settings = self.settings();
            let (Some(rebalance), Some(connection)) = (&settings.rebalance, &self.connection)
            else {
                continue;
            };
            let (now, started) = (self.now(), Instant::now());
            let state = (self.engine().changes_for_moves(), costs_written);
            let is_urgent = self.engine().needs_plan_for_room(now);
            let is_due = last.as_ref().is_none_or(|it| match is_urgent {
                true => it.allows_urgent_plan(),
                false => it.is_outdated(&state, rebalance.settle_time),
            });
            if !is_due || !self.may_act() || !(is_urgent || self.engine().is_ready_for_moves(now)) {
                continue;
            }
            let so_far = self.engine().moves_so_far(now);
            let planned = plan(connection.clone(), settings.clone(), so_far, now).await;
            let (plan, costs) = planned.unwrap_or_else(|error| {
                METRICS.count_stop(Stop::CannotPlan);
                warn!(error = ?format!("{error:#}"), "cannot plan moves, so no pod is moved");
                Default::default()
            });
            METRICS
                .plan_duration
                .observe(started.elapsed().as_secs_f64());
            last = Some(LastPlan::new(last, state, started));
            if rebalance.is_dry_run {
                log_dry_run(&plan, &mut logged);
            } else if Arc::ptr_eq(&settings, &self.settings()) {
                self.engine().plan_moves(plan, now, self.now());
                costs_written += self.set_deletion_costs(costs).await;
            }
        }
    }

    /// Returns how many were written. A preemption that waits for a plan comes first.
    pub(super) async fn set_deletion_costs(&self, changes: Vec<DeletionCost>) -> usize {
        let (Some(api), mut written) = (self.api(), 0) else {
            return 0;
        };
        for change in changes {
            if !self.may_act() || self.engine().needs_plan_for_room(self.now()) {
                break;
            }
            match api.set_deletion_cost(&change).await {
                Ok(()) => written += 1,
                Err(error) if error.is(404) || error.is(409) => {}
                Err(error) => {
                    report(&change.pod, "set its deletion cost", &error);
                    break;
                }
            }
        }
        written
    }
}

/// `logged` has the moves of the last plan.
fn log_dry_run(plan: &MovePlan, logged: &mut Vec<(Uid, Sym)>) {
    let moves = Vec::from_iter(plan.moves().map(|it| (it.pod.uid.clone(), it.to.clone())));
    if moves != *logged {
        for it in plan.moves() {
            info!(pod = ?it.pod.to_string(), from = ?it.from, to = ?it.to, reason = ?it.reason(), "would move a pod; rebalance.dryRun is set, so it stays");
        }
        METRICS.count_moves("dry_run", moves.len());
        *logged = moves;
    }
}

async fn plan(
    connection: Connection,
    settings: Arc<Settings>,
    so_far: MovesSoFar,
    now: Timestamp,
) -> anyhow::Result<(MovePlan, Vec<DeletionCost>)> {
    with_inventory(connection, settings.features, move |inventory, premises| {
        let is_dry_run = settings.rebalance.as_ref().is_some_and(|it| it.is_dry_run);
        let mut costs = match so_far.only_makes_room || is_dry_run {
            true => Vec::new(),
            false => deletion_costs(&settings, &inventory),
        };
        let mut plan = plan_for_serve(settings, &inventory, so_far, now)?;
        plan.moves_mut().for_each(|it| premises.attach_to(it));
        // A pod that has changed since the plan is not moved.
        let moved = HashSet::from_iter(plan.moves().map(|it| &it.pod.uid));
        costs.retain(|it| !moved.contains(&it.pod.uid));
        costs.truncate(MOST_COSTS);
        Ok((plan, costs))
    })
    .await
}
