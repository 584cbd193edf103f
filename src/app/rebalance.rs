//! Planning moves.
//!
//! A plan needs what the engine does not watch: templates, Jobs, quotas and each pod's annotations.
//! So the cluster is listed for it, and it is made on another thread, without the engine's lock.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, bail};
use jiff::Timestamp;
use tokio::runtime::Handle;
use tokio::time::{Instant, sleep};
use tracing::{info, warn};

use super::App;
use super::premises::Premises;
use crate::cluster::Generation;
use crate::engine::Settings;
use crate::kube::{Connection, list_all};
use crate::metrics::{METRICS, Stop};
use crate::model::{Kind, Related, Sym, Uid};
use crate::planner::Evacuation;
use crate::snapshot::take_stock;
use crate::tools::consolidate::{Options, consolidate};

const POLL: Duration = Duration::from_millis(500);
/// Between two plans lies a tenth of `settleTime` within these, or ten times what the last one took.
const PAUSE: (Duration, Duration) = (Duration::from_secs(1), Duration::from_mins(1));
/// A budget, a quota or a pod's annotation may change unseen, so a quiet cluster is planned this often.
const QUIET_PAUSE: Duration = Duration::from_mins(30);

/// When the last plan was made, and from what.
struct LastPlan {
    settings: Arc<Settings>,
    generation: Generation,
    /// Since when the cluster has had that generation.
    quiet_since: Instant,
    made_at: Instant,
    took: Duration,
    moves: Vec<(Uid, Sym)>,
}

impl LastPlan {
    fn is_outdated(
        &self,
        settings: &Arc<Settings>,
        generation: Generation,
        settle_time: Duration,
    ) -> bool {
        let pause = (settle_time / 10)
            .clamp(PAUSE.0, PAUSE.1)
            .max(10 * self.took);
        // Pods may have been too young to move, or not yet Ready.
        let was_settling = self.made_at < self.quiet_since + settle_time + pause;
        let has_changed = generation != self.generation || !Arc::ptr_eq(settings, &self.settings);
        self.made_at.elapsed()
            >= if has_changed || was_settling {
                pause
            } else {
                QUIET_PAUSE
            }
    }
}

impl App {
    pub(super) async fn rebalance(self: &Arc<Self>) -> Infallible {
        let mut last = None::<LastPlan>;
        loop {
            sleep(POLL).await;
            let settings = self.settings();
            let (Some(rebalance), Some(connection)) = (&settings.rebalance, &self.connection)
            else {
                continue;
            };
            if !self.may_act() || !self.engine().is_ready_for_moves(self.now()) {
                continue;
            }
            let (generation, started) = (self.engine().cluster().generation(), Instant::now());
            if (last.as_ref())
                .is_some_and(|it| !it.is_outdated(&settings, generation, rebalance.settle_time))
            {
                continue;
            }
            let plan = plan(connection.clone(), settings.clone(), self.now()).await;
            let plan = plan.unwrap_or_else(|error| {
                METRICS.count_stop(Stop::CannotPlan);
                warn!(error = ?format!("{error:#}"), "cannot plan moves, so no pod is moved");
                Vec::new()
            });
            let moves = plan.iter().flat_map(|it| &it.moves);
            let moves = Vec::from_iter(moves.map(|it| (it.pod.uid.clone(), it.to.clone())));
            let same_cluster = last.as_ref().filter(|it| it.generation == generation);
            let quiet_since = same_cluster.map_or(started, |it| it.quiet_since);
            if !rebalance.is_dry_run {
                if Arc::ptr_eq(&settings, &self.settings()) {
                    self.engine().plan_moves(plan, self.now());
                }
            } else if last.as_ref().is_none_or(|it| it.moves != moves) {
                for it in plan.iter().flat_map(|it| &it.moves) {
                    info!(pod = ?it.pod.to_string(), from = ?it.from, to = ?it.to, "would move a pod, but for dryRun");
                }
                METRICS.count_moves("dry_run", moves.len());
            }
            last = Some(LastPlan {
                settings,
                generation,
                quiet_since,
                made_at: Instant::now(),
                took: started.elapsed(),
                moves,
            });
        }
    }
}

async fn plan(
    connection: Connection,
    settings: Arc<Settings>,
    now: Timestamp,
) -> anyhow::Result<Vec<Evacuation>> {
    let runtime = Handle::current();
    let (send, planned) = tokio::sync::oneshot::channel();
    let work = move || {
        let (kinds, features) = (Related::FOR_MOVES.each_ref(), settings.features);
        let mut premises = Premises::default();
        let list = |take: &mut dyn FnMut(_)| {
            let take = |object| {
                premises.note(&object);
                take(object);
            };
            runtime.block_on(list_all(&connection, features, &kinds, take))
        };
        let (inventory, unreadable, forbidden) = take_stock(&kinds, list)?;
        let is_needed = |kind| !Kind::find("", kind).is_some_and(Kind::may_be_forbidden);
        if let Some(api) = forbidden.iter().find(|api| is_needed(api.kind)) {
            bail!("nodesift may not list {}; grant it that", api.plural);
        }
        if let Some(note) = unreadable.first() {
            bail!("{note}");
        }
        let plan = consolidate(settings, &inventory, &Options::default(), now, &|_, _| ())?;
        let mut plan = plan.evacuations.unwrap_or_default();
        (plan.iter_mut().flat_map(|it| &mut it.moves)).for_each(|it| premises.attach_to(it));
        Ok(plan)
    };
    // Not a blocking task, for which the process would wait before it exits.
    (std::thread::Builder::new().name("planner".to_owned()))
        .spawn(move || drop(send.send(work())))?;
    planned.await.context("the planner has failed")?
}
