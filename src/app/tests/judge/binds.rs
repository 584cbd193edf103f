//! Judging a bind, from the filter's answer until the Binding takes effect.

use std::time::Duration;

use tokio::time::Instant;

use super::Decision;
use super::order::check_order;
use super::view::View;
use crate::app::tests::objects::{Pod, zone};
use crate::app::tests::replica::Replica;
use crate::app::tests::rules::{Occupancy, Rules};
use crate::app::tests::world::{Sim, World};
use crate::engine::{FailurePolicy, Mode};

fn starts_group(world: &World, pod: &Pod) -> bool {
    let is_under_way = |it: &Pod| it.node.is_some() || world.record.bindings.contains_key(&it.name);
    pod.group().is_some() && !world.members(pod.unit()).any(is_under_way)
}

pub fn node_passed(sim: &Sim, world: &mut World, replica: &Replica, pod: &Pod) -> Decision {
    let view = View::new(world, replica);
    world.record.passed.insert(pod.name.clone(), Instant::now());
    if world
        .pods
        .get(&pod.name)
        .is_some_and(|it| it.node.is_none())
    {
        if pod.group().is_none()
            && !sim.role.batches
            && view.placed.contains_key(&pod.name)
            && !world.record.bindings.contains_key(&pod.name)
        {
            check_order(world, &view, pod, true);
        } else if sim.role.failure_policy == FailurePolicy::Ignore && starts_group(world, pod) {
            check_order(world, &view, pod, false);
            world
                .record
                .bindings
                .insert(pod.name.clone(), view.decision());
        }
    }
    // A pod whose Binding is still on its way can have no other node.
    let is_sent = replica.app.engine().reservations().is_sent(&pod.name);
    let earlier = world.record.bindings.get(&pod.name).filter(|_| is_sent);
    earlier.cloned().unwrap_or_else(|| view.decision())
}

pub fn binding_sent(world: &mut World, replica: &Replica, name: &str, _node: &str) -> Decision {
    let view = View::new(world, replica);
    if let Some(pod) = world.pods.get(name).cloned() {
        let is_sibling = pod.group().is_none()
            && !world.record.passed.contains_key(name)
            && !world.record.bindings.contains_key(name);
        if is_sibling {
            world.count("a batch");
            world.record.batched += 1;
        }
        if is_sibling || starts_group(world, &pod) {
            check_order(world, &view, &pod, false);
        }
    }
    // Another bind follows only after kube-scheduler's backoff, or a failure that it waited for.
    let is_retry = |last: &&Decision| {
        last.at.elapsed() < Duration::from_secs(10)
            && replica.app.engine().reservations().is_sent(name)
    };
    let decision = world
        .record
        .bindings
        .get(name)
        .filter(is_retry)
        .cloned()
        .unwrap_or_else(|| view.decision());
    world
        .record
        .bindings
        .insert(name.to_owned(), decision.clone());
    decision
}

/// kube-scheduler alone keeps its own pods within its rules, so only a batch could break one.
fn check_overfill(sim: &Sim, world: &mut World, pod: &Pod, node: &str) {
    let rules = Rules {
        pod_limit: false,
        ..Rules::ALL
    };
    let own = Occupancy::of_bound(world.pods.values().filter(|it| !it.spec.is_foreign));
    if sim.shares_binding() && !own.admits(&pod.spec, node, rules) {
        world.fault(
            "a batch overfills a node",
            format!("{} on {node}", pod.name),
        );
    }
}

/// kube-scheduler binds a pod to a node that nodesift did not give it.
pub fn bind_alone(sim: &Sim, world: &mut World, pod: &Pod, node: &str) {
    world.disturb(format!("kube-scheduler binds {} to {node} alone", pod.name));
    if world.record.batched > 0 {
        world.count("a bind after a batch, with nodesift away");
    }
    check_overfill(sim, world, pod, node);
    world.bind(&pod.name, node, false);
}

/// A Binding takes effect.
pub fn bind(sim: &Sim, world: &mut World, pod: &Pod, node: &str, decision: &Decision) {
    world.note(format!("{} is bound to {node}", pod.name));
    world.count("a bind");
    check_overfill(sim, world, pod, node);
    let binds = sim.role.failure_policy == FailurePolicy::Fail;
    let rules = Rules {
        cpu: binds,
        anti_affinity: binds && (sim.role.mode == Mode::Decide || pod.group().is_some()),
        pod_limit: true,
    };
    let was_known = |other: &&Pod| other.was_approved || decision.bound.contains(&other.name);
    let known = Occupancy::of_bound(world.pods.values().filter(was_known));
    let is_elsewhere = |(other, at): &(&Pod, &str)| {
        other.unit() == pod.unit()
            && other.is_running()
            && other.marked_at.is_none()
            && zone(at) != zone(node)
    };
    let is_split = pod.spec.group.as_ref().is_some_and(|it| it.needs_one_zone)
        && world
            .members(pod.unit())
            .all(|it| it.node.is_none() || it.was_approved)
        && known.0.iter().any(is_elsewhere);
    if !known.admits(&pod.spec, node, rules) {
        world.fault("a rule is broken", format!("{} on {node}", pod.name));
    }
    if is_split {
        world.fault("a group has two domains", format!("{} on {node}", pod.name));
    }
    world.bind(&pod.name, node, true);
    world.record.owing.remove(pod.unit());
    // To the workload it is all the same which of its replicas gets the room.
    let replicas = format!("{}-", pod.spec.owner);
    (world.record.owing).retain(|unit, _| !unit.starts_with(&replicas));
    world.record.have_evicted.remove(pod.unit());
    // A more important pod may take room that was cleared for another.
    world
        .record
        .owing
        .retain(|_, (_, priority)| *priority >= pod.spec.priority);
    if let Some(group) = &pod.spec.group {
        match world
            .members(&group.name)
            .filter(|it| it.is_running())
            .count()
        {
            1 => drop(
                world
                    .record
                    .starting
                    .insert(group.name.clone(), decision.at),
            ),
            running
                if running >= group.size && world.record.starting.remove(&group.name).is_some() =>
            {
                world.count("a group's start")
            }
            _ => {}
        }
    }
}
