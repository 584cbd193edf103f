//! The verbs as plain functions over one cluster. Nothing here is async or reads a clock: callers
//! pass the time, and carry out the [`Action`]s that [`Engine::tick`] returns.

mod admission;
mod batch;
mod bind;
mod eviction;
mod filter;
pub mod history;
mod offer;
mod plan;
mod pod_groups;
mod preempt;
mod prioritize;
mod recent;
mod record;
mod rejection;
mod requeue;
mod reservations;
mod settings;
mod takeover;
#[cfg(test)]
mod tests;
mod unschedulable;

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

use self::admission::Admissions;
use self::batch::Batches;
pub use self::batch::{Batch, BatchStep};
pub use self::bind::BindStart;
pub use self::eviction::{Confirmation, Eviction};
pub use self::filter::{FilterError, NO_NODE_FITS, NOT_READY, Verdict};
use self::history::History;
use self::pod_groups::Trials;
pub use self::preempt::{Proposal, Victim};
use self::recent::RecentPods;
use self::reservations::Reservations;
pub use self::reservations::{BindOutcome, Found};
pub use self::settings::{FailurePolicy, Mode, Role, ScoreScale, Settings};
use self::unschedulable::UnschedulablePods;
use crate::cluster::{Cluster, Loads};
use crate::model::{Body, Kind, Object, ObjectKey, Pod, Sym, Uid};
use crate::planner::Likeness;
use crate::planner::victims::node_with_leaving_victims;
use crate::planner::victims::{Evictor, Fate, Victims};
use crate::planner::{Attempt, attempt};

/// kube-scheduler updates a pod as its attempt ends, which would undo a write that came sooner.
const ATTEMPT_ENDS_WITHIN: Duration = Duration::from_millis(200);
const SWEEP_EVERY: Duration = Duration::from_mins(1);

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
    /// Change the reason of the pod's condition from SchedulerError, unless the pod has changed.
    MarkUnschedulable(Arc<Pod>),
    /// Set the condition of a bound pod back to true.
    MarkScheduled(Arc<Pod>),
    WithdrawNomination(Arc<Pod>),
    /// Mark the victims, ask [`Engine::confirm_eviction`], delete them, and tell
    /// [`Engine::finish_eviction`].
    Evict(Eviction),
    /// Read the victim afresh, and if it is running tell [`Engine::victim_survived`].
    VerifyVictim(Arc<Pod>, Evictor),
    /// Read the pod afresh, and tell [`Engine::settle`]. If its bind is still in doubt, write to
    /// it, which makes that Binding fail, and tell again.
    Verify(Arc<Pod>),
    /// Record a Warning event on the pod, with this reason and note.
    Warn(Arc<Pod>, &'static str, String),
}

/// A cluster of a tool's own, with all that bears on judging a pod in it.
pub struct Fork {
    pub settings: Arc<Settings>,
    pub cluster: Cluster,
    pub victims: Victims,
}

impl Fork {
    pub fn attempt<T>(&mut self, pod: &Pod, now: Timestamp, look: impl FnOnce(Attempt) -> T) -> T {
        attempt(
            &mut self.cluster,
            self.settings.profile_for(pod),
            pod,
            now,
            look,
        )
    }
}

pub struct Engine {
    settings: Arc<Settings>,
    feed: Feed,
    is_cache_current: bool,
    cluster: Cluster,
    reservations: Reservations,
    trials: Trials,
    admissions: Admissions,
    batches: Batches,
    recent: RecentPods,
    history: History,
    unschedulable: UnschedulablePods,
    victims: Victims,
    /// The pods that an earlier process may have turned away, until they have been woken.
    inherited: VecDeque<Uid>,
    rng: fastrand::Rng,
    next_sweep: Timestamp,
}

impl Engine {
    pub fn new(settings: Arc<Settings>, feed: Feed) -> Self {
        let mut cluster = Cluster::default();
        cluster.set_features(settings.features);
        for &kind in Kind::ALL {
            cluster.set_served(kind, feed != Feed::None);
        }
        Self {
            settings,
            feed,
            is_cache_current: true,
            cluster,
            reservations: Reservations::default(),
            trials: Trials::default(),
            admissions: Admissions::default(),
            batches: Batches::default(),
            recent: RecentPods::default(),
            history: History::default(),
            unschedulable: UnschedulablePods::default(),
            victims: Victims::default(),
            inherited: VecDeque::new(),
            rng: fastrand::Rng::new(),
            next_sweep: Timestamp::UNIX_EPOCH,
        }
    }

    #[cfg(test)]
    pub fn settings(&self) -> &Arc<Settings> {
        &self.settings
    }

    pub fn cluster(&self) -> &Cluster {
        &self.cluster
    }

    #[cfg(test)]
    pub fn victims(&self) -> &Victims {
        &self.victims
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

    pub fn reservations(&self) -> usize {
        self.reservations.iter().len()
    }

    /// Whether any Binding was sent whose pod the watch has not yet shown bound.
    pub fn has_sent_binds(&self) -> bool {
        self.reservations.iter().any(|one| one.is_sent())
    }

    pub fn has_sent_bind(&self, uid: &str) -> bool {
        self.reservations.get(uid).is_some_and(|one| one.is_sent())
    }

    pub fn is_reserved(&self, uid: &str) -> bool {
        self.reservations.get(uid).is_some()
    }

    pub fn waiting_pods(&self) -> usize {
        self.unschedulable
            .iter()
            .filter(|pod| pod.is_waiting())
            .count()
            + self.waiting_members()
    }

    pub fn apply(&mut self, object: Object, now: Timestamp) {
        let (mut pending, mut versions) = (None, None);
        if let Body::Pod(pod) = &object.body {
            self.record_news(pod, now);
            self.queue_for_batches(pod, now);
            let old = self
                .cluster
                .pod(&pod.uid)
                .filter(|old| old.gang().is_some());
            versions = (old.is_some() || pod.gang().is_some()).then(|| (old.cloned(), pod.clone()));
        }
        match &object.body {
            Body::Pod(pod) if pod.node_name.is_some() || pod.status.finished => {
                self.retire(&pod.uid)
            }
            Body::Pod(pod) => {
                self.follow_binding_cycle(pod, now);
                if self.is_bind_in_doubt(&pod.uid) {
                    self.settle(&pod.uid, Found::Pending(pod.version()), now);
                }
                pending = Some(pod.uid.clone());
            }
            Body::DisruptionBudget(budget) => {
                self.victims
                    .budget_changed(&self.cluster, &object.key, budget, now)
            }
            _ => {}
        }
        self.cluster.apply(object);
        if let Some((old, new)) = versions {
            self.note_member(old.as_deref(), Some(&new), now);
        }
        if let Some(uid) = pending {
            self.note_pending(&uid, now);
        }
    }

    pub fn remove(&mut self, key: &ObjectKey, now: Timestamp) {
        let mut old = None;
        if key.kind == Kind::Pod {
            self.record_deletion(&key.id, now);
            self.batches.note_gone(&key.id);
            self.retire(&key.id);
            old = self.cluster.pod(&key.id).cloned();
        }
        self.cluster.remove(key);
        self.note_member(old.as_deref(), None, now);
    }

    /// Ends all that is kept for a pod while it waits for a node.
    fn retire(&mut self, uid: &str) {
        self.reservations.retire(uid);
        self.recent.remove(uid);
        self.unschedulable.remove(&mut self.cluster, uid);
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
    pub fn finish_list(&mut self, kind: Kind, now: Timestamp) {
        for key in self.cluster.unlisted(kind) {
            self.remove(&key, now);
        }
    }

    /// Reservations stay. The cluster must already hold every kind that `settings` needs.
    pub fn replace_settings(&mut self, settings: Arc<Settings>, now: Timestamp) {
        self.cluster.set_features(settings.features);
        self.settings = settings;
        self.cluster.note_outside_change();
        // Other plugins may tell other pods apart.
        let waiting = self.unschedulable.iter().map(|one| one.pod().clone());
        for pod in waiting.collect::<Vec<_>>() {
            match self.settings.gang_of(&pod) {
                Some(_) => self.unschedulable.remove(&mut self.cluster, &pod.uid),
                None => self.track(&pod, now),
            }
        }
        self.refollow_gangs(now);
        self.requeue_for_batches(now);
    }

    /// Copies the indexes and shares the objects, so nothing is parsed again.
    pub fn fork(&self) -> Fork {
        Fork {
            settings: self.settings.clone(),
            cluster: self.cluster.clone(),
            victims: self.victims.clone(),
        }
    }

    /// Lets time pass: ends what has expired, and looks again at pods that wait, for as long as
    /// `has_time` allows.
    pub fn tick(&mut self, now: Timestamp, has_time: impl Fn() -> bool) -> Vec<Action> {
        if now >= self.next_sweep {
            self.cluster.sweep();
            self.recent.sweep();
            self.next_sweep = now + SWEEP_EVERY;
        }

        self.end_quiet_trials(now);
        let to_verify = self.reservations.tick(&mut self.cluster, now);
        let mut actions: Vec<_> = to_verify.into_iter().map(Action::Verify).collect();
        if self.victims.lapse_refusals(now) {
            self.cluster.note_outside_change();
        }
        for (victim, evictor) in self.victims.tick(&self.cluster, now) {
            match self.feed {
                Feed::Live => actions.push(Action::VerifyVictim(victim, evictor)),
                _ => self.victim_survived(&victim.uid, now),
            }
        }
        self.unschedulable
            .tick(&mut self.cluster, now, |cluster, pod| {
                node_with_leaving_victims(cluster, pod, &self.victims).is_some()
            });
        actions.extend(self.requeue(now, has_time));
        actions.extend(self.tend_gangs(now));
        actions.extend(self.batches.repairs(now));
        actions.extend(self.recall());
        actions
    }
}
