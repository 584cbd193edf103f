//! All that the engine remembers.

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;

use jiff::Timestamp;

use super::action::Action;
use super::history::History;
use super::ledger::{
    AssumedPods, Batches, DeletedPods, ForeignPods, GangEvictions, Moves, OfferedNodes, RecentPods,
    Reservations, SchedulerActivity, Trials,
};
use super::queue::{Event, Moment, Queue, Rank};
use super::settings::Settings;
use super::setup::{Feed, Setup};
use crate::cluster::{Cluster, Loads};
use crate::framework::Profile;
use crate::model::{Kind, Pod, Sym, Uid};
use crate::planner::victims::Victims;
use crate::planner::{Attempt, attempt};

/// A cluster of a tool's own, with all that bears on judging a pod in it.
#[derive(Clone)]
pub struct Fork {
    pub settings: Arc<Settings>,
    pub cluster: Cluster,
    pub victims: Victims,
}

impl Fork {
    pub fn attempt<T>(&mut self, pod: &Pod, now: Timestamp, look: impl FnOnce(Attempt) -> T) -> T {
        let profile = self.settings.profile_for(pod);
        attempt(&mut self.cluster, profile, pod, now, look)
    }
}

pub struct Engine {
    pub(super) settings: Arc<Settings>,
    pub(super) setup: Setup,
    pub(super) is_cache_current: bool,
    pub(super) cluster: Cluster,
    pub(super) queue: Queue,
    pub(super) reservations: Reservations,
    pub(super) victims: Victims,
    pub(super) gang_evictions: GangEvictions,
    pub(super) moves: Moves,
    /// The pods on which some nodesift has set an autoscaler's mark.
    pub(super) signed: BTreeSet<Uid>,
    /// Placeholders, and the pods that have a marker or nodesift's gate.
    pub(super) ordering: BTreeSet<Uid>,
    /// The namespace and the controller or gang of each workload that has been told of unheeded marks.
    pub(super) warned: BTreeSet<(Sym, Sym)>,
    pub(super) trials: Trials,
    pub(super) batches: Batches,
    pub(super) assumed: AssumedPods,
    pub(super) foreign: ForeignPods,
    pub(super) offered: OfferedNodes,
    pub(super) recent: RecentPods,
    pub(super) deleted: DeletedPods,
    pub(super) scheduler: SchedulerActivity,
    pub(super) history: History,
    /// The pods that an earlier process may have turned away, until they have been woken.
    pub(super) inherited: VecDeque<Uid>,
    /// The writes that go out with the next tick.
    pub(super) outbox: Vec<Action>,
    /// How often a permit has opened, or has lost a member.
    pub(super) permit_changes: u64,
    /// About how many times the planner has held a pod against a node, which stands in for a clock.
    pub(super) work: usize,
    pub(super) rng: fastrand::Rng,
    pub(super) next_sweep: Timestamp,
}

impl Engine {
    pub fn new(settings: Arc<Settings>, feed: Feed) -> Self {
        let (mut cluster, setup) = (Cluster::default(), Setup::new(settings.role, feed));
        settings.apply_to(&mut cluster);
        for &kind in Kind::ALL {
            cluster.set_served(kind, setup.has_cluster);
        }
        Self {
            settings,
            setup,
            is_cache_current: true,
            cluster,
            queue: Queue::default(),
            reservations: Reservations::default(),
            victims: Victims::default(),
            gang_evictions: GangEvictions::default(),
            moves: Moves::default(),
            signed: BTreeSet::new(),
            ordering: BTreeSet::new(),
            warned: BTreeSet::new(),
            trials: Trials::default(),
            batches: Batches::default(),
            assumed: AssumedPods::default(),
            foreign: ForeignPods::default(),
            offered: OfferedNodes::default(),
            recent: RecentPods::default(),
            deleted: DeletedPods::default(),
            scheduler: SchedulerActivity::default(),
            history: History::default(),
            inherited: VecDeque::new(),
            outbox: Vec::new(),
            permit_changes: 0,
            work: 0,
            rng: fastrand::Rng::new(),
            next_sweep: Timestamp::UNIX_EPOCH,
        }
    }

    pub fn settings(&self) -> &Arc<Settings> {
        &self.settings
    }

    pub fn victims(&self) -> &Victims {
        &self.victims
    }

    pub fn cluster(&self) -> &Cluster {
        &self.cluster
    }

    pub fn history(&self) -> &History {
        &self.history
    }

    /// Keeps the decisions about this many pods. With 0 none is kept or logged.
    pub fn limit_history(&mut self, pods: usize) {
        self.history = History::new(pods);
    }

    pub fn loads_mut(&mut self) -> &mut Loads {
        self.cluster.loads_mut()
    }

    pub fn reservations(&self) -> &Reservations {
        &self.reservations
    }

    /// Moves on whenever a bind that is being held may have got its answer.
    pub fn permit_changes(&self) -> u64 {
        self.permit_changes
    }

    /// Copies the indexes and shares the objects, so nothing is parsed again.
    pub fn fork(&self) -> Fork {
        Fork {
            settings: self.settings.clone(),
            cluster: self.cluster.clone(),
            victims: self.victims.clone(),
        }
    }

    pub(super) fn moment(&self, now: Timestamp) -> Moment {
        Moment {
            generation: self.cluster.generation(),
            now,
            is_timed: (self.settings.profiles.iter()).any(Profile::changes_with_time),
        }
    }

    pub(super) fn tell(&mut self, rank: Rank, event: Event, now: Timestamp) {
        self.queue.handle(&mut self.cluster, rank, event, now);
    }

    /// For a pod that may have no unit of its own.
    pub(super) fn tell_pod(&mut self, uid: &str, event: Event, now: Timestamp) {
        if let Some(rank) = self.queue.pod(uid) {
            self.tell(rank, event, now);
        }
    }
}
