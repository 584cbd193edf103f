//! Evictions that have been decided, for as long as the watches may not show them.

use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use jiff::Timestamp;

use crate::cluster::Cluster;
use crate::model::{DisruptionBudget, ObjectKey, Pod, Sym, Uid};

/// A victim that is not terminating by then was not evicted after all.
const EVICTION_SHOWS_WITHIN: Duration = Duration::from_secs(30);
/// A budget's status written this long after an eviction has taken it into account.
const CONTROLLER_LAG: Duration = Duration::from_secs(2);
/// Some evictions never move a budget's status, such as that of a pod that was not Ready.
const DEBIT_LIFE: Duration = Duration::from_mins(5);

#[derive(Clone, Default)]
pub struct Victims {
    /// Each victim, with its preemptor and when it was chosen.
    chosen: HashMap<Uid, (Uid, Timestamp)>,
    /// Oldest first.
    debits: Vec<Debit>,
}

#[derive(Clone)]
struct Debit {
    namespace: Sym,
    budget: Sym,
    victim: Uid,
    at: Timestamp,
}

fn is_running(cluster: &Cluster, uid: &str) -> bool {
    cluster
        .placed(uid)
        .is_some_and(|(pod, _)| !pod.status.terminating)
}

impl Victims {
    /// Whether the pod is on its way out because of a preemption.
    pub fn is_preempted(&self, pod: &Pod) -> bool {
        (pod.status.terminating && pod.status.preempted) || self.chosen.contains_key(&pod.uid)
    }

    /// Whether the pod will go even if nobody evicts it now.
    pub fn is_leaving(&self, pod: &Pod) -> bool {
        pod.status.terminating || self.chosen.contains_key(&pod.uid)
    }

    /// The evictions that a budget's status does not reflect yet.
    pub fn debits(&self, namespace: &Sym, budget: &Sym) -> i32 {
        self.debits
            .iter()
            .filter(|debit| debit.namespace == *namespace && debit.budget == *budget)
            .count() as i32
    }

    pub fn record(
        &mut self,
        cluster: &Cluster,
        preemptor: &Uid,
        victims: &[Arc<Pod>],
        now: Timestamp,
    ) {
        for victim in victims {
            if !self.is_leaving(victim) {
                let budgets = cluster.budgets().in_namespace(&victim.namespace);
                for (name, _) in
                    budgets.filter(|(_, budget)| budget.selector.matches(&victim.labels))
                {
                    let (namespace, victim) = (victim.namespace.clone(), victim.uid.clone());
                    self.debits.push(Debit {
                        namespace,
                        budget: name.clone(),
                        victim,
                        at: now,
                    });
                }
            }
            self.chosen
                .entry(victim.uid.clone())
                .or_insert((preemptor.clone(), now));
        }
    }

    /// Forgets victims that were not evicted after all.
    pub fn restore(&mut self, victims: &[Uid]) {
        self.chosen.retain(|victim, _| !victims.contains(victim));
        self.debits.retain(|debit| !victims.contains(&debit.victim));
    }

    /// The preemptor's victims that show no sign of going.
    pub fn running_victims_of(&self, cluster: &Cluster, preemptor: &Uid) -> Vec<Uid> {
        let own = self
            .chosen
            .iter()
            .filter(|(victim, (owner, _))| owner == preemptor && is_running(cluster, victim));
        own.map(|(victim, _)| victim.clone()).collect()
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
            if debit.namespace != key.namespace || debit.budget != name {
                return true;
            }
            caught_up = caught_up.saturating_sub(1);
            caught_up < 0 && (is_running(cluster, &debit.victim) || now < debit.at + CONTROLLER_LAG)
        });
    }

    pub fn expire(&mut self, cluster: &Cluster, now: Timestamp) {
        let never_evicted = |victim: &str, at: Timestamp| {
            now >= at + EVICTION_SHOWS_WITHIN && is_running(cluster, victim)
        };
        self.chosen.retain(|victim, (_, at)| {
            cluster.placed(victim).is_some() && !never_evicted(victim, *at)
        });
        self.debits
            .retain(|debit| now < debit.at + DEBIT_LIFE && !never_evicted(&debit.victim, debit.at));
    }
}
