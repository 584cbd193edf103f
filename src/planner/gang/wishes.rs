//! What a PodGroup asks beyond a size: members of each role, `minResources`, and what nodesift cannot do.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::sync::Arc;

use foldhash::HashMap;

use super::Cause;
use super::fill::rank;
use crate::cluster::Cluster;
use crate::model::{GroupSpec, Pod, ResourceName, Resources, Sym};

pub(super) fn check_unmet(cluster: &Cluster, members: &[Arc<Pod>]) -> Result<(), Cause> {
    let unmet = members.iter().filter_map(|pod| {
        let own = pod.spec.membership.as_ref()?.unmet;
        own.or_else(|| cluster.pod_group_of(pod)?.unmet)
    });
    unmet.min().map_or(Ok(()), |it| Err(Cause::Unmet(it)))
}

fn role_of(pod: &Pod) -> Option<&Sym> {
    let membership = pod.spec.membership.as_ref()?;
    let own = membership.task_groups.as_ref().map(|(own, _)| own);
    own.or_else(|| pod.labels.get_str(membership.pod_group.as_ref()?.role?))
}

/// The member's PodGroup, or one that says what its task groups do.
pub(super) fn wishes_of<'a>(cluster: &'a Cluster, member: &Pod) -> Option<Cow<'a, GroupSpec>> {
    let Some((_, roles)) = &member.spec.membership.as_ref()?.task_groups else {
        return cluster.pod_group_of(member).map(Cow::Borrowed);
    };
    Some(Cow::Owned(GroupSpec {
        roles: roles.clone(),
        ..GroupSpec::default()
    }))
}

/// Whether any `needed` of the members are all that the PodGroup asks for.
fn are_interchangeable(spec: &GroupSpec, waiting: &[Arc<Pod>], needed: usize) -> bool {
    let roles = BTreeSet::from_iter(waiting.iter().map(|pod| role_of(pod)));
    let has_one_role = roles.len() == 1
        && (spec.roles.iter()).all(|(role, count)| *count == 0 || roles.contains(&Some(role)));
    let least = |name| {
        let mut amounts = Vec::from_iter(waiting.iter().map(|it| it.spec.demand.to_fit.get(&name)));
        amounts.sort_unstable();
        amounts
            .into_iter()
            .take(needed)
            .fold(0, i64::saturating_add)
    };
    (spec.roles.is_empty() || has_one_role)
        && (spec.min_resources.iter()).all(|(name, amount)| least(name) >= amount)
}

/// For a gang that has yet to start: the members that must all be placed to meet its PodGroup, unless
/// any `needed` will do. `present` are those that hold room or have succeeded.
pub(super) fn first_members(
    spec: &GroupSpec,
    waiting: &[Arc<Pod>],
    present: &[&Arc<Pod>],
    needed: usize,
) -> Result<Option<Vec<Arc<Pod>>>, Cause> {
    if are_interchangeable(spec, waiting, needed) {
        return Ok(None);
    }
    let mut lacking: HashMap<_, _> = spec
        .roles
        .iter()
        .map(|(role, count)| (role, *count))
        .collect();
    let mut fills_role = |pod: &Pod| {
        let count = role_of(pod).and_then(|role| lacking.get_mut(role));
        count.is_some_and(|it| std::mem::replace(it, it.saturating_sub(1)) > 0)
    };
    let mut requests = Resources::default();
    for pod in present {
        fills_role(pod);
        requests.add(&pod.spec.demand.to_fit, 1);
    }
    let mut others = waiting.to_vec();
    others.sort_by_cached_key(|pod| rank(pod));
    let mut first = Vec::from_iter(others.extract_if(.., |pod| fills_role(pod)));
    if let Some((role, count)) = spec.roles.iter().find(|(role, _)| lacking[role] > 0) {
        return Err(Cause::RoleShort(role.clone(), *count));
    }
    (first.iter()).for_each(|pod| requests.add(&pod.spec.demand.to_fit, 1));
    others.retain(|pod| {
        let asks = &pod.spec.demand.to_fit;
        let helps = lacking_resources(spec, &requests).any(|(name, _)| asks.get(&name) > 0);
        if helps {
            requests.add(asks, 1);
            first.push(pod.clone());
        }
        !helps
    });
    if let Some((name, amount)) = lacking_resources(spec, &requests).next() {
        return Err(Cause::MinResources(name, amount));
    }
    others.truncate(needed.saturating_sub(first.len()));
    first.append(&mut others);
    Ok(Some(first))
}

fn lacking_resources(
    spec: &GroupSpec,
    requests: &Resources,
) -> impl Iterator<Item = (ResourceName, i64)> {
    (spec.min_resources.iter()).filter(|(name, amount)| requests.get(name) < *amount)
}
