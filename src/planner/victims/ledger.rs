//! Evictions that have been decided, for as long as the watches may not show them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use jiff::Timestamp;

use super::marks::TargetMarks;
use crate::cluster::Cluster;
use crate::model::{DisruptionBudget, ObjectKey, Pod, Sym, Uid};
use crate::workload::budgets;

/// A victim that the watch does not show terminating by then is read afresh.
const EVICTION_SHOWS_WITHIN: Duration = Duration::from_secs(30);
/// The same, after a delete that got no answer.
const DOUBT_POLL: Duration = Duration::from_secs(2);
/// A budget's status written this long after an eviction has taken it into account.
const CONTROLLER_LAG: Duration = Duration::from_secs(2);
/// Some evictions never move a budget's status, such as that of a pod that was not Ready.
const DEBIT_LIFE: Duration = Duration::from_mins(5);
/// A pod that could not be deleted is tried again after this long, if no other victim will do.
/// Each refusal doubles it, so that several such pods take turns.
const FIRST_REFUSAL_LIFE: Duration = Duration::from_secs(10);
const LONGEST_REFUSAL_LIFE: Duration = Duration::from_mins(5);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Evictor {
    Nodesift,
    Scheduler,
}

/// What came of nodesift's attempt to delete a victim.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fate {
    Deleted,
    /// It may have been deleted, or may still carry the DisruptionTarget condition.
    Unknown,
    /// The eviction was called off.
    Spared,
    /// The API server will not delete this pod.
    Refused,
}

#[derive(Clone, Default)]
pub struct Victims {
    chosen: BTreeMap<Uid, Choice>,
    /// Oldest first.
    debits: Vec<Debit>,
    refusals: HashMap<Uid, Refusal>,
    pub marks: TargetMarks,
}

#[derive(Clone)]
struct Refusal {
    life: Duration,
    /// `None` once the pod may be tried again.
    until: Option<Timestamp>,
}

#[derive(Clone)]
struct Choice {
    preemptor: Uid,
    evictor: Evictor,
    at: Timestamp,
    stage: Stage,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Stage {
    /// nodesift's delete has not been answered, or not been sent.
    Undeleted,
    Deleted,
    InDoubt {
        verify_at: Timestamp,
    },
}

#[derive(Clone)]
struct Debit {
    namespace: Sym,
    budget: Sym,
    victim: Uid,
    at: Timestamp,
}

pub fn is_running(cluster: &Cluster, uid: &str) -> bool {
    cluster
        .placed(uid)
        .is_some_and(|(pod, _)| !pod.status.terminating)
}

impl Victims {
    /// Whether the pod is on its way out because of a preemption.
    pub fn is_preempted(&self, pod: &Pod) -> bool {
        (pod.status.terminating && pod.status.preempted) || self.chosen.contains_key(&pod.uid)
    }

    #[cfg(test)]
    pub fn preemptor_of(&self, victim: &str) -> Option<&Uid> {
        self.chosen.get(victim).map(|it| &it.preemptor)
    }

    pub fn preempted(&self, cluster: &Cluster) -> Vec<Arc<Pod>> {
        let uids = BTreeSet::from_iter(cluster.preempted_pods().chain(self.chosen.keys()));
        let placed = uids.into_iter().filter_map(|uid| cluster.placed(uid));
        placed.map(|(pod, _)| pod.clone()).collect()
    }

    /// Whether it was chosen, but may well be left running.
    pub fn is_in_doubt(&self, pod: &Pod) -> bool {
        let is_in_doubt = |it: &Choice| matches!(it.stage, Stage::InDoubt { .. });
        !pod.status.terminating && self.chosen.get(&pod.uid).is_some_and(is_in_doubt)
    }

    pub fn is_deleted(&self, victim: &str) -> bool {
        self.chosen
            .get(victim)
            .is_some_and(|it| it.stage == Stage::Deleted)
    }

    /// Whether the pod will go even if nobody evicts it now.
    pub fn is_leaving(&self, pod: &Pod) -> bool {
        pod.status.terminating || self.chosen.contains_key(&pod.uid)
    }

    /// Whether the pod is running, and was last named to kube-scheduler as a victim of `preemptor`.
    pub fn was_named_for(&self, pod: &Pod, preemptor: &Uid) -> bool {
        let is_named =
            |one: &Choice| one.evictor == Evictor::Scheduler && one.preemptor == *preemptor;
        !pod.status.terminating && self.chosen.get(&pod.uid).is_some_and(is_named)
    }

    /// Whether the pod goes in any case. kube-scheduler may not have acted on an earlier answer
    /// about this preemptor.
    pub fn is_settled_for(&self, pod: &Pod, preemptor: &Uid) -> bool {
        self.is_leaving(pod) && !self.was_named_for(pod, preemptor)
    }

    /// Whether kube-scheduler may see a mark that nodesift has taken off, or may yet take off.
    pub fn has_doubtful_mark(&self, pod: &Pod) -> bool {
        let is_doubtful = match self.chosen.get(&pod.uid) {
            Some(one) if one.evictor == Evictor::Nodesift => one.stage != Stage::Deleted,
            _ => self.marks.was_cleared_lately(&pod.uid),
        };
        is_doubtful && !pod.status.terminating
    }

    pub fn was_refused(&self, pod: &Pod) -> bool {
        self.refusals.contains_key(&pod.uid)
    }

    pub fn was_refused_lately(&self, pod: &Pod) -> bool {
        (self.refusals.get(&pod.uid)).is_some_and(|one| one.until.is_some())
    }

    pub fn has_lapsed_refusals(&self) -> bool {
        self.refusals.values().any(|one| one.until.is_none())
    }

    /// Says whether any pod may be tried again that could not before.
    pub fn lapse_refusals(&mut self, now: Timestamp) -> bool {
        let lapse = |one: &mut Refusal| one.until.take_if(|until| now >= *until);
        self.refusals.values_mut().filter_map(lapse).count() > 0
    }

    /// The evictions that a budget's status does not reflect yet.
    pub fn debits(&self, namespace: &Sym, budget: &Sym) -> i32 {
        self.debits
            .iter()
            .filter(|debit| debit.namespace == *namespace && debit.budget == *budget)
            .count() as i32
    }

    /// Debits the budgets of each victim that is not leaving already.
    pub fn record(
        &mut self,
        cluster: &Cluster,
        preemptor: &Uid,
        evictor: Evictor,
        victims: &[Arc<Pod>],
        now: Timestamp,
    ) {
        for victim in victims {
            if !self.is_leaving(victim) {
                let charged = budgets::charged(cluster, victim);
                self.debits.extend(charged.map(|(name, _)| Debit {
                    namespace: victim.namespace.clone(),
                    budget: name.clone(),
                    victim: victim.uid.clone(),
                    at: now,
                }));
            }
            if !self.chosen.contains_key(&victim.uid) || self.was_named_for(victim, preemptor) {
                let choice = Choice {
                    preemptor: preemptor.clone(),
                    evictor,
                    at: now,
                    stage: match evictor {
                        Evictor::Nodesift => Stage::Undeleted,
                        Evictor::Scheduler => Stage::InDoubt {
                            verify_at: now + EVICTION_SHOWS_WITHIN,
                        },
                    },
                };
                self.chosen.insert(victim.uid.clone(), choice);
            }
        }
    }

    /// For the lists of victims, by node, of which kube-scheduler now evicts one.
    pub fn note_named(
        &mut self,
        preemptor: &Uid,
        by_node: Vec<(String, Vec<Uid>)>,
        now: Timestamp,
    ) {
        self.marks
            .note_named(preemptor, by_node, now + EVICTION_SHOWS_WITHIN);
    }

    pub fn note_fate(&mut self, victim: &Uid, fate: Fate, now: Timestamp) {
        match fate {
            Fate::Deleted => self.advance(victim, Stage::Deleted),
            Fate::Unknown => self.advance(
                victim,
                Stage::InDoubt {
                    verify_at: now + DOUBT_POLL,
                },
            ),
            Fate::Spared => self.restore(victim, now),
            Fate::Refused => {
                self.restore(victim, now);
                let doubled = |one: &Refusal| LONGEST_REFUSAL_LIFE.min(2 * one.life);
                let life = self
                    .refusals
                    .get(victim)
                    .map_or(FIRST_REFUSAL_LIFE, doubled);
                self.refusals.insert(
                    victim.clone(),
                    Refusal {
                        life,
                        until: Some(now + life),
                    },
                );
            }
        }
    }

    fn advance(&mut self, victim: &Uid, stage: Stage) {
        if let Some(choice) = self.chosen.get_mut(victim) {
            choice.stage = stage;
        }
    }

    /// Takes note that a read sent at `asked_at` found the victim running.
    pub fn note_survival(&mut self, victim: &Uid, asked_at: Timestamp, now: Timestamp) {
        let is_in_doubt = |choice: &Choice| {
            matches!(choice.stage, Stage::InDoubt { .. }) && choice.at <= asked_at
        };
        if self.chosen.get(victim).is_some_and(is_in_doubt) {
            self.restore(victim, now);
        }
    }

    /// Forgets a victim that was not evicted after all, and refunds its budgets.
    fn restore(&mut self, victim: &Uid, now: Timestamp) {
        if (self.chosen.remove(victim)).is_some_and(|one| one.evictor == Evictor::Nodesift) {
            self.marks.note_cleared(victim, now);
        }
        self.debits.retain(|debit| debit.victim != *victim);
    }

    /// kube-scheduler asks about the preemptor again, so it may not have acted on the last answer.
    pub fn doubt_victims_of(&mut self, preemptor: &Uid, now: Timestamp) {
        let named = self
            .chosen
            .values_mut()
            .filter(|one| one.evictor == Evictor::Scheduler && one.preemptor == *preemptor);
        named.for_each(|choice| choice.stage = Stage::InDoubt { verify_at: now });
    }

    /// To be called before the cluster has the new version.
    pub fn budget_changed(
        &mut self,
        cluster: &Cluster,
        key: &ObjectKey,
        new: &DisruptionBudget,
        now: Timestamp,
    ) {
        let name = Sym::new(&key.id);
        let Some(old) = cluster
            .budgets()
            .get(&key.namespace, &name)
            .filter(|old| *old != new)
        else {
            return;
        };
        let mut caught_up = old
            .allowed
            .saturating_sub(new.allowed)
            .max(old.healthy.saturating_sub(new.healthy));
        self.debits.retain(|debit| {
            let choice = self.chosen.get(&debit.victim);
            // A victim that runs on long after it was named has not caused this change, and may go yet.
            let may_run_on = |one: &Choice| match one.stage {
                Stage::Undeleted => true,
                Stage::InDoubt { .. } => now >= debit.at + CONTROLLER_LAG,
                Stage::Deleted => false,
            };
            let is_undeleted = choice.is_some_and(may_run_on) && is_running(cluster, &debit.victim);
            if debit.namespace != key.namespace || debit.budget != name || is_undeleted {
                return true;
            }
            caught_up = caught_up.saturating_sub(1);
            caught_up < 0 && (is_running(cluster, &debit.victim) || now < debit.at + CONTROLLER_LAG)
        });
    }

    /// Returns the victims that are due to be read afresh. The watch alone never proves that a
    /// victim has survived, since it may be behind.
    pub fn tick(&mut self, cluster: &Cluster, now: Timestamp) -> Vec<(Arc<Pod>, Evictor)> {
        self.chosen
            .retain(|victim, _| cluster.placed(victim).is_some());
        self.marks.tick(now);
        self.refusals.retain(|pod, _| cluster.placed(pod).is_some());
        self.debits.retain(|debit| {
            now < debit.at + DEBIT_LIFE
                || (self.chosen.contains_key(&debit.victim) && is_running(cluster, &debit.victim))
        });
        let mut due = Vec::new();
        for (victim, choice) in &mut self.chosen {
            if matches!(choice.stage, Stage::InDoubt { verify_at } if now >= verify_at)
                && is_running(cluster, victim)
            {
                choice.stage = Stage::InDoubt {
                    verify_at: now + EVICTION_SHOWS_WITHIN,
                };
                due.extend(
                    cluster
                        .placed(victim)
                        .map(|(pod, _)| (pod.clone(), choice.evictor)),
                );
            }
        }
        due
    }
}
