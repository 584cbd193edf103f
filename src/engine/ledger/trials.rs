//! The trials of native pod groups. kube-scheduler tries all members against a private copy of the
//! cluster, perhaps with victims taken out, and no call says that a trial was undone.

use std::time::Duration;

use foldhash::HashMap;
use jiff::Timestamp;

use super::reservations::Reservations;
use crate::model::{Pod, PodGroup, Sym, Uid};

/// The binds of a trial that succeeds follow it at once.
const TRIAL_LIFE: Duration = Duration::from_secs(2);

/// Those whose outcome is not known yet, by namespace and group.
#[derive(Default)]
pub struct Trials(HashMap<(Sym, PodGroup), Trial>);

#[derive(Default)]
struct Trial {
    /// In the order in which they were filtered.
    members: Vec<Uid>,
    heard_at: Timestamp,
}

fn key_of(pod: &Pod) -> Option<(Sym, PodGroup)> {
    let group = pod.spec.group.clone().filter(|it| !it.waits_at_permit)?;
    Some((pod.namespace.clone(), group))
}

impl Trials {
    /// For each filter call. Returns the members of the trials that this call shows to be over.
    pub fn join(&mut self, pod: &Pod, reservations: &Reservations, now: Timestamp) -> Vec<Uid> {
        let (key, is_rejected) = (key_of(pod), |uid: &Uid| reservations.get(uid).is_none());
        // kube-scheduler has gone on to another pod. A group with a rejected member comes round again
        // and again, and its room would keep that pod waiting for good.
        let failed = (self.0).extract_if(|other, it| {
            Some(other) != key.as_ref() && it.members.iter().any(is_rejected)
        });
        let mut undone = Vec::from_iter(failed.flat_map(|(_, trial)| trial.members));
        if let Some(key) = key {
            let trial = self.0.entry(key).or_default();
            // A member whose nominated node is rejected is filtered again at once, with the others.
            if trial.members.last() != Some(&pod.uid) || !is_rejected(&pod.uid) {
                // One that comes round again begins another trial.
                if trial.members.contains(&pod.uid) {
                    undone.append(&mut trial.members);
                }
                trial.members.push(pod.uid.clone());
            }
            trial.heard_at = now;
        }
        undone
    }

    /// kube-scheduler is binding this pod. Says whether a trial has thereby succeeded.
    pub fn confirm(&mut self, pod: &Pod) -> bool {
        let has_pod = |key: &_| (self.0.get(key)).is_some_and(|it| it.members.contains(&pod.uid));
        let key = key_of(pod).filter(has_pod);
        key.is_some_and(|key| self.0.remove(&key).is_some())
    }

    /// The members of each trial of which nothing has been heard for too long.
    pub fn take_quiet(&mut self, now: Timestamp) -> Vec<Vec<Uid>> {
        let quiet = self
            .0
            .extract_if(|_, trial| now >= trial.heard_at + TRIAL_LIFE);
        quiet.map(|(_, trial)| trial.members).collect()
    }

    /// The members whose room may be about to come free, and so is no reason to evict.
    pub fn members<'a>(&'a self, reservations: &'a Reservations) -> impl Iterator<Item = &'a Uid> {
        let members = self.0.values().flat_map(|trial| &trial.members);
        members.filter(|uid| reservations.get(uid).is_some_and(|it| !it.is_sent()))
    }
}
