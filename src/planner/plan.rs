//! What the planner returns.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashSet;
use jiff::Timestamp;

use super::assignment::Assignment;
use super::attempt::{Attempt, attempt};
use super::victims::runs_on;
use crate::cluster::{Cluster, NodeId};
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

impl Plan {
    /// With no victims.
    pub fn new(assignments: Vec<Assignment>) -> Self {
        Self {
            assignments,
            ..Self::default()
        }
    }

    /// Whether every pod has room on its node beside all the others, once the victims have gone.
    pub fn holds(&self, cluster: &mut Cluster, profile: &Profile, now: Timestamp) -> bool {
        let mut cluster = cluster.transaction();
        cluster.forget_all(&self.victims);
        for Assignment { pod, node, .. } in &self.assignments {
            Assignment::new(pod, node).assume(&mut cluster, now);
        }
        let scope = match self.assignments.len() {
            1 => Scope::Everything,
            _ => Scope::Planned,
        };
        // Claims are chosen anew, since somebody else may have the planned volumes or devices.
        self.assignments.iter().all(|Assignment { pod, node, .. }| {
            let found = attempt(&mut cluster, profile, pod, now, |it| {
                it.check(node, scope).ok()?;
                Some(it.assignment(pod, it.nodes().id(node)?).0)
            });
            (found.map(|it| cluster.assume_claims(&pod.uid, &it.claims))).is_some()
        })
    }

    /// Takes out the victims that can stay, and says whether any can. Victims may free other nodes
    /// than their own, so a single pod may move to one that `is_open`. A gang's members stay put.
    pub fn spare_needless_victims(
        &mut self,
        cluster: &mut Cluster,
        profile: &Profile,
        is_open: impl Fn(Attempt, NodeId) -> bool,
        now: Timestamp,
    ) -> bool {
        let (mut cluster, before) = (cluster.transaction(), self.victims.len());
        let units = victim_units(&cluster, &self.victims, profile);
        cluster.forget_all(&self.victims);
        (self.assignments.iter()).for_each(|it| it.assume(&mut cluster, now));
        for pods in units {
            let mut cluster = cluster.transaction();
            pods.iter().for_each(|pod| cluster.assume(pod.clone()));
            // A pod on the victim's own node is the likeliest to object.
            let is_near = |it: &&Assignment| {
                (pods.iter()).any(|pod| pod.node_name.as_ref() == Some(&it.node))
            };
            let near = self.assignments.iter().filter(is_near);
            let mut all = near.chain(&self.assignments);
            let fits = |it: &Assignment| {
                let check = |attempt: Attempt| attempt.check(&it.node, Scope::Everything);
                attempt(&mut cluster, profile, &it.pod, now, check).is_ok()
            };
            if all.all(fits) || self.move_only_pod(&mut cluster, profile, &is_open, now) {
                self.victims
                    .retain(|it| pods.iter().all(|pod| pod.uid != it.uid));
                cluster.commit();
            }
        }
        self.victims.len() < before
    }

    fn move_only_pod(
        &mut self,
        cluster: &mut Cluster,
        profile: &Profile,
        is_open: impl Fn(Attempt, NodeId) -> bool,
        now: Timestamp,
    ) -> bool {
        let [only] = &mut self.assignments[..] else {
            return false;
        };
        let found = attempt(cluster, profile, &only.pod, now, |attempt| {
            let feasible = attempt.feasible(attempt.nodes().ids().collect()).ok()?;
            let node = feasible.into_iter().find(|it| is_open(attempt, *it))?;
            Some(Assignment::new(&only.pod, attempt.nodes().name(node)))
        });
        let Some(moved) = found else {
            return false;
        };
        cluster.forget(&only.pod.uid);
        moved.assume(cluster, now);
        *only = moved;
        true
    }
}

/// The victims that go or stay together, the most important first.
pub(super) fn victim_units(
    cluster: &Cluster,
    victims: &[Arc<Pod>],
    profile: &Profile,
) -> Vec<Vec<Arc<Pod>>> {
    let named = HashSet::from_iter(victims.iter().map(|it| &it.uid));
    let mut whole = HashSet::from_iter(victims.iter().filter_map(|it| it.gang()));
    whole.retain(|gang| {
        profile.evicts_gangs_whole && !runs_on(cluster, gang, |it| named.contains(&it.uid))
    });
    let mut units = BTreeMap::<_, Vec<_>>::new();
    for victim in victims {
        let gang = victim.gang().filter(|it| whole.contains(it));
        units
            .entry(gang.ok_or(&victim.uid))
            .or_default()
            .push(victim.clone());
    }
    let mut units = Vec::from_iter(units.into_values());
    units.sort_by_key(|pods| Reverse((pods.iter().map(|it| it.spec.priority).max(), pods.len())));
    units
}
