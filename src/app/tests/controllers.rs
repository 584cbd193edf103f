//! The other actors: controllers that replace pods, kubelets, and a second scheduler.

use std::time::Duration;

use jiff::Timestamp;
use tokio::time::{Instant, sleep};

use super::objects::{Kind, Pod};
use super::rules::{Occupancy, Rules};
use super::world::{Sim, World};

/// kube-controller-manager then clears the condition of a pod that was never deleted.
const MARK_LIFE: Duration = Duration::from_mins(2);

pub async fn run(sim: Sim) {
    loop {
        sleep(sim.millis(50..450)).await;
        let world = &mut *sim.lock();
        end_pods(world);
        start_pods(world);
        replace_pods(world);
        update_budget(world);
        if !world.is_calm {
            place_a_foreign_pod(world);
        }
    }
}

fn names(world: &World, is_meant: impl Fn(&Pod) -> bool) -> Vec<String> {
    let pods = world.pods.values().filter(|pod| is_meant(pod));
    pods.map(|pod| pod.name.clone()).collect()
}

fn end_pods(world: &mut World) {
    let now = Instant::now();
    for name in names(world, |pod| pod.ends_at.is_some_and(|at| now >= at)) {
        world.remove(&name);
    }
    for name in names(world, |pod| {
        pod.marked_at.is_some_and(|at| now >= at + MARK_LIFE)
    }) {
        world.edit(&name, |pod| pod.marked_at = None);
    }
}

/// While there are faults, one pod in ten stays unready.
fn start_pods(world: &mut World) {
    for name in names(world, |pod| {
        pod.spec.is_service && pod.is_running() && !pod.is_ready
    }) {
        if world.is_calm || (!name.ends_with('0') && world.rng.bool()) {
            world.note(format!("{name} is Ready"));
            world.edit(&name, |pod| pod.is_ready = true);
        }
    }
}

fn replace_pods(world: &mut World) {
    for (spec, replicas) in world.workloads.clone() {
        let mut live = names(world, |pod| {
            pod.spec.owner == spec.owner
                && pod.ends_at.is_none()
                && (replicas == 0 || !pod.is_released)
        });
        live.sort_by_key(|name| !world.pods[name].is_ready);
        live.iter()
            .skip(replicas)
            .for_each(|name| world.delete(name));
        let missing = replicas.saturating_sub(live.len());
        for _ in 0..missing.min(world.rng.usize(1..12)) {
            let name = format!("{}-{}", spec.owner, world.version());
            world.note(format!("{name} is created"));
            let created = Timestamp::from_second(world.now().as_second()).unwrap();
            let is_gated = world.scaling.as_ref().is_some_and(|it| it.gives_gates)
                && spec.group.as_ref().is_some_and(|it| it.needs_one_zone)
                && world.replicas.iter().any(Option::is_some);
            world.put(Pod {
                is_gated,
                name,
                spec: spec.clone(),
                created,
                ..Pod::default()
            });
        }
    }
}

/// At most one of the budget's running pods may be leaving.
fn update_budget(world: &mut World) {
    let bound = || {
        world
            .pods
            .values()
            .filter(|pod| pod.spec.kind == Kind::Budgeted && pod.node.is_some())
    };
    let all = bound().count() as i32;
    let healthy = bound().filter(|pod| pod.is_running()).count() as i32;
    let allowed = i32::from(healthy == all);
    if (allowed, healthy) != (world.budget.allowed, world.budget.healthy) {
        world.note(format!("the budget allows {allowed}"));
        world.put_budget(allowed, healthy);
    }
}

/// It knows nothing of nodesift's reservations and policies.
fn place_a_foreign_pod(world: &mut World) {
    let waiting = names(world, |pod| pod.spec.is_foreign && pod.node.is_none());
    let Some(name) = world.rng.choice(waiting) else {
        return;
    };
    let bound = Occupancy::of_bound(world.pods.values());
    let spec = &world.pods[&name].spec;
    let rules = Rules {
        pod_limit: false,
        ..Rules::ALL
    };
    let fitting = world
        .open_nodes()
        .into_iter()
        .filter(|node| bound.admits(spec, node, rules));
    let fitting = Vec::from_iter(fitting.map(str::to_owned));
    if let Some(node) = world.rng.choice(fitting) {
        world.disturb(format!("the other scheduler binds {name} to {node}"));
        world.bind(&name, &node, false);
    }
}
