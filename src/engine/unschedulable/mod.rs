//! The pods that nodesift has turned away, until they are seen bound or gone.

mod brake;
mod likeness;
mod offers;
mod pace;
mod pod;
mod state;

use std::cmp::Reverse;
use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use jiff::Timestamp;

use self::likeness::Groups;
pub use self::likeness::{Hopeless, Moment};
pub use self::offers::{Offers, is_nominated_retry};
pub use self::pod::UnschedulablePod;
pub use self::state::{Event, REQUEUE_LIFE, State};
pub use crate::planner::Likeness;

use crate::cluster::Cluster;
use crate::model::{Pod, Uid};

/// A pod that the watch has not shown by then was deleted first, or never existed.
const UNSEEN_LIFE: Duration = Duration::from_mins(1);
const SWEEP_EVERY: Duration = Duration::from_secs(1);

/// The cluster holds a nomination for one of these pods exactly while its state has one.
#[derive(Default)]
pub struct UnschedulablePods {
    pods: HashMap<Uid, UnschedulablePod>,
    groups: Groups,

    next_sweep: Timestamp,
}

impl UnschedulablePods {
    pub fn get(&self, uid: &str) -> Option<&UnschedulablePod> {
        self.pods.get(uid)
    }

    pub fn iter(&self) -> impl Iterator<Item = &UnschedulablePod> {
        self.pods.values()
    }

    /// Starts to follow a pod, or takes its latest version. An event must follow.
    pub fn track(&mut self, pod: &Arc<Pod>, likeness: Likeness, now: Timestamp) {
        let group = self.groups.join(likeness);
        match self.pods.get_mut(&pod.uid) {
            Some(known) => {
                self.groups.leave(known.group());
                known.update(pod, group);
            }
            None => drop(self.pods.insert(
                pod.uid.clone(),
                UnschedulablePod::new(pod.clone(), group, now),
            )),
        }
    }

    /// The one place where a pod changes state, and where its nomination follows.
    pub fn handle(&mut self, cluster: &mut Cluster, uid: &str, event: Event, now: Timestamp) {
        let Some(known) = self.pods.get_mut(uid) else {
            return;
        };
        known.handle(cluster, &event, now);
        match known.state().nominated_node() {
            Some(node) => cluster.nominate(known.pod().clone(), node.clone()),
            None => cluster.withdraw_nomination(uid),
        }
    }

    pub fn remove(&mut self, cluster: &mut Cluster, uid: &str) {
        if let Some(known) = self.pods.remove(uid) {
            self.groups.leave(known.group());
            cluster.withdraw_nomination(uid);
        }
    }

    /// The braked pods that should show as Unschedulable again.
    pub fn hidden_by_brake(&self) -> impl Iterator<Item = &Uid> {
        let hidden = self.pods.iter().filter(|(_, pod)| pod.is_hidden_by_brake());
        hidden.map(|(uid, _)| uid)
    }

    /// Ends what has expired. `is_clearing` says whether a pod's victims are still on its node.
    pub fn tick(
        &mut self,
        cluster: &mut Cluster,
        now: Timestamp,
        is_clearing: impl Fn(&Cluster, &Pod) -> bool,
    ) {
        let sweeps = now >= self.next_sweep;
        if sweeps {
            self.next_sweep = now + SWEEP_EVERY;
        }

        let (mut gone, mut events) = (Vec::new(), Vec::new());
        for (uid, known) in &self.pods {
            let is_gone = || cluster.pod(uid).is_none_or(|pod| pod.status.terminating);
            if sweeps && known.is_quiet_for(UNSEEN_LIFE, now) && is_gone() {
                gone.push(uid.clone());
            } else if matches!(known.state(), State::Clearing(_))
                && is_clearing(cluster, known.pod())
            {
                events.push((uid.clone(), Event::VictimsStillLeaving));
            } else if known.state().due().is_some_and(|due| now >= due) {
                events.push((uid.clone(), Event::Due));
            }
        }
        gone.iter().for_each(|uid| self.remove(cluster, uid));
        for (uid, event) in events {
            self.handle(cluster, &uid, event, now);
        }
    }

    /// What was last found for a like pod.
    pub fn shared_verdict(&self, cluster: &Cluster, uid: &str) -> Option<Hopeless> {
        self.verdict_of_group(cluster, self.get(uid)?)
    }

    /// Room held for the pod makes it a case of its own.
    fn verdict_of_group(&self, cluster: &Cluster, known: &UnschedulablePod) -> Option<Hopeless> {
        let verdict = self.groups.get(known.group()).hopeless;
        verdict.filter(|_| cluster.nomination(&known.pod().uid).is_none())
    }

    /// Whether something has happened since its last review that could help the pod.
    pub fn needs_review(
        &self,
        cluster: &Cluster,
        known: &UnschedulablePod,
        moment: Moment,
    ) -> bool {
        let holds = |verdict: Option<Hopeless>| verdict.is_some_and(|one| one.holds(moment));

        known.state().is_open_to_review()
            && moment.now >= known.review_at()
            && !holds(known.own_verdict())
            && !holds(self.verdict_of_group(cluster, known))
    }

    /// About `limit` pods that need a review: by priority, then each kind of pod in turn, then
    /// the oldest first. The second is the one longest overdue, so that no priority starves.
    pub fn due_for_review(&self, cluster: &Cluster, moment: Moment, limit: usize) -> Vec<Uid> {
        let entry = |known: &UnschedulablePod| {
            let turn = (
                self.groups.get(known.group()).reviewed_at,
                known.own_verdict().map(|verdict| verdict.since.now),
            );
            (
                Reverse(known.pod().spec.priority),
                turn,
                known.pod().created,
                known.review_at(),
            )
        };
        let due = self
            .iter()
            .filter(|known| self.needs_review(cluster, known, moment));
        let mut due: Vec<_> = due.map(|known| (entry(known), &known.pod().uid)).collect();
        let overdue = due.iter().min_by_key(|((_, turn, ..), _)| turn).copied();
        if due.len() > limit {
            due.select_nth_unstable(limit);
            due.truncate(limit);
        }
        due.sort_unstable();
        if let Some(overdue) = overdue.filter(|overdue| due[0] != *overdue) {
            due.retain(|other| *other != overdue);
            due.insert(1, overdue);
        }
        due.into_iter().map(|(_, uid)| uid.clone()).collect()
    }

    /// `is_shared` says that `hopeless` holds for every like pod.
    pub fn note_review(
        &mut self,
        uid: &str,
        hopeless: Option<Hopeless>,
        is_shared: bool,
        now: Timestamp,
    ) {
        let Some(known) = self.pods.get_mut(uid) else {
            return;
        };
        let group = self.groups.get_mut(known.group());
        group.reviewed_at = now;
        if is_shared {
            group.hopeless = hopeless;
        }
        known.note_review(hopeless.filter(|_| !is_shared));
    }
}
