//! One process of nodesift, with watches that lag, hang and break.

use std::collections::BTreeMap;
use std::future::poll_fn;
use std::pin::pin;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};
use std::task::ready;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, sleep_until, timeout};

use super::api_server::Link;
use super::moves;
use super::objects::node_json;
use super::world::{Change, Sim};
use crate::app::search_thread::SearchThread;
use crate::app::watches::Watch;
use crate::app::{App, Backend};
use crate::engine::Feed;
use crate::kube::watch::Event;
use crate::kube::{Api, Health, LeaseApi};
use crate::model::{Kind, Object, ObjectKey};

pub const WATCHED: [Kind; 3] = [Kind::Node, Kind::PodDisruptionBudget, Kind::Pod];

pub struct Replica {
    pub host: usize,
    pub app: Arc<App>,
    is_alive: AtomicBool,
    killed: Notify,
    /// Until when the process is stopped.
    resumes_at: Mutex<Instant>,
    tasks: Mutex<JoinSet<()>>,
    /// Until when a watch delivers nothing, and whether it reports an error and lists again.
    outages: Mutex<BTreeMap<Kind, (Instant, bool)>>,
}

fn kind_of(change: &Change) -> Kind {
    match change {
        Change::Pod(_) | Change::PodGone(_) | Change::Placeholder(..) => Kind::Pod,
        Change::Node(..) | Change::NodeGone(_) => Kind::Node,
        Change::Budget(_) => Kind::PodDisruptionBudget,
    }
}

fn event(change: &Change) -> Event {
    let json = match change {
        Change::PodGone(pod) => {
            return Event::Deleted(ObjectKey::new(Kind::Pod, "default", "", &pod.name));
        }
        Change::Placeholder(pod, false) => {
            return Event::Deleted(ObjectKey::new(Kind::Pod, "default", "", lab::uid_of(pod)));
        }
        Change::NodeGone(name) => return Event::Deleted(ObjectKey::new(Kind::Node, "", name, "")),
        Change::Placeholder(pod, true) => pod.to_string(),
        Change::Pod(pod) => pod.json(),
        Change::Node(name, is_cordoned) => node_json(name, *is_cordoned).to_string(),
        Change::Budget(budget) => budget.json().to_string(),
    };
    Event::Applied(Object::from_json(kind_of(change), &json).unwrap())
}

impl Replica {
    /// Those of more workloads than a seed comes to. They never change, and survive any eviction.
    fn learn_jobs(&self) {
        for name in (0..100).flat_map(|it| [format!("w{it}"), format!("w{it}b")]) {
            let job =
                serde_json::json!({"metadata": {"name": name}, "spec": {"backoffLimit": 1000}});
            let job = Object::from_json(Kind::Job, &job.to_string()).unwrap();
            self.app.engine().apply(job, self.app.now());
        }
    }

    pub fn start(sim: &Sim, host: usize) {
        let replica = Arc::new_cyclic(|replica: &Weak<Self>| {
            let link = Arc::new(Link {
                sim: sim.clone(),
                replica: replica.clone(),
            });
            let backend = Backend::Live(Arc::new(Api::unlimited(link.clone())));
            let mut app = App::new(sim.config.clone(), Feed::Live, backend);
            app.clock = Box::new(sim.clock());
            app.knows_release = true.into();
            if sim.has_standby {
                let lease = LeaseApi::new(link, "kube-system/scheduler".parse().unwrap());
                app.lead_with_scheduler(lease, format!("host-{host}"))
                    .unwrap();
            }
            Self {
                host,
                app: Arc::new(app),
                is_alive: true.into(),
                killed: Notify::new(),
                resumes_at: Mutex::new(Instant::now()),
                tasks: Mutex::default(),
                outages: Mutex::default(),
            }
        });
        if sim.lock().is_pool {
            replica.learn_jobs();
        }
        let mut tasks = replica.tasks.lock();
        for kind in WATCHED {
            let health = Arc::new(Mutex::new(Health::new(Instant::now())));
            replica
                .app
                .watches
                .lock()
                .push(Watch::new(kind, health.clone()));
            let watch = replica.clone().watch(sim.clone(), kind, health);
            tasks.spawn(replica.clone().unless_stopped(watch));
        }
        let (acting, following) = (replica.app.clone(), replica.app.clone());
        tasks.spawn(
            replica
                .clone()
                .unless_stopped(async move { match acting.act().await {} }),
        );
        tasks.spawn(async move { panic!("{}", following.follow_scheduler_lease().await) });
        let app = replica.app.clone();
        let protection = async move { match app.protect(SearchThread::Current).await {} };
        tasks.spawn(replica.clone().unless_stopped(protection));
        if sim.config.settings.autoscalers.add_nodes {
            let app = replica.app.clone();
            let orders = async move { match app.order_nodes(SearchThread::Current).await {} };
            tasks.spawn(replica.clone().unless_stopped(orders));
        }
        if sim.config.settings.rebalance.is_some() {
            let planner = moves::plan(sim.clone(), replica.app.clone());
            tasks.spawn(replica.clone().unless_stopped(planner));
        }
        sim.lock().replicas[host] = Some(replica.clone());
    }

    pub fn is_alive(&self) -> bool {
        self.is_alive.load(Ordering::Relaxed)
    }

    pub fn kill(&self) {
        self.is_alive.store(false, Ordering::Relaxed);
        self.tasks.lock().abort_all();
        self.killed.notify_waiters();
    }

    /// As SIGSTOP does, and SIGCONT after `span`.
    pub fn hang(&self, span: Duration) {
        *self.resumes_at.lock() = Instant::now() + span;
    }

    /// Runs a task of the process, which gets no further while that hangs.
    pub async fn unless_stopped<T>(self: Arc<Self>, task: impl Future<Output = T>) -> T {
        let (mut task, mut resumed) = (pin!(task), pin!(sleep(Duration::ZERO)));
        poll_fn(|context| {
            let resumes_at = *self.resumes_at.lock();
            if Instant::now() < resumes_at {
                resumed.as_mut().reset(resumes_at);
                ready!(resumed.as_mut().poll(context));
            }
            task.as_mut().poll(context)
        })
        .await
    }

    pub fn stop_watch(&self, kind: Kind, span: Duration, is_noticed: bool) {
        self.outages
            .lock()
            .insert(kind, (Instant::now() + span, is_noticed));
    }

    /// As kube-scheduler sees a call. The process goes on with one that its caller has given up.
    pub async fn call<T: Send + 'static>(
        self: &Arc<Self>,
        patience: Duration,
        verb: impl Future<Output = anyhow::Result<T>> + Send + 'static,
    ) -> Result<T, String> {
        let reply = timeout(patience, tokio::spawn(self.clone().unless_stopped(verb)));
        tokio::select! {
            biased;
            () = self.killed.notified() => Err("connection reset".to_owned()),
            reply = reply => reply.map_err(|_| "timed out".to_owned())?.unwrap().map_err(|it| format!("{it:#}")),
        }
    }

    /// Returns how much of the log the list covers.
    fn list(&self, sim: &Sim, kind: Kind, health: &Mutex<Health>) -> usize {
        let world = sim.lock();
        let nodes = world
            .nodes
            .iter()
            .map(|(name, is_cordoned)| Change::Node(name.clone(), *is_cordoned));
        let placeholders = world.scaling.iter().flat_map(|it| it.placeholders.values());
        let all = nodes
            .chain(placeholders.map(|it| Change::Placeholder(it.clone(), true)))
            .chain(world.pods.values().cloned().map(Change::Pod))
            .chain([Change::Budget(world.budget)]);
        self.app.take(kind, Event::ListStarted);
        all.filter(|it| kind_of(it) == kind)
            .for_each(|it| self.app.take(kind, event(&it)));
        self.app.take(kind, Event::ListEnded { is_served: true });
        let mut health = health.lock();
        health.note_list_ended();
        health.has_listed = true;
        world.log.len()
    }

    async fn watch(self: Arc<Self>, sim: Sim, kind: Kind, health: Arc<Mutex<Health>>) {
        let changed = sim.lock().changed.clone();
        sleep(sim.millis(20..400)).await;
        let mut next = self.list(&sim, kind, &health);
        loop {
            let outage = self.outages.lock().remove(&kind);
            if let Some((until, is_noticed)) = outage {
                if is_noticed {
                    health.lock().note_error(Instant::now());
                }
                sleep_until(until).await;
                if is_noticed {
                    next = self.list(&sim, kind, &health);
                }
            }
            health.lock().note_event(Instant::now());
            let entry = sim.lock().log.get(next).cloned();
            let Some((at, change)) = entry else {
                let _ = timeout(Duration::from_secs(30), changed.notified()).await;
                continue;
            };
            next += 1;
            if kind_of(&change) == kind {
                sleep_until(at + sim.millis(1..25)).await;
                self.app.take(kind, event(&change));
            }
        }
    }
}
