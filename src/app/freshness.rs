//! Checking the cache against the API server before anybody is evicted. A watch can hang without an
//! error, and then nothing else shows that a budget has run out or a pod has been protected.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::{try_join, try_join_all};
use tokio::time::{Instant, sleep, timeout_at};
use tracing::info;

use super::App;
use super::eviction::{mark_for_scheduler, rehearse_for_scheduler};
use crate::engine::{Eviction, Proposal};
use crate::kube::{Api, ApiError, Extent};
use crate::model::{Body, Kind, Object, Pod, Sym};

/// Leaves time to answer within the 900 ms that kube-scheduler waits for an ignorable extender.
const IGNORABLE_PATIENCE: Duration = Duration::from_millis(600);
const PATIENCE: Duration = Duration::from_secs(3);
/// A watch that works is seldom further behind.
const RETRY: Duration = Duration::from_millis(100);
const SLOW_READ: Duration = Duration::from_millis(350);
/// With more, one list of all namespaces is cheaper.
const MAX_NAMESPACES: usize = 4;
const MAX_NODES: usize = 8;

/// A read that is cut short would hide the cause that the last one found.
fn has_time_for_a_read(deadline: Instant) -> bool {
    Instant::now() + RETRY + SLOW_READ < deadline
}

fn reads_of_nodes(names: impl Iterator<Item = Sym>) -> impl Iterator<Item = (Kind, Extent)> {
    (names.take(MAX_NODES)).map(|name| (Kind::Node, Extent::Named(name)))
}

/// What an eviction relies on, beside the victims' own labels.
fn reads_for(app: &App, preemptor: &Pod, victims: &[Arc<Pod>]) -> Vec<(Kind, Extent)> {
    let settings = app.settings();
    let Some(guard) = settings.profile_for(preemptor).guard_against(preemptor) else {
        return Vec::new();
    };
    let mut reads = Vec::new();
    if victims.iter().any(|it| it.spec.priority_class.is_some()) {
        reads.push((Kind::PriorityClass, Extent::All));
    }
    let namespaces = BTreeSet::from_iter(victims.iter().map(|it| it.namespace.clone()));
    let extents = match namespaces.len() {
        _ if !guard.keeps_budgets() => Vec::new(),
        0..=MAX_NAMESPACES => namespaces.into_iter().map(Extent::Namespace).collect(),
        _ => vec![Extent::All],
    };
    for extent in extents {
        reads.push((Kind::PodDisruptionBudget, extent));
    }
    reads
}

/// An answer of the preempt verb, and the victims that need a request before it is sent.
struct Approval {
    answers: Vec<Proposal>,
    to_rehearse: Vec<Arc<Pod>>,
    to_mark: Vec<Arc<Pod>>,
}

impl App {
    /// For nodesift's own evictions, whose marks show how current the watch of pods is.
    pub(super) async fn check_grounds(&self, api: &Api, eviction: &Eviction) -> bool {
        let (preemptor, victims) = (&eviction.preemptor, &eviction.victims);
        let mut reads = reads_for(self, preemptor, victims);
        reads.extend(reads_of_nodes(eviction.nodes.iter().cloned()));
        let deadline = Instant::now() + PATIENCE;
        let compared = self.catch_up(api, &reads, victims, deadline).await;
        if let Err(cause) = &compared {
            info!(preemptor = ?preemptor.to_string(), cause = ?cause.to_string(), "called an eviction off");
        }
        compared.is_ok()
    }

    /// Waits until the cache shows what these reads do.
    async fn catch_up(
        &self,
        api: &Api,
        reads: &[(Kind, Extent)],
        victims: &[Arc<Pod>],
        deadline: Instant,
    ) -> Result<(), Stale> {
        loop {
            match self.compare(api, reads, victims, deadline).await {
                Err(_) if has_time_for_a_read(deadline) => sleep(RETRY).await,
                compared => return compared,
            }
        }
    }

    /// The preempt verb. Victims that a guard must judge are approved only on fresh reads.
    pub async fn preempt(
        &self,
        pod: &Arc<Pod>,
        proposals: Vec<Proposal>,
    ) -> anyhow::Result<Vec<Proposal>> {
        self.wait_until_acting().await?;
        // After this error kube-scheduler evicts whom it proposed.
        (self.check_fit_to_judge())
            .inspect_err(|_| self.engine().note_named(pod, &proposals, self.now()))?;
        let deadline = match self.settings().role.is_ignorable() {
            true => Instant::now() + IGNORABLE_PATIENCE,
            false => Instant::now() + PATIENCE,
        };
        let is_disputed = (self.current_engine()).would_strand(pod, &proposals, self.now());
        if let Some(api) = self.api().filter(|_| is_disputed) {
            let nodes = reads_of_nodes(proposals.iter().map(|it| Sym::new(&it.node)));
            // If the cache stays behind, the answer is the same as it would be now.
            let _ = self
                .catch_up(&api, &Vec::from_iter(nodes), &[], deadline)
                .await;
        }
        loop {
            let Approval {
                answers,
                to_rehearse,
                to_mark,
            } = self.approve(pod, &proposals, deadline).await?;
            let Some(api) = self.api() else {
                return Ok(answers);
            };
            if rehearse_for_scheduler(self, &api, &to_rehearse, deadline).await {
                // If this fails, kube-scheduler still marks each victim that its cache shows unmarked.
                let _ = timeout_at(deadline, mark_for_scheduler(&api, &to_mark, pod)).await;
                return Ok(answers);
            }
            self.engine().withhold(pod, &answers, self.now());
            if !has_time_for_a_read(deadline) {
                return Ok(Vec::new());
            }
            sleep(RETRY).await;
        }
    }

    async fn approve(
        &self,
        pod: &Arc<Pod>,
        proposals: &[Proposal],
        deadline: Instant,
    ) -> anyhow::Result<Approval> {
        let (mut checked, mut is_stale) = (Vec::<Arc<Pod>>::new(), false);
        loop {
            let victims = {
                let (mut engine, now) = (self.current_engine(), self.now());
                if is_stale {
                    engine.set_cache_current(false);
                }
                let victims = engine.guarded_victims(pod, proposals, now);
                if victims.iter().all(|it| checked.contains(it)) {
                    let answers = engine.preempt(pod, proposals.to_vec(), now)?;
                    return Ok(Approval {
                        to_rehearse: engine.members_going_whole(&answers),
                        to_mark: engine.victims_to_mark(&answers),
                        answers,
                    });
                }
                victims
            };
            match self.check_proposal(pod, &victims, deadline).await {
                Ok(()) => checked.extend(victims),
                Err(_) if has_time_for_a_read(deadline) => sleep(RETRY).await,
                Err(cause) => {
                    info!(preemptor = ?pod.to_string(), cause = ?cause.to_string(), "approved no victims");
                    is_stale = true;
                }
            }
        }
    }

    async fn check_proposal(
        &self,
        pod: &Pod,
        victims: &[Arc<Pod>],
        deadline: Instant,
    ) -> Result<(), Stale> {
        let Some(api) = self.api() else { return Ok(()) };
        let reads = reads_for(self, pod, victims);
        let reads_of_victims = victims.iter().map(|it| check_labels(&api, it, deadline));
        let labels = try_join_all(reads_of_victims);
        try_join(labels, self.compare(&api, &reads, victims, deadline)).await?;
        Ok(())
    }

    async fn compare(
        &self,
        api: &Api,
        reads: &[(Kind, Extent)],
        victims: &[Arc<Pod>],
        deadline: Instant,
    ) -> Result<(), Stale> {
        let lists = (reads.iter()).map(|(kind, extent)| api.list(*kind, extent, deadline));
        let fresh = try_join_all(lists).await?;
        let engine = self.engine();
        let cluster = engine.cluster();
        let is_cached =
            |Object { key, body }: &&Object| match (body, cluster.object(key).map(|it| it.body)) {
                (Body::Node(fresh), _) => cluster.nodes().named(&fresh.name) == Some(fresh),
                (Body::DisruptionBudget(fresh), Some(Body::DisruptionBudget(cached)))
                    if *fresh == cached =>
                {
                    true
                }
                (Body::DisruptionBudget(fresh), _) => !victims
                    .iter()
                    .any(|it| it.namespace == key.namespace && fresh.is_charged_for(it)),
                (Body::PriorityClass(fresh), Some(Body::PriorityClass(cached))) => *fresh == cached,
                _ => false,
            };
        match fresh.iter().flatten().find(|it| !is_cached(it)) {
            Some(object) => Err(Stale::Behind(object.key.kind)),
            None => Ok(()),
        }
    }
}

async fn check_labels(api: &Api, victim: &Pod, deadline: Instant) -> Result<(), Stale> {
    let fresh = api.read_pod(&victim.namespace, &victim.name, deadline);
    match fresh.await?.filter(|fresh| fresh.pod.uid == victim.uid) {
        Some(fresh) if fresh.pod.labels != victim.labels => Err(Stale::Behind(Kind::Pod)),
        _ => Ok(()),
    }
}

#[derive(Debug, thiserror::Error)]
enum Stale {
    #[error("the watch of {} is behind the API server", .0.api().plural)]
    Behind(Kind),
    #[error("cannot check the cache against the API server: {0}")]
    Unchecked(#[from] ApiError),
}
