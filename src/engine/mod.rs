//! The verbs as plain functions over one cluster. Nothing here is async or reads a clock: callers
//! pass the time, and carry out the [`Action`]s that [`Engine::tick`] returns.

mod evaluator;
pub mod explain;
mod filter;
mod holds;
mod ledger;
mod preempt;
mod recent;
mod reload;
mod rescue;
pub mod simulate;
#[cfg(test)]
mod tests;
mod waiter;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use jiff::Timestamp;
use serde::Deserialize;

pub use self::filter::Verdict;
use self::holds::Hold;
pub use self::holds::{BindOutcome, BindStart, Found};
use self::ledger::Ledger;
pub use self::preempt::{Proposal, Victim};
use self::recent::RecentPods;
use self::waiter::Waiter;
use crate::cluster::{Cluster, Loads};
use crate::framework::Profile;
use crate::model::{Body, Kind, Node, Object, ObjectKey, Pod, Sym, Uid};

const SWEEP_EVERY: Duration = Duration::from_mins(1);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Mode {
    /// Filter returns every node that fits, and kube-scheduler picks.
    #[default]
    Advise,
    /// Filter picks a node and reserves it.
    Decide,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ScoreScale {
    /// 0 to 10 across the nodes offered.
    #[default]
    Contract,
    /// The weighted total.
    Raw,
}

pub struct Settings {
    pub mode: Mode,
    pub scores: ScoreScale,
    /// Never empty.
    pub profiles: Vec<Profile>,
}

impl Settings {
    pub fn profile(&self, scheduler_name: &str) -> &Profile {
        self.profiles
            .iter()
            .find(|profile| profile.scheduler_name == scheduler_name)
            .unwrap_or(&self.profiles[0])
    }

    /// The kinds of object that the profiles read.
    pub fn needs(&self) -> BTreeSet<Kind> {
        self.profiles
            .iter()
            .flat_map(Profile::needs)
            .chain([Kind::Node, Kind::Pod])
            .collect()
    }
}

/// Where the cluster's objects come from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Feed {
    Live,
    Snapshot,
    None,
}

/// Something to ask of the API server, off the request path.
#[derive(Debug)]
pub enum Action {
    /// Make kube-scheduler try the pod again.
    Wake(Arc<Pod>),
    Nominate(Arc<Pod>, Sym),
    Evict(Eviction),
    /// Read the pod afresh, and tell [`Engine::settle`].
    Verify(Arc<Pod>),
}

#[derive(Debug)]
pub struct Eviction {
    pub preemptor: Arc<Pod>,
    pub node: Sym,
    /// Leaves out victims that are already on their way.
    pub victims: Vec<Arc<Pod>>,
    /// Pods of lower priority that lose their nomination to the node.
    pub displaced: Vec<Arc<Pod>>,
}

pub struct Engine {
    settings: Arc<Settings>,
    feed: Feed,
    cluster: Cluster,
    holds: HashMap<Uid, Hold>,
    recent: RecentPods,
    waiters: HashMap<Uid, Waiter>,
    ledger: Ledger,
    rng: fastrand::Rng,
    next_sweep: Timestamp,
}

impl Engine {
    pub fn new(settings: Arc<Settings>, feed: Feed) -> Self {
        let mut cluster = Cluster::default();
        for &kind in Kind::ALL {
            cluster.set_served(kind, feed != Feed::None);
        }
        Self {
            settings,
            feed,
            cluster,
            holds: HashMap::default(),
            recent: RecentPods::default(),
            waiters: HashMap::default(),
            ledger: Ledger::default(),
            rng: fastrand::Rng::new(),
            next_sweep: Timestamp::UNIX_EPOCH,
        }
    }

    pub fn settings(&self) -> &Arc<Settings> {
        &self.settings
    }

    pub fn cluster(&self) -> &Cluster {
        &self.cluster
    }

    pub fn loads_mut(&mut self) -> &mut Loads {
        self.cluster.loads_mut()
    }

    pub fn reservations(&self) -> usize {
        self.holds.len()
    }

    pub fn waiting_pods(&self) -> usize {
        self.waiters
            .values()
            .filter(|waiter| waiter.is_waiting)
            .count()
    }

    pub fn apply(&mut self, object: Object, now: Timestamp) {
        match &object.body {
            Body::Pod(pod) if pod.node_name.is_some() || pod.status.finished => {
                self.retire(&pod.uid)
            }
            Body::DisruptionBudget(budget) => {
                self.ledger
                    .budget_changed(&self.cluster, &object.key, budget, now)
            }
            _ => {}
        }
        self.cluster.apply(object);
    }

    pub fn remove(&mut self, key: &ObjectKey) {
        if key.kind == Kind::Pod {
            self.retire(&key.id);
        }
        self.cluster.remove(key);
    }

    /// Ends all that is kept for a pod while it waits for a node.
    fn retire(&mut self, uid: &str) {
        self.holds.remove(uid);
        self.recent.remove(uid);
        self.waiters.remove(uid);
    }

    /// Pods that need a kind that is not served are left to kube-scheduler's judgement.
    pub fn set_served(&mut self, kind: Kind, is_served: bool) {
        self.cluster.set_served(kind, is_served);
    }

    pub fn start_list(&mut self, kind: Kind) {
        self.cluster.start_list(kind);
    }

    /// For an object that the list names but that cannot be read.
    pub fn keep(&mut self, key: &ObjectKey) {
        self.cluster.keep(key);
    }

    /// Removes what the list did not name: no event tells of a deletion while a watch is down.
    pub fn finish_list(&mut self, kind: Kind) {
        for key in self.cluster.unlisted(kind) {
            self.remove(&key);
        }
    }

    /// Runs `verb` with a request's own Node objects in place of the cached ones.
    pub fn with_nodes<T>(&mut self, nodes: &[Arc<Node>], verb: impl FnOnce(&mut Self) -> T) -> T {
        let overlay = self.cluster.overlay(nodes.iter().cloned());
        let result = verb(self);
        self.cluster.restore(overlay);
        result
    }

    /// Lets time pass: ends what has expired, and looks again at pods that wait, for as long as
    /// `has_time` allows.
    pub fn tick(&mut self, now: Timestamp, has_time: impl Fn() -> bool) -> Vec<Action> {
        if now >= self.next_sweep {
            self.cluster.sweep();
            self.recent.sweep();
            self.next_sweep = now + SWEEP_EVERY;
        }
        self.ledger.expire(&self.cluster, now);
        let mut actions = self.expire_holds(now);
        actions.extend(self.rescue(now, has_time));
        actions
    }
}
