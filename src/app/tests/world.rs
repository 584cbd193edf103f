//! What is true in a simulated cluster, and the log of its changes that watches read.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use jiff::Timestamp;
use parking_lot::{Mutex, MutexGuard};
use serde_json::{Value, json};
use tokio::sync::Notify;
use tokio::time::Instant;

use super::autoscaler::{NODE_TIMEOUT, Scaling};
use super::judge::{Record, Verdict};
use super::moves::Moves;
use super::objects::{Budget, Pod, Template};
use super::replica::Replica;
use super::rules::MAX_IN_A_ZONE;
use crate::config::Config;
use crate::engine::Role;
use crate::model::{Version, ZONE};

/// Each with `mode`, `failurePolicy` and `batch`.
pub const SET_UPS: [(&str, &str, bool); 6] = [
    ("decide", "Ignore", true),
    ("decide", "Fail", true),
    ("decide", "Fail", false),
    ("advise", "Fail", false),
    ("decide", "Ignore", false),
    ("advise", "Ignore", false),
];
const START: Timestamp = Timestamp::constant(1_800_000_000, 0);

#[derive(Clone)]
pub enum Change {
    Pod(Pod),
    PodGone(Pod),
    /// With whether it is cordoned.
    Node(String, bool),
    NodeGone(String),
    Budget(Budget),
    /// With whether it exists.
    Placeholder(Value, bool),
}

#[derive(Clone)]
pub struct Sim(Arc<Shared>);

pub struct Shared {
    world: Mutex<World>,
    pub config: Arc<Config>,
    pub role: Role,
    /// Whether there are two replicas, each of which follows the Lease of its kube-scheduler.
    pub has_standby: bool,
    started: Instant,
}

pub struct World {
    pub rng: Rng,
    pub pods: BTreeMap<String, Pod>,
    /// With whether each is cordoned.
    pub nodes: BTreeMap<String, bool>,
    pub budget: Budget,
    /// Each with the number of pods that its controller keeps.
    pub workloads: Vec<(Arc<Template>, usize)>,
    /// The holder, and when it last renewed.
    pub lease: Option<(String, Timestamp)>,
    pub log: Vec<(Instant, Change)>,
    pub changed: Arc<Notify>,
    /// Of a hundred requests to the API server.
    pub failing_requests: u8,
    /// Whether the faults have stopped, and the other scheduler with them.
    pub is_calm: bool,
    /// In the seeds with `rebalance`.
    pub moves: Option<Moves>,
    /// In the seeds with FairShare, `restartAfter`, and groups that have more members than they need.
    pub is_pool: bool,
    /// In the seeds with an autoscaler.
    pub scaling: Option<Scaling>,
    /// By host; `None` while the process is down.
    pub replicas: Vec<Option<Arc<Replica>>>,
    pub record: Record,
    pub verdict: Verdict,
    pub trace: Vec<String>,
    started: Instant,
}

impl std::ops::Deref for Sim {
    type Target = Shared;

    fn deref(&self) -> &Shared {
        &self.0
    }
}

pub fn is_pool(seed: u64) -> bool {
    [3, 6].contains(&(seed / SET_UPS.len() as u64 % 7))
}

impl Sim {
    pub fn new(seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        let (mode, policy, batch) = SET_UPS[seed as usize % SET_UPS.len()];
        let limit = json!({"selector": {"matchLabels": {"app": "Limited"}}, "topologyKey": ZONE, "max": MAX_IN_A_ZONE});
        let keep_room_after = if rng.u8(..4) == 0 { "15s" } else { "1h" };
        let mut plugins = json!({"PodLimit": {"rules": [limit]}, "Coscheduling": {"keepRoomAfter": keep_room_after}});
        if rng.bool() {
            plugins["PreemptionGuard"] =
                json!({"hardBudgets": true, "protected": {"matchLabels": {"protected": "yes"}}});
        }
        let is_pool = is_pool(seed);
        if is_pool {
            plugins["FairShare"] = json!({"teamLabel": "team"});
            plugins["Coscheduling"]["restartAfter"] = "3s".into();
        }
        let mut config = json!({"mode": mode, "failurePolicy": policy, "batch": batch, "profiles": [lab::profile_with(&plugins)]});
        let has_moves = seed / SET_UPS.len() as u64 % 3 == 2;
        if has_moves {
            config["rebalance"] = json!({"settleTime": "15s", "readyTimeout": "20s"});
        }
        let scaling = (seed / SET_UPS.len() as u64 % 4 == 3).then(|| Scaling::new(&mut rng));
        if scaling.is_some() {
            config["autoscalers"] = json!({"addNodes": true, "nodeTimeout": NODE_TIMEOUT});
        }
        let (has_standby, started) = (rng.bool(), Instant::now());
        let world = World {
            rng,
            pods: BTreeMap::new(),
            nodes: BTreeMap::new(),
            budget: Budget::default(),
            workloads: Vec::new(),
            lease: None,
            log: Vec::new(),
            changed: Arc::default(),
            failing_requests: 0,
            is_calm: false,
            moves: has_moves.then(Moves::default),
            is_pool,
            scaling,
            replicas: vec![None; 1 + usize::from(has_standby)],
            record: Record::default(),
            verdict: Verdict::default(),
            trace: vec![format!("standby: {has_standby}; {config}")],
            started,
        };
        let config = Arc::new(Config::from_value(&config).unwrap());
        Self(Arc::new(Shared {
            world: Mutex::new(world),
            role: config.settings.role,
            config,
            has_standby,
            started,
        }))
    }

    pub fn lock(&self) -> MutexGuard<'_, World> {
        self.world.lock()
    }

    pub fn clock(&self) -> impl Fn() -> Timestamp + use<> {
        let started = self.started;
        move || START + started.elapsed()
    }

    /// Whether nodesift binds batches, and kube-scheduler the other pods.
    pub fn shares_binding(&self) -> bool {
        self.role.batches && self.role.is_ignorable()
    }

    pub fn is_guarded(&self) -> bool {
        self.config.settings.profiles[0].guard().is_some()
    }

    pub fn millis(&self, range: std::ops::Range<u64>) -> Duration {
        Duration::from_millis(self.lock().rng.u64(range))
    }
}

impl World {
    pub fn now(&self) -> Timestamp {
        START + self.started.elapsed()
    }

    pub fn note(&mut self, what: String) {
        self.trace.push(format!(
            "{:8.3} {what}",
            self.started.elapsed().as_secs_f64()
        ));
    }

    /// Where every pod is, with its CPUs and its priority.
    pub fn note_layout(&mut self) {
        for node in Vec::from_iter(self.nodes.keys().cloned().map(Some).chain([None])) {
            let pods = self.pods.values().filter(|it| it.node == node).map(|it| {
                let ending = if it.ends_at.is_some() { " ending" } else { "" };
                let held = self.replicas.iter().flatten().find_map(|replica| {
                    let engine = replica.app.engine();
                    let reserved = engine
                        .reservations()
                        .get(&it.name)
                        .map(|it| format!(" reserved on {}", it.node()));
                    reserved.or(engine
                        .cluster()
                        .nomination(&it.name)
                        .map(|node| format!(" held on {node}")))
                });
                format!(
                    "{}({}, {}{ending}{})",
                    it.name,
                    it.spec.cpus,
                    it.spec.priority,
                    held.unwrap_or_default()
                )
            });
            let is_cordoned = node.as_ref().is_some_and(|it| self.nodes[it]);
            let line = format!(
                "LAYOUT {}{}: {}",
                node.as_deref().unwrap_or("waiting"),
                if is_cordoned { ", cordoned" } else { "" },
                Vec::from_iter(pods).join(" ")
            );
            self.note(line);
        }
    }

    pub fn version(&self) -> Version {
        self.log.len() as Version
    }

    pub fn publish(&mut self, change: Change) {
        self.log.push((Instant::now(), change));
        self.changed.notify_waiters();
    }

    pub fn put(&mut self, mut pod: Pod) {
        pod.version = self.version() + 1;
        self.pods.insert(pod.name.clone(), pod.clone());
        self.publish(Change::Pod(pod));
    }

    pub fn edit(&mut self, name: &str, change: impl FnOnce(&mut Pod)) {
        if let Some(mut pod) = self.pods.get(name).cloned() {
            change(&mut pod);
            self.put(pod);
        }
    }

    pub fn bind(&mut self, name: &str, node: &str, was_approved: bool) {
        self.edit(name, |pod| {
            (pod.node, pod.was_approved) = (Some(node.to_owned()), was_approved);
            (pod.nominated, pod.failure) = (None, None);
        });
    }

    /// As the API server does: a pod that has no node goes at once.
    pub fn delete(&mut self, name: &str) {
        let grace = Duration::from_millis(self.rng.u64(100..4000));
        if let Some((moves, pod)) = self.moves.as_mut().zip(self.pods.get(name)) {
            moves.note_deletion(pod);
        }
        match self.pods.get(name) {
            Some(pod) if pod.node.is_none() => self.remove(name),
            Some(pod) if pod.is_running() => {
                let ending = (Some(Instant::now() + grace), Some(self.now() + grace));
                self.edit(name, |pod| (pod.ends_at, pod.deleted) = ending)
            }
            _ => {}
        }
    }

    pub fn remove(&mut self, name: &str) {
        if let Some(pod) = self.pods.remove(name) {
            self.note(format!("{name} is gone"));
            self.publish(Change::PodGone(pod));
        }
    }

    pub fn put_node(&mut self, name: String, is_cordoned: bool) {
        self.nodes.insert(name.clone(), is_cordoned);
        self.publish(Change::Node(name, is_cordoned));
    }

    pub fn put_budget(&mut self, allowed: i32, healthy: i32) {
        self.budget = Budget {
            allowed,
            healthy,
            version: self.version() + 1,
        };
        self.publish(Change::Budget(self.budget));
    }

    pub fn open_nodes(&self) -> Vec<&str> {
        let open = self.nodes.iter().filter(|(_, is_cordoned)| !**is_cordoned);
        open.map(|(name, _)| name.as_str()).collect()
    }

    pub fn members<'a>(&'a self, unit: &'a str) -> impl Iterator<Item = &'a Pod> + Clone {
        self.pods.values().filter(move |pod| pod.unit() == unit)
    }
}
