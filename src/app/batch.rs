//! Binding a batch while kube-scheduler waits for a reply.

use std::sync::Arc;
use std::time::Duration;

use anyhow::anyhow;
use tokio::sync::Mutex;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, timeout, timeout_at};
use tracing::{debug, info};

use super::App;
use crate::engine::{Batch, BatchStep, BindOutcome, Verdict};
use crate::kube::{Api, RateToken};
use crate::metrics::METRICS;
use crate::model::{Node, Pod, Sym, Uid};

/// A batch delays the next pod by 300 ms at most.
const LONGEST_HOLD: Duration = Duration::from_millis(280);
/// The rest of the hold is for the last Bindings to be answered and to show in the watch.
const SENDING_TIME: Duration = Duration::from_millis(200);
const BINDS_AT_ONCE: usize = 16;
/// How far the watch may fall behind the Bindings.
const MAX_UNSEEN: usize = 64;
const WATCH_POLL: Duration = Duration::from_millis(1);
/// kube-scheduler has a watch of its own, and must drop the pods from its queue before it goes on.
const SCHEDULER_LAG: Duration = Duration::from_millis(3);
const NOMINATION_SHOWS_WITHIN: Duration = Duration::from_secs(2);
/// With a slow API server kube-scheduler does better alone, since it does not wait for Bindings.
const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_mins(1);

#[derive(Default)]
pub(super) struct Batcher {
    /// Locked while a batch runs. Holds the last pause and its end, until a batch succeeds.
    pause: Mutex<Option<(Duration, Instant)>>,
    /// The batch that waits until kube-scheduler has confirmed this pod's node.
    unconfirmed: parking_lot::Mutex<Option<(Uid, Batch)>>,
}

/// The outcome of the filter verb.
pub struct Filtered {
    pub verdicts: Vec<Verdict>,
    /// To be given to [`App::run_batch`] before the reply leaves.
    pub batch: Option<Batch>,
    /// Whether the reply is to name its one node twice. kube-scheduler then calls prioritize,
    /// which confirms that it has the reply.
    pub repeats_node: bool,
}

/// The Bindings of one batch.
#[derive(Default)]
struct Progress {
    binds: JoinSet<()>,
    sent: usize,
    /// The pods that may yet show up bound.
    unseen: Vec<Uid>,
}

impl Progress {
    /// Waits until at most this many Bindings are unanswered, and this many unseen.
    async fn settle(&mut self, app: &App, unanswered: usize, unseen: usize) {
        while self.binds.len() > unanswered {
            self.binds.join_next().await;
        }
        while self.unseen.len() > unseen && self.count_unseen(app) > unseen {
            sleep(WATCH_POLL).await;
        }
    }

    fn count_unseen(&mut self, app: &App) -> usize {
        let engine = app.engine();
        self.unseen.retain(|uid| engine.reservations().is_sent(uid));
        self.unseen.len()
    }
}

impl Drop for Progress {
    /// The outcome of each Binding must be accounted for, even if kube-scheduler hangs up.
    fn drop(&mut self) {
        self.binds.detach_all();
    }
}

impl App {
    /// The filter verb.
    pub fn filter(
        &self,
        pod: &Arc<Pod>,
        names: &[impl AsRef<str>],
        objects: &[Arc<Node>],
    ) -> anyhow::Result<Filtered> {
        self.check_fit_to_judge()?;
        let verdicts = self.engine().filter(pod, names, objects, self.now())?;
        let mut batch = self.start_batch(pod, names);
        // If an ignorable filter call fails, kube-scheduler picks any offered node, and the batch may
        // have filled that one. So the batch runs in the prioritize call, when the node is settled.
        let is_ignorable = self.settings().role.is_ignorable();
        let postponed = batch.take_if(|_| is_ignorable);
        *self.batcher.unconfirmed.lock() = postponed.map(|it| (pod.uid.clone(), it));
        Ok(Filtered {
            verdicts,
            batch,
            repeats_node: self.engine().wants_confirmation(self.now()),
        })
    }

    /// The prioritize verb. The batch is to be given to [`App::run_batch`] before the reply leaves.
    pub fn prioritize(
        &self,
        pod: &Arc<Pod>,
        names: &[impl AsRef<str>],
        objects: &[Arc<Node>],
    ) -> anyhow::Result<(Vec<i64>, Option<Batch>)> {
        self.check_fit_to_judge()?;
        let (mut engine, now) = (self.engine(), self.now());
        if !engine.confirm_node(pod, names, now) {
            return Ok((engine.prioritize(pod, names, objects, now)?, None));
        }
        let batch = self
            .batcher
            .unconfirmed
            .lock()
            .take_if(|(uid, _)| *uid == pod.uid);
        Ok((vec![0; names.len()], batch.map(|(_, batch)| batch)))
    }

    /// Whether batches are on, and none is running or has just been too slow.
    fn may_start_batch(&self) -> bool {
        let is_over = |(_, until): (Duration, Instant)| Instant::now() >= until;
        self.settings().role.batches
            && (self.batcher.pause.try_lock()).is_ok_and(|it| it.is_none_or(is_over))
    }

    /// Binds the new pods that wait behind a backlog in kube-scheduler's queue, if there are any.
    pub(super) fn overtake_backlog(self: &Arc<Self>) {
        if self.may_start_batch()
            && let Some(batch) = self.engine().start_overtaking(self.now())
        {
            let app = self.clone();
            tokio::spawn(async move { app.run_batch(batch, Instant::now()).await });
        }
    }

    fn start_batch(&self, pod: &Pod, names: &[impl AsRef<str>]) -> Option<Batch> {
        if !self.may_start_batch() {
            return None;
        }
        let mut engine = self.current_engine();
        self.barrier.follow(&engine);
        engine.start_batch(pod, names, self.now())
    }

    /// Returns once kube-scheduler may go on. `asked_at` is when its call came.
    pub async fn run_batch(self: &Arc<Self>, mut batch: Batch, asked_at: Instant) {
        let (Some(api), Ok(mut pause)) = (self.api(), self.batcher.pause.try_lock()) else {
            return;
        };
        let mut progress = Progress::default();
        let end = asked_at + SENDING_TIME;
        let _ = timeout_at(end, self.send_batch(&api, &mut batch, &mut progress, end)).await;
        if progress.sent == 0 {
            return;
        }
        let settling = async {
            progress.settle(self, 0, 0).await;
            sleep(SCHEDULER_LAG).await;
        };
        let _ = timeout_at(asked_at + LONGEST_HOLD, settling).await;
        let (sent, unseen) = (progress.sent, progress.count_unseen(self));
        METRICS
            .batch_seconds
            .observe(asked_at.elapsed().as_secs_f64());
        debug!(sent, unseen, "bound a batch");
        *pause = (2 * unseen > sent).then(|| {
            let length = pause.map_or(FIRST_PAUSE, |(last, _)| LONGEST_PAUSE.min(2 * last));
            info!(sent, unseen, pause = ?length, "the API server was too slow for a batch; pods are placed one by one for a while");
            (length, Instant::now() + length)
        });
    }

    /// A pod takes its room only when its Binding can leave at once, so this may end at any await.
    async fn send_batch(
        self: &Arc<Self>,
        api: &Arc<Api>,
        batch: &mut Batch,
        progress: &mut Progress,
        end: Instant,
    ) {
        loop {
            progress.settle(self, BINDS_AT_ONCE - 1, MAX_UNSEEN).await;
            let token = api.rate_token().await;
            let (pod, node, nominates) = loop {
                // The watches and the deadline have their turn.
                tokio::task::yield_now().await;
                // A process that was stopped gets here before its timer fires.
                if Instant::now() >= end {
                    return;
                }
                match self.engine().step_batch(batch, self.now()) {
                    BatchStep::Bind(pod, node) => break (pod, node, false),
                    BatchStep::NominateAndBind(pod, node) => break (pod, node, true),
                    BatchStep::PassedOver => {}
                    BatchStep::Done => return,
                }
            };
            progress.sent += 1;
            progress.unseen.push(pod.uid.clone());
            (progress.binds).spawn(self.clone().bind_in_batch(
                api.clone(),
                token,
                pod,
                node,
                nominates,
            ));
        }
    }

    async fn bind_in_batch(
        self: Arc<Self>,
        api: Arc<Api>,
        token: RateToken,
        pod: Arc<Pod>,
        node: Sym,
        nominates: bool,
    ) {
        let binding = async {
            if nominates {
                self.nominate_before_bind(&api, &pod, &node).await?;
            }
            self.send_binding(&api, Some(token), &pod, &node, api.deadline())
                .await
        };
        match binding.await {
            Ok(()) => debug!(pod = ?pod.to_string(), ?node, "bound in a batch"),
            Err(error) => {
                METRICS.batch_failures.inc();
                info!(pod = ?pod.to_string(), ?node, error = ?error.to_string(), "did not bind in a batch; the pod is left to kube-scheduler");
            }
        }
    }

    /// Returns once kube-scheduler can be taken to know of the nomination.
    async fn nominate_before_bind(&self, api: &Api, pod: &Pod, node: &Sym) -> anyhow::Result<()> {
        let is_unseen = || {
            (self.engine().cluster().pod(&pod.uid)).is_some_and(|it| {
                it.node_name.is_none() && it.status.nominated_node.as_ref() != Some(node)
            })
        };
        let nominating = async {
            if is_unseen() {
                api.nominate(pod, Some(node)).await?;
            }
            while is_unseen() {
                sleep(WATCH_POLL).await;
            }
            sleep(SCHEDULER_LAG).await;
            anyhow::Ok(())
        };
        let result = timeout(NOMINATION_SHOWS_WITHIN, nominating).await;
        let result =
            result.unwrap_or_else(|_| Err(anyhow!("the watch did not show its nomination")));
        result.inspect_err(|_| {
            self.engine()
                .finish_bind(&pod.uid, BindOutcome::Refused, self.now())
        })
    }
}
