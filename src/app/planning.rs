//! Making a plan of moves, and when the next one is due.
//!
//! A plan needs what no watch follows: templates, Jobs, quotas and each pod's annotations. So the
//! cluster is listed for it, and it is made on another thread, without the engine's lock.

use std::time::Duration;

use anyhow::{Context, bail};
use tokio::runtime::Handle;
use tokio::time::Instant;

use super::premises::Premises;
use crate::kube::{Connection, list_all};
use crate::model::{Features, Kind, Related};
use crate::sandbox::Inventory;
use crate::snapshot::take_stock;

pub(super) const POLL: Duration = Duration::from_millis(200);
/// Between two plans lies a tenth of `settleTime` within these, or ten times what the last one took.
const PAUSE: (Duration, Duration) = (Duration::from_secs(1), Duration::from_mins(1));
/// A budget, a quota or a pod's annotation may change unseen, so a quiet cluster is planned this often.
const QUIET_PAUSE: Duration = Duration::from_mins(30);
/// The status of a budget or a Deployment may be this far behind its pods, and no watch tells when it catches up.
const STATUS_LAG: Duration = Duration::from_secs(30);

/// `T` changes whenever a new plan could differ.
pub(super) struct LastPlan<T> {
    made_from: T,
    /// Since when that has been the same.
    quiet_since: Instant,
    made_at: Instant,
    took: Duration,
}

impl<T: PartialEq> LastPlan<T> {
    pub fn new(earlier: Option<Self>, made_from: T, started: Instant) -> Self {
        let earlier = earlier.filter(|it| it.made_from == made_from);
        Self {
            made_from,
            quiet_since: earlier.map_or(started, |it| it.quiet_since),
            made_at: Instant::now(),
            took: started.elapsed(),
        }
    }

    pub fn is_outdated(&self, cluster: &T, settle_time: Duration) -> bool {
        let pause = (settle_time / 10)
            .clamp(PAUSE.0, PAUSE.1)
            .max(10 * self.took);
        // Pods may have been too young to move, or not yet counted.
        let settled_at = self.quiet_since + settle_time.max(STATUS_LAG) + pause;
        let was_settling = self.made_at < settled_at;
        match *cluster != self.made_from || was_settling {
            true => self.made_at.elapsed() >= pause,
            false => self.made_at.elapsed() >= QUIET_PAUSE,
        }
    }

    /// Even while preemptions wait for plans, the API server is listed for only a third of the time.
    pub fn allows_urgent_plan(&self) -> bool {
        self.made_at.elapsed() >= 2 * self.took
    }
}

/// Lists the cluster, and runs `plan` on it.
pub(super) async fn with_inventory<T: Send + 'static>(
    connection: Connection,
    features: Features,
    plan: impl FnOnce(Inventory, Premises) -> anyhow::Result<T> + Send + 'static,
) -> anyhow::Result<T> {
    let runtime = Handle::current();
    let (mut send, planned) = tokio::sync::oneshot::channel();
    let work = move || {
        let (kinds, mut premises) = (Related::FOR_MOVES.each_ref(), Premises::default());
        let list = |take: &mut dyn FnMut(_)| {
            let take = |object| {
                premises.note(&object);
                take(object);
            };
            runtime.block_on(async {
                tokio::select! {
                    biased;
                    () = send.closed() => bail!("the process is ending"),
                    listed = list_all(&connection, features, &kinds, take) => listed,
                }
            })
        };
        let result = take_stock(&kinds, list).and_then(|(inventory, unreadable, forbidden)| {
            let is_optional = |it: Kind| it.may_be_forbidden() && !it.is_of_controllers();
            let is_needed = |kind| !Kind::named(kind).is_some_and(is_optional);
            if let Some(api) = forbidden.iter().find(|api| is_needed(api.name)) {
                bail!("nodesift may not list {}; grant it that", api.plural);
            }
            if let Some(note) = unreadable.first() {
                bail!("{note}");
            }
            plan(inventory, premises)
        });
        drop(send.send(result));
    };
    // Not a blocking task, for which the process would wait before it exits.
    (std::thread::Builder::new().name("planner".to_owned())).spawn(work)?;
    planned.await.context("the planner has failed")?
}
