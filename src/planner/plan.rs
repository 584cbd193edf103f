//! What the planner returns.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;

use super::assignment::Assignment;
use super::attempt::attempt;
use crate::cluster::Cluster;
use crate::framework::{Profile, Scope};
use crate::model::Pod;

/// Where a unit's pods go, once the victims have gone.
#[derive(Clone, Default)]
pub struct Plan {
    pub assignments: Vec<Assignment>,
    /// Empty if the pods fit now, or the victims of earlier preemptions free enough.
    pub victims: Vec<Arc<Pod>>,
    /// How many victims a PodDisruptionBudget would rather keep.
    pub budget_violations: usize,
}

impl Assignment {
    /// For a pod that is assumed.
    fn holds(
        &self,
        cluster: &mut Cluster,
        profile: &Profile,
        scope: Scope,
        now: Timestamp,
    ) -> bool {
        attempt(cluster, profile, &self.pod, now, |it| {
            it.check(&self.node, scope).is_ok()
        })
    }
}

impl Plan {
    /// Whether every pod has room on its node beside all the others, once the victims have gone.
    pub fn holds(&self, cluster: &mut Cluster, profile: &Profile, now: Timestamp) -> bool {
        let mut cluster = cluster.transaction();
        self.assume(&mut cluster, now);
        let scope = if self.assignments.len() == 1 {
            Scope::Everything
        } else {
            Scope::Revalidation
        };
        (self.assignments.iter()).all(|it| it.holds(&mut cluster, profile, scope, now))
    }

    fn assume(&self, cluster: &mut Cluster, now: Timestamp) {
        self.victims.iter().for_each(|it| cluster.forget(&it.uid));
        self.assignments
            .iter()
            .for_each(|it| it.assume(cluster, now));
    }

    /// Takes out the victims that can stay with no pod going to another node. Says whether any can.
    pub fn spare_needless_victims(
        &mut self,
        cluster: &mut Cluster,
        profile: &Profile,
        now: Timestamp,
    ) -> bool {
        let (mut cluster, before) = (cluster.transaction(), self.victims.len());
        self.assume(&mut cluster, now);
        for pods in victim_units(&self.victims, profile) {
            let mut cluster = cluster.transaction();
            pods.iter().for_each(|pod| cluster.assume(pod.clone()));
            // A pod on the victim's own node is the likeliest to object.
            let is_near = |it: &&Assignment| {
                pods.iter()
                    .any(|pod| pod.node_name.as_ref() == Some(&it.node))
            };
            let mut all = self
                .assignments
                .iter()
                .filter(is_near)
                .chain(&self.assignments);
            if all.all(|it| it.holds(&mut cluster, profile, Scope::Everything, now)) {
                self.victims
                    .retain(|it| pods.iter().all(|pod| pod.uid != it.uid));
                cluster.commit();
            }
        }
        self.victims.len() < before
    }
}

/// The victims that go or stay together, the most important first.
pub(super) fn victim_units(victims: &[Arc<Pod>], profile: &Profile) -> Vec<Vec<Arc<Pod>>> {
    let mut units = BTreeMap::<_, Vec<_>>::new();
    for victim in victims {
        let gang = victim.gang().filter(|_| profile.evicts_gangs_whole);
        units
            .entry(gang.ok_or(&victim.uid))
            .or_default()
            .push(victim.clone());
    }
    let mut units = Vec::from_iter(units.into_values());
    units.sort_by_key(|pods| Reverse((pods.iter().map(|it| it.spec.priority).max(), pods.len())));
    units
}
