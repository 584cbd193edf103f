//! Gangs as victims. The members above a gang's minimum may go alone, and the others only all together.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use super::VictimSearch;
use super::ledger::is_running;
use super::search::{RunningGang, VictimOrder};
use crate::cluster::Cluster;
use crate::model::membership::Size;
use crate::model::{GangId, Membership, Pod};

/// `None` unless the gang has a size that any of its members can make up.
fn minimum_by(cluster: &Cluster, member: &Pod) -> Option<usize> {
    let pod_group = cluster.pod_group_of(member);
    let membership = (member.spec.membership.as_ref()).filter(|it| it.task_groups.is_none())?;
    let size = match membership.size {
        Size::Given(size) => size,
        _ => usize::try_from(pod_group?.min_member).ok()?,
    };
    let is_left_to_kueue = size <= 1 && cluster.kueue_workload_of(member).is_some();
    let mut roles = pod_group.iter().flat_map(|it| &it.roles);
    let of_role = roles.next().map_or(0, |(_, count)| *count);
    let for_resources =
        (pod_group.iter().flat_map(|it| it.min_resources.iter())).filter_map(|(name, amount)| {
            let each = usize::try_from(member.spec.demand.to_fit.get(&name))
                .ok()
                .filter(|it| *it > 0)?;
            Some(usize::try_from(amount).ok()?.div_ceil(each))
        });
    let least = for_resources.fold(size.max(of_role).max(1), usize::max);
    (roles.next().is_none() && !is_left_to_kueue).then_some(least)
}

/// How many of a gang's bound members can go and leave it its minimum. `None` if it has less already.
fn surplus<'p>(cluster: &Cluster, members: impl Iterator<Item = &'p Arc<Pod>>) -> Option<usize> {
    let (mut minimum, mut by_controller) = (1, HashMap::<_, usize>::default());
    for member in members.filter(|it| is_bound(cluster, it)) {
        minimum = minimum.max(minimum_by(cluster, member)?);
        *by_controller.entry(&member.controller).or_default() += 1;
    }
    // A Job that has the minimum by itself may be a run of its own under the same label.
    let runs = by_controller.values().copied().filter(|it| *it >= minimum);
    let least = runs.min().unwrap_or_else(|| by_controller.values().sum());
    least.checked_sub(minimum)
}

fn is_bound(cluster: &Cluster, pod: &Pod) -> bool {
    (cluster.pod(&pod.uid)).is_none_or(|it| it.node_name.is_some())
}

/// Whether the gang still has its minimum once the members for which `leaves` holds have gone.
pub fn runs_on(cluster: &Cluster, gang: &GangId, leaves: impl Fn(&Pod) -> bool) -> bool {
    let members = || (cluster.gangs().placed.of(gang)).filter(|it| !it.status.terminating);
    let leaving = members().filter(|it| leaves(it)).count();
    surplus(cluster, members()).is_some_and(|it| leaving <= it)
}

/// Whether some gang would be left with members, but with too few.
pub fn leaves_gang_short(
    cluster: &Cluster,
    victims: &[Arc<Pod>],
    leaves: impl Fn(&Pod) -> bool,
) -> bool {
    let gangs = HashSet::from_iter(victims.iter().filter_map(|it| it.gang()));
    gangs.into_iter().any(|gang| {
        let stays = |it: &Arc<Pod>| is_running(cluster, &it.uid) && !leaves(it);
        cluster.gangs().placed.of(gang).any(stays) && !runs_on(cluster, gang, &leaves)
    })
}

impl<'a> VictimSearch<'a> {
    /// The gang that may have to go with the pod.
    pub fn gang_of<'p>(&self, pod: &'p Pod) -> Option<&'p GangId> {
        (pod.gang())
            .filter(|_| self.evicts_gangs_whole && !self.is_patient() && !self.is_settled(pod))
    }

    fn members(&self, gang: &GangId) -> impl Iterator<Item = &'a Arc<Pod>> {
        let placed = self.cycle.cluster.gangs().placed.of(gang);
        placed.filter(|member| !self.is_settled(member))
    }

    fn running_gang<T>(&self, gang: &GangId, look: impl FnOnce(&RunningGang) -> T) -> T {
        if let Some(known) = self.gangs.borrow().get(gang) {
            return look(known);
        }
        let mut counts = HashMap::<_, usize>::default();
        (self.members(gang)).for_each(|it| *counts.entry(&it.spec.demand.held).or_default() += 1);
        let requests = self.members(gang).map(|it| &it.spec.demand.held);
        // If such a member stays after all, the gang may have one to spare.
        let may_stay = |it: &Arc<Pod>| self.is_settled(it) && self.chosen.is_in_doubt(it);
        let found = RunningGang {
            surplus: surplus(self.cycle.cluster, self.members(gang)).unwrap_or(0),
            may_go_whole: self.members(gang).all(|it| self.is_evictable_member(it))
                && !self.cycle.cluster.gangs().placed.of(gang).any(may_stay),
            usual_requests: (requests.max_by_key(|it| counts[it]).cloned()).unwrap_or_default(),
        };
        let result = look(&found);
        self.gangs.borrow_mut().insert(gang.clone(), found);
        result
    }

    /// A gang that is still being bound is left to finish that.
    pub(super) fn is_evictable_member(&self, pod: &Pod) -> bool {
        is_bound(self.cycle.cluster, pod) && self.is_evictable(pod) && !self.is_own_member(pod)
    }

    pub(super) fn order_of(&self, pod: &Pod) -> VictimOrder {
        let Some(gang) = self.gang_of(pod) else {
            return VictimOrder::Single;
        };
        self.running_gang(gang, |gang| match Membership::rank(&pod.labels) {
            _ if gang.surplus == 0 => VictimOrder::WithItsGang,
            rank if rank == Some(0) || pod.spec.demand.held != gang.usual_requests => {
                VictimOrder::Leader
            }
            rank => VictimOrder::AboveMinimum(rank),
        })
    }

    /// The gangs that lose more than their surplus.
    pub(super) fn gangs_going_whole<'p>(&self, victims: &'p [Arc<Pod>]) -> Vec<&'p GangId> {
        let mut counts = BTreeMap::<_, usize>::new();
        for gang in victims.iter().filter_map(|pod| self.gang_of(pod)) {
            *counts.entry(gang).or_default() += 1;
        }
        counts.retain(|gang, count| self.running_gang(gang, |it| *count > it.surplus));
        counts.into_keys().collect()
    }

    /// Whether the victims include members of this gang, and only ones that it can spare.
    pub fn takes_only_surplus(&self, gang: &GangId, victims: &[Arc<Pod>]) -> bool {
        victims.iter().any(|it| self.gang_of(it) == Some(gang))
            && !self.gangs_going_whole(victims).contains(&gang)
    }

    /// The members that must go with the victims, and are not among them.
    pub(super) fn other_members(&self, victims: &[Arc<Pod>]) -> Vec<Arc<Pod>> {
        let gangs = self.gangs_going_whole(victims);
        if gangs.is_empty() {
            return Vec::new();
        }
        let named: HashSet<_> = victims.iter().map(|pod| &pod.uid).collect();
        let members = gangs.into_iter().flat_map(|gang| self.members(gang));
        Vec::from_iter(members.filter(|it| !named.contains(&it.uid)).cloned())
    }

    /// Cuts the members of each gang in `pool` down to its surplus, and keeps those that come last.
    /// `spares_gangs` says to do so for gangs that could go whole too, if they have a surplus.
    pub(super) fn within_surplus(&self, pool: &[Arc<Pod>], spares_gangs: bool) -> Vec<Arc<Pod>> {
        let mut counts = HashMap::<_, usize>::default();
        let mut kept = Vec::with_capacity(pool.len());
        for pod in pool.iter().rev() {
            let may_go = self.gang_of(pod).is_none_or(|id| {
                let count = counts.entry(id).or_default();
                *count += 1;
                self.running_gang(id, |gang| {
                    *count <= gang.surplus
                        || (gang.may_go_whole && !(spares_gangs && gang.surplus > 0))
                })
            });
            kept.extend(may_go.then(|| pod.clone()));
        }
        kept.reverse();
        kept
    }
}
