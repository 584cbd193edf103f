//! A model of kube-scheduler 1.34: its cycle, its sample of nodes, its preemption, and how it treats an extender.

mod preemption;
mod queue;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, sleep_until, timeout_at};

use self::queue::{Cache, Turn};
use super::judge::{self, Decision};
use super::objects::{Pod, parse};
use super::replica::Replica;
use super::rules::Rules;
use super::world::Sim;
use crate::app::{App, BindRequest};
use crate::engine::{FailurePolicy, Mode, Verdict};
use crate::model;

const WATCH_LAG: Duration = Duration::from_millis(3);

/// Ends when dropped.
pub struct Scheduler(JoinSet<()>);

struct Process {
    sim: Sim,
    host: usize,
    cache: Mutex<Cache>,
    /// How many fitting nodes end its search.
    sample_size: usize,
    /// Its client's rate limit: the time that each bind takes, and when the last may leave.
    bind_interval: Duration,
    last_bind_at: Mutex<Instant>,
}

/// Why an attempt found no node.
#[derive(Default)]
struct Diagnosis {
    /// With whether an eviction could help on each.
    nodes: BTreeMap<String, bool>,
    reasons: BTreeSet<String>,
    by_extender: bool,
}

impl Scheduler {
    pub fn start(sim: &Sim, host: usize) -> Self {
        let world = &mut *sim.lock();
        let identity = format!("host-{host}_{}", world.trace.len());
        world.note(format!("kube-scheduler {identity} starts"));
        let sample_size = world.rng.choice([2, 3, 100, 100]).unwrap();
        let is_limited = sim.shares_binding() && world.rng.bool();
        let process = Arc::new(Process {
            bind_interval: Duration::from_millis(if is_limited { 400 } else { 0 }),
            last_bind_at: Mutex::new(Instant::now()),
            sim: sim.clone(),
            host,
            cache: Mutex::default(),
            sample_size,
        });
        let (mut tasks, sim) = (JoinSet::new(), sim.clone());
        tasks.spawn(async move {
            loop {
                let now = sim.lock().now();
                sim.lock().lease = Some((identity.clone(), now));
                sleep(Duration::from_secs(2)).await;
            }
        });
        tasks.spawn(process.run());
        Self(tasks)
    }

    /// Lets it run for good.
    pub fn detach(mut self) {
        self.0.detach_all();
    }
}

/// As the server's route does it.
async fn filter(
    app: &Arc<App>,
    pod: &Arc<model::Pod>,
    names: &[String],
) -> anyhow::Result<(Vec<Verdict>, bool)> {
    let asked_at = Instant::now();
    app.wait_until_acting().await?;
    while (app.engine()).lets_others_go_first(pod, names, asked_at.elapsed(), app.now()) {
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
    let filtered = app.filter(pod, names, &[])?;
    if let Some(batch) = filtered.batch {
        app.run_batch(batch, asked_at).await;
    }
    Ok((filtered.verdicts, filtered.repeats_node))
}

async fn prioritize(app: &Arc<App>, pod: &Arc<model::Pod>, names: &[String]) -> anyhow::Result<()> {
    let asked_at = Instant::now();
    app.wait_until_acting().await?;
    if let (_, Some(batch)) = app.prioritize(pod, names, &[])? {
        app.run_batch(batch, asked_at).await;
    }
    Ok(())
}

impl Process {
    fn is_ignorable(&self) -> bool {
        self.sim.role.failure_policy == FailurePolicy::Ignore
    }

    fn rules(&self) -> Rules {
        let anti_affinity = self.sim.role.mode == Mode::Advise || self.is_ignorable();
        Rules {
            cpu: true,
            anti_affinity,
            pod_limit: false,
        }
    }

    async fn call<T: Send + 'static, F>(
        &self,
        verb: impl FnOnce(Arc<App>) -> F,
    ) -> Result<(T, Arc<Replica>), String>
    where
        F: Future<Output = anyhow::Result<T>> + Send + 'static,
    {
        let replica = self.sim.lock().replicas[self.host].clone();
        let replica = replica.ok_or("connection refused")?;
        let patience = Duration::from_millis(if self.is_ignorable() { 900 } else { 30_000 });
        let reply = replica.call(patience, verb(replica.app.clone())).await?;
        Ok((reply, replica))
    }

    async fn run(self: Arc<Self>) {
        let (changed, mut binds) = (self.sim.lock().changed.clone(), JoinSet::new());
        let (mut next, mut first_node) = (0, 0);
        loop {
            let (popped, unread) = {
                let (world, mut cache) = (self.sim.lock(), self.cache.lock());
                while let Some((_, change)) = world
                    .log
                    .get(next)
                    .filter(|(at, _)| at.elapsed() >= WATCH_LAG)
                {
                    cache.apply(change.clone());
                    next += 1;
                }
                (
                    cache.pop(),
                    world.log.get(next).map(|(at, _)| *at + WATCH_LAG),
                )
            };
            match popped {
                Ok(pod) => {
                    first_node += self.sample_size.min(7);
                    if let Some((node, decision)) = self.attempt(&pod, first_node).await {
                        self.cache
                            .lock()
                            .assumed
                            .insert(pod.name.clone(), node.clone());
                        binds.spawn(self.clone().bind(pod, node, decision));
                    }
                    sleep(self.sim.millis(1..12)).await;
                }
                Err(due) => {
                    let until = due.into_iter().chain(unread).min();
                    let _ = timeout_at(
                        until.unwrap_or(Instant::now() + Duration::from_secs(60)),
                        changed.notified(),
                    )
                    .await;
                }
            }
        }
    }

    /// The node, and what nodesift knew if it passed that node.
    async fn attempt(&self, pod: &Pod, first_node: usize) -> Option<(String, Option<Decision>)> {
        self.sim.lock().record.tried.insert(pod.unit().to_owned());
        let mut diagnosis = Diagnosis::default();
        let mut nodes = Vec::from_iter(self.cache.lock().nodes.keys().cloned());
        let start = first_node % nodes.len().max(1);
        nodes.rotate_left(start);
        if let Some(node) = pod.nominated.clone()
            && let Ok(Some(found)) = self.search(pod, vec![node], &mut diagnosis).await
        {
            return Some(found);
        }
        match self.search(pod, nodes, &mut diagnosis).await {
            Ok(Some(found)) => return Some(found),
            Ok(None) => {
                let nominated = self.preempt(pod, &mut diagnosis).await;
                let turn = Turn::Unschedulable {
                    by_extender: diagnosis.by_extender,
                };
                self.fail(
                    pod,
                    turn,
                    Vec::from_iter(diagnosis.reasons).join(", "),
                    nominated,
                );
            }
            Err(error) => self.fail(pod, Turn::ErrorBackoff, error, Some(None)),
        }
        None
    }

    async fn search(
        &self,
        pod: &Pod,
        nodes: Vec<String>,
        diagnosis: &mut Diagnosis,
    ) -> Result<Option<(String, Option<Decision>)>, String> {
        let mut offer = Vec::new();
        {
            let cache = self.cache.lock();
            let taken = cache.against(pod);
            for node in nodes {
                let is_open = cache.nodes.get(&node) == Some(&false);
                if offer.len() == self.sample_size {
                    break;
                } else if is_open && taken.admits(&pod.spec, &node, self.rules()) {
                    offer.push(node);
                } else {
                    diagnosis.reasons.insert("no room".to_owned());
                    diagnosis.nodes.insert(node, is_open);
                }
            }
        }
        if offer.is_empty() {
            return Ok(None);
        }
        let (asked, names) = (parse(pod), offer.clone());
        let reply = self
            .call(async move |app| filter(&app, &asked, &names).await)
            .await;
        let outcome = reply.as_ref().map(|it| &it.0);
        (self.sim.lock()).note(format!("filter {} on {offer:?}: {outcome:?}", pod.name));
        let ((verdicts, repeats_node), replica) = match reply {
            Err(_) if self.is_ignorable() => {
                self.prioritize(pod, offer.clone()).await;
                return Ok(self.sim.lock().rng.choice(offer).map(|node| (node, None)));
            }
            reply => reply?,
        };
        let mut passed = Vec::new();
        for (node, verdict) in offer.into_iter().zip(verdicts) {
            match &verdict {
                Verdict::Fits => passed.push(node),
                Verdict::LeftOut => {}
                Verdict::Rejected(reason) | Verdict::Clearing(reason) => {
                    diagnosis.reasons.insert(reason.to_string());
                    diagnosis
                        .nodes
                        .insert(node, matches!(verdict, Verdict::Clearing(_)));
                }
            }
        }
        diagnosis.by_extender |= passed.is_empty();
        let Some(node) = self.sim.lock().rng.choice(passed) else {
            return Ok(None);
        };
        let decision = judge::node_passed(&self.sim, &mut self.sim.lock(), &replica, pod);
        if repeats_node {
            self.prioritize(pod, vec![node.clone(); 2]).await;
        }
        Ok(Some((node, Some(decision))))
    }

    /// Only where batches depend on that call. Its scores and its errors change nothing.
    async fn prioritize(&self, pod: &Pod, names: Vec<String>) {
        if self.sim.role.batches && names.len() > 1 {
            let asked = parse(pod);
            let _ = self
                .call(async move |app| prioritize(&app, &asked, &names).await)
                .await;
        }
    }

    /// `nominated` is `None` to leave the nomination as it is.
    fn fail(&self, pod: &Pod, turn: Turn, message: String, nominated: Option<Option<String>>) {
        let reason = if turn == Turn::ErrorBackoff {
            "SchedulerError"
        } else {
            "Unschedulable"
        };
        let (world, mut cache) = (&mut *self.sim.lock(), self.cache.lock());
        cache.set_turn(&pod.name, turn);
        world.note(format!(
            "{} is {reason}: {message:.60}; nominated: {nominated:?}",
            pod.name
        ));
        let Some(known) = cache.pods.get_mut(&pod.name).filter(|it| it.node.is_none()) else {
            return;
        };
        let failure = Some((reason.to_owned(), message));
        let nominated = nominated.filter(|it| *it != known.nominated);
        let frees_room = nominated.is_some() && known.nominated.is_some();
        // It writes only what differs from its cache.
        if failure != known.failure || nominated.is_some() {
            nominated
                .iter()
                .for_each(|node| known.nominated = node.clone());
            world.edit(&pod.name, |pod| {
                pod.failure = failure;
                nominated.into_iter().for_each(|node| pod.nominated = node);
            });
        }
        // The real one may leave such pods for five minutes, with or without an extender.
        if frees_room {
            cache.requeue_all(true);
        }
    }

    async fn bind(self: Arc<Self>, pod: Pod, node: String, decision: Option<Decision>) {
        let turn = Instant::now().max(*self.last_bind_at.lock() + self.bind_interval);
        *self.last_bind_at.lock() = turn;
        sleep_until(turn + self.sim.millis(0..30)).await;
        let result = if self.is_ignorable() {
            let world = &mut *self.sim.lock();
            match (
                world
                    .pods
                    .get(&pod.name)
                    .filter(|it| it.node.is_none())
                    .cloned(),
                decision,
            ) {
                (None, _) => Err("the pod is bound or gone".to_owned()),
                (Some(pod), Some(decision)) => {
                    judge::bind(&self.sim, world, &pod, &node, &decision);
                    Ok(())
                }
                (Some(pod), None) => {
                    judge::bind_alone(&self.sim, world, &pod, &node);
                    Ok(())
                }
            }
        } else {
            let (pod_name, pod_uid) = (pod.name.clone(), pod.name.clone());
            let request = BindRequest {
                pod_name,
                pod_uid,
                pod_namespace: "default".to_owned(),
                node,
            };
            self.call(async move |app| app.bind(request).await)
                .await
                .map(drop)
        };
        if let Err(error) = result {
            self.cache.lock().assumed.remove(&pod.name);
            self.cache.lock().requeue_all(true);
            self.fail(&pod, Turn::ErrorBackoff, error, Some(None));
            self.sim.lock().changed.notify_waiters();
        }
    }
}
