//! Judging the cluster once the faults have stopped.

use super::order::needed;
use super::view::View;
use crate::app::tests::rules::Occupancy;
use crate::app::tests::world::Sim;
use crate::app::tests::{autoscaler, moves, protection};

/// What must not last once the faults have stopped.
pub fn unsettled(sim: &Sim) -> Vec<(&'static str, String)> {
    let (world, mut found) = (sim.lock(), Vec::new());
    let leader = world.replicas.iter().flatten().find(|it| it.app.may_act());
    let Some(leader) = leader else {
        return vec![("nobody leads", String::new())];
    };
    found.extend(moves::unsettled(&world, leader));
    found.extend(protection::unsettled(&world));
    found.extend(autoscaler::unsettled(&world));
    let more = autoscaler::nodes_to_be_had(&world);
    let mut with_more = world.open_nodes();
    with_more.extend(more.iter().map(String::as_str));
    with_more.sort_unstable();
    let (view, record) = (View::new(&world, leader), &world.record);
    let mut taken = Occupancy::of_bound(world.pods.values());
    for pod in world.pods.values() {
        if pod.node.is_none() && view.placed.contains_key(&pod.name) {
            found.push(("room stays reserved", pod.name.clone()));
        }
        // A process that did not begin the eviction leaves a group alone that has enough members.
        let is_whole = || {
            pod.spec.group.as_ref().is_some_and(|group| {
                world
                    .members(&group.name)
                    .filter(|it| it.is_running())
                    .count()
                    >= group.size
            })
        };
        // Nor can it tell whose the marks are, once kube-scheduler alone has added a member.
        let has_newcomer = || {
            (world.members(pod.unit()))
                .any(|it| it.is_running() && !it.was_approved && !record.doomed.contains(&it.name))
        };
        if pod.is_running()
            && record.doomed.contains(&pod.name)
            && !(record.has_restarted && (is_whole() || has_newcomer()))
        {
            found.push(("a group is evicted in part", pod.name.clone()));
        }
        if pod.ends_at.is_some()
            || (pod.is_running()
                && ((pod.marked_at.is_some() && !pod.spec.is_undeletable)
                    || (sim.role.batches && pod.failure.is_some())))
        {
            found.push(("a pod keeps a wrong condition", pod.name.clone()));
        }
        // Room may be kept for a group that has waited long.
        if let Some(node) = view
            .nominated
            .get(&pod.name)
            .filter(|_| pod.group().is_some())
        {
            taken.0.push((pod, node));
        }
    }
    for pod in world
        .pods
        .values()
        .filter(|it| it.node.is_none() && !it.spec.is_foreign)
    {
        let taken = taken.without(|other| {
            other.node.is_none()
                && (other.unit() == pod.unit() || other.spec.priority < pod.spec.priority)
        });
        let fits_on = |nodes: &[&str]| {
            needed(&world, pod).is_some_and(|count| taken.has_room(pod, count, nodes))
        };
        if fits_on(&world.open_nodes()) {
            found.push(("a unit that fits waits", pod.name.clone()));
        } else if fits_on(&with_more) {
            found.push(("a unit gets no node", pod.name.clone()));
        }
    }
    let waits = |unit: &str| world.members(unit).any(|it| it.node.is_none());
    for (group, _) in record
        .starting
        .iter()
        .filter(|(group, at)| waits(group) && !record.is_excused(group, **at))
    {
        found.push(("a group is bound in part", group.clone()));
    }
    for (unit, _) in record
        .owing
        .iter()
        .filter(|(unit, (at, _))| waits(unit) && !record.is_excused(unit, *at))
    {
        found.push(("victims of a dropped plan", unit.clone()));
    }
    found
}
